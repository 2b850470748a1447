//! Decides which task runs where, and when. It reads no clock and does no I/O: it is told what has
//! happened and what time it is, and answers with [`Order`]s. So the `simulation` runs it as it is.
//!
//! A `job` is the state that a journal holds, and an `active` job adds its running attempts and an
//! index of its `waiting` tasks. `dispatch` gives free slots on `nodes` to jobs in the order of their
//! `shares`, where tasks `fit`. On each tick, `pace` finds stragglers and `preemption` evens shares out.
//!
//! The work for one event grows with the number of jobs, but not of tasks or nodes. A tick looks at
//! every running attempt.

mod active;
mod attempts;
mod dispatch;
mod fit;
mod job;
mod load;
mod nodes;
mod pace;
mod policy;
mod preemption;
mod report;
mod shares;
pub mod simulation;
#[cfg(test)]
mod tests;
mod waiting;

use std::collections::BTreeMap;
use std::time::Duration;

use dfs_protocol::wire::NodeStatus;
use dfs_protocol::wire::jobs::event::Change;
use dfs_protocol::wire::jobs::{
    AttemptId, Event, Fate, JobFailure, JobId, Phase, Stopped, WorkerInfo,
};
use dfs_protocol::{Error, ErrorKind, NodeId, Result, Settings, settings};

pub use self::active::Active;
pub use self::job::{Job, Stage, Verdict};
use self::nodes::{Node, Nodes, Presence};
use self::policy::Policy;
use self::shares::Shares;

/// How often [`Scheduler::tick`] is to be called while there are jobs.
pub const TICK: Duration = Duration::from_millis(200);
/// A job fails when no worker has been able to run it for this long.
const WORKERLESS_LIMIT_MS: u64 = 60_000;

/// What the scheduler wants done, in order.
#[derive(Debug)]
pub enum Order {
    Journal(JobId, Box<Event>),
    Start(JobId, AttemptId, NodeId),
    /// The job's reducers have more [`Job::settled_maps`] to hear of.
    Feed(JobId),
    /// This reducer has its input and a slot.
    Go(JobId, AttemptId),
    Kill(JobId, AttemptId),
    /// The job has its verdict, and no attempt.
    Conclude(JobId),
}

pub struct Scheduler {
    jobs: BTreeMap<JobId, Active>,
    nodes: Nodes,
    shares: Shares,
    orders: Vec<Order>,
    /// As last told.
    now_ms: u64,
    preempts: bool,
    preemption_wait_ms: u64,
    /// How long a resumed job waits for the nodes that had its map output.
    return_limit_ms: u64,
}

/// A failure for which no task is to blame.
pub fn failure(cause: impl std::fmt::Display) -> JobFailure {
    JobFailure { cause: cause.to_string(), ..JobFailure::default() }
}

impl Scheduler {
    pub fn new(cluster: &Settings) -> Self {
        Self {
            jobs: BTreeMap::new(),
            nodes: Nodes::default(),
            shares: Shares::new(cluster),
            orders: Vec::new(),
            now_ms: 0,
            preempts: cluster.get(&settings::PREEMPTION),
            preemption_wait_ms: cluster.get(&settings::PREEMPTION_WAIT).as_millis() as u64,
            return_limit_ms: 2 * cluster.get(&settings::WORKER_SILENCE).as_millis() as u64,
        }
    }

    pub fn take_orders(&mut self) -> Vec<Order> {
        std::mem::take(&mut self.orders)
    }

    pub fn job(&self, id: JobId) -> Option<&Active> {
        self.jobs.get(&id)
    }

    /// Those that are away count too.
    pub fn known_nodes(&self) -> usize {
        self.nodes.iter().count()
    }

    /// The queue for a job that asks for `name`. `user` is `None` for the superuser.
    pub fn choose_queue(&self, name: &str, user: Option<&str>) -> Result<&str> {
        self.shares.choose_queue(name, user)
    }

    /// Refuses a job that no worker could run. `None` if that depends on one that has yet to answer.
    pub fn vet(&self, job: &Settings, owner: &str, is_trusted: bool) -> Option<Result<()>> {
        let ready = || self.nodes.iter().filter(|node| node.presence == Presence::Ready);
        let willing = || ready().filter(|node| node.confines || is_trusted);
        let policy = Policy::new(job);
        let mut phases = [Phase::Map, Phase::Reduce]
            .into_iter()
            .take(if job.get(&settings::JOB_REDUCES) > 0 { 2 } else { 1 });
        let Some(unmet) =
            phases.find(|phase| !willing().any(|node| node.size.holds(policy.of(*phase).request)))
        else {
            return Some(Ok(()));
        };
        if self.nodes.iter().any(|node| node.presence == Presence::Expected) {
            return None;
        }
        let request = policy.of(unmet).request;
        let largest = willing()
            .map(|node| node.size)
            .max_by_key(|size| (size.vcores.min(request.vcores), size.memory_mb));
        Some(match largest {
            Some(largest) => {
                let name = unmet.as_str_name().to_lowercase();
                let (key, node_key) = if largest.vcores < request.vcores {
                    ("cpu.vcores", settings::WORKER_SLOTS.key)
                } else {
                    ("memory.mb", settings::WORKER_MEMORY_MIB.key)
                };
                let cause = format!(
                    "no datanode can give a task {} cores and {} MiB; the largest has {} and {}. Ask for less, or raise {node_key}",
                    request.vcores, request.memory_mb, largest.vcores, largest.memory_mb
                );
                Err(Error::invalid(format!("mapreduce.{name}.{key}"), cause))
            }
            None if ready().next().is_none() => Ok(()),
            None => {
                let cause = format!(
                    "these datanodes cannot confine tasks, so only the superuser and the users in {} may run jobs",
                    settings::TRUSTED_USERS.key
                );
                Err(Error::new(ErrorKind::PermissionDenied, owner, cause))
            }
        })
    }

    /// Takes a new job, or one from a journal.
    pub fn add_job(&mut self, job: Job, now_ms: u64) {
        self.now_ms = now_ms;
        let id = job.id;
        if job.is_decided() {
            self.orders.push(Order::Conclude(id));
        }
        let account =
            self.shares.open(&job.submitted.queue, &job.submitted.owner, job.policy.priority);
        let active = Active::new(job, account, &self.nodes, now_ms);
        let is_ready = |node: &NodeId| {
            self.nodes.get(*node).is_some_and(|node| node.presence == Presence::Ready)
        };
        let present: Vec<_> = active.awaited.iter().copied().filter(is_ready).collect();
        self.jobs.insert(id, active);
        present.into_iter().for_each(|node| self.check_output(id, node));
    }

    /// Forgets a job that has been concluded.
    pub fn remove_job(&mut self, id: JobId) {
        self.jobs.remove(&id);
    }

    /// Changes a job for a reason of the caller's own.
    pub fn record(&mut self, id: JobId, change: Change, now_ms: u64) {
        self.now_ms = now_ms;
        self.write(id, change);
    }

    /// Takes what the namenode says of a datanode. One that is live is expected to enlist.
    pub fn describe_node(&mut self, status: &NodeStatus) {
        if let Some(node) = self.nodes.describe(status) {
            self.ripen(node);
            self.give_up_on(node);
        }
    }

    pub fn enlist_node(&mut self, node: NodeId, info: &WorkerInfo, now_ms: u64) {
        self.now_ms = now_ms;
        self.nodes.enlist(node, info);
        self.ripen(node);
        self.give_up_on(node);
        self.job_ids().into_iter().for_each(|id| self.check_output(id, node));
    }

    /// Returns whether it had enlisted.
    pub fn lose_node(&mut self, node: NodeId, now_ms: u64) -> bool {
        self.now_ms = now_ms;
        let Some(known) = self.nodes.get(node).filter(|known| known.presence != Presence::Away)
        else {
            return false;
        };
        let (was_ready, attempts) = (known.presence == Presence::Ready, known.attempts.clone());
        self.nodes.change(node, |node| node.presence = Presence::Away);
        attempts
            .into_iter()
            .for_each(|(id, attempt)| self.kill(id, attempt, Fate::Lost, "its node was lost"));
        self.give_up_on(node);
        if was_ready {
            self.job_ids().into_iter().for_each(|id| self.check_output(id, node));
        }
        was_ready
    }

    /// Brings what a job believes of its map output on a node in line with the node.
    fn check_output(&mut self, id: JobId, node: NodeId) {
        let Some(active) = self.jobs.get_mut(&id) else { return };
        active.awaited.remove(&node);
        if active.job.has_output_on(node) && !active.job.is_decided() {
            let has_it = |node: &Node| node.presence == Presence::Ready && node.kept.contains(&id);
            let is_there = self.nodes.get(node).is_some_and(has_it);
            self.write(
                id,
                if is_there { Change::NodeBack(node.0) } else { Change::NodeLost(node.0) },
            );
        }
    }

    fn ripen(&mut self, node: NodeId) {
        if let Some(node) = self.nodes.get(node) {
            self.jobs.values_mut().for_each(|active| active.ripen(node));
        }
    }

    fn give_up_on(&mut self, node: NodeId) {
        self.jobs.values_mut().for_each(|active| active.give_up_on(node, &self.nodes));
    }

    fn job_ids(&self) -> Vec<JobId> {
        self.jobs.keys().copied().collect()
    }

    /// Does what only the passing of time calls for.
    pub fn tick(&mut self, now_ms: u64) {
        self.now_ms = now_ms;
        self.nodes.end_rests(now_ms);
        for id in self.job_ids() {
            self.review(id);
        }
        self.dispatch_among(usize::MAX, now_ms);
        self.even_out();
    }

    fn review(&mut self, id: JobId) {
        let (now_ms, nodes) = (self.now_ms, &self.nodes);
        let Some(active) = self.jobs.get_mut(&id).filter(|active| !active.job.is_decided()) else {
            return;
        };
        let maps = &mut active.waiting[Phase::Map as usize];
        maps.by_node.ripen_put_off();
        maps.by_rack.ripen_put_off();
        active.ready.ripen_put_off();
        active.note_spare_slots(nodes.has_room(), now_ms);
        // Nodes that are out of service will be back, so the job waits for them.
        if nodes.iter().any(|node| active.fit(active.phase(), nodes).is_equipped(node)) {
            active.had_worker_ms = now_ms;
        } else if now_ms.saturating_sub(active.had_worker_ms) > WORKERLESS_LIMIT_MS {
            let failure = Some(failure("no datanode can run its tasks"));
            return self.write(id, Change::Stopped(Stopped { failure }));
        }
        if !active.awaited.is_empty()
            && now_ms.saturating_sub(active.added_ms) >= self.return_limit_ms
        {
            return active.awaited.clone().into_iter().for_each(|node| self.check_output(id, node));
        }
        if active.running.is_empty() {
            return active.paces.stragglers.clear();
        }
        let findings = active.paces.review(&active.job, &active.running, now_ms);
        findings.crawling.into_iter().for_each(|node| active.give_up_on(node, nodes));
        for skew in findings.skews {
            if self.jobs[&id].job.has_room_for_skew() {
                self.write(id, Change::Skewed(skew));
            }
        }
    }
}
