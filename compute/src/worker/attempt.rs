//! Runs one attempt: makes its directory, fetches its side files and its part of the shuffle, starts its process,
//! keeps its map output, and leaves nothing else behind.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use dfs_mapreduce::task::{MAP_OUTPUT, VERSION};
use dfs_protocol::wire::jobs::attempt_end::Outcome;
use dfs_protocol::wire::jobs::attempt_update::News;
use dfs_protocol::wire::jobs::job_spec::Program;
use dfs_protocol::wire::jobs::{
    Assignment, AttemptEnd, AttemptFailure, AttemptUpdate, Feed, Phase, TaskStart,
};
use dfs_protocol::{Context, Error, Result, settings};
use dfs_transport::quic::{Sender, Stream};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::equip::Equipment;
use super::process::TaskProcess;
use super::records::Record;
use super::{Shared, blocking};
use crate::task_log::harmless;

/// The most of a failure's cause that is passed on.
const CAUSE_BYTES: usize = 2000;

impl Shared {
    /// An error means that the coordinator is out of reach.
    pub(super) async fn run_attempt(&self, assignment: Assignment, stream: Stream) -> Result<()> {
        let Stream { mut sender, mut receiver } = stream;
        let (pass_on, feeds) = mpsc::unbounded_channel();
        let listen = async {
            while let Ok(feed) = receiver.message().await {
                pass_on.send(feed).ok();
            }
        };
        let name = assignment.attempt.unwrap_or_default().name(assignment.job.unwrap_or_default());
        let dir = self.dir.join("attempts").join(&name);
        let (unwanted, began) = (self.stopping.child_token(), std::time::Instant::now());
        let (record, keeper) = self.records.open(&assignment, &self.client);
        let end = {
            let mut running = std::pin::pin!(self.execute(
                assignment,
                feeds,
                &dir,
                record,
                &mut sender,
                &unwanted
            ));
            tokio::select! {
                end = &mut running => end,
                () = listen => {
                    unwanted.cancel();
                    running.await
                }
            }
        };
        keeper.close().await;
        let end = end.unwrap_or_else(AttemptEnd::failed);
        self.ended.count(began.elapsed(), &end);
        if let Some(Outcome::Failed(failure)) = &end.outcome {
            tracing::warn!(attempt = name, error = %failure.cause, "an attempt failed");
        }
        // A stopping worker says nothing, so that it is taken for lost and sent no more.
        let mut sent = Ok(());
        if !self.stopping.is_cancelled() {
            sent = sender.message(&AttemptUpdate { news: Some(News::End(end)) }).await;
            sender.finish();
        }
        self.remove_attempt(dir).await;
        self.cache.trim();
        sent
    }

    async fn execute(
        &self,
        assignment: Assignment,
        mut feeds: mpsc::UnboundedReceiver<Feed>,
        dir: &Path,
        record: Arc<Record>,
        coordinator: &mut Sender,
        unwanted: &CancellationToken,
    ) -> Result<AttemptEnd> {
        let (job, attempt) =
            (assignment.job.unwrap_or_default(), assignment.attempt.unwrap_or_default());
        let job_settings = assignment.spec.clone().unwrap_or_default().parse_settings()?;
        let (sandbox, made) = (self.sandbox.clone(), dir.to_owned());
        blocking(move || sandbox.make_dir(&made).about(made.display())).await?;
        let equipped = unwanted.run_until_cancelled(self.equip(&assignment, &job_settings, dir));
        let Some(Equipment { mut command, side_files }) = equipped.await.transpose()? else {
            return Ok(AttemptEnd::interrupted());
        };
        let shuffle = self.gather(&assignment, &job_settings, dir, &mut feeds, coordinator);
        let segments = match unwanted.run_until_cancelled(shuffle).await {
            Some(Ok(segments)) => segments,
            Some(Err(end)) => return Ok(end),
            None => return Ok(AttemptEnd::interrupted()),
        };
        let slot = self.slots.prepare(&assignment, &job_settings, &mut command)?;
        let program = assignment.spec.as_ref().and_then(|spec| spec.program.as_ref());
        let is_built_in = !matches!(program, Some(Program::Binary(_)));
        let start = TaskStart {
            version: VERSION,
            assignment: Some(assignment),
            namenodes: self.client.namenode_addresses(),
            fingerprint: self.client.fingerprint().to_string(),
            node: self.node.id,
            segments,
        };
        let mut process =
            TaskProcess::start(&self.spawner, &self.sandbox, command, record.clone()).await?;
        let probe = process.probe.clone();
        let timeout = job_settings.get(&settings::TASK_TIMEOUT);
        let said = tokio::select! {
            said = converse(&mut process, &start, timeout, &record, coordinator) => Some(said),
            () = slot.until_exceeded(&probe, is_built_in) => Some(Ok(None)),
            () = unwanted.cancelled() => None,
        };
        let (death, log) = process.end().await;
        let cause = match said {
            None => return Ok(AttemptEnd::interrupted()),
            Some(Ok(Some(AttemptEnd { outcome: Some(Outcome::Failed(failure)) }))) => failure.cause,
            Some(Ok(Some(mut end))) => {
                let fetched = side_files.iter().filter(|held| held.was_fetched).count();
                if let Some(Outcome::Succeeded(counters)) =
                    end.outcome.as_mut().filter(|_| fetched > 0)
                {
                    counters.add("SIDE_FILES_FETCHED", fetched as i64);
                }
                let has_output =
                    attempt.phase() == Phase::Map && job_settings.get(&settings::JOB_REDUCES) > 0;
                if has_output && matches!(end.outcome, Some(Outcome::Succeeded(_))) {
                    keep_output(dir.join(MAP_OUTPUT), self.output_path(job, attempt)).await?;
                }
                return Ok(end);
            }
            Some(Ok(None)) => death,
            Some(Err(error)) => error.to_string(),
        };
        let cause = slot.explain(harmless(&cause.as_bytes()[..cause.len().min(CAUSE_BYTES)]));
        Ok(Outcome::Failed(AttemptFailure { cause, log }).into())
    }
}

/// Passes progress on until the task says how it ended; `None` if it dies without a word.
async fn converse(
    process: &mut TaskProcess,
    start: &TaskStart,
    timeout: Duration,
    record: &Record,
    coordinator: &mut Sender,
) -> Result<Option<AttemptEnd>> {
    let limit = if timeout.is_zero() { Duration::MAX } else { timeout };
    if let Ok(sent) = tokio::time::timeout(limit, process.send(start)).await {
        if sent.is_err() {
            return Ok(None);
        }
        while let Ok(update) = tokio::time::timeout(limit, process.receive()).await {
            match update? {
                Some(AttemptUpdate { news: Some(News::End(end)) }) => return Ok(Some(end)),
                Some(update) => coordinator.message(&update).await?,
                None => return Ok(None),
            }
        }
    }
    let stack = process.probe.stack().await;
    record.log.lock().stack = stack;
    let ids = start.assignment.as_ref().and_then(|it| it.job.zip(it.attempt));
    let ((job, attempt), key) = (ids.unwrap_or_default(), settings::TASK_TIMEOUT.key);
    let cause = format!(
        "the task timed out: it made no progress for {timeout:?}, which is {key}; `dfs job stack {job} {}` shows where it was",
        attempt.name(job)
    );
    Err(Error::unavailable("", cause))
}

async fn keep_output(from: PathBuf, to: PathBuf) -> Result<()> {
    let keep = move || {
        std::fs::create_dir_all(to.parent().unwrap_or(&to))?;
        std::fs::rename(from, &to)?;
        // It is checked where the task cannot change it: a link would make this worker serve any file.
        if to.symlink_metadata()?.is_file() {
            Ok(())
        } else {
            Err(Error::invalid("", "not a file"))
        }
    };
    blocking(keep).await.about("the map's output")
}
