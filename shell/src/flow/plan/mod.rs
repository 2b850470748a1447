//! Fans a flow's stages out into tasks, and makes every check that can precede the first job.

mod checks;
mod fan_out;
mod job;

use std::ops::Range;

use dfs_client::{Client, Config, Context, DfsPath, Result, Settings};
use dfs_mapreduce::task::{from_home, in_cluster};
use dfs_views::flow::{JobState, State};

use super::entry::At;
use super::file::{self, Each, Flow};
use super::outputs::Outputs;
use crate::job::template::Template;

pub struct Plan<'a> {
    pub flow: &'a Flow,
    /// In the flow's order.
    pub stages: Vec<Stage<'a>>,
    pub tasks: Vec<Task>,
    user: String,
}

pub struct Stage<'a> {
    pub file: &'a file::Stage,
    pub template: Template,
    pub tasks: Range<usize>,
    /// Absolute patterns, which each of its jobs reads.
    pub shared_input: Vec<String>,
    pub from: Vec<usize>,
    pub after: Vec<usize>,
    /// How many reducers its jobs have.
    pub partitions: u32,
    /// Whether each job chooses for itself which keys go to which partition.
    samples: bool,
    /// Whether a later stage goes by its partitions.
    is_read_by_partition: bool,
}

/// One job, whether or not it has to run.
#[derive(Default)]
pub struct Task {
    pub stage: usize,
    /// Empty if the stage does not fan out.
    pub name: String,
    /// The patterns that only this job reads.
    pub chunk: Vec<String>,
    /// Which parts of earlier outputs it reads, if not all.
    pub partitions: Option<Range<u32>>,
}

impl<'a> Plan<'a> {
    /// `arguments` are from `-D`, and beat the file's settings.
    pub async fn make(
        client: &Client,
        config: &Config,
        arguments: &Settings,
        flow: &'a Flow,
        outputs: &Outputs,
    ) -> Result<Self> {
        let user = client.whoami().await?.user;
        let home = DfsPath::home(&user)?;
        let mut plan = Self { flow, stages: Vec::new(), tasks: Vec::new(), user };
        for file in &flow.stages {
            let absolute = |At { value, line }: &At<String>| {
                let value = from_home(&home, in_cluster(value, config).about(line)?);
                Ok(At { value, line: line.clone() })
            };
            let input: Vec<_> = file.input.iter().map(absolute).collect::<Result<_>>()?;
            let template = job::read(file, config, arguments, outputs)?;
            let is_after_others = !file.after.is_empty();
            template.check_side_files(client, is_after_others).await.about(&file.job.line)?;
            plan.add_stage(client, file, template, &input).await?;
            plan.check_input(client, outputs, &input).await?;
            plan.try_job(client, outputs).await.about(&file.job.line)?;
        }
        Ok(plan)
    }

    /// The tasks of `earlier`, a stage in its `from`, whose outputs a task reads.
    pub fn sources(&self, task: usize, earlier: usize) -> Range<usize> {
        let (stage, earlier) = (&self.stages[self.tasks[task].stage], &self.stages[earlier]);
        if stage.file.each() == Some(Each::Chunk) && earlier.file.each().is_some() {
            let same_chunk = earlier.tasks.start + (task - stage.tasks.start);
            same_chunk..same_chunk + 1
        } else {
            earlier.tasks.clone()
        }
    }

    /// `STAGE` or `STAGE/JOB`.
    pub fn label(&self, task: &Task) -> String {
        dfs_views::flow::label(&self.stages[task.stage].file.name, &task.name)
    }

    pub fn output(&self, outputs: &Outputs, task: &Task) -> DfsPath {
        outputs.of_job(&self.stages[task.stage].file.name, &task.name)
    }

    /// The state in which a run starts.
    pub fn state(&self, outputs: &Outputs) -> State {
        let job = |task: &Task| JobState::new(&task.name, &self.output(outputs, task));
        let stage = |stage: &Stage<'_>| {
            stage.file.state(self.tasks[stage.tasks.clone()].iter().map(job).collect())
        };
        State::new(&self.flow.name, outputs.root(), self.stages.iter().map(stage).collect())
    }
}
