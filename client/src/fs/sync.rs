//! Makes a tree equal to another by copying only what differs, by length and then by hash.
//!
//! It keeps no state: each file is all or nothing, so running it again resumes it, and clears away
//! the unfinished files of a run that was killed. The two listings are merged as they stream.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use futures_util::future::{self, BoxFuture};
use futures_util::{StreamExt, stream};

use super::copy::Entry;
use super::{Copier, Event, Existing, Preserve, temporary, unless_absent};
use crate::{DeleteScope, DfsPath, Error, ErrorKind, FileStatus, Result};

impl Copier {
    /// Makes `target` hold what `source` holds, making its ancestors if need be.
    pub async fn sync(mut self, source: FileStatus, target: DfsPath) -> Result<()> {
        self.is_sync = true;
        let this = Arc::new(self);
        this.report(this.sync_top(Entry::top(source, target)).await);
        this.outcome()
    }

    async fn sync_top(self: &Arc<Self>, entry: Entry) -> Result<()> {
        let old = self.to.try_stat(&entry.target).await?;
        if let Some((source, target)) = self.overlap(&entry).await? {
            return Err(Error::invalid(source, format!("Overlaps its destination, {target}")));
        }
        match (&old, entry.target.parent()) {
            (Some(old), _) if old.is_directory != entry.source.is_directory => {
                return Err(mismatch(old));
            }
            (None, Some(parent)) if !self.options.dry_run => self.to.mkdir_all(&parent).await?,
            _ => {}
        }
        self.clone().sync_entry(entry, old).await
    }

    /// The source and the target, if one holds the other.
    async fn overlap(&self, entry: &Entry) -> Result<Option<(DfsPath, DfsPath)>> {
        let nest =
            |(one, other): &(DfsPath, DfsPath)| one.starts_with(other) || other.starts_with(one);
        // A local target whose parent is yet to be made has no real path, and contains nothing.
        if let Some(paths) = unless_absent(self.comparable_paths(entry).await)?.flatten() {
            return Ok(Some(paths).filter(nest));
        }
        // At the very same path a faithful copy can pass for its source, and a sync does no harm.
        let paths = (entry.source.path.clone(), entry.target.clone());
        let is_suspect = self.is_between_clusters() && paths.0 != paths.1 && nest(&paths);
        Ok((is_suspect && self.destination_shows(&entry.source).await?).then_some(paths))
    }

    /// One cluster has many addresses. It is known by showing the source itself, with the same id
    /// and time, at the same path.
    async fn destination_shows(&self, source: &FileStatus) -> Result<bool> {
        let seen = self.to.stat(&source.path).await.ok();
        let Some(seen) = seen.filter(|seen| seen.inode == source.inode) else { return Ok(false) };
        let later = self.from.stat(&source.path).await?;
        Ok((source.modified_ms..=later.modified_ms).contains(&seen.modified_ms))
    }

    fn sync_entry(
        self: Arc<Self>,
        entry: Entry,
        mut old: Option<FileStatus>,
    ) -> BoxFuture<'static, Result<()>> {
        Box::pin(async move {
            if let Some(found) = &old
                && self.is_in_the_way(&entry, found).await?
            {
                if !self.options.delete_extra {
                    return Err(mismatch(found));
                }
                self.clone().delete_extra(found.path.clone()).await?;
                old = None;
            }
            if entry.source.is_directory {
                self.sync_directory(&entry, old).await
            } else {
                self.sync_file(&entry, old).await
            }
        })
    }

    /// A link to a directory counts, since following it would change what is outside the target.
    async fn is_in_the_way(&self, entry: &Entry, old: &FileStatus) -> Result<bool> {
        let is_inner_directory = old.is_directory && !entry.ancestors.is_empty();
        Ok(old.is_directory != entry.source.is_directory
            || is_inner_directory && self.to.is_link(&old.path).await?)
    }

    async fn has_same_bytes(&self, entry: &Entry, old: &FileStatus) -> Result<bool> {
        // What a link leads to is not part of the copy, and this very sync may delete or change it.
        if old.length != entry.source.length || self.to.is_link(&old.path).await? {
            return Ok(false);
        }
        let _turn = self.turn_for(&entry.source).await;
        let (source, target) = (&entry.source.path, &entry.target);
        let verdict = match self.to.has_bytes_of(target, (&*self.from, source)).await {
            Ok(None) => self.from.has_bytes_of(source, (&*self.to, target)).await,
            verdict => verdict,
        };
        // After a failure the file is copied, which shows whether the source is at fault.
        if let Some(is_same) = verdict.unwrap_or(Some(false)) {
            return Ok(is_same);
        }
        let sums = (self.from.checksum(source), self.to.checksum(target));
        let (wanted, found) = future::join(sums.0, sums.1).await;
        // A target that cannot be read is replaced like one that differs.
        Ok(found == Ok(wanted?))
    }

    async fn sync_file(&self, entry: &Entry, old: Option<FileStatus>) -> Result<()> {
        let keeps_block_size = self.options.preserve.block_size && self.is_between_clusters();
        if let Some(old) = old
            && (!keeps_block_size || old.block_size == entry.source.block_size)
            && self.has_same_bytes(entry, &old).await?
        {
            if !self.options.dry_run {
                self.match_attributes(&entry.source, &old).await?;
            }
            return Ok(());
        }
        if self.options.dry_run {
            (self.observer)(Event::Copied(&entry.target));
            return Ok(());
        }
        self.copies.fetch_add(1, Ordering::Relaxed);
        let outcome = self.copy_file(entry, Existing::Replace).await;
        if let Some(parent) = entry.target.parent().filter(|_| entry.ancestors.is_empty()) {
            self.sweep(&parent, &temporary::stem(entry.target.name())).await;
        }
        outcome
    }

    /// Deletes the leftovers in a directory whose names start with `stem`.
    async fn sweep(&self, directory: &DfsPath, stem: &str) {
        // A cluster's unfinished files have no names.
        if self.to.cluster().is_some() {
            return;
        }
        let mut entries = self.to.list(directory);
        while let Some(entry) = entries.next().await {
            let Ok(FileStatus { path, .. }) = entry else { continue };
            let has_stem = path.name().starts_with(stem);
            if has_stem && temporary::is_leftover(path.name()) {
                self.report(self.delete_leftover(&path).await);
            } else if !has_stem && path.name() > stem {
                break;
            }
        }
    }

    async fn delete_leftover(&self, path: &DfsPath) -> Result<()> {
        if !self.options.dry_run {
            unless_absent(self.to.delete(path, DeleteScope::File).await)?;
        }
        Ok(())
    }

    async fn sync_directory(
        self: &Arc<Self>,
        entry: &Entry,
        old: Option<FileStatus>,
    ) -> Result<()> {
        let child = entry.children()?;
        if old.is_none() && !self.options.dry_run {
            self.make_directory(&entry.target).await?;
        }
        let copies_before = old.as_ref().map(|_| self.copies.load(Ordering::Relaxed));
        let targets = old.map_or_else(|| stream::empty().boxed(), |old| self.to.list(&old.path));
        let is_finished = |old: &FileStatus| !temporary::is_own(old.path.name());
        let mut targets = targets
            .filter_map(|old| future::ready(self.report(old).filter(is_finished)))
            .peekable();
        let (mut sources, mut tasks) = (self.from.list(&entry.source.path), self.tasks());
        // What could not be listed would look like something that the source lacks.
        let mut may_delete = self.options.delete_extra;
        loop {
            let Some(next) = self.report(sources.next().await.transpose()) else {
                may_delete = false;
                continue;
            };
            let name = next.as_ref().map(|source| source.path.name());
            let is_extra = |old: &FileStatus| name.is_none_or(|name| old.path.name() < name);
            while let Some(extra) = Pin::new(&mut targets).next_if(is_extra).await {
                if !extra.is_directory && temporary::is_leftover(extra.path.name()) {
                    self.report(self.delete_leftover(&extra.path).await);
                } else if may_delete {
                    tasks.start(Box::pin(self.clone().delete_extra(extra.path))).await;
                }
            }
            let old = Pin::new(&mut targets).next_if(|old| Some(old.path.name()) == name).await;
            let Some(source) = next else { break };
            if let Some(child) = self.report(child(source))
                && !tasks.start(self.clone().sync_entry(child, old)).await
            {
                break;
            }
        }
        tasks.finish().await;
        // A busy datanode may start on a killed run's upload only after the directory was listed.
        if copies_before.is_some_and(|before| before != self.copies.load(Ordering::Relaxed)) {
            self.sweep(&entry.target, temporary::PREFIX).await;
        }
        if self.options.dry_run || self.options.preserve == Preserve::default() {
            return Ok(());
        }
        // Last, since adding entries changes a directory's time and needs its write permission.
        self.match_attributes(&entry.source, &self.to.stat(&entry.target).await?).await
    }

    async fn delete_extra(self: Arc<Self>, path: DfsPath) -> Result<()> {
        let with_trash = match self.to.distributed() {
            Some(fs) if !fs.trash_interval().await?.is_zero() => Some(fs),
            _ => None,
        };
        match with_trash {
            // A home directory holds the trash, and so what this sync has just put there.
            Some(fs) if path == fs.trash(&path).await? => return Ok(()),
            _ if self.options.dry_run => {}
            Some(fs) => drop(fs.move_to_trash(&path).await?),
            None => self.to.delete(&path, DeleteScope::Tree).await?,
        }
        (self.observer)(Event::Deleted(&path));
        Ok(())
    }
}

fn mismatch(old: &FileStatus) -> Error {
    Error::new(ErrorKind::AlreadyExists, &old.path, "Is of another kind than its source")
}
