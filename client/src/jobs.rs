//! Submitting and following jobs. The coordinator is shown a short-lived ticket, never the token.

use std::time::{Duration, Instant};

use dfs_protocol::wire::jobs::job_request::Action;
pub use dfs_protocol::wire::jobs::{
    AttemptId, AttemptRecord, Attempts, Counters, Fate, HeavyKey, JobFailure, JobId, JobReport,
    JobSpec, JobState, Locality, NamedOutput, Phase, Skew, TaskLog, TaskStack, job_spec::Program,
};
use dfs_protocol::wire::jobs::{GetAttempts, GetJob, JobReports, JobRequest, Submit};
use dfs_protocol::wire::{self, NodeAddress};
use dfs_protocol::{DfsPath, Error, ErrorKind, Result, now_ms, settings};
use dfs_transport::quic::Service;
use prost::Message;

use crate::Client;

/// A dead coordinator's lock is free only once its session has expired, so the wait for a new one
/// is this much longer than the wait for a namenode.
const ELECTION_LIMIT: Duration = Duration::from_secs(30);
const FIRST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

impl Client {
    /// Starts a job, and returns once it would survive a restart. This client's settings fill in
    /// those that `spec` lacks. A missing input or an existing output is refused.
    pub async fn submit_job(&self, mut spec: JobSpec) -> Result<JobReport> {
        let mut all = self.settings().clone();
        spec.settings.iter().try_for_each(|(key, text)| all.set(key, text))?;
        spec.settings = all.given().map(|(key, text, _)| (key.into(), text.into())).collect();
        spec.output = DfsPath::parse(&spec.output)?.into();
        let id = JobId { time_ms: now_ms(), number: fastrand::u32(..10_000) };
        let grant = self.call(wire::CreateGrant {}).await?.secret;
        self.ask(Action::Submit(Submit { id: Some(id), spec: Some(spec), grant })).await
    }

    /// A job as it is now.
    pub async fn job(&self, id: JobId) -> Result<JobReport> {
        self.job_within(id, Duration::ZERO).await
    }

    /// A job as soon as it ends, or as it is after `wait`, or after a minute if that is sooner.
    pub async fn job_within(&self, id: JobId, wait: Duration) -> Result<JobReport> {
        let wait_ms = wait.as_millis().try_into().unwrap_or(u32::MAX);
        self.ask(Action::Get(GetJob { id: Some(id), wait_ms })).await
    }

    /// Waits for a job to end. The report says whether it succeeded.
    pub async fn wait_for_job(&self, id: JobId) -> Result<JobReport> {
        loop {
            let report = self.job_within(id, Duration::MAX).await?;
            if report.state().is_final() {
                return Ok(report);
            }
        }
    }

    /// Up to a thousand attempts of a running or finished job, in the order in which they started.
    /// Pages count from 0, and one past the end is empty.
    pub async fn job_attempts(&self, id: JobId, page: u32) -> Result<Attempts> {
        self.ask(Action::Attempts(GetAttempts { id: Some(id), page })).await
    }

    /// Kills a job and waits for it to end. One whose tasks have all finished is past killing.
    pub async fn kill_job(&self, id: JobId) -> Result<JobReport> {
        self.ask(Action::Kill(id)).await
    }

    /// The caller's jobs, oldest first and without counters; for the superuser, everyone's.
    pub async fn jobs(&self) -> Result<Vec<JobReport>> {
        Ok(self.ask::<JobReports>(Action::List(wire::Nothing {})).await?.reports)
    }

    /// Every request is safe to repeat.
    pub(crate) async fn ask<R: Message + Default>(&self, action: Action) -> Result<R> {
        let limit = self.settings().get(&settings::RETRY_WINDOW) + ELECTION_LIMIT;
        let (mut first_failure, mut pause) = (None, FIRST_PAUSE);
        loop {
            let (ticket, note) = tokio::join!(
                self.call(wire::GetCallerTicket {}),
                self.lock_note(JobId::COORDINATOR_LOCK)
            );
            let request = JobRequest { ticket: ticket?.ticket, action: Some(action.clone()) };
            let error = match note {
                Ok(note) => match self.ask_at(&NodeAddress::decode(note)?, &request).await {
                    Err(error) if error.kind() == ErrorKind::Unavailable => error,
                    // The key of tickets has just changed. A bad token gets no ticket at all.
                    Err(error) if error.kind() == ErrorKind::Unauthenticated => error,
                    outcome => return outcome,
                },
                Err(error) if error.kind() == ErrorKind::NotFound => {
                    Error::unavailable("", "there is none")
                }
                Err(error) => return Err(error),
            };
            if first_failure.get_or_insert_with(Instant::now).elapsed() > limit {
                let cause = format!(
                    "no job coordinator can serve ({error}); check that datanodes are running"
                );
                return Err(Error::unavailable("", cause));
            }
            tokio::time::sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    async fn ask_at<R: Message + Default>(
        &self,
        node: &NodeAddress,
        request: &JobRequest,
    ) -> Result<R> {
        self.dialer().open(node, Service::Coordinator).await?.request(request).await
    }
}
