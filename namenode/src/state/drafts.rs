//! The blocks that a writer has open: giving them out, reopening them, and recording their bytes.

use dfs_protocol::checksum::block_capacity;
use dfs_protocol::wire::claims::Grant;
use dfs_protocol::wire::{
    AddBlock, BlockContent, ReopenBlock, WritableBlock, WriteGrant, WrittenBlock,
};
use dfs_protocol::{BlockId, Error, ErrorKind, InodeId, NodeId, Result};
use prost::Message;

use super::blocks::{Block, TICKET_MS, add_new};
use super::writers::Open;
use super::{Change, Placement, State, keys};
use crate::storage::table::Key;

#[derive(Clone, PartialEq, Message)]
pub struct Draft {
    #[prost(uint64, tag = 1)]
    pub hash_offset: u64,
    #[prost(uint64, tag = 2)]
    pub capacity: u64,
    #[prost(uint64, repeated, tag = 3)]
    pub chain: Vec<u64>,
    /// Every node that has been in a chain of this writer.
    #[prost(uint64, repeated, tag = 4)]
    pub tried: Vec<u64>,
    /// What the writer has recorded and not yet published.
    #[prost(message, optional, tag = 5)]
    pub written: Option<BlockContent>,
    #[prost(uint64, repeated, tag = 6)]
    pub written_to: Vec<u64>,
}

impl State {
    /// The blocks that a file's writer has open, in order, after their keys.
    pub(super) fn drafts(&self, file: InodeId) -> Result<Vec<(Key, BlockId)>> {
        self.table.scan(keys::drafts(file))?.decoded().collect()
    }

    /// The chains of the open blocks that `node` is being sent and that are not published, and so are
    /// not among its recorded replicas. It reads every open block.
    pub fn unpublished_chains(&self, node: NodeId) -> Result<Vec<Vec<u64>>> {
        let (mut sweep, mut chains) = (OpenSweep::default(), Vec::new());
        while let Some(page) = sweep.next_page(self, node)? {
            let blocks = page.into_iter().filter(|(_, it)| it.content.is_none());
            chains.extend(blocks.filter_map(|(_, block)| Some(block.draft?.chain)));
        }
        Ok(chains)
    }
}

/// A pass over all open blocks, a few at a time.
#[derive(Default)]
pub struct OpenSweep {
    after: Option<Key>,
}

impl OpenSweep {
    const PAGE: usize = 32;

    /// Of the next few, those that `node` has or is being sent. `None` at the end.
    pub fn next_page(
        &mut self,
        state: &State,
        node: NodeId,
    ) -> Result<Option<Vec<(BlockId, Block)>>> {
        let after = self.after.take().unwrap_or_else(keys::all_drafts);
        let mut blocks = Vec::new();
        for row in state.table.scan_after(keys::all_drafts(), &after)?.decoded().take(Self::PAGE) {
            let (key, id) = row?;
            self.after = Some(key);
            let Some(block) = state.block(id)? else { continue };
            let is_in_chain = block.draft.as_ref().is_some_and(|it| it.chain.contains(&node.0));
            if is_in_chain || block.nodes.contains(&node.0) {
                blocks.push((id, block));
            }
        }
        Ok(self.after.is_some().then_some(blocks))
    }
}

impl Change<'_> {
    pub(super) fn add_block(&mut self, request: &AddBlock) -> Result<WritableBlock> {
        let mut open = self.resume(InodeId(request.inode))?;
        if open.writer.rewrite_from.is_some() {
            return Err(Error::invalid(&open.writer.path, "a truncate writes only one block"));
        }
        let bytes = request
            .finished
            .iter()
            .map(|it| self.record_written(&open, it))
            .sum::<Result<u64>>()?;
        self.update(&mut open.found, |inode| {
            inode.below.reserved_space =
                inode.below.reserved_space.wrapping_add(inode.space_for(bytes));
        })?;
        self.discount_replaced(&open)?;
        let block = self.next_block(&mut open)?;
        self.state.table.put(keys::writer(open.id()), &open.writer);
        Ok(block)
    }

    pub(super) fn reopen_block(&mut self, request: &ReopenBlock) -> Result<WritableBlock> {
        let open = self.resume(InodeId(request.inode))?;
        let id = request.block.unwrap_or_default();
        let (block, draft) = self.open_block(&open, id)?;
        if !request.survivors.iter().all(|node| draft.tried.contains(node)) {
            return Err(Error::invalid(&open.writer.path, format!("{id} was not on those nodes")));
        }
        let mut chain = Vec::new();
        add_new(&mut chain, &request.survivors);
        // A new node would have to start from nothing, which published bytes forbid.
        if request.from_start && block.content.is_none() {
            let wanted = chain.len().max(open.found.inode().status.replication as usize);
            add_new(&mut chain, &self.placement().nodes);
            chain.truncate(wanted);
        }
        if chain.is_empty() {
            return Err(self.nowhere(&open));
        }
        self.reopen(id, draft, chain)
    }

    /// Notes what a writer stored in one of its blocks. Returns how many more bytes that makes.
    pub(super) fn record_written(&mut self, open: &Open, written: &WrittenBlock) -> Result<u64> {
        let (id, content) =
            (written.id.unwrap_or_default(), written.content.clone().unwrap_or_default());
        let is_repeat = |it: Block| {
            it.file == open.id().0 && it.draft.is_none() && it.content == written.content
        };
        let (block, mut draft) = match self.open_block(open, id) {
            Err(_) if self.state.block(id)?.is_some_and(is_repeat) => return Ok(0),
            other => other?,
        };
        let least =
            if open.writer.rewrite_from.is_some() { draft.capacity } else { block.length() };
        let fault = if written.generation != block.generation {
            "has been reopened since"
        } else if !content.is_well_formed() || content.hash_offset != draft.hash_offset {
            "has a malformed checksum"
        } else if !(least..=draft.capacity).contains(&content.length) {
            "cannot have that length"
        } else if content.length == block.length() && block.content != written.content {
            "cannot change the bytes that it has published"
        } else if written.nodes.is_empty()
            || !written.nodes.iter().all(|it| draft.chain.contains(it))
        {
            "was not written to those nodes"
        } else {
            let known = draft.written.as_ref().map_or(block.length(), |it| it.length);
            let added = content.length.saturating_sub(known);
            (draft.written, draft.written_to) = (Some(content), vec![]);
            add_new(&mut draft.written_to, &written.nodes);
            self.state.table.put(keys::block(id), &Block { draft: Some(draft), ..block });
            return Ok(added);
        };
        Err(Error::invalid(&open.writer.path, format!("{id} {fault}")))
    }

    /// A block for the end of the file, if the quotas have room for a byte of it.
    pub(super) fn next_block(&mut self, open: &mut Open) -> Result<WritableBlock> {
        let file = open.found.inode();
        for entry in open.found.above.iter().filter(|it| it.inode.space_quota.is_some()) {
            let directory = self.reread(entry)?;
            let used = (directory.below - self.replaced_totals(open)?).charged_space();
            self.check_space(&directory, used.saturating_add(file.space_for(1)))?;
        }
        let hash_offset = open.writer.next_hash_offset;
        let block_size = block_capacity(file.status.block_size);
        open.writer.next_hash_offset += block_size;
        self.new_block(open, hash_offset, block_size)
    }

    pub(super) fn new_block(
        &mut self,
        open: &Open,
        hash_offset: u64,
        capacity: u64,
    ) -> Result<WritableBlock> {
        let chain = self.placement().nodes.clone();
        if chain.is_empty() {
            return Err(self.nowhere(open));
        }
        let counters = self.count(|counters| {
            counters.block += 1;
            counters.recorded_blocks += 1;
        })?;
        let id = BlockId { epoch: counters.epoch, counter: counters.block };
        let draft =
            Draft { hash_offset, capacity, tried: chain.clone(), chain, ..Draft::default() };
        let (file, generation) = (open.id().0, self.state.generation.0);
        let block = Block { file, generation, draft: Some(draft), ..Block::default() };
        self.state.table.insert(keys::block(id), &block);
        self.state.table.insert(keys::draft(open.id(), hash_offset), &id);
        self.writable(id, block, WriteGrant { first: true, ..WriteGrant::default() })
    }

    /// Gives a block a new generation, which voids what was recorded and not published.
    pub(super) fn reopen(
        &mut self,
        id: BlockId,
        mut draft: Draft,
        chain: Vec<u64>,
    ) -> Result<WritableBlock> {
        add_new(&mut draft.tried, &chain);
        let recorded = self.state.known_block(id)?;
        let leaves_one_out = recorded.nodes.iter().any(|node| !chain.contains(node));
        let must_hold = recorded.content.filter(|_| leaves_one_out);
        let draft = Draft { chain, written: None, written_to: vec![], ..draft };
        let generation = self.state.generation.0;
        let block = self
            .edit_block(id, |block| (block.generation, block.draft) = (generation, Some(draft)))?;
        self.writable(id, block, WriteGrant { must_hold, ..WriteGrant::default() })
    }

    pub(super) fn placement(&self) -> &Placement {
        static NOWHERE: Placement = Placement { nodes: vec![], all_full: false, silent: vec![] };
        self.command.placement.as_ref().unwrap_or(&NOWHERE)
    }

    /// A block that this writer has open.
    fn open_block(&self, open: &Open, id: BlockId) -> Result<(Block, Draft)> {
        let block = self.state.block(id)?.filter(|block| block.file == open.id().0);
        let both = block.and_then(|mut block| block.draft.take().map(|draft| (block, draft)));
        both.ok_or_else(|| Error::invalid(&open.writer.path, format!("{id} is not being written")))
    }

    fn writable(&self, id: BlockId, block: Block, base: WriteGrant) -> Result<WritableBlock> {
        let (generation, published_length) = (block.generation, block.length());
        let Draft { hash_offset, capacity, chain, .. } = block.draft.unwrap_or_default();
        let grant = WriteGrant {
            block: Some(id),
            generation,
            published_length,
            capacity,
            hash_offset,
            ..base
        };
        let ticket = self.state.ticket_key.seal_for(
            &self.caller.user,
            Grant::Write(grant),
            self.command.time_ms + TICKET_MS,
        );
        Ok(WritableBlock {
            id: Some(id),
            generation,
            hash_offset,
            nodes: self.state.addresses(&chain)?,
            ticket,
        })
    }

    fn nowhere(&self, open: &Open) -> Error {
        if self.placement().all_full {
            let cause = "every datanode is full; delete some files, or add a datanode";
            return Error::new(ErrorKind::StorageFull, &open.writer.path, cause);
        }
        Error::unavailable(&open.writer.path, "no live datanode can take the block; start one")
    }
}
