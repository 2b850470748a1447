//! Removes a tree that a task has made, whatever its depth and its modes.
//!
//! `fs::remove_dir_all` takes a stack frame and a descriptor for each level, so a task that nests
//! directories deeply enough would end its datanode.

use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use dfs_protocol::random_bytes;
use rustix::fs::{Mode, OFlags};

/// A directory below this level is moved to the top, and removed from there.
const DEEPEST: usize = 32;

/// Removes a file or a directory, if it is there. No symbolic link is followed.
pub(crate) fn remove_all(path: &Path) -> io::Result<()> {
    let top = match Directory::unlock(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        Err(error) if error.kind() == io::ErrorKind::NotADirectory => return fs::remove_file(path),
        other => other?,
    };
    while top.empty(&top, 0)? {}
    fs::remove_dir(path)
}

/// Held open, so that a process which has outlived its task cannot put a link in its place.
struct Directory(OwnedFd);

impl Directory {
    fn unlock(path: &Path) -> io::Result<Self> {
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let dir = Self(rustix::fs::open(path, flags, Mode::empty())?);
        // If this was needed and fails, so does what follows.
        fs::set_permissions(dir.path(), fs::Permissions::from_mode(0o700)).ok();
        Ok(dir)
    }

    fn path(&self) -> PathBuf {
        format!("/proc/self/fd/{}", self.0.as_raw_fd()).into()
    }

    /// Returns whether it moved anything to `top`.
    fn empty(&self, top: &Self, depth: usize) -> io::Result<bool> {
        let mut has_moved = false;
        for entry in fs::read_dir(self.path())? {
            has_moved |= match remove(&entry?, top, depth) {
                // A process that has outlived its task may be removing files too.
                Err(error) if error.kind() == io::ErrorKind::NotFound => false,
                other => other?,
            };
        }
        Ok(has_moved)
    }
}

/// Returns whether it moved anything to `top`.
fn remove(entry: &fs::DirEntry, top: &Directory, depth: usize) -> io::Result<bool> {
    let path = entry.path();
    if !entry.file_type()?.is_dir() {
        return fs::remove_file(path).map(|()| false);
    }
    // Moving a directory needs the right to write it, too.
    let inner = Directory::unlock(&path)?;
    if depth >= DEEPEST {
        return fs::rename(path, top.path().join(hex::encode(random_bytes::<8>()))).map(|()| true);
    }
    let has_moved = inner.empty(top, depth + 1)?;
    fs::remove_dir(path).map(|()| has_moved)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn a_deep_and_locked_tree_goes_on_a_small_stack_and_no_link_is_followed() {
        let scratch = tempfile::tempdir().unwrap();
        let [tree, outer, kept] = ["tree", "outer", "kept"].map(|it| scratch.path().join(it));
        fs::create_dir_all(kept.join("inner")).unwrap();
        fs::create_dir_all(tree.join("locked")).unwrap();
        symlink(&kept, tree.join("locked/link")).unwrap();
        fs::set_permissions(tree.join("locked"), fs::Permissions::from_mode(0o000)).unwrap();
        for _ in 0..3000 {
            fs::create_dir(&outer).unwrap();
            fs::rename(&tree, outer.join("d")).unwrap();
            fs::rename(&outer, &tree).unwrap();
        }
        symlink(&kept, &outer).unwrap();
        let remove = move || [&tree, &tree, &outer].into_iter().try_for_each(|it| remove_all(it));
        let thread = std::thread::Builder::new().stack_size(128 << 10).spawn(remove).unwrap();
        thread.join().unwrap().unwrap();
        assert_eq!(fs::read_dir(scratch.path()).unwrap().count(), 1);
        assert!(kept.join("inner").exists());
    }
}
