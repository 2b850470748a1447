//! A flow's directory in the cluster. This is the only module that replaces or removes anything.
//!
//! An output carries its `Record` in an extended attribute, so one rename publishes both. The
//! record names the directory's inode, so a copy of an output is not taken for the flow's own.

use std::collections::HashSet;

use dfs_client::fs::{self, unless_absent};
use dfs_client::jobs::JobReport;
use dfs_client::{
    Client, Config, Context, DfsPath, Error, ErrorKind, FileStatus, Move, Result, XattrMode,
};
use dfs_mapreduce::task::in_cluster;
use dfs_views::flow::{JOURNAL, OWN_DIRECTORY, WORK};
use futures_util::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};

use super::file::Flow;
use super::plan::Plan;
use super::recipe::{Digest, Recipe};
use super::{CALLS_AT_ONCE, chunks};
use crate::console::to_stderr;
use crate::job::report::printable;

const ATTRIBUTE: &str = "user.dfs.flow";
const VERSION: u32 = 1;

/// How an output was made.
#[derive(Serialize, Deserialize)]
pub struct Record {
    version: u32,
    inode: u64,
    pub job: Option<String>,
    pub recipe: Recipe,
    /// The digest of its `Content`.
    pub content: String,
}

/// What is in an output.
pub struct Content {
    /// Each file's path below the output, and its checksum.
    pub files: Vec<(String, blake3::Hash)>,
    pub digest: String,
}

impl Content {
    pub fn is_partial(&self) -> bool {
        self.files.iter().any(|(name, _)| name == JobReport::SKIPPED_MANIFEST)
    }
}

/// Outputs that no job of the plan has, and directories of stages that no longer fan out.
#[derive(Default)]
pub struct Stale {
    pub outputs: Vec<(DfsPath, Record)>,
    directories: Vec<DfsPath>,
}

pub struct Outputs {
    client: Client,
    root: DfsPath,
}

impl Outputs {
    pub async fn of(client: &Client, config: &Config, flow: &Flow) -> Result<Self> {
        let line = &flow.output.line;
        let typed = in_cluster(&flow.output.value, config).about(line)?;
        let base = if typed.starts_with('/') { DfsPath::root() } else { client.home().await? };
        let root = fs::resolve(client, &base, typed).await.about(line)?;
        if client.try_stat(&root).await?.is_some_and(|found| !found.is_directory) {
            return Err(Error::of(ErrorKind::NotADirectory, &root).about(line));
        }
        Ok(Self { client: client.clone(), root })
    }

    pub fn root(&self) -> &DfsPath {
        &self.root
    }

    fn below(&self, names: &[&str]) -> DfsPath {
        let child = |dir: DfsPath, name: &&str| dir.child(name).expect("the flow made the name");
        names.iter().fold(self.root.clone(), child)
    }

    pub fn of_stage(&self, stage: &str) -> DfsPath {
        self.below(&[stage])
    }

    pub fn of_job(&self, stage: &str, job: &str) -> DfsPath {
        match job {
            "" => self.of_stage(stage),
            _ => self.below(&[stage, &chunks::directory_name(job)]),
        }
    }

    pub fn journal(&self) -> DfsPath {
        self.below(&[OWN_DIRECTORY, JOURNAL])
    }

    /// Where jobs put their outputs, from which the flow publishes them.
    pub fn work(&self) -> DfsPath {
        self.below(&[OWN_DIRECTORY, WORK])
    }

    /// A path that never exists.
    pub fn nowhere(&self) -> DfsPath {
        self.below(&[OWN_DIRECTORY, "nowhere"])
    }

    /// `None` if nothing is there. It fails if what is there is not the flow's.
    pub async fn record(&self, path: &DfsPath) -> Result<Option<Record>> {
        let Some(found) = self.client.try_stat(path).await? else { return Ok(None) };
        self.record_of(&found).await?.ok_or_else(|| foreign(path)).map(Some)
    }

    async fn record_of(&self, found: &FileStatus) -> Result<Option<Record>> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        if !found.is_directory {
            return Ok(None);
        }
        let attributes = self.client.xattrs(&found.path).await?;
        let Some(ours) = attributes.iter().find(|it| it.name == ATTRIBUTE) else { return Ok(None) };
        if serde_json::from_slice(&ours.value).is_ok_and(|it: Versioned| it.version != VERSION) {
            return Err(Error::new(ErrorKind::Unsupported, &found.path, "a newer dfs made this"));
        }
        let record: Option<Record> = serde_json::from_slice(&ours.value).ok();
        Ok(record.filter(|record| record.inode == found.inode.0))
    }

    pub async fn content(&self, path: &DfsPath) -> Result<Content> {
        let entries = fs::walk(&self.client, self.client.stat(path).await?);
        let files = entries.try_filter(|entry| std::future::ready(!entry.is_directory));
        let hash = async |file: FileStatus| {
            let name = file.path.as_str()[path.as_str().len()..].trim_start_matches('/').to_owned();
            Ok::<_, Error>((name, self.client.checksum(&file.path).await?))
        };
        let files: Vec<_> = files.map_ok(hash).try_buffered(CALLS_AT_ONCE).try_collect().await?;
        let mut digest = Digest::default();
        files.iter().for_each(|(name, hash)| _ = digest.add(name).add(hash.as_bytes()));
        Ok(Content { files, digest: digest.finish() })
    }

    /// Refuses a plan that would replace what the flow did not make, and changes nothing.
    pub async fn survey(&self, plan: &Plan<'_>) -> Result<Stale> {
        let mut stale = Stale::default();
        for stage in &plan.stages {
            let tasks = &plan.tasks[stage.tasks.clone()];
            let wanted = tasks.iter().map(|task| plan.output(self, task)).collect();
            let dir = self.of_stage(&stage.file.name);
            self.survey_stage(dir, wanted, &mut stale).await.about(&stage.file.line)?;
        }
        Ok(stale)
    }

    async fn survey_stage(
        &self,
        dir: DfsPath,
        wanted: HashSet<DfsPath>,
        stale: &mut Stale,
    ) -> Result<()> {
        let Some(found) = self.client.try_stat(&dir).await? else { return Ok(()) };
        let is_one_job = wanted.contains(&dir);
        if let Some(record) = self.record_of(&found).await? {
            stale.outputs.extend((!is_one_job).then_some((dir, record)));
            return Ok(());
        } else if !found.is_directory {
            return Err(foreign(&dir));
        }
        let look = async |entry: FileStatus| Ok::<_, Error>((self.record_of(&entry).await?, entry));
        let mut entries = self.client.list(&dir).map_ok(look).try_buffered(CALLS_AT_ONCE);
        while let Some((record, FileStatus { path, .. })) = entries.try_next().await? {
            match record {
                None if is_one_job => return Err(foreign(&dir)),
                None if wanted.contains(&path) => return Err(foreign(&path)),
                Some(record) if !wanted.contains(&path) => stale.outputs.push((path, record)),
                _ => {}
            }
        }
        stale.directories.extend(is_one_job.then_some(dir));
        Ok(())
    }

    pub async fn clear(&self, stale: Stale) -> Result<()> {
        let remove = async |(path, record): (DfsPath, Record)| {
            if !self.keep_if_altered(&path, &record).await? {
                self.client.remove_all(&path).await?;
            }
            to_stderr(&format!("{}: no longer part of the flow\n", printable(path.as_str())));
            Ok::<_, Error>(())
        };
        let removals = stream::iter(stale.outputs).map(remove).buffer_unordered(CALLS_AT_ONCE);
        removals.try_collect::<()>().await?;
        for dir in stale.directories {
            self.client.remove_dir(dir).await?;
        }
        Ok(())
    }

    /// An output that someone has changed is not all the flow's, so it is moved and not deleted.
    async fn keep_if_altered(&self, path: &DfsPath, record: &Record) -> Result<bool> {
        if self.content(path).await?.digest == record.content {
            return Ok(false);
        }
        let shelf = self.below(&[OWN_DIRECTORY, "altered"]);
        let kept = shelf.join(&record.inode.to_string())?;
        self.client.mkdir(&shelf).parents().await?;
        self.client.rename(path, &kept).await?;
        let note = format!("{path} was changed by someone else, and is kept as {kept}");
        to_stderr(&format!("dfs: note: {}\n", printable(&note)));
        Ok(true)
    }

    /// Makes what a job left at `made` the output at `path`, in one step.
    pub async fn publish(
        &self,
        (made, content): (&DfsPath, &Content),
        path: &DfsPath,
        job: Option<String>,
        recipe: Recipe,
    ) -> Result<()> {
        let inode = self.client.stat(made).await?.inode.0;
        let record =
            Record { version: VERSION, inode, job, recipe, content: content.digest.clone() };
        let record = serde_json::to_vec(&record).map_err(|error| Error::invalid(path, error))?;
        self.client.set_xattr(made, ATTRIBUTE, record, XattrMode::Any).await?;
        let replaces = match self.record(path).await? {
            Some(old) if !self.keep_if_altered(path, &old).await? => old.inode,
            _ => {
                self.client.mkdir(path.parent().unwrap_or_else(DfsPath::root)).parents().await?;
                0
            }
        };
        self.client
            .commit(vec![Move { from: made.to_string(), to: path.to_string(), replaces }])
            .await
    }

    /// Removes the directory of work, or something in it.
    pub async fn discard(&self, work: &DfsPath) -> Result<()> {
        unless_absent(self.client.remove_all(work).await).map(drop)
    }
}

fn foreign(path: &DfsPath) -> Error {
    let cause = "the flow did not make this, and will not replace it; move it, or change `output`";
    Error::new(ErrorKind::AlreadyExists, path, cause)
}
