//! Backups: checking one, and making a namenode's directory from one.

use std::path::Path;

use dfs_disk::DataDir;
use dfs_protocol::wire::Role;
use dfs_protocol::{Context, Error, NodeId, Result, now_ms};
use dfs_transport::{JoinSecret, NodeIdentity};
use tempfile::NamedTempFile;

use crate::init::{begin_truth, check_unused, finish_truth};
use crate::raft::{Log, Progress};
use crate::sealed_backup::{self, is_sealed};
use crate::state::{Chore, Cluster, Command};
use crate::storage::Checkpoint;

/// More than any log gains. Datanodes ignore generations below those that they have seen, so a
/// restored log goes on from an index that the clock puts ahead of every history.
const ENTRIES_PER_MS: u64 = 64;

/// Reads a whole backup, and fails unless all of it is sound. Blocks.
pub fn verify_backup(path: &Path) -> Result<()> {
    read(path).map(drop)
}

/// Makes `dir` the directory of the cluster's only namenode, with the namespace in `backup` and
/// the brake on. A backup from a datanode needs the join secret. If it fails or is killed, it can be
/// run again. Blocks.
pub fn restore(backup: &Path, dir: &Path, secret: Option<&JoinSecret>) -> Result<()> {
    check_unused(dir)?;
    let _lock = DataDir::lock(dir)?;
    check_unused(dir)?;
    let opened = is_sealed(backup)?.then(|| unseal(backup, dir, secret)).transpose()?;
    let (checkpoint, cluster) = read(opened.as_ref().map_or(backup, NamedTempFile::path))?;
    // No member of the old group, nor any node that joined after the backup, has this id.
    let id = NodeId(now_ms() / 1000);
    let index = checkpoint.progress.next_index().max(now_ms() * ENTRIES_PER_MS);
    let (unfinished, progress) = (begin_truth(dir)?, Progress::alone(id, index));
    let first = Command::chore(Chore::BeginRestored(id.0));
    Log::create_restored(&unfinished.log(), id, index, first)?;
    checkpoint.copy_as(&unfinished.checkpoints(), progress)?;
    cluster.authority().credentials_for(NodeIdentity { role: Role::Namenode, id })?.store(dir)?;
    finish_truth(dir)
}

fn unseal(backup: &Path, dir: &Path, secret: Option<&JoinSecret>) -> Result<NamedTempFile> {
    let cause = "a backup from a datanode is encrypted; give the join secret with --secret-file";
    let secret = secret.ok_or_else(|| Error::invalid(backup.display(), cause))?;
    let mut opened = NamedTempFile::new_in(dir).about(dir.display())?;
    sealed_backup::open(backup, &secret.secret, opened.as_file_mut())?;
    Ok(opened)
}

fn read(path: &Path) -> Result<(Checkpoint, Cluster)> {
    let (checkpoint, mut cluster) = (Checkpoint::open(path)?, None);
    checkpoint.read(|key, value| {
        cluster = cluster.take().or(Cluster::in_row(key, value)?);
        Ok(())
    })?;
    Ok((checkpoint, cluster.ok_or_else(|| Error::corrupt(path.display(), "it holds no cluster"))?))
}
