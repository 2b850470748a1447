//! What each event does to a job.

use dfs_protocol::wire::jobs::event::Change;
use dfs_protocol::wire::jobs::{
    AttemptFailure, AttemptRecord, BadSource, Counters, Ended, Event, Fate, JobFailure, Locality,
    Phase, Started,
};
use dfs_protocol::{InodeId, NodeId};

use super::{Job, Loss, Stage, Task, Verdict};
use crate::scheduler;

/// Each coordinator numbers attempts from its own multiple of this, so no number is used twice
/// even if the journal's end was lost.
const NUMBERS_PER_COORDINATOR: u32 = 1000;
/// Attempts and outputs that a task may lose through no fault of its own before its job gives up.
const MOST_MISHAPS: u32 = 30;
/// Outputs that a node fails to serve before it is not asked for the others.
const MOST_COMPLAINTS: u32 = 3;
/// Of a cause, in the record of an attempt.
const CAUSE_BYTES: usize = 500;

impl Job {
    pub fn apply(&mut self, event: &Event) {
        match &event.change {
            Some(Change::Started(started)) => self.start_attempt(started, event.at_ms),
            Some(Change::Ended(ended)) => {
                self.end_attempt(ended, event.at_ms);
                if self.is_phase_done(Phase::Map) {
                    self.maps_done_ms.get_or_insert(event.at_ms);
                }
            }
            Some(Change::NodeLost(node)) => {
                self.mark_outputs(NodeId(*node), None, Some(Loss::Away))
            }
            Some(Change::NodeBack(node)) => {
                self.mark_outputs(NodeId(*node), Some(Loss::Away), None)
            }
            Some(Change::OutputLost(bad)) => self.distrust(bad),
            Some(Change::Skewed(skew)) => {
                let attempt = skew.attempt.unwrap_or_default();
                if self.is_skewed(attempt) || self.has_room_for_skew() {
                    self.skews.insert((attempt.phase(), attempt.task), skew.clone());
                }
            }
            Some(Change::Resumed(_)) => self.resume(event.at_ms),
            Some(Change::Committing(inode)) => self.committing = Some(InodeId(*inode)),
            Some(Change::Stopped(stopped)) => {
                self.stop(stopped.failure.clone().map_or(Verdict::Killed, Verdict::Failed));
            }
            Some(Change::Submitted(_) | Change::Split(_)) | None => {}
        }
    }

    /// Every change to a task's stage goes through here.
    pub(super) fn change(&mut self, phase: Phase, index: u32, change: impl FnOnce(&mut Task)) {
        let task = &mut self.tasks[phase as usize][index as usize];
        let before = task.stage();
        change(task);
        let after = task.stage();
        let stages = &mut self.tallies[phase as usize].stages;
        stages[before as usize] -= 1;
        stages[after as usize] += 1;
        match after {
            _ if after == before => {}
            Stage::Waiting => self.requeued.push((phase, index)),
            Stage::Settled if phase == Phase::Map => self.settled_maps.push(index),
            _ => {}
        }
    }

    fn start_attempt(&mut self, started: &Started, at_ms: u64) {
        let attempt = started.attempt.unwrap_or_default();
        // A journal may repeat events.
        if self.task_of(attempt).is_none_or(|task| attempt.number < task.next_number) {
            return;
        }
        let place = self.history.len();
        self.history.push(AttemptRecord {
            attempt: started.attempt,
            node_id: started.node_id,
            node: started.node.clone(),
            started_ms: at_ms,
            speculative: started.speculative,
            locality: started.locality,
            ..AttemptRecord::default()
        });
        self.change(attempt.phase(), attempt.task, |task| {
            task.next_number = attempt.number + 1;
            task.running.push(place);
        });
        let tally = &mut self.tallies[attempt.phase() as usize];
        tally.fates[Fate::Running as usize] += 1;
        tally.running_backups += usize::from(started.speculative);
        self.backups += u32::from(started.speculative);
    }

    /// Writes an attempt's end into the history.
    fn close(&mut self, place: usize, fate: Fate, cause: &str, at_ms: u64) {
        let record = &mut self.history[place];
        (record.fate, record.ended_ms) = (fate.into(), Some(at_ms));
        record.cause = cause[..cause.floor_char_boundary(CAUSE_BYTES)].into();
        let tally = &mut self.tallies[record.attempt.unwrap_or_default().phase() as usize];
        tally.fates[Fate::Running as usize] -= 1;
        tally.fates[fate as usize] += 1;
        tally.running_backups -= usize::from(record.speculative);
    }

    fn end_attempt(&mut self, ended: &Ended, at_ms: u64) {
        let attempt = ended.attempt.unwrap_or_default();
        let Some(task) = self.task_of(attempt) else { return };
        let is_it = |place: &&usize| self.history[**place].attempt == ended.attempt;
        let Some(&place) = task.running.iter().find(is_it) else { return };
        let (is_moot, is_first) = (task.stage() == Stage::Settled, task.winner.is_none());
        let failure = ended.failure.clone().unwrap_or_default();
        self.close(place, ended.fate(), &failure.cause, at_ms);
        let record = &mut self.history[place];
        (record.status, record.progress) = (ended.status.clone(), ended.progress);
        let (node, locality) = (NodeId(record.node_id), record.locality());
        let wins = !is_moot && ended.fate() == Fate::Succeeded;
        if wins && is_first {
            self.count(ended.counters.as_ref(), attempt.phase(), locality);
        }
        self.change(attempt.phase(), attempt.task, |task| {
            task.running.retain(|other| *other != place);
            if wins {
                (task.winner, task.loss) = (Some(place), None);
                task.has_output =
                    ended.counters.as_ref().is_some_and(|it| it.get("BYTES_WRITTEN") > 0);
            }
        });
        match ended.fate() {
            _ if is_moot => {}
            Fate::Succeeded if attempt.phase() == Phase::Map => {
                self.hosts.entry(node).or_default().outputs.push(attempt.task);
            }
            Fate::Failed => self.count_failure(place, failure),
            Fate::Lost => self.count_mishap(place, &failure.cause),
            _ => {}
        }
    }

    fn count(&mut self, counters: Option<&Counters>, phase: Phase, locality: Locality) {
        self.localities[locality as usize] += u32::from(phase == Phase::Map);
        for (name, amount) in counters.iter().flat_map(|counters| &counters.values) {
            if !self.counters.values.contains_key(name)
                && !Counters::BUILT_IN.contains(&name.as_str())
            {
                self.own_counters.insert(name.clone());
            }
            self.counters.add(name, *amount);
        }
        if self.own_counters.len() > self.policy.counter_limit {
            self.stop(Verdict::Failed(scheduler::failure(Counters::too_many(
                self.policy.counter_limit,
            ))));
        }
    }

    fn count_failure(&mut self, place: usize, failure: AttemptFailure) {
        let record = &self.history[place];
        let (attempt, node) = (record.attempt.unwrap_or_default(), NodeId(record.node_id));
        let phase = attempt.phase();
        let task = &mut self.tasks[phase as usize][attempt.task as usize];
        task.failures += 1;
        task.failed_on.push(node);
        // A task that fails in two places is itself to blame.
        let (host, strikes) = match task.failed_on[..] {
            [only] => (only, 1),
            [first, second] if first != second => (first, -1),
            _ => (node, 0),
        };
        let count = &mut self.hosts.entry(host).or_default().strikes;
        *count = count.saturating_add_signed(strikes);
        if *count < self.policy.node_failures {
            self.struck.remove(&host);
        } else if host == node {
            self.struck.insert(node, record.node.clone());
        }
        let policy = self.policy.of(phase);
        // Its other attempt may yet succeed.
        if task.failures < policy.attempts || !task.running.is_empty() {
            return;
        }
        // Some reducers may have read the output of a map that once succeeded.
        let may_skip = task.winner.is_none()
            && (self.tally(phase).skipped + 1) * 100
                <= policy.failures_percent as usize * self.tasks(phase).len();
        let failure = self.blame(place, failure);
        if may_skip {
            self.change(phase, attempt.task, |task| task.is_left_out = true);
            self.tallies[phase as usize].skipped += 1;
            self.skipped.push((attempt, JobFailure { log: String::new(), ..failure }));
        } else {
            self.stop(Verdict::Failed(failure));
        }
    }

    fn count_mishap(&mut self, place: usize, cause: &str) {
        let attempt = self.history[place].attempt.unwrap_or_default();
        let task = &mut self.tasks[attempt.phase() as usize][attempt.task as usize];
        task.mishaps += 1;
        if task.mishaps >= MOST_MISHAPS {
            let cause =
                format!("the task's work was lost {MOST_MISHAPS} times, last because {cause}");
            self.stop(Verdict::Failed(
                self.blame(place, AttemptFailure { cause, log: String::new() }),
            ));
        }
    }

    fn distrust(&mut self, bad: &BadSource) {
        let source = bad.attempt.unwrap_or_default();
        let Some(node) = self.holder_of(source) else { return };
        self.change(Phase::Map, source.task, |task| {
            task.loss = Some(Loss::Bad);
            task.failed_on.push(node);
        });
        if let Some(place) = self.tasks(Phase::Map)[source.task as usize].winner {
            self.count_mishap(place, &format!("its output could not be read: {}", bad.cause));
            let host = self.hosts.entry(node).or_default();
            host.complaints += 1;
            if host.complaints >= MOST_COMPLAINTS {
                self.struck.insert(node, self.history[place].node.clone());
                self.mark_outputs(node, None, Some(Loss::Bad));
            }
        }
    }

    /// Changes what is known of each output on `node` whose map is not being run again.
    fn mark_outputs(&mut self, node: NodeId, from: Option<Loss>, to: Option<Loss>) {
        if self.is_phase_done(Phase::Reduce) {
            return;
        }
        for index in self.hosts.get(&node).map(|host| host.outputs.clone()).unwrap_or_default() {
            let task = &self.tasks(Phase::Map)[index as usize];
            let is_there = task.winner.is_some_and(|place| self.history[place].node_id == node.0);
            if is_there && task.loss == from && task.running.is_empty() {
                self.change(Phase::Map, index, |task| task.loss = to);
            }
        }
    }

    fn resume(&mut self, at_ms: u64) {
        let mut highest = self.first_number;
        for place in 0..self.history.len() {
            let attempt = self.history[place].attempt.unwrap_or_default();
            highest = highest.max(attempt.number);
            if self.history[place].fate() == Fate::Running {
                self.close(place, Fate::Lost, "its coordinator stopped", at_ms);
                self.change(attempt.phase(), attempt.task, |task| task.running.clear());
            }
        }
        self.first_number = (highest + 1).next_multiple_of(NUMBERS_PER_COORDINATOR);
    }

    fn blame(&self, place: usize, failure: AttemptFailure) -> JobFailure {
        let record = &self.history[place];
        let attempt = record.attempt.unwrap_or_default();
        JobFailure {
            cause: failure.cause,
            attempt: attempt.name(self.id),
            node: record.node.clone(),
            input: self.input_of(attempt),
            log: failure.log,
        }
    }

    fn stop(&mut self, verdict: Verdict) {
        if !self.is_decided() {
            self.stopped = Some(verdict);
        }
    }
}
