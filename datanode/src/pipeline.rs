//! One link in a write's chain. Forwarding, writing, syncing and acknowledging all overlap.
//!
//! An ack goes upstream only when this node and every node after it have synced. Each node stores
//! the buffer that it forwards, so the last one's check of the writer's hashes covers them all.

use std::future::pending;

use bytes::Bytes;
use dfs_protocol::wire::block_request::Action;
use dfs_protocol::wire::claims::Grant;
use dfs_protocol::wire::{Ack, BlockRequest, WriteBlock, WriteGrant};
use dfs_protocol::{Error, ErrorKind, Generation, Result, pieces};
use dfs_transport::quic::{Fault, Receiver, Sender, Service, Stream};
use futures_util::TryFutureExt;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use crate::packets::{Packets, Received};
use crate::store::{Claim, PendingSync, Record, ReplicaWriter, within_disk_limit};
use crate::{Node, blocking};

/// Packets that may wait for the disk.
const WAITING_PACKETS: usize = 4;
/// Readers try a chain's first node first, so the others keep little in their page caches.
const CACHED_DOWNSTREAM_BYTES: u64 = 1 << 20;

enum Sync {
    Pending(PendingSync),
    /// The last one, which ran with its write since nothing was left to overlap it with.
    Final(u64),
}

struct Link<'a> {
    node: &'a Node,
    grant: WriteGrant,
    write: WriteBlock,
}

pub async fn receive(
    node: &Node,
    grant: Result<Grant>,
    ticket: Bytes,
    write: WriteBlock,
    stream: Stream,
) {
    let Stream { mut sender, mut receiver } = stream;
    let outcome = match grant {
        Ok(Grant::Write(grant)) => {
            Link { node, grant, write }.run(ticket, &mut sender, &mut receiver).await
        }
        Ok(_) => Err((
            node.id.0,
            Error::new(ErrorKind::Unauthenticated, "", "the ticket is not for writing"),
        )),
        Err(error) => Err((node.id.0, error)),
    };
    if let Err((failed_node, error)) = outcome {
        if failed_node == node.id.0 && error.kind() != ErrorKind::Unavailable {
            node.traffic.failed_writes.inc();
            tracing::warn!(%error, "a write failed");
        }
        drop(receiver);
        sender.message(&Ack { synced: 0, failure: Some(error.into()), failed_node }).await.ok();
    }
    sender.finish();
}

impl Link<'_> {
    fn own(&self, error: Error) -> Fault {
        (self.node.id.0, error)
    }

    async fn run(
        &self,
        ticket: Bytes,
        acks: &mut Sender,
        upstream: &mut Receiver,
    ) -> Result<(), Fault> {
        let (block, generation) =
            (self.grant.block.unwrap_or_default(), Generation(self.grant.generation));
        let claim = self
            .node
            .store
            .claims
            .take(block, generation)
            .await
            .map_err(|error| self.own(error))?;
        let stop = claim.stop.clone();
        let stages = async {
            let (node, checks_hashes) = (self.node, self.write.downstream.is_empty());
            let mut packets = Packets { node, upstream, grant: &self.grant, checks_hashes };
            let first = packets.next().await.map_err(|error| self.own(error))?;
            let downstream = self.open_downstream(ticket, &first).await?;
            if self.grant.first && first.is_small_block() && self.node.store.is_in_burst() {
                return self.journal(claim, first, downstream, acks).await;
            }
            let (forward, downstream_acks) = downstream.unzip();
            let (to_disk, unwritten) = mpsc::channel(WAITING_PACKETS);
            let (to_sync, unsynced) = mpsc::channel(4);
            let (to_ack, unacked) = mpsc::channel(4);
            let local = async {
                tokio::try_join!(
                    forward_packets(first, packets, forward, to_disk),
                    self.write_packets(claim, unwritten, to_sync),
                    run_syncs(self.node, unsynced, to_ack)
                )
                .map_err(|error| self.own(error))?;
                pending().await
            };
            tokio::select! {
                biased;
                fault = local => fault,
                outcome = self.acknowledge(unacked, downstream_acks, acks) => outcome,
            }
        };
        let superseded = || Err(self.own(Error::unavailable(block, "it was reopened or deleted")));
        stop.run_until_cancelled(stages).await.unwrap_or_else(superseded)
    }

    async fn open_downstream(
        &self,
        ticket: Bytes,
        first: &Received,
    ) -> Result<Option<(Sender, (u64, Receiver))>, Fault> {
        let Some((next, rest)) = self.write.downstream.split_first() else { return Ok(None) };
        let open = async {
            let dialer = &self.node.dialer;
            let mut stream = if first.is_small_block() {
                dialer.open(next, Service::Blocks).await?
            } else {
                dialer.open_bulk(next, Service::Blocks).await?
            };
            let write = WriteBlock {
                resume_at: self.write.resume_at,
                downstream: rest.to_vec(),
                cached_length: self.write.cached_length.min(CACHED_DOWNSTREAM_BYTES),
            };
            stream.sender.stage(&BlockRequest { ticket, action: Some(Action::Write(write)) });
            Ok(Some((stream.sender, (next.id, stream.receiver))))
        };
        open.await.map_err(|error| (next.id, error))
    }

    /// Stores a whole small block through the journal. One packet needs no stages.
    async fn journal(
        &self,
        claim: Claim,
        received: Received,
        downstream: Option<(Sender, (u64, Receiver))>,
        acks: &mut Sender,
    ) -> Result<(), Fault> {
        let (store, grant, write) =
            (self.node.store.clone(), self.grant.clone(), self.write.clone());
        let (block, synced) = (claim.block, received.packet.length.into());
        let forwarded = received.clone();
        let forwarding = async {
            let Some((mut sender, (next, mut receiver))) = downstream else { return Ok(synced) };
            // If sending fails, so does reading the ack, which may also say whose fault it is.
            sender.message_and_bytes(&forwarded.packet, &forwarded.data).await.ok();
            sender.finish();
            receiver.ack(next).await
        };
        let disk = store.choose_disk(synced).map_err(|error| self.own(error))?;
        let chosen = Ok(disk.clone());
        let write = move || {
            let mut writer = ReplicaWriter::open(&store, chosen, claim, &grant, &write)?;
            writer.write(&received.packet, &received.data)?;
            writer.leave_to_journal();
            Ok(Record { block, data: pieces::join(received.data) })
        };
        let storing = async { disk.heed(within_disk_limit(disk.journal.commit(write)).await) };
        let storing = storing.map_err(|error| self.own(error));
        let (synced_downstream, ()) = tokio::try_join!(forwarding, storing)?;
        let ack = Ack { synced: synced.min(synced_downstream), ..Ack::default() };
        acks.message(&ack).await.map_err(|error| self.own(error))
    }

    async fn write_packets(
        &self,
        claim: Claim,
        mut unwritten: mpsc::Receiver<Received>,
        to_sync: mpsc::Sender<Sync>,
    ) -> Result<()> {
        let (store, grant, mut write) =
            (self.node.store.clone(), self.grant.clone(), self.write.clone());
        // A direct write needs a buffer of its own.
        if crate::shares::is_crowded() {
            write.cached_length = u64::MAX;
        }
        // The replica is opened along with the first write, which saves a trip between threads.
        let mut writer: Box<dyn FnOnce() -> Result<ReplicaWriter> + Send> = Box::new(move || {
            ReplicaWriter::open(&store, store.choose_disk(grant.capacity), claim, &grant, &write)
        });
        // An idle writer must not keep a failed disk open.
        let mut disk_failed = CancellationToken::new();
        let lost_disk = || Error::unavailable("", "its data directory has failed");
        loop {
            // What came while the disk was busy shares a trip to its thread.
            let mut batch = Vec::new();
            let waiting = unwritten.recv_many(&mut batch, usize::MAX);
            if disk_failed.run_until_cancelled(waiting).await.ok_or_else(lost_disk)? == 0 {
                return Ok(());
            }
            let traffic = self.node.traffic.clone();
            let work = move || {
                let (mut writer, mut syncs) = (writer()?, Vec::new());
                for Received { packet, data } in batch {
                    match writer.write(&packet, &data)? {
                        Some(sync) if packet.last => {
                            syncs.push(Sync::Final(traffic.syncs.time(|| sync.run())?))
                        }
                        sync => syncs.extend(sync.map(Sync::Pending)),
                    }
                }
                Ok((writer, syncs))
            };
            let (opened, syncs) = within_disk_limit(blocking(work)).await?;
            disk_failed = opened.disk().failed.clone();
            writer = Box::new(move || Ok(opened));
            for sync in syncs {
                to_sync.send(sync).await.ok();
            }
        }
    }

    /// Ends after the last packet's ack. A downstream failure is passed on as soon as it is heard.
    async fn acknowledge(
        &self,
        mut unacked: mpsc::Receiver<(u64, bool)>,
        mut downstream: Option<(u64, Receiver)>,
        acks: &mut Sender,
    ) -> Result<(), Fault> {
        loop {
            let mut synced_downstream = u64::MAX;
            if let Some((next, receiver)) = &mut downstream {
                synced_downstream = receiver.ack(*next).await?;
            }
            // If the other stages end early, it is with a fault of their own.
            let Some((synced, is_last)) = unacked.recv().await else { return pending().await };
            let ack = Ack { synced: synced.min(synced_downstream), ..Ack::default() };
            acks.message(&ack).await.map_err(|error| self.own(error))?;
            if is_last {
                return Ok(());
            }
        }
    }
}

async fn forward_packets(
    first: Received,
    mut packets: Packets<'_>,
    mut downstream: Option<Sender>,
    to_disk: mpsc::Sender<Received>,
) -> Result<()> {
    let mut received = first;
    loop {
        let is_last = received.packet.last;
        if let Some(sender) = &mut downstream {
            if sender.message_and_bytes(&received.packet, &received.data).await.is_err() {
                // The acknowledging stage fails too, and may hear whose fault it is.
                return pending().await;
            }
            if is_last {
                sender.finish();
            }
        }
        if to_disk.send(received).await.is_err() || is_last {
            return Ok(());
        }
        received = packets.next().await?;
    }
}

async fn run_syncs(
    node: &Node,
    mut unsynced: mpsc::Receiver<Sync>,
    to_ack: mpsc::Sender<(u64, bool)>,
) -> Result<()> {
    while let Some(sync) = unsynced.recv().await {
        let synced = match sync {
            Sync::Pending(sync) => {
                let traffic = node.traffic.clone();
                let run = move || traffic.syncs.time(|| sync.run());
                (within_disk_limit(blocking(run)).await?, false)
            }
            Sync::Final(length) => (length, true),
        };
        to_ack.send(synced).await.ok();
    }
    Ok(())
}
