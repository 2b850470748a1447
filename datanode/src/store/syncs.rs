//! Syncs a replica that is being written, and takes back whatever was never synced.
//!
//! When a sync fails, Linux marks the pages clean, keeps them in its cache and says so only once.
//! So one stream's syncs run one at a time, and none succeeds after one has failed.

use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use dfs_protocol::{Error, Result};
use parking_lot::Mutex;

use super::sidecar::Sidecar;
use super::{Claim, Disk};

/// A replica's bytes, shared by its writer and the syncs that run beside it.
pub(super) struct DataFile {
    held: Arc<Held>,
    /// Where the writes end, whether they succeeded or not.
    written: AtomicU64,
    synced: Mutex<Synced>,
}

struct Held {
    file: File,
    disk: Arc<Disk>,
    _claim: Claim,
}

struct Synced {
    length: u64,
    failure: Option<Error>,
}

impl DataFile {
    /// The first `length` bytes are from earlier streams.
    pub fn new(file: File, disk: Arc<Disk>, claim: Claim, length: u64) -> Self {
        Self {
            held: Arc::new(Held { file, disk, _claim: claim }),
            written: length.into(),
            synced: Synced { length, failure: None }.into(),
        }
    }

    pub fn file(&self) -> &File {
        &self.held.file
    }

    pub fn disk(&self) -> &Disk {
        &self.held.disk
    }

    /// Runs `write`, which adds bytes up to `end` at most.
    pub fn extend(&self, end: u64, write: impl FnOnce(&File) -> io::Result<()>) -> Result<()> {
        self.written.store(end, Ordering::Relaxed);
        self.disk().heed(write(self.file()).map_err(Into::into))
    }

    pub fn keep_unsynced(&self) {
        self.written.store(0, Ordering::Relaxed);
    }
}

impl Drop for DataFile {
    /// No writer resumes beyond what was acknowledged, so the rest only takes space.
    fn drop(&mut self) {
        let length = self.synced.get_mut().length;
        if *self.written.get_mut() <= length {
            return;
        }
        let held = self.held.clone();
        let cut = move || drop(held.disk.heed(held.file.set_len(length).map_err(Into::into)));
        match tokio::runtime::Handle::try_current() {
            Ok(runtime) => drop(runtime.spawn_blocking(cut)),
            Err(_) => cut(),
        }
    }
}

/// What makes a replica's first `length` bytes durable, once the syncs before it have run.
pub struct PendingSync {
    pub(super) length: u64,
    pub(super) data: Arc<DataFile>,
    pub(super) sidecar: Option<Arc<Sidecar>>,
    pub(super) dir: Option<PathBuf>,
}

impl PendingSync {
    /// Returns the length that is now durable.
    pub fn run(self) -> Result<u64> {
        let mut synced = self.data.synced.lock();
        if let Some(failure) = &synced.failure {
            return Err(failure.clone());
        }
        let outcome = self.data.disk().heed(self.sync());
        if outcome.is_err() {
            dfs_disk::evict(self.data.file(), self.length);
        }
        outcome.inspect_err(|error| synced.failure = Some(error.clone()))?;
        synced.length = synced.length.max(self.length);
        Ok(self.length)
    }

    fn sync(&self) -> Result<()> {
        self.data.file().sync_data()?;
        self.sidecar.as_ref().map_or(Ok(()), |sidecar| sidecar.sync())?;
        self.dir.as_deref().map_or(Ok(()), dfs_disk::sync_dir)
    }
}
