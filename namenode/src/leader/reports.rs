//! What datanodes tell the leader: that they are there, and which replicas they have.
//!
//! A report never changes which replicas count. It only leads to a verification, or to the deletion
//! of a replica whose block this history issued and has since dropped.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Instant;

use dfs_protocol::wire::{
    BlockReport, Heartbeat, LocatedBlock, NodeAddress, NodeStatus, Nodes, OrderKind, Orders,
    Register, Registered, ReportedReplica,
};
use dfs_protocol::{BlockId, Error, ErrorKind, Generation, NodeId, Result};

use super::Leader;
use super::roster::Health;
use crate::namenode::blocking;
use crate::state::{Amendment, BlockSweep, Chore, State};

/// Replicas looked up in one hold of the state.
const STEP: usize = 256;
const REPLICAS_PER_NODE: usize = 1 << 25;
const ADDRESS_BYTES: usize = 300;

/// A report whose last page is yet to come.
pub struct Report {
    /// A block opened after this may rightly be absent.
    began: Generation,
    seen: Vec<BlockId>,
    /// Replicas of blocks that this history never issued.
    foreign: u64,
}

impl Leader {
    pub async fn register(
        &self,
        node: NodeId,
        host: IpAddr,
        request: Register,
    ) -> Result<Registered> {
        let address = match request.address.parse::<SocketAddr>() {
            Ok(given) if given.ip().is_unspecified() => {
                SocketAddr::new(host, given.port()).to_string()
            }
            _ => request.address,
        };
        let has_port =
            address.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
        if !has_port || address.len() > ADDRESS_BYTES {
            return Err(Error::invalid("", "a datanode's address is HOST:PORT"));
        }
        self.check_history(node, request.seen).await?;
        let recorded = self.parts.storage.read().datanode(node)?;
        if recorded.is_none_or(|recorded| recorded.address != address) {
            self.do_chore(Chore::SetAddress(NodeAddress { id: node.0, address: address.clone() }))
                .await?;
        }
        tracing::info!(%node, %address, "a datanode has registered");
        self.roster.lock().register(node, host, request.usage.unwrap_or_default(), Instant::now());
        self.inbox.lock().sweep_by(Instant::now());
        self.arrivals.notify_waiters();
        Ok(Registered { ticket_key: self.parts.storage.read().cluster.ticket_key.clone(), address })
    }

    pub async fn heartbeat(&self, node: NodeId, request: Heartbeat) -> Result<Orders> {
        let before =
            self.roster.lock().hear(node, request.usage.unwrap_or_default(), Instant::now());
        let unknown = || Error::new(ErrorKind::NotFound, "", "this datanode must register");
        if before.ok_or_else(unknown)? != Health::Live {
            self.inbox.lock().sweep_by(Instant::now());
        }
        self.take_results(node, &request.results).await?;
        let state = self.parts.storage.read();
        let mut orders = self.roster.lock().take_orders(node, Instant::now());
        if state.is_braked()? {
            // They count as lost, and so are given again.
            orders.retain(|order| order.kind() != OrderKind::Delete);
        }
        Ok(Orders { orders, position: Some(state.position()?) })
    }

    pub fn list_nodes(&self, state: &State) -> Result<Nodes> {
        let recorded = state.datanodes()?;
        let (roster, now) = (self.roster.lock(), Instant::now());
        let nodes = recorded.into_iter().map(|(id, record)| NodeStatus {
            node: Some(NodeAddress { id: id.0, address: record.address }),
            live: roster.health(id, now) == Health::Live,
            usage: Some(roster.usage(id)),
            used: record.used,
            replicas: record.replicas,
        });
        Ok(Nodes { nodes: nodes.collect() })
    }

    pub fn put_live_nodes_first(&self, blocks: &mut [LocatedBlock]) {
        let (roster, now) = (self.roster.lock(), Instant::now());
        blocks
            .iter_mut()
            .for_each(|it| it.nodes.sort_by_key(|node| roster.health(NodeId(node.id), now)));
    }

    pub async fn take_report(self: Arc<Self>, node: NodeId, page: BlockReport) -> Result<()> {
        let began = self.parts.storage.read().order_generation();
        let earlier = self.reports.lock().remove(&node);
        let report =
            if page.first { Some(Report { began, seen: vec![], foreign: 0 }) } else { earlier };
        let mut report = report
            .filter(|report| {
                report.seen.len() < REPLICAS_PER_NODE
                    && self.roster.lock().health(node, Instant::now()) == Health::Live
            })
            .ok_or_else(|| Error::unavailable("", "the block report must start again"))?;
        let leader = self.clone();
        let found = blocking(move || {
            let mut found = Vec::new();
            for replicas in page.replicas.chunks(STEP) {
                let state = leader.parts.storage.read();
                for replica in replicas {
                    found.extend(leader.reconcile(&state, node, replica, &mut report)?);
                }
            }
            if page.last {
                leader.finish_report(node, report)?;
            } else {
                leader.reports.lock().insert(node, report);
            }
            Ok(found)
        });
        self.do_chores(found.await?).await
    }

    fn reconcile(
        &self,
        state: &State,
        node: NodeId,
        replica: &ReportedReplica,
        report: &mut Report,
    ) -> Result<Option<Chore>> {
        let id = replica.block.unwrap_or_default();
        report.seen.push(id);
        match state.block(id)? {
            None if state.has_issued(id)? => {
                self.roster.lock().order_delete(node, id, state.order_generation(), Instant::now())
            }
            None => report.foreign += 1,
            Some(block) if block.draft.is_some() || block.strays.contains(&node.0) => {}
            Some(block) if block.nodes.contains(&node.0) => {
                if replica.length < block.length() {
                    self.inbox.lock().examine(id, Some(node));
                }
            }
            Some(_) if self.roster.lock().is_deleting(node, id) => {}
            Some(block) => {
                let (generation, found) = (block.generation, vec![node.0]);
                return Ok(Some(Chore::Amend(Amendment {
                    block: id,
                    generation,
                    found,
                    ..Amendment::default()
                })));
            }
        }
        Ok(None)
    }

    /// Doubts each recorded replica that the report lacks.
    fn finish_report(&self, node: NodeId, mut report: Report) -> Result<()> {
        if report.foreign > 0 {
            tracing::warn!(%node, replicas = report.foreign, "keeping replicas of blocks that this namenode never issued");
        }
        report.seen.sort_unstable();
        let mut sweep = BlockSweep::of_node(node);
        loop {
            let state = self.parts.storage.read();
            let page = sweep.next_page(&state)?;
            if page.is_empty() {
                return Ok(());
            }
            for id in page.into_iter().filter(|id| report.seen.binary_search(id).is_err()) {
                if state.block(id)?.is_some_and(|block| block.generation < report.began.0) {
                    self.inbox.lock().examine(id, Some(node));
                }
            }
        }
    }
}
