//! The same client for programs that have no async runtime.
//!
//! ```no_run
//! use std::io::{Read, Write};
//!
//! # fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let dfs = dfs_client::blocking::Client::new(&dfs_client::Config::load()?)?;
//! let mut file = dfs.create("/greeting")?;
//! writeln!(file, "hello")?;
//! file.close()?;
//!
//! let mut text = String::new();
//! dfs.open("/greeting")?.read_to_string(&mut text)?;
//!
//! // Every other call and option of the async client:
//! dfs.run(|dfs| dfs.rename("/greeting", "/hello").replace())?;
//! # Ok(()) }
//! ```
//!
//! Nothing here may be called from async code.

use std::io::{self, BufRead, Read, Seek, SeekFrom, Write};
use std::ops::RangeBounds;
use std::pin::Pin;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::StreamExt;
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncSeekExt, AsyncWriteExt};
use tokio::runtime::Runtime;

use crate::{Config, FileStatus, Result};

/// A handle to a cluster, with the threads that serve it. Clones are cheap.
#[derive(Clone)]
pub struct Client(Arc<Inner>);

struct Inner {
    client: crate::Client,
    runtime: Runtime,
}

impl Drop for Inner {
    fn drop(&mut self) {
        self.runtime.block_on(self.client.close());
    }
}

impl Client {
    /// A client that connects on its first call.
    pub fn new(config: &Config) -> Result<Self> {
        Ok(Self(Arc::new(Inner { client: crate::Client::new(config)?, runtime: Runtime::new()? })))
    }

    /// Makes any call of [the async client](crate::Client), and waits for it.
    pub fn run<'a, F: IntoFuture>(
        &'a self,
        call: impl FnOnce(&'a crate::Client) -> F,
    ) -> F::Output {
        self.0.runtime.block_on(async { call(&self.0.client).await })
    }

    /// See [`crate::Client::stat`].
    pub fn stat(&self, path: impl AsRef<str>) -> Result<FileStatus> {
        self.run(|dfs| dfs.stat(path))
    }

    /// See [`crate::Client::list`].
    pub fn list<P: AsRef<str>>(
        &self,
        path: P,
    ) -> impl Iterator<Item = Result<FileStatus>> + use<P> {
        let (client, mut entries) = (self.clone(), self.0.client.list(path));
        std::iter::from_fn(move || client.run(|_| entries.next()))
    }

    /// Makes a directory and its missing ancestors.
    pub fn mkdir_all(&self, path: impl AsRef<str>) -> Result<()> {
        self.run(|dfs| dfs.mkdir(path).parents())
    }

    /// See [`crate::Client::rename`].
    pub fn rename(&self, from: impl AsRef<str>, to: impl AsRef<str>) -> Result<()> {
        self.run(|dfs| dfs.rename(from, to))
    }

    /// See [`crate::Client::remove_file`].
    pub fn remove_file(&self, path: impl AsRef<str>) -> Result<()> {
        self.run(|dfs| dfs.remove_file(path))
    }

    /// See [`crate::Client::remove_all`].
    pub fn remove_all(&self, path: impl AsRef<str>) -> Result<()> {
        self.run(|dfs| dfs.remove_all(path))
    }

    /// See [`crate::Client::read`].
    pub fn read(&self, path: impl AsRef<str>) -> Result<Bytes> {
        self.run(|dfs| dfs.read(path))
    }

    /// See [`crate::Client::write`].
    pub fn write(&self, path: impl AsRef<str>, contents: impl Into<Bytes>) -> Result<()> {
        self.run(|dfs| dfs.write(path, contents))
    }

    /// See [`crate::Client::open`].
    pub fn open(&self, path: impl AsRef<str>) -> Result<FileReader> {
        self.run(|dfs| dfs.open(path)).map(|reader| self.reader(reader))
    }

    /// See [`crate::Client::create`].
    pub fn create(&self, path: impl AsRef<str>) -> Result<FileWriter> {
        self.run(|dfs| dfs.create(path)).map(|writer| self.writer(writer))
    }

    /// See [`crate::Client::append`].
    pub fn append(&self, path: impl AsRef<str>) -> Result<FileWriter> {
        self.run(|dfs| dfs.append(path)).map(|writer| self.writer(writer))
    }

    /// Wraps a reader that came from [`run`](Self::run).
    pub fn reader(&self, inner: crate::FileReader) -> FileReader {
        FileReader { inner, client: self.clone() }
    }

    /// Wraps a writer that came from [`run`](Self::run).
    pub fn writer(&self, inner: crate::FileWriter) -> FileWriter {
        FileWriter { inner: Some(inner), client: self.clone() }
    }
}

/// A [`crate::FileReader`] that is [`Read`], [`BufRead`] and [`Seek`].
pub struct FileReader {
    inner: crate::FileReader,
    client: Client,
}

impl FileReader {
    /// The file as it was when opened.
    pub fn status(&self) -> &FileStatus {
        self.inner.status()
    }

    /// See [`crate::FileReader::read_range`].
    pub fn read_range(&self, range: impl RangeBounds<u64>) -> Result<Bytes> {
        self.client.run(|_| self.inner.read_range(range))
    }

    /// See [`crate::FileReader::read_chunk`].
    pub fn read_chunk(&mut self) -> Result<Option<Bytes>> {
        self.client.run(|_| self.inner.read_chunk())
    }
}

impl Read for FileReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.client.run(|_| self.inner.read(buffer))
    }
}

impl BufRead for FileReader {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.client.run(|_| self.inner.fill_buf())
    }

    fn consume(&mut self, count: usize) {
        AsyncBufRead::consume(Pin::new(&mut self.inner), count);
    }
}

impl Seek for FileReader {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.client.run(|_| self.inner.seek(to))
    }
}

/// A [`crate::FileWriter`] that is [`Write`]. If it is dropped unclosed, it publishes nothing more.
pub struct FileWriter {
    /// Taken by the close or the drop.
    inner: Option<crate::FileWriter>,
    client: Client,
}

impl FileWriter {
    /// See [`crate::FileWriter::sync`].
    pub fn sync(&mut self) -> Result<()> {
        self.inner.as_mut().map_or(Ok(()), |inner| self.client.run(|_| inner.sync()))
    }

    /// See [`crate::FileWriter::close`].
    pub fn close(mut self) -> Result<()> {
        self.inner.take().map_or(Ok(()), |inner| self.client.run(|_| inner.close()))
    }
}

impl Write for FileWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.inner.as_mut().map_or(Ok(0), |inner| self.client.run(|_| inner.write(bytes)))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.as_mut().map_or(Ok(()), |inner| self.client.run(|_| inner.flush()))
    }
}

impl Drop for FileWriter {
    fn drop(&mut self) {
        if let Some(inner) = self.inner.take() {
            self.client.run(|_| inner.abort());
        }
    }
}
