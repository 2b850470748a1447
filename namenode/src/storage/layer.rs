//! Writes that are still in memory, by key and in order.

use std::collections::{BTreeSet, btree_set};
use std::ops::Bound;

use foldhash::HashMap;
use sled::IVec;

use super::table::{Key, head};

/// Roughly what a slot takes in memory, besides its key and value.
const SLOT_BYTES: usize = 180;

#[derive(Clone)]
pub struct Slot {
    /// `None` hides the key in the layers below.
    pub value: Option<IVec>,
    /// Nothing below has the key, so removing it need leave no trace.
    pub is_new: bool,
}

/// Most reads and writes are of a key that is there already, and need only the hash map.
#[derive(Default)]
pub struct Layer {
    slots: HashMap<Key, Slot>,
    order: BTreeSet<Ordered>,
    bytes: usize,
}

/// A key behind the halves of its head.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Ordered(u64, u64, Key);

impl Ordered {
    fn new(key: Key) -> Self {
        let first = head(&key);
        Self((first >> 64) as u64, first as u64, key)
    }
}

pub struct Keys<'a>(btree_set::Range<'a, Ordered>);

impl<'a> Iterator for Keys<'a> {
    type Item = &'a Key;

    fn next(&mut self) -> Option<&'a Key> {
        self.0.next().map(|ordered| &ordered.2)
    }
}

impl Layer {
    pub fn get(&self, key: &[u8]) -> Option<&Slot> {
        self.slots.get(key)
    }

    pub fn value_of(&self, key: &[u8]) -> Option<&IVec> {
        self.get(key)?.value.as_ref()
    }

    pub fn keys_after(&self, after: &[u8]) -> Keys<'_> {
        Keys(self.order.range((Bound::Excluded(Ordered::new(after.into())), Bound::Unbounded)))
    }

    /// In order. A row with no value has been removed.
    pub fn rows(&self) -> impl ExactSizeIterator<Item = (&Key, Option<&IVec>)> {
        self.order.iter().map(|Ordered(.., key)| (key, self.value_of(key)))
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Returns the slot that it held, for `restore`.
    pub fn write(&mut self, key: &Key, mut slot: Slot) -> Option<Slot> {
        let Some(held) = self.slots.get_mut(&key[..]) else {
            if !(slot.is_new && slot.value.is_none()) {
                self.add(key, slot);
            }
            return None;
        };
        if held.is_new && slot.value.is_none() {
            return self.forget(key);
        }
        slot.is_new = held.is_new;
        self.bytes = self.bytes + weight(key, &slot) - weight(key, held);
        Some(std::mem::replace(held, slot))
    }

    pub fn restore(&mut self, key: &Key, earlier: Option<Slot>) {
        self.forget(key);
        if let Some(slot) = earlier {
            self.add(key, slot);
        }
    }

    #[cfg(test)]
    pub fn recount(&self) -> usize {
        self.slots.iter().map(|(key, slot)| weight(key, slot)).sum()
    }

    fn add(&mut self, key: &Key, slot: Slot) {
        self.bytes += weight(key, &slot);
        self.order.insert(Ordered::new(key.clone()));
        self.slots.insert(key.clone(), slot);
    }

    fn forget(&mut self, key: &[u8]) -> Option<Slot> {
        let (key, slot) = self.slots.remove_entry(key)?;
        self.bytes -= weight(&key, &slot);
        self.order.remove(&Ordered::new(key));
        Some(slot)
    }
}

fn weight(key: &Key, slot: &Slot) -> usize {
    SLOT_BYTES + key.len() + slot.value.as_ref().map_or(0, |value| value.len())
}
