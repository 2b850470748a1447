//! Starts and stops local dfs clusters, for people and for tests.
