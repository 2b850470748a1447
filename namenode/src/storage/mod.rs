//! Where the state lives: a table in memory, over sled, over the newest checkpoint.
//!
//! The truth is the Raft log and the checkpoints. sled holds what was written lately, and can
//! always be rebuilt from them.

mod background;
mod checkpoint;
mod hot;
mod indexed;
mod layer;
mod recovery;
mod stored;
pub mod table;

use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;

use dfs_monitor::{Counter, Latencies};
use dfs_protocol::Result;
use parking_lot::{Mutex, RwLock, RwLockReadGuard, RwLockWriteGuard};
use tokio::sync::{oneshot, watch};

use self::background::{Background, Job, Then};
pub use self::checkpoint::Checkpoint;
#[cfg(any(test, fuzzing))]
pub use self::indexed::Indexed;
use self::recovery::{Recovered, Store};
#[cfg(any(test, fuzzing))]
pub use self::stored::Stored;
use self::table::{Table, store_error};
use crate::config::Config;
use crate::failure::Failure;
use crate::layout::Layout;
use crate::raft::Progress;
use crate::state::State;

/// The active layer is frozen at this size, if the last one has been written.
const LAYER_BYTES: usize = 64 << 20;
/// At this size, commands wait for the background thread.
const LARGEST_LAYER: usize = 256 << 20;
/// A checkpoint is due once the log since it is this fraction of its size. That weighs the time to
/// replay after a crash against the cost of writing checkpoints.
const CHECKPOINT_TO_LOG: u64 = 8;
/// Writing a layer to sled costs more than taking a checkpoint of this many times its size does.
const CHECKPOINT_TO_LAYER: u64 = 4;

pub struct Storage {
    state: RwLock<State>,
    /// At most a layer, a checkpoint and the close are ever queued.
    jobs: mpsc::Sender<Job>,
    /// Changes whenever a job is done.
    newest: watch::Sender<Checkpoint>,
    marks: Mutex<Marks>,
    checkpoint_bytes: u64,
    thread: Mutex<Option<JoinHandle<Result<()>>>>,
    pub checkpoint_times: Latencies,
    pub failed_checkpoints: Counter,
}

struct Marks {
    progress: Progress,
    /// Bytes of commands applied since a checkpoint was last begun.
    logged_bytes: u64,
    is_checkpointing: bool,
}

impl Storage {
    /// Blocks while it recovers.
    pub fn open(layout: &Layout, config: &Config, failure: Failure) -> Result<Arc<Self>> {
        let store = Store {
            layout: layout.clone(),
            cache_bytes: config.cache_bytes,
            failure: failure.clone(),
        };
        let Recovered { stored, sled_writes, progress, checkpoint } = recovery::recover(&store)?;
        let (jobs, queue) = mpsc::channel();
        let storage = Arc::new(Self {
            state: RwLock::new(State::open(Table::new(stored.clone()))?),
            jobs,
            newest: watch::Sender::new(checkpoint),
            marks: Mutex::new(Marks { progress, logged_bytes: 0, is_checkpointing: false }),
            checkpoint_bytes: config.checkpoint_bytes,
            thread: Mutex::default(),
            checkpoint_times: Latencies::default(),
            failed_checkpoints: Counter::default(),
        });
        let (background, weak) =
            (Background { store, stored, sled_writes }, Arc::downgrade(&storage));
        let work =
            move || background.run(&queue, &weak).inspect_err(|error| failure.raise(error.clone()));
        *storage.thread.lock() =
            Some(std::thread::Builder::new().name("store".into()).spawn(work)?);
        Ok(storage)
    }

    /// Hold it for a bounded time only: commands wait meanwhile.
    pub fn read(&self) -> RwLockReadGuard<'_, State> {
        self.state.read()
    }

    pub fn write(&self) -> RwLockWriteGuard<'_, State> {
        self.state.write()
    }

    /// The last entry applied, and the members as of then.
    pub fn progress(&self) -> Progress {
        self.marks.lock().progress.clone()
    }

    pub fn newest_checkpoint(&self) -> watch::Receiver<Checkpoint> {
        self.newest.subscribe()
    }

    /// Counts work that no entry of this process has shown towards the next checkpoint.
    pub fn count_log(&self, bytes: u64) {
        self.marks.lock().logged_bytes += bytes;
    }

    /// Makes a checkpoint due at the next entry.
    pub fn hasten_checkpoint(&self) {
        self.marks.lock().logged_bytes = u64::MAX / 2;
    }

    pub fn is_checkpointing(&self) -> bool {
        self.marks.lock().is_checkpointing
    }

    /// Notes that an entry of `bytes` has been applied, and starts any background work that is due.
    /// It waits only if that work is far behind.
    pub async fn entry_applied(&self, bytes: u64, advance: impl FnOnce(&mut Progress)) {
        let layer_bytes = self.read().table.active_bytes();
        let is_full = layer_bytes >= LAYER_BYTES;
        let due = {
            let mut marks = self.marks.lock();
            advance(&mut marks.progress);
            marks.logged_bytes += bytes;
            let size = self.newest.borrow().bytes;
            let is_due = marks.logged_bytes >= self.checkpoint_bytes.max(size / CHECKPOINT_TO_LOG)
                || (is_full && size <= CHECKPOINT_TO_LAYER * layer_bytes as u64);
            (is_due && !marks.is_checkpointing).then(|| {
                (marks.logged_bytes, marks.is_checkpointing) = (0, true);
                marks.progress.clone()
            })
        };
        if let Some(progress) = due {
            return self.queue(Then::Checkpoint(progress));
        }
        if !is_full {
            return;
        }
        let mut jobs_done = self.newest.subscribe();
        if !self.is_busy() {
            return self.queue(Then::Continue);
        }
        // The next entry then decides afresh between sled and a checkpoint.
        while self.is_busy() && self.read().table.active_bytes() >= LARGEST_LAYER {
            jobs_done.changed().await.ok();
        }
    }

    /// Replaces the whole state by a verified checkpoint from another namenode, which lies among
    /// ours under a temporary name. No command may be applied meanwhile.
    pub async fn install(&self, checkpoint: Checkpoint) -> Result<()> {
        let (done, installed) = oneshot::channel();
        {
            let mut marks = self.marks.lock();
            (marks.progress, marks.logged_bytes) = (checkpoint.progress.clone(), 0);
        }
        self.queue(Then::Install(checkpoint, done));
        installed.await.map_err(|_| store_error("it could not take the leader's checkpoint"))
    }

    /// Writes everything to sled and marks it reusable. No command may be applied any more. Blocks.
    pub fn close(&self) -> Result<()> {
        self.queue(Then::Close(self.progress()));
        let thread = self.thread.lock().take().ok_or_else(|| store_error("already closed"))?;
        thread.join().map_err(|_| store_error("its thread panicked"))?
    }

    /// Ends the background work after a failure. The next start replays the log. Blocks.
    pub fn abandon(&self) {
        self.jobs.send(Job { layer: Arc::default(), then: Then::Abandon }).ok();
        self.thread.lock().take().map(JoinHandle::join);
        self.write().table.close();
    }

    fn is_busy(&self) -> bool {
        self.is_checkpointing() || self.read().table.has_frozen()
    }

    fn queue(&self, then: Then) {
        // If the thread has ended, it has raised its failure.
        // The lock is held until the job is queued, so that layers are written in their order.
        self.jobs.send(Job { layer: self.write().table.freeze(), then }).ok();
    }
}
