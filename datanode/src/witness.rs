//! The latest position in the namenode's log that this node has heard of. A namenode that has not
//! passed it was restored from a backup, and then deletes nothing until an administrator agrees.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use dfs_disk::Format;
use dfs_protocol::Result;
use dfs_protocol::wire::LogPosition;
use parking_lot::Mutex;
use prost::Message;

use crate::blocking;

const FORMAT: Format = Format { name: "log-position", version: 1 };
/// The most that a crash makes it forget, within one leader's term.
const STORE_PERIOD: Duration = Duration::from_secs(10);

pub struct Witness {
    /// Locked during a store, so that a slow one cannot undo a later one.
    path: Arc<Mutex<PathBuf>>,
    seen: Arc<Mutex<Option<LogPosition>>>,
    stored: Mutex<(LogPosition, Instant)>,
}

impl Witness {
    /// A damaged file must not keep the node's replicas away, so it counts as none. Blocks.
    pub fn open(dir: &Path) -> Self {
        let path = dir.join("log-position");
        let load = || -> Result<_> {
            Ok(FORMAT.load(&path)?.map(|body| LogPosition::decode(&body[..])).transpose()?)
        };
        let seen = load().inspect_err(|error| tracing::warn!(%error, "ignoring it")).ok().flatten();
        let stored = (seen.unwrap_or_default(), Instant::now()).into();
        Self { path: Arc::new(path.into()), seen: Arc::new(seen.into()), stored }
    }

    pub fn seen(&self) -> Option<LogPosition> {
        *self.seen.lock()
    }

    /// Stores it in the background, since a heartbeat must not wait for the disk.
    pub fn note(&self, position: LogPosition) {
        *self.seen.lock() = Some(position);
        let mut stored = self.stored.lock();
        if position.epoch == stored.0.epoch
            && (position == stored.0 || stored.1.elapsed() < STORE_PERIOD)
        {
            return;
        }
        *stored = (position, Instant::now());
        let (path, seen) = (self.path.clone(), self.seen.clone());
        let store = move || {
            let path = path.lock();
            let latest = seen.lock().unwrap_or(position);
            FORMAT.store(&path, &latest.encode_to_vec())
        };
        tokio::spawn(async move {
            if let Err(error) = blocking(store).await {
                tracing::warn!(%error, "cannot record the namenode's log position");
            }
        });
    }
}
