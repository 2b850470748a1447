//! Writes and syncs the log's records, on the caller's thread or beside it.

use std::io;
use std::sync::Arc;

use dfs_disk::{LogPosition, RecordLog};
use dfs_monitor::Latencies;
use dfs_protocol::Result;
use openraft::storage::IOFlushed;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::Types;
use crate::failure::Failure;

pub struct Syncer {
    /// Held through a sync.
    file: Mutex<File>,
    synced_aside: Notify,
}

struct File {
    records: RecordLog,
    /// Told by the next sync, in order.
    waiting: Vec<IOFlushed<Types>>,
    failure: Failure,
    syncs: Arc<Latencies>,
}

impl Syncer {
    pub fn new(records: RecordLog) -> Arc<Self> {
        let (waiting, failure, syncs) = Default::default();
        let file = File { records, waiting, failure, syncs };
        Arc::new(Self { file: Mutex::new(file), synced_aside: Notify::new() })
    }

    pub fn report_to(&self, failure: Failure) {
        self.file.lock().failure = failure;
    }

    pub fn syncs(&self) -> Arc<Latencies> {
        self.file.lock().syncs.clone()
    }

    pub fn append(&self, body: &[u8]) -> Result<LogPosition> {
        self.file.lock().unless_failed(|records| records.append(body))
    }

    pub fn sync(&self, then_tell: Option<IOFlushed<Types>>) -> Result<()> {
        let mut file = self.file.lock();
        file.waiting.extend(then_tell);
        file.sync(|| ())
    }

    /// Syncs on another thread of the current runtime, which waits for that when it is dropped.
    pub fn sync_aside(self: &Arc<Self>, then_tell: IOFlushed<Types>) {
        self.file.lock().waiting.push(then_tell);
        let this = self.clone();
        // A failure has been raised, and Raft has been told of it.
        tokio::task::spawn_blocking(move || {
            this.file.lock().sync(|| this.synced_aside.notify_one())
        });
    }

    /// Returns when a sync aside has ended, just before Raft hears of it. Cancel safe.
    pub async fn synced_aside(&self) {
        self.synced_aside.notified().await;
    }

    pub fn read(&self, position: LogPosition) -> Result<Vec<u8>> {
        let mut file = self.file.lock();
        // A record is readable only once it is synced.
        if !file.waiting.is_empty() {
            file.sync(|| ())?;
        }
        file.records.read(position)
    }

    pub fn drop_before(&self, position: LogPosition) -> Result<()> {
        self.file.lock().records.drop_before(position)
    }
}

impl File {
    fn sync(&mut self, first: impl FnOnce()) -> Result<()> {
        let outcome = self.syncs.clone().time(|| self.unless_failed(RecordLog::sync));
        first();
        for waiting in self.waiting.drain(..) {
            waiting.io_completed(outcome.clone().map_err(io::Error::from));
        }
        outcome
    }

    /// Raft may go on appending before it has heard of a failure, and the log must not.
    fn unless_failed<T>(&mut self, write: impl FnOnce(&mut RecordLog) -> Result<T>) -> Result<T> {
        self.failure.get().map_or(Ok(()), Err)?;
        write(&mut self.records).inspect_err(|error| self.failure.raise(error.clone()))
    }
}
