//! Writing. [`FileWriter`] gathers bytes into packets; `file` deals them out to blocks and
//! publishes; each `block` streams down its `chain` of datanodes in a task of its own.
//!
//! Bytes are kept until every node in the chain has synced them, so a failed chain is reopened on
//! its survivors with nothing lost. Readers see nothing until a publish.

mod block;
mod chain;
mod cutter;
mod file;
mod lease;
mod writer;

use std::future::IntoFuture;

use bytes::Bytes;
use dfs_protocol::settings::parse::check_block_size;
use dfs_protocol::{Context, Error, Result, wire};
use futures_util::future::BoxFuture;

use self::file::OpenFile;
use self::lease::Lease;
pub use self::writer::FileWriter;
use crate::Client;
use crate::namespace::normal;
use crate::read::BlockReader;

/// Small enough to stay in a core's cache from hashing to encryption.
const PACKET_BYTES: usize = 512 << 10;

impl Client {
    /// Starts a file, when awaited. It appears, whole, when it is closed.
    pub fn create(&self, path: impl AsRef<str>) -> CreateOptions<'_> {
        let defaults = &self.defaults;
        let request = wire::Create {
            path: path.as_ref().into(),
            mode: Some(wire::NewMode { mode: 0o666, umask: defaults.umask }),
            replication: defaults.replication,
            block_size: defaults.block_size,
            preferred_node: defaults.preferred_node,
            ..Default::default()
        };
        CreateOptions { client: self, request }
    }

    /// Starts a file that appears at once, and grows at each [`FileWriter::sync`].
    pub fn create_log(&self, path: impl AsRef<str>) -> CreateOptions<'_> {
        let mut options = self.create(path);
        options.request.visible = true;
        options
    }

    /// Makes `contents` the file at `path`, replacing any other in one step.
    pub async fn write(&self, path: impl AsRef<str>, contents: impl Into<Bytes>) -> Result<()> {
        self.create(path).overwrite().write(contents).await
    }

    /// Opens a file to add to its end. It grows at each sync, and at the close.
    pub async fn append(&self, path: impl AsRef<str>) -> Result<FileWriter> {
        let path = normal(path)?;
        let request =
            wire::Append { path: path.clone(), preferred_node: self.defaults.preferred_node };
        let (lease, writer) = Lease::take(self, path, request, |writer| Some(writer)).await?;
        let tail = writer.tail.clone();
        let mut file = OpenFile::new(lease, writer.length, writer);
        if let Some(tail) = tail {
            let (sums, partial) =
                BlockReader::new(tail)?.read_end(self).await.about(file.path())?;
            file.resume(sums, partial)?;
        }
        Ok(FileWriter::new(file))
    }

    /// Cuts a file to `length` in one step. A cut inside a block copies the part that stays.
    pub async fn truncate(&self, path: impl AsRef<str>, length: u64) -> Result<()> {
        let path = normal(path)?;
        let request = wire::Truncate { path: path.clone(), length };
        let (lease, done) =
            Lease::take(self, path.clone(), request, |done| done.rewrite.as_ref()).await?;
        let Some(mut writer) = done.rewrite else { return Ok(()) };
        let old = BlockReader::new(writer.tail.take().unwrap_or_default())?;
        let kept = length.saturating_sub(old.offset).min(old.length());
        // After a concat, the block may be larger than the file's own block size.
        writer.block_size = writer.block_size.max(kept.next_power_of_two());
        let mut new = FileWriter::new(OpenFile::new(lease, old.offset, writer));
        for start in (0..kept).step_by(PACKET_BYTES) {
            for piece in
                old.read(self, start..kept.min(start + PACKET_BYTES as u64)).await.about(&path)?
            {
                new.write_bytes(piece).await?;
            }
        }
        new.close().await
    }
}

/// From [`Client::create`] and [`Client::create_log`].
#[must_use = "nothing happens until this is awaited"]
pub struct CreateOptions<'a> {
    client: &'a Client,
    request: wire::Create,
}

impl CreateOptions<'_> {
    /// Replaces a file that is there, in one step. Without this, it is refused.
    pub fn overwrite(mut self) -> Self {
        self.request.overwrite = true;
        self
    }

    /// Makes missing ancestors.
    pub fn parents(mut self) -> Self {
        self.request.parents = true;
        self
    }

    /// Overrides `dfs.replication`.
    pub fn replication(mut self, replicas: u32) -> Self {
        self.request.replication = replicas;
        self
    }

    /// Overrides `dfs.blocksize`. Blocks hold the next power of two.
    pub fn block_size(mut self, bytes: u64) -> Self {
        self.request.block_size = bytes;
        self
    }

    /// Sets the mode, from which the umask is then taken. The default is 666.
    pub fn mode(mut self, mode: u32) -> Self {
        self.request.mode.get_or_insert_default().mode = mode;
        self
    }

    /// Overrides `fs.permissions.umask-mode`.
    pub fn umask(mut self, umask: u32) -> Self {
        self.request.mode.get_or_insert_default().umask = umask;
        self
    }

    /// Says about how long the file will be, which saves a call to the namenode.
    pub fn length_hint(mut self, bytes: u64) -> Self {
        self.request.with_block = bytes > 0;
        self
    }

    /// Writes the whole file and closes it.
    pub async fn write(self, contents: impl Into<Bytes>) -> Result<()> {
        let contents = contents.into();
        if contents.is_empty() {
            let request = wire::Create { close: true, ..checked(self.request)? };
            return self.client.call(request).await.map(drop);
        }
        let mut writer = self.length_hint(contents.len() as u64).await?;
        writer.write_bytes(contents).await?;
        writer.close().await
    }
}

impl<'a> IntoFuture for CreateOptions<'a> {
    type Output = Result<FileWriter>;
    type IntoFuture = BoxFuture<'a, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            let (client, request) = (self.client, checked(self.request)?);
            let path = request.path.clone();
            let (lease, writer) = Lease::take(client, path, request, |writer| Some(writer)).await?;
            Ok(FileWriter::new(OpenFile::new(lease, 0, writer)))
        })
    }
}

fn checked(request: wire::Create) -> Result<wire::Create> {
    let path = normal(&request.path)?;
    check_block_size(request.block_size).map_err(|cause| Error::invalid(&path, cause))?;
    Ok(wire::Create { path, ..request })
}
