//! The shell, as scripts use it.

mod interruptions;
mod transcripts;
mod users;
