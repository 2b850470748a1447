//! The WebHDFS gateway of dfs.
