//! Whom this node lets in, as the namenode has last told it.

use std::sync::atomic::{AtomicU64, Ordering};

use dfs_protocol::ticket::TicketKey;
use dfs_protocol::wire::DatanodeKeys;
use dfs_protocol::{Result, now_ms, random_bytes};
use dfs_transport::Credentials;

pub struct Keys {
    /// Opens nothing until the node has registered.
    pub ticket_key: TicketKey,
    own: Credentials,
    mark: AtomicU64,
}

impl Keys {
    pub fn new(own: &Credentials) -> Self {
        Self {
            ticket_key: TicketKey::new(random_bytes()),
            own: own.clone(),
            mark: AtomicU64::new(0),
        }
    }

    pub fn mark(&self) -> u64 {
        self.mark.load(Ordering::Relaxed)
    }

    /// Takes the namenode's time, and its keys if it has sent any.
    pub fn take(&self, keys: Option<DatanodeKeys>, time_ms: u64) -> Result<()> {
        self.ticket_key.note_clocks(time_ms, now_ms());
        let Some(DatanodeKeys { ticket_keys, removed, mark }) = keys else { return Ok(()) };
        self.own.lock_out(removed);
        self.ticket_key.replace(&ticket_keys)?;
        self.mark.store(mark, Ordering::Relaxed);
        Ok(())
    }
}
