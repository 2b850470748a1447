//! Files in the cluster, for threads that may block. The runtime's own threads fetch ahead and
//! send behind, while the job's code computes.

use std::collections::HashSet;
use std::ops::Range;

use bytes::Bytes;
use dfs_client::{Client, Config, FileReader, FileStatus, FileWriter, PinnedFile};
use dfs_protocol::wire::jobs::FileRange;
use dfs_protocol::{Error, ErrorKind, settings};
use futures_util::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use prost::Message;
use tokio::runtime::Handle;

use super::{Located, Sink, Source, Storage, Stream};
use crate::{Result, Settings};

const MOST_FILES: usize = 1_000_000;
const OPENS_AT_ONCE: usize = 64;
/// Files of one split that are opened ahead, and how much of each is fetched then.
const FILES_AHEAD: usize = 32;
const HEAD_BYTES: u64 = 64 << 10;
/// What is first fetched past the bytes that are wanted, as to finish a line. It doubles each time.
const OVERRUN_BYTES: u64 = 16 << 10;
const WIDEST_OVERRUN_BYTES: u64 = 64 << 20;

pub(crate) struct Cluster {
    client: Client,
    runtime: Handle,
    config: Option<Config>,
    /// Without one, as while sampling, whatever is written is dropped.
    output_dir: Option<String>,
    made_dirs: Mutex<HashSet<String>>,
}

impl Cluster {
    pub fn reading(client: Client, runtime: Handle, config: Option<Config>) -> Self {
        Self { client, runtime, config, output_dir: None, made_dirs: Mutex::default() }
    }

    pub fn writing_to(self, output_dir: String) -> Self {
        Self { output_dir: Some(output_dir), ..self }
    }

    /// Making no ancestors keeps a late attempt from bringing a swept staging directory back.
    fn make_dir(&self, dir: &str) -> Result<()> {
        let mut made = self.made_dirs.lock();
        if !made.contains(dir) {
            match self.runtime.block_on(self.client.mkdir(dir).into_future()) {
                Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error),
                _ => made.insert(dir.into()),
            };
        }
        Ok(())
    }

    async fn open_one(&self, range: &FileRange) -> Result<Box<dyn Source>> {
        let file = self.client.open_pinned(PinnedFile::decode(range.file.clone())?)?;
        // In a task of its own, it goes on while the job's code works on the files before it.
        let (head_at, head_end) = (range.start, range.end.min(range.start + HEAD_BYTES));
        let reading = tokio::spawn(async move {
            file.read_range(head_at..head_end).await.map(|head| (file, head))
        });
        let (file, head) = reading.await.map_err(|error| Error::unavailable("", error))??;
        Ok(Box::new(Input { runtime: self.runtime.clone(), file, head, head_at }))
    }
}

impl Storage for Cluster {
    fn locate(&self, inputs: &[String], settings: &Settings) -> Result<Vec<Located>> {
        self.runtime.block_on(locate(&self.client, inputs, settings))
    }

    fn locate_file(&self, path: &str) -> Result<Located> {
        self.runtime.block_on(locate_file(&self.client, path.into()))
    }

    fn open<'a>(&'a self, ranges: &'a [FileRange]) -> Stream<'a, Box<dyn Source>> {
        let mut opened =
            stream::iter(ranges).map(|range| self.open_one(range)).buffered(FILES_AHEAD);
        Box::new(std::iter::from_fn(move || self.runtime.block_on(opened.next())))
    }

    fn create(&self, path: &str, settings: &Settings) -> Result<Box<dyn Sink>> {
        if self.output_dir.is_none() {
            return Ok(Box::new(Nowhere));
        }
        let dir = self.output_dir()?;
        path.match_indices('/')
            .try_for_each(|(end, _)| self.make_dir(&format!("{dir}/{}", &path[..end])))?;
        let client = self.client.with_settings(settings);
        let file = self.runtime.block_on(client.create(format!("{dir}/{path}")).into_future())?;
        Ok(Box::new(Output { runtime: self.runtime.clone(), file }))
    }

    fn output_dir(&self) -> Result<&str> {
        let none = || Error::new(ErrorKind::Unsupported, "", "a sample has no output directory");
        let dir = self.output_dir.as_deref().ok_or_else(none)?;
        self.make_dir(dir).map(|()| dir)
    }

    fn config(&self) -> Option<&Config> {
        self.config.as_ref()
    }
}

pub(crate) async fn locate(
    user: &Client,
    inputs: &[String],
    settings: &Settings,
) -> Result<Vec<Located>> {
    let files = list_files(user, inputs, settings).await?;
    let located = stream::iter(files).map(|file| locate_file(user, file.path.into()));
    located.buffered(OPENS_AT_ONCE).boxed().try_collect().await
}

async fn locate_file(user: &Client, path: String) -> Result<Located> {
    let reader = user.open(&path).await?;
    Ok(Located {
        path,
        blocks: reader.block_locations(..).await?,
        handle: reader.pin().encode_to_vec().into(),
        length: reader.status().length,
        block_size: reader.status().block_capacity(),
    })
}

/// The files that a job with these absolute `inputs` would read.
pub async fn list_files(
    user: &Client,
    inputs: &[String],
    settings: &Settings,
) -> Result<Vec<FileStatus>> {
    let is_visible = |entry: &FileStatus| !entry.path.name().starts_with(['_', '.']);
    let (mut files, mut directories) = (Vec::new(), Vec::new());
    for input in inputs {
        let mut matches = user.glob(input).await?;
        if matches.is_empty() {
            return Err(Error::of(ErrorKind::NotFound, input));
        }
        matches.retain(is_visible);
        if matches.is_empty() {
            return Err(Error::invalid(input, "jobs skip names that start with _ or a dot"));
        }
        for found in matches {
            if found.is_directory {
                directories.push(found);
            } else {
                add_file(&mut files, found, input)?;
            }
        }
    }
    directories.reverse();
    while let Some(directory) = directories.pop() {
        let mut entries = user.list(&directory.path);
        while let Some(entry) = entries.try_next().await? {
            match (is_visible(&entry), entry.is_directory) {
                (false, _) => {}
                (true, false) => add_file(&mut files, entry, directory.path.as_str())?,
                (true, true) if settings.get(&settings::INPUT_RECURSIVE) => directories.push(entry),
                (true, true) => {
                    let cause = format!(
                        "Not a file; to read it too, give -D {}=true",
                        settings::INPUT_RECURSIVE.key
                    );
                    return Err(Error::new(ErrorKind::IsADirectory, entry.path, cause));
                }
            }
        }
    }
    Ok(files)
}

/// `source` is the pattern or the directory that gave the file.
fn add_file<T>(files: &mut Vec<T>, file: T, source: &str) -> Result<()> {
    if files.len() >= MOST_FILES {
        let cause = format!("a job reads at most {MOST_FILES} files");
        return Err(Error::new(ErrorKind::LimitExceeded, source, cause));
    }
    files.push(file);
    Ok(())
}

struct Input {
    runtime: Handle,
    file: FileReader,
    /// Bytes that were fetched when it was opened, and their offset.
    head: Bytes,
    head_at: u64,
}

impl Source for Input {
    fn path(&self) -> &str {
        self.file.status().path.as_str()
    }

    fn length(&self) -> u64 {
        self.file.status().length
    }

    fn chunks(&self, wanted: Range<u64>) -> Stream<'_, Bytes> {
        let skipped =
            wanted.start.checked_sub(self.head_at).filter(|bytes| *bytes < self.head.len() as u64);
        let head = skipped.map(|bytes| self.head.slice(bytes as usize..)).unwrap_or_default();
        let start = wanted.start + head.len() as u64;
        let (mut stream, mut overrun) =
            (self.file.range(start..wanted.end.max(start)), OVERRUN_BYTES);
        let rest = std::iter::from_fn(move || {
            while stream.position() < self.length() {
                if let Some(chunk) = self.runtime.block_on(stream.read_chunk()).transpose() {
                    return Some(chunk);
                }
                stream = self.file.range(stream.position()..stream.position() + overrun);
                overrun = WIDEST_OVERRUN_BYTES.min(2 * overrun);
            }
            None
        });
        Box::new(std::iter::once(Ok(head)).chain(rest))
    }
}

struct Output {
    runtime: Handle,
    file: FileWriter,
}

impl Sink for Output {
    fn write(&mut self, bytes: Bytes) -> Result<()> {
        self.runtime.block_on(self.file.write_bytes(bytes))
    }

    fn close(self: Box<Self>) -> Result<()> {
        self.runtime.block_on(self.file.close())
    }
}

struct Nowhere;

impl Sink for Nowhere {
    fn write(&mut self, _: Bytes) -> Result<()> {
        Ok(())
    }

    fn close(self: Box<Self>) -> Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_file_past_the_limit_is_refused() {
        let mut files = vec![0_u8; MOST_FILES - 1];
        add_file(&mut files, 0, "/in/*").unwrap();
        let error = add_file(&mut files, 0, "/in/*").unwrap_err();
        assert_eq!((error.kind(), error.subject()), (ErrorKind::LimitExceeded, "/in/*"));
    }
}
