//! The metrics of jobs, which only the coordinator knows.

use std::sync::Arc;

use dfs_monitor::{Counter, Scrape};
use dfs_protocol::wire::jobs::JobState;

use super::{Candidate, Role};

const ENDS: [JobState; 3] = [JobState::Succeeded, JobState::Failed, JobState::Killed];

/// The jobs that have ended while this node coordinated, in any term. Clones share the counts.
#[derive(Clone, Default)]
pub(super) struct EndedJobs(Arc<[Counter; ENDS.len()]>);

impl EndedJobs {
    pub fn count(&self, state: JobState) {
        ENDS.iter().position(|end| *end == state).map(|at| self.0[at].inc());
    }
}

impl Candidate {
    pub fn measure(&self, scrape: &mut Scrape) {
        let ended = ENDS.iter().zip(&*self.ended_jobs.0);
        let ended = ended.map(|(state, count)| ([("state", state.to_string())], count.get()));
        scrape.counters("dfs_jobs_ended", "Jobs that ended while this node coordinated.", ended);
        let role = self.role.borrow().clone();
        let is_coordinator = matches!(role, Role::Coordinator(_));
        scrape.gauge("dfs_coordinator", "Whether it coordinates jobs.", is_coordinator.into());
        let Role::Coordinator(coordinator) = role else { return };
        let load = coordinator.state.lock().scheduler.load();
        let jobs = [("queued", load.queued_jobs), ("running", load.running_jobs)];
        let jobs = jobs.map(|(state, count)| ([("state", state)], count));
        scrape.gauges("dfs_jobs", "Jobs that have not ended.", jobs);
        scrape.gauge("dfs_used_slots", "The cores that running tasks have been given.", load.cores);
    }
}
