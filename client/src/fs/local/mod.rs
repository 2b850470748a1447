//! The local disk as a [`FileSystem`]. Every system call is made on a blocking thread. Links are
//! followed, except by a delete, a rename and a file that replaces one.

mod metadata;
mod reading;
mod writing;

use std::fs;
use std::ops::Range;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use async_trait::async_trait;
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use rustix::fs::{Access, CWD, RenameFlags};
use tokio_util::task::TaskTracker;

pub use self::reading::read_stream;
pub use self::writing::write_stream;
use super::{Chunks, FileSystem, NewFile, OwnerFilter, Sink, Space, walk};
use crate::client::joined;
use crate::{
    Attributes, Context, DeleteScope, DfsPath, Error, ErrorKind, FileStatus, RenameMode, Result,
    Summary,
};

/// Entries described in one trip to a blocking thread.
const PAGE_ENTRIES: usize = 256;

/// This host's files, by absolute path. Names must be UTF-8, as a cluster's are.
#[derive(Clone, Debug, Default)]
pub struct LocalFs {
    /// Counts the temporary files that exist.
    temporaries: TaskTracker,
}

impl LocalFs {
    /// The absolute form of a local path.
    pub async fn locate(&self, path: impl AsRef<Path>) -> Result<DfsPath> {
        let path = path.as_ref();
        let absolute = std::path::absolute(path).about(path.display())?;
        super::resolve(self, &DfsPath::root(), text_of(&absolute)?).await
    }
}

fn text_of(path: &Path) -> Result<&str> {
    path.to_str().ok_or_else(|| Error::invalid(path.display(), "The name is not UTF-8"))
}

/// Runs `work` on a blocking thread, and names `path` if it fails.
async fn blocking<T: Send + 'static>(
    path: &DfsPath,
    work: impl FnOnce(&Path) -> Result<T> + Send + 'static,
) -> Result<T> {
    let owned = path.clone();
    joined(tokio::task::spawn_blocking(move || work(owned.as_str().as_ref())).await).about(path)
}

fn os<T>(outcome: rustix::io::Result<T>) -> Result<T> {
    Ok(outcome.map_err(std::io::Error::from)?)
}

#[async_trait]
impl FileSystem for LocalFs {
    fn identity(&self) -> String {
        "file".into()
    }

    async fn stat(&self, path: &DfsPath) -> Result<FileStatus> {
        let owned = path.clone();
        blocking(path, |_| metadata::describe(owned)).await
    }

    async fn is_link(&self, path: &DfsPath) -> Result<bool> {
        blocking(path, |path| Ok(fs::symlink_metadata(path)?.is_symlink())).await
    }

    async fn real_path(&self, path: &DfsPath) -> Result<DfsPath> {
        blocking(path, |path| DfsPath::parse(text_of(&path.canonicalize()?)?)).await
    }

    fn list(&self, path: &DfsPath) -> BoxStream<'static, Result<FileStatus>> {
        let directory = path.clone();
        let pages = async move {
            let names = blocking(&directory, |path| {
                let names = fs::read_dir(path)?.map(|entry| Ok(entry?.file_name()));
                let mut names = names.collect::<Result<Vec<_>>>()?;
                names.sort_unstable();
                Ok(names)
            });
            let pages = stream::iter(names.await?).chunks(PAGE_ENTRIES);
            Ok::<_, Error>(pages.then(move |names| describe_page(directory.clone(), names)))
        };
        stream::once(pages).try_flatten().map_ok(stream::iter).try_flatten().boxed()
    }

    async fn read(&self, path: &DfsPath, range: Range<u64>) -> Result<Chunks> {
        reading::read(path, range).await
    }

    async fn create(&self, path: &DfsPath, file: NewFile) -> Result<Box<dyn Sink>> {
        let token = self.temporaries.token();
        if self.temporaries.is_closed() {
            return Err(Error::invalid(path, "the file system is closed"));
        }
        writing::create(path, file, token).await
    }

    async fn mkdir(&self, path: &DfsPath, mode: u32) -> Result<()> {
        blocking(path, move |path| Ok(fs::DirBuilder::new().mode(mode).create(path)?)).await
    }

    async fn mkdir_all(&self, path: &DfsPath) -> Result<()> {
        blocking(path, |path| Ok(fs::create_dir_all(path)?)).await
    }

    async fn rename(&self, from: &DfsPath, to: &DfsPath, mode: RenameMode) -> Result<()> {
        if from == to {
            return Err(Error::invalid(from, "Is the same as its destination"));
        }
        let flags = match mode {
            RenameMode::Keep => RenameFlags::NOREPLACE,
            RenameMode::Replace => RenameFlags::empty(),
            RenameMode::Exchange => RenameFlags::EXCHANGE,
        };
        let from = from.clone();
        blocking(to, move |to| os(rustix::fs::renameat_with(CWD, from.as_str(), CWD, to, flags)))
            .await
    }

    async fn delete(&self, path: &DfsPath, scope: DeleteScope) -> Result<()> {
        blocking(path, move |path| match (scope, fs::symlink_metadata(path)?.is_dir()) {
            (DeleteScope::EmptyDirectory, _) | (DeleteScope::FileOrEmptyDirectory, true) => {
                Ok(fs::remove_dir(path)?)
            }
            (DeleteScope::Tree, true) if path.parent().is_none() => {
                Err(Error::new(ErrorKind::PermissionDenied, "", "The root cannot be deleted"))
            }
            (DeleteScope::Tree, true) => Ok(fs::remove_dir_all(path)?),
            _ => Ok(fs::remove_file(path)?),
        })
        .await
    }

    async fn set_attributes(&self, path: &DfsPath, attributes: Attributes) -> Result<()> {
        blocking(path, move |path| metadata::apply(path, &attributes)).await
    }

    async fn owner_filter(&self) -> Result<OwnerFilter> {
        metadata::owner_filter()
    }

    async fn check_access(&self, path: &DfsPath, permission: u32) -> Result<()> {
        let access = Access::from_bits_truncate(permission as _);
        blocking(path, move |path| os(rustix::fs::access(path, access))).await
    }

    async fn summary(&self, path: &DfsPath) -> Result<Summary> {
        let (mut summary, mut entries) = (Summary::default(), walk(self, self.stat(path).await?));
        while let Some(entry) = entries.try_next().await? {
            summary.directories += u64::from(entry.is_directory);
            summary.files += u64::from(!entry.is_directory);
            summary.length += entry.length;
        }
        Ok(Summary { space: summary.length, ..summary })
    }

    async fn space(&self, path: &DfsPath) -> Result<Space> {
        let disk = blocking(path, |path| os(rustix::fs::statvfs(path))).await?;
        Ok(Space {
            capacity: disk.f_blocks * disk.f_frsize,
            used: disk.f_blocks.saturating_sub(disk.f_bfree) * disk.f_frsize,
            available: disk.f_bavail * disk.f_frsize,
        })
    }

    async fn close(&self) {
        self.temporaries.close();
        self.temporaries.wait().await;
    }
}

async fn describe_page(
    directory: DfsPath,
    names: Vec<std::ffi::OsString>,
) -> Result<Vec<Result<FileStatus>>> {
    blocking(&directory.clone(), move |path| {
        let describe = |name: &std::ffi::OsString| {
            let name = text_of(name.as_ref()).about(path.display())?;
            metadata::describe(directory.child(name)?)
        };
        Ok(names.iter().map(describe).collect())
    })
    .await
}
