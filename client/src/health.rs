//! Walks a tree, and says how well each file's blocks are kept.

use std::collections::VecDeque;
use std::time::Duration;

use dfs_protocol::wire::{self, CheckPlace, FileHealth};
use dfs_protocol::{DfsPath, Error, ErrorKind, Result};

use crate::Client;

const BUSY_PAUSE: Duration = Duration::from_millis(100);

/// From [`Client::check_files`].
pub struct FileCheck {
    client: Client,
    top: DfsPath,
    scrub: bool,
    /// The pages that are yet to be asked for, the next one last.
    pending: Vec<(DfsPath, Option<CheckPlace>)>,
    ready: VecDeque<(DfsPath, FileHealth)>,
    /// A file whose blocks go on in the next page.
    unfinished: Option<FileHealth>,
}

impl Client {
    /// Looks at the file at `path`, or at every file below it. It reads no data.
    pub fn check_files(&self, path: &DfsPath) -> FileCheck {
        FileCheck {
            client: self.clone(),
            top: path.clone(),
            scrub: false,
            pending: vec![(path.clone(), None)],
            ready: VecDeque::new(),
            unfinished: None,
        }
    }
}

impl FileCheck {
    /// Also has every replica verified in the background, which the walk keeps just ahead of.
    /// Only the superuser may.
    #[must_use]
    pub fn scrub(self) -> Self {
        Self { scrub: true, ..self }
    }

    /// The next file. After a directory that cannot be read, the walk goes on with the others.
    pub async fn next(&mut self) -> Option<Result<(DfsPath, FileHealth)>> {
        while self.ready.is_empty() {
            let (path, from) = self.pending.pop()?;
            if let Err(error) = self.fetch(&path, from).await
                && let Some(error) = self.survive(&path, error)
            {
                return Some(Err(error));
            }
        }
        self.ready.pop_front().map(Ok)
    }

    fn survive(&mut self, path: &DfsPath, error: Error) -> Option<Error> {
        match error.kind() {
            // It was deleted during the walk.
            ErrorKind::NotFound if *path != self.top => return None,
            ErrorKind::PermissionDenied => {}
            _ => self.pending.clear(),
        }
        Some(error)
    }

    async fn fetch(&mut self, path: &DfsPath, from: Option<CheckPlace>) -> Result<()> {
        let earlier = self.unfinished.take();
        let request = wire::CheckFiles { path: path.to_string(), from, scrub: self.scrub };
        let mut page = loop {
            match self.client.call(request.clone()).await {
                Err(error) if error.kind() == ErrorKind::Busy => {
                    tokio::time::sleep(BUSY_PAUSE).await
                }
                outcome => break outcome?,
            }
        };
        if let (Some(mut earlier), Some(rest)) = (earlier, page.files.first_mut())
            && earlier.name == rest.name
        {
            earlier.blocks.append(&mut rest.blocks);
            rest.blocks = earlier.blocks;
        }
        if page.next.as_ref().is_some_and(|next| next.offset.is_some()) {
            self.unfinished = page.files.pop();
        }
        for file in page.files {
            let place = if file.name.is_empty() { path.clone() } else { path.join(&file.name)? };
            self.ready.push_back((place, file));
        }
        for name in page.directories.iter().rev() {
            self.pending.push((path.join(name)?, None));
        }
        self.pending.extend(page.next.map(|next| (path.clone(), Some(next))));
        Ok(())
    }
}
