//! Freeing what was deleted, in bounded steps, once readers have had their grace.

use dfs_protocol::{InodeId, Result};
use prost::Message;

use super::inode::Inode;
use super::tree::Entry;
use super::{Change, State, keys};
use crate::storage::table::Key;

/// Entries and blocks freed in one step.
const STEP: usize = 256;

/// A deleted inode that still has blocks or children.
#[derive(Message)]
struct Grave {
    #[prost(message, required, tag = 1)]
    inode: Inode,
    /// The name of the last child that was freed.
    #[prost(bytes = "vec", tag = 2)]
    freed_to: Vec<u8>,
}

impl State {
    /// Whether anything that was deleted up to this time is still to be freed.
    pub fn has_graves(&self, before_ms: u64) -> Result<bool> {
        Ok(!self.graves(before_ms, 1)?.is_empty())
    }

    /// Whether anything is recorded as deleted after this time.
    pub fn has_graves_after(&self, time_ms: u64) -> Result<bool> {
        let after = keys::grave(time_ms, InodeId(0));
        Ok(self.table.scan_after(keys::graves(), &after)?.keys().next().transpose()?.is_some())
    }

    fn graves(&self, before_ms: u64, limit: usize) -> Result<Vec<(Key, Grave)>> {
        let first = self.first_grave()?;
        // All graves' keys are of one length, so a shorter one comes just before.
        let before = first.get(..first.len().max(2) - 1).unwrap_or_default();
        let rows = self.table.scan_after(keys::graves(), before)?.decoded().take(limit);
        rows.take_while(|row| !row.as_ref().is_ok_and(|(key, _)| keys::number(key, 0) > before_ms))
            .collect()
    }

    fn first_grave(&self) -> Result<Vec<u8>> {
        Ok(self.table.get(&keys::first_grave())?.unwrap_or_else(|| keys::graves().to_vec()))
    }
}

impl Change<'_> {
    /// Takes over an inode that no entry holds any more.
    pub(super) fn bury(&mut self, inode: Inode, deleted_ms: u64) -> Result<()> {
        if inode.status.has_writer {
            self.drop_writer(inode.id())?;
        }
        if inode.xattrs > 0 {
            let rows = self.state.table.scan(keys::xattr(inode.id(), ""))?;
            for key in rows.keys().collect::<Result<Vec<_>>>()? {
                self.state.table.remove(key);
            }
        }
        if inode.status.children > 0 || inode.status.length > 0 || inode.truncations > 0 {
            let key = keys::grave(deleted_ms, inode.id());
            if *key < *self.state.first_grave()? {
                self.state.table.put(keys::first_grave(), &key.to_vec());
            }
            self.state.table.insert(key, &Grave { inode, freed_to: vec![] });
        }
        Ok(())
    }

    pub(super) fn reclaim(&mut self, before_ms: u64) -> Result<()> {
        let mut budget = STEP;
        let graves = self.state.graves(before_ms, STEP)?;
        if let Some((first, _)) = graves.first() {
            self.state.table.put(keys::first_grave(), &first.to_vec());
        }
        for (key, mut grave) in graves {
            let freed = match grave.inode.is_directory() {
                true => self.free_children(&mut grave, keys::number(&key, 0), budget)?,
                false => self.drop_extents(grave.inode.id(), 0, budget)?,
            };
            if freed == budget {
                self.state.table.put(key, &grave);
                break;
            }
            budget -= freed;
            self.state.table.remove(key);
            if grave.inode.truncations > 0 {
                self.state.table.remove(keys::truncations(grave.inode.id()));
            }
        }
        Ok(())
    }

    /// Buries up to `limit` children in their turn. Returns how many.
    fn free_children(&mut self, grave: &mut Grave, deleted_ms: u64, limit: usize) -> Result<usize> {
        let id = grave.inode.id();
        let rows =
            self.state.table.scan_after(keys::entry(id, b""), &keys::entry(id, &grave.freed_to))?;
        let children: Vec<(Key, Inode)> = rows.decoded().take(limit).collect::<Result<_>>()?;
        let count = children.len();
        for (key, inode) in children {
            grave.freed_to = keys::name(&key).into();
            let inode = self.detach(&[], Entry { key, inode })?;
            self.bury(inode, deleted_ms)?;
        }
        Ok(count)
    }
}
