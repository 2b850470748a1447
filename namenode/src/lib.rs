//! The metadata server of dfs: the namespace, its permissions, and where each block is.
//!
//! A call enters at `serve`. A read is answered there from `state`. A change becomes a command that
//! `leader` puts in the `raft` log and that is then applied to `state`, which `storage` keeps.
//! `docs/namenode.md` tells the whole story.

mod audit;
mod config;
mod failure;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod init;
mod join;
mod join_secret;
mod layout;
mod leader;
mod namenode;
mod raft;
mod reserve;
mod restore;
mod sealed_backup;
mod serve;
mod state;
mod storage;
#[cfg(test)]
mod tests;
mod watched;

pub use init::{InitOptions, Initialized, init, is_initialized};
pub use join::join;
pub use namenode::{GroupOptions, Namenode};
pub use restore::{restore, verify_backup};
