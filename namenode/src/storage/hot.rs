//! Rows lately read from disk, such as tokens and directories, which many calls need.

use foldhash::HashMap;
use sled::IVec;

use super::table::Key;

const ROWS_PER_GENERATION: usize = 28_000;

/// A row stays for as long as it is read once in each generation.
#[derive(Default)]
pub struct HotRows {
    newer: HashMap<Key, IVec>,
    older: HashMap<Key, IVec>,
}

impl HotRows {
    pub fn get(&mut self, key: &[u8]) -> Option<IVec> {
        if let Some(value) = self.newer.get(key) {
            return Some(value.clone());
        }
        let (key, value) = self.older.remove_entry(key)?;
        self.insert(key, value.clone());
        Some(value)
    }

    pub fn insert(&mut self, key: Key, value: IVec) {
        if self.newer.len() == ROWS_PER_GENERATION {
            self.older.clear();
            std::mem::swap(&mut self.newer, &mut self.older);
        }
        self.newer.insert(key, value);
    }

    pub fn retain(&mut self, is_kept: impl Fn(&[u8]) -> bool) {
        self.newer.retain(|key, _| is_kept(key));
        self.older.retain(|key, _| is_kept(key));
    }
}
