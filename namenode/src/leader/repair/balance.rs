//! Evens out free space, when repair has nothing to do, by moving blocks from the fullest nodes to the
//! emptiest. A move is a repair job: it copies, verifies what is kept, and only then deletes.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use dfs_protocol::{NodeId, Result};

use super::Repair;
use super::plan::{Findings, Transfer};
use crate::leader::Leader;
use crate::leader::roster::{Health, Roster};
use crate::leader::scrub::LEAST_BYTES;
use crate::state::{Block, BlockSweep};

/// A node that is being relieved.
struct Source {
    sweep: BlockSweep,
    /// Bytes that may move now; below zero after a large block.
    allowance: f64,
}

/// How full each node in service will be, once the moves that were just planned are made.
#[derive(Default)]
struct Levels {
    by_node: BTreeMap<NodeId, f64>,
    /// The bits of numbers that are not negative sort as the numbers do.
    emptiest_first: BTreeSet<(u64, NodeId)>,
}

impl Levels {
    fn of(roster: &Roster, now: Instant) -> Self {
        let mut levels = Self::default();
        roster.serving(now).for_each(|id| levels.add(id, roster.fullness(id)));
        levels
    }

    fn add(&mut self, id: NodeId, share: f64) {
        let level = self.by_node.entry(id).or_default();
        self.emptiest_first.remove(&(level.to_bits(), id));
        *level = (*level + share).max(0.0);
        self.emptiest_first.insert((level.to_bits(), id));
    }

    /// Those that are fuller than some node by more than the threshold. Even one below the mean may
    /// have to give, if racks keep the fullest from doing so.
    fn too_full(&self, threshold: f64) -> BTreeSet<NodeId> {
        let lowest = self.by_node.values().copied().fold(1.0, f64::min);
        let fuller = self.by_node.iter().filter(|(_, it)| **it > lowest + threshold);
        fuller.map(|(id, _)| *id).collect()
    }

    /// Finds the emptiest node that the block can move to, without losing a rack or making that
    /// node the fuller of the two.
    fn plan(
        &mut self,
        roster: &Roster,
        block: &Block,
        from: NodeId,
        threshold: f64,
    ) -> Option<Transfer> {
        let share = |id: NodeId| block.length() as f64 / roster.usage(id).capacity.max(1) as f64;
        let holders = || block.nodes.iter().copied().map(NodeId);
        let suits = |&(gap, to): &(f64, NodeId)| {
            let after = holders().filter(|id| *id != from).chain([to]);
            gap > share(from) + share(to)
                && !block.nodes.contains(&to.0)
                && (roster.spans_racks(after) || !roster.spans_racks(holders()))
        };
        let own = self.by_node[&from];
        let gaps = self.emptiest_first.iter().map(|&(level, id)| (own - f64::from_bits(level), id));
        let (_, to) = gaps.take_while(|(gap, _)| *gap > threshold).find(suits)?;
        self.add(from, -share(from));
        self.add(to, share(to));
        Some(Transfer { from, to })
    }
}

impl Leader {
    pub(in crate::leader) async fn keep_balancing(&self) -> Result<()> {
        let config = &self.parts.config;
        if config.balance_rate == 0 {
            return Ok(());
        }
        let mut sources = BTreeMap::new();
        loop {
            tokio::time::sleep(config.heartbeat).await;
            let mut levels = Levels::of(&self.roster.lock(), Instant::now());
            let too_full = levels.too_full(config.balance_threshold);
            sources.retain(|node, _| too_full.contains(node));
            let relieving: BTreeSet<_> = {
                let repair = self.repair.lock().await;
                repair.jobs.values().filter_map(|job| Some(job.findings.transfer?.from)).collect()
            };
            for &node in too_full.difference(&relieving) {
                tokio::task::yield_now().await;
                let mut repair = self.repair.lock().await;
                if self.is_repair_behind() || self.parts.storage.read().is_braked()? {
                    break;
                }
                let fresh = || Source { sweep: BlockSweep::of_node(node), allowance: 0.0 };
                let source = sources.entry(node).or_insert_with(fresh);
                self.relieve(&mut repair, &mut levels, node, source)?;
            }
        }
    }

    /// Starts one heartbeat's worth of moves.
    fn relieve(
        &self,
        repair: &mut Repair,
        levels: &mut Levels,
        from: NodeId,
        source: &mut Source,
    ) -> Result<()> {
        let config = &self.parts.config;
        source.allowance =
            source.allowance.min(0.0) + config.balance_rate as f64 * config.heartbeat.as_secs_f64();
        let page = source.sweep.clone().next_page(&self.parts.storage.read())?;
        if page.is_empty() {
            source.sweep = BlockSweep::of_node(from);
        }
        for id in page {
            if source.allowance <= 0.0 {
                break;
            }
            source.sweep = BlockSweep::of_node_after(from, id);
            let state = self.parts.storage.read();
            let is_idle = |block: &Block| block.is_settled() && !repair.jobs.contains_key(&id);
            let Some(block) = state.block(id)?.filter(is_idle) else { continue };
            let transfer = {
                let (roster, now) = (self.roster.lock(), Instant::now());
                let is_live = |node: &u64| roster.health(NodeId(*node), now) == Health::Live;
                let plan = || levels.plan(&roster, &block, from, config.balance_threshold);
                block.nodes.iter().all(is_live).then(plan).flatten()
            };
            if transfer.is_some() {
                source.allowance -= block.length().max(LEAST_BYTES) as f64;
                self.begin_job(
                    repair,
                    &state,
                    id,
                    &block,
                    Findings { transfer, ..Findings::default() },
                )?;
            }
        }
        Ok(())
    }
}
