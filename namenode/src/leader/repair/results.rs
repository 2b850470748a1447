//! Takes in what datanodes have done. The heartbeats that wait together share one commit, so none
//! queues behind a commit for each of the others.

use dfs_protocol::wire::{OrderKind, OrderResult};
use dfs_protocol::{Generation, NodeId, Result};
use tokio::sync::{mpsc, oneshot};

use super::ROUND_BLOCKS;
use crate::leader::Leader;

/// The results of one heartbeat, which waits.
pub struct Delivery {
    node: NodeId,
    results: Vec<OrderResult>,
    taken: oneshot::Sender<()>,
}

impl Leader {
    /// Takes what a heartbeat brought, and queues the orders that follow from it.
    pub async fn take_results(&self, node: NodeId, results: Vec<OrderResult>) -> Result<()> {
        let (deletes, results): (Vec<_>, Vec<_>) =
            results.into_iter().partition(|it| it.kind() == OrderKind::Delete);
        for OrderResult { block, generation, .. } in deletes {
            self.roster.lock().end_delete(node, block.unwrap_or_default(), Generation(generation));
        }
        if results.is_empty() && !self.is_repair_behind() {
            return Ok(());
        }
        let (taken, done) = oneshot::channel();
        self.deliveries.send(Delivery { node, results, taken }).ok();
        done.await.map_err(|_| self.parts.group.not_leader())
    }

    pub(in crate::leader) async fn keep_taking_results(
        &self,
        mut queue: mpsc::UnboundedReceiver<Delivery>,
    ) -> Result<()> {
        let mut deliveries = Vec::new();
        while queue.recv_many(&mut deliveries, usize::MAX).await > 0 {
            let (mut repair, mut ready) = (self.repair.lock().await, Vec::new());
            for Delivery { node, results, .. } in &deliveries {
                for result in results {
                    let block = result.block.unwrap_or_default();
                    if repair.jobs.get_mut(&block).is_some_and(|it| it.take_result(*node, result)) {
                        ready.push(block);
                    }
                }
            }
            // A round may be spent on finding blocks, and the next one on starting their jobs.
            let rounds = 2 * (1 + ready.len() / ROUND_BLOCKS);
            self.advance_all(&mut repair, ready).await?;
            for _ in 0..rounds {
                if !self.admit(&mut repair)? {
                    break;
                }
                tokio::task::yield_now().await;
            }
            deliveries.drain(..).for_each(|delivery| delivery.taken.send(()).unwrap_or(()));
        }
        Ok(())
    }
}
