//! What a datanode has done since it started.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

#[derive(Default)]
pub struct Traffic {
    /// Sent to readers over QUIC.
    pub sent: Count,
    /// What readers on this host say that they have read through descriptors.
    pub read_locally: Count,
    /// Taken from writers, directly or down a chain.
    pub received: Count,
    pub sent_for_repair: Count,
    pub received_for_repair: Count,
}

#[derive(Default)]
pub struct Count(AtomicU64);

impl Count {
    pub fn add(&self, amount: u64) {
        self.0.fetch_add(amount, Relaxed);
    }

    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

impl Traffic {
    pub fn bytes_read(&self) -> u64 {
        self.sent.get().wrapping_add(self.read_locally.get())
    }
}
