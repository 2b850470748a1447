//! An open file: a pinned inode and length, and a bounded memory of where its blocks are.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use dfs_protocol::checksum::{self, Sum};
use dfs_protocol::wire::{self, LocatedBlock, NodeAddress};
use dfs_protocol::{BlockId, Context, DfsPath, Error, ErrorKind, Result};
use futures_util::future::BoxFuture;
use parking_lot::Mutex;

use super::{BlockReader, SEGMENT_BYTES};
use crate::{Client, FileStatus};

/// Blocks whose descriptor and chunk hashes are kept for the next ranged read.
const WARM_BLOCKS: usize = 128;

/// Where one block of a file is.
#[derive(Clone, Debug, PartialEq)]
pub struct BlockLocation {
    /// Its name in datanodes' directories and in messages.
    pub id: BlockId,
    /// Where it starts in the file.
    pub offset: u64,
    /// In bytes.
    pub length: u64,
    /// The nodes that hold it, live ones first.
    pub nodes: Vec<NodeAddress>,
}

/// One version of one file, as a protobuf message. See [`Client::open_pinned`].
#[derive(Clone, PartialEq, prost::Message)]
pub struct PinnedFile {
    #[prost(string, tag = "1")]
    path: String,
    #[prost(message, required, tag = "2")]
    status: wire::Status,
    #[prost(bytes = "bytes", tag = "3")]
    handle: Bytes,
}

impl PinnedFile {
    /// Its path when it was opened.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// Its length when it was opened.
    pub fn length(&self) -> u64 {
        self.status.length
    }
}

pub(super) struct OpenFile {
    pub client: Client,
    pub status: FileStatus,
    pub pinned: PinnedFile,
    /// The namenode's latest page of blocks, in order.
    located: Mutex<Vec<LocatedBlock>>,
    /// The most recently used is last.
    warm: Mutex<VecDeque<Arc<BlockReader>>>,
}

impl OpenFile {
    pub async fn open(client: &Client, path: &str, offset: u64) -> Result<Self> {
        let path = crate::namespace::normal(path)?;
        let wire::OpenedFile { status, handle, blocks } =
            client.call(wire::Open { path: path.clone(), offset }).await?;
        let pinned = PinnedFile { path, status: status.unwrap_or_default(), handle };
        Ok(Self { located: Mutex::new(blocks), ..Self::from_pinned(client, pinned)? })
    }

    pub fn from_pinned(client: &Client, pinned: PinnedFile) -> Result<Self> {
        let status = FileStatus::from_wire(DfsPath::parse(&pinned.path)?, &pinned.status, None);
        Ok(Self {
            client: client.clone(),
            status,
            pinned,
            located: Mutex::default(),
            warm: Mutex::default(),
        })
    }

    /// The most that is read in one go.
    pub fn segment_bytes(&self) -> u64 {
        SEGMENT_BYTES.min(self.status.block_capacity()).max(1)
    }

    /// Cuts `range` where one segment ends and the next begins.
    pub fn first_segment(&self, range: &Range<u64>) -> Range<u64> {
        range.start..range.end.min((range.start + 1).next_multiple_of(self.segment_bytes()))
    }

    /// Reads up to a segment's worth, from one block after another.
    pub fn read(&self, range: Range<u64>) -> BoxFuture<'_, Result<Vec<Bytes>>> {
        Box::pin(self.read_blocks(range))
    }

    async fn read_blocks(&self, mut range: Range<u64>) -> Result<Vec<Bytes>> {
        let (mut pieces, mut is_fresh) = (Vec::new(), false);
        while !range.is_empty() {
            let block = self.block_at(range.start).await?;
            let end = range.end.min(block.span().end);
            match block.read(&self.client, range.start - block.offset..end - block.offset).await {
                Ok(read) => {
                    pieces.extend(read);
                    (range.start, is_fresh) = (end, false);
                }
                Err(error) if is_fresh => return Err(error.about(&self.status.path)),
                // The replicas may have moved, or the ticket expired.
                Err(_) => {
                    self.locate(range.start).await?;
                    self.warm.lock().retain(|other| !Arc::ptr_eq(other, &block));
                    is_fresh = true;
                }
            }
        }
        Ok(pieces)
    }

    /// Lets go of the blocks whose last byte a stream has `passed`. Others may serve ranged reads.
    pub fn cool(&self, passed: Range<u64>) {
        self.warm.lock().retain(|block| !passed.contains(&(block.span().end - 1)));
    }

    pub async fn locations(&self, range: Range<u64>) -> Result<Vec<BlockLocation>> {
        let mut locations = Vec::new();
        let describe = |block: LocatedBlock| BlockLocation {
            id: block.id.unwrap_or_default(),
            offset: block.offset,
            length: span(&block).end.min(self.status.length) - block.offset,
            nodes: block.nodes,
        };
        self.for_each_block(range, |block| locations.push(describe(block))).await?;
        Ok(locations)
    }

    /// The file's hash, if its blocks' records add up to it.
    pub async fn recorded_checksum(&self) -> Result<Option<blake3::Hash>> {
        let (mut sums, mut root, mut adds_up) = (Vec::<Sum>::new(), Some(blake3::hash(&[])), true);
        let (length, block_size) = (self.status.length, self.status.block_capacity());
        let add = |block: LocatedBlock| {
            let content = block.content.unwrap_or_default();
            adds_up &= content.hash_offset == block.offset
                && content.length == block_size.min(length - block.offset);
            sums.push(content.hash[..].try_into().unwrap_or_default());
            root = blake3::Hash::from_slice(&content.root_hash).ok();
        };
        self.for_each_block(0..length, add).await?;
        Ok(checksum::merge_root(&sums).or(root).filter(|_| adds_up))
    }

    async fn for_each_block(
        &self,
        mut range: Range<u64>,
        mut visit: impl FnMut(LocatedBlock),
    ) -> Result<()> {
        while !range.is_empty() {
            let block = self.located_at(range.start).await?;
            range.start = span(&block).end;
            visit(block);
        }
        Ok(())
    }

    async fn block_at(&self, offset: u64) -> Result<Arc<BlockReader>> {
        let take = |warm: &mut VecDeque<Arc<BlockReader>>| {
            let block =
                warm.remove(warm.iter().rposition(|block| block.span().contains(&offset))?)?;
            warm.push_back(block.clone());
            Some(block)
        };
        if let Some(block) = take(&mut self.warm.lock()) {
            return Ok(block);
        }
        let block =
            Arc::new(BlockReader::new(self.located_at(offset).await?).about(&self.status.path)?);
        let mut warm = self.warm.lock();
        Ok(take(&mut warm).unwrap_or_else(|| {
            if warm.len() == WARM_BLOCKS {
                warm.pop_front();
            }
            warm.push_back(block.clone());
            block
        }))
    }

    async fn located_at(&self, offset: u64) -> Result<LocatedBlock> {
        let known = find(&self.located.lock(), offset);
        match known {
            Some(block) => Ok(block),
            None => self.locate(offset).await,
        }
    }

    async fn locate(&self, offset: u64) -> Result<LocatedBlock> {
        let gone = || {
            let cause = "it was deleted, replaced or truncated while being read";
            Error::new(ErrorKind::NotFound, &self.status.path, cause)
        };
        let request = wire::Locate { handle: self.pinned.handle.clone(), offset };
        let page = self.client.call(request).await.map_err(|error| match error.kind() {
            ErrorKind::NotFound => gone(),
            _ => error.about(&self.status.path),
        })?;
        let block = find(&page.blocks, offset).ok_or_else(gone)?;
        *self.located.lock() = page.blocks;
        Ok(block)
    }
}

fn span(block: &LocatedBlock) -> Range<u64> {
    block.offset
        ..block.offset.saturating_add(block.content.as_ref().map_or(0, |content| content.length))
}

fn find(blocks: &[LocatedBlock], offset: u64) -> Option<LocatedBlock> {
    let index = blocks.partition_point(|block| span(block).end <= offset);
    blocks.get(index).filter(|block| block.offset <= offset).cloned()
}
