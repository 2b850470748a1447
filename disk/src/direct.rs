//! Writes and reads that go round the page cache, for bytes that are unlikely to be wanted again
//! soon. Filling the cache takes more CPU than encrypting and hashing the same bytes.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;

use bytes::Bytes;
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

/// A descriptor that nothing else reads through.
pub struct DirectReader(File);

impl DirectReader {
    /// `None` if the file system cannot do without the page cache.
    pub fn new(file: File) -> Option<Self> {
        fcntl_setfl(&file, OFlags::DIRECT).ok().map(|()| Self(file))
    }

    /// Exactly these bytes, which start a sector. Any failure is for an ordinary read to explain.
    pub fn read(&self, range: &Range<u64>) -> Option<Bytes> {
        let length = (range.end - range.start) as usize;
        let sectors = length.next_multiple_of(SECTOR_BYTES);
        let mut buffer = vec![0; sectors + SECTOR_BYTES];
        let start = buffer.as_ptr().addr().wrapping_neg() % SECTOR_BYTES;
        let count = self.0.read_at(&mut buffer[start..start + sectors], range.start).ok()?;
        (count >= length).then(|| Bytes::from(buffer).slice(start..start + length))
    }
}

/// Whether the page cache lacks a quarter of `range` or more. Before Linux 6.5 it never seems to.
/// It does not block, and unlike a read that may not wait, it starts no reading ahead.
pub fn is_cold(file: &File, range: &Range<u64>) -> bool {
    const CACHESTAT: libc::c_long = 451;
    let length = range.end - range.start;
    let (span, mut pages) = ([range.start, length], [0u64; 5]);
    #[allow(unsafe_code)]
    // SAFETY: the arrays are laid out as `cachestat_range` and `cachestat`, and outlive the call.
    let status =
        unsafe { libc::syscall(CACHESTAT, file.as_raw_fd(), &raw const span, &raw mut pages, 0) };
    status == 0 && pages[0] * rustix::param::page_size() as u64 <= length - length / 4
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

    #[test]
    fn a_direct_read_has_exactly_the_bytes_asked_for_or_none() {
        let file = tempfile::tempfile_in(env!("CARGO_MANIFEST_DIR")).unwrap();
        let mut all = vec![0; 5 * SECTOR_BYTES + 7];
        fastrand::Rng::with_seed(1).fill(&mut all);
        file.write_all_at(&all, 0).unwrap();
        assert!(!is_cold(&file, &(0..all.len() as u64)));
        let Some(reader) = DirectReader::new(file) else { return };
        for range in [0..1, SECTOR_BYTES..3 * SECTOR_BYTES, 2 * SECTOR_BYTES..all.len()] {
            assert!(reader.read(&(range.start as u64..range.end as u64)).unwrap() == all[range]);
        }
        assert_eq!(reader.read(&(0..all.len() as u64 + 1)), None);
    }
}
