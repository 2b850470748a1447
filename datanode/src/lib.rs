//! The block server of dfs.
