//! Preparing the directory of a namenode that is to join a running cluster.

use std::fs;
use std::path::Path;
use std::time::Duration;

use dfs_disk::DataDir;
use dfs_protocol::wire::Role;
use dfs_protocol::{Context, Error, Result};
use dfs_transport::{Credentials, JoinSecret};
use futures_util::future::BoxFuture;

use crate::init::{begin_truth, finish_truth};
use crate::layout::Layout;
use crate::raft::{Log, Peers, fetch_checkpoint};
use crate::state::FOUNDER;
use crate::storage::Checkpoint;

/// Gets a new id, and a checkpoint from one of `namenodes`, waiting up to `patience` for a leader.
/// The namenode becomes a member when it is started. If this fails, it can be run again.
pub fn join<'a>(
    dir: &'a Path,
    namenodes: &'a [String],
    secret: &'a JoinSecret,
    patience: Duration,
) -> BoxFuture<'a, Result<()>> {
    Box::pin(async move {
        let _lock = DataDir::lock(dir)?;
        let unfinished = Layout::unfinished(dir);
        // A member that has forgotten its log and its votes must never come back under its old id.
        if let Some(own) = Credentials::load(dir)?.filter(|_| !unfinished.truth().exists()) {
            let cause = format!(
                "this is the directory of {}, and it has no namespace; empty it, or choose another",
                own.identity()
            );
            return Err(Error::invalid(dir.display(), cause));
        }
        begin_truth(dir)?;
        let joining =
            Credentials::load_or_join(dir, Role::Namenode, namenodes, Some(secret), patience);
        let own = joining.await.inspect_err(|_| {
            if matches!(Credentials::load(dir), Ok(None)) {
                fs::remove_dir_all(unfinished.truth()).ok();
            }
        })?;
        let incoming = unfinished.checkpoints().join("incoming");
        let checkpoint = fetch_from_any(&own, namenodes, &incoming).await?.put_in_place()?;
        match checkpoint.progress.applied {
            Some(last) => Log::create_after(&unfinished.log(), last),
            None => Log::create(&unfinished.log(), FOUNDER),
        }
        .about(dir.display())?;
        finish_truth(dir)
    })
}

async fn fetch_from_any(own: &Credentials, namenodes: &[String], to: &Path) -> Result<Checkpoint> {
    let peers = Peers::new(own, String::new())?;
    let mut fetched = Err(Error::invalid("", "no namenode address is configured"));
    for address in namenodes {
        fetched = fetch_checkpoint(&mut peers.line_to(address), None, to).await;
        if fetched.is_ok() {
            break;
        }
    }
    fetched
}
