//! Decides the next step for one block, from its record and what has been learnt about it.

use std::collections::BTreeMap;
use std::time::Instant;

use dfs_protocol::NodeId;
use dfs_protocol::wire::OrderOutcome;

use crate::leader::roster::{Health, Roster, Wish};
use crate::state::Block;

/// What is known beyond a block's record, since a writer last opened it.
#[derive(Default)]
pub struct Findings {
    /// Nodes whose replica someone doubts.
    pub suspects: Vec<u64>,
    /// The result of the last order to each node.
    pub outcomes: BTreeMap<u64, OrderOutcome>,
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
    let health = |node: &u64| roster.health(NodeId(*node), now);
    let live = |nodes: &[u64]| -> Vec<u64> {
        nodes.iter().copied().filter(|it| health(it) == Health::Live).collect()
    };
    let unchecked = |nodes: &[u64]| {
        let mut nodes = live(nodes);
        nodes.retain(|node| !findings.outcomes.contains_key(node));
        (!nodes.is_empty()).then_some(Step::Verify(nodes))
    };
    let suspects: Vec<_> =
        block.nodes.iter().copied().filter(|it| findings.suspects.contains(it)).collect();
    if let Some(step) = unchecked(&suspects) {
        return step;
    }
    let (wanted, failed) = (block.replication as usize, findings.with(OrderOutcome::Failed));
    let stuck = if failed.is_empty() { Step::Rest } else { Step::Retry };
    let mut holders = block.nodes.clone();
    holders.retain(|node| health(node) != Health::Dead);
    if holders.len() < wanted {
        // A stray may be whole. And if a copy failed, its source may be at fault.
        let sources = if failed.is_empty() { &[] } else { &holders[..] };
        if let Some(step) = unchecked(&block.strays).or_else(|| unchecked(sources)) {
            return step;
        }
        if live(&holders).is_empty() {
            return stuck;
        }
        let wish = Wish {
            count: wanted,
            bytes: block.length(),
            holders: &holders,
            avoid: &failed,
            ..Wish::default()
        };
        return match roster.place(&wish, now) {
            placed if !placed.nodes.is_empty() => Step::Copy(placed.nodes),
            placed if placed.all_full => Step::Retry,
            _ => stuck,
        };
    }
    let mut kept = live(&holders);
    kept.retain(|node| !failed.contains(node));
    kept.sort_by_key(|node| {
        (!findings.outcomes.contains_key(node), !roster.usage(NodeId(*node)).available)
    });
    kept.truncate(wanted);
    let mut surplus = live(&[&block.nodes[..], &block.strays].concat());
    surplus.retain(|node| !kept.contains(node));
    if kept.len() < wanted || surplus.is_empty() {
        return stuck;
    }
    unchecked(&kept).unwrap_or(Step::Delete(surplus))
}
