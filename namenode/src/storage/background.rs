//! The one thread that writes to sled and takes checkpoints. So the rows on disk stand still while
//! it scans them, and commands meanwhile gather in memory.

use std::sync::{Arc, Weak, mpsc};
use std::time::Duration;

use dfs_protocol::Result;
use tokio::sync::oneshot;

use super::indexed::Indexed;
use super::layer::Layer;
use super::recovery::{self, Store};
use super::stored::Stored;
use super::table::{Scan, Table};
use super::{Checkpoint, Storage};
use crate::raft::Progress;
use crate::state::State;

/// The active layer is frozen from this size on, when a whole `LULL` adds less than half as much.
const LULL_BYTES: usize = 1 << 20;
const LULL: Duration = Duration::from_secs(5);
/// A checkpoint empties sled once it has taken this many writes.
const SLED_WRITES: u64 = 100_000;
/// A tombstone counts as so many writes, since every scan has to pass it.
const TOMBSTONE_WRITES: u64 = 16;
/// And as so many bytes of log, since one short command can make many.
const TOMBSTONE_BYTES: u64 = 128;

pub struct Job {
    pub layer: Arc<Layer>,
    pub then: Then,
}

pub enum Then {
    Continue,
    Checkpoint(Progress),
    Install(Checkpoint, oneshot::Sender<()>),
    Close(Progress),
    Abandon,
}

pub struct Background {
    pub store: Store,
    pub stored: Stored,
    pub sled_writes: u64,
}

impl Background {
    pub fn run(mut self, queue: &mpsc::Receiver<Job>, storage: &Weak<Storage>) -> Result<()> {
        while let Some(Job { layer, then }) = next_job(queue, storage) {
            let Some(storage) = storage.upgrade() else { break };
            match then {
                Then::Continue => self.write(&storage, &layer)?,
                Then::Checkpoint(progress) => {
                    self.checkpoint(&storage, &layer, progress)?;
                    storage.marks.lock().is_checkpointing = false;
                }
                Then::Install(checkpoint, done) => {
                    self.install(&storage, checkpoint)?;
                    done.send(()).ok();
                }
                Then::Close(progress) => {
                    self.write(&storage, &layer)?;
                    storage.write().table.close();
                    drop(self.stored);
                    let checkpoint = storage.newest.borrow().clone();
                    return self.store.mark_clean(progress, &checkpoint, self.sled_writes);
                }
                Then::Abandon => break,
            }
            storage.newest.send_modify(|_| ());
        }
        Ok(())
    }

    fn write(&mut self, storage: &Storage, layer: &Arc<Layer>) -> Result<()> {
        let tombstones = self.stored.write(layer, &self.store.sled_config())?;
        self.sled_writes += layer.rows().len() as u64 + tombstones * TOMBSTONE_WRITES;
        storage.count_log(tombstones * TOMBSTONE_BYTES);
        self.retire(storage, layer);
        Ok(())
    }

    fn retire(&self, storage: &Storage, layer: &Arc<Layer>) {
        let earlier = storage.write().table.retire(layer, self.stored.clone());
        // Closing sled, or a checkpoint that has been removed, is too slow to do under the lock.
        drop(earlier);
    }

    /// Failing to write one is survivable: the log stays, and the next is tried in its turn.
    fn checkpoint(&mut self, storage: &Storage, layer: &Arc<Layer>, at: Progress) -> Result<()> {
        let written = storage.checkpoint_times.time(|| self.write_checkpoint(layer, at));
        let (checkpoint, indexed) = match written {
            Ok(written) => written,
            Err(error) => {
                storage.failed_checkpoints.inc();
                tracing::error!(%error, "cannot take a checkpoint");
                return self.write(storage, layer);
            }
        };
        let previous = storage.newest.send_replace(checkpoint);
        if let Err(error) = self.remove_before(&previous) {
            tracing::error!(%error, "cannot remove an old checkpoint");
        }
        self.stored.checkpoint = Some(indexed);
        if self.sled_writes + (layer.rows().len() as u64) < SLED_WRITES {
            return self.write(storage, layer);
        }
        (self.stored.db, self.sled_writes) = (None, 0);
        self.retire(storage, layer);
        self.store.remove_sled()
    }

    fn write_checkpoint(&self, layer: &Layer, at: Progress) -> Result<(Checkpoint, Arc<Indexed>)> {
        let rows = Scan::of_all(layer, &self.stored);
        let checkpoint = Checkpoint::write(&self.store.layout.checkpoints(), at, rows)?;
        match Indexed::open(&checkpoint, self.store.failure.clone()) {
            Ok(indexed) => Ok((checkpoint, indexed)),
            Err(error) => {
                std::fs::remove_file(&checkpoint.path).ok();
                Err(error)
            }
        }
    }

    fn remove_before(&self, kept: &Checkpoint) -> Result<()> {
        let paths = Checkpoint::list(&self.store.layout.checkpoints())?;
        let mut older = paths.iter().filter(|path| **path < kept.path);
        older.try_for_each(|path| Checkpoint::remove(path))
    }

    fn install(&mut self, storage: &Storage, checkpoint: Checkpoint) -> Result<()> {
        let checkpoint = checkpoint.put_in_place()?;
        (self.stored, self.sled_writes) = (recovery::serve(&self.store, &checkpoint)?, 0);
        let state = State::open(Table::new(self.stored.clone()))?;
        let earlier = std::mem::replace(&mut *storage.write(), state);
        drop(earlier);
        storage.newest.send_replace(checkpoint);
        self.store.remove_sled()
    }
}

/// Waits for a job. A lull makes one, so that sled's work falls between bursts of commands.
fn next_job(queue: &mpsc::Receiver<Job>, storage: &Weak<Storage>) -> Option<Job> {
    let mut earlier_bytes = 0;
    loop {
        match queue.recv_timeout(LULL) {
            Err(mpsc::RecvTimeoutError::Timeout) => {}
            outcome => return outcome.ok(),
        }
        let storage = storage.upgrade()?;
        let bytes = storage.read().table.active_bytes();
        if (LULL_BYTES..earlier_bytes + LULL_BYTES / 2).contains(&bytes) {
            storage.queue(Then::Continue);
        }
        earlier_bytes = bytes;
    }
}
