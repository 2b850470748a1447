//! The container's health check. When every container passes it, a write would succeed, and could
//! use every datanode.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use dfs_client::{Client, Config};
use dfs_protocol::wire::Role;
use dfs_protocol::{Context, Error, Result};
use dfs_transport::{Credentials, NodeIdentity};

use super::{GATEWAY_PORT, NOTES, shared_config};

const LIMIT: Duration = Duration::from_secs(5);

/// A link to the node's directory, while the node is ready.
fn note() -> PathBuf {
    Path::new(NOTES).join("dfs-ready")
}

pub fn note_ready(dir: &Path) {
    if let Err(error) = std::os::unix::fs::symlink(dir, note()) {
        tracing::error!("{}: {error}; the container will not count as healthy", note().display());
    }
}

/// The cluster may still count on the process that ran here before.
pub fn forget() -> Result<()> {
    match fs::remove_file(note()) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        outcome => outcome.about(note().display()),
    }
}

pub async fn check() -> Result<()> {
    let own = Credentials::load(&note())?;
    let own = own.ok_or_else(|| Error::unavailable("", "the node is not ready yet"))?.identity();
    let lack = tokio::time::timeout(LIMIT, lack_of(own)).await;
    match lack.unwrap_or(Ok(Some("no namenode leads, or none can be reached")))? {
        Some(cause) => Err(Error::unavailable(own, cause)),
        None => Ok(()),
    }
}

async fn lack_of(own: NodeIdentity) -> Result<Option<&'static str>> {
    let mut config = Config { namenodes_file: None, ..shared_config()? };
    // That tries its port as well.
    if own.role == Role::Gateway {
        config.namenodes = vec![format!("http://127.0.0.1:{GATEWAY_PORT}")];
    }
    let dfs = Client::new(&config)?;
    if own.role == Role::Namenode {
        let is_in =
            dfs.namenodes().await?.iter().any(|it| it.id == own.id.0 && it.voter && it.live);
        return Ok((!is_in).then_some("the leader does not hear it"));
    }
    let nodes = dfs.datanodes().await?.into_iter();
    let mut live = nodes.filter(|it| it.live).filter_map(|it| it.node);
    Ok(match own.role {
        Role::Gateway => live.next().is_none().then_some("no datanode is live"),
        _ => (!live.any(|it| it.id == own.id.0)).then_some("the leader does not hear it"),
    })
}
