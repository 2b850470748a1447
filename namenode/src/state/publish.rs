//! Making written blocks part of a file: a writer's `Publish`, and `Concat`.

use dfs_protocol::wire::{Concat, Publish};
use dfs_protocol::{BlockId, Error, InodeId, READ, Result};

use super::access::{require_passage, require_removal};
use super::blocks::Block;
use super::inode::Inode;
use super::writers::{Open, require_no_writer};
use super::{Change, keys};

impl Change<'_> {
    pub(super) fn publish(&mut self, request: &Publish) -> Result<()> {
        let mut open = self.resume(InodeId(request.inode))?;
        let path = &open.writer.path;
        let mut inode = open.found.inode().clone();
        if let Some(start) = open.writer.rewrite_from {
            if !request.close || request.length <= start {
                return Err(Error::invalid(path, "a truncate is published whole, by closing it"));
            }
            self.cut(&mut inode, start)?;
        }
        for written in &request.blocks {
            self.record_written(&open, written)?;
        }
        let unpublished = self.publish_drafts(&mut inode, request.length)?;
        if inode.status.length != request.length || (request.close && unpublished > 0) {
            return Err(Error::invalid(
                path,
                format!("its blocks do not add up to {} bytes", request.length),
            ));
        }
        inode.below.reserved_space = inode.space_for(unpublished);
        if inode.is_unnamed || inode.status.length != open.found.inode().status.length {
            inode.status.modified_ms = self.now();
        }
        if let Some(attributes) = &request.attributes {
            self.apply_attributes(&mut inode, attributes, path)?;
        }
        if request.close {
            self.drop_writer(open.id())?;
            inode.status.has_writer = false;
            if inode.is_unnamed {
                return self.give_name(open, inode);
            }
        }
        self.replace(&mut open.found, inode)?;
        self.discount_replaced(&open)
    }

    /// Publishes recorded blocks in order, until the file has `length` bytes or one is not recorded.
    /// Only the last published block stays open. Returns the recorded bytes that are left.
    fn publish_drafts(&mut self, inode: &mut Inode, length: u64) -> Result<u64> {
        let (mut last, mut unpublished, mut has_stopped) = (None, 0, false);
        for (key, id) in self.state.drafts(inode.id())? {
            let block = self.state.known_block(id)?;
            let written = block.draft.as_ref().and_then(|draft| draft.written.as_ref());
            let added = written.map_or(0, |content| content.length - block.length());
            has_stopped |=
                block.content.is_none() && (written.is_none() || inode.status.length >= length);
            if has_stopped {
                unpublished += added;
                continue;
            }
            if added > 0 {
                self.extend(inode, id, &block, added)?;
            }
            if let Some((key, id)) = last.replace((key, id)) {
                self.state.table.remove(key);
                self.edit_block(id, Block::close)?;
            }
        }
        Ok(unpublished)
    }

    /// Publishes the `added` bytes that are recorded for what is, or becomes, the file's last block.
    fn extend(&mut self, inode: &mut Inode, id: BlockId, block: &Block, added: u64) -> Result<()> {
        if block.content.is_some() {
            self.state.table.remove(keys::extent(inode.id(), inode.status.length));
        }
        inode.status.length += added;
        self.state.table.insert(keys::extent(inode.id(), inode.status.length), &id);
        self.edit_block(id, |block| {
            let Some(draft) = &mut block.draft else { return };
            block.content = draft.written.take();
            block.replication = inode.status.replication;
            let left_behind =
                std::mem::replace(&mut block.nodes, std::mem::take(&mut draft.written_to));
            block.add_strays(&left_behind);
        })
        .map(drop)
    }

    /// The caller's rights, and what is in the way, may have changed since the file was created.
    fn give_name(&mut self, open: Open, inode: Inode) -> Result<()> {
        let (above, target) = (&open.found.above, self.in_the_way(&open)?);
        require_passage(self.caller, above, &open.writer.path)?;
        self.require_target(above, target.as_ref(), &open.writer)?;
        if let Some(target) = target {
            self.remove(above, target)?;
        }
        self.detach(above, open.found.entry)?;
        self.attach(above, open.writer.name(), Inode { is_unnamed: false, ..inode }).map(drop)
    }

    pub(super) fn concat(&mut self, request: &Concat) -> Result<()> {
        let mut target = self.take_file(&request.path)?.found;
        let mut inode = target.inode().clone();
        if request.sources.is_empty() {
            return Err(Error::invalid(&request.path, "there is nothing to join to it"));
        }
        let mut seen = std::collections::BTreeSet::from([inode.id()]);
        let mut sources = Vec::new();
        for path in &request.sources {
            let source = self.state.find(self.caller, path, READ)?.file(path)?;
            require_removal(self.caller, &source.above, source.inode(), path)?;
            require_no_writer(source.inode(), path)?;
            if !seen.insert(source.inode().id()) {
                return Err(Error::invalid(path, "is named twice"));
            }
            sources.push(source);
        }
        for source in sources {
            let mut emptied = self.detach(&source.above, source.entry)?;
            for (end, id) in self.state.extents(emptied.id(), 0, usize::MAX)? {
                self.state.table.remove(keys::extent(emptied.id(), end));
                self.state.table.insert(keys::extent(inode.id(), inode.status.length + end), &id);
                self.edit_block(id, |block| {
                    (block.file, block.replication) = (inode.id().0, inode.status.replication);
                })?;
            }
            inode.status.length += std::mem::take(&mut emptied.status.length);
            self.bury(emptied, self.command.time_ms)?;
        }
        inode.status.modified_ms = self.now();
        self.replace(&mut target, inode)
    }
}
