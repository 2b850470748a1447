//! Makes a tree equal to another by copying only what differs, by length and then by hash.
//!
//! It keeps no state: each file is all or nothing, so running it again resumes it. The two
//! listings are merged as they stream.

use std::pin::Pin;
use std::sync::Arc;

use futures_util::future::{self, BoxFuture};
use futures_util::{StreamExt, stream};

use super::copy::Entry;
use super::{Copier, Event, Existing};
use crate::{DeleteScope, DfsPath, Error, ErrorKind, FileStatus, Result};

impl Copier {
    /// Makes `target` hold what `source` holds, making its ancestors if need be.
    pub async fn sync(self, source: FileStatus, target: DfsPath) -> Result<()> {
        let this = Arc::new(self);
        this.report(this.sync_top(Entry::top(source, target)).await);
        this.outcome()
    }

    async fn sync_top(self: &Arc<Self>, entry: Entry) -> Result<()> {
        let old = self.to.try_stat(&entry.target).await?;
        // A local target whose parent is yet to be made has no real path, and contains nothing.
        if let Some((source, target)) =
            super::unless_absent(self.comparable_paths(&entry).await)?.flatten()
            && (source.starts_with(&target) || target.starts_with(&source))
        {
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
        let sums = (self.from.checksum(&entry.source.path), self.to.checksum(&entry.target));
        let (wanted, found) = future::join(sums.0, sums.1).await;
        // A target that cannot be read is replaced like one that differs.
        Ok(found == Ok(wanted?))
    }

    /// Brings what is preserved up to date on a file whose bytes already are.
    async fn sync_attributes(&self, entry: &Entry, old: &FileStatus) -> Result<()> {
        let Some(wanted) = self.attributes(&entry.source).await? else { return Ok(()) };
        let found = self.options.preserve.attributes(&*self.to, old).await?;
        if self.options.dry_run || found.as_ref() == Some(&wanted) {
            return Ok(());
        }
        self.to.set_attributes(&entry.target, wanted).await
    }

    async fn sync_file(&self, entry: &Entry, old: Option<FileStatus>) -> Result<()> {
        if let Some(old) = old
            && self.has_same_bytes(entry, &old).await?
        {
            return self.sync_attributes(entry, &old).await;
        }
        if self.options.dry_run {
            (self.observer)(Event::Copied(&entry.target));
            return Ok(());
        }
        self.copy_file(entry, Existing::Replace).await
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
        let targets = old.map_or_else(|| stream::empty().boxed(), |old| self.to.list(&old.path));
        let mut targets = targets.filter_map(|old| future::ready(self.report(old))).peekable();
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
                if may_delete {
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
        if self.options.dry_run { Ok(()) } else { self.finish_directory(entry).await }
    }

    async fn delete_extra(self: Arc<Self>, path: DfsPath) -> Result<()> {
        let with_trash = match self.to.cluster() {
            Some(client) if !client.trash_interval().await?.is_zero() => Some(client),
            _ => None,
        };
        match with_trash {
            // A home directory holds the trash, and so what this sync has just put there.
            Some(client) if path == client.trash().await? => return Ok(()),
            _ if self.options.dry_run => {}
            Some(client) => drop(client.move_to_trash(&path).await?),
            None => self.to.delete(&path, DeleteScope::Tree).await?,
        }
        (self.observer)(Event::Deleted(&path));
        Ok(())
    }
}

fn mismatch(old: &FileStatus) -> Error {
    Error::new(ErrorKind::AlreadyExists, &old.path, "Is of another kind than its source")
}
