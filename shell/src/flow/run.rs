//! Takes each task from waiting to its end: skips it, adopts its job, or submits one.

use std::collections::BTreeMap;

use dfs_client::fs::Pattern;
use dfs_client::jobs::{JobReport, JobState};
use dfs_client::{Client, DfsPath, Error, ErrorKind, Result};
use dfs_protocol::wire::side::SideFile;
use dfs_views::flow::{Change, Course, News, State, Step};
use futures_util::TryStreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::sync::{OnceCell, Semaphore};

use super::journal::Journal;
use super::judge::{Judge, Verdict};
use super::outputs::{Content, Outputs};
use super::plan::Plan;
use super::recipe::{Digest, Recipe};
use super::status;
use crate::console::to_stderr;
use crate::job::report::{self, printable};

/// Says what a run would do.
pub async fn rehearse(client: &Client, plan: &Plan<'_>, outputs: &Outputs) -> Result<State> {
    for (path, _) in outputs.survey(plan).await?.outputs {
        to_stderr(&format!("{}: would be removed\n", printable(path.as_str())));
    }
    let judge = Judge::new(client, plan, outputs);
    let foresee = async |task| {
        let obstacle = judge.obstacle(task).await;
        let (news, content) = match (judge.verdict(task, obstacle.is_none()).await?, obstacle) {
            (Verdict::Due { reason, .. }, _) => (News::new(Step::WouldRun, reason), None),
            (_, Some(earlier)) => {
                let reason = format!("if the output of {} changes", plan.label(earlier));
                (News::new(Step::MayRun, reason), None)
            }
            (Verdict::UpToDate { content, job }, None) => {
                (up_to_date(&content, job), Some(content))
            }
        };
        judge.settle(task, content);
        Ok::<_, Error>(change(plan, task, news))
    };
    let mut changes: FuturesUnordered<_> = (0..plan.tasks.len()).map(foresee).collect();
    let mut state = State { state: Course::DryRun, ..plan.state(outputs) };
    while let Some(change) = changes.try_next().await? {
        state.apply(change);
    }
    Ok(state)
}

/// Runs whatever can be run. It fails only if it has lost the cluster or the journal.
pub async fn run(
    client: &Client,
    plan: &Plan<'_>,
    outputs: &Outputs,
    journal: Journal,
) -> Result<State> {
    let run = Run {
        client,
        plan,
        outputs,
        journal: &journal,
        judge: Judge::new(client, plan, outputs),
        earlier_jobs: earlier_jobs(client, &outputs.work()).await?,
        slots: Semaphore::new(plan.flow.parallel as usize),
        side_files: plan.stages.iter().map(|_| OnceCell::new()).collect(),
    };
    let mut ends: FuturesUnordered<_> = (0..plan.tasks.len()).map(|task| run.task(task)).collect();
    let mut is_complete = true;
    while let Some(has_output) = ends.try_next().await? {
        is_complete &= has_output;
    }
    drop(ends);
    // After a failure, a task that was blocked may still have a use for an earlier run's work.
    if is_complete {
        run.stop_earlier_jobs("", None).await?;
        outputs.discard(&outputs.work()).await?;
    }
    drop(run);
    journal.finish().await
}

/// The last job that earlier runs submitted for each name in the directory of work.
async fn earlier_jobs(client: &Client, work: &DfsPath) -> Result<BTreeMap<String, JobReport>> {
    if client.try_stat(work).await?.is_none() {
        return Ok(BTreeMap::new());
    }
    let prefix = format!("{work}/");
    let by_name = |job: JobReport| Some((job.output.strip_prefix(&prefix)?.to_owned(), job));
    Ok(client.jobs().await?.into_iter().filter_map(by_name).collect())
}

struct Run<'a> {
    client: &'a Client,
    plan: &'a Plan<'a>,
    outputs: &'a Outputs,
    journal: &'a Journal,
    judge: Judge<'a>,
    earlier_jobs: BTreeMap<String, JobReport>,
    slots: Semaphore,
    /// For each stage.
    side_files: Vec<OnceCell<Result<Vec<SideFile>>>>,
}

impl Run<'_> {
    /// Returns whether the task ends with an output.
    async fn task(&self, task: usize) -> Result<bool> {
        let mut news = News::default();
        let outcome = match self.judge.obstacle(task).await {
            Some(earlier) => {
                news = News::new(Step::Blocked, format!("it needs {}", self.plan.label(earlier)));
                Ok(None)
            }
            // Most tasks of a large flow are only waiting, and should take little memory.
            None => Box::pin(self.bring_up_to_date(task, &mut news)).await.map(Some),
        };
        let content = match outcome {
            Ok(content) => content,
            Err(error) if ends_the_run(&error) => {
                return Err(error.about("the flow stopped; run it again to resume"));
            }
            Err(error) => {
                news = News { state: Step::Failed, reason: error.to_string(), ..news };
                None
            }
        };
        self.announce(task, news).await?;
        let has_output = content.is_some();
        self.judge.settle(task, content);
        Ok(has_output)
    }

    /// Keeps `news` current, so that a failure is told with the job's id.
    async fn bring_up_to_date(&self, task: usize, news: &mut News) -> Result<Content> {
        let own = &self.plan.tasks[task];
        let prefix = Digest::default().add(self.plan.label(own)).finish();
        let (recipe, reason) = match self.judge.verdict(task, true).await? {
            Verdict::Due { recipe, reason } => (recipe, reason),
            Verdict::UpToDate { content, job } => {
                self.stop_earlier_jobs(&prefix, None).await?;
                *news = up_to_date(&content, job);
                return Ok(content);
            }
        };
        let name = format!("{prefix}-{}", recipe.digest());
        self.stop_earlier_jobs(&prefix, Some(&name)).await?;
        let _slot = self.slots.acquire().await;
        *news = News::new(Step::Running, reason);
        Box::pin(self.make(task, &name, recipe, news)).await
    }

    async fn make(
        &self,
        task: usize,
        name: &str,
        recipe: Recipe,
        news: &mut News,
    ) -> Result<Content> {
        let (own, work) = (&self.plan.tasks[task], self.outputs.work().join(name)?);
        let is_made = async || self.client.try_stat(&work).await.map(|found| found.is_some());
        let earlier = self.earlier_jobs.get(name);
        let id = match earlier.filter(|job| !job.state().is_final()) {
            Some(running) => running.id,
            None if is_made().await? => earlier.and_then(|job| job.id),
            None => self.submit(task, &work).await?.id,
        };
        news.id = id.map(|id| id.to_string());
        self.announce(task, news.clone()).await?;
        if let Some(id) = id
            && !is_made().await?
        {
            let report = self.client.wait_for_job(id).await?;
            to_stderr(&report::failure(&report));
            for skipped in &report.skipped {
                let what = if skipped.input.is_empty() { &skipped.attempt } else { &skipped.input };
                to_stderr(&(printable(&format!("{id} skipped {what}: {}", skipped.cause)) + "\n"));
            }
            // A run that died as it submitted may have left a twin, and then only one can succeed.
            if report.state() != JobState::Succeeded && !is_made().await? {
                let cause = report.failure.map_or("it was killed".into(), |failure| failure.cause);
                return Err(Error::invalid("", cause));
            }
        }

        let content = self.outputs.content(&work).await?;
        news.partial = content.is_partial();
        if news.partial && !self.plan.stages[own.stage].file.allows_partial {
            self.outputs.discard(&work).await?;
            let cause = "it skipped tasks, and its stage does not have `allow_partial = true`";
            return Err(Error::invalid("", cause));
        }
        // This write shows that no other run has taken over while the job ran.
        self.announce(task, News { state: Step::Unpublished, ..news.clone() }).await?;
        let output = self.plan.output(self.outputs, own);
        self.outputs.publish((&work, &content), &output, news.id.clone(), recipe).await?;
        news.state = Step::Succeeded;
        Ok(content)
    }

    async fn submit(&self, task: usize, work: &DfsPath) -> Result<JobReport> {
        let own = &self.plan.tasks[task];
        let mut inputs = self.judge.inputs(task);
        // A job needs some input, though no earlier job may have written its partitions.
        let empty = self.outputs.work().join("empty")?;
        self.client.mkdir(&empty).parents().await?;
        if inputs.is_empty() && !self.plan.stages[own.stage].from.is_empty() {
            inputs.push(Pattern::escape(empty.as_str()));
        }
        let mut spec = self.plan.spec(self.client, own, inputs, work).await?;
        let pinned = self.side_files[own.stage].get_or_init(|| self.pin_side_files(own.stage));
        spec.side_files = pinned.await.clone()?;
        let report = self.client.submit_job(spec).await?;
        to_stderr(&report::notices(&report));
        Ok(report)
    }

    /// All of a stage's jobs get the files that are in its recipe, whatever is edited meanwhile.
    async fn pin_side_files(&self, stage: usize) -> Result<Vec<SideFile>> {
        let template = &self.plan.stages[stage].template;
        let pinned = template.pin_side_files(self.client).await?;
        let now = template.side_file_hashes(self.client).await?;
        match now.iter().zip(self.judge.side_files(stage).await?).find(|(now, then)| now != then) {
            Some(((name, _), _)) => Err(Error::invalid(name, "it changed while the flow ran")),
            None => Ok(pinned),
        }
    }

    /// Kills the jobs that earlier runs left with this start to their names, but for one `wanted`.
    async fn stop_earlier_jobs(&self, prefix: &str, wanted: Option<&String>) -> Result<()> {
        let jobs = self.earlier_jobs.range(prefix.to_owned()..);
        for (name, job) in jobs.take_while(|(name, _)| name.starts_with(prefix)) {
            if Some(name) != wanted && !job.state().is_final() {
                dfs_client::fs::unless_absent(
                    self.client.kill_job(job.id.unwrap_or_default()).await,
                )?;
            }
        }
        Ok(())
    }

    async fn announce(&self, task: usize, news: News) -> Result<()> {
        // First, so that a run that has lost the flow says only that.
        self.journal.record(change(self.plan, task, news.clone())).await?;
        if matches!(news.state, Step::Running | Step::Succeeded | Step::Failed) {
            to_stderr(&status::event(&self.plan.label(&self.plan.tasks[task]), &news));
        }
        Ok(())
    }
}

/// Whether every other task would only fail in the same way.
fn ends_the_run(error: &Error) -> bool {
    use ErrorKind::{OutcomeUnknown, SessionExpired, Unauthenticated, Unavailable, WriterLost};
    matches!(
        error.kind(),
        Unavailable | OutcomeUnknown | SessionExpired | Unauthenticated | WriterLost
    )
}

fn up_to_date(content: &Content, id: Option<String>) -> News {
    News { id, partial: content.is_partial(), ..News::new(Step::UpToDate, "") }
}

fn change(plan: &Plan<'_>, task: usize, news: News) -> Change {
    let stage = plan.tasks[task].stage;
    Change::Job { stage, job: task - plan.stages[stage].tasks.start, news }
}
