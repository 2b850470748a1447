//! Streams one block down its chain, and reopens the chain on the survivors when a node fails.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;
use dfs_protocol::checksum::{self, CHUNK_BYTES, Sum};
use dfs_protocol::wire::block_request::Action;
use dfs_protocol::wire::{
    self, Ack, BlockContent, BlockRequest, Packet, WritableBlock, WrittenBlock,
};
use dfs_protocol::{Error, ErrorKind, NodeId, Result, pieces};
use dfs_transport::quic::{Receiver, Sender, Service, Stream};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, mpsc};
use tokio_util::task::AbortOnDropHandle;

use super::lease::Lease;

/// The chain syncs this often without being waited for, which frees what the writer holds.
const SYNC_EVERY_BYTES: u64 = 16 << 20;
/// Failures in a row, with nothing synced between them, before the write is given up.
const MOST_FAILURES: usize = 8;
const SMALL_BYTES: u64 = 64 << 10;

/// What is wanted of a block after a piece.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Then {
    Continue,
    /// Sync, and report what it holds.
    Sync,
    /// The same, and nothing follows.
    Finish,
}

pub(super) struct Piece {
    pub bytes: Bytes,
    pub then: Then,
    /// Asks for a sync just to have `budget` back.
    pub wants_ack: bool,
    pub budget: Option<OwnedSemaphorePermit>,
}

/// The file's handle on the task that writes one block.
pub(super) struct BlockWriter {
    pub length: u64,
    /// How much had been given to a publish, or was there before.
    pub published_length: u64,
    last_asked: Then,
    pieces: mpsc::Sender<Piece>,
    reports: mpsc::UnboundedReceiver<Result<WrittenBlock>>,
    _task: AbortOnDropHandle<()>,
}

impl BlockWriter {
    /// `sums` and `partial` describe what the block already holds.
    pub fn start(
        lease: Arc<Lease>,
        block: WritableBlock,
        capacity: u64,
        sums: Vec<Sum>,
        partial: Bytes,
    ) -> Result<Self> {
        if !checksum::is_hashable(block.hash_offset, capacity) {
            return Err(Error::corrupt(&lease.path, "the namenode gave a misaligned block"));
        }
        let length = (sums.len() * CHUNK_BYTES + partial.len()) as u64;
        let (pieces, incoming) = mpsc::channel(2);
        let (reporter, reports) = mpsc::unbounded_channel();
        let cutter = Cutter {
            hash_offset: block.hash_offset,
            length,
            sums,
            partial,
            first_chunk: Bytes::new(),
            asked_sync_at: length,
        };
        let progress =
            Mutex::new(Progress { synced: length, unacked: VecDeque::new(), failures: 0 });
        let chain = Chain { lease, block, progress, reporter };
        let task = AbortOnDropHandle::new(tokio::spawn(chain.run(Source { incoming, cutter })));
        Ok(Self {
            length,
            published_length: length,
            last_asked: Then::Continue,
            pieces,
            reports,
            _task: task,
        })
    }

    pub async fn send(&mut self, piece: Piece) -> Result<()> {
        self.length += piece.bytes.len() as u64;
        self.last_asked = piece.then;
        match self.pieces.send(piece).await {
            Ok(()) => Ok(()),
            Err(_task_ended) => self.report().await.map(drop),
        }
    }

    pub async fn ask_for_ack(&mut self, then: Then) -> Result<()> {
        self.send(Piece { bytes: Bytes::new(), then, wants_ack: true, budget: None }).await
    }

    /// Syncs what was sent, and describes it for a publish; `None` if nothing is new.
    pub async fn written(&mut self, then: Then) -> Result<Option<WrittenBlock>> {
        if self.length == self.published_length {
            return Ok(None);
        }
        if self.last_asked == Then::Continue {
            self.ask_for_ack(then).await?;
        }
        let written = self.report().await?;
        self.published_length = self.length;
        Ok(Some(written))
    }

    async fn report(&mut self) -> Result<WrittenBlock> {
        self.reports
            .recv()
            .await
            .unwrap_or_else(|| Err(Error::new(ErrorKind::Other, "", "the runtime is stopping")))
    }
}

/// A packet that the chain has not yet synced.
struct Unacked {
    header: Packet,
    data: Vec<Bytes>,
    /// The block up to the end of this packet, if the file wants a report.
    content: Option<BlockContent>,
    _budget: Option<OwnedSemaphorePermit>,
}

/// Turns pieces into packets that start on a chunk boundary, and hashes them.
struct Cutter {
    hash_offset: u64,
    length: u64,
    /// Of the full chunks.
    sums: Vec<Sum>,
    /// The bytes after the full chunks.
    partial: Bytes,
    /// Kept because a block of one chunk needs it for its root hash.
    first_chunk: Bytes,
    asked_sync_at: u64,
}

impl Cutter {
    fn cut(&mut self, piece: Piece) -> Unacked {
        let offset = checksum::chunk_start(self.length);
        self.length += piece.bytes.len() as u64;
        let mut data: Vec<_> = [self.partial.clone(), piece.bytes]
            .into_iter()
            .filter(|part| !part.is_empty())
            .collect();
        let mut length = (self.length - offset) as usize;
        let full_length = length - length % CHUNK_BYTES;
        self.partial = pieces::join(pieces::slice(&data, full_length..length));
        // A partial chunk would be sent again anyway, and whole ones can go straight to a disk.
        if piece.then == Then::Continue && !piece.wants_ack && full_length > 0 {
            (data, length) = (pieces::slice(&data, 0..full_length), full_length);
        }
        let sums = checksum::hash_chunks(self.hash_offset + offset, &data);
        self.sums.extend(&sums);
        if offset == 0 && length <= CHUNK_BYTES {
            self.first_chunk = pieces::join(data.clone());
        }
        let describe =
            || BlockContent::new(self.hash_offset, self.length, &self.sums, &self.first_chunk);
        let content = (piece.then != Then::Continue).then(describe);
        self.sums.truncate(self.length as usize / CHUNK_BYTES);
        let sync = content.is_some()
            || piece.wants_ack
            || self.length - self.asked_sync_at >= SYNC_EVERY_BYTES;
        if sync {
            self.asked_sync_at = self.length;
        }
        let (sums, last) = (sums.into_flattened().into(), piece.then == Then::Finish);
        Unacked {
            header: Packet { offset, length: length as u32, sums, sync, last },
            data,
            content,
            _budget: piece.budget,
        }
    }
}

struct Source {
    incoming: mpsc::Receiver<Piece>,
    cutter: Cutter,
}

struct Progress {
    synced: u64,
    unacked: VecDeque<Unacked>,
    failures: usize,
}

struct Chain {
    lease: Arc<Lease>,
    block: WritableBlock,
    /// Shared by the sending and the receiving half of one task.
    progress: Mutex<Progress>,
    reporter: mpsc::UnboundedSender<Result<WrittenBlock>>,
}

impl Chain {
    async fn run(mut self, mut source: Source) {
        let (mut failed, mut failure) = (Vec::new(), None);
        // A chain that breaks while idle is left until there is more to send: a new generation
        // would void a report that is being published.
        while self.has_unacked() || self.take_next(&mut source).await.is_some() {
            if let Some((node, error)) = failure
                && let Err(error) = self.reopen(node, error, &mut failed).await
            {
                self.reporter.send(Err(error)).ok();
                return;
            }
            let Err(blamed) = self.stream(&mut source).await else { return };
            failure = Some(blamed);
        }
    }

    fn has_unacked(&self) -> bool {
        !self.progress.lock().unacked.is_empty()
    }

    /// Cancel safe: a piece that has been taken is in `unacked`.
    async fn take_next(&self, source: &mut Source) -> Option<(Packet, Vec<Bytes>)> {
        let packet = source.cutter.cut(source.incoming.recv().await?);
        let to_send = (packet.header.clone(), packet.data.clone());
        self.progress.lock().unacked.push_back(packet);
        Some(to_send)
    }

    /// Runs until the last packet is synced. A failure comes with the node to blame.
    async fn stream(&self, source: &mut Source) -> Result<(), (u64, Error)> {
        let Some((first, downstream)) = self.block.nodes.split_first() else {
            return Err((0, Error::unavailable("", "the chain is empty")));
        };
        let is_last = self.progress.lock().unacked.back().is_some_and(|packet| packet.header.last);
        let dialer = self.lease.client.dialer();
        let opened = if is_last && source.cutter.length <= SMALL_BYTES {
            dialer.open(first, Service::Blocks).await
        } else {
            dialer.open_bulk(first, Service::Blocks).await
        };
        let Stream { mut sender, mut receiver } = opened.map_err(|error| (first.id, error))?;
        let cached_bytes = self.lease.client.defaults.cached_write_bytes;
        let write = wire::WriteBlock {
            resume_at: self.progress.lock().synced,
            downstream: downstream.to_vec(),
            cached_length: cached_bytes.saturating_sub(self.block.hash_offset),
        };
        let request =
            BlockRequest { ticket: self.block.ticket.clone(), action: Some(Action::Write(write)) };
        let sending = async {
            // If sending fails, so does receiving, which may also learn who is to blame.
            self.send_packets(&mut sender, &request, source).await.ok();
            std::future::pending().await
        };
        tokio::select! {
            biased;
            never = sending => never,
            outcome = self.receive_acks(&mut receiver, first.id) => outcome,
        }
    }

    async fn send_packets(
        &self,
        sender: &mut Sender,
        request: &BlockRequest,
        source: &mut Source,
    ) -> Result<()> {
        let copy = |packet: &Unacked| (packet.header.clone(), packet.data.clone());
        let mut backlog: VecDeque<_> = self.progress.lock().unacked.iter().map(copy).collect();
        sender.message(request).await?;
        loop {
            let next = match backlog.pop_front() {
                Some(packet) => Some(packet),
                None => self.take_next(source).await,
            };
            let Some((header, data)) = next else { return Ok(()) };
            sender.message_and_bytes(&header, &data).await?;
            if header.last {
                sender.finish();
                return Ok(());
            }
        }
    }

    async fn receive_acks(&self, receiver: &mut Receiver, first: u64) -> Result<(), (u64, Error)> {
        loop {
            let ack: Ack = receiver.message().await.map_err(|error| (first, error))?;
            if let Some(failure) = ack.failure {
                return Err((ack.failed_node, failure.into()));
            }
            let packet = self
                .settle(ack.synced)
                .ok_or_else(|| (first, Error::corrupt("", "it acknowledged the wrong length")))?;
            if let Some(content) = packet.content {
                let WritableBlock { id, generation, ref nodes, .. } = self.block;
                let nodes = nodes.iter().map(|node| node.id).collect();
                self.reporter
                    .send(Ok(WrittenBlock { id, generation, content: Some(content), nodes }))
                    .ok();
            }
            if packet.header.last {
                return Ok(());
            }
        }
    }

    /// Lets go of the packets up to the next that asked for a sync, and returns that one.
    fn settle(&self, synced: u64) -> Option<Unacked> {
        let mut progress = self.progress.lock();
        let index = progress.unacked.iter().position(|packet| packet.header.sync)?;
        let header = &progress.unacked[index].header;
        if header.offset + u64::from(header.length) != synced {
            return None;
        }
        (progress.synced, progress.failures) = (synced, 0);
        progress.unacked.drain(..=index).next_back()
    }

    /// Gets a new generation after `node` failed. `failed` holds every node dropped so far.
    async fn reopen(&mut self, node: u64, error: Error, failed: &mut Vec<u64>) -> Result<()> {
        let address = self
            .block
            .nodes
            .iter()
            .find(|known| known.id == node)
            .map_or("?", |known| &known.address);
        let cause = format!(
            "cannot store {} (datanode {node} at {address}: {error})",
            self.block.id.unwrap_or_default()
        );
        let kind = if error.kind() == ErrorKind::StorageFull {
            error.kind()
        } else {
            ErrorKind::Unavailable
        };
        let given_up = Error::new(kind, &self.lease.path, cause);

        let progress = self.progress.get_mut();
        progress.failures += 1;
        if progress.failures > MOST_FAILURES {
            return Err(given_up);
        }
        let mut survivors: Vec<_> = self.block.nodes.iter().map(|known| known.id).collect();
        if progress.failures > second_chances(error.kind(), progress.synced, survivors.len()) {
            survivors.retain(|id| *id != node);
            if survivors.is_empty() && progress.synced > 0 {
                return Err(given_up);
            }
            failed.push(node);
            self.lease.client.shared.datanodes.suspect(NodeId(node));
        }
        let request = wire::ReopenBlock {
            inode: self.lease.inode,
            block: self.block.id,
            survivors,
            avoid_nodes: failed.clone(),
            from_start: progress.synced == 0,
        };
        self.block = self.lease.call(request).await.map_err(|refusal| match refusal.kind() {
            ErrorKind::Unavailable | ErrorKind::StorageFull => given_up,
            _ => refusal,
        })?;
        Ok(())
    }
}

/// How many failures in a row a chain is tried again whole, before it loses a node.
fn second_chances(failure: ErrorKind, synced: u64, nodes: usize) -> usize {
    match failure {
        // The ticket may have expired while the writer had nothing to send.
        ErrorKind::Unauthenticated => 1,
        // No new node can take the place of one with synced bytes, and it may only have restarted.
        ErrorKind::Unavailable if synced > 0 && nodes == 1 => 2,
        ErrorKind::Unavailable if synced > 0 => 1,
        _ => 0,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_expired_ticket_costs_a_chain_no_node_but_a_full_disk_does() {
        for (synced, nodes) in [(0, 1), (0, 3), (100, 1), (100, 3)] {
            assert_eq!(second_chances(ErrorKind::Unauthenticated, synced, nodes), 1);
            assert_eq!(second_chances(ErrorKind::StorageFull, synced, nodes), 0);
        }
    }
}
