//! Reads a map's split from the cluster.

use std::io::{self, BufRead, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bytes::{Buf, Bytes};
use dfs_client::{FileReader, PinnedFile};
use dfs_formats::codec::Codec;
use dfs_protocol::wire::jobs::{FileRange, Split};
use futures_util::{StreamExt, TryStreamExt, stream};
use prost::Message;
use tokio::runtime::Runtime;

use super::Attempt;
use crate::context::Progress;
use crate::map::Text;
use crate::{Error, Result};

/// Files of one split that are opened ahead, and how much of each is fetched then.
const FILES_AHEAD: usize = 32;
const HEAD_BYTES: u64 = 64 << 10;
/// What is first fetched past the split's end to finish its last line. It doubles each time.
const OVERRUN_BYTES: u64 = 16 << 10;
const DECOMPRESSED_CHUNK_BYTES: usize = 256 << 10;

/// Whether maps can share a file of this name, each starting at an offset of its own.
pub fn is_splittable(name: &str) -> bool {
    Codec::for_name(name).is_none()
}

/// Names a split in a message.
pub fn describe(split: &Split) -> String {
    let Some(first) = split.ranges.first() else { return String::new() };
    let file = PinnedFile::decode(first.file.clone()).unwrap_or_default();
    match split.ranges.len() {
        1 => format!("{}, bytes {} to {}", file.path(), first.start, first.end),
        files => format!("{files} small files, from {} on", file.path()),
    }
}

pub(super) fn texts<'a>(
    attempt: &'a Attempt,
    split: &'a Split,
) -> impl Iterator<Item = Result<Text<'a>>> {
    let total = split.ranges.iter().map(|range| range.end - range.start).sum();
    let done = Arc::new(AtomicU64::new(0));
    let mut opened =
        stream::iter(&split.ranges).map(|range| open(attempt, range)).buffered(FILES_AHEAD);
    let mut next = move || {
        let Some((range, file, head)) = attempt.runtime.block_on(opened.try_next())? else {
            attempt.context.count("BYTES_READ", done.load(Relaxed) as i64);
            return Ok(None);
        };
        let name = file.status().path.to_string();
        let stream = file.range(range.start + head.len() as u64..range.end);
        let (overrun, done) = (OVERRUN_BYTES, done.clone());
        done.fetch_add(head.len() as u64, Relaxed);
        let (runtime, progress) = (&attempt.runtime, &*attempt.context.progress);
        let stored = Stored { runtime, progress, file, stream, chunk: head, overrun, done, total };
        Ok(Some(match Codec::for_name(&name) {
            None => Text { name, bytes: Box::new(stored), split: range.start..range.end },
            Some(codec) => {
                let plain =
                    io::BufReader::with_capacity(DECOMPRESSED_CHUNK_BYTES, codec.reader(stored));
                Text { name, bytes: Box::new(plain), split: 0..u64::MAX }
            }
        }))
    };
    std::iter::from_fn(move || next().transpose())
}

async fn open<'a>(
    attempt: &Attempt,
    range: &'a FileRange,
) -> Result<(&'a FileRange, FileReader, Bytes)> {
    let file = attempt.client.open_pinned(PinnedFile::decode(range.file.clone())?)?;
    // In a task of its own, it goes on while the job's code works on the files before it.
    let head = range.start..range.end.min(range.start + HEAD_BYTES);
    let reading = tokio::spawn(async move { file.read_range(head).await.map(|head| (file, head)) });
    let (file, head) = reading.await.map_err(|error| Error::unavailable("", error))??;
    Ok((range, file, head))
}

/// A file's stored bytes, from the start of a split to the end of the file.
struct Stored<'a> {
    runtime: &'a Runtime,
    progress: &'a Progress,
    file: FileReader,
    stream: FileReader,
    chunk: Bytes,
    overrun: u64,
    /// Bytes that the whole split has given so far, and will give in all.
    done: Arc<AtomicU64>,
    total: u64,
}

impl BufRead for Stored<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while self.chunk.is_empty() && self.stream.position() < self.file.status().length {
            match self.runtime.block_on(self.stream.read_chunk())? {
                Some(chunk) => {
                    self.done.fetch_add(chunk.len() as u64, Relaxed);
                    self.progress.set(self.done.load(Relaxed), self.total);
                    self.chunk = chunk;
                }
                None => {
                    let position = self.stream.position();
                    self.stream = self.file.range(position..position.saturating_add(self.overrun));
                    self.overrun = self.overrun.saturating_mul(2);
                }
            }
        }
        Ok(&self.chunk)
    }

    fn consume(&mut self, count: usize) {
        self.chunk.advance(count);
    }
}

impl Read for Stored<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(buffer)?;
        self.consume(count);
        Ok(count)
    }
}
