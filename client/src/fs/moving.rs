//! A move between file systems: a copy, then the deletion of exactly what was copied.
//!
//! Nothing is deleted until every copy is durable, because a link in one source may lead into
//! another. A source of which any part failed is kept whole, and nothing is deleted through a link.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;

use super::copy::Entry;
use super::{Copier, FileSystem};
use crate::{DeleteScope, DfsPath, Error, ErrorKind, FileStatus, Result};

/// What was copied of one source.
#[derive(Default)]
pub(super) struct Ledger {
    links: Mutex<Vec<DfsPath>>,
    /// Children come before their directory.
    entries: Mutex<Vec<FileStatus>>,
    is_spoilt: AtomicBool,
}

/// An entry that is being copied. Unless it is settled, it spoils its ledger.
pub(super) struct Note {
    ledger: Option<Arc<Ledger>>,
    /// For a link, the ledger of what lies behind it, none of which is deleted.
    behind_link: Option<Arc<Ledger>>,
}

impl Ledger {
    /// `None` unless the entry is part of a move.
    pub async fn open(fs: &dyn FileSystem, entry: &mut Entry) -> Result<Option<Note>> {
        let Some(ledger) = entry.ledger.clone() else { return Ok(None) };
        let mut note = Note { ledger: Some(ledger), behind_link: None };
        if fs.is_link(&entry.source.path).await? {
            entry.ledger = Some(note.behind_link.insert(Arc::default()).clone());
        }
        Ok(Some(note))
    }

    pub fn spoil(&self) {
        self.is_spoilt.store(true, Ordering::Relaxed);
    }

    fn is_complete(&self) -> bool {
        !self.is_spoilt.load(Ordering::Relaxed)
    }
}

impl Note {
    pub fn settle(mut self, source: FileStatus) {
        let Some(ledger) = self.ledger.take() else { return };
        match &self.behind_link {
            None => ledger.entries.lock().push(source),
            Some(behind) if behind.is_complete() => ledger.links.lock().push(source.path),
            Some(_) => ledger.spoil(),
        }
    }
}

impl Drop for Note {
    fn drop(&mut self) {
        if let Some(ledger) = &self.ledger {
            ledger.spoil();
        }
    }
}

impl Copier {
    /// Moves each source to the path beside it. A directory replaces only an empty one, and a
    /// second source for one target is refused. It remembers each entry until the end.
    pub async fn transfer(self, pairs: Vec<(FileStatus, DfsPath)>) -> Result<()> {
        let this = Arc::new(self);
        let (mut entries, mut ledgers, mut taken) = (Vec::new(), Vec::new(), HashSet::new());
        for (source, target) in pairs {
            if taken.insert(target.clone()) {
                let ledger = Arc::<Ledger>::default();
                ledgers.push(ledger.clone());
                entries.push(Entry { ledger: Some(ledger), ..Entry::top(source, target) });
            } else {
                let cause = format!("Not moved, since another source also goes to {target}");
                this.report::<()>(Err(Error::new(ErrorKind::AlreadyExists, source.path, cause)));
            }
        }
        this.copy_all(entries).await;
        ledgers.retain(|ledger| ledger.is_complete());
        let links: Vec<_> = ledgers.iter().flat_map(|ledger| drain(&ledger.links)).collect();
        for link in links {
            this.report(this.from.delete(&link, DeleteScope::File).await.or_else(unless_gone));
        }
        for ledger in ledgers {
            for copied in drain(&ledger.entries) {
                let deleted = this.delete_unchanged(&copied).await;
                this.report(deleted.or_else(unless_gone));
            }
        }
        this.outcome()
    }

    async fn delete_unchanged(&self, copied: &FileStatus) -> Result<()> {
        if copied.is_directory {
            return self.from.delete(&copied.path, DeleteScope::EmptyDirectory).await;
        }
        let version = |file: &FileStatus| (file.inode, file.length, file.modified_ms);
        let now = self.from.stat(&copied.path).await?;
        if version(&now) != version(copied) || now.has_writer {
            let cause = "Kept, since it changed while being moved";
            return Err(Error::new(ErrorKind::Busy, &copied.path, cause));
        }
        self.from.delete(&copied.path, DeleteScope::File).await
    }
}

/// One source may lie inside another, and have been deleted with that.
fn unless_gone(error: Error) -> Result<()> {
    if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) }
}

fn drain<T>(list: &Mutex<Vec<T>>) -> Vec<T> {
    std::mem::take(&mut list.lock())
}
