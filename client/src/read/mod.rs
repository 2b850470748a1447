//! Reading. [`FileReader`] streams an open `file`, which finds each `block`, which is verified
//! from whichever `replica` answers. No byte leaves `replica` before it has been checked.

mod block;
mod datanodes;
mod file;
mod reader;
mod replica;

use bytes::Bytes;
use dfs_protocol::Result;

pub(crate) use block::BlockReader;
pub(crate) use datanodes::Datanodes;
pub use file::{BlockLocation, PinnedFile};
pub use reader::FileReader;

use crate::Client;

/// The most that one request reads, before rounding to chunks. Streams are cut at its multiples.
const SEGMENT_BYTES: u64 = 1 << 20;

impl Client {
    /// Opens a file as it is now: later appends are not seen, and a rename changes nothing. If it
    /// is deleted or replaced, reads go on for a short grace and then fail.
    pub async fn open(&self, path: impl AsRef<str>) -> Result<FileReader> {
        self.open_at(path, 0).await
    }

    /// As [`open`](Self::open) followed by a seek, which may save a call to the namenode.
    pub async fn open_at(&self, path: impl AsRef<str>, offset: u64) -> Result<FileReader> {
        Ok(FileReader::new(file::OpenFile::open(self, path.as_ref(), offset).await?, offset))
    }

    /// Opens what [`FileReader::pin`] described, in any process of the same user.
    pub fn open_pinned(&self, pinned: PinnedFile) -> Result<FileReader> {
        Ok(FileReader::new(file::OpenFile::from_pinned(self, pinned)?, 0))
    }

    /// The whole of a file.
    pub async fn read(&self, path: impl AsRef<str>) -> Result<Bytes> {
        self.open(path).await?.read_range(..).await
    }

    /// The file's BLAKE3 hash, as `b3sum` prints it. It takes no reading, except after a concat.
    pub async fn checksum(&self, path: impl AsRef<str>) -> Result<blake3::Hash> {
        self.open(path).await?.checksum().await
    }
}
