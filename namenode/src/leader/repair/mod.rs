//! The replication loop: brings each block to its replication, from verified bytes only.
//!
//! A block that needs work gets a job, which gives orders to datanodes, logs what they find, and
//! plans again. A job is dropped if a writer opens its block. Jobs are bounded in number and bytes;
//! the blocks behind them wait in the inbox, or in the state until a sweep reaches them.

mod balance;
mod inbox;
mod plan;
mod results;

use std::collections::HashMap;
use std::time::{Duration, Instant};

use dfs_protocol::wire::{LocatedBlock, Order, OrderKind, OrderOutcome, OrderResult};
use dfs_protocol::{BlockId, NodeId, Result, now_ms};

pub use self::inbox::Inbox;
use self::inbox::Next;
use self::plan::{Findings, Step, next_step};
pub use self::results::Delivery;
use super::Leader;
use super::roster::{Health, ORDER_PATIENCE};
use crate::state::{Amendment, Block, BlockSweep, Chore, State};

const JOBS_PER_NODE: usize = 256;
const BYTES_PER_NODE: u64 = 256 << 20;
/// Blocks looked at in one round, between which other work gets a turn.
const ROUND_BLOCKS: usize = 256;
/// The slowest that a datanode is expected to verify or copy.
const BYTES_PER_SECOND: u64 = 2 << 20;
/// Heartbeats after which what failed is tried again.
const RETRY_PATIENCE: u32 = 5;

#[derive(Default)]
pub struct Repair {
    jobs: HashMap<BlockId, Job>,
    dead: Vec<NodeId>,
    /// Whether blocks may have been placed while only one rack was in service.
    has_had_one_rack: bool,
    /// The lengths of the jobs' blocks.
    bytes: u64,
}

#[derive(Default)]
struct Job {
    /// The block's, when the job began.
    generation: u64,
    length: u64,
    findings: Findings,
    /// Whether the record lacks some of the findings.
    has_news: bool,
    waiting: Option<Waiting>,
}

/// Orders that are out.
struct Waiting {
    kind: OrderKind,
    generation: u64,
    nodes: Vec<u64>,
    since: Instant,
}

impl Job {
    fn amendment(&self, block: BlockId, surplus: Vec<u64>) -> Chore {
        let [good, damaged, missing] =
            [OrderOutcome::Done, OrderOutcome::Damaged, OrderOutcome::Missing]
                .map(|it| self.findings.with(it));
        Chore::Amend(Amendment {
            block,
            generation: self.generation,
            good,
            damaged,
            missing,
            found: vec![],
            surplus,
        })
    }

    /// Returns whether it was the last result that the job waited for.
    fn take_result(&mut self, node: NodeId, result: &OrderResult) -> bool {
        let is_ours = |it: &&mut Waiting| {
            it.kind == result.kind()
                && it.generation == result.generation
                && it.nodes.contains(&node.0)
        };
        let Some(waiting) = self.waiting.as_mut().filter(is_ours) else { return false };
        // A copy that went wrong may say something of its source, and nothing of its target.
        let is_sure = waiting.kind == OrderKind::Verify || result.outcome() == OrderOutcome::Done;
        let outcome = if is_sure { result.outcome() } else { OrderOutcome::Failed };
        self.findings.outcomes.insert(node.0, outcome);
        self.has_news |= outcome != OrderOutcome::Failed;
        waiting.nodes.retain(|other| *other != node.0);
        self.waiting.take_if(|waiting| waiting.nodes.is_empty()).is_some()
    }
}

impl Leader {
    /// Whether blocks are waiting for their turn, so that optional work should not be added.
    pub(super) fn is_repair_behind(&self) -> bool {
        self.inbox.lock().cases() > 0
    }

    pub(super) async fn keep_repairing(&self) -> Result<()> {
        loop {
            tokio::time::sleep(self.parts.config.heartbeat).await;
            let mut repair = self.repair.lock().await;
            let overdue = self.review(&mut repair, Instant::now());
            self.advance_all(&mut repair, overdue).await?;
            drop(repair);
            while self.admit(&mut *self.repair.lock().await)? {
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
        }
    }

    /// Notices deaths, and gives up on orders that seem lost. Returns the blocks of those.
    fn review(&self, repair: &mut Repair, now: Instant) -> Vec<BlockId> {
        let roster = self.roster.lock();
        // An order may wait behind the others on a node that is throttled.
        let queued = repair.bytes.min(4 * BYTES_PER_NODE) / self.parts.config.slowest_repair_rate;
        let is_lost = |waiting: &mut Waiting, length: u64| {
            let patience = ORDER_PATIENCE * self.parts.config.heartbeat
                + Duration::from_secs(queued + length / BYTES_PER_SECOND);
            now.duration_since(waiting.since) > patience
                || !waiting.nodes.iter().any(|it| roster.remembers(NodeId(*it), waiting.since, now))
        };
        let overdue = repair
            .jobs
            .iter_mut()
            .filter_map(|(id, job)| job.waiting.take_if(|it| is_lost(it, job.length)).map(|_| *id));
        let overdue = overdue.collect();
        let dead: Vec<_> = roster.having(Health::Dead, now).collect();
        let expected = roster.serving(now).chain(roster.having(Health::Awaited, now));
        for node in repair.dead.iter().filter(|it| roster.health(**it, now) == Health::Live) {
            tracing::warn!(%node, "a datanode answers again");
        }
        let has_one_rack = !roster.spans_racks(expected);
        drop(roster);
        if std::mem::replace(&mut repair.has_had_one_rack, has_one_rack) && !has_one_rack {
            self.inbox.lock().sweep(&BlockSweep::all());
        }
        for node in dead.iter().filter(|node| !repair.dead.contains(node)) {
            tracing::warn!(%node, "a datanode is silent; its blocks are being copied elsewhere");
            self.inbox.lock().sweep(&BlockSweep::of_node(*node));
            self.reports.lock().remove(node);
        }
        repair.dead = dead;
        overdue
    }

    /// Starts jobs for one round of blocks. Returns whether there is room and reason for another.
    fn admit(&self, repair: &mut Repair) -> Result<bool> {
        let now = Instant::now();
        let live: Vec<_> = self.roster.lock().having(Health::Live, now).collect();
        let nodes = live.len();
        self.inbox.lock().sweep_if_due(&repair.dead, now);
        for _ in 0..ROUND_BLOCKS {
            let state = self.parts.storage.read();
            if repair.jobs.len() >= nodes * JOBS_PER_NODE
                || repair.bytes >= nodes as u64 * BYTES_PER_NODE
            {
                return Ok(false);
            }
            let (id, suspect) = match self.inbox.lock().next(&state, &live)? {
                Next::Case(case) => case,
                Next::Pause => return Ok(true),
                Next::Nothing => return Ok(false),
            };
            if let Some(job) = repair.jobs.get_mut(&id) {
                job.findings.suspects.extend(
                    suspect.map(|it| it.0).filter(|it| !job.findings.suspects.contains(it)),
                );
            } else if let Some(block) = state.block(id)? {
                let suspects = suspect.iter().map(|node| node.0).collect();
                let findings = Findings { suspects, ..Findings::default() };
                self.begin_job(repair, &state, id, &block, findings)?;
            }
        }
        Ok(true)
    }

    fn begin_job(
        &self,
        repair: &mut Repair,
        state: &State,
        id: BlockId,
        block: &Block,
        findings: Findings,
    ) -> Result<()> {
        let (generation, length) = (block.generation, block.length());
        repair.bytes += length;
        repair.jobs.insert(id, Job { generation, length, findings, ..Job::default() });
        // With nothing found yet, there is nothing to log.
        self.advance(repair, state, id).map(drop)
    }

    /// Advances jobs until each waits for a datanode or is over.
    async fn advance_all(&self, repair: &mut Repair, mut ready: Vec<BlockId>) -> Result<()> {
        while !ready.is_empty() {
            let mut chores = Vec::new();
            for id in &ready {
                chores.extend(self.advance(repair, &self.parts.storage.read(), *id)?);
            }
            self.do_chores(chores).await?;
            ready.retain(|id| repair.jobs.get(id).is_some_and(|job| job.waiting.is_none()));
        }
        Ok(())
    }

    /// Takes one step of a job that waits for nothing. Returns what must be logged before the next.
    fn advance(&self, repair: &mut Repair, state: &State, id: BlockId) -> Result<Option<Chore>> {
        let Some(job) = repair.jobs.get_mut(&id) else { return Ok(None) };
        if std::mem::take(&mut job.has_news) {
            return Ok(Some(job.amendment(id, vec![])));
        }
        let (now, mut last_chore) = (Instant::now(), None);
        match state.block(id)?.filter(|block| block.draft.is_none()) {
            None => {}
            Some(block) if block.generation != job.generation => {
                self.inbox.lock().examine(id, None)
            }
            Some(block) => {
                let step = next_step(&block, &job.findings, &mut self.roster.lock(), now);
                match step {
                    Step::Verify(nodes) => {
                        job.waiting =
                            Some(self.give(OrderKind::Verify, nodes, state, id, &block)?)
                    }
                    Step::Copy(nodes) => {
                        job.waiting = Some(self.give(OrderKind::Copy, nodes, state, id, &block)?)
                    }
                    Step::Delete(surplus) => last_chore = Some(job.amendment(id, surplus)),
                    Step::Retry => self
                        .inbox
                        .lock()
                        .sweep_by(now + RETRY_PATIENCE * self.parts.config.heartbeat),
                    Step::Rest => {}
                }
            }
        }
        if job.waiting.is_none() {
            repair.bytes -= job.length;
            repair.jobs.remove(&id);
        }
        Ok(last_chore)
    }

    fn give(
        &self,
        kind: OrderKind,
        nodes: Vec<u64>,
        state: &State,
        id: BlockId,
        block: &Block,
    ) -> Result<Waiting> {
        let mut located = match kind {
            OrderKind::Copy => state.located("", id, block, block.length(), now_ms())?,
            _ => LocatedBlock {
                id: Some(id),
                content: block.content.clone(),
                ..LocatedBlock::default()
            },
        };
        let (mut roster, since) = (self.roster.lock(), Instant::now());
        located.nodes.retain(|node| roster.health(NodeId(node.id), since) == Health::Live);
        fastrand::shuffle(&mut located.nodes);
        let generation = state.order_generation().0;
        for node in &nodes {
            roster.order(
                NodeId(*node),
                id,
                Order { kind: kind.into(), block: Some(located.clone()), generation },
            );
        }
        Ok(Waiting { kind, generation, nodes, since })
    }
}
