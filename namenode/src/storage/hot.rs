//! Rows lately read from disk, such as tokens and directories, which many calls need.

use foldhash::HashMap;
use sled::IVec;

use super::table::Key;

const ROWS_PER_GENERATION: usize = 28_000;
const BYTES_PER_GENERATION: usize = 8 << 20;

/// A row stays for as long as it is read once in each generation.
#[derive(Default)]
pub struct HotRows {
    newer: HashMap<Key, IVec>,
    older: HashMap<Key, IVec>,
    newer_bytes: usize,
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
        if self.newer.len() == ROWS_PER_GENERATION || self.newer_bytes >= BYTES_PER_GENERATION {
            self.newer_bytes = 0;
            self.older.clear();
            std::mem::swap(&mut self.newer, &mut self.older);
        }
        self.newer_bytes += key.len() + value.len();
        self.newer.insert(key, value);
    }

    pub fn retain(&mut self, is_kept: impl Fn(&[u8]) -> bool) {
        self.newer.retain(|key, _| is_kept(key));
        self.older.retain(|key, _| is_kept(key));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn large_rows_pass_through_and_one_that_is_in_use_stays() {
        let (mut hot, large) = (HotRows::default(), IVec::from(vec![0; 1 << 20]));
        hot.insert("root".into(), "row".into());
        for number in 0..100u8 {
            hot.insert((&[number]).into(), large.clone());
            assert_eq!(hot.get(b"root"), Some("row".into()));
        }
        assert!(hot.newer.len() + hot.older.len() <= 2 * (BYTES_PER_GENERATION / large.len() + 1));
    }
}
