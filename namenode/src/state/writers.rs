//! Opening a file to write it, and ending a writer.
//!
//! Nothing here changes what readers see of a file's bytes, except a truncate between blocks: that
//! is the work of `publish`.

use bytes::Bytes;
use dfs_protocol::checksum::block_capacity;
use dfs_protocol::wire::{
    self, Append, Create, LocatedBlock, NewMode, Status, Truncate, Truncated, WritableBlock,
};
use dfs_protocol::{Error, ErrorKind, InodeId, READ, Result, WRITE, settings};
use prost::Message;

use super::access::{denied, owns, permits, require, require_addition, require_removal};
use super::attributes::check_replication;
use super::blocks::Block;
use super::drafts::Draft;
use super::inode::{Inode, Totals};
use super::names::new_mode;
use super::tree::{Entry, Found, parent_in};
use super::{Change, State, keys, lost};

#[derive(Clone, PartialEq, Message)]
pub struct Writer {
    #[prost(bytes = "bytes", tag = 1)]
    pub session: Bytes,
    #[prost(string, tag = 2)]
    pub user: String,
    /// As it was opened. An unnamed file gets its last component as its name.
    #[prost(string, tag = 3)]
    pub path: String,
    #[prost(bool, tag = 4)]
    pub overwrite: bool,
    #[prost(uint64, tag = 5)]
    pub preferred_node: u64,
    /// The `hash_offset` of the next new block.
    #[prost(uint64, tag = 6)]
    pub next_hash_offset: u64,
    /// For a truncate: where the block that is being replaced starts.
    #[prost(uint64, optional, tag = 7)]
    pub rewrite_from: Option<u64>,
}

impl Writer {
    pub fn name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }
}

/// A file and its writer.
pub struct Open {
    pub found: Found,
    pub writer: Writer,
}

impl Open {
    pub fn id(&self) -> InodeId {
        self.found.inode().id()
    }

    fn reply(&self, tail: Option<LocatedBlock>, block: Option<WritableBlock>) -> wire::Writer {
        let Status { inode, block_size, length, .. } = self.found.inode().status;
        wire::Writer { inode, block_size: block_capacity(block_size), length, tail, block }
    }
}

impl State {
    /// The user for whom `session` has `file` open, if it has.
    pub fn opener(&self, file: InodeId, session: &[u8]) -> Result<Option<String>> {
        let writer: Option<Writer> = self.table.get(&keys::writer(file))?;
        Ok(writer.filter(|writer| writer.session == session).map(|writer| writer.user))
    }

    /// The status of a file that has a writer, and the node that the writer prefers.
    pub fn being_written(&self, file: InodeId) -> Result<Option<(Status, u64)>> {
        let writer: Option<Writer> = self.table.get(&keys::writer(file))?;
        Ok(self
            .placed(file)?
            .zip(writer)
            .map(|(entry, it)| (entry.inode.status, it.preferred_node)))
    }
}

impl Change<'_> {
    pub(super) fn create(&mut self, request: &Create) -> Result<wire::Writer> {
        let path = &request.path;
        let mode = new_mode(request.mode, 0o666, path)?;
        check_replication(request.replication, path)?;
        let block_size = settings::parse::check_block_size(request.block_size)
            .map_err(|cause| Error::invalid(path, cause))?;
        let mut walk = self.walk_making_home(path)?;
        if request.parents {
            let nearest = NewMode { mode: walk.found.inode().status.mode, umask: 0 };
            walk = self.make_parents(walk, nearest)?;
        }
        let writer = Writer {
            overwrite: request.overwrite,
            preferred_node: request.preferred_node,
            ..self.new_writer(walk.path.as_str())
        };
        let (above, target) = walk.into_target()?;
        self.require_target(&above, target.as_ref(), &writer)?;
        let (replication, accessed_ms) = (request.replication, self.now());
        let (has_writer, is_unnamed) = (!request.close, !request.close && !request.visible);
        let status =
            Status { replication, block_size, accessed_ms, has_writer, ..Status::default() };
        let inode = self.new_inode(&above, status, mode)?;
        if let Some(target) = target.filter(|_| !is_unnamed) {
            self.remove(&above, target)?;
        }
        let entry = self.attach(&above, writer.name(), Inode { is_unnamed, ..inode })?;
        let mut open = Open { found: Found { above, entry }, writer };
        if request.close {
            return Ok(open.reply(None, None));
        }
        let block = request.with_block.then(|| self.next_block(&mut open)).transpose()?;
        self.discount_replaced(&open)?;
        self.begin_writer(&open);
        Ok(open.reply(None, block))
    }

    /// Checks that the caller may put the writer's file in the last of `above`, over `target`.
    pub(super) fn require_target(
        &self,
        above: &[Entry],
        target: Option<&Entry>,
        writer: &Writer,
    ) -> Result<()> {
        let path = &writer.path;
        require_addition(self.caller, above, path)?;
        match target.map(|target| &target.inode) {
            None => Ok(()),
            Some(_) if !writer.overwrite => Err(Error::of(ErrorKind::AlreadyExists, path)),
            Some(old) if old.is_directory() => Err(Error::of(ErrorKind::IsADirectory, path)),
            Some(old) if owns(self.caller, old) => Ok(()),
            Some(old) => {
                require(self.caller, old, WRITE, path, || path.clone())?;
                require_removal(self.caller, above, old, path)
            }
        }
    }

    pub(super) fn append(&mut self, request: &Append) -> Result<wire::Writer> {
        let mut open = self.take_file(&request.path)?;
        open.writer.preferred_node = request.preferred_node;
        let Status { length, block_size, .. } = open.found.inode().status;
        let block_size = block_capacity(block_size);
        let mut reply = open.reply(None, None);
        if let Some(&(end, id)) =
            self.state.extents(open.id(), length.saturating_sub(1), 1)?.first()
        {
            let block = self.state.known_block(id)?;
            let hash_offset = block.content.as_ref().map_or(0, |content| content.hash_offset);
            open.writer.next_hash_offset =
                (hash_offset + block.length()).next_multiple_of(block_size);
            // A concat may have brought a block that was hashed for a smaller block size.
            let has_room = block.length() < block_size && hash_offset.is_multiple_of(block_size);
            // Going on with a block takes reading its end, so anyone else starts a new one.
            if has_room && permits(self.caller, open.found.inode(), READ) {
                let mut chain = block.nodes.clone();
                chain.retain(|node| !self.placement().silent.contains(node));
                chain.sort_by_key(|node| *node != request.preferred_node);
                if chain.is_empty() {
                    let cause = "no datanode that holds its last block is live; start one of them";
                    return Err(Error::unavailable(&request.path, cause));
                }
                self.state.table.insert(keys::draft(open.id(), hash_offset), &id);
                let draft = Draft { hash_offset, capacity: block_size, ..Draft::default() };
                reply.block = Some(self.reopen(id, draft, chain)?);
                reply.tail = Some(self.state.located(
                    &self.caller.user,
                    id,
                    &block,
                    end,
                    self.command.time_ms,
                )?);
            }
        }
        self.update(&mut open.found, |inode| inode.status.has_writer = true)?;
        self.begin_writer(&open);
        Ok(reply)
    }

    pub(super) fn truncate(&mut self, request: &Truncate) -> Result<Truncated> {
        let &Truncate { ref path, length } = request;
        let mut open = self.take_file(path)?;
        let old_length = open.found.inode().status.length;
        if length > old_length {
            let cause = format!("cannot truncate to a larger size: it has {old_length} bytes");
            return Err(Error::invalid(path, cause));
        }
        let Some(&(end, id)) = self.state.extents(open.id(), length, 1)?.first() else {
            return Ok(Truncated::default());
        };
        let block = self.state.known_block(id)?;
        let tail = self.state.located(&self.caller.user, id, &block, end, self.command.time_ms)?;
        let mut inode = open.found.inode().clone();
        let mut rewrite = None;
        if tail.offset == length {
            self.cut(&mut inode, length)?;
        } else {
            // The caller copies the part that stays.
            require(self.caller, &inode, READ, path, || path.clone())?;
            let hash_offset = block.content.map_or(0, |content| content.hash_offset);
            let block = self.new_block(&open, hash_offset, length - tail.offset)?;
            inode.status.has_writer = true;
            open.writer.rewrite_from = Some(tail.offset);
            self.begin_writer(&open);
            rewrite = Some(wire::Writer { length, ..open.reply(Some(tail), Some(block)) });
        }
        self.replace(&mut open.found, inode)?;
        Ok(Truncated { rewrite })
    }

    /// Drops a file's blocks from `length` on, which is where one starts.
    pub(super) fn cut(&mut self, inode: &mut Inode, length: u64) -> Result<()> {
        self.drop_extents(inode.id(), length, usize::MAX)?;
        (inode.status.length, inode.status.modified_ms) = (length, self.now());
        inode.truncations += 1;
        self.state.table.put(keys::truncations(inode.id()), &inode.truncations);
        Ok(())
    }

    pub(super) fn abandon(&mut self, file: InodeId) -> Result<()> {
        self.own_writer(file)?.map_or(Ok(()), |_| self.end_writer(file))
    }

    /// Drops what a writer has not published, and its file too if that has no name.
    pub(super) fn end_writer(&mut self, file: InodeId) -> Result<()> {
        let mut found = match self.state.find_by_id(file)? {
            Some(found) => found,
            // In a deleted tree, totals no longer matter.
            None => Found {
                above: vec![],
                entry: self.state.placed(file)?.ok_or_else(|| lost("a file"))?,
            },
        };
        if found.inode().is_unnamed {
            return self.remove(&found.above, found.entry);
        }
        self.drop_writer(file)?;
        self.update(&mut found, |inode| (inode.status.has_writer, inode.below) = Default::default())
    }

    /// Removes a writer's own records, and leaves its inode alone.
    pub(super) fn drop_writer(&mut self, file: InodeId) -> Result<()> {
        let key = keys::writer(file);
        let writer: Writer = self.state.table.get(&key)?.ok_or_else(|| lost("a writer"))?;
        self.state.table.remove(keys::owned(&writer.session, &key));
        self.state.table.remove(key);
        for (key, id) in self.state.drafts(file)? {
            self.state.table.remove(key);
            match self.state.known_block(id)?.content {
                Some(_) => self.edit_block(id, Block::close).map(drop)?,
                None => self.drop_block(id)?,
            }
        }
        Ok(())
    }

    /// The file that this session and user are writing.
    pub(super) fn resume(&self, file: InodeId) -> Result<Open> {
        let gone = |path: &str| {
            let cause = "the file was deleted or replaced, or its writer was silent for too long";
            Error::new(ErrorKind::WriterLost, path, cause)
        };
        let writer = self.own_writer(file)?.ok_or_else(|| gone(""))?;
        let found = self.state.find_by_id(file)?.ok_or_else(|| gone(&writer.path))?;
        Ok(Open { found, writer })
    }

    /// What has the name that an unnamed file is going to get.
    pub(super) fn in_the_way(&self, open: &Open) -> Result<Option<Entry>> {
        if !open.found.inode().is_unnamed {
            return Ok(None);
        }
        self.state.child(parent_in(&open.found.above)?.id(), open.writer.name())
    }

    /// What closing the writer will free.
    pub(super) fn replaced_totals(&self, open: &Open) -> Result<Totals> {
        let old =
            self.in_the_way(open)?.filter(|old| open.writer.overwrite && !old.inode.is_directory());
        Ok(old.map(|old| old.inode.totals()).unwrap_or_default())
    }

    /// A file that fits its quotas once it has replaced another may be written beside it.
    pub(super) fn discount_replaced(&mut self, open: &Open) -> Result<()> {
        if !self.quotas.is_empty() {
            self.discount(&open.found.above, self.replaced_totals(open)?);
        }
        Ok(())
    }

    fn own_writer(&self, file: InodeId) -> Result<Option<Writer>> {
        let writer: Option<Writer> = self.state.table.get(&keys::writer(file))?;
        match writer.filter(|writer| writer.session == self.session()) {
            Some(writer) if writer.user != self.caller.user => {
                Err(denied("", "another user opened this file"))
            }
            writer => Ok(writer),
        }
    }

    fn new_writer(&self, path: &str) -> Writer {
        Writer {
            session: self.session(),
            user: self.caller.user.clone(),
            path: path.into(),
            ..Writer::default()
        }
    }

    /// An existing file that the caller may write, and that nobody is writing.
    pub(super) fn take_file(&self, path: &str) -> Result<Open> {
        let found = self.state.find(self.caller, path, WRITE)?.file(path)?;
        require_no_writer(found.inode(), path)?;
        Ok(Open { found, writer: self.new_writer(path) })
    }

    fn begin_writer(&mut self, open: &Open) {
        let key = keys::writer(open.id());
        self.state.table.insert(keys::owned(&open.writer.session, &key), &());
        self.state.table.insert(key, &open.writer);
    }
}

pub fn require_no_writer(inode: &Inode, path: &str) -> Result<()> {
    if inode.status.has_writer {
        return Err(Error::new(ErrorKind::Busy, path, "another writer has the file open"));
    }
    Ok(())
}
