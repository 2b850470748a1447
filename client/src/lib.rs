//! The client library of dfs.
