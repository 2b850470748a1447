//! A worker, as its process's monitor sees it.

use std::sync::Arc;

use dfs_monitor::{Calls, Part, Scrape};
use dfs_protocol::wire::Checkup;
use dfs_protocol::wire::jobs::AttemptEnd;
use dfs_protocol::wire::jobs::attempt_end::Outcome;
use dfs_transport::quic::Paths;

use super::{Shared, enlist};
use crate::coordinator::Candidate;

const OUTCOMES: [&str; 4] = ["succeeded", "failed", "bad_source", "interrupted"];

pub(super) struct Watched(pub Arc<Shared>, pub Arc<Candidate>);

/// The attempts that have ended here.
pub(super) struct Ended(Calls);

impl Ended {
    pub fn new() -> Self {
        Self(Calls::new(OUTCOMES.len()))
    }

    pub fn count(&self, took: std::time::Duration, end: &AttemptEnd) {
        let outcome = match end.outcome {
            Some(Outcome::Succeeded(_)) => 0,
            Some(Outcome::Failed(_)) => 1,
            Some(Outcome::BadSource(_)) => 2,
            Some(Outcome::Interrupted(_)) | None => 3,
        };
        self.0.record(took, outcome);
    }
}

impl Part for Watched {
    fn measure(&self, scrape: &mut Scrape) {
        let Shared { client, attempts, sandbox, ended: Ended(ended), .. } = &*self.0;
        let slots = enlist::size(client.settings()).vcores;
        scrape.gauge("dfs_worker_slots", "Its cores for tasks, before oversubscription.", slots);
        scrape.gauge("dfs_worker_running_attempts", "Attempts under way.", attempts.len() as u64);
        let help = "Whether the sandbox lets anyone's jobs run here.";
        scrape.gauge("dfs_worker_confined", help, sandbox.confines().into());
        let counts = ended.outcomes().map(|(at, count)| ([("outcome", OUTCOMES[at])], count));
        scrape.counters("dfs_worker_attempts", "Attempts that have ended.", counts);
        scrape.histogram("dfs_worker_attempt_seconds", "How long those ran.", &ended.latencies);
        self.1.measure(scrape);
    }

    fn examine(&self, checkup: &mut Checkup) {
        checkup.sandbox = Some(self.0.sandbox.state());
    }

    fn paths(&self) -> Vec<Arc<Paths>> {
        vec![self.0.client.dialer().paths()]
    }
}
