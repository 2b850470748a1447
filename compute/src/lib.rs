//! The job coordinator and task workers of dfs.
