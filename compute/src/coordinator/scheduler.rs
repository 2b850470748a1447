//! Chooses which task runs where. These are plain functions: time is an argument.
//!
//! A map waits for a node that holds its input. It goes elsewhere at once if no such node can take
//! it, and otherwise only when its job has started no local map for `dfs.job.locality.wait`.
//! A task avoids the nodes that it failed on, until it has failed on all. Reducers start when
//! every map is done.

use std::collections::{HashMap, VecDeque};

use dfs_protocol::wire::jobs::{AttemptId, Phase};
use dfs_protocol::{NodeId, settings};

use super::job::Job;

/// A worker, as the scheduler sees it.
#[derive(Clone, Copy, Debug)]
pub struct Node {
    pub id: NodeId,
    /// 0 while it is being contacted, so that its blocks' maps wait for it.
    pub slots: u32,
    pub busy: u32,
    pub confines: bool,
}

impl Node {
    pub fn can_run(&self, job: &Job) -> bool {
        self.confines || job.submitted.trusted
    }
}

/// An index of one job's waiting tasks. It may also hold tasks that have since started.
#[derive(Default)]
pub struct Queue {
    /// The phase and [`Job::requeues`] that it was built for.
    built_for: Option<(Phase, u64)>,
    local: HashMap<NodeId, VecDeque<u32>>,
    /// Every task in `local`, once.
    placed: Vec<u32>,
    unplaced: VecDeque<u32>,
    /// Those that can run the job.
    nodes: Vec<NodeId>,
    waiting_since_ms: u64,
    wait_ms: u64,
}

impl Queue {
    /// To be called when a node comes or goes.
    pub fn invalidate(&mut self) {
        self.built_for = None;
    }

    fn refresh(&mut self, job: &Job, nodes: &[Node], now_ms: u64) -> Phase {
        let phase = if job.is_phase_done(Phase::Map) { Phase::Reduce } else { Phase::Map };
        let built_for = Some((phase, job.requeues));
        if self.built_for == built_for {
            return phase;
        }
        let usable = nodes.iter().filter(|node| node.can_run(job));
        *self = Self {
            built_for,
            local: usable.clone().map(|node| (node.id, VecDeque::new())).collect(),
            nodes: usable.map(|node| node.id).collect(),
            waiting_since_ms: now_ms,
            wait_ms: job.settings.get(&settings::LOCALITY_WAIT).as_millis() as u64,
            ..Self::default()
        };
        for (index, task) in (0..).zip(job.tasks(phase)).filter(|(_, task)| task.is_waiting()) {
            let split = job.split_of(job.next_attempt(phase, index));
            let holders = split.iter().flat_map(|split| &split.nodes).map(|node| NodeId(*node));
            let mut is_placed = false;
            for holder in holders.filter(|holder| !task.failed_on.contains(holder)) {
                if let Some(local) = self.local.get_mut(&holder) {
                    local.push_back(index);
                    is_placed = true;
                }
            }
            if is_placed { self.placed.push(index) } else { self.unplaced.push_back(index) }
        }
        phase
    }

    fn take(&mut self, job: &Job, phase: Phase, node: NodeId, now_ms: u64) -> Option<u32> {
        let task = |index: &u32| &job.tasks(phase)[*index as usize];
        let local = self.local.get_mut(&node)?;
        if let Some(index) =
            std::iter::from_fn(|| local.pop_front()).find(|index| task(index).is_waiting())
        {
            self.waiting_since_ms = now_ms;
            return Some(index);
        }
        let suits = |index: &u32| {
            let failed_on = &task(index).failed_on;
            !failed_on.contains(&node) || self.nodes.iter().all(|node| failed_on.contains(node))
        };
        if let Some(at) = self.unplaced.iter().position(suits) {
            return self.unplaced.remove(at);
        }
        if now_ms.saturating_sub(self.waiting_since_ms) < self.wait_ms {
            return None;
        }
        while self.placed.pop_if(|index| !task(index).is_waiting()).is_some() {}
        self.placed.iter().rev().copied().find(|index| task(index).is_waiting() && suits(index))
    }
}

/// The next attempt to start: for the job with the fewest running, on the idlest node that suits.
/// The caller must start it before it asks again.
pub fn next_attempt<'a>(
    jobs: impl Iterator<Item = (&'a Job, &'a mut Queue)>,
    nodes: &[Node],
    now_ms: u64,
) -> Option<(&'a Job, AttemptId, NodeId)> {
    let mut free: Vec<_> = nodes.iter().filter(|node| node.busy < node.slots).collect();
    free.sort_by_key(|node| (node.busy * 1024 / node.slots, node.id));
    let mut jobs: Vec<_> = jobs.filter(|(job, _)| job.verdict().is_none()).collect();
    jobs.sort_by_key(|(job, _)| (job.running, job.id));
    jobs.into_iter().find_map(|(job, queue)| {
        let phase = queue.refresh(job, nodes, now_ms);
        free.iter().find_map(|node| {
            let task = queue.take(job, phase, node.id, now_ms)?;
            Some((job, job.next_attempt(phase, task), node.id))
        })
    })
}
