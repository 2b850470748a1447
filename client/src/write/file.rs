//! Deals a file's bytes out to blocks, and tells the namenode what they hold.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;
use dfs_protocol::checksum::Sum;
use dfs_protocol::wire::{self, Attributes, WritableBlock, WrittenBlock};
use dfs_protocol::{Error, Result};
use tokio::sync::Semaphore;

use super::PACKET_BYTES;
use super::block::BlockWriter;
use super::cutter::{Piece, Then};
use super::lease::Lease;

/// Full blocks that may still be syncing while the next is written.
const BLOCKS_BEHIND: usize = 4;

/// What follows the bytes of one [`OpenFile::write`].
pub(super) enum Ending {
    Continue,
    /// Have the datanodes sync, without waiting or publishing.
    Rest,
    Sync,
    Close(Option<Attributes>),
}

pub(super) struct OpenFile {
    pub lease: Arc<Lease>,
    block_size: u64,
    pub length: u64,
    published_length: u64,
    /// A block that the namenode has given and that has no bytes yet.
    unused: Option<WritableBlock>,
    current: Option<BlockWriter>,
    full: VecDeque<BlockWriter>,
    /// Full blocks for the next `AddBlock` to record.
    finished: Vec<WrittenBlock>,
    /// A full block of which a part is published: only a publish may change its record.
    extended: Option<WrittenBlock>,
    /// Lets one packet be in flight when the client's budget is spent.
    own_budget: Arc<Semaphore>,
}

impl OpenFile {
    pub fn new(lease: Lease, length: u64, writer: wire::Writer) -> Self {
        Self {
            lease: Arc::new(lease),
            block_size: writer.block_size.max(1),
            length,
            published_length: length,
            unused: writer.block,
            current: None,
            full: VecDeque::new(),
            finished: Vec::new(),
            extended: None,
            own_budget: Arc::new(Semaphore::new(1)),
        }
    }

    pub fn path(&self) -> &str {
        &self.lease.path
    }

    /// Goes on with a last block that has these full chunks, and `partial` after them.
    pub fn resume(&mut self, sums: Vec<Sum>, partial: Bytes) -> Result<()> {
        let block = self
            .unused
            .take()
            .ok_or_else(|| Error::corrupt(self.path(), "its last block was not reopened"))?;
        self.current =
            Some(BlockWriter::start(self.lease.clone(), block, self.block_size, sums, partial)?);
        Ok(())
    }

    pub async fn write(&mut self, mut bytes: Bytes, ending: Ending) -> Result<()> {
        let at_end = match ending {
            Ending::Continue | Ending::Rest => Then::Continue,
            Ending::Sync => Then::Sync,
            Ending::Close(_) => Then::Finish,
        };
        while !bytes.is_empty() {
            let mut block = match self.current.take() {
                Some(block) => block,
                None => self.next_block().await?,
            };
            let room = self.block_size.saturating_sub(block.length).min(PACKET_BYTES as u64);
            let part = bytes.split_to(bytes.len().min(room as usize));
            let is_full = block.length + part.len() as u64 >= self.block_size;
            let then = if is_full {
                Then::Finish
            } else if bytes.is_empty() {
                at_end
            } else {
                Then::Continue
            };
            self.length += part.len() as u64;
            block.send(self.budgeted(part, then).await).await?;
            if is_full { self.full.push_back(block) } else { self.current = Some(block) }
        }
        match ending {
            Ending::Continue => Ok(()),
            Ending::Rest => match &mut self.current {
                Some(block) => block.ask_for_ack(at_end).await,
                None => Ok(()),
            },
            Ending::Sync if self.length == self.published_length => Ok(()),
            Ending::Sync => self.publish(at_end, None).await,
            Ending::Close(attributes) => self.publish(at_end, attributes).await,
        }
    }

    async fn budgeted(&self, bytes: Bytes, then: Then) -> Piece {
        let shared =
            self.lease.client.shared.write_budget.clone().acquire_many_owned(bytes.len() as u32);
        tokio::select! {
            biased;
            budget = shared => Piece { bytes, then, wants_ack: false, budget: budget.ok() },
            // The budget may be held by idle writers, so this one must free its own.
            budget = self.own_budget.clone().acquire_owned() => Piece { bytes, then, wants_ack: true, budget: budget.ok() },
        }
    }

    async fn next_block(&mut self) -> Result<BlockWriter> {
        self.collect_full(BLOCKS_BEHIND).await?;
        let block = match self.unused.take() {
            Some(block) => block,
            None => {
                let avoid_nodes = self.lease.client.shared.datanodes.suspects();
                let finished = std::mem::take(&mut self.finished);
                self.lease
                    .call(wire::AddBlock { inode: self.lease.inode, finished, avoid_nodes })
                    .await?
            }
        };
        BlockWriter::start(self.lease.clone(), block, self.block_size, Vec::new(), Bytes::new())
    }

    /// Waits until at most `leave` full blocks are unsynced.
    async fn collect_full(&mut self, leave: usize) -> Result<()> {
        while self.full.len() > leave {
            let Some(mut block) = self.full.pop_front() else { break };
            let was_published = block.published_length > 0;
            match block.written(Then::Finish).await? {
                Some(written) if was_published => self.extended = Some(written),
                written => self.finished.extend(written),
            }
        }
        Ok(())
    }

    async fn publish(&mut self, then: Then, attributes: Option<Attributes>) -> Result<()> {
        let last = match &mut self.current {
            Some(block) => block.written(then).await?,
            None => None,
        };
        self.collect_full(0).await?;
        let blocks =
            self.extended.take().into_iter().chain(self.finished.drain(..)).chain(last).collect();
        let (inode, length, close) = (self.lease.inode, self.length, then == Then::Finish);
        self.lease.publish(wire::Publish { inode, blocks, length, close, attributes }).await?;
        self.published_length = length;
        Ok(())
    }
}
