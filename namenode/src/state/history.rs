//! Which log positions this history has passed, and the brake that is on after it has lost some.
//!
//! A restored namespace does not know what was written after its backup. While the brake is on, no
//! replica is deleted or cut back, so that a better backup can still be tried.

use dfs_protocol::Result;
use dfs_protocol::wire::LogPosition;
use prost::Message;

use super::{Change, Cluster, State, keys};

/// More than any namenode makes, so the clock is ahead of the ids of every history.
const INODES_PER_MS: u64 = 1024;

impl Cluster {
    /// The cluster, if this row of a checkpoint is its own.
    pub fn in_row(key: &[u8], value: &[u8]) -> Result<Option<Self>> {
        Ok((*key == *keys::cluster()).then(|| Self::decode(value)).transpose()?)
    }
}

impl State {
    pub fn position(&self) -> Result<LogPosition> {
        Ok(LogPosition { epoch: self.counters()?.epoch, generation: self.generation.0 })
    }

    pub fn has_passed(&self, position: LogPosition) -> Result<bool> {
        let end = match self.position()? {
            now if now.epoch == position.epoch => Some(now.generation),
            _ => self.table.get(&keys::epoch_end(position.epoch))?,
        };
        Ok(end.is_some_and(|end| position.generation <= end))
    }

    pub fn is_braked(&self) -> Result<bool> {
        Ok(self.table.get_raw(&keys::brake())?.is_some())
    }
}

impl Change<'_> {
    pub(super) fn brake_unless_passed(&mut self, position: LogPosition) -> Result<()> {
        if !self.state.has_passed(position)? {
            self.state.table.put(keys::brake(), &());
        }
        Ok(())
    }

    pub(super) fn release_brake(&mut self) -> Result<()> {
        self.state.table.remove(keys::brake());
        Ok(())
    }

    /// Ends the backup's sessions, and skips every id that may have been issued since.
    pub(super) fn begin_restored(&mut self, namenode: u64) -> Result<()> {
        self.state.table.put(keys::brake(), &());
        for digest in self.state.sessions()? {
            self.end_session(&digest)?;
        }
        let inode = self.command.time_ms * INODES_PER_MS;
        self.count(|it| (it.node, it.inode) = (it.node.max(namenode), it.inode.max(inode)))
            .map(drop)
    }
}
