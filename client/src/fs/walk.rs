//! Visits a tree, holding one page of each directory on the way down.

use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};

use super::FileSystem;
use crate::{Error, FileStatus, InodeId, Result};

/// `top` and everything below it, parents first and in byte order. What cannot be read is an
/// error in its place, and the rest follows.
pub fn walk(fs: &dyn FileSystem, top: FileStatus) -> BoxStream<'_, Result<FileStatus>> {
    let start = Walk { fs, listings: vec![stream::iter([Ok(top)]).boxed()], ancestors: Vec::new() };
    stream::unfold(start, |mut walk| async move { Some((walk.next().await?, walk)) }).boxed()
}

struct Walk<'a> {
    fs: &'a dyn FileSystem,
    listings: Vec<BoxStream<'static, Result<FileStatus>>>,
    ancestors: Vec<InodeId>,
}

impl Walk<'_> {
    async fn next(&mut self) -> Option<Result<FileStatus>> {
        loop {
            match self.listings.last_mut()?.next().await {
                Some(Ok(entry)) if entry.is_directory => return Some(self.enter(entry)),
                Some(other) => return Some(other),
                None => {
                    self.listings.pop();
                    self.ancestors.pop();
                }
            }
        }
    }

    fn enter(&mut self, directory: FileStatus) -> Result<FileStatus> {
        directory.refuse_loop(&self.ancestors)?;
        self.ancestors.push(directory.inode);
        self.listings.push(self.fs.entries(&directory));
        Ok(directory)
    }
}

impl FileStatus {
    /// Fails if this directory is one of its own `ancestors`, as a local link can make it.
    pub fn refuse_loop(&self, ancestors: &[InodeId]) -> Result<()> {
        if ancestors.contains(&self.inode) {
            return Err(Error::invalid(&self.path, "Is a link to a directory that contains it"));
        }
        Ok(())
    }
}
