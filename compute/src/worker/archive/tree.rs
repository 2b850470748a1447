//! The directory that an archive is unpacked into.
//!
//! Nothing can be written outside it: no name may start at the root or hold `..`, and symbolic
//! links are made last, in real directories, so that none is ever followed.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, File, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Component, Path, PathBuf};
use std::time::SystemTime;

use dfs_protocol::{Context, Error, ErrorKind, Result, settings};

use super::Limits;
use crate::worker::cache::SMALLEST_BYTES;

const DEEPEST: usize = 200;
const NAME_BYTES: usize = 4096;
/// For the paths of all directories and symbolic links, which stay in memory until the end.
const HELD_BYTES: usize = 64 << 20;

pub struct Tree {
    root: PathBuf,
    limits: Limits,
    bytes: u64,
    entries: u64,
    held_bytes: usize,
    directories: HashSet<PathBuf>,
    symlinks: BTreeMap<PathBuf, PathBuf>,
}

impl Tree {
    pub fn create(root: &Path, limits: Limits) -> Result<Self> {
        make_directory(root)?;
        let (directories, symlinks) = ([PathBuf::new()].into(), BTreeMap::new());
        Ok(Self {
            root: root.into(),
            limits,
            bytes: 0,
            entries: 0,
            held_bytes: 0,
            directories,
            symlinks,
        })
    }

    pub fn bytes_left(&self) -> u64 {
        self.limits.bytes - self.bytes
    }

    pub fn count_entry(&mut self) -> Result<()> {
        self.entries += 1;
        if self.entries <= self.limits.entries {
            return Ok(());
        }
        Err(too_large(self.limits.entries, "entries", settings::ARCHIVE_ENTRY_LIMIT.key))
    }

    /// Every directory can be entered by the task's user, and emptied by the worker's.
    pub fn add_directory(&mut self, name: &Path) -> Result<()> {
        let name = inside(name)?;
        if self.directories.contains(&name) { self.count_entry() } else { self.make_all(&name) }
    }

    /// The file keeps its mode, but that all may read it, all may run it if its owner could, and
    /// only its owner may write it.
    pub fn add_file(
        &mut self,
        name: &Path,
        mode: u32,
        modified: Option<SystemTime>,
        length: u64,
        content: &mut dyn Read,
    ) -> Result<()> {
        if length > self.bytes_left() {
            return Err(too_large(self.limits.bytes, "bytes", settings::ARCHIVE_SIZE_LIMIT.key));
        }
        self.bytes += length;
        let name = self.clear(name)?;
        let mut file = File::create_new(self.root.join(name))?;
        if io::copy(&mut content.take(length.saturating_add(1)), &mut file)? != length {
            return Err(Error::corrupt("", "it is cut off or damaged"));
        }
        let for_all = if mode & 0o100 == 0 { 0o444 } else { 0o555 };
        file.set_permissions(Permissions::from_mode(mode & 0o755 | for_all))?;
        Ok(modified.map_or(Ok(()), |time| file.set_modified(time))?)
    }

    /// It may lead anywhere, as a virtual environment's `python` does: only a task follows it.
    pub fn add_symlink(&mut self, name: &Path, target: &Path) -> Result<()> {
        check_length(target)?;
        let name = self.clear(name)?;
        self.hold(name.as_os_str().len() + target.as_os_str().len())?;
        self.symlinks.insert(name, target.into());
        Ok(())
    }

    pub fn add_hard_link(&mut self, name: &Path, target: &Path) -> Result<()> {
        let target = inside(target).about(target.display())?;
        if let Some(further) = self.symlinks.get(&target).cloned() {
            return self.add_symlink(name, &further);
        }
        // tar writes this for a file that it was given twice.
        if inside(name)? == target {
            return self.count_entry();
        }
        let name = self.clear(name)?;
        fs::hard_link(self.root.join(&target), self.root.join(name)).about(target.display())
    }

    /// Returns about how much of the disk the tree takes.
    pub fn finish(self) -> Result<u64> {
        for (name, target) in &self.symlinks {
            if self.directories.contains(name) {
                let cause = "it is a link, and the archive has entries below it";
                return Err(Error::invalid(name.display(), cause));
            }
            symlink(target, self.root.join(name)).about(name.display())?;
        }
        Ok(self.bytes + (self.entries + 1) * SMALLEST_BYTES / 2)
    }

    fn hold(&mut self, bytes: usize) -> Result<()> {
        self.held_bytes += bytes;
        if self.held_bytes <= HELD_BYTES {
            return Ok(());
        }
        let cause =
            format!("the paths of the archive's directories and links exceed {HELD_BYTES} bytes");
        Err(Error::new(ErrorKind::LimitExceeded, "", cause))
    }

    /// Makes room for an entry, which replaces an earlier one of its name.
    fn clear(&mut self, name: &Path) -> Result<PathBuf> {
        let name = inside(name)?;
        self.count_entry()?;
        self.make_all(name.parent().unwrap_or(&name))?;
        self.symlinks.remove(&name);
        match fs::remove_file(self.root.join(&name)) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error.into()),
            _ => Ok(name),
        }
    }

    fn make_all(&mut self, directory: &Path) -> Result<()> {
        if !self.directories.contains(directory) {
            self.make_all(directory.parent().unwrap_or("".as_ref()))?;
            self.count_entry()?;
            self.hold(directory.as_os_str().len())?;
            make_directory(&self.root.join(directory))?;
            self.directories.insert(directory.into());
        }
        Ok(())
    }
}

fn make_directory(path: &Path) -> io::Result<()> {
    fs::create_dir(path)?;
    fs::set_permissions(path, Permissions::from_mode(0o755))
}

/// The plain form of a name, which is empty for the root.
fn inside(name: &Path) -> Result<PathBuf> {
    check_length(name)?;
    let plain = |component| match component {
        Component::Normal(part) => Some(Ok(part)),
        Component::CurDir => None,
        _ => Some(Err(Error::invalid("", "it leads outside the archive's folder"))),
    };
    name.components().filter_map(plain).collect()
}

fn check_length(path: &Path) -> Result<()> {
    if path.as_os_str().len() < NAME_BYTES && path.components().count() <= DEEPEST {
        return Ok(());
    }
    let cause =
        format!("a path in an archive has under {NAME_BYTES} bytes, and {DEEPEST} levels at most");
    Err(Error::new(ErrorKind::LimitExceeded, "", cause))
}

fn too_large(limit: u64, unit: &str, key: &str) -> Error {
    let cause = format!("the archive unpacks to more than {limit} {unit}, which is {key}");
    Error::new(ErrorKind::LimitExceeded, "", cause)
}
