//! One ordered table: recent writes in memory, over the rows on disk.
//!
//! Writes go to the active layer. That is frozen from time to time, and written to sled in the
//! background while it still hides what is under it. So readers never see sled half-written, and a
//! key that changes often, or lives briefly, costs sled one write or none.

use std::iter::Peekable;
use std::sync::Arc;

use dfs_protocol::{Error, ErrorKind, Result};
use parking_lot::Mutex;
use prost::Message;
use sled::IVec;

use super::hot::HotRows;
use super::layer::{Keys, Layer, Slot};
use super::stored::{self, Stored};

pub type Key = IVec;

/// The first bytes of a key, as a number that sorts as keys do and settles most comparisons.
pub fn head(key: &[u8]) -> u128 {
    let (mut first, length) = ([0; 16], key.len().min(16));
    first[..length].copy_from_slice(&key[..length]);
    u128::from_be_bytes(first)
}

pub struct Table {
    active: Layer,
    /// Oldest first.
    frozen: Vec<Arc<Layer>>,
    /// `None` once closed.
    stored: Option<Stored>,
    hot: Mutex<HotRows>,
    /// What the active layer held before each write since the last `keep`.
    undo: Vec<(Key, Option<Slot>)>,
    scratch: Vec<u8>,
}

/// The only errors of kind `Other` that the table gives. They differ from node to node, so a
/// namenode that meets one while applying a command must stop.
pub fn store_error(error: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Other, "metadata store", error)
}

/// Keeps the kind of a full disk, since that passes.
pub fn write_error(error: sled::Error) -> Error {
    match error {
        sled::Error::Io(cause) if cause.kind() == std::io::ErrorKind::StorageFull => {
            Error::from(cause).about("metadata store")
        }
        other => store_error(other),
    }
}

impl Table {
    pub fn new(stored: Stored) -> Self {
        let (active, frozen, hot, undo, scratch) = Default::default();
        Self { active, frozen, stored: Some(stored), hot, undo, scratch }
    }

    pub fn get_raw(&self, key: &[u8]) -> Result<Option<IVec>> {
        if let Some(slot) = self.layers().find_map(|layer| layer.get(key)) {
            return Ok(slot.value.clone());
        }
        if let Some(value) = self.hot.lock().get(key) {
            return Ok(Some(value));
        }
        let value = self.stored()?.get(key)?;
        if let Some(value) = &value {
            self.hot.lock().insert(key.into(), value.clone());
        }
        Ok(value)
    }

    pub fn get<M: Message + Default>(&self, key: &[u8]) -> Result<Option<M>> {
        self.get_raw(key)?.map(|value| Ok(M::decode(&value[..])?)).transpose()
    }

    /// The rows whose keys start with `prefix` and are longer, in order.
    pub fn scan(&self, prefix: Key) -> Result<Scan<'_>> {
        self.scan_after(prefix.clone(), &prefix)
    }

    /// As `scan`, for the keys that are greater than `after`, which starts with `prefix`.
    pub fn scan_after(&self, prefix: Key, after: &[u8]) -> Result<Scan<'_>> {
        Ok(Scan::new(self.layers(), self.stored()?, prefix, after))
    }

    pub fn put(&mut self, key: Key, value: &impl Message) {
        let value = Some(self.encode(value));
        self.write(key, Slot { value, is_new: false });
    }

    /// As `put`, with the value encoded by `write`.
    pub fn put_with(
        &mut self,
        key: Key,
        write: impl FnOnce(&mut Vec<u8>) -> Result<()>,
    ) -> Result<()> {
        self.scratch.clear();
        write(&mut self.scratch)?;
        let value = Some(self.scratch[..].into());
        self.write(key, Slot { value, is_new: false });
        Ok(())
    }

    /// As `put`, for a key that is known to be absent.
    pub fn insert(&mut self, key: Key, value: &impl Message) {
        let value = Some(self.encode(value));
        self.write(key, Slot { value, is_new: true });
    }

    pub fn remove(&mut self, key: Key) {
        self.write(key, Slot { value: None, is_new: false });
    }

    /// Puts the writes so far beyond the reach of `roll_back`.
    pub fn keep(&mut self) {
        self.undo.clear();
        self.undo.shrink_to(1024);
    }

    pub fn roll_back(&mut self) {
        while let Some((key, earlier)) = self.undo.pop() {
            self.active.restore(&key, earlier);
        }
    }

    pub fn active_bytes(&self) -> usize {
        self.active.bytes()
    }

    pub fn has_frozen(&self) -> bool {
        !self.frozen.is_empty()
    }

    /// Starts a new active layer, and returns the old one to be written to sled.
    pub fn freeze(&mut self) -> Arc<Layer> {
        let layer = Arc::new(std::mem::take(&mut self.active));
        self.frozen.push(layer.clone());
        layer
    }

    /// Forgets a frozen layer that `stored` now has. Returns the rows on disk as they were.
    pub fn retire(&mut self, layer: &Arc<Layer>, stored: Stored) -> Option<Stored> {
        self.frozen.retain(|frozen| !Arc::ptr_eq(frozen, layer));
        self.hot.get_mut().retain(|key| layer.get(key).is_none());
        self.stored.replace(stored)
    }

    /// Lets go of the rows on disk. Reads fail from now on.
    pub fn close(&mut self) {
        self.stored = None;
        self.hot = Mutex::default();
    }

    fn stored(&self) -> Result<&Stored> {
        let stopping = || Error::new(ErrorKind::NotLeader, "", "the namenode is stopping");
        self.stored.as_ref().ok_or_else(stopping)
    }

    /// Newest first.
    fn layers(&self) -> impl Iterator<Item = &Layer> {
        std::iter::once(&self.active).chain(self.frozen.iter().rev().map(Arc::as_ref))
    }

    fn encode(&mut self, value: &impl Message) -> IVec {
        self.scratch.clear();
        value.encode_raw(&mut self.scratch);
        self.scratch[..].into()
    }

    fn write(&mut self, key: Key, slot: Slot) {
        let earlier = self.active.write(&key, slot);
        self.undo.push((key, earlier));
    }
}

/// Merges the layers and the rows on disk.
pub struct Scan<'a> {
    prefix: Key,
    layers: Vec<(&'a Layer, Peekable<Keys<'a>>)>,
    stored: Peekable<stored::Rows<'a>>,
}

impl<'a> Scan<'a> {
    pub fn of_all(layer: &'a Layer, stored: &'a Stored) -> Self {
        Self::new([layer].into_iter(), stored, Key::default(), &[])
    }

    fn new(
        layers: impl Iterator<Item = &'a Layer>,
        stored: &'a Stored,
        prefix: Key,
        after: &[u8],
    ) -> Self {
        let layers = layers.map(|layer| (layer, layer.keys_after(after).peekable()));
        let mut layers: Vec<_> = layers.collect();
        layers.retain_mut(|(_, keys)| keys.peek().is_some_and(|key| key.starts_with(&prefix)));
        Self { stored: stored.scan(prefix.clone(), after).peekable(), prefix, layers }
    }

    pub fn decoded<M: Message + Default>(self) -> impl Iterator<Item = Result<(Key, M)>> {
        self.map(|row| row.and_then(|(key, value)| Ok((key, M::decode(&value[..])?))))
    }

    pub fn keys(self) -> impl Iterator<Item = Result<Key>> {
        self.map(|row| Ok(row?.0))
    }
}

impl Iterator for Scan<'_> {
    type Item = Result<(Key, IVec)>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            // Of equal keys `min_by_key` gives the first, which is the newest.
            let heads =
                self.layers.iter_mut().filter_map(|(layer, keys)| Some((*keys.peek()?, *layer)));
            let recent = heads.min_by_key(|(key, _)| *key).filter(|(key, _)| {
                self.stored.peek().is_none_or(|row| row.as_ref().is_ok_and(|row| **key <= row.0))
            });
            let Some((key, layer)) = recent else { return self.stored.next() };
            if !key.starts_with(&self.prefix) {
                return None;
            }
            self.stored.next_if(|row| row.as_ref().is_ok_and(|row| row.0 == *key));
            for (_, keys) in &mut self.layers {
                keys.next_if_eq(&key);
            }
            if let Some(value) = layer.value_of(key) {
                return Some(Ok((key.clone(), value.clone())));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;
    use crate::storage::{Checkpoint, Indexed};

    #[test]
    fn layers_sled_and_checkpoints_read_as_one_map() {
        let dir = tempfile::tempdir().unwrap();
        let (mut stored, mut table) = (Stored::default(), Table::new(Stored::default()));
        let (mut model, mut kept) = (BTreeMap::new(), BTreeMap::new());
        let mut random = fastrand::Rng::with_seed(1);
        for step in 1..5000u64 {
            // Long enough for a checkpoint to have several pages.
            let value = step.to_string().repeat(random.usize(0..300));
            // Keys differ within their first 16 bytes, beyond them, or only in trailing zeros.
            let mut key = vec![0; [2, 3, 20][random.usize(..3)]];
            (key[0], *key.last_mut().unwrap()) = (random.u8(0..3), random.u8(0..4));
            let key = Key::from(key);
            match random.u8(0..40) {
                0 => {
                    table.keep();
                    kept = model.clone();
                    table.freeze();
                }
                1 if table.has_frozen() => {
                    let (layer, choice) = (table.frozen[0].clone(), random.u8(0..8));
                    if choice < 3 {
                        let rows = Scan::of_all(&layer, &stored);
                        let written = Checkpoint::write(dir.path(), Default::default(), rows);
                        let indexed = Indexed::open(&written.unwrap(), Default::default());
                        stored.checkpoint = Some(indexed.unwrap());
                    }
                    if choice == 0 {
                        stored.db = None;
                    } else {
                        let config = sled::Config::new().path(dir.path().join(step.to_string()));
                        stored.write(&layer, &config).unwrap();
                    }
                    table.retire(&layer, stored.clone());
                }
                2 => {
                    table.roll_back();
                    model = kept.clone();
                }
                3..20 => {
                    table.remove(key.clone());
                    model.remove(&key);
                }
                _ => match model.insert(key.clone(), value.clone()) {
                    Some(_) => table.put(key.clone(), &value),
                    None => table.insert(key.clone(), &value),
                },
            }
            assert_eq!(table.get(&key).unwrap(), model.get(&key).cloned());
            let rows = table.scan_after(key[..1].into(), &key).unwrap().decoded::<String>();
            let expected = model.clone().into_iter().filter(|(it, _)| it[0] == key[0] && *it > key);
            assert!(rows.map(Result::unwrap).eq(expected), "step {step}");
            assert_eq!(table.active_bytes(), table.active.recount());
        }
    }
}
