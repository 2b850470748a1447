//! Streams an open file, fetching further ahead the longer the reading stays sequential.

use std::collections::VecDeque;
use std::io::{self, SeekFrom};
use std::ops::{Bound, Range, RangeBounds};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes};
use dfs_protocol::{Error, Result, pieces};
use futures_util::Stream;
use tokio::io::{AsyncBufRead, AsyncRead, AsyncSeek, ReadBuf};
use tokio::sync::OwnedSemaphorePermit;
use tokio_util::task::AbortOnDropHandle;

use super::SEGMENT_BYTES;
use super::file::{BlockLocation, OpenFile, PinnedFile};
use crate::FileStatus;
use crate::client::joined;

/// What the first read after a seek fetches, in case it is the only one.
const FIRST_WINDOW_BYTES: u64 = 64 << 10;
const WIDEST_WINDOW_BYTES: u64 = 8 * SEGMENT_BYTES;

/// An open file. Every byte that it gives was verified. Its reads are cancel safe.
///
/// It is an [`AsyncRead`], [`AsyncBufRead`] and [`AsyncSeek`]. [`read_chunk`](Self::read_chunk)
/// streams without copying, and [`read_range`](Self::read_range) serves many tasks at once.
/// A clone has a position of its own.
pub struct FileReader {
    file: Arc<OpenFile>,
    position: u64,
    /// Streaming stops here.
    end: u64,
    /// The bytes from `position` on. None is empty.
    ready: VecDeque<Bytes>,
    /// The segments after `ready`, up to `requested`.
    ahead: VecDeque<Segment>,
    requested: u64,
    window: u64,
}

struct Segment {
    read: AbortOnDropHandle<Result<Vec<Bytes>>>,
    _budget: Option<OwnedSemaphorePermit>,
}

impl FileReader {
    pub(super) fn new(file: impl Into<Arc<OpenFile>>, position: u64) -> Self {
        let file = file.into();
        let (ready, ahead) = Default::default();
        Self {
            end: file.status.length,
            file,
            position,
            ready,
            ahead,
            requested: position,
            window: FIRST_WINDOW_BYTES,
        }
    }

    /// The file as it was when opened.
    pub fn status(&self) -> &FileStatus {
        &self.file.status
    }

    /// The offset of the next byte to be streamed.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// Describes this version of the file, for [`Client::open_pinned`](crate::Client::open_pinned).
    pub fn pin(&self) -> PinnedFile {
        self.file.pinned.clone()
    }

    /// A reader that streams only `range`, fetching ahead from the start and nothing past the end.
    #[must_use]
    pub fn range(&self, range: impl RangeBounds<u64>) -> Self {
        let range = self.clipped(range);
        Self {
            end: range.end,
            window: WIDEST_WINDOW_BYTES,
            ..Self::new(self.file.clone(), range.start)
        }
    }

    /// The bytes of `range` that the file has. It does not move the position.
    pub async fn read_range(&self, range: impl RangeBounds<u64>) -> Result<Bytes> {
        let range = self.clipped(range);
        if range.end - range.start <= self.file.segment_bytes() {
            return self.file.read(range).await.map(pieces::join);
        }
        let mut all = Vec::new();
        let too_large = |_| Error::invalid(&self.status().path, "the range does not fit in memory");
        all.try_reserve_exact((range.end - range.start) as usize).map_err(too_large)?;
        let mut stream = self.range(range);
        while let Some(chunk) = stream.read_chunk().await? {
            all.extend_from_slice(&chunk);
        }
        Ok(all.into())
    }

    /// The next bytes, in whatever size they arrived; `None` at the end.
    pub async fn read_chunk(&mut self) -> Result<Option<Bytes>> {
        std::future::poll_fn(|context| self.poll_chunk(context)).await
    }

    /// The next chunks, about a mebibyte together, as for one vectored write; none at the end.
    pub async fn read_chunks(&mut self) -> Result<Vec<Bytes>> {
        std::future::poll_fn(|context| self.poll_fill(context)).await?;
        let chunks: Vec<_> = self.ready.drain(..).collect();
        self.position += pieces::length(&chunks) as u64;
        Ok(chunks)
    }

    /// The rest of the file as a stream of chunks.
    pub fn into_stream(mut self) -> impl Stream<Item = Result<Bytes>> + Send + Sync + Unpin {
        futures_util::stream::poll_fn(move |context| {
            self.poll_chunk(context).map(Result::transpose)
        })
    }

    /// Where the blocks that overlap `range` are.
    pub async fn block_locations(
        &self,
        range: impl RangeBounds<u64>,
    ) -> Result<Vec<BlockLocation>> {
        self.file.locations(self.clipped(range)).await
    }

    /// As [`Client::checksum`](crate::Client::checksum).
    pub async fn checksum(&self) -> Result<blake3::Hash> {
        if let Some(hash) = self.file.recorded_checksum().await? {
            return Ok(hash);
        }
        let (mut hasher, mut whole) = (blake3::Hasher::new(), self.range(..));
        while let Some(chunk) = whole.read_chunk().await? {
            hasher.update(&chunk);
        }
        Ok(hasher.finalize())
    }

    fn clipped(&self, range: impl RangeBounds<u64>) -> Range<u64> {
        let start = match range.start_bound() {
            Bound::Included(start) => *start,
            Bound::Excluded(before) => before.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(last) => last.saturating_add(1),
            Bound::Excluded(end) => *end,
            Bound::Unbounded => u64::MAX,
        };
        let end = end.min(self.file.status.length);
        start.min(end)..end
    }

    fn poll_chunk(&mut self, context: &mut Context<'_>) -> Poll<Result<Option<Bytes>>> {
        ready!(self.poll_fill(context))?;
        let chunk = self.ready.pop_front();
        self.position += chunk.as_ref().map_or(0, Bytes::len) as u64;
        Poll::Ready(Ok(chunk))
    }

    /// Makes `ready` hold something, unless the end has been reached.
    fn poll_fill(&mut self, context: &mut Context<'_>) -> Poll<Result<()>> {
        if !self.ready.is_empty() {
            return Poll::Ready(Ok(()));
        }
        self.request_ahead();
        let Some(next) = self.ahead.front_mut() else { return Poll::Ready(Ok(())) };
        let outcome = joined(ready!(Pin::new(&mut next.read).poll(context)));
        self.ahead.pop_front();
        // Starting over lets a retry read the same bytes, instead of skipping them.
        let chunks = outcome.inspect_err(|_| self.restart_at(self.position))?;
        if self.window == WIDEST_WINDOW_BYTES {
            self.file.cool(self.position..self.position + pieces::length(&chunks) as u64);
        }
        self.ready = chunks.into();
        self.window = WIDEST_WINDOW_BYTES.min(self.window * 4);
        Poll::Ready(Ok(()))
    }

    fn request_ahead(&mut self) {
        let horizon = self.position.saturating_add(self.window);
        while self.requested < horizon.min(self.end) {
            let wanted = self.requested..self.end.min(self.requested.saturating_add(self.window));
            let range = self.file.first_segment(&wanted);
            let budget = self.file.client.shared.read_budget.clone();
            let budget = budget.try_acquire_many_owned((range.end - range.start) as u32).ok();
            if budget.is_none() && !self.ahead.is_empty() {
                break;
            }
            self.requested = range.end;
            let file = self.file.clone();
            let read = AbortOnDropHandle::new(tokio::spawn(async move { file.read(range).await }));
            self.ahead.push_back(Segment { read, _budget: budget });
        }
    }

    fn restart_at(&mut self, position: u64) {
        *self = Self { end: self.end, ..Self::new(self.file.clone(), position) };
    }

    /// Passes over `count` bytes, which `ready` holds.
    fn advance(&mut self, mut count: usize) {
        while let Some(chunk) = self.ready.front_mut().filter(|_| count > 0) {
            let step = count.min(chunk.len());
            chunk.advance(step);
            count -= step;
            self.position += step as u64;
            if chunk.is_empty() {
                self.ready.pop_front();
            }
        }
    }
}

impl Clone for FileReader {
    fn clone(&self) -> Self {
        Self { end: self.end, ..Self::new(self.file.clone(), self.position) }
    }
}

impl std::fmt::Debug for FileReader {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "FileReader({} at {})", self.status().path, self.position)
    }
}

impl AsyncBufRead for FileReader {
    fn poll_fill_buf(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<&[u8]>> {
        let this = self.get_mut();
        ready!(this.poll_fill(context))?;
        Poll::Ready(Ok(this.ready.front().map_or(&[], |chunk| chunk)))
    }

    fn consume(self: Pin<&mut Self>, count: usize) {
        self.get_mut().advance(count);
    }
}

impl AsyncRead for FileReader {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        ready!(self.poll_fill(context))?;
        while let Some(chunk) = self.ready.front().filter(|_| buffer.remaining() > 0) {
            let count = chunk.len().min(buffer.remaining());
            buffer.put_slice(&chunk[..count]);
            self.advance(count);
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncSeek for FileReader {
    fn start_seek(mut self: Pin<&mut Self>, to: SeekFrom) -> io::Result<()> {
        let target = match to {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::End(step) => self.status().length.checked_add_signed(step),
            SeekFrom::Current(step) => self.position.checked_add_signed(step),
        };
        let target = target
            .ok_or_else(|| Error::invalid(&self.status().path, "cannot seek before the start"))?;
        let at_hand = self.ready.iter().map(Bytes::len).sum::<usize>() as u64;
        match target.checked_sub(self.position).filter(|step| *step <= at_hand) {
            Some(step) => self.advance(step as usize),
            None => self.restart_at(target),
        }
        Ok(())
    }

    fn poll_complete(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<u64>> {
        Poll::Ready(Ok(self.position))
    }
}
