//! Sees a job from its journal to its end: publish, write the report, sweep, drop the journal.
//!
//! A job succeeded exactly when its output was published. The inode to be published is journalled
//! first, so that the next coordinator can tell whether it was.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use dfs_client::Client;
use dfs_protocol::wire::jobs::event::Change;
use dfs_protocol::wire::jobs::{Attempts, Event, JobId, JobReport, JobSpec, JobState};
use dfs_protocol::wire::{self, Nothing};
use dfs_protocol::{Error, ErrorKind, Result, now_ms};
use tokio::sync::watch;
use tokio_util::task::TaskTracker;

use super::staging::Staging;
use super::{Coordinator, Duties, RETRY_PERIOD, skipped};
use crate::scheduler::{Job, Verdict, failure};

/// How often a step is tried while the cluster is unavailable.
const TRIES: u32 = 60;

pub(super) fn staging_of(job: &Job) -> Staging {
    Staging::new(job.id, job.submitted.staging.clone(), &job.spec)
}

/// Whether trying again may help.
fn is_passing(error: &Error) -> bool {
    use ErrorKind::{Busy, OutcomeUnknown, SessionExpired, StorageFull, Unavailable, WriterLost};
    matches!(
        error.kind(),
        Unavailable | OutcomeUnknown | WriterLost | Busy | SessionExpired | StorageFull
    )
}

/// Repeats a step that is safe to repeat, for as long as that may help.
pub(super) async fn patiently<T, F: Future<Output = Result<T>>>(step: impl Fn() -> F) -> Result<T> {
    for _ in 1..TRIES {
        match step().await {
            Err(error) if is_passing(&error) => tokio::time::sleep(RETRY_PERIOD).await,
            outcome => return outcome,
        }
    }
    step().await
}

impl Coordinator {
    /// Takes over the jobs of the last coordinator, each as soon as its journal can be read.
    pub(super) async fn recover(self: &Arc<Self>) -> Result<()> {
        let ids = self.store.journal_ids().await?;
        self.state.lock().arriving.clone_from(&ids);
        for id in ids {
            let this = self.clone();
            self.spawn(async move {
                while let Err(error) = patiently(|| this.resume(id)).await {
                    tracing::error!(job = %id, %error, "cannot resume a job");
                    if !is_passing(&error) {
                        break;
                    }
                }
                this.state.lock().arriving.retain(|other| *other != id);
            });
        }
        Ok(())
    }

    async fn resume(self: &Arc<Self>, id: JobId) -> Result<()> {
        let mut events = self.store.events(id).await?;
        events.push(Event { at_ms: now_ms(), change: Some(Change::Resumed(Nothing {})) });
        let job = Job::from_events(&events)?;
        if self.store.report(id).await?.is_some() {
            self.keep_attempts(id, |page| Some(job.attempts(page))).await;
            self.sweep(&staging_of(&job), &job.submitted.grant).await;
            self.forget(id, job.submitted.grant).await;
            return Ok(());
        }
        self.store.write_journal(id, &events).await?;
        // The last coordinator may have died between the journal and this.
        if job.verdict().is_none() {
            let token = self.draw_token(&job.submitted.grant).await;
            match async { staging_of(&job).create(&token?.user).await }.await {
                Err(error) if is_passing(&error) => return Err(error),
                created => created.unwrap_or_else(
                    |error| tracing::warn!(job = %id, %error, "cannot prepare to resume a job"),
                ),
            }
        }
        self.find_workers().await?;
        tracing::info!(job = %id, "resuming a job");
        self.activate(job);
        Ok(())
    }

    /// Starts running a job whose journal and staging directory exist.
    pub(super) fn activate(self: &Arc<Self>, job: Job) {
        let id = job.id;
        let (journal, appending) = self.store.appender(id);
        let duties = Duties {
            journal,
            spec_for_tasks: JobSpec { inputs: Vec::new(), ..job.spec.clone() },
            attempts: HashMap::new(),
            streams: TaskTracker::new(),
            map_settled: watch::Sender::new(()),
            ended: watch::Sender::new(None),
        };
        self.spawn(appending);
        self.change(|state| {
            state.jobs.insert(id, duties);
            state.scheduler.add_job(job, now_ms());
        });
        self.job_added.notify_waiters();
    }

    /// Ends a job that has its verdict.
    pub(super) async fn finish(self: &Arc<Self>, id: JobId) -> Option<()> {
        let (verdict, mut report, staging, grant, settings, streams) =
            self.with_job(id, |active, duties| {
                let job = &active.job;
                (
                    job.verdict(),
                    active.report(),
                    staging_of(job),
                    job.submitted.grant.clone(),
                    job.settings.clone(),
                    duties.streams.clone(),
                )
            })?;
        // A job that succeeds does not wait for the slow attempts that it has overtaken.
        streams.close();
        if verdict != Some(Verdict::Complete) {
            streams.wait().await;
        }
        let publish = || async {
            let token = self.draw_token(&grant).await?;
            self.publish(&staging, &token.user.with_settings(&settings)).await
        };
        let (state, cause) = match verdict? {
            Verdict::Complete => match patiently(publish).await {
                Ok(()) => (JobState::Succeeded, None),
                Err(_) if self.was_published_after_all(&staging, &grant).await => {
                    (JobState::Succeeded, None)
                }
                Err(error) => (JobState::Failed, Some(failure(error))),
            },
            Verdict::Failed(cause) => (JobState::Failed, Some(cause)),
            Verdict::Killed => (JobState::Killed, None),
        };
        let progress = if state == JobState::Succeeded { 1.0 } else { report.progress };
        report = JobReport {
            state: state.into(),
            failure: cause,
            finished_ms: Some(now_ms()),
            progress,
            status: String::new(),
            ..report
        };
        tracing::info!(job = %id, %state, "a job has ended");
        self.ended_jobs.count(state);
        let stored = self.store_report(&report, &staging, &grant).await;
        let has_stragglers = !streams.is_empty();
        self.sweep(&staging, &grant).await;
        self.with_job(id, |_, duties| duties.ended.send_replace(Some(report.clone())));
        for link in self.state.lock().workers.values() {
            link.ended_jobs.send(id).ok();
        }
        // Until the report is stored, the job stays in memory, where waiters still find it.
        if let Err(error) = stored {
            tracing::warn!(job = %id, %error, "cannot store a job's report yet");
            while self.store.write_report(&report).await.is_err() {
                tokio::time::sleep(10 * RETRY_PERIOD).await;
            }
        }
        // Until it is dead, an overtaken attempt can make its directory again.
        if has_stragglers {
            streams.wait().await;
            self.sweep(&staging, &grant).await;
        }
        self.keep_attempts(id, |page| self.with_job(id, |active, _| active.attempts(page))).await;
        self.change(|state| {
            state.jobs.remove(&id);
            state.scheduler.remove_job(id);
        });
        self.forget(id, grant).await;
        Some(())
    }

    /// Until the report is stored, a later coordinator could end the job otherwise, so no one is told.
    /// Only a cluster that stays full makes this fail.
    async fn store_report(
        &self,
        report: &JobReport,
        staging: &Staging,
        grant: &Bytes,
    ) -> Result<()> {
        let mut refusals = 0;
        while let Err(error) = self.store.write_report(report).await {
            if error.kind() == ErrorKind::StorageFull {
                refusals += 1;
                if refusals == TRIES {
                    return Err(error);
                } else if refusals == 1 && report.state() != JobState::Succeeded {
                    // It may be this job's files that fill it.
                    self.sweep(staging, grant).await;
                }
            }
            tokio::time::sleep(RETRY_PERIOD).await;
        }
        Ok(())
    }

    /// Starts no more attempts, and makes all that has happened to jobs so far durable.
    pub(super) async fn wind_down(&self) {
        self.state.lock().is_stopping = true;
        let ids: Vec<JobId> = self.state.lock().jobs.keys().copied().collect();
        let mut syncs = Vec::new();
        for id in ids {
            syncs.push(patiently(move || self.journalled(id)));
        }
        self.deposed.run_until_cancelled(futures_util::future::join_all(syncs)).await;
    }

    /// Waits until the job's events so far are durable. One that has been put away has none.
    pub(super) async fn journalled(&self, id: JobId) -> Result<()> {
        let synced = self.with_job(id, |_, duties| duties.journal.synced());
        match synced {
            Some(synced) => synced.await,
            None => Ok(()),
        }
    }

    async fn publish(self: &Arc<Self>, staging: &Staging, user: &Client) -> Result<()> {
        let id = staging.job;
        let gone = || Error::unavailable(id, "the job is no longer running");
        let synced = || self.with_job(id, |_, duties| duties.journal.synced()).ok_or_else(gone);
        let known = self.with_job(id, |active, _| {
            (active.job.committing, active.job.winners().collect(), skipped::manifest(&active.job))
        });
        let (committing, winners, manifest) = known.ok_or_else(gone)?;
        if let Some(inode) = committing
            && staging.was_published(user, inode).await?
        {
            return Ok(());
        }
        // Once a winner's files have moved, no later coordinator may choose another.
        synced()?.await?;
        let inode = staging.gather(user, winners).await?;
        if let Some(manifest) = manifest {
            user.write(format!("{}/{}", staging.gathered(), JobReport::SKIPPED_MANIFEST), manifest)
                .await?;
        }
        self.change(|state| state.scheduler.record(id, Change::Committing(inode.0), now_ms()));
        synced()?.await?;
        staging.publish(user).await
    }

    /// A rename whose answer was lost may have applied, and only the namenode can say. While that
    /// is out of reach no one can ask about the job either, so this waits for it.
    async fn was_published_after_all(&self, staging: &Staging, grant: &Bytes) -> bool {
        let Some(inode) = self.with_job(staging.job, |active, _| active.job.committing).flatten()
        else {
            return false;
        };
        loop {
            let check =
                async { staging.was_published(&self.draw_token(grant).await?.user, inode).await };
            match check.await {
                Err(error) if is_passing(&error) => tokio::time::sleep(RETRY_PERIOD).await,
                answer => return answer.unwrap_or(false),
            }
        }
    }

    async fn keep_attempts(&self, id: JobId, page: impl Fn(u32) -> Option<Attempts>) {
        let pages: Vec<_> =
            (0..).map_while(page).take_while(|page| !page.attempts.is_empty()).collect();
        if let Err(error) = patiently(|| self.store.write_attempts(id, &pages)).await {
            tracing::warn!(job = %id, %error, "cannot store a job's attempts");
        }
    }

    pub(super) async fn sweep(&self, staging: &Staging, grant: &Bytes) {
        let sweep = || async { staging.sweep(&self.draw_token(grant).await?.user).await };
        if let Err(error) = patiently(sweep).await {
            tracing::warn!(path = %staging.dir, %error, "cannot remove a job's staging directory");
        }
    }

    /// Drops what a job needed in order to run.
    async fn forget(&self, id: JobId, grant: Bytes) {
        patiently(|| self.store.client.call(wire::DropGrant { grant: grant.clone() })).await.ok();
        self.drop_journal(id).await;
        self.store.trim_history().await.ok();
        self.trim_logs(id).await.ok();
    }

    pub(super) async fn drop_journal(&self, id: JobId) {
        if let Err(error) = patiently(|| self.store.remove_journal(id)).await {
            tracing::warn!(job = %id, %error, "cannot remove a job's journal");
        }
    }
}
