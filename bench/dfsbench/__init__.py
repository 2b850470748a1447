"""Measures dfs and its peers on one machine. See ../README.md."""
