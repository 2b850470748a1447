//! Gets a job its share when no slot comes free by itself.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use dfs_protocol::NodeId;
use dfs_protocol::wire::jobs::{AttemptId, Fate, JobId, Phase, Resources};

use super::Scheduler;
use super::active::Active;
use super::dispatch::Choice;
use super::job::Stage;
use super::nodes::Node;
use super::waiting::first_of;

/// Bounds the work of one tick.
const SLOTS_PER_TICK: usize = 256;
/// Besides those with the task's input.
const NODES_TRIED: usize = 8;

/// The next thing that a job would do with a slot.
#[derive(Clone, Copy)]
enum Want {
    Task(Phase, u32),
    Parked(AttemptId, NodeId),
}

impl Want {
    fn phase(self) -> Phase {
        match self {
            Self::Task(phase, _) => phase,
            Self::Parked(..) => Phase::Reduce,
        }
    }

    fn on(self, node: NodeId) -> Choice {
        match self {
            Self::Task(phase, task) => Choice::Start(phase, task, node),
            Self::Parked(attempt, _) => Choice::Unpark(attempt),
        }
    }
}

/// The job with slots that is served last: of all, in each queue, and of each user in a queue.
#[derive(Default)]
struct Richest {
    overall: Option<JobId>,
    by_queue: HashMap<usize, JobId>,
    by_user: HashMap<usize, JobId>,
}

type Victims = Vec<(JobId, AttemptId)>;

impl Scheduler {
    /// Runs after a dispatch, so whoever wants a slot now found none.
    pub(super) fn even_out(&mut self) {
        let mut ids: Vec<_> = self.jobs.keys().copied().collect();
        self.sort_by_standing(&mut ids);
        let mut richest = Richest::default();
        for (id, account) in ids
            .iter()
            .map(|id| (*id, &self.jobs[id].account))
            .filter(|(_, account)| !account.holds_nothing())
        {
            richest.overall = Some(id);
            richest.by_queue.insert(account.queue, id);
            richest.by_user.insert(account.user, id);
        }
        let (mut budget, mut wanting) = (SLOTS_PER_TICK, Vec::new());
        for id in ids {
            while budget > 0 && self.take_share(id, &richest).is_some() {
                budget -= 1;
            }
            wanting.extend(self.want(id).map(|want| (id, want)));
        }
        self.nodes.held = match wanting[..] {
            [(id, want), _, ..] => self.node_to_hold(id, want).map(|node| (node, id)),
            _ => None,
        };
    }

    fn want(&mut self, id: JobId) -> Option<Want> {
        let active = self.jobs.get_mut(&id)?;
        let allows = |active: &Active, want: &Want| {
            self.shares.allows(
                &active.account,
                active.job.policy.of(want.phase()).request,
                self.nodes.capacity,
            )
        };
        let want = active.want().filter(|want| allows(active, want));
        active.wanting_since_ms = want.and(active.wanting_since_ms.or(Some(self.now_ms)));
        want
    }

    fn is_overdue(&self, since_ms: Option<u64>) -> bool {
        since_ms
            .is_some_and(|since_ms| self.now_ms.saturating_sub(since_ms) >= self.preemption_wait_ms)
    }

    /// Gets the job one more slot, if it has been owed one for long enough.
    fn take_share(&mut self, id: JobId, richest: &Richest) -> Option<()> {
        let want = self.want(id);
        let debtor = want.and_then(|want| self.debtor(&self.jobs[&id], want, richest));
        let active = self.jobs.get_mut(&id)?;
        active.owed_since_ms = debtor.and(active.owed_since_ms.or(Some(self.now_ms)));
        let (want, active) = (want?, &self.jobs[&id]);
        let (fit, task) = (
            active.fit(want.phase(), &self.nodes),
            match want {
                Want::Task(_, task) => task,
                Want::Parked(attempt, _) => attempt.task,
            },
        );
        let free =
            fit.nearest(task, NODES_TRIED).find(|node| fit.suits(task, node)).map(|node| node.id);
        // A reducer that started over while maps run would hold a slot that they may need.
        let free = free.filter(|_| want.phase() == active.phase());
        if let (Want::Parked(attempt, _), Some(node)) = (want, free) {
            if !self.is_overdue(active.wanting_since_ms) {
                return None;
            }
            self.kill(id, attempt, Fate::Killed, "it moved to a node with a free slot");
            if self.jobs[&id].fit(Phase::Reduce, &self.nodes).is_waiting(task) {
                self.act_on(id, Choice::Start(Phase::Reduce, task, node));
            }
            return Some(());
        }
        if !self.is_overdue(active.owed_since_ms) {
            return None;
        }
        let (node, victims) = match free {
            // A user with nothing running is better served by any slot than by a local one later.
            Some(node) => {
                self.shares.user_holds_nothing(&active.account).then_some((node, Vec::new()))?
            }
            None => self
                .cheapest_victims(active, want, &self.jobs[&debtor?])
                .filter(|_| self.preempts)?,
        };
        for (loser, attempt) in victims {
            self.kill(
                loser,
                attempt,
                Fate::Preempted,
                "it made room for a job that had less than its share",
            );
        }
        self.act_on(id, want.on(node));
        Some(())
    }

    /// A job that has a slot which this one should have.
    fn debtor(&self, active: &Active, want: Want, richest: &Richest) -> Option<JobId> {
        let (account, request) = (&active.account, active.job.policy.of(want.phase()).request);
        let rivals = [
            richest.overall.as_ref(),
            richest.by_queue.get(&account.queue),
            richest.by_user.get(&account.user),
        ];
        rivals.into_iter().flatten().copied().find(|id| {
            let rival = &self.jobs[id];
            let slot = rival.job.policy.of(rival.phase()).request;
            *id != active.job.id
                && self.shares.may_take(account, request, &rival.account, slot, self.nodes.capacity)
        })
    }

    /// Prefers a node with the task's input, and then the least work thrown away.
    fn cheapest_victims(
        &self,
        active: &Active,
        want: Want,
        debtor: &Active,
    ) -> Option<(NodeId, Victims)> {
        let fit = active.fit(want.phase(), &self.nodes);
        let cheapest = |nodes: &mut dyn Iterator<Item = &Node>| {
            let plans = nodes
                .filter_map(|node| Some((self.victims_on(node, active, fit.request())?, node.id)));
            plans.min().map(|((_, victims), node)| (node, victims))
        };
        match want {
            Want::Parked(_, node) => cheapest(&mut self.nodes.get(node).into_iter()),
            Want::Task(_, task) => {
                let suits = |node: &&Node| fit.suits(task, node);
                cheapest(&mut fit.holders(task).filter(suits)).or_else(|| {
                    let nodes = debtor
                        .running
                        .values()
                        .rev()
                        .filter_map(|running| self.nodes.get(running.node));
                    cheapest(&mut nodes.filter(suits).take(NODES_TRIED))
                })
            }
        }
    }

    /// Whose going would make room on the node, and the time that they have run. Backups go first,
    /// then the youngest of the richest job.
    fn victims_on(
        &self,
        node: &Node,
        taker: &Active,
        request: Resources,
    ) -> Option<(u64, Victims)> {
        let others = node.attempts.iter().filter(|(id, _)| *id != taker.job.id);
        let mut others: Vec<_> = others
            .map(|(id, attempt)| (&self.jobs[id], *attempt, &self.jobs[id].running[attempt]))
            .collect();
        others.retain(|(.., running)| running.has_slot);
        others.sort_by_key(|(loser, _, running)| {
            (
                !running.is_backup,
                Reverse(self.shares.standing(&loser.account, self.nodes.capacity)),
                Reverse(running.since_ms),
            )
        });
        let (mut room, mut cost_ms, mut victims) = (node.room(), 0, Vec::new());
        let mut given = BTreeMap::<usize, Resources>::new();
        for (loser, attempt, running) in others {
            let slot = loser.job.policy.of(attempt.phase()).request;
            let given = given.entry(loser.account.queue).or_default();
            if !room.holds(request)
                && self.shares.may_take(
                    &taker.account,
                    request,
                    &loser.account,
                    *given + slot,
                    self.nodes.capacity,
                )
            {
                (*given, room) = (*given + slot, room + slot);
                cost_ms += running.elapsed_ms(self.now_ms);
                victims.push((loser.job.id, attempt));
            }
        }
        room.holds(request).then_some((cost_ms, victims))
    }

    /// For the job that is first in line, if smaller tasks could keep taking the room that it needs.
    fn node_to_hold(&self, id: JobId, want: Want) -> Option<NodeId> {
        let active = &self.jobs[&id];
        let fit = active.fit(want.phase(), &self.nodes);
        let is_smaller =
            |other: &Active| !other.job.policy.of(other.phase()).request.holds(fit.request());
        if !self.is_overdue(active.wanting_since_ms) || !self.jobs.values().any(is_smaller) {
            return None;
        }
        match want {
            Want::Parked(_, node) => Some(node),
            Want::Task(_, task) => {
                let held = self
                    .nodes
                    .held
                    .filter(|(_, job)| *job == id)
                    .and_then(|(node, _)| self.nodes.get(node));
                let mut nodes = held
                    .into_iter()
                    .chain(fit.holders(task))
                    .chain(self.nodes.idlest())
                    .chain(self.nodes.iter());
                nodes.find(|node| fit.suits(task, node)).map(|node| node.id)
            }
        }
    }
}

impl Active {
    fn want(&mut self) -> Option<Want> {
        let phase = self.phase();
        if self.is_paused() {
            None
        } else if let Some(attempt) = self.parked.iter().find(|attempt| self.is_ready(**attempt)) {
            Some(Want::Parked(*attempt, self.running[attempt].node))
        } else if self.can_start(phase) {
            let is_waiting =
                |task: u32| self.job.tasks(phase)[task as usize].stage() == Stage::Waiting;
            first_of(&mut self.waiting[phase as usize].all, is_waiting, |task| {
                Some(Want::Task(phase, task))
            })
        } else {
            None
        }
    }
}
