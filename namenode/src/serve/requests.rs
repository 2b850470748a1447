//! Counts and times the requests that the leader serves.

use std::sync::Arc;
use std::time::Duration;

use dfs_monitor::{Calls, Scrape};
use dfs_protocol::ErrorKind;
use dfs_protocol::wire::request::Operation;
use dfs_transport::rpc::Observer;

/// An outcome is the number of a kind of error, or this, which is above them all.
const SUCCESS: usize = 255;

/// In the order of [`Operation::NAMES`].
pub struct Requests(Vec<Arc<OneOperation>>);

struct OneOperation(Calls);

impl Observer for OneOperation {
    fn answered(&self, took: Duration, failure: Option<ErrorKind>) {
        self.0.record(took, failure.map_or(SUCCESS, |kind| kind as usize));
    }
}

impl Requests {
    pub fn new() -> Self {
        Self(
            Operation::NAMES.iter().map(|_| OneOperation(Calls::new(SUCCESS + 1)).into()).collect(),
        )
    }

    pub fn observer(&self, operation: &Operation) -> Arc<dyn Observer> {
        self.0[operation.index()].clone()
    }

    pub fn measure(&self, scrape: &mut Scrape) {
        let all = Operation::NAMES.iter().copied().zip(self.0.iter().map(|it| &it.0));
        let used: Vec<_> = all.filter(|(_, calls)| !calls.is_unused()).collect();
        let counts = used.iter().flat_map(|&(name, calls)| {
            calls.outcomes().map(move |(outcome, count)| {
                let kind = ErrorKind::try_from(outcome as i32);
                let outcome = kind.map_or("ok".into(), |kind| kind.as_str_name().to_lowercase());
                ([("operation", name.to_owned()), ("outcome", outcome)], count)
            })
        });
        scrape.counters("dfs_namenode_requests", "Requests that it has served as leader.", counts);
        scrape.histograms(
            "dfs_namenode_request_seconds",
            "The time from a request's arrival to its answer.",
            used.iter().map(|&(name, calls)| ([("operation", name)], &calls.latencies)),
        );
    }
}
