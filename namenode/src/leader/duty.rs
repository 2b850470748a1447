//! Takes datanodes out of service, for a while or for good. Repair does the copying.

use std::sync::Arc;
use std::time::Instant;

use dfs_protocol::wire::{Dependents, Duty, SetDuty};
use dfs_protocol::{Error, ErrorKind, NodeId, Result, now_ms};

use super::Leader;
use crate::namenode::blocking;
use crate::state::{BlockSweep, Chore, Datanode, Tour};

/// Heartbeats between looks at the nodes that are out of service.
const REVIEW_PERIOD: u32 = 5;

fn is_maintenance_over(tour: &Tour) -> bool {
    tour.duty() == Duty::Maintenance && tour.until_ms <= now_ms()
}

impl Leader {
    fn record_of(&self, node: NodeId) -> Result<Datanode> {
        let absent =
            || Error::new(ErrorKind::NotFound, format!("datanode {node}"), "no such datanode");
        self.parts.storage.read().datanode(node)?.ok_or_else(absent)
    }

    pub async fn set_duty(&self, request: SetDuty) -> Result<()> {
        let _turn = self.registering.lock().await;
        self.record_of(NodeId(request.node))?;
        self.record_duty(request).await
    }

    /// An operator may have given the node another duty since it was last looked at.
    async fn end_maintenance_if_over(&self, node: NodeId) -> Result<()> {
        let _turn = self.registering.lock().await;
        if !is_maintenance_over(&self.record_of(node)?.tour) {
            return Ok(());
        }
        self.record_duty(SetDuty { node: node.0, ..SetDuty::default() }).await
    }

    /// The caller holds `registering`.
    async fn record_duty(&self, request: SetDuty) -> Result<()> {
        let (node, duty) = (NodeId(request.node), request.duty());
        let until_ms = match duty {
            Duty::Maintenance => now_ms().saturating_add(request.lifetime_ms),
            _ => 0,
        };
        self.do_chore(Chore::SetTour(Tour { node: node.0, duty: duty.into(), until_ms })).await?;
        tracing::info!(%node, ?duty, "a datanode has a new duty");
        self.roster.lock().set_duty(node, duty);
        let mut inbox = self.inbox.lock();
        inbox.sweep(&BlockSweep::of_node(node));
        inbox.sweep_by(Instant::now());
        Ok(())
    }

    /// Ends maintenances that are over, and looks again at what the other nodes that are out of
    /// service still have: writers may have closed blocks there, and copies may have failed.
    pub(super) async fn keep_reviewing_duties(&self) -> Result<()> {
        loop {
            tokio::time::sleep(REVIEW_PERIOD * self.parts.config.heartbeat).await;
            let nodes = self.parts.storage.read().datanodes()?;
            let is_sweeping = self.inbox.lock().is_sweeping();
            for (id, Datanode { tour, replicas, .. }) in nodes {
                match tour.duty() {
                    Duty::InService => {}
                    _ if is_maintenance_over(&tour) => self.end_maintenance_if_over(id).await?,
                    _ if replicas == 0 || is_sweeping => {}
                    _ => self.inbox.lock().sweep(&BlockSweep::of_node(id)),
                }
            }
        }
    }

    /// For a decommission, every block that the node has. Otherwise those that could not be read
    /// without it and the other nodes that are out of service, now or once they are published.
    pub async fn count_dependents(self: Arc<Self>, node: NodeId) -> Result<Dependents> {
        let record = self.record_of(node)?;
        let count = move || match record.tour.duty() {
            Duty::Decommission => self.count_held(node),
            _ => self.count_unserved(node),
        };
        Ok(Dependents { blocks: blocking(count).await? })
    }

    fn count_held(&self, node: NodeId) -> Result<u64> {
        // A block with no good replica may have its last copy here, damaged or on a disk that is away.
        let mut doubtful = 0;
        if self.record_of(node)?.replicas == 0 {
            let lacks_a_disk = !self.roster.lock().usage(node).failed_directories.is_empty();
            self.visit_blocks(BlockSweep::unsettled(), |_, block| {
                let may_be_here = lacks_a_disk || block.strays.contains(&node.0);
                doubtful += u64::from(block.nodes.is_empty() && may_be_here);
            })?;
        }
        // Read last, since a doubtful replica may be verified meanwhile.
        let state = self.parts.storage.read();
        Ok(doubtful + self.status_of(&state, state.known_datanode(node)?)?.blocks_held())
    }

    pub(super) fn count_unserved(&self, node: NodeId) -> Result<u64> {
        let others: Vec<_> =
            self.roster.lock().serving(Instant::now()).filter(|id| *id != node).collect();
        let is_unserved =
            |nodes: &[u64]| !nodes.iter().any(|id| others.binary_search(&NodeId(*id)).is_ok());
        let chains = self.parts.storage.read().unpublished_chains(node)?;
        let mut blocks = chains.iter().filter(|chain| is_unserved(chain)).count() as u64;
        self.visit_blocks(BlockSweep::of_node(node), |_, block| {
            blocks += u64::from(is_unserved(&block.nodes));
        })?;
        Ok(blocks)
    }
}
