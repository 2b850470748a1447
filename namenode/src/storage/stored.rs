//! The rows on disk: sled, over the newest checkpoint.
//!
//! sled has every row that was written since it was last emptied. Its memory and the time that it
//! takes to open grow with its keys, so a checkpoint empties it once it has many.

use std::iter::Peekable;
use std::ops::Bound;
use std::sync::Arc;
use std::time::{Duration, Instant};

use dfs_protocol::Result;
use sled::IVec;

use super::indexed::{self, Indexed};
use super::layer::Layer;
use super::table::{Key, store_error, write_error};

/// In sled, it hides a row of the checkpoint. No encoded message starts with a zero.
const TOMBSTONE: &[u8] = &[0];
const ROWS_PER_YIELD: usize = 4;
const YIELDING_LIMIT: Duration = Duration::from_secs(2);

#[derive(Clone, Default)]
pub struct Stored {
    /// Absent until something is written to it.
    pub db: Option<sled::Db>,
    pub checkpoint: Option<Arc<Indexed>>,
}

impl Stored {
    pub fn get(&self, key: &[u8]) -> Result<Option<IVec>> {
        if let Some(db) = &self.db
            && let Some(value) = db.get(key).map_err(store_error)?
        {
            return Ok((value != TOMBSTONE).then_some(value));
        }
        self.checkpointed(key)
    }

    /// The rows after the key `after` that start with `prefix`, as `after` does.
    pub fn scan(&self, prefix: Key, after: &[u8]) -> Rows<'_> {
        let range = (Bound::Excluded(after), Bound::Unbounded);
        Rows {
            newer: self.db.as_ref().map(|db| db.range::<&[u8], _>(range).peekable()),
            older: self.checkpoint.as_ref().map(|it| it.scan(prefix.clone(), after).peekable()),
            prefix,
        }
    }

    /// Writes a frozen layer to sled. Returns how many tombstones that took.
    pub fn write(&mut self, layer: &Layer, config: &sled::Config) -> Result<u64> {
        if layer.rows().len() == 0 {
            return Ok(0);
        }
        let db = match &self.db {
            Some(db) => db.clone(),
            None => self.db.insert(config.open().map_err(write_error)?).clone(),
        };
        let (began, mut tombstones) = (Instant::now(), 0);
        for (index, (key, value)) in layer.rows().enumerate() {
            // The kernel would let this thread finish its slice while those that serve callers
            // wait. The limit keeps it from falling behind on a host that is always busy.
            if index % ROWS_PER_YIELD == 0 && began.elapsed() < YIELDING_LIMIT {
                std::thread::yield_now();
            }
            match value {
                Some(value) => db.insert(key, value.clone()),
                None if self.checkpointed(key)?.is_none() => db.remove(key),
                None => {
                    tombstones += 1;
                    db.insert(key, TOMBSTONE)
                }
            }
            .map_err(write_error)?;
        }
        db.flush().map(|_| tombstones).map_err(write_error)
    }

    fn checkpointed(&self, key: &[u8]) -> Result<Option<IVec>> {
        self.checkpoint.as_ref().map_or(Ok(None), |checkpoint| checkpoint.get(key))
    }
}

/// Merges sled and the checkpoint. Each is dropped when it has no more to give.
pub struct Rows<'a> {
    newer: Option<Peekable<sled::Iter>>,
    older: Option<Peekable<indexed::Rows<'a>>>,
    prefix: Key,
}

impl Iterator for Rows<'_> {
    type Item = Result<(Key, IVec)>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let Some(newer) = &mut self.newer else { return self.older.as_mut()?.next() };
            match newer.peek() {
                Some(Ok((key, _))) if key.starts_with(&self.prefix) => {
                    let is_first = |row: &Result<_>| !matches!(row, Ok((older, _)) if older > key);
                    match self.older.as_mut().and_then(|older| older.next_if(is_first)) {
                        Some(Ok((hidden, _))) if hidden == key => {}
                        Some(row) => return Some(row),
                        None => {}
                    }
                }
                Some(Err(_)) => {}
                _ => {
                    self.newer = None;
                    continue;
                }
            }
            match newer.next()? {
                Ok((_, value)) if value == TOMBSTONE => {}
                row => return Some(row.map_err(store_error)),
            }
        }
    }
}
