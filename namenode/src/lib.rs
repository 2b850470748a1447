//! The metadata server of dfs.
