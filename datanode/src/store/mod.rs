//! Replicas on disk.
//!
//! A replica is the file `blocks/XX/BLOCK`, which holds the block's bytes and nothing else, and is
//! never reused. Beside it, a [`sidecar`] has its generation and chunk hashes. A small replica that
//! was never reopened has no sidecar, which halves the cost of storing it.

mod claims;
mod journal;
mod sidecar;
mod writer;

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use dfs_disk::Format;
use dfs_protocol::checksum::{self, CHUNK_BYTES, Sum};
use dfs_protocol::wire::{BlockContent, ReportedReplica};
use dfs_protocol::{BlockId, Context, Error, Generation, Result, limits};
use rustix::fs::{Mode, OFlags, ResolveFlags};

pub use self::claims::{Claim, Claims};
pub use self::journal::{Journal, Record};
use self::sidecar::Sidecar;
pub use self::writer::{PendingSync, ReplicaWriter};

const LAYOUT: Format = Format { name: "replicas", version: 1 };
pub const SHARDS: usize = 256;

pub struct Store {
    root: PathBuf,
    /// Where copies are assembled. Emptied at start.
    incoming: PathBuf,
    /// Which shard directories are known to exist durably.
    shards: [AtomicBool; SHARDS],
    pub claims: Claims,
}

impl Store {
    pub fn open(dir: &Path) -> Result<Self> {
        let root = dir.join("blocks");
        let (layout, incoming) = (root.join("layout"), root.join("incoming"));
        if LAYOUT.load(&layout)?.is_none() {
            dfs_disk::create_dir_durably(&root)?;
            LAYOUT.store(&layout, &[])?;
        }
        absent_is_fine(fs::remove_dir_all(&incoming))
            .and_then(|()| fs::create_dir(&incoming))
            .about(incoming.display())?;
        Ok(Self {
            root,
            incoming,
            shards: [const { AtomicBool::new(false) }; SHARDS],
            claims: Claims::default(),
        })
    }

    /// The capacity of the disk, and how much of it is free.
    pub fn space(&self) -> Result<(u64, u64)> {
        let disk =
            rustix::fs::statvfs(&self.root).map_err(io::Error::from).about(self.root.display())?;
        Ok((disk.f_blocks * disk.f_frsize, disk.f_bavail * disk.f_frsize))
    }

    pub fn open_replica(&self, block: BlockId) -> Result<File> {
        File::open(self.path(block)).about(block)
    }

    /// As [`open_replica`](Self::open_replica), if that needs no disk. It does not block.
    pub fn open_if_cached(&self, block: BlockId) -> Option<File> {
        let flags = OFlags::RDONLY | OFlags::CLOEXEC;
        let opened = rustix::fs::openat2(
            rustix::fs::CWD,
            self.path(block),
            flags,
            Mode::empty(),
            ResolveFlags::CACHED,
        );
        opened.ok().map(File::from)
    }

    /// The chunk hashes of the first `length` bytes. Those that are not stored are computed.
    pub fn sums(&self, block: BlockId, hash_offset: u64, length: u64) -> Result<Vec<Sum>> {
        let full_chunks = length as usize / CHUNK_BYTES;
        let stored = Sidecar::open(&self.path(block)).and_then(|sidecar| sidecar.sums(full_chunks));
        hash_rest(&self.open_replica(block)?, stored.unwrap_or_default(), hash_offset, length)
            .about(block)
    }

    /// Hashes a replica against its record. `Corrupt` if it differs, and `NotFound` if it is gone.
    /// If only its stored hashes were wrong, they are mended.
    pub fn verify(&self, block: BlockId, content: &BlockContent) -> Result<()> {
        let BlockContent { hash_offset, length, .. } = *content;
        let sums =
            hash_rest(&self.open_replica(block)?, Vec::new(), hash_offset, length).about(block)?;
        if !content.matches(&sums) {
            return Err(Error::corrupt(block, "the replica fails its checksum"));
        }
        if self.sums(block, hash_offset, length)? != sums
            && let Some(_claim) = self.claims.try_take(block)
        {
            let sidecar = Sidecar::open(&self.path(block)).about(block)?;
            sidecar
                .write_sums(0, &sums[..length as usize / CHUNK_BYTES])
                .and_then(|()| sidecar.sync())
                .about(block)?;
        }
        Ok(())
    }

    /// A file to assemble a copy in. It vanishes unless it is installed.
    pub fn new_copy(&self) -> Result<tempfile::NamedTempFile> {
        tempfile::NamedTempFile::new_in(&self.incoming).about(self.incoming.display())
    }

    /// Makes a verified copy the replica, durably. `sums` are those of its full chunks.
    pub fn install(
        &self,
        claim: &Claim,
        copy: tempfile::NamedTempFile,
        sums: &[Sum],
    ) -> Result<()> {
        self.check_not_older(claim)?;
        let path = self.prepared_path(claim.block)?;
        let install = || {
            copy.as_file().sync_all()?;
            let sidecar = Sidecar::open_or_create(&path)?;
            sidecar.begin(claim.generation, 0)?;
            sidecar.write_sums(0, sums)?;
            sidecar.sync()?;
            copy.persist(&path).map_err(|failed| failed.error)
        };
        install().about(claim.block)?;
        dfs_disk::sync_dir(&self.shard_dir(shard_of(claim.block)))
    }

    /// It is not synced: a replica that comes back is reported, and deleted again.
    pub fn delete(&self, claim: &Claim) -> Result<()> {
        self.check_not_older(claim)?;
        let path = self.path(claim.block);
        // The data goes last, since a sidecar alone would never be reported.
        [sidecar::path_beside(&path), path]
            .iter()
            .try_for_each(|path| absent_is_fine(fs::remove_file(path)).about(path.display()))
    }

    /// The replicas in one of the [`SHARDS`].
    pub fn list(&self, shard: usize) -> Result<Vec<ReportedReplica>> {
        let dir = self.shard_dir(shard);
        let entries = match fs::read_dir(&dir) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            entries => {
                entries.and_then(Iterator::collect::<io::Result<Vec<_>>>).about(dir.display())?
            }
        };
        let describe = |entry: &fs::DirEntry| {
            let block = entry.file_name().to_str()?.parse().ok()?;
            Some(ReportedReplica { block: Some(block), length: entry.metadata().ok()?.len() })
        };
        Ok(entries.iter().filter_map(describe).collect())
    }

    fn check_not_older(&self, claim: &Claim) -> Result<()> {
        if self.generation(claim.block)? > claim.generation {
            Err(claims::superseded(claim.block))
        } else {
            Ok(())
        }
    }

    /// The lowest there is, unless a sidecar says otherwise.
    fn generation(&self, block: BlockId) -> Result<Generation> {
        match Sidecar::open(&self.path(block)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Generation::default()),
            sidecar => Ok(sidecar.about(block)?.generation().unwrap_or_default()),
        }
    }

    fn shard_dir(&self, shard: usize) -> PathBuf {
        self.root.join(format!("{shard:02x}"))
    }

    fn path(&self, block: BlockId) -> PathBuf {
        self.shard_dir(shard_of(block)).join(block.to_string())
    }

    /// The replica's path, in a directory that will survive a power cut.
    fn prepared_path(&self, block: BlockId) -> Result<PathBuf> {
        let shard = shard_of(block);
        if !self.shards[shard].load(Ordering::Acquire) {
            let dir = self.shard_dir(shard);
            fs::create_dir_all(&dir).about(dir.display())?;
            dfs_disk::sync_dir(&self.root)?;
            self.shards[shard].store(true, Ordering::Release);
        }
        Ok(self.path(block))
    }
}

/// Blocks written together share a directory, and so the pages that a sync writes.
fn shard_of(block: BlockId) -> usize {
    (block.epoch.wrapping_add(block.counter / 256) % SHARDS as u64) as usize
}

/// Extends `sums`, the hashes of the first chunks, to cover `length` bytes.
fn hash_rest(
    replica: &File,
    mut sums: Vec<Sum>,
    hash_offset: u64,
    length: u64,
) -> Result<Vec<Sum>> {
    if !checksum::is_hashable(hash_offset, length) {
        return Err(Error::invalid("", "no block has that offset and length"));
    }
    for start in ((sums.len() * CHUNK_BYTES) as u64..length).step_by(limits::PACKET_BYTES) {
        let bytes =
            dfs_disk::read_range(replica, start..length.min(start + limits::PACKET_BYTES as u64))?;
        sums.extend(checksum::hash_chunks(hash_offset + start, &[bytes]));
    }
    Ok(sums)
}

fn absent_is_fine(outcome: io::Result<()>) -> io::Result<()> {
    outcome
        .or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

#[cfg(test)]
mod tests;
