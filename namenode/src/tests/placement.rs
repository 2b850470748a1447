//! Racks, duties and free space, with datanodes that only keep lists.

use std::collections::{BTreeMap, BTreeSet};

use dfs_protocol::wire::{self, Duty, OrderKind, OrderOutcome};
use dfs_protocol::{BlockId, ErrorKind};

use super::harness::*;

struct Fleet {
    fixture: Fixture,
    nodes: Vec<Caller>,
    /// What each node really holds.
    disks: BTreeMap<u64, BTreeSet<BlockId>>,
    /// The nodes that answer nothing.
    away: Vec<usize>,
    copies: usize,
}

impl Fleet {
    async fn with(racks: &[&'static str], settings: &[&str]) -> Self {
        let fixture = Fixture::start(&[&["dfs.heartbeat.interval=10ms"], settings].concat()).await;
        let mut fleet =
            Self { fixture, nodes: vec![], disks: BTreeMap::new(), away: vec![], copies: 0 };
        for rack in racks {
            fleet.add(rack).await;
        }
        fleet
    }

    async fn add(&mut self, rack: &'static str) {
        let node = Caller { rack, ..self.fixture.join(wire::Role::Datanode).await };
        node.register().await;
        self.disks.insert(node.node, BTreeSet::new());
        self.nodes.push(node);
    }

    async fn write(&mut self, path: &str, replication: u32, blocks: u64) {
        self.fixture.root.write(create(path, replication), blocks * BLOCK).await.unwrap();
        for block in self.fixture.root.blocks(path).await {
            for node in block.nodes {
                self.disks.get_mut(&node.id).unwrap().extend(block.id);
            }
        }
    }

    fn held_by(&self, node: usize) -> usize {
        self.disks[&self.nodes[node].node].len()
    }

    /// The racks of each block's replicas.
    fn racks(&self) -> Vec<Vec<&str>> {
        let mut racks = BTreeMap::<_, Vec<_>>::new();
        for node in &self.nodes {
            self.disks[&node.node]
                .iter()
                .for_each(|id| racks.entry(id).or_default().push(node.rack));
        }
        racks.into_values().collect()
    }

    fn each_block_spans_racks(&self, replicas: usize) -> bool {
        self.racks()
            .iter()
            .all(|racks| racks.len() == replicas && racks.iter().any(|it| *it != racks[0]))
    }

    async fn obey(&mut self) {
        for (_, node) in self.nodes.iter_mut().enumerate().filter(|it| !self.away.contains(&it.0)) {
            let mut results = Vec::new();
            loop {
                node.used = self.disks[&node.node].len() as u64 * BLOCK;
                let orders = node.beat(std::mem::take(&mut results)).await;
                if orders.is_empty() {
                    break;
                }
                for order in orders {
                    let (id, disk) = (
                        order.block.clone().unwrap().id.unwrap(),
                        self.disks.get_mut(&node.node).unwrap(),
                    );
                    match order.kind() {
                        OrderKind::Verify => assert!(disk.contains(&id)),
                        OrderKind::Copy => self.copies += usize::from(disk.insert(id)),
                        OrderKind::Delete => drop(disk.remove(&id)),
                    }
                    assert!(
                        self.disks.values().any(|disk| disk.contains(&id)),
                        "the last copy went"
                    );
                    let (wire::Order { kind, generation, .. }, outcome) =
                        (order, OrderOutcome::Done.into());
                    results.push(wire::OrderResult { kind, block: Some(id), generation, outcome });
                }
            }
        }
    }

    async fn run_until(&mut self, mut condition: impl AsyncFnMut(&Self) -> bool) {
        until(async || {
            self.obey().await;
            condition(self).await
        })
        .await;
    }

    /// Many heartbeats, in which the namenode could give orders that it should not.
    async fn run_on(&mut self) {
        let mut rounds = 0..30;
        self.run_until(async |_| rounds.next().is_none()).await;
    }

    async fn set_duty(&self, node: usize, duty: Duty, lifetime_ms: u64) {
        let node = self.nodes[node].node;
        self.fixture.root.ok(wire::SetDuty { node, duty: duty.into(), lifetime_ms }).await;
    }

    async fn dependents(&self, node: usize) -> u64 {
        self.fixture.root.ok(wire::CountDependents { node: self.nodes[node].node }).await.blocks
    }

    async fn restart_with(&mut self, settings: &[&str]) {
        self.fixture.stop().await;
        settings.iter().for_each(|it| self.fixture.settings.define(it).unwrap());
        self.fixture.resume().await.unwrap();
    }
}

const QUICK_DEATH: [&str; 2] =
    ["dfs.namenode.stale.datanode.interval=1500ms", "dfs.namenode.dead.datanode.interval=0"];

#[tokio::test]
async fn new_and_trimmed_blocks_are_in_two_racks() {
    let mut fleet = Fleet::with(&["a", "a", "a", "a", "b"], &[]).await;
    fleet.write("/f", 3, 20).await;
    assert!(fleet.each_block_spans_racks(3));
    fleet.fixture.root.ok(wire::SetReplication { path: "/f".into(), replication: 2 }).await;
    fleet.run_until(async |fleet| fleet.racks().iter().all(|racks| racks.len() == 2)).await;
    assert!(fleet.each_block_spans_racks(2));
    assert_eq!(fleet.copies, 0);
}

#[tokio::test]
async fn blocks_spread_to_a_second_rack_when_there_is_one() {
    let mut fleet = Fleet::with(&["a", "a", "a"], &[]).await;
    fleet.write("/f", 3, 10).await;
    fleet.write("/single", 1, 1).await;
    fleet.run_on().await;
    fleet.add("b").await;
    fleet
        .run_until(async |fleet| {
            (0..4).map(|it| fleet.held_by(it)).sum::<usize>() == 31 && fleet.held_by(3) == 10
        })
        .await;
    assert_eq!(fleet.copies, 10);
}

#[tokio::test]
async fn a_block_whose_node_died_while_it_was_open_is_copied_once_it_is_closed() {
    let mut fleet = Fleet::with(&["a"; 3], &[]).await;
    let (root, node) = (fleet.fixture.root.clone(), fleet.nodes[0].node);
    // Its repair shows when the death has been dealt with.
    fleet.write("/closed", 2, 3).await;
    let inode = root.ok(wire::Create { preferred_node: node, ..create("/f", 2) }).await.inode;
    let block = root.ok(wire::AddBlock { inode, ..Default::default() }).await;
    block.nodes.iter().for_each(|it| fleet.disks.get_mut(&it.id).unwrap().extend(block.id));
    fleet.away.push(0);
    fleet.restart_with(&QUICK_DEATH).await;
    fleet.run_until(async |fleet| fleet.copies == 2).await;
    fleet.run_on().await;
    root.ok(close(inode, vec![written(&block, BLOCK)], BLOCK)).await;
    fleet.run_until(async |fleet| fleet.copies == 3).await;
}

#[tokio::test]
async fn a_decommission_outlives_its_leader_and_empties_the_node() {
    let mut fleet = Fleet::with(&["a"; 4], &[]).await;
    fleet.write("/only", 1, 8).await;
    fleet.write("/everywhere", 10, 2).await;
    fleet.set_duty(0, Duty::Decommission, 0).await;
    fleet.write("/later", 4, 2).await;
    assert_eq!((fleet.held_by(0), fleet.dependents(0).await), (4, 4));
    fleet.restart_with(&[]).await;
    fleet.run_until(async |fleet| fleet.held_by(0) == 0).await;
    assert_eq!((fleet.copies, fleet.dependents(0).await), (2, 0));
}

#[tokio::test]
async fn a_decommission_waits_while_there_is_nowhere_to_go() {
    let mut fleet = Fleet::with(&["a"; 3], &[]).await;
    fleet.write("/f", 3, 2).await;
    fleet.set_duty(0, Duty::Decommission, 0).await;
    fleet.run_on().await;
    assert_eq!(fleet.dependents(0).await, 2);
    fleet.add("a").await;
    fleet.run_until(async |fleet| fleet.held_by(0) == 0 && fleet.held_by(3) == 2).await;
}

#[tokio::test]
async fn a_node_may_not_go_while_it_has_a_block_of_a_file_that_is_not_closed() {
    let mut fleet = Fleet::with(&["a"; 2], &[]).await;
    let (root, node) = (fleet.fixture.root.clone(), fleet.nodes[0].node);
    let inode = root.ok(wire::Create { preferred_node: node, ..create("/f", 1) }).await.inode;
    let block = root.ok(wire::AddBlock { inode, ..Default::default() }).await;
    fleet.disks.get_mut(&node).unwrap().extend(block.id);
    for duty in [Duty::Maintenance, Duty::Decommission] {
        fleet.set_duty(0, duty, 3_600_000).await;
        assert_eq!(fleet.dependents(0).await, 1);
    }
    assert!(!root.ok(wire::ListNodes {}).await.nodes[0].is_decommissioned());
    root.ok(close(inode, vec![written(&block, BLOCK)], BLOCK)).await;
    fleet.run_until(async |fleet| fleet.dependents(0).await == 0).await;
    assert_eq!(fleet.held_by(1), 1);
}

#[tokio::test]
async fn a_full_node_holds_up_no_decommission_that_can_do_without_it() {
    let mut fleet = Fleet::with(&["a"; 5], &[]).await;
    let filler = (0..CAPACITY / BLOCK).map(|counter| BlockId { epoch: 0, counter });
    fleet.disks.insert(fleet.nodes[4].node, filler.collect());
    fleet.obey().await;
    fleet.write("/everywhere", 10, 1).await;
    assert_eq!(fleet.held_by(0), 1);
    fleet.set_duty(0, Duty::Decommission, 0).await;
    fleet.run_until(async |fleet| fleet.held_by(0) == 0).await;
}

#[tokio::test]
async fn a_node_that_is_gone_for_good_can_be_decommissioned() {
    let mut fleet = Fleet::with(&["a"; 3], &[]).await;
    fleet.write("/f", 2, 3).await;
    fleet.away.push(0);
    fleet.set_duty(0, Duty::Decommission, 0).await;
    fleet.restart_with(&QUICK_DEATH).await;
    fleet.run_until(async |fleet| fleet.dependents(0).await == 0).await;
    assert_eq!((fleet.held_by(1), fleet.held_by(2)), (3, 3));
}

#[tokio::test]
async fn maintenance_moves_only_the_only_copies_until_it_ends() {
    let mut fleet = Fleet::with(&["a"; 3], &[]).await;
    fleet.write("/only", 1, 3).await;
    fleet.write("/twice", 2, 3).await;
    assert_eq!(fleet.dependents(0).await, 1);
    fleet.set_duty(0, Duty::Maintenance, 3_600_000).await;
    fleet.run_until(async |fleet| fleet.dependents(0).await == 0).await;
    fleet.away.push(0);
    fleet.restart_with(&QUICK_DEATH).await;
    let began = std::time::Instant::now();
    fleet.run_until(async |_| began.elapsed().as_secs() >= 2).await;
    fleet.run_on().await;
    assert_eq!(fleet.copies, 1);
    fleet.set_duty(0, Duty::Maintenance, 1).await;
    fleet.run_until(async |fleet| fleet.copies == 3).await;
}

#[tokio::test]
async fn an_empty_node_is_filled_to_within_the_threshold_without_losing_a_rack() {
    // One block at a time, so that the giver is seen to go on below the mean.
    let mut fleet = Fleet::with(&["a", "b"], &["dfs.namenode.balance.bytes.per.second=6m"]).await;
    fleet.write("/f", 2, 60).await;
    fleet.add("a").await;
    let slack = (CAPACITY / BLOCK / 10) as usize + 1;
    fleet
        .run_until(async |fleet| {
            fleet.held_by(0) + fleet.held_by(2) == 60
                && fleet.held_by(0) <= fleet.held_by(2) + slack
        })
        .await;
    fleet.run_on().await;
    assert!(fleet.each_block_spans_racks(2));
    assert_eq!(fleet.held_by(1), 60);
}

#[tokio::test]
async fn a_node_may_move_only_once_it_is_silent_where_it_was() {
    let fleet = Fleet::with(&["a"], &["dfs.heartbeat.interval=1h"]).await;
    let node = &fleet.nodes[0];
    let elsewhere = wire::Register { address: "127.0.0.1:9".into(), ..node.registration() };
    assert_eq!(node.refused(elsewhere.clone()).await, ErrorKind::Unavailable);
    let from = |request: &wire::Register| wire::Heartbeat {
        address: request.address.clone(),
        ..Default::default()
    };
    assert_eq!(node.refused(from(&elsewhere)).await, ErrorKind::NotFound);
    node.ok(wire::Heartbeat { is_stopping: true, ..from(&node.registration()) }).await;
    node.ok(elsewhere).await;
    assert_eq!(node.refused(from(&node.registration())).await, ErrorKind::NotFound);
}
