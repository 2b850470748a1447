//! Verified reads from one replica, through its file or over QUIC.

use std::fs::File;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use dfs_disk::DirectReader;
use dfs_protocol::checksum::{self, CHUNK_BYTES, SUM_BYTES, Sum};
use dfs_protocol::wire::block_request::Action;
use dfs_protocol::wire::{
    BlockContent, BlockRequest, LocalRead, NodeAddress, Nothing, ReadBlock, ReadSums,
};
use dfs_protocol::{Error, NodeId, Result, pieces};
use dfs_transport::quic::Service;
use tokio::sync::OnceCell;

use crate::Client;
use crate::client::joined;

/// Up to here, handing a read to another connection costs more than it gains.
const SMALL_BYTES: u64 = 64 << 10;
/// Shorter reads do better with the kernel reading ahead, and so go through the page cache.
const LEAST_DIRECT_BYTES: u64 = 512 << 10;
/// A shorter block is not worth asking for a second descriptor.
const LEAST_DIRECT_BLOCK_BYTES: u64 = 4 << 20;

/// What a block's replicas are judged by.
pub(super) struct Expected {
    pub content: BlockContent,
    pub ticket: Bytes,
    /// The chunk hashes, once a replica has given some that add up to the block's hash.
    pub sums: OnceLock<Vec<Sum>>,
}

impl Expected {
    /// Checks whole chunks that start at `offset`. The whole block needs no table of hashes.
    fn verify(&self, offset: u64, pieces: &[Bytes]) -> Result<()> {
        let found = checksum::hash_chunks(self.content.hash_offset + offset, pieces);
        let is_good = match self.sums.get() {
            Some(sums) => sums[offset as usize / CHUNK_BYTES..].starts_with(&found),
            None => offset == 0 && self.content.matches(&found),
        };
        if is_good { Ok(()) } else { Err(Error::corrupt("", "the replica fails its checksum")) }
    }
}

pub(super) struct Replica {
    pub node: NodeAddress,
    expected: Arc<Expected>,
    /// Set by the first read, to `None` if the short circuit is not to be had.
    file: OnceCell<Option<Arc<File>>>,
    /// Set by the first large read, to `None` unless the node says to go round the page cache.
    direct: OnceCell<Option<Arc<DirectReader>>>,
    /// What large reads have asked for so far.
    large_bytes: AtomicU64,
    /// Keeps concurrent reads from each fetching the hashes. It is per replica so that a silent
    /// node holds up no other.
    fetching_sums: tokio::sync::Mutex<()>,
}

impl Replica {
    pub fn new(node: NodeAddress, expected: Arc<Expected>) -> Self {
        let (file, direct, large_bytes, fetching_sums) = Default::default();
        Self { node, expected, file, direct, large_bytes, fetching_sums }
    }

    pub fn id(&self) -> NodeId {
        NodeId(self.node.id)
    }

    /// Reads and verifies `range`, which is made of whole chunks.
    pub async fn read(&self, client: &Client, range: Range<u64>) -> Result<Vec<Bytes>> {
        let file = self
            .file
            .get_or_init(|| async {
                self.open_local(client, LocalRead::default()).await.map(Arc::new)
            })
            .await;
        let length = range.end - range.start;
        let needs_sums = length < self.expected.content.length;
        let sums = async { if needs_sums { self.fetch_sums(client).await } else { Ok(()) } };
        let Some(file) = file.clone() else {
            let action = Action::Read(ReadBlock { offset: range.start, length });
            let ((), pieces) = tokio::try_join!(sums, self.fetch(client, action, length))?;
            self.expected.verify(range.start, &pieces)?;
            return Ok(pieces);
        };
        sums.await?;
        client.shared.datanodes.note_local_read(self.id(), length);
        let (expected, offset) = (self.expected.clone(), range.start);
        let verified = move |bytes| {
            let pieces = vec![bytes];
            expected.verify(offset, &pieces).map(|()| pieces)
        };
        let direct = self.direct_reader(client, length).await;
        // Nothing else makes a loop of cached reads give way, even to the renewal of its session.
        tokio::task::coop::consume_budget().await;
        // This is work for a core and not for a disk, and more threads would only take turns.
        let cached = direct.is_none().then(|| dfs_disk::read_if_cached(&file, &range));
        if let Some(bytes) = cached.flatten() {
            return verified(bytes);
        }
        let read = move || match direct.and_then(|direct| direct.read(&range)) {
            Some(bytes) => verified(bytes),
            None => verified(dfs_disk::read_range(&file, range)?),
        };
        joined(tokio::task::spawn_blocking(read).await)
    }

    /// For the first pass over a block that is not in the page cache.
    async fn direct_reader(&self, client: &Client, length: u64) -> Option<Arc<DirectReader>> {
        let block_length = self.expected.content.length;
        if length < LEAST_DIRECT_BYTES
            || block_length < LEAST_DIRECT_BLOCK_BYTES
            || self.large_bytes.fetch_add(length, Relaxed) >= block_length
        {
            return None;
        }
        let open = || async {
            let wish = LocalRead { direct: true, ..LocalRead::default() };
            DirectReader::new(self.open_local(client, wish).await?).map(Arc::new)
        };
        self.direct.get_or_init(open).await.clone()
    }

    async fn fetch_sums(&self, client: &Client) -> Result<()> {
        let Expected { content, sums, .. } = &*self.expected;
        if sums.get().is_some() {
            return Ok(());
        }
        let _only_fetcher = self.fetching_sums.lock().await;
        if sums.get().is_some() {
            return Ok(());
        }
        let request = ReadSums { length: content.length, hash_offset: content.hash_offset };
        let length = (checksum::chunk_count(content.length) * SUM_BYTES) as u64;
        let wish = LocalRead { sums: Some(request), ..LocalRead::default() };
        let table = match self.open_local(client, wish).await {
            Some(in_memory) => dfs_disk::read_range(&in_memory, 0..length)?,
            None => pieces::join(self.fetch(client, Action::Sums(request), length).await?),
        };
        let table = table.as_chunks().0;
        if !content.matches(table) {
            return Err(Error::corrupt("", "the replica's chunk hashes are damaged"));
        }
        sums.get_or_init(|| table.to_vec());
        Ok(())
    }

    /// Any failure is left for QUIC to meet again and explain.
    async fn open_local(&self, client: &Client, wish: LocalRead) -> Option<File> {
        let datanodes = &client.shared.datanodes;
        if !(client.defaults.short_circuit && datanodes.is_local(self.id())) {
            return None;
        }
        let LocalRead { claims, proof, .. } =
            LocalRead::new(&self.expected.ticket, rustix::process::geteuid().as_raw()).ok()?;
        datanodes.local_file(self.id(), LocalRead { claims, proof, ..wish }).await.ok()
    }

    async fn fetch(&self, client: &Client, action: Action, length: u64) -> Result<Vec<Bytes>> {
        let mut stream = if length <= SMALL_BYTES {
            client.dialer().open(&self.node, Service::Blocks).await?
        } else {
            client.dialer().open_bulk(&self.node, Service::Blocks).await?
        };
        let request = BlockRequest { ticket: self.expected.ticket.clone(), action: Some(action) };
        stream.request::<Nothing>(&request).await?;
        let pieces = stream.receiver.pieces(length as usize).await?;
        stream.receiver.end().await?;
        Ok(pieces)
    }
}
