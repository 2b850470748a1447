//! The client commands of dfs.

pub mod bench;
