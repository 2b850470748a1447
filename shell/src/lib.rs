//! The client commands of dfs.

pub mod admin;
pub mod bench;
mod console;
pub mod files;
pub mod flow;
mod format;
pub mod hadoop;
mod health;
pub mod job;
mod report;
mod site_file;
