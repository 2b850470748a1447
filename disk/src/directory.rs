//! A node's data directory, and changes to directories that survive a power cut.

use std::fs::{self, File, TryLockError};
use std::io::ErrorKind::{QuotaExceeded, StorageFull};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use dfs_protocol::{Context, Error, ErrorKind, Result};
use rustix::fs::{IFlags, ioctl_getflags, ioctl_setflags};

/// A directory that this process alone uses, for as long as the value lives.
#[derive(Debug)]
pub struct DataDir {
    path: PathBuf,
    lock: File,
}

impl DataDir {
    /// Tells ext4 that the subdirectories are unrelated, so that each gets inodes from another part
    /// of the disk. Where many were lately freed, finding one can take longer than a sync.
    pub fn spread_subdirectories(&self) {
        if let Ok(flags) = ioctl_getflags(&self.lock) {
            ioctl_setflags(&self.lock, flags | IFlags::TOPDIR).ok();
        }
    }

    /// Creates the directory if need be, locks it, and closes it to other OS users.
    pub fn lock(path: &Path) -> Result<Self> {
        let unusable = |error: Error| {
            let cause = format!("{}; choose a directory that this user can write", error.cause());
            Error::new(error.kind(), path.display(), cause)
        };
        create_dir_durably(path).map_err(unusable)?;
        let lock = File::open(path).map_err(|error| unusable(error.into()))?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => {
                let cause =
                    "another dfs process is using this directory; stop it, or choose another";
                return Err(Error::new(ErrorKind::Busy, path.display(), cause));
            }
            Err(TryLockError::Error(error)) => return Err(error).about(path.display()),
        }
        match tempfile::tempfile_in(path) {
            // A node on a full disk must start, or nothing could be deleted from it.
            Err(error) if matches!(error.kind(), StorageFull | QuotaExceeded) => {}
            trial => drop(trial.map_err(|error| unusable(error.into()))?),
        }
        // A mounted volume may belong to someone else; what is inside is private all the same.
        lock.set_permissions(fs::Permissions::from_mode(0o700)).ok();
        Ok(Self { path: std::path::absolute(path).about(path.display())?, lock })
    }

    /// The absolute path.
    pub fn path(&self) -> &Path {
        &self.path
    }
}

/// Makes the creations, renames and removals in a directory durable.
pub fn sync_dir(path: &Path) -> Result<()> {
    File::open(path).and_then(|dir| dir.sync_all()).about(path.display())
}

/// Creates a directory and its missing ancestors, for the owner only.
pub fn create_dir_durably(path: &Path) -> Result<()> {
    let missing = path.ancestors().take_while(|dir| !dir.as_os_str().is_empty() && !dir.exists());
    let missing: Vec<_> = missing.collect();
    fs::DirBuilder::new().recursive(true).mode(0o700).create(path).about(path.display())?;
    missing.into_iter().try_for_each(|dir| sync_dir(parent_of(dir)))
}

/// Replaces a file in one step with one that only its owner can read.
pub fn write_durably(path: &Path, contents: &[u8]) -> Result<()> {
    let write = || {
        let mut file = tempfile::NamedTempFile::new_in(parent_of(path))?;
        file.as_file_mut().write_all(contents)?;
        file.as_file().sync_all()?;
        file.persist(path).map_err(|failed| failed.error)
    };
    write().about(path.display())?;
    sync_dir(parent_of(path))
}

fn parent_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_directory_has_one_user_at_a_time() {
        let scratch = tempfile::tempdir().unwrap();
        let path = scratch.path().join("a/b");
        let first = DataDir::lock(&path).unwrap();
        assert_eq!(DataDir::lock(&path).unwrap_err().kind(), ErrorKind::Busy);
        drop(first);
        DataDir::lock(&path).unwrap();
    }
}
