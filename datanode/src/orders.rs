//! Carries out the namenode's orders: verify, copy and delete.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use dfs_protocol::wire::block_request::Action;
use dfs_protocol::wire::{
    BlockContent, BlockRequest, LocatedBlock, NodeAddress, Nothing, Order, OrderKind, OrderOutcome,
    OrderResult, ReadBlock,
};
use dfs_protocol::{BlockId, Error, ErrorKind, Generation, Result, limits};
use dfs_transport::quic::Service;
use futures_util::future::{Either, select};
use futures_util::{FutureExt, StreamExt};
use parking_lot::Mutex;
use tokio::sync::{Semaphore, mpsc};

use crate::store::{Claim, IncomingCopy};
use crate::{Node, blocking};

/// Orders beyond these are dropped; the namenode gives them again.
const QUEUE: usize = 16 << 10;
const TRANSFERS_AT_ONCE: usize = 4;
const DELETES_AT_ONCE: usize = 2;
/// How long a source may take over one piece of a copy.
const SOURCE_LIMIT: Duration = Duration::from_secs(60);

/// Deletes have a queue of their own, so that freeing space never waits for a copy.
pub struct Queues {
    transfers: mpsc::Sender<Queued>,
    deletes: mpsc::Sender<Queued>,
    doomed: Doomed,
}

struct Queued {
    order: Order,
    may_discard: bool,
    /// Whether a delete of the same block, perhaps from an earlier leader, was still to be done.
    follows_delete: bool,
    _doom: Option<Doom>,
}

/// How many deletes of each block are queued or under way.
type Doomed = Arc<Mutex<HashMap<BlockId, usize>>>;

/// Counts one delete for as long as it lives.
struct Doom(Doomed, BlockId);

impl Doom {
    fn new(doomed: &Doomed, block: BlockId) -> Self {
        *doomed.lock().entry(block).or_default() += 1;
        Self(doomed.clone(), block)
    }
}

impl Drop for Doom {
    fn drop(&mut self) {
        let mut doomed = self.0.lock();
        if let Some(count) = doomed.remove(&self.1).filter(|count| *count > 1) {
            doomed.insert(self.1, count - 1);
        }
    }
}

impl Queues {
    /// The queues, and the future that works them off.
    pub fn new(
        node: Arc<Node>,
        results: mpsc::Sender<OrderResult>,
    ) -> (Self, impl Future<Output = ()>) {
        let queue = |at_once| {
            let (sender, orders) = mpsc::channel(QUEUE);
            let (node, results) = (node.clone(), results.clone());
            let work = work_off(orders, at_once, move |order| {
                let (node, results) = (node.clone(), results.clone());
                let disk_failure = node.store.directories.next_failure();
                let work = async move {
                    results.send(carry_out(&node, order).await).await.unwrap_or_default()
                };
                (work, disk_failure)
            });
            (sender, work)
        };
        let ((transfers, transferring), (deletes, deleting)) =
            (queue(TRANSFERS_AT_ONCE), queue(DELETES_AT_ONCE));
        (Self { transfers, deletes, doomed: Doomed::default() }, async {
            tokio::join!(transferring, deleting).0
        })
    }

    /// `may_discard` is as the namenode said with the order.
    pub fn push(&self, order: Order, may_discard: bool) {
        let block = order.block.as_ref().and_then(|it| it.id).unwrap_or_default();
        let follows_delete = self.doomed.lock().contains_key(&block);
        let (queue, _doom) = match order.kind() {
            OrderKind::Delete => (&self.deletes, Some(Doom::new(&self.doomed, block))),
            _ => (&self.transfers, None),
        };
        queue.try_send(Queued { order, may_discard, follows_delete, _doom }).ok();
    }
}

/// `begin` gives an order's work, and a sign that it may hang. After that sign the work goes on, but
/// no longer counts against `at_once`.
async fn work_off<T, Work, Sign>(
    mut orders: mpsc::Receiver<T>,
    at_once: usize,
    begin: impl Fn(T) -> (Work, Sign),
) where
    Work: Future<Output = ()>,
    Sign: Future<Output = ()>,
{
    let slots = Arc::new(Semaphore::new(at_once));
    futures_util::stream::poll_fn(move |context| orders.poll_recv(context))
        .then(move |order| slots.clone().acquire_owned().map(|slot| (order, slot)))
        .for_each_concurrent(None, move |(order, slot)| {
            let (work, may_hang) = begin(order);
            async move {
                if let Either::Right(((), work)) = select(pin!(work), pin!(may_hang)).await {
                    drop(slot);
                    work.await;
                }
            }
        })
        .await
}

async fn carry_out(node: &Node, queued: Queued) -> OrderResult {
    let Queued { order, may_discard, follows_delete, _doom } = queued;
    let (kind, generation) = (order.kind(), Generation(order.generation));
    let located = order.block.unwrap_or_default();
    let (block, store) = (located.id.unwrap_or_default(), node.store.clone());
    let content = located.content.clone().filter(BlockContent::is_well_formed);
    let content = content.ok_or_else(|| Error::invalid(block, "the order is malformed"));
    let work = async {
        match kind {
            // If it passed, the namenode might keep this replica and delete the others.
            OrderKind::Verify if follows_delete => {
                Err(Error::unavailable(block, "it is about to be deleted"))
            }
            OrderKind::Verify => {
                let (throttle, discard_before) =
                    (node.throttle.clone(), may_discard.then_some(generation));
                let pace = move |bytes| std::thread::sleep(throttle.delay(bytes, Instant::now()));
                blocking(move || store.verify(block, &content?, discard_before, &pace)).await
            }
            OrderKind::Copy => {
                copy(node, store.claims.take(block, generation).await?, &located, &content?).await
            }
            OrderKind::Delete => {
                let claim = store.claims.take(block, generation).await?;
                blocking(move || store.delete(&claim)).await
            }
        }
    };
    let outcome = match work.await {
        Ok(()) => OrderOutcome::Done,
        Err(error) => {
            tracing::warn!(%block, %error, "cannot {}", kind.as_str_name().to_lowercase());
            match (kind, error.kind()) {
                (OrderKind::Verify, ErrorKind::NotFound) => OrderOutcome::Missing,
                (OrderKind::Verify, ErrorKind::Corrupt) => OrderOutcome::Damaged,
                _ => OrderOutcome::Failed,
            }
        }
    };
    node.traffic.orders(kind, outcome).inc();
    OrderResult {
        kind: order.kind,
        block: Some(block),
        generation: order.generation,
        outcome: outcome.into(),
    }
}

/// Takes the block from the first of its nodes whose bytes match the record.
async fn copy(
    node: &Node,
    claim: Claim,
    block: &LocatedBlock,
    content: &BlockContent,
) -> Result<()> {
    let mut last_error = Error::unavailable("", "no other node has it");
    for source in block.nodes.iter().filter(|source| source.id != node.id.0) {
        match claim.stop.run_until_cancelled(fetch(node, source, block, content)).await {
            Some(Ok(copy)) => {
                let store = node.store.clone();
                return blocking(move || store.install(&claim, copy)).await;
            }
            Some(Err(error)) => last_error = error.about(format!("from datanode {}", source.id)),
            None => return Err(Error::unavailable("", "a later generation took its place")),
        }
    }
    Err(last_error)
}

/// A verified copy in a temporary file.
async fn fetch(
    node: &Node,
    source: &NodeAddress,
    block: &LocatedBlock,
    content: &BlockContent,
) -> Result<IncomingCopy> {
    let BlockContent { length, hash_offset, .. } = *content;
    let silent = |_| Error::unavailable("", "the source stopped sending");
    let mut stream = node.dialer.open_bulk(source, Service::Blocks).await?;
    let request = BlockRequest {
        ticket: block.ticket.clone(),
        action: Some(Action::Copy(ReadBlock { offset: 0, length })),
    };
    tokio::time::timeout(SOURCE_LIMIT, stream.request::<Nothing>(&request))
        .await
        .map_err(silent)??;

    let disk = node.store.choose_disk(length)?;
    let mut copy = blocking(move || IncomingCopy::new(disk, hash_offset)).await?;
    for offset in (0..length).step_by(limits::PACKET_BYTES) {
        let bytes = (length - offset).min(limits::PACKET_BYTES as u64);
        node.throttle.wait(bytes).await;
        let reading = stream.receiver.pieces(bytes as usize);
        let data = tokio::time::timeout(SOURCE_LIMIT, reading).await.map_err(silent)??;
        node.traffic.received_for_repair.inc_by(bytes);
        copy = blocking(move || copy.append(&data).map(|()| copy)).await?;
    }
    if !copy.matches(content) {
        return Err(Error::corrupt("", "its replica fails its checksum"));
    }
    Ok(copy)
}

#[cfg(test)]
mod tests {
    use tokio_util::sync::CancellationToken;

    use super::*;

    #[tokio::test]
    async fn an_order_on_a_hung_disk_gives_up_its_place_once_the_disk_has_failed() {
        let (sender, orders) = mpsc::channel(2);
        let ((begin, mut begun), failed) = (mpsc::unbounded_channel(), CancellationToken::new());
        let mut working = pin!(work_off(orders, 1, |order| {
            begin.send(order).unwrap();
            (std::future::pending(), failed.cancelled())
        }));
        ["hangs", "waits"].into_iter().for_each(|order| sender.try_send(order).unwrap());
        assert!((&mut working).now_or_never().is_none());
        assert_eq!((begun.try_recv(), begun.is_empty()), (Ok("hangs"), true));
        failed.cancel();
        let next = pin!(begun.recv());
        assert!(matches!(select(working, next).await, Either::Right((Some("waits"), _))));
    }

    #[test]
    fn a_verification_knows_of_every_delete_that_it_could_overtake() {
        let ((transfers, mut verifies), (deletes, mut waiting)) =
            (mpsc::channel(4), mpsc::channel(4));
        let queues = Queues { transfers, deletes, doomed: Doomed::default() };
        let push = |kind: OrderKind| {
            queues.push(Order { kind: kind.into(), ..Order::default() }, true);
        };
        push(OrderKind::Delete);
        push(OrderKind::Delete);
        for is_doomed in [true, true, false] {
            push(OrderKind::Verify);
            assert_eq!(verifies.try_recv().unwrap().follows_delete, is_doomed);
            waiting.try_recv().ok();
        }
    }
}
