//! Streams one block down its chain, and reopens the chain on the survivors when a node fails.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use dfs_protocol::wire::block_request::Action;
use dfs_protocol::wire::{self, BlockRequest, NodeAddress, Packet, WritableBlock, WrittenBlock};
use dfs_protocol::{Error, ErrorKind, NodeId, Result};
use dfs_transport::quic::{Fault, Receiver, Sender, Service, Stream};
use futures_util::future::try_join_all;
use parking_lot::Mutex;
use tokio::sync::mpsc;

use super::cutter::{Cutter, Piece, Unacked};
use super::lease::Lease;

/// Failures in a row, with nothing synced between them, before the write is given up.
const MOST_FAILURES: usize = 8;
/// A node that is stopping refuses connections for a moment, and a second chance is not spent on that.
const RESTART_PAUSE: Duration = Duration::from_millis(300);
const SMALL_BYTES: u64 = 64 << 10;
/// Up to this size, sending a copy to each node takes less time than passing one along.
const TINY_BYTES: u32 = 16 << 10;

pub(super) struct Source {
    pub incoming: mpsc::Receiver<Piece>,
    pub cutter: Cutter,
}

struct Progress {
    synced: u64,
    unacked: VecDeque<Unacked>,
    failures: usize,
}

pub(super) struct Chain {
    lease: Arc<Lease>,
    block: WritableBlock,
    /// Shared by the sending and the receiving half of one task.
    progress: Mutex<Progress>,
    reporter: mpsc::UnboundedSender<Result<WrittenBlock>>,
}

impl Chain {
    /// The nodes have `synced` bytes of the block already.
    pub fn new(
        lease: Arc<Lease>,
        block: WritableBlock,
        synced: u64,
        reporter: mpsc::UnboundedSender<Result<WrittenBlock>>,
    ) -> Self {
        let progress = Mutex::new(Progress { synced, unacked: VecDeque::new(), failures: 0 });
        Self { lease, block, progress, reporter }
    }

    pub async fn run(mut self, mut source: Source) {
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

    /// Runs until the last packet is synced.
    async fn stream(&self, source: &mut Source) -> Result<(), Fault> {
        let Some((first, downstream)) = self.block.nodes.split_first() else {
            return Err((0, Error::unavailable("", "the chain is empty")));
        };
        if let Some((header, data)) = self.tiny_block() {
            return self.fan_out(&header, &data).await;
        }
        let is_last = self.progress.lock().unacked.back().is_some_and(|packet| packet.header.last);
        let dialer = self.lease.client.dialer();
        let opened = if is_last && source.cutter.length <= SMALL_BYTES {
            dialer.open(first, Service::Blocks).await
        } else {
            dialer.open_bulk(first, Service::Blocks).await
        };
        let Stream { mut sender, mut receiver } = opened.map_err(|error| (first.id, error))?;
        let request = self.request(downstream);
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

    fn request(&self, downstream: &[NodeAddress]) -> BlockRequest {
        let cached_bytes = self.lease.client.defaults.cached_write_bytes;
        let write = wire::WriteBlock {
            resume_at: self.progress.lock().synced,
            downstream: downstream.to_vec(),
            cached_length: cached_bytes.saturating_sub(self.block.hash_offset),
        };
        BlockRequest { ticket: self.block.ticket.clone(), action: Some(Action::Write(write)) }
    }

    /// The block's only packet, if it is worth fanning out. A handshake would cost more than it saves.
    fn tiny_block(&self) -> Option<(Packet, Vec<Bytes>)> {
        let (progress, dialer) = (self.progress.lock(), self.lease.client.dialer());
        let Unacked { header, data, .. } = progress.unacked.front()?;
        let is_tiny = header.offset == 0 && header.last && header.length <= TINY_BYTES;
        (is_tiny && self.block.nodes.iter().all(|node| dialer.is_connected(node)))
            .then(|| (header.clone(), data.clone()))
    }

    /// Sends the block's only packet to each node as to a chain of one.
    async fn fan_out(&self, header: &Packet, data: &[Bytes]) -> Result<(), Fault> {
        let request = &self.request(&[]);
        let store = |node| async move {
            let opened = self.lease.client.dialer().open(node, Service::Blocks).await;
            let Stream { mut sender, mut receiver } = opened.map_err(|error| (node.id, error))?;
            // If sending fails, so does receiving, which may also learn why.
            sender.stage(request);
            sender.message_and_bytes(header, data).await.ok();
            sender.finish();
            match receiver.ack(node.id).await? {
                synced if synced == u64::from(header.length) => Ok(()),
                _ => Err(wrong_length(node.id)),
            }
        };
        try_join_all(self.block.nodes.iter().map(store)).await?;
        self.settle(header.length.into());
        Ok(())
    }

    async fn send_packets(
        &self,
        sender: &mut Sender,
        request: &BlockRequest,
        source: &mut Source,
    ) -> Result<()> {
        let copy = |packet: &Unacked| (packet.header.clone(), packet.data.clone());
        let mut backlog: VecDeque<_> = self.progress.lock().unacked.iter().map(copy).collect();
        sender.stage(request);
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

    async fn receive_acks(&self, receiver: &mut Receiver, first: u64) -> Result<(), Fault> {
        loop {
            let synced = receiver.ack(first).await?;
            if self.settle(synced).ok_or_else(|| wrong_length(first))?.last {
                return Ok(());
            }
        }
    }

    /// Lets go of the packets up to the next that asked for a sync, makes the report that the file
    /// wants of that one, and returns its header.
    fn settle(&self, synced: u64) -> Option<Packet> {
        let mut progress = self.progress.lock();
        let index = progress.unacked.iter().position(|packet| packet.header.sync)?;
        let header = &progress.unacked[index].header;
        if header.offset + u64::from(header.length) != synced {
            return None;
        }
        (progress.synced, progress.failures) = (synced, 0);
        let Unacked { header, content, .. } = progress.unacked.drain(..=index).next_back()?;
        if content.is_some() {
            let WritableBlock { id, generation, ref nodes, .. } = self.block;
            let nodes = nodes.iter().map(|node| node.id).collect();
            self.reporter.send(Ok(WrittenBlock { id, generation, content, nodes })).ok();
        }
        Some(header)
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
        } else if error.kind() == ErrorKind::Unavailable {
            tokio::time::sleep(RESTART_PAUSE).await;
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

fn wrong_length(node: u64) -> Fault {
    (node, Error::corrupt("", "it acknowledged the wrong length"))
}

/// How many failures in a row a chain is tried again whole, before it loses a node.
fn second_chances(failure: ErrorKind, synced: u64, nodes: usize) -> usize {
    match failure {
        // The ticket may have expired while the writer had nothing to send.
        ErrorKind::Unauthenticated => 1,
        // No new node can take the place of one with synced bytes, and it may only have restarted.
        ErrorKind::Unavailable if synced > 0 && nodes == 1 => 4,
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
