//! Decides whether each task is up to date, as the tasks that it needs come to their ends.

use std::sync::OnceLock;

use dfs_client::fs::Pattern;
use dfs_client::{Client, Error, FileStatus, Result};
use dfs_mapreduce::task::list_files;
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::sync::{OnceCell, Semaphore, SetOnce};

use super::CALLS_AT_ONCE;
use super::outputs::{Content, Outputs};
use super::plan::{Plan, Stage, Task};
use super::recipe::{Digest, Recipe};

pub type SideFileHashes = Vec<(String, blake3::Hash)>;

pub struct Judge<'a> {
    client: &'a Client,
    plan: &'a Plan<'a>,
    outputs: &'a Outputs,
    /// Each task's output, or `None` once it is known that this run will not have it.
    ends: Vec<SetOnce<Option<Made>>>,
    stages: Vec<Shared>,
    turns: Semaphore,
}

/// What is worked out once for all the jobs of a stage.
#[derive(Default)]
struct Shared {
    side_files: OnceCell<SideFileHashes>,
    input: OnceCell<String>,
    /// The first task of the stages in `after` that ends without an output.
    obstacle: OnceCell<Option<usize>>,
    /// The name of each stage in `after`, and the hash of its outputs.
    awaited: OnceLock<Vec<(String, String)>>,
}

struct Made {
    content: Content,
    /// The number of each part, and its place among the files; in order.
    parts: Vec<(u32, usize)>,
}

pub enum Verdict {
    UpToDate { content: Content, job: Option<String> },
    Due { recipe: Recipe, reason: String },
}

impl<'a> Judge<'a> {
    pub fn new(client: &'a Client, plan: &'a Plan<'a>, outputs: &'a Outputs) -> Self {
        let ends = plan.tasks.iter().map(|_| SetOnce::new()).collect();
        let stages = plan.stages.iter().map(|_| Shared::default()).collect();
        Self { client, plan, outputs, ends, stages, turns: Semaphore::new(CALLS_AT_ONCE) }
    }

    /// Lets the tasks that need this one go on.
    pub fn settle(&self, task: usize, content: Option<Content>) {
        let made = content.map(|content| {
            let files = content.files.iter().enumerate();
            let mut parts: Vec<_> =
                files.filter_map(|(at, (name, _))| Some((part_number(name)?, at))).collect();
            parts.sort_unstable();
            Made { content, parts }
        });
        self.ends[task].set(made).ok();
    }

    /// Waits for the tasks that this one needs. Returns the first that ends without an output.
    pub async fn obstacle(&self, task: usize) -> Option<&'a Task> {
        let stage = self.stage_of(task);
        let read = stage.from.iter().flat_map(|earlier| self.plan.sources(task, *earlier));
        if let Some(needed) = self.first_without_output(read).await {
            return Some(&self.plan.tasks[needed]);
        }
        let awaited = stage.after.iter().flat_map(|it| self.plan.stages[*it].tasks.clone());
        let shared = &self.stages[self.plan.tasks[task].stage].obstacle;
        let needed = (*shared.get_or_init(|| self.first_without_output(awaited)).await)?;
        Some(&self.plan.tasks[needed])
    }

    async fn first_without_output(&self, tasks: impl Iterator<Item = usize>) -> Option<usize> {
        for task in tasks {
            if self.ends[task].wait().await.is_none() {
                return Some(task);
            }
        }
        None
    }

    /// If the task has an obstacle, it is not `ready`, and is judged by its own part of the recipe.
    pub async fn verdict(&self, task: usize, is_ready: bool) -> Result<Verdict> {
        let _turn = self.turns.acquire().await;
        let recipe = self.recipe(task, is_ready).await?;
        let path = self.plan.output(self.outputs, &self.plan.tasks[task]);
        let Some(record) = self.outputs.record(&path).await? else {
            return Ok(Verdict::Due { recipe, reason: "no earlier output".into() });
        };
        if let Some(reason) = recipe.changes(&record.recipe, is_ready) {
            return Ok(Verdict::Due { recipe, reason });
        }
        let content = self.outputs.content(&path).await?;
        let reason = if content.digest != record.content {
            "its output is not as it left it"
        } else if content.is_partial() && !self.stage_of(task).file.allows_partial {
            "its output is partial"
        } else {
            return Ok(Verdict::UpToDate { content, job: record.job });
        };
        Ok(Verdict::Due { recipe, reason: reason.into() })
    }

    /// The side files as they were when the stage's first job was judged.
    pub async fn side_files(&self, stage: usize) -> Result<&SideFileHashes> {
        let hash = || self.plan.stages[stage].template.side_file_hashes(self.client);
        self.stages[stage].side_files.get_or_try_init(hash).await
    }

    async fn recipe(&self, task: usize, is_ready: bool) -> Result<Recipe> {
        let (own, stage) = (&self.plan.tasks[task], self.stage_of(task));
        let mut recipe = Recipe::of(&stage.template);
        // A side file may be the output of a stage that this one comes after.
        if is_ready || stage.after.is_empty() {
            let hashes = self.side_files(own.stage).await?.iter();
            let short = |hash: &blake3::Hash| Digest::default().add(hash.as_bytes()).finish();
            recipe.add_kind("file", hashes.map(|(name, it)| (name.clone(), short(it))).collect());
        }
        if !own.chunk.is_empty() {
            recipe.add("the input", self.hash_files(stage, &own.chunk).await?);
        } else if !stage.shared_input.is_empty() {
            let hash = || self.hash_files(stage, &stage.shared_input);
            recipe.add(
                "the input",
                self.stages[own.stage].input.get_or_try_init(hash).await?.clone(),
            );
        }
        if is_ready {
            let name = |earlier: &usize| self.plan.stages[*earlier].file.name.clone();
            let read = |earlier: &usize| {
                (name(earlier), self.hash_outputs(self.plan.sources(task, *earlier), Some(own)))
            };
            let awaited = |earlier: &usize| {
                (name(earlier), self.hash_outputs(self.plan.stages[*earlier].tasks.clone(), None))
            };
            recipe.add_kind("input from", stage.from.iter().map(read).collect());
            let shared = &self.stages[own.stage].awaited;
            let hashes = shared.get_or_init(|| stage.after.iter().map(awaited).collect());
            recipe.add_kind("output of", hashes.clone());
        }
        Ok(recipe)
    }

    async fn hash_files(&self, stage: &Stage<'_>, patterns: &[String]) -> Result<String> {
        let files = list_files(self.client, patterns, &stage.template.config.settings).await?;
        let hash = async |file: FileStatus| {
            Ok::<_, Error>((self.client.checksum(&file.path).await?, file.path))
        };
        let mut hashes = stream::iter(files).map(hash).buffered(CALLS_AT_ONCE);
        let mut digest = Digest::default();
        while let Some((hash, path)) = hashes.try_next().await? {
            digest.add(path.as_str()).add(hash.as_bytes());
        }
        Ok(digest.finish())
    }

    /// Of a `reader` that goes by partition, only its own parts count.
    fn hash_outputs(&self, sources: std::ops::Range<usize>, reader: Option<&Task>) -> String {
        let mut digest = Digest::default();
        for (source, made) in self.made(sources) {
            digest.add(&source.name);
            match reader.and_then(|reader| made.parts_for(reader)) {
                Some(parts) => parts.for_each(|(name, it)| _ = digest.add(name).add(it.as_bytes())),
                None => _ = digest.add(&made.content.digest),
            }
        }
        digest.finish()
    }

    /// The patterns that a ready task's job reads. Outputs are named one by one, so whatever else
    /// lies in a stage's directory is never read.
    pub fn inputs(&self, task: usize) -> Vec<String> {
        let (own, stage) = (&self.plan.tasks[task], self.stage_of(task));
        let mut inputs = [&own.chunk[..], &stage.shared_input[..]].concat();
        for earlier in &stage.from {
            for (source, made) in self.made(self.plan.sources(task, *earlier)) {
                let dir = Pattern::escape(self.plan.output(self.outputs, source).as_str());
                let pattern = |(name, _): &(String, _)| format!("{dir}/{}", Pattern::escape(name));
                match made.parts_for(own) {
                    Some(parts) => inputs.extend(parts.map(pattern)),
                    None => inputs.push(dir.clone()),
                }
            }
        }
        inputs
    }

    fn made(&self, tasks: std::ops::Range<usize>) -> impl Iterator<Item = (&Task, &Made)> {
        tasks.filter_map(|task| Some((&self.plan.tasks[task], self.ends[task].get()?.as_ref()?)))
    }

    fn stage_of(&self, task: usize) -> &'a Stage<'a> {
        &self.plan.stages[self.plan.tasks[task].stage]
    }
}

impl Made {
    /// `None` if the task reads the whole output.
    fn parts_for(&self, reader: &Task) -> Option<impl Iterator<Item = &(String, blake3::Hash)>> {
        let wanted = reader.partitions.as_ref()?;
        let place = |number| self.parts.partition_point(|(other, _)| *other < number);
        let parts = &self.parts[place(wanted.start)..place(wanted.end)];
        Some(parts.iter().map(|(_, at)| &self.content.files[*at]))
    }
}

/// The partition in a name such as `part-00003` or `part-r-00003.gz`.
fn part_number(name: &str) -> Option<u32> {
    let rest = name.strip_prefix("part-")?;
    rest.strip_prefix("r-").unwrap_or(rest).split('.').next()?.parse().ok()
}
