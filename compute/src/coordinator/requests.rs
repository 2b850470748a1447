//! What submitters may ask. A job is shown to its owner and to the superuser, and to no one else.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use dfs_mapreduce::task::{Splits, plan_splits};
use dfs_protocol::wire::claims::Grant;
use dfs_protocol::wire::jobs::event::Change;
use dfs_protocol::wire::jobs::job_request::Action;
use dfs_protocol::wire::jobs::{
    Attempts, Event, GetAttempts, JobId, JobReport, JobReports, JobRequest, JobSpec, Stopped,
    Submit, Submitted,
};
use dfs_protocol::wire::{self, Caller};
use dfs_protocol::{Error, ErrorKind, Result, Settings, now_ms, settings};
use prost::Message;

use super::staging::Staging;
use super::{Coordinator, skipped};
use crate::scheduler::Job;

const MOST_JOBS: usize = 1000;
/// Every assignment carries all of the spec but its inputs, and must fit a message.
const SPEC_BYTES: usize = 3 << 20;
const NAME_BYTES: usize = 255;
const LONGEST_WAIT: Duration = Duration::from_secs(60);

impl Coordinator {
    pub(super) async fn answer(self: &Arc<Self>, request: JobRequest) -> Result<Bytes> {
        let Grant::Caller(caller) = self.ticket_key.open(&request.ticket, now_ms())? else {
            return Err(Error::new(ErrorKind::Unauthenticated, "", "not a caller's ticket"));
        };
        let report = match request.action {
            Some(Action::Submit(submit)) => self.submit(&caller, submit).await?,
            Some(Action::Get(get)) => {
                let wait = Duration::from_millis(get.wait_ms.into());
                self.report(&caller, get.id.unwrap_or_default(), wait).await?
            }
            Some(Action::Kill(id)) => {
                self.report(&caller, id, Duration::ZERO).await?;
                let stopped = Change::Stopped(Stopped { failure: None });
                self.change(|state| state.scheduler.record(id, stopped, now_ms()));
                // The job is killed in any case, and its report is what lasts.
                self.journalled(id).await.ok();
                self.report(&caller, id, LONGEST_WAIT).await?
            }
            Some(Action::List(_)) => return Ok(self.list(&caller).await?.encode_to_vec().into()),
            Some(Action::Attempts(get)) => {
                return Ok(self.attempts(&caller, get).await?.encode_to_vec().into());
            }
            Some(Action::Inspect(inspect)) => {
                self.report(&caller, inspect.job.unwrap_or_default(), Duration::ZERO).await?;
                return self.inspect(inspect).await;
            }
            None => {
                return Err(Error::new(
                    ErrorKind::Unsupported,
                    "",
                    "the cluster runs an older dfs",
                ));
            }
        };
        Ok(report.encode_to_vec().into())
    }

    async fn report(&self, caller: &Caller, id: JobId, wait: Duration) -> Result<JobReport> {
        let ended = self.with_job(id, |active, duties| {
            may_see(caller, &active.job.submitted.owner).then(|| duties.ended.subscribe())
        });
        if let Some(mut ended) = ended.flatten() {
            let waited =
                tokio::time::timeout(wait.min(LONGEST_WAIT), ended.wait_for(Option::is_some)).await;
            if let Some(report) = waited.ok().and_then(|report| report.ok()?.clone()) {
                return Ok(report);
            }
        }
        let report = self.find(id).await?;
        let report = report.ok_or_else(|| {
            Error::new(ErrorKind::NotFound, id, "no such job; `dfs job list` shows them")
        })?;
        if may_see(caller, &report.owner) {
            Ok(report)
        } else {
            Err(Error::of(ErrorKind::PermissionDenied, id))
        }
    }

    async fn attempts(
        &self,
        caller: &Caller,
        GetAttempts { id, page }: GetAttempts,
    ) -> Result<Attempts> {
        let id = id.unwrap_or_default();
        self.report(caller, id, Duration::ZERO).await?;
        match self.with_job(id, |active, _| active.attempts(page)) {
            Some(attempts) => Ok(attempts),
            None => self.store.attempts(id, page).await,
        }
    }

    async fn find(&self, id: JobId) -> Result<Option<JobReport>> {
        {
            let state = self.state.lock();
            if let Some(report) = state.report(id) {
                return Ok(Some(report));
            } else if state.arriving.contains(&id) {
                return Err(arriving(id));
            }
        }
        self.store.report(id).await
    }

    async fn list(&self, caller: &Caller) -> Result<JobReports> {
        let active: Vec<_> = {
            let state = self.state.lock();
            state.jobs.keys().filter_map(|id| state.report(*id)).collect()
        };
        let all = active.into_iter().chain(self.store.reports().await?);
        let brief = |report: JobReport| {
            (
                report.id,
                JobReport {
                    counters: None,
                    failure: None,
                    skipped: Vec::new(),
                    skews: Vec::new(),
                    ..report
                },
            )
        };
        let by_id: BTreeMap<_, _> =
            all.filter(|report| may_see(caller, &report.owner)).map(brief).collect();
        Ok(JobReports { reports: by_id.into_values().collect() })
    }

    async fn submit(self: &Arc<Self>, caller: &Caller, submit: Submit) -> Result<JobReport> {
        let (id, grant) = (submit.id.unwrap_or_default(), submit.grant.clone());
        let output = submit.spec.as_ref().map(|spec| &spec.output);
        match self.find(id).await? {
            // The submitter missed the first answer.
            Some(known) if known.owner == caller.user && Some(&known.output) == output => {
                return Ok(known);
            }
            Some(_) => {
                return Err(Error::new(
                    ErrorKind::Busy,
                    id,
                    "another job has this id; submit again",
                ));
            }
            None => {}
        }
        {
            let mut state = self.state.lock();
            if state.arriving.contains(&id) || state.jobs.contains_key(&id) {
                return Err(arriving(id));
            }
            if state.jobs.len() + state.arriving.len() >= MOST_JOBS {
                let cause = format!("{MOST_JOBS} jobs are running already; wait for some to end");
                return Err(Error::new(ErrorKind::LimitExceeded, "", cause));
            }
            state.arriving.push(id);
        }
        let outcome = self.admit(caller, id, submit).await;
        self.state.lock().arriving.retain(|other| *other != id);
        if outcome.as_ref().is_err_and(|error| error.kind() != ErrorKind::Unavailable) {
            self.store.client.call(wire::DropGrant { grant }).await.ok();
        }
        outcome
    }

    async fn admit(
        self: &Arc<Self>,
        caller: &Caller,
        id: JobId,
        submit: Submit,
    ) -> Result<JobReport> {
        let spec = submit.spec.unwrap_or_default();
        let job_settings = spec.parse_settings()?;
        let spec_bytes = JobSpec { inputs: Vec::new(), ..spec.clone() }.encoded_len();
        if spec_bytes > SPEC_BYTES || spec.name().len() > NAME_BYTES {
            let cause = format!(
                "a job has at most {SPEC_BYTES} bytes of settings, arguments and partition keys, and {NAME_BYTES} of name"
            );
            return Err(Error::new(ErrorKind::LimitExceeded, "", cause));
        }
        let (token, (), ()) = tokio::try_join!(
            self.draw_token(&submit.grant),
            self.find_workers(),
            self.drop_stale_logs(id)
        )?;
        let user = token.user.with_settings(&job_settings);
        if user.whoami().await?.user != caller.user {
            return Err(Error::new(ErrorKind::PermissionDenied, "", "the grant is another user's"));
        }
        let staging = Staging::choose(&user, id, &spec).await?;
        let Splits { mut splits, mut notices } = plan_splits(&user, &spec).await?;
        let rerun = skipped::plan_rerun(&user, &spec, &job_settings, &mut splits).await?;
        let asked = job_settings.get(&settings::JOB_QUEUE);
        let member = (!caller.superuser).then_some(caller.user.as_str());
        let queue = self.state.lock().scheduler.choose_queue(&asked, member)?.to_owned();
        if queue != asked {
            notices.push(format!("the cluster has no queues, so the job runs in `{queue}`"));
        }
        let submitted = Submitted {
            id: Some(id),
            spec: Some(spec),
            owner: caller.user.clone(),
            grant: submit.grant.clone(),
            trusted: self.vet(caller, &job_settings).await?,
            staging: staging.dir.clone(),
            maps: splits.len() as u32,
            notices,
            queue,
            rerun,
        };
        let changes = std::iter::once(Change::Submitted(submitted))
            .chain(splits.into_iter().map(Change::Split));
        let at_ms = now_ms();
        let events: Vec<_> = changes.map(|change| Event { at_ms, change: Some(change) }).collect();
        let job = Job::from_events(&events)?;
        // The journal comes first, so that no staging directory is ever without one.
        // A step that fails may still have applied, and the next coordinator must not run a refused job.
        if let Err(error) = self.store.write_journal(id, &events).await {
            self.drop_journal(id).await;
            return Err(error);
        }
        if let Err(error) = staging.create(&user).await {
            self.sweep(&staging, &submit.grant).await;
            self.drop_journal(id).await;
            return Err(error);
        }
        let report = job.report();
        self.activate(job);
        Ok(report)
    }

    /// Refuses a job that no worker could run. Returns whether it may run unconfined.
    async fn vet(&self, caller: &Caller, job_settings: &Settings) -> Result<bool> {
        let listed = self.store.client.settings().get(&settings::TRUSTED_USERS);
        let is_trusted =
            caller.superuser || listed.iter().any(|it| *it == caller.user || it == "*");
        let mut workers_changed = self.workers_changed.subscribe();
        loop {
            let verdict = self.state.lock().scheduler.vet(job_settings, &caller.user, is_trusted);
            match verdict {
                Some(verdict) => return verdict.map(|()| is_trusted),
                None => _ = workers_changed.changed().await,
            }
        }
    }
}

fn may_see(caller: &Caller, owner: &str) -> bool {
    caller.superuser || caller.user == owner
}

/// The client asks again.
fn arriving(id: JobId) -> Error {
    Error::unavailable(id, "the job is still being set up")
}
