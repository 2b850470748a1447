//! How much there is to do, for metrics.

use super::Scheduler;

pub struct Load {
    /// Those that no attempt has been started for.
    pub queued_jobs: u64,
    pub running_jobs: u64,
    pub cores: u64,
}

impl Scheduler {
    pub fn load(&self) -> Load {
        let queued_jobs = self.jobs.values().filter(|it| it.job.history.is_empty()).count() as u64;
        Load {
            queued_jobs,
            running_jobs: self.jobs.len() as u64 - queued_jobs,
            cores: self.nodes.iter().map(|node| node.used.vcores).sum(),
        }
    }
}
