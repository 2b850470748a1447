//! Takes a backup once a period, verifies it, and has a few datanodes keep it.
//!
//! Nothing is logged: datanodes say in their heartbeats which backup they have.

use std::fs::File;
use std::sync::Arc;
use std::time::{Duration, Instant};

use dfs_protocol::wire::{FetchBackup, SealedPiece};
use dfs_protocol::{Error, ErrorKind, NodeId, Result, now_ms};

use super::Leader;
use crate::namenode::blocking;
use crate::sealed_backup::BackupKey;

const KEEPERS: usize = 3;
/// Lets datanodes register with a new leader, and spaces out attempts that fail.
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// The slowest that a datanode is expected to fetch one.
const BYTES_PER_SECOND: u64 = 2 << 20;
/// Heartbeats that it gets besides.
const FETCH_PATIENCE: u32 = 15;

/// A backup that datanodes are fetching.
#[derive(Clone)]
pub struct Offer {
    taken_ms: u64,
    /// Open, since newer checkpoints may take its name away.
    checkpoint: Arc<File>,
    keepers: Vec<NodeId>,
    /// One for all pieces, even if the join secret is replaced meanwhile.
    key: Arc<BackupKey>,
}

impl Leader {
    pub(super) async fn keep_backing_up(&self) -> Result<()> {
        let period = self.parts.config.backup_period;
        loop {
            tokio::time::sleep(LONGEST_PAUSE.min(period)).await;
            // After a restore, the older backups may yet be needed.
            if self.parts.storage.read().is_braked()? || !self.is_backup_due(period) {
                continue;
            }
            match self.back_up().await {
                Err(error) if error.kind() == ErrorKind::NotLeader => return Err(error),
                Err(error) => tracing::error!(%error, "the scheduled backup failed"),
                Ok(()) => {}
            }
            *self.offer.lock() = None;
        }
    }

    fn is_backup_due(&self, period: Duration) -> bool {
        let roster = self.roster.lock();
        let ages: Vec<_> = roster
            .serving(Instant::now())
            .map(|id| now_ms().abs_diff(roster.backup_ms(id)))
            .collect();
        !ages.is_empty() && ages.iter().all(|age| u128::from(*age) >= period.as_millis())
    }

    async fn back_up(&self) -> Result<()> {
        let taken_ms = now_ms();
        self.take_checkpoint().await?;
        let newest = self.parts.storage.newest_checkpoint().borrow().clone();
        let patience = FETCH_PATIENCE * self.parts.config.heartbeat
            + Duration::from_secs(newest.bytes / BYTES_PER_SECOND);
        let checkpoint = blocking(move || {
            let file = newest.hold()?;
            newest.read(|_, _| Ok(())).map(|()| Arc::new(file))
        });
        let (checkpoint, mut tried) = (checkpoint.await?, Vec::new());
        let key = Arc::new(BackupKey::new(self.parts.storage.read().cluster.join_secret())?);
        let has_it = |id: &NodeId| self.roster.lock().backup_ms(*id) == taken_ms;
        loop {
            let done: Vec<_> = tried.iter().copied().filter(has_it).collect();
            let keepers = self.choose_keepers(&done, &tried);
            if keepers.is_empty() {
                let none = || Error::unavailable("", "no datanode could keep it; see their logs");
                return done.first().map(drop).ok_or_else(none);
            }
            tried.extend(&keepers);
            let offer = Offer {
                taken_ms,
                checkpoint: checkpoint.clone(),
                keepers: keepers.clone(),
                key: key.clone(),
            };
            *self.offer.lock() = Some(offer);
            let deadline = Instant::now() + patience;
            while Instant::now() < deadline && !keepers.iter().all(has_it) {
                tokio::time::sleep(self.parts.config.heartbeat).await;
            }
        }
    }

    /// Those to add to `done`. The last backup's keepers come first, so that backups do not spread.
    fn choose_keepers(&self, done: &[NodeId], tried: &[NodeId]) -> Vec<NodeId> {
        let roster = self.roster.lock();
        let mut nodes: Vec<_> =
            roster.serving(Instant::now()).filter(|id| !tried.contains(id)).collect();
        nodes.sort_by_key(|id| (!roster.backup_ms(*id), !roster.usage(*id).available));
        nodes.splice(..0, done.iter().copied());
        roster.keep_best(&mut nodes, done.len(), KEEPERS);
        nodes.split_off(done.len())
    }

    /// When the backup that `node` is to fetch was taken.
    pub(super) fn backup_for(&self, node: NodeId) -> Option<u64> {
        self.offer.lock().as_ref().filter(|it| it.keepers.contains(&node)).map(|it| it.taken_ms)
    }

    pub async fn fetch_backup(
        self: Arc<Self>,
        node: NodeId,
        request: FetchBackup,
    ) -> Result<SealedPiece> {
        let offer = self.offer.lock().clone();
        let offer = offer
            .filter(|it| it.taken_ms == request.taken_ms && it.keepers.contains(&node))
            .ok_or_else(|| {
                Error::new(ErrorKind::NotFound, "", "that backup is no longer on offer")
            })?;
        blocking(move || offer.key.seal(&offer.checkpoint, request.piece)).await
    }
}
