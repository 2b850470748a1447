//! Blocks, the datanodes that hold them, and the indexes from files and nodes to blocks.

use dfs_protocol::wire::claims::Grant;
use dfs_protocol::wire::{BlockContent, Duty, LocatedBlock};
use dfs_protocol::{BlockId, InodeId, NodeId, Result};
use prost::Message;

use super::drafts::Draft;
use super::{Amendment, Change, Chore, Effect, State, keys, lost};
use crate::storage::table::Key;

/// How long a ticket for a block, or for calling a coordinator, is good.
pub const TICKET_MS: u64 = 60 * 60 * 1000;

/// The only truth about a block.
#[derive(Clone, PartialEq, Message)]
pub struct Block {
    #[prost(uint64, tag = 1)]
    pub file: u64,
    /// Of the last time that a writer opened it.
    #[prost(uint64, tag = 2)]
    pub generation: u64,
    /// Absent until it is published.
    #[prost(message, optional, tag = 3)]
    pub content: Option<BlockContent>,
    /// Those that hold `content`, as far as is known.
    #[prost(uint64, repeated, tag = 4)]
    pub nodes: Vec<u64>,
    /// Those that may hold a replica that is short, damaged or unverified.
    #[prost(uint64, repeated, tag = 5)]
    pub strays: Vec<u64>,
    #[prost(uint32, tag = 6)]
    pub replication: u32,
    /// Present while a writer has it open. Repair then leaves it alone.
    #[prost(message, optional, tag = 7)]
    pub draft: Option<Draft>,
    /// Of `strays`, those that have failed a verification. Only reports look at it.
    #[prost(uint64, repeated, tag = 8)]
    pub damaged: Vec<u64>,
}

impl Block {
    /// The published length.
    pub fn length(&self) -> u64 {
        self.content.as_ref().map_or(0, |content| content.length)
    }

    /// How many verified replicas let a decommissioned node's go. It is capped, so that a file with
    /// more replicas than there are nodes holds up no decommission.
    pub fn enough_to_decommission(&self) -> usize {
        (self.replication as usize).min(3)
    }

    /// The chore that records a replica which is yet to be verified.
    pub fn found_on(&self, block: BlockId, node: NodeId) -> Chore {
        let (generation, found) = (self.generation, vec![node.0]);
        Chore::Amend(Amendment { block, generation, found, ..Amendment::default() })
    }

    /// Makes strays of those of `nodes` that are not recorded.
    pub(super) fn add_strays(&mut self, nodes: &[u64]) {
        add_new(&mut self.strays, nodes);
        self.strays.retain(|node| !self.nodes.contains(node));
    }

    /// Ends the writer's hold on a published block.
    pub(super) fn close(&mut self) {
        if let Some(draft) = self.draft.take() {
            self.add_strays(&draft.tried);
        }
    }

    /// Whether it is closed, and has just as many replicas as it should.
    pub fn is_settled(&self) -> bool {
        self.draft.is_none()
            && self.nodes.len() == self.replication as usize
            && self.strays.is_empty()
    }

    fn is_unsettled(&self) -> bool {
        self.content.is_some() && self.draft.is_none() && !self.is_settled()
    }
}

/// Adds those of `nodes` that `list` lacks.
pub fn add_new(list: &mut Vec<u64>, nodes: &[u64]) {
    for node in nodes {
        if !list.contains(node) {
            list.push(*node);
        }
    }
}

/// A pass over an index of blocks, a page at a time.
#[derive(Clone, PartialEq)]
pub struct BlockSweep {
    prefix: Key,
    after: Key,
}

impl BlockSweep {
    /// Over the blocks whose record has too few or too many replicas.
    pub fn unsettled() -> Self {
        Self { prefix: keys::unsettled_blocks(), after: keys::unsettled_blocks() }
    }

    pub fn all() -> Self {
        Self { prefix: keys::blocks(), after: keys::blocks() }
    }

    /// Over the blocks recorded on a node.
    pub fn of_node(node: NodeId) -> Self {
        Self { prefix: keys::replicas(node), after: keys::replicas(node) }
    }

    /// The rest of such a pass.
    pub fn of_node_after(node: NodeId, block: BlockId) -> Self {
        Self { prefix: keys::replicas(node), after: keys::replica(node, block) }
    }

    /// Empty at the end.
    pub fn next_page(&mut self, state: &State) -> Result<Vec<BlockId>> {
        let rows = state.table.scan_after(self.prefix.clone(), &self.after)?;
        let page: Vec<_> = rows.keys().take(256).collect::<Result<_>>()?;
        self.after = page.last().unwrap_or(&self.after).clone();
        Ok(page.iter().map(|key| keys::last_block(key)).collect())
    }
}

impl State {
    pub fn block(&self, id: BlockId) -> Result<Option<Block>> {
        self.table.get(&keys::block(id))
    }

    pub(super) fn known_block(&self, id: BlockId) -> Result<Block> {
        self.block(id)?.ok_or_else(|| lost(id))
    }

    /// Whether this history gave out the id. If so, and it has no record, its replicas are garbage.
    pub fn has_issued(&self, id: BlockId) -> Result<bool> {
        let counters = self.counters()?;
        let issued = match id.epoch == counters.epoch {
            true => counters.block,
            false => self.table.get(&keys::epoch(id.epoch))?.unwrap_or(0),
        };
        Ok((1..=issued).contains(&id.counter))
    }

    /// A file's blocks, each after the offset where it ends, from the one that holds `offset`.
    pub(super) fn extents(
        &self,
        file: InodeId,
        offset: u64,
        limit: usize,
    ) -> Result<Vec<(u64, BlockId)>> {
        let rows = self.table.scan_after(keys::extents(file), &keys::extent(file, offset))?;
        rows.decoded()
            .take(limit)
            .map(|row| row.map(|(key, id)| (keys::number(&key, 1), id)))
            .collect()
    }

    /// A published block that ends at `end` in its file, with a ticket for `user` to read it.
    pub fn located(
        &self,
        user: &str,
        id: BlockId,
        block: &Block,
        end: u64,
        now_ms: u64,
    ) -> Result<LocatedBlock> {
        // With no good replica left, a damaged one may still give the range that is wanted.
        let nodes = if block.nodes.is_empty() { &block.strays } else { &block.nodes };
        Ok(LocatedBlock {
            id: Some(id),
            offset: end.saturating_sub(block.length()),
            content: block.content.clone(),
            nodes: self.addresses(nodes)?,
            ticket: self.ticket_key.seal_for(user, Grant::Read(id), now_ms + TICKET_MS),
        })
    }
}

impl Change<'_> {
    pub(super) fn edit_block(
        &mut self,
        id: BlockId,
        change: impl FnOnce(&mut Block),
    ) -> Result<Block> {
        let old = self.state.known_block(id)?;
        let mut new = old.clone();
        change(&mut new);
        self.state.table.put(keys::block(id), &new);
        self.reindex(id, &old, &new)?;
        Ok(new)
    }

    /// Forgets a block, and has its replicas deleted.
    pub(super) fn drop_block(&mut self, id: BlockId) -> Result<()> {
        let mut block = self.state.known_block(id)?;
        self.state.table.remove(keys::block(id));
        self.count(|it| it.recorded_blocks = it.recorded_blocks.saturating_sub(1))?;
        self.reindex(id, &block, &Block::default())?;
        block.close();
        block.nodes.iter().chain(&block.strays).for_each(|node| self.delete_replica(id, *node));
        Ok(())
    }

    /// Drops up to `limit` of a file's blocks, from the one that holds `offset`. Returns how many.
    pub(super) fn drop_extents(
        &mut self,
        file: InodeId,
        offset: u64,
        limit: usize,
    ) -> Result<usize> {
        let extents = self.state.extents(file, offset, limit)?;
        for &(end, id) in &extents {
            self.state.table.remove(keys::extent(file, end));
            self.drop_block(id)?;
        }
        Ok(extents.len())
    }

    fn delete_replica(&mut self, block: BlockId, node: u64) {
        let generation = self.state.generation;
        self.effects.push(Effect::Delete { node: NodeId(node), block, generation });
    }

    fn reindex(&mut self, id: BlockId, old: &Block, new: &Block) -> Result<()> {
        match (old.is_unsettled(), new.is_unsettled()) {
            (false, true) => self.state.table.insert(keys::unsettled(id), &()),
            (true, false) => self.state.table.remove(keys::unsettled(id)),
            _ => {}
        }
        if new.is_unsettled() && old != new {
            self.effects.push(Effect::Unsettled(id));
        }
        if old.draft.is_some() && new.draft.is_none() {
            let closed = |node: &u64| Effect::Closed { node: NodeId(*node), block: id };
            self.effects.extend(new.nodes.iter().map(closed));
        }
        for &node in old.nodes.iter().chain(new.nodes.iter().filter(|it| !old.nodes.contains(it))) {
            let [before, after] =
                [old, new].map(|it| it.nodes.contains(&node).then(|| it.length()));
            let node = NodeId(node);
            match (before, after) {
                _ if before == after => continue,
                (None, _) => self.state.table.insert(keys::replica(node, id), &()),
                (_, None) => self.state.table.remove(keys::replica(node, id)),
                _ => {}
            }
            let mut record = self.state.known_datanode(node)?;
            record.replicas =
                record.replicas + u64::from(after.is_some()) - u64::from(before.is_some());
            record.used = record.used + after.unwrap_or(0) - before.unwrap_or(0);
            self.state.table.put(keys::datanode(node), &record);
        }
        Ok(())
    }

    pub(super) fn amend(&mut self, learnt: &Amendment) -> Result<()> {
        let Some(block) = self.state.block(learnt.block)? else {
            // It was deleted while it was being copied.
            learnt.good.iter().for_each(|node| self.delete_replica(learnt.block, *node));
            return Ok(());
        };
        if block.draft.is_some() || block.generation != learnt.generation {
            return Ok(());
        }
        let kept = learnt.good.iter().filter(|node| !learnt.surplus.contains(node)).count();
        let mut surplus = Vec::new();
        for &node in &learnt.surplus {
            let needed = match self.state.known_datanode(NodeId(node))?.tour.duty() {
                Duty::Decommission => block.enough_to_decommission(),
                _ => block.replication as usize,
            };
            surplus.extend((kept >= needed).then_some(node));
        }
        surplus.iter().for_each(|node| self.delete_replica(learnt.block, *node));
        let is_gone = |node: &u64| learnt.missing.contains(node) || surplus.contains(node);
        self.edit_block(learnt.block, |block| {
            add_new(&mut block.nodes, &learnt.good);
            block.nodes.retain(|node| !is_gone(node) && !learnt.damaged.contains(node));
            block.add_strays(&[&learnt.damaged[..], &learnt.found].concat());
            block.strays.retain(|node| !is_gone(node));
            add_new(&mut block.damaged, &learnt.damaged);
            block.damaged.retain(|node| block.strays.contains(node));
        })
        .map(drop)
    }
}
