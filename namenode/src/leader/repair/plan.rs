//! Decides the next step for one block, from its record and what has been learnt about it.

use std::collections::BTreeMap;
use std::time::Instant;

use dfs_protocol::NodeId;
use dfs_protocol::wire::{Duty, OrderOutcome};

use crate::leader::roster::{Health, Roster, Wish};
use crate::state::Block;

/// What is known beyond a block's record, since a writer last opened it.
#[derive(Default)]
pub struct Findings {
    /// Nodes whose replica someone doubts.
    pub suspects: Vec<u64>,
    /// The result of the last order to each node.
    pub outcomes: BTreeMap<u64, OrderOutcome>,
    /// Present if the job is to even out free space.
    pub transfer: Option<Transfer>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Transfer {
    pub from: NodeId,
    pub to: NodeId,
}

impl Findings {
    pub fn with(&self, wanted: OrderOutcome) -> Vec<u64> {
        self.outcomes.iter().filter(|(_, it)| **it == wanted).map(|(node, _)| *node).collect()
    }
}

#[derive(Debug, PartialEq)]
pub enum Step {
    Verify(Vec<u64>),
    Copy(Vec<u64>),
    /// Enough other replicas have just been verified.
    Delete(Vec<u64>),
    /// Nothing can be done now, though it may be possible later with the same nodes.
    Retry,
    /// Nothing is needed, or nothing is possible until a node comes or goes.
    Rest,
}

pub fn next_step(block: &Block, findings: &Findings, roster: &mut Roster, now: Instant) -> Step {
    let failed = findings.with(OrderOutcome::Failed);
    let case = Case { block, findings, failed: &failed, roster, now };
    let suspects: Vec<_> =
        block.nodes.iter().copied().filter(|it| findings.suspects.contains(it)).collect();
    if let Some(step) = case.verify(&suspects) {
        return step;
    }
    let holders = case.holders();
    let count = case.copies_needed(&holders);
    if count > holders.len() {
        // A stray may be whole. And if a copy failed, its source may be at fault.
        let sources = if failed.is_empty() { &[] } else { &block.nodes[..] };
        if let Some(step) = case.verify(&block.strays).or_else(|| case.verify(sources)) {
            return step;
        }
        if case.live(&block.nodes).is_empty() {
            return case.stuck();
        }
        let otherwise = case.trim(&holders);
        let wish = Wish {
            count,
            bytes: block.length(),
            holders: &holders,
            avoid: &failed,
            ..Wish::default()
        };
        return match roster.place(&wish, now) {
            placed if !placed.nodes.is_empty() => Step::Copy(placed.nodes),
            placed if placed.all_full && otherwise == Step::Rest => Step::Retry,
            _ => otherwise,
        };
    }
    match findings.transfer.map(|transfer| transfer.to.0) {
        Some(to) if !findings.outcomes.contains_key(&to) && !block.nodes.contains(&to) => {
            Step::Copy(vec![to])
        }
        _ => case.trim(&holders),
    }
}

struct Case<'a> {
    block: &'a Block,
    findings: &'a Findings,
    /// The nodes that could not carry out their last order.
    failed: &'a [u64],
    roster: &'a Roster,
    now: Instant,
}

impl Case<'_> {
    fn live(&self, nodes: &[u64]) -> Vec<u64> {
        let is_live = |node: &u64| self.roster.health(NodeId(*node), self.now) == Health::Live;
        nodes.iter().copied().filter(is_live).collect()
    }

    fn duty(&self, node: u64) -> Duty {
        self.roster.duty(NodeId(node))
    }

    /// Has those of `nodes` verified that have not been yet.
    fn verify(&self, nodes: &[u64]) -> Option<Step> {
        let mut nodes = self.live(nodes);
        nodes.retain(|node| !self.findings.outcomes.contains_key(node));
        (!nodes.is_empty()).then_some(Step::Verify(nodes))
    }

    fn stuck(&self) -> Step {
        if self.failed.is_empty() { Step::Rest } else { Step::Retry }
    }

    /// The nodes whose replicas count towards the replication.
    fn holders(&self) -> Vec<u64> {
        let counts = |node: &u64| match self.duty(*node) {
            Duty::InService => self.roster.health(NodeId(*node), self.now) != Health::Dead,
            Duty::Maintenance => true,
            Duty::Decommission => false,
        };
        self.block.nodes.iter().copied().filter(counts).collect()
    }

    /// One more than there are, if they are all in maintenance or needlessly all in one rack.
    fn copies_needed(&self, holders: &[u64]) -> usize {
        let (wanted, ids) =
            (self.block.replication as usize, || holders.iter().copied().map(NodeId));
        let could_take_it = |id: &NodeId| {
            self.roster.has_room(*id, self.block.length()) && !self.failed.contains(&id.0)
        };
        let lacks_a_rack = wanted > 1
            && self.roster.has_racks()
            && !self.roster.spans_racks(ids())
            && self
                .roster
                .spans_racks(ids().chain(self.roster.serving(self.now).filter(could_take_it)));
        let is_unattended = holders.iter().all(|node| self.duty(*node) == Duty::Maintenance);
        wanted.max(holders.len() + usize::from(lacks_a_rack || is_unattended))
    }

    /// Chooses the replicas to keep, has them verified, and only then lets the others go.
    fn trim(&self, holders: &[u64]) -> Step {
        let Self { block, findings, roster, .. } = self;
        let wanted = block.replication as usize;
        let sound = self.live(holders).into_iter().filter(|node| !self.failed.contains(node));
        let mut kept: Vec<_> = sound.map(NodeId).collect();
        kept.sort_by_key(|id| {
            (
                roster.duty(*id) != Duty::InService,
                findings.transfer.is_some_and(|transfer| transfer.from == *id),
                !findings.outcomes.contains_key(&id.0),
                !roster.usage(*id).available,
            )
        });
        roster.keep_best(&mut kept, 0, wanted);
        // The copy in a second rack may be on a node that is away for now.
        let awaits_a_rack = wanted > 1
            && !roster.spans_racks(kept.iter().copied())
            && roster.spans_racks(holders.iter().copied().map(NodeId));
        let kept: Vec<_> = kept.iter().map(|id| id.0).collect();
        let mut surplus = [&block.nodes[..], &block.strays].concat();
        surplus.retain(|node| match self.duty(*node) {
            Duty::Decommission => kept.len() >= block.enough_to_decommission(),
            _ if kept.len() < wanted || kept.contains(node) || self.live(&[*node]).is_empty() => {
                false
            }
            _ => !(awaits_a_rack && holders.contains(node)),
        });
        if surplus.is_empty() {
            return self.stuck();
        }
        self.verify(&kept).unwrap_or(Step::Delete(surplus))
    }
}
