//! Finds what a pattern matches, listing only the directories where it has a wildcard.

use std::collections::BTreeMap;

use futures_util::{StreamExt, TryStreamExt, stream};

use super::pattern::{Component, ROOT};
use super::{FileSystem, Pattern, unless_absent};
use crate::{Client, DfsPath, Error, ErrorKind, FileStatus, Result};

const CALLS_AT_ONCE: usize = 16;

/// What is left of each alternative that has matched so far.
type Remainders<'a> = Vec<&'a [Component]>;

impl Client {
    /// What an absolute [`Pattern`] matches, sorted by path. No match is not an error.
    pub async fn glob(&self, pattern: impl AsRef<str>) -> Result<Vec<FileStatus>> {
        let text = pattern.as_ref();
        if !text.starts_with('/') {
            return Err(Error::invalid(text, "not an absolute path"));
        }
        glob(self, &DfsPath::root(), &Pattern::parse(text)?).await
    }
}

/// What `pattern` matches below `base`, sorted by path.
pub async fn glob(
    fs: &dyn FileSystem,
    base: &DfsPath,
    pattern: &Pattern,
) -> Result<Vec<FileStatus>> {
    let mut found = Vec::new();
    let mut level = vec![(base.clone(), pattern.alternatives.iter().map(Vec::as_slice).collect())];
    while !level.is_empty() {
        let steps: Vec<_> = level.drain(..).map(|(at, rest)| step(fs, base, at, rest)).collect();
        let mut steps = stream::iter(steps).buffer_unordered(CALLS_AT_ONCE);
        while let Some(step) = steps.try_next().await? {
            found.extend(step.found);
            level.extend(step.deeper);
        }
    }
    found.sort_by(|a: &FileStatus, b| a.path.cmp(&b.path));
    found.dedup_by(|a, b| a.path == b.path);
    Ok(found)
}

/// The path that `relative` spells below `base`, with no pattern. What precedes a `..` must be a
/// directory, so that `dir/missing/..` is never `dir`.
pub async fn resolve(fs: &dyn FileSystem, base: &DfsPath, relative: &str) -> Result<DfsPath> {
    if !relative.split('/').any(|name| name == "..") {
        return base.join_all(relative);
    }
    let mut path = base.clone();
    for name in relative.split('/') {
        path = if name == ".." { parent(fs, base, &path).await? } else { path.join_all(name)? };
    }
    Ok(path)
}

async fn parent(fs: &dyn FileSystem, base: &DfsPath, path: &DfsPath) -> Result<DfsPath> {
    // A home directory is a place to start from even before it has been made.
    if !base.starts_with(path) && !fs.stat(path).await?.is_directory {
        return Err(Error::of(ErrorKind::NotADirectory, path));
    }
    Ok(fs.real_path(path).await?.parent().unwrap_or_else(DfsPath::root))
}

#[derive(Default)]
struct Step<'a> {
    found: Vec<FileStatus>,
    deeper: Vec<(DfsPath, Remainders<'a>)>,
}

/// Matches one more component, in the directory `at`.
async fn step<'a>(
    fs: &dyn FileSystem,
    base: &DfsPath,
    at: DfsPath,
    remainders: Remainders<'a>,
) -> Result<Step<'a>> {
    let mut step = Step::default();
    if remainders.iter().any(|rest| rest.is_empty()) {
        step.found.extend(fs.try_stat(&at).await?);
    }
    let (mut named, mut wild) = (BTreeMap::<_, Remainders>::new(), Vec::new());
    for (first, rest) in remainders.into_iter().filter_map(<[_]>::split_first) {
        match first.literal() {
            Some(name) => named.entry(name).or_default().push(rest),
            None => wild.push((first, rest)),
        }
    }
    for (name, rest) in named {
        let path = match name {
            ROOT => Ok(DfsPath::root()),
            ".." => parent(fs, base, &at).await,
            name => at.join(name),
        };
        step.deeper.extend(unless_absent(path)?.map(|path| (path, rest)));
    }
    if wild.is_empty() {
        return Ok(step);
    }
    let mut entries = fs.list(&at);
    while let Some(entry) = entries.next().await {
        let Some(entry) = unless_absent(entry)? else { continue };
        let matching = wild.iter().filter(|(first, _)| first.matches(entry.path.name()));
        let (ended, longer): (Remainders, _) =
            matching.map(|(_, rest)| *rest).partition(|rest| rest.is_empty());
        if entry.is_directory && !longer.is_empty() {
            step.deeper.push((entry.path.clone(), longer));
        }
        if !ended.is_empty() {
            step.found.push(entry);
        }
    }
    Ok(step)
}
