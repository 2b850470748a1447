//! Starts and ends attempts, and keeps the accounts of what they hold.

use std::collections::BTreeMap;

use dfs_protocol::NodeId;
use dfs_protocol::wire::jobs::attempt_end::Outcome;
use dfs_protocol::wire::jobs::attempt_update::News;
use dfs_protocol::wire::jobs::event::Change;
use dfs_protocol::wire::jobs::{
    AttemptFailure, AttemptId, BadSource, Counters, Ended, Event, Fate, JobId, Phase, Skew, Started,
};

use super::active::Running;
use super::job::Stage;
use super::{Order, Scheduler, pace};

const STATUS_BYTES: usize = 500;
const HEAVY_KEYS: usize = 5;
const KEY_BYTES: usize = 200;
/// A reducer that cannot fetch this many outputs of one map is on a node that is to blame.
const FETCHES_OF_A_MAP: u32 = 3;

impl Scheduler {
    /// The only way in which a running job changes. Whatever follows from the change is done here.
    pub(super) fn write(&mut self, id: JobId, change: Change) {
        let Some(active) = self.jobs.get_mut(&id) else { return };
        let event = Event { at_ms: self.now_ms, change: Some(change) };
        let job = &mut active.job;
        let (was_decided, settled, struck) =
            (job.is_decided(), job.settled_maps.len(), job.struck.len());
        job.apply(&event);
        self.orders.push(Order::Journal(id, Box::new(event)));
        if job.settled_maps.len() > settled {
            self.orders.push(Order::Feed(id));
        }
        for (phase, task) in std::mem::take(&mut job.requeued) {
            active.enqueue(phase, task, &self.nodes);
        }
        if active.job.struck.len() > struck {
            active
                .job
                .struck
                .clone()
                .into_keys()
                .for_each(|node| active.give_up_on(node, &self.nodes));
        }
        let maps_are_done = active.job.is_phase_done(Phase::Map);
        if active.job.is_decided() {
            if !was_decided {
                for attempt in active.running.keys().copied().collect::<Vec<_>>() {
                    self.kill(id, attempt, Fate::Killed, "its job ended");
                }
                self.orders.push(Order::Conclude(id));
            }
        } else if std::mem::replace(&mut active.maps_were_done, maps_are_done) != maps_are_done {
            active
                .parked
                .iter()
                .for_each(|attempt| active.ready.add(active.running[attempt].node, attempt.task));
            if !maps_are_done {
                // Reducers that still lack input make way for the maps that must run again.
                let fetching =
                    active.running.iter().filter(|(_, running)| running.input_bytes.is_none());
                for attempt in fetching.map(|(attempt, _)| *attempt).collect::<Vec<_>>() {
                    self.set_slot(id, attempt, false);
                }
            }
        }
    }

    /// Starts an attempt that has no slot yet.
    pub(super) fn start(
        &mut self,
        id: JobId,
        phase: Phase,
        task: u32,
        node: NodeId,
        is_backup: bool,
    ) -> Option<AttemptId> {
        let (active, host) = (self.jobs.get_mut(&id)?, self.nodes.get(node)?);
        let attempt = active.job.next_attempt(phase, task);
        let started = Started {
            attempt: Some(attempt),
            node_id: node.0,
            node: host.name.clone(),
            speculative: is_backup,
            locality: active.fit(phase, &self.nodes).locality(task, host).into(),
        };
        let running = Running {
            node,
            is_backup,
            has_slot: false,
            input_bytes: active.job.split_of(attempt).map(pace::bytes_of),
            since_ms: self.now_ms,
            progress: 0.0,
            status: String::new(),
            heaviest: None,
            complaints: BTreeMap::new(),
        };
        active.running.insert(attempt, running);
        active.parked.insert(attempt);
        self.nodes.change(node, |node| {
            node.attempts.insert((id, attempt));
            node.parked += 1;
        });
        self.write(id, Change::Started(started));
        self.orders.push(Order::Start(id, attempt, node));
        Some(attempt)
    }

    pub(super) fn set_slot(&mut self, id: JobId, attempt: AttemptId, has_slot: bool) {
        let Some(active) = self.jobs.get_mut(&id) else { return };
        let Some(running) =
            active.running.get_mut(&attempt).filter(|running| running.has_slot != has_slot)
        else {
            return;
        };
        (running.has_slot, running.since_ms) = (has_slot, self.now_ms);
        let (node, slot) = (running.node, active.job.policy.of(attempt.phase()).request);
        if has_slot {
            active.parked.remove(&attempt);
            self.shares.charge(&mut active.account, slot);
            self.nodes.change(node, |node| {
                (node.used, node.parked) = (node.used + slot, node.parked - 1)
            });
            self.nodes.held.take_if(|(_, job)| *job == id);
            if attempt.phase() == Phase::Reduce && running.input_bytes.is_some() {
                self.orders.push(Order::Go(id, attempt));
            }
        } else {
            active.parked.insert(attempt);
            self.shares.refund(&mut active.account, slot);
            self.nodes.change(node, |node| {
                (node.used, node.parked) = (node.used - slot, node.parked + 1)
            });
            self.ripen(node);
        }
    }

    /// Its slot is free at once: waiting for a node to confirm would make a frozen one everyone's problem.
    pub(super) fn kill(&mut self, id: JobId, attempt: AttemptId, fate: Fate, cause: &str) {
        let failure = Some(AttemptFailure { cause: cause.into(), log: String::new() });
        self.end(
            id,
            Ended { attempt: Some(attempt), fate: fate.into(), failure, ..Ended::default() },
        );
        self.orders.push(Order::Kill(id, attempt));
    }

    fn end(&mut self, id: JobId, ended: Ended) -> Option<()> {
        let attempt = ended.attempt?;
        self.set_slot(id, attempt, false);
        let active = self.jobs.get_mut(&id)?;
        let Running { node, status, progress, heaviest, .. } = active.running.remove(&attempt)?;
        active.parked.remove(&attempt);
        self.nodes.change(node, |node| {
            node.attempts.remove(&(id, attempt));
            node.parked -= 1;
        });
        let has_won = ended.fate() == Fate::Succeeded;
        if let Some(skew) =
            active.job.skews.get(&(attempt.phase(), attempt.task)).filter(|_| has_won)
        {
            let skew = Skew { attempt: Some(attempt), heaviest, ..skew.clone() };
            self.write(id, Change::Skewed(skew));
        }
        let progress = if has_won { 1.0 } else { progress };
        self.write(id, Change::Ended(Ended { status, progress, ..ended }));
        Some(())
    }

    /// Takes what an attempt's worker says. Nothing counts once the attempt has ended.
    pub fn hear(&mut self, id: JobId, attempt: AttemptId, news: News, now_ms: u64) {
        self.now_ms = now_ms;
        let Some(active) = self.jobs.get_mut(&id) else { return };
        let Some(running) = active.running.get_mut(&attempt) else { return };
        match news {
            News::Progress(fraction) => {
                running.progress = if fraction > 0.0 { fraction.min(1.0) } else { 0.0 }
            }
            News::Status(mut text) => {
                text.truncate(text.floor_char_boundary(STATUS_BYTES));
                active.status.clone_from(&text);
                running.status = text;
            }
            News::Heaviest(mut heaviest) => {
                heaviest.keys.truncate(HEAVY_KEYS);
                heaviest.keys.iter_mut().for_each(|heavy| heavy.key.truncate(KEY_BYTES));
                running.heaviest = Some(heaviest);
            }
            News::Shuffled(bytes) if running.input_bytes.is_none() => {
                (running.input_bytes, running.since_ms) = (Some(bytes), now_ms);
                if running.has_slot {
                    self.orders.push(Order::Go(id, attempt));
                } else {
                    active.ready.add(running.node, attempt.task);
                }
            }
            News::Shuffled(_) | News::Stack(_) => {}
            News::Unreachable(bad) => {
                let source = bad.attempt.unwrap_or_default();
                if active.job.holder_of(source).is_none() {
                    return;
                }
                let complaints = running.complaints.entry(source.task).or_default();
                *complaints += 1;
                if *complaints < FETCHES_OF_A_MAP {
                    return self.distrust(id, bad);
                }
                let cause = format!(
                    "cannot fetch the output of {}, wherever it runs: {}",
                    source.task_name(id),
                    bad.cause
                );
                self.kill(id, attempt, Fate::Failed, &cause);
            }
            News::End(end) => self.hear_end(id, attempt, end.outcome),
        }
    }

    fn distrust(&mut self, id: JobId, bad: BadSource) {
        if self.jobs[&id].job.holder_of(bad.attempt.unwrap_or_default()).is_some() {
            self.write(id, Change::OutputLost(bad));
        }
    }

    fn hear_end(&mut self, id: JobId, attempt: AttemptId, outcome: Option<Outcome>) {
        let mut ended = Ended { attempt: Some(attempt), ..Ended::default() };
        let because = |cause: String| Some(AttemptFailure { cause, log: String::new() });
        let mut damaged = None;
        let fate = match outcome {
            Some(Outcome::Succeeded(counters)) => {
                // A job's program need not be built on the library, which cuts names too.
                let kept = ended.counters.insert(Counters::default());
                for (name, amount) in &counters.values {
                    kept.add(Counters::cut(name), *amount);
                }
                self.note_success(id, attempt);
                Fate::Succeeded
            }
            Some(Outcome::Failed(failure)) => {
                ended.failure = Some(failure);
                Fate::Failed
            }
            Some(Outcome::BadSource(bad)) => {
                let source = bad.attempt.unwrap_or_default().name(id);
                ended.failure =
                    because(format!("the output of {source} could not be read: {}", bad.cause));
                damaged = Some(bad);
                Fate::Lost
            }
            Some(Outcome::Interrupted(_)) | None => {
                ended.failure = because("its node stopped it".into());
                Fate::Lost
            }
        };
        self.end(id, Ended { fate: fate.into(), ..ended });
        damaged.into_iter().for_each(|bad| self.distrust(id, bad));
        let job = &self.jobs[&id].job;
        if job.task_of(attempt).is_some_and(|task| task.stage() == Stage::Settled) {
            let rivals = job
                .running_attempts(attempt.phase(), attempt.task)
                .filter_map(|rival| rival.attempt);
            for rival in rivals.collect::<Vec<_>>() {
                self.kill(id, rival, Fate::Killed, "another attempt finished first");
            }
        }
    }

    /// Learns what a success says about the pace and the health of nodes.
    fn note_success(&mut self, id: JobId, attempt: AttemptId) -> Option<()> {
        let (active, phase) = (self.jobs.get_mut(&id)?, attempt.phase());
        let winner = active.running.get(&attempt)?;
        active.paces.note_finished(phase, winner, self.now_ms);
        let rivals =
            active.job.running_attempts(phase, attempt.task).filter_map(|rival| rival.attempt);
        for older in rivals.filter(|rival| rival.number < attempt.number) {
            active.paces.note_overtaken(phase, active.running.get(&older)?, self.now_ms);
        }
        let failed_on = &active.job.task_of(attempt)?.failed_on;
        self.nodes
            .note_success(winner.node, failed_on, self.now_ms)
            .into_iter()
            .for_each(|node| self.give_up_on(node));
        Some(())
    }
}
