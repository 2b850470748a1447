//! What `fsck` and `admin scrub` walk.

use dfs_client::{Client, DfsPath, Result};

/// `path`, and then the nodes' own tree if the superuser asks about the root: its blocks count in
/// the cluster's health, but no walk of the root comes to it.
pub async fn trees(dfs: &Client, path: &DfsPath) -> Result<Vec<DfsPath>> {
    let mut trees = vec![path.clone()];
    if path.is_root() && dfs.whoami().await?.superuser {
        trees.push(DfsPath::parse(DfsPath::RESERVED)?);
    }
    Ok(trees)
}
