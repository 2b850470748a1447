//! What counts as trouble for a block.

use crate::wire::{BlockHealth, Trouble};

impl BlockHealth {
    pub fn is_missing(&self) -> bool {
        self.live.is_empty()
    }

    pub fn is_under_replicated(&self) -> bool {
        !self.open && (1..self.replication as usize).contains(&self.live.len())
    }

    pub fn is_in_trouble(&self) -> bool {
        self.is_missing() || self.is_under_replicated() || !self.corrupt.is_empty()
    }
}

impl Trouble {
    pub fn count(&mut self, block: &BlockHealth) {
        self.missing_blocks += u64::from(block.is_missing());
        self.under_replicated_blocks += u64::from(block.is_under_replicated());
        self.corrupt_replicas += block.corrupt.len() as u64;
    }
}
