//! `BLOCK.meta`: a 32-byte header with the generation, then the hash of each full chunk.
//!
//! The hashes can always be rebuilt from the data, and a reader trusts them only if they add up to
//! the namenode's record.

use std::fs::{File, OpenOptions};
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use dfs_protocol::Generation;
use dfs_protocol::checksum::{SUM_BYTES, Sum};

/// Ends in the version.
const MAGIC: &[u8; 8] = b"dfsmeta1";
const HEADER_BYTES: usize = 32;

pub(super) fn path_beside(replica: &Path) -> PathBuf {
    replica.with_extension("meta")
}

pub(super) struct Sidecar(File);

impl Sidecar {
    pub fn open(replica: &Path) -> io::Result<Self> {
        OpenOptions::new().read(true).write(true).open(path_beside(replica)).map(Self)
    }

    pub fn open_or_create(replica: &Path) -> io::Result<Self> {
        let mut options = OpenOptions::new();
        options.read(true).write(true).create(true).mode(0o600).open(path_beside(replica)).map(Self)
    }

    /// `None` if the header is damaged.
    pub fn generation(&self) -> Option<Generation> {
        let mut found = [0; HEADER_BYTES];
        self.0.read_exact_at(&mut found, 0).ok()?;
        let generation = Generation(u64::from_le_bytes(*found[MAGIC.len()..].first_chunk()?));
        (found == header(generation)).then_some(generation)
    }

    /// Records a generation, and forgets all but the first `keep` hashes.
    pub fn begin(&self, generation: Generation, keep: usize) -> io::Result<()> {
        self.0.write_all_at(&header(generation), 0)?;
        self.0.set_len(offset_of(keep).min(self.0.metadata()?.len()))
    }

    /// The first hashes: as many as are stored, up to `count`.
    pub fn sums(&self, count: usize) -> io::Result<Vec<Sum>> {
        let end = self.0.metadata()?.len().clamp(offset_of(0), offset_of(count));
        Ok(dfs_disk::read_range(&self.0, offset_of(0)..end)?.as_chunks().0.to_vec())
    }

    pub fn write_sums(&self, first_chunk: usize, sums: &[Sum]) -> io::Result<()> {
        self.0.write_all_at(sums.as_flattened(), offset_of(first_chunk))
    }

    pub fn sync(&self) -> io::Result<()> {
        self.0.sync_data()
    }
}

fn offset_of(chunk: usize) -> u64 {
    (HEADER_BYTES + chunk * SUM_BYTES) as u64
}

/// The magic, the generation, and the start of their hash.
fn header(generation: Generation) -> [u8; HEADER_BYTES] {
    let mut header = [0; HEADER_BYTES];
    let (fields, check) = header.split_at_mut(HEADER_BYTES / 2);
    fields.copy_from_slice([*MAGIC, generation.0.to_le_bytes()].as_flattened());
    check.copy_from_slice(&blake3::hash(fields).as_bytes()[..HEADER_BYTES / 2]);
    header
}
