//! Replicas on disk.
//!
//! A replica is the file `XX/BLOCK` in one of the data [`directories`]. It holds the block's bytes
//! and nothing else, and is never reused. Beside it, a [`sidecar`] has its generation and chunk
//! hashes. A small replica that was never reopened has no sidecar, which halves the cost of
//! storing it.
//!
//! There is no index: a block is looked for in every directory. It can be in two, if it was copied
//! here while the first was away. The later generation then serves and fences, until a
//! verification shows which of them to keep.

mod claims;
mod directories;
mod disk;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod incoming;
mod journal;
mod sidecar;
mod stamp;
mod syncs;
mod verify;
mod writer;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use dfs_protocol::checksum::{self, CHUNK_BYTES, Sum};
use dfs_protocol::wire::ReportedReplica;
use dfs_protocol::{BlockId, Context, Error, ErrorKind, Generation, Result, Settings, limits};
use parking_lot::Mutex;
use rustix::fs::{Mode, OFlags, ResolveFlags};

pub use self::claims::{Claim, Claims};
use self::directories::Directories;
pub use self::disk::Disk;
pub use self::incoming::IncomingCopy;
pub use self::journal::Record;
use self::sidecar::Sidecar;
pub use self::stamp::Owner;
pub use self::syncs::PendingSync;
pub use self::writer::ReplicaWriter;

pub const SHARDS: usize = 256;
/// A disk that takes longer over one write or sync is as good as failed.
const DISK_LIMIT: Duration = Duration::from_secs(120);
/// Small writes further apart than this gain nothing from a journal.
const BURST_GAP: Duration = Duration::from_millis(20);

/// A listing offers its core this often, or threads that serve callers would wait out its slice.
const LISTED_AT_A_STRETCH: usize = 32;

/// Is told of each read before it is made, and may hold it back.
type Pace<'a> = &'a dyn Fn(u64);

pub struct Store {
    pub directories: Arc<Directories>,
    pub claims: Claims,
    last_small_write: Mutex<Option<Instant>>,
}

/// A block's file in a directory that works.
struct Replica {
    disk: Arc<Disk>,
    path: PathBuf,
    length: u64,
}

impl Store {
    pub fn open(node_dir: &Path, owner: Owner, settings: &Settings) -> Result<Self> {
        let directories = Directories::open(node_dir, owner, settings)?.into();
        Ok(Self { directories, claims: Claims::default(), last_small_write: Mutex::default() })
    }

    /// A disk for a new replica of up to `bytes`. It does not block.
    pub fn choose_disk(&self, bytes: u64) -> Result<Arc<Disk>> {
        self.directories.choose(bytes)
    }

    /// Notes that a small replica has come, and says whether it is part of a burst.
    pub fn is_in_burst(&self) -> bool {
        let last = self.last_small_write.lock().replace(Instant::now());
        last.is_some_and(|last| last.elapsed() < BURST_GAP)
    }

    pub fn open_replica(&self, block: BlockId) -> Result<File> {
        File::open(self.path_to_read(block)?).about(block)
    }

    /// As [`open_replica`](Self::open_replica), if that needs no disk. It does not block.
    pub fn open_if_cached(&self, block: BlockId) -> Option<File> {
        let mut found = None;
        for disk in self.directories.working() {
            let (path, flags) =
                (replica_path(disk.root(), block), OFlags::RDONLY | OFlags::CLOEXEC);
            let cached = ResolveFlags::CACHED;
            match rustix::fs::openat2(rustix::fs::CWD, path, flags, Mode::empty(), cached) {
                Ok(file) if found.is_none() => found = Some(file.into()),
                Err(rustix::io::Errno::NOENT) => {}
                _ => return None,
            }
        }
        found
    }

    /// The chunk hashes of the first `length` bytes. Those that are not stored are computed.
    pub fn sums(&self, block: BlockId, hash_offset: u64, length: u64) -> Result<Vec<Sum>> {
        check_hashable(hash_offset, length).about(block)?;
        let (path, full_chunks) = (self.path_to_read(block)?, length as usize / CHUNK_BYTES);
        let stored = Sidecar::open(&path).and_then(|sidecar| sidecar.sums(full_chunks));
        let replica = File::open(path).about(block)?;
        hash_rest(&replica, stored.unwrap_or_default(), hash_offset, length, &drop).about(block)
    }

    /// It is not synced: a replica that comes back is reported, and deleted again.
    pub fn delete(&self, claim: &Claim) -> Result<()> {
        self.copies_up_to(claim)?.iter().try_for_each(Replica::remove)
    }

    /// The replicas in one of the [`SHARDS`]. One that is in two directories is given a length of
    /// 0, so that the namenode has it verified.
    pub fn list(&self, shard: usize) -> Result<Vec<ReportedReplica>> {
        let describe = |entry: &fs::DirEntry| {
            let block: BlockId = entry.file_name().to_str()?.parse().ok()?;
            Some((block, entry.metadata().ok()?.len()))
        };
        let mut lengths = BTreeMap::new();
        for disk in self.directories.working() {
            let entries = match disk.heed(disk::entries(&shard_dir(disk.root(), shard))) {
                Err(error) if disk::lacks_descriptors() => return Err(error),
                // What a report lacks is verified, which finds out what has become of it.
                entries => entries.unwrap_or_default(),
            };
            for stretch in entries.chunks(LISTED_AT_A_STRETCH) {
                std::thread::yield_now();
                for (block, length) in stretch.iter().filter_map(describe) {
                    lengths.entry(block).and_modify(|known| *known = 0).or_insert(length);
                }
            }
        }
        let report = |(block, length)| ReportedReplica { block: Some(block), length };
        Ok(lengths.into_iter().map(report).collect())
    }

    /// The block's files, the latest generation's first.
    fn copies(&self, block: BlockId) -> Vec<Replica> {
        let find = |disk: Arc<Disk>| {
            let path = replica_path(disk.root(), block);
            let length = match fs::metadata(&path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => return None,
                found => disk.heed(found.map_err(Into::into)).ok()?.len(),
            };
            Some(Replica { disk, path, length })
        };
        let mut copies: Vec<_> = self.directories.working().filter_map(find).collect();
        if copies.len() > 1 {
            copies.sort_by_cached_key(|it| Reverse((it.fence().ok(), it.length)));
        }
        copies
    }

    /// As [`copies`](Self::copies), unless one is later than the claim.
    fn copies_up_to(&self, claim: &Claim) -> Result<Vec<Replica>> {
        let copies = self.copies(claim.block);
        for replica in &copies {
            if replica.fence()? > claim.generation {
                return Err(claims::superseded(claim.block));
            }
        }
        Ok(copies)
    }

    /// Readers verify what they get, so a failed disk is worth a try.
    fn path_to_read(&self, block: BlockId) -> Result<PathBuf> {
        let working = self.copies(block).into_iter().next().map(|replica| replica.path);
        working.or_else(|| self.in_failed_directory(block)).ok_or_else(|| self.absent(block))
    }

    fn in_failed_directory(&self, block: BlockId) -> Option<PathBuf> {
        self.directories.failed_roots().map(|it| replica_path(it, block)).find(|it| it.exists())
    }

    fn absent(&self, block: BlockId) -> Error {
        if self.directories.faults().is_empty() {
            return Error::of(ErrorKind::NotFound, block);
        }
        Error::new(ErrorKind::NotFound, block, "it may be in a data directory that has failed")
    }
}

impl Replica {
    /// The lowest there is if it has no sidecar, and `None` if that is damaged.
    fn generation(&self) -> Result<Option<Generation>> {
        match Sidecar::open(&self.path) {
            Ok(sidecar) => Ok(sidecar.generation()),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Some(Generation(0))),
            Err(error) if disk::lacks_descriptors() => Err(error).about(self.path.display()),
            Err(error) => Ok(self.disk.heed(Err(error.into())).ok()),
        }
    }

    /// Streams and orders that are older than this are refused.
    fn fence(&self) -> Result<Generation> {
        self.generation().map(Option::unwrap_or_default)
    }

    fn remove(&self) -> Result<()> {
        // The data goes last, since a sidecar alone would never be reported.
        let remove = |path: &Path| absent_is_fine(fs::remove_file(path)).about(path.display());
        self.disk.heed(remove(&sidecar::path_beside(&self.path)).and_then(|()| remove(&self.path)))
    }
}

pub async fn within_disk_limit<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let outcome = tokio::time::timeout(DISK_LIMIT, work).await;
    outcome.unwrap_or_else(|_| Err(not_responding()))
}

fn not_responding() -> Error {
    Error::new(ErrorKind::Other, "", "the disk is not responding")
}

/// Blocks written together share a directory, and so the pages that a sync writes.
fn shard_of(block: BlockId) -> usize {
    (block.epoch.wrapping_add(block.counter / 256) % SHARDS as u64) as usize
}

fn shard_dir(root: &Path, shard: usize) -> PathBuf {
    root.join(format!("{shard:02x}"))
}

fn replica_path(root: &Path, block: BlockId) -> PathBuf {
    shard_dir(root, shard_of(block)).join(block.to_string())
}

fn check_hashable(hash_offset: u64, length: u64) -> Result<()> {
    let is_hashable = checksum::is_hashable(hash_offset, length);
    is_hashable
        .then_some(())
        .ok_or_else(|| Error::invalid("", "no block has that offset and length"))
}

/// Extends `sums`, the hashes of the first chunks, to cover `length` bytes.
fn hash_rest(
    replica: &File,
    mut sums: Vec<Sum>,
    hash_offset: u64,
    length: u64,
    pace: Pace,
) -> Result<Vec<Sum>> {
    check_hashable(hash_offset, length)?;
    for start in ((sums.len() * CHUNK_BYTES) as u64..length).step_by(limits::PACKET_BYTES) {
        let end = length.min(start + limits::PACKET_BYTES as u64);
        pace(end - start);
        let bytes = dfs_disk::read_range(replica, start..end)?;
        sums.extend(checksum::hash_chunks(hash_offset + start, &[bytes]));
    }
    Ok(sums)
}

fn absent_is_fine(outcome: io::Result<()>) -> io::Result<()> {
    outcome
        .or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

#[cfg(test)]
mod directory_tests;
#[cfg(test)]
mod tests;
