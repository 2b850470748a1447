//! One change to a replica at a time. A later generation stops an earlier one and waits it out.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use dfs_protocol::{BlockId, Error, ErrorKind, Generation, Result};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

#[derive(Clone, Default)]
pub struct Claims(Arc<Mutex<HashMap<BlockId, Holder>>>);

#[derive(Clone)]
struct Holder {
    generation: Generation,
    stop: CancellationToken,
    released: CancellationToken,
}

/// The right to change a replica. Disk work must hold it for as long as it runs.
pub struct Claim {
    pub block: BlockId,
    pub generation: Generation,
    /// Cancelled when a later generation is waiting.
    pub stop: CancellationToken,
    claims: Claims,
}

impl Claims {
    /// Fails if the same or a later generation holds the block.
    pub async fn take(&self, block: BlockId, generation: Generation) -> Result<Claim> {
        loop {
            match self.take_if_free(block, generation) {
                Ok(claim) => return Ok(claim),
                Err(holder) if holder.generation >= generation => return Err(superseded(block)),
                Err(holder) => {
                    holder.stop.cancel();
                    holder.released.cancelled().await;
                }
            }
        }
    }

    /// A claim that gives way to every other.
    pub fn try_take(&self, block: BlockId) -> Option<Claim> {
        self.take_if_free(block, Generation::default()).ok()
    }

    pub fn count(&self) -> usize {
        self.0.lock().len()
    }

    fn take_if_free(&self, block: BlockId, generation: Generation) -> Result<Claim, Holder> {
        match self.0.lock().entry(block) {
            Entry::Occupied(held) => Err(held.get().clone()),
            Entry::Vacant(free) => {
                let stop = CancellationToken::new();
                free.insert(Holder {
                    generation,
                    stop: stop.clone(),
                    released: CancellationToken::new(),
                });
                Ok(Claim { block, generation, stop, claims: self.clone() })
            }
        }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        if let Some(holder) = self.claims.0.lock().remove(&self.block) {
            holder.released.cancel();
        }
    }
}

pub(super) fn superseded(block: BlockId) -> Error {
    Error::new(ErrorKind::WriterLost, block, "the replica has been opened under a later generation")
}
