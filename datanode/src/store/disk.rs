//! One data directory, for as long as it works: its lock, its journal, its space and its health.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use dfs_disk::DataDir;
use dfs_protocol::{BlockId, Context, Error, ErrorKind, Result};
use parking_lot::Mutex;
use rustix::fs::Access;
use tokio_util::sync::CancellationToken;

use super::journal::{self, Journal};
use super::stamp::{self, Owner};
use super::{SHARDS, absent_is_fine, incoming, shard_dir, shard_of};

const PROBE_FILE: &str = "probe";
const PROBE_BYTES: usize = 4096;

pub struct Disk {
    dir: DataDir,
    /// The device and inode of the stamp, which change if the disk is unmounted or swapped.
    stamp: (u64, u64),
    /// Which shard directories are known to exist durably.
    shards: [AtomicBool; SHARDS],
    pub journal: Journal,
    /// The journal's logs whose replicas may not be durable yet.
    pub(super) unreplayed: Mutex<Vec<PathBuf>>,
    /// Cancelled when it is taken out of use.
    pub failed: CancellationToken,
    /// Something went wrong since it was last probed.
    is_suspect: AtomicBool,
    /// A write was refused. With a quota, or with no inodes left, the free space does not show it.
    is_full: AtomicBool,
    reserved: u64,
    capacity: AtomicU64,
    free: AtomicU64,
}

impl Disk {
    /// Locks a directory, stamps it if it is new, probes it and replays its journal.
    pub(super) fn open(
        path: &Path,
        owner: Owner,
        was_in_use: bool,
        reserved: u64,
    ) -> Result<Arc<Self>> {
        let must_stamp = owner.must_stamp(path, was_in_use)?;
        let dir = DataDir::lock(path)?;
        if must_stamp {
            owner.stamp(path)?;
            dir.spread_subdirectories();
        }
        for leftover in entries(&path.join(incoming::DIRECTORY))? {
            fs::remove_file(leftover.path()).ok();
        }
        let logs = entries(&path.join(journal::DIRECTORY))?;
        let (journal, queue) = Journal::new();
        let disk = Arc::new(Self {
            stamp: stamp_identity(path)?,
            dir,
            shards: [const { AtomicBool::new(false) }; SHARDS],
            journal,
            unreplayed: Mutex::new(logs.iter().map(fs::DirEntry::path).collect()),
            failed: CancellationToken::new(),
            is_suspect: true.into(),
            is_full: false.into(),
            reserved,
            capacity: 0.into(),
            free: 0.into(),
        });
        queue.start(&disk)?;
        disk.examine().map(|_| disk)
    }

    /// Passes on the outcome of work on this disk. A failure has the disk probed soon.
    pub fn heed<T>(&self, outcome: Result<T>) -> Result<T> {
        outcome.map_err(|error| {
            self.is_suspect.store(true, Ordering::Relaxed);
            if !is_for_lack_of_space(&error) {
                return error;
            }
            self.is_full.store(true, Ordering::Relaxed);
            Error::new(ErrorKind::StorageFull, error.subject(), error.cause())
        })
    }

    /// Fails if the disk does not work; a full one works. Returns whether replicas were restored.
    pub(super) fn examine(&self) -> Result<bool> {
        self.check_presence()?;
        let mut has_restored = false;
        if self.is_suspect.swap(false, Ordering::Relaxed) {
            match self.heed(self.probe(&mut has_restored)) {
                Ok(()) => self.is_full.store(false, Ordering::Relaxed),
                Err(error) if error.kind() == ErrorKind::StorageFull || lacks_descriptors() => {}
                Err(error) => return Err(error),
            }
        }
        let space = rustix::fs::statvfs(self.root()).map_err(io::Error::from)?;
        self.capacity.store(space.f_blocks.saturating_mul(space.f_frsize), Ordering::Relaxed);
        self.free.store(space.f_bavail.saturating_mul(space.f_frsize), Ordering::Relaxed);
        Ok(has_restored)
    }

    /// Needs no descriptor and writes nothing, so an idle disk stays idle.
    pub(super) fn check_presence(&self) -> Result<()> {
        check_access(self.root())?;
        if stamp_identity(self.root())? != self.stamp {
            return Err(Error::new(ErrorKind::Other, "", "another directory has taken its place"));
        }
        Ok(())
    }

    fn probe(&self, has_restored: &mut bool) -> Result<()> {
        for shard in (0..SHARDS).map(|shard| shard_dir(self.root(), shard)) {
            absent_is_fine(check_access(&shard)).about(shard.display())?;
        }
        loop {
            let Some(log) = self.unreplayed.lock().pop() else { break };
            journal::replay(self, &log).inspect_err(|_| self.unreplayed.lock().push(log))?;
            *has_restored = true;
        }
        let path = self.root().join(PROBE_FILE);
        let written = File::create(&path)
            .and_then(|mut file| file.write_all(&[1; PROBE_BYTES]).and_then(|()| file.sync_data()));
        fs::remove_file(path).ok();
        written.about("a trial write failed")
    }

    /// Its file system.
    pub(super) fn device(&self) -> u64 {
        self.stamp.0
    }

    pub(super) fn capacity(&self) -> u64 {
        self.capacity.load(Ordering::Relaxed)
    }

    /// The room for blocks, as of the last examination.
    pub(super) fn available(&self) -> u64 {
        if self.is_full.load(Ordering::Relaxed) {
            return 0;
        }
        self.free.load(Ordering::Relaxed).saturating_sub(self.reserved)
    }

    pub(super) fn root(&self) -> &Path {
        self.dir.path()
    }

    /// Makes a directory in the root if need be, but never on an empty mount point.
    pub(super) fn subdirectory(&self, name: impl AsRef<Path>) -> Result<PathBuf> {
        self.check_presence()?;
        let dir = self.root().join(name);
        dfs_disk::create_dir_durably(&dir).map(|()| dir)
    }

    /// A replica's path, in a directory that will survive a power cut.
    pub(super) fn prepared_path(&self, block: BlockId) -> Result<PathBuf> {
        let shard = shard_of(block);
        if !self.shards[shard].load(Ordering::Acquire) {
            self.subdirectory(shard_dir(self.root(), shard))?;
            // Another thread, or an earlier process, may have made it and not yet synced.
            dfs_disk::sync_dir(self.root())?;
            self.shards[shard].store(true, Ordering::Release);
        }
        Ok(super::replica_path(self.root(), block))
    }
}

/// None, if there is no such directory.
pub(super) fn entries(dir: &Path) -> Result<Vec<fs::DirEntry>> {
    match fs::read_dir(dir) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        entries => entries.and_then(Iterator::collect).about(dir.display()),
    }
}

/// Whether a failure may be this process's own, and say nothing about a disk.
pub(super) fn lacks_descriptors() -> bool {
    File::open("/").is_err_and(|error| error.kind() != io::ErrorKind::PermissionDenied)
}

fn is_for_lack_of_space(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::SpaceQuotaExceeded)
}

fn check_access(dir: &Path) -> io::Result<()> {
    Ok(rustix::fs::access(dir, Access::READ_OK | Access::WRITE_OK | Access::EXEC_OK)?)
}

fn stamp_identity(root: &Path) -> Result<(u64, u64)> {
    let stamp = fs::metadata(root.join(stamp::FILE)).about(stamp::FILE)?;
    Ok((stamp.dev(), stamp.ino()))
}
