//! Writes that go round the page cache, for bytes that nobody is about to read. Filling the cache
//! and writing it back takes more CPU than encrypting and hashing the same bytes.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use memmap2::{Advice, MmapMut};
use rustix::fs::{OFlags, fcntl_getfl, fcntl_setfl};

/// Few disks have larger sectors.
const SECTOR_BYTES: usize = 4096;
/// One huge page, which a disk gets as one segment. A virtual disk can take twice as long over the
/// same bytes in small pages.
const BUFFER_BYTES: usize = 2 << 20;

/// Gathers consecutive bytes of a file into large direct writes. The file must still be synced, and
/// nothing else may read or write through its descriptor during a call.
pub struct DirectWriter {
    buffer: MmapMut,
    filled: usize,
    /// Where the buffer's first byte belongs.
    offset: u64,
}

impl DirectWriter {
    /// `None` unless `offset` starts a sector and there is memory to spare.
    pub fn at(offset: u64) -> Option<Self> {
        let is_aligned = offset.is_multiple_of(SECTOR_BYTES as u64);
        let buffer = is_aligned.then(|| MmapMut::map_anon(BUFFER_BYTES))?.ok()?;
        buffer.advise(Advice::HugePage).ok();
        Some(Self { buffer, filled: 0, offset })
    }

    pub fn write(&mut self, file: &File, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            self.filled += io::Read::read(&mut bytes, &mut self.buffer[self.filled..])?;
            if self.filled == self.buffer.len() {
                write_sectors(file, self.offset, &self.buffer)?;
                (self.offset, self.filled) = (self.offset + self.filled as u64, 0);
            }
        }
        Ok(())
    }

    /// Writes what it still holds.
    pub fn finish(self, file: &File) -> io::Result<()> {
        let whole = self.filled - self.filled % SECTOR_BYTES;
        write_sectors(file, self.offset, &self.buffer[..whole])?;
        file.write_all_at(&self.buffer[whole..self.filled], self.offset + whole as u64)
    }
}

/// Uses the page cache after all if the file system refuses to do without.
fn write_sectors(file: &File, offset: u64, sectors: &[u8]) -> io::Result<()> {
    let flags = fcntl_getfl(file)?;
    if fcntl_setfl(file, flags | OFlags::DIRECT).is_ok() {
        let outcome = file.write_all_at(sectors, offset);
        fcntl_setfl(file, flags)?;
        if !outcome.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::InvalidInput) {
            return outcome;
        }
    }
    file.write_all_at(sectors, offset)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::read_range;

    #[test]
    fn any_length_in_any_pieces_follows_what_was_written_through_the_cache() {
        let mut random = fastrand::Rng::with_seed(1);
        for length in [0, 7, SECTOR_BYTES, BUFFER_BYTES, 2 * BUFFER_BYTES + SECTOR_BYTES + 1] {
            let (file, mut all) = (tempfile::tempfile().unwrap(), vec![0; SECTOR_BYTES + length]);
            random.fill(&mut all);
            file.write_all_at(&all[..SECTOR_BYTES], 0).unwrap();
            let mut writer = DirectWriter::at(SECTOR_BYTES as u64).unwrap();
            for piece in all[SECTOR_BYTES..].chunks(random.usize(1000..BUFFER_BYTES)) {
                writer.write(&file, piece).unwrap();
            }
            writer.finish(&file).unwrap();
            assert_eq!(file.metadata().unwrap().len(), all.len() as u64);
            assert!(read_range(&file, 0..all.len() as u64).unwrap() == all);
        }
        assert!(DirectWriter::at(1).is_none());
    }
}
