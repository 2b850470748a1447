//! The client commands of dfs.
