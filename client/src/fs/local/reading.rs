//! Reads local files and pipes, one batch ahead of the consumer.

use std::fs::{self, File, Metadata};
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use rustix::buffer::spare_capacity;
use rustix::fs::{Mode, OFlags};
use rustix::io::retry_on_intr;
use tokio::task::spawn_blocking;

use super::{blocking, os};
use crate::client::joined;
use crate::fs::{Chunks, WHOLE};
use crate::{Context, DfsPath, Error, ErrorKind, Result};

const BATCH_BYTES: u64 = 1 << 20;
/// Files in `/proc` and `/sys` have more bytes than their length says.
const SPARE_BYTES: u64 = 4096;

/// A batch, and the reader if more may follow.
type Step = (Bytes, Option<Reader>);

struct Reader {
    path: DfsPath,
    file: File,
    opened: Metadata,
    unread: Range<u64>,
}

/// A small file is opened, read and checked in one trip to a blocking thread.
pub async fn read(path: &DfsPath, range: Range<u64>) -> Result<Chunks> {
    let owned = path.clone();
    let (first, reader) = blocking(path, |_| Reader::open(owned, range)?.step()).await?;
    let start = |reader: Option<Reader>| reader.map(|reader| spawn_blocking(|| reader.step()));
    let rest = stream::try_unfold(start(reader), move |ahead| async move {
        let Some(ahead) = ahead else { return Ok(None) };
        let (bytes, reader) = joined(ahead.await)?;
        Ok(Some((vec![bytes], start(reader))))
    });
    Ok(stream::iter([Ok(vec![first])]).chain(rest).boxed())
}

impl Reader {
    fn open(path: DfsPath, unread: Range<u64>) -> Result<Self> {
        // Without NONBLOCK, opening a named pipe in a tree would wait for ever.
        let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK;
        let file = File::from(os(rustix::fs::open(path.as_str(), flags, Mode::empty()))?);
        let opened = file.metadata()?;
        if opened.is_dir() {
            return Err(Error::of(ErrorKind::IsADirectory, path));
        } else if !opened.is_file() {
            return Err(Error::invalid(path, "Is not a regular file"));
        }
        Ok(Self { path, file, opened, unread })
    }

    fn step(mut self) -> Result<Step> {
        let expected = self.opened.len().saturating_sub(self.unread.start) + SPARE_BYTES;
        let left = self.unread.end.saturating_sub(self.unread.start);
        let wanted = expected.min(BATCH_BYTES).min(left) as usize;
        let mut bytes = Vec::with_capacity(wanted);
        while bytes.len() < wanted {
            let at = self.unread.start + bytes.len() as u64;
            let read = || rustix::io::pread(&self.file, spare_capacity(&mut bytes), at);
            if os(retry_on_intr(read)).about(&self.path)? == 0 {
                break;
            }
        }
        bytes.truncate(wanted);
        self.unread.start += bytes.len() as u64;
        let is_last = bytes.len() < wanted || self.unread.is_empty();
        // Looking as soon as the old end is passed stops a copy from chasing a growing file.
        if self.unread.end == WHOLE.end && (is_last || self.unread.start > self.opened.len()) {
            self.check_unchanged()?;
        }
        Ok((bytes.into(), (!is_last).then_some(self)))
    }

    fn check_unchanged(&self) -> Result<()> {
        let version = |file: &Metadata| (file.dev(), file.ino(), file.len(), file.modified().ok());
        match fs::metadata(Path::new(self.path.as_str())) {
            Ok(now) if version(&now) == version(&self.opened) => Ok(()),
            Ok(_) => Err(Error::new(ErrorKind::Other, &self.path, "Changed while being read")),
            Err(_) => Err(Error::new(ErrorKind::NotFound, &self.path, "Vanished while being read")),
        }
    }
}

/// Streams a pipe, a terminal or a device to its end, however long it stalls. `open` runs on a
/// thread of its own, since a stalled read on one of the runtime's would keep that from stopping.
pub fn read_stream(
    name: String,
    open: impl FnOnce() -> std::io::Result<File> + Send + 'static,
) -> Chunks {
    let (sender, mut receiver) = tokio::sync::mpsc::channel(2);
    std::thread::spawn(move || {
        let forward = || {
            let file = open()?;
            // A wider pipe means fewer wake-ups. Whatever is not a pipe refuses, harmlessly.
            rustix::pipe::fcntl_setpipe_size(&file, BATCH_BYTES as usize).ok();
            loop {
                let mut bytes = Vec::with_capacity(BATCH_BYTES as usize);
                os(retry_on_intr(|| rustix::io::read(&file, spare_capacity(&mut bytes))))?;
                bytes.shrink_to_fit();
                if bytes.is_empty() || sender.blocking_send(Ok(vec![bytes.into()])).is_err() {
                    return Ok::<_, Error>(());
                }
            }
        };
        if let Err(error) = forward() {
            sender.blocking_send(Err(error.about(name))).ok();
        }
    });
    stream::poll_fn(move |context| receiver.poll_recv(context)).boxed()
}
