//! Tells the first pass over bytes that the page cache lacks from later ones.
//!
//! Most large files are read through once, so a first pass goes round the cache: that takes a
//! fraction of the CPU, and evicts nothing. A second pass fills the cache.

use std::collections::HashSet;
use std::fs::File;
use std::ops::Range;

use dfs_protocol::BlockId;
use parking_lot::Mutex;

/// In reads of a mebibyte, this is about as much as a page cache holds.
const REMEMBERED: usize = 28_000;

#[derive(Default)]
pub struct Passes(Mutex<HashSet<(BlockId, Range<u64>)>>);

impl Passes {
    /// Notes a pass over `range` of a replica. It does not block.
    pub fn is_first(&self, block: BlockId, replica: &File, range: Range<u64>) -> bool {
        if !dfs_disk::is_cold(replica, &range) {
            return false;
        }
        let mut seen = self.0.lock();
        if seen.len() == REMEMBERED {
            seen.clear();
        }
        seen.insert((block, range))
    }
}
