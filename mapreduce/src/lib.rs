//! The MapReduce API and task runtime of dfs.
