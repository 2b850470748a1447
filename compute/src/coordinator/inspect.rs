//! Finds the logs and stacks of attempts, and keeps stored logs within their limits.
//!
//! A worker forgets a log only after storing it. So workers are asked first and the file system
//! second, and nothing falls between the two.

use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

use bytes::Bytes;
use dfs_protocol::wire::jobs::inspect::Question;
use dfs_protocol::wire::jobs::worker_request::Action;
use dfs_protocol::wire::jobs::{
    AttemptId, Inspect, JobId, LogPolicy, LoggedAttempts, Phase, TaskLog, TaskStack, WorkerRequest,
};
use dfs_protocol::{Context, Error, ErrorKind, NodeId, Result, settings};
use dfs_transport::quic::Service;
use futures_util::future;
use prost::Message;

use super::Coordinator;
use super::store::REPLICAS;
use crate::scheduler::Job;
use crate::task_log::{self, Log};

/// Longer than a worker waits for a task's stacks.
const ANSWER_LIMIT: Duration = Duration::from_secs(25);
/// What a file counts for besides its bytes, so that their number is bounded too.
const FILE_BYTES: u64 = 4 << 10;

impl Coordinator {
    pub(super) fn log_policy(&self, job: &Job, datanodes: usize) -> LogPolicy {
        let asked = Some(job.settings.get(&settings::TASK_LOG_KIB) << 10).filter(|it| *it > 0);
        let tasks = job.tasks(Phase::Map).len() + job.tasks(Phase::Reduce).len();
        let for_job = self.store.client.settings().get(&settings::HISTORY_LOG_SIZE) / 4;
        let bytes = asked.unwrap_or(u64::MAX).min(for_job / tasks.max(1) as u64);
        LogPolicy { bytes, replicas: datanodes.clamp(1, REPLICAS) as u32 }
    }

    /// The caller may see the job.
    pub(super) async fn inspect(&self, inspect: Inspect) -> Result<Bytes> {
        let answer = match inspect.question {
            Some(Question::Logged(_)) => self.logged(inspect).await?.encode_to_vec(),
            Some(Question::LogFrom(from)) => self.log(inspect, from).await?.encode_to_vec(),
            Some(Question::Stack(_)) => self.stack(inspect).await?.encode_to_vec(),
            None => return Err(Error::of(ErrorKind::Unsupported, "the question")),
        };
        Ok(answer.into())
    }

    async fn logged(&self, inspect: Inspect) -> Result<LoggedAttempts> {
        let job = inspect.job.unwrap_or_default();
        let held = self.ask_workers::<LoggedAttempts>(inspect, None).await;
        let mut all: BTreeSet<_> = held.into_iter().flat_map(|it| it.attempts).collect();
        let stored = self.store.names_in(task_log::job_directory(job)).await?;
        all.extend(stored.iter().filter_map(|name| AttemptId::parse(job, name).ok()));
        let later = all.into_iter().filter(|attempt| Some(*attempt) > inspect.attempt);
        Ok(LoggedAttempts { attempts: later.take(LoggedAttempts::MOST).collect() })
    }

    async fn log(&self, inspect: Inspect, from: u64) -> Result<TaskLog> {
        let node = self.node_running(inspect);
        if node.is_none()
            && let Some(log) = self.stored_log(inspect).await?.filter(|log| log.is_complete)
        {
            return Ok(log.read(from));
        }
        if let Some(part) = self.ask_workers(inspect, node).await.pop() {
            return Ok(part);
        }
        let mut log = self.stored_log(inspect).await?.unwrap_or_default();
        // If its node was lost, this is all there will be.
        log.is_complete |= node.is_none();
        Ok(log.read(from))
    }

    async fn stack(&self, inspect: Inspect) -> Result<TaskStack> {
        let node = self.node_running(inspect);
        if node.is_none()
            && let Some(saved) = self.stored_log(inspect).await?.and_then(|log| log.saved_stack())
        {
            return Ok(saved);
        }
        let held = self.ask_workers::<TaskStack>(inspect, node).await.pop();
        if let Some(stack) = held.filter(|stack| stack.is_saved || node.is_some()) {
            return Ok(stack);
        }
        let cause = match node {
            Some(_) => "it is just starting or ending, or its node does not answer",
            None => "it is not running, and no stack was saved, as one is on a timeout",
        };
        let name = inspect.attempt.unwrap_or_default().name(inspect.job.unwrap_or_default());
        let saved = self.stored_log(inspect).await?.and_then(|log| log.saved_stack());
        saved.ok_or_else(|| Error::new(ErrorKind::NotFound, name, cause))
    }

    fn node_running(&self, inspect: Inspect) -> Option<NodeId> {
        let attempt = inspect.attempt?;
        self.with_job(inspect.job?, |active, _| {
            active.job.task_of(attempt)?;
            let mut running = active.job.running_attempts(attempt.phase(), attempt.task);
            running.find(|it| it.attempt == Some(attempt)).map(|it| NodeId(it.node_id))
        })?
    }

    /// The answers of one worker, or of all.
    async fn ask_workers<R: Message + Default>(
        &self,
        inspect: Inspect,
        only: Option<NodeId>,
    ) -> Vec<R> {
        let links: Vec<_> = {
            let state = self.state.lock();
            let asked = state.workers.iter().filter(|(id, _)| only.is_none_or(|only| only == **id));
            asked.map(|(_, link)| (link.address.clone(), link.lost.clone())).collect()
        };
        let request = &WorkerRequest { action: Some(Action::Inspect(inspect)) };
        let answers = links.into_iter().map(|(address, lost)| async move {
            let ask = async {
                let dialer = self.store.client.dialer();
                dialer.open(&address, Service::Worker).await?.request::<R>(request).await
            };
            lost.run_until_cancelled(tokio::time::timeout(ANSWER_LIMIT, ask)).await?.ok()?.ok()
        });
        future::join_all(answers).await.into_iter().flatten().collect()
    }

    async fn stored_log(&self, inspect: Inspect) -> Result<Option<Log>> {
        let path =
            task_log::path(inspect.job.unwrap_or_default(), inspect.attempt.unwrap_or_default());
        match self.store.client.read(&path).await {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            contents => Log::from_file(&contents?).about(path).map(Some),
        }
    }

    /// Submitters choose ids, and must not inherit what a forgotten job has left under one.
    pub(super) async fn drop_stale_logs(&self, new: JobId) -> Result<()> {
        match self.store.client.try_stat(task_log::job_directory(new)).await? {
            Some(stale) => self.store.client.remove_all(&stale.path).await,
            None => Ok(()),
        }
    }

    /// Deletes the logs of jobs that have left the history, and then of the oldest jobs until the
    /// rest fit. Those of unfinished jobs stay, and those of `just_ended`.
    pub(super) async fn trim_logs(&self, just_ended: JobId) -> Result<()> {
        let names = self.store.names_in(task_log::directory()).await?;
        let mut jobs: BTreeSet<JobId> = names.iter().filter_map(|name| name.parse().ok()).collect();
        {
            let state = self.state.lock();
            let is_active = |id: &JobId| state.jobs.contains_key(id) || state.arriving.contains(id);
            jobs.retain(|id| !is_active(id) && *id != just_ended);
        }
        if jobs.is_empty() {
            return Ok(());
        }
        let client = &self.store.client;
        let remembered: HashSet<_> = self.store.report_ids().await?.into_iter().collect();
        for id in jobs.iter().filter(|id| !remembered.contains(id)) {
            client.remove_all(task_log::job_directory(*id)).await?;
        }
        let size = |path| async move {
            client.summary(path).await.map(|sum| sum.length + sum.files * FILE_BYTES)
        };
        let limit = client.settings().get(&settings::HISTORY_LOG_SIZE);
        let mut total = size(task_log::directory()).await?;
        for id in jobs.iter().filter(|id| remembered.contains(id)) {
            if total <= limit {
                break;
            }
            total = total.saturating_sub(size(task_log::job_directory(*id)).await?);
            client.remove_all(task_log::job_directory(*id)).await?;
        }
        Ok(())
    }
}
