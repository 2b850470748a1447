//! Has every node do a checkup, for `dfs doctor`. Datanodes and gateways get their orders when they
//! next call, so one whose own port is blocked can still say what it sees.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use dfs_monitor::checkup::{TIME_LIMIT, clock_ahead_ms};
use dfs_protocol::wire::{
    Checkup, CheckupOrder, Duty, Examination, ExaminedNode, NamenodeStatus, NodeAddress,
    ReportCheckup,
};
use dfs_protocol::{NodeId, Result, now_ms};
use futures_util::future::join_all;
use parking_lot::Mutex;

use super::Leader;

/// How many datanodes each node probes, so that the work grows with the nodes and not their pairs.
const PROBED_DATANODES: usize = 8;
/// The bounds on the wait for a node's next call. A gateway calls every two seconds.
const CALL_WAIT: (Duration, Duration) = (Duration::from_secs(3), Duration::from_secs(10));
const POLL: Duration = Duration::from_millis(20);

#[derive(Default)]
pub struct Checkups {
    /// Held for a whole round.
    turn: tokio::sync::Mutex<()>,
    round: Mutex<Round>,
}

#[derive(Default)]
struct Round {
    id: u64,
    unsent: HashMap<NodeId, CheckupOrder>,
    /// When each order that is being carried out was sent.
    sent_ms: HashMap<NodeId, u64>,
    /// Each with how far its node's clock is ahead.
    reported: HashMap<NodeId, (Checkup, i64)>,
}

impl Checkups {
    pub fn take_order(&self, node: NodeId) -> Option<CheckupOrder> {
        let mut round = self.round.lock();
        let order = round.unsent.remove(&node)?;
        round.sent_ms.insert(node, now_ms());
        Some(order)
    }

    pub fn hear(&self, node: NodeId, report: ReportCheckup) {
        let mut round = self.round.lock();
        if report.id == round.id
            && let Some(checkup) = report.checkup
            && let Some(sent_ms) = round.sent_ms.remove(&node)
        {
            let ahead_ms = clock_ahead_ms(&checkup, sent_ms, now_ms());
            round.reported.insert(node, (checkup, ahead_ms));
        }
    }

    /// Ends the round once all have reported, or have had their time.
    async fn collect(&self, call_wait: Duration) -> HashMap<NodeId, (Checkup, i64)> {
        let began = Instant::now();
        loop {
            tokio::time::sleep(POLL).await;
            let (mut round, waited) = (self.round.lock(), began.elapsed());
            let all_have_orders = round.unsent.is_empty() || waited > call_wait;
            if (all_have_orders && round.sent_ms.is_empty()) || waited > call_wait + TIME_LIMIT {
                return std::mem::take(&mut *round).reported;
            }
        }
    }
}

impl Leader {
    pub async fn examine_cluster(self: Arc<Self>) -> Result<Examination> {
        let _turn = self.checkups.turn.lock().await;
        let datanodes = self.list_nodes(&self.parts.storage.read())?.nodes;
        let gateways = self.gateways.lock().addresses(Instant::now());
        let members = self.parts.group.members();
        let addressed = members.iter().filter(|member| !member.address.is_empty());
        let namenodes: Vec<_> = addressed.map(address_of).collect();
        let mut ring: Vec<_> =
            datanodes.iter().filter(|it| it.live).filter_map(|it| it.node.clone()).collect();
        // Each round tries other pairs.
        fastrand::shuffle(&mut ring);
        let id = fastrand::u64(1..);
        let order = |(place, node): (usize, &NodeAddress)| {
            let datanodes = probed_by(node, place, &ring);
            (NodeId(node.id), CheckupOrder { id, namenodes: namenodes.clone(), datanodes })
        };
        let unsent = ring.iter().chain(&gateways).enumerate().map(order).collect();
        *self.checkups.round.lock() = Round { id, unsent, ..Round::default() };

        let call_wait = (2 * self.parts.config.heartbeat).clamp(CALL_WAIT.0, CALL_WAIT.1);
        let (mut reported, namenodes) = tokio::join!(
            self.checkups.collect(call_wait),
            join_all(members.iter().map(|member| self.examine_namenode(member, &namenodes)))
        );
        let mut examined = |node: NodeAddress| {
            let (checkup, ahead_ms) = reported.remove(&NodeId(node.id)).unzip();
            let clock_ahead_ms = ahead_ms.unwrap_or(0);
            ExaminedNode { node: Some(node), checkup, clock_ahead_ms, ..ExaminedNode::default() }
        };
        let gateways = gateways.into_iter().map(&mut examined).collect();
        let datanodes = datanodes.into_iter().map(|status| ExaminedNode {
            may_be_away: status.duty() == Duty::Maintenance || status.is_decommissioned(),
            name: status.name,
            ..examined(status.node.unwrap_or_default())
        });
        Ok(Examination { namenodes, datanodes: datanodes.collect(), gateways })
    }

    async fn examine_namenode(&self, member: &NamenodeStatus, all: &[NodeAddress]) -> ExaminedNode {
        let others = all.iter().filter(|other| other.id != member.id).cloned().collect();
        let (order, asked_ms) = (CheckupOrder { namenodes: others, ..<_>::default() }, now_ms());
        let checkup = self.parts.group.examine(member, order).await.ok();
        ExaminedNode {
            node: Some(address_of(member)),
            clock_ahead_ms: checkup.as_ref().map_or(0, |it| clock_ahead_ms(it, asked_ms, now_ms())),
            checkup,
            ..ExaminedNode::default()
        }
    }
}

fn address_of(member: &NamenodeStatus) -> NodeAddress {
    NodeAddress { id: member.id, address: member.address.clone() }
}

/// The datanodes that follow `place` in the ring, so that each is probed as often as it probes.
fn probed_by(node: &NodeAddress, place: usize, ring: &[NodeAddress]) -> Vec<NodeAddress> {
    let following = (1..=ring.len()).map(|step| &ring[(place + step) % ring.len()]);
    following.filter(|other| other.id != node.id).take(PROBED_DATANODES).cloned().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_small_cluster_probes_every_pair_and_a_large_one_every_node() {
        for (nodes, each) in [(1, 0), (2, 1), (9, 8), (1000, 8)] {
            let ring: Vec<_> = (0..nodes).map(|id| NodeAddress { id, ..<_>::default() }).collect();
            let mut probes = vec![0; ring.len()];
            for (place, node) in ring.iter().enumerate() {
                probed_by(node, place, &ring).iter().for_each(|it| probes[it.id as usize] += 1);
            }
            assert!(probes.iter().all(|count| *count == each), "{nodes} nodes");
        }
    }
}
