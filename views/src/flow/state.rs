//! A run of a flow as people and programs are shown it. These are also the journal's lines.

use dfs_client::DfsPath;
use serde::{Deserialize, Serialize};

pub const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct State {
    pub version: u32,
    pub name: String,
    pub output: String,
    pub state: Course,
    pub started_ms: Option<u64>,
    pub finished_ms: Option<u64>,
    /// Each comes after those that it needs.
    pub stages: Vec<StageState>,
}

/// How far a run has come.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Course {
    NotRun,
    DryRun,
    Running,
    Interrupted,
    Succeeded,
    Failed,
}

#[derive(Serialize, Deserialize)]
pub struct StageState {
    pub name: String,
    pub for_each: Option<Each>,
    pub from: Vec<String>,
    pub after: Vec<String>,
    pub jobs: Vec<JobState>,
}

/// What a stage has one job for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Each {
    Chunk,
    Partition,
}

#[derive(Serialize, Deserialize)]
#[serde(from = "StoredJob")]
pub struct JobState {
    pub name: String,
    pub output: String,
    #[serde(flatten)]
    pub news: News,
}

/// Reading through `flatten` would keep unknown fields in memory, at many times their size.
#[derive(Deserialize)]
struct StoredJob {
    name: String,
    output: String,
    state: Step,
    reason: String,
    id: Option<String>,
    partial: bool,
}

impl From<StoredJob> for JobState {
    fn from(StoredJob { name, output, state, reason, id, partial }: StoredJob) -> Self {
        Self { name, output, news: News { state, reason, id, partial } }
    }
}

/// What is known of one job.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct News {
    pub state: Step,
    /// Why it runs, or why it failed or could not start.
    pub reason: String,
    pub id: Option<String>,
    /// Whether it skipped some of its tasks.
    pub partial: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    Succeeded,
    /// Its job has succeeded, and the next run will publish its output.
    Unpublished,
    WouldRun,
    /// It would run only if an earlier job's output came out different.
    MayRun,
    UpToDate,
    Running,
    #[default]
    Waiting,
    Failed,
    Blocked,
}

/// Each line of a journal after the first.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    Job { stage: usize, job: usize, news: News },
    Finished { at_ms: u64 },
}

impl State {
    pub fn new(name: &str, output: &DfsPath, stages: Vec<StageState>) -> Self {
        Self {
            version: VERSION,
            name: name.into(),
            output: output.to_string(),
            state: Course::NotRun,
            started_ms: None,
            finished_ms: None,
            stages,
        }
    }

    pub fn apply(&mut self, change: Change) {
        match change {
            Change::Job { stage, job, news } => {
                if let Some(job) = self.stages.get_mut(stage).and_then(|it| it.jobs.get_mut(job)) {
                    job.news = news;
                }
            }
            Change::Finished { at_ms } => {
                self.finished_ms = Some(at_ms);
                self.state = if self.is_complete() { Course::Succeeded } else { Course::Failed };
            }
        }
    }

    pub fn jobs(&self) -> impl Iterator<Item = &JobState> {
        self.stages.iter().flat_map(|stage| &stage.jobs)
    }

    pub fn is_complete(&self) -> bool {
        self.jobs().all(|job| job.news.state.is_done())
    }
}

impl Step {
    /// Whether its output is published and current.
    pub fn is_done(self) -> bool {
        matches!(self, Self::Succeeded | Self::UpToDate)
    }
}

impl Each {
    /// Both what a file calls it, and its placeholder.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Chunk => "chunk",
            Self::Partition => "partition",
        }
    }
}

impl JobState {
    pub fn new(name: &str, output: &DfsPath) -> Self {
        Self { name: name.into(), output: output.to_string(), news: News::default() }
    }
}

impl News {
    pub fn new(state: Step, reason: impl Into<String>) -> Self {
        Self { state, reason: reason.into(), ..Self::default() }
    }
}

pub fn label(stage: &str, job: &str) -> String {
    if job.is_empty() { stage.into() } else { format!("{stage}/{job}") }
}
