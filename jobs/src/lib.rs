//! Example MapReduce jobs for dfs.
