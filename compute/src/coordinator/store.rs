//! What the coordinator keeps in the file system: a journal for each job that has not been swept,
//! and the report and the attempts of each that has ended. Each file starts with a header. A journal
//! goes on with length-prefixed events. A file of attempts has the number of its pages, the offset at
//! which each starts and the one at which the last ends, as little-endian 64 bits, and then the pages.

use std::time::Duration;

use bytes::{Buf, BufMut, Bytes};
use dfs_client::fs::unless_absent;
use dfs_client::{Client, FileWriter};
use dfs_protocol::wire::jobs::{Attempts, Event, JobId, JobReport};
use dfs_protocol::{DfsPath, Error, ErrorKind, Result, settings};
use dfs_transport::Spell;
use futures_util::{StreamExt, TryStreamExt, stream};
use prost::Message;
use tokio::sync::{mpsc, oneshot};

/// One kind of file, and its directory.
#[derive(Clone, Copy)]
struct Kind {
    directory: &'static str,
    header: &'static str,
}

const JOURNAL: Kind = Kind { directory: "journals", header: "dfs job journal 2\n" };
const REPORT: Kind = Kind { directory: "history", header: "dfs job report 1\n" };
const ATTEMPTS: Kind = Kind { directory: "attempts", header: "dfs job attempts 1\n" };
pub const REPLICAS: usize = 3;
/// How long an event that nobody waits for may go unsynced. Losing it only repeats a task.
const SYNC_DELAY: Duration = Duration::from_millis(200);

impl Kind {
    fn directory(self) -> String {
        format!("{}/jobs/{}", DfsPath::RESERVED, self.directory)
    }

    fn path(self, id: JobId) -> String {
        format!("{}/{id}", self.directory())
    }

    fn body(self, id: JobId, contents: &Bytes) -> Result<Bytes> {
        let body =
            contents.strip_prefix(self.header.as_bytes()).map(|body| contents.slice_ref(body));
        body.ok_or_else(|| {
            Error::new(ErrorKind::Unsupported, self.path(id), "another version of dfs wrote it")
        })
    }
}

#[derive(Clone)]
pub struct Store {
    /// Its changes apply only while this node is the coordinator.
    pub client: Client,
}

impl Store {
    pub async fn journal_ids(&self) -> Result<Vec<JobId>> {
        self.ids(JOURNAL).await
    }

    pub async fn report_ids(&self) -> Result<Vec<JobId>> {
        self.ids(REPORT).await
    }

    pub async fn events(&self, id: JobId) -> Result<Vec<Event>> {
        let (mut rest, mut events) = (self.read(JOURNAL, id).await?, Vec::new());
        while !rest.is_empty() {
            events.push(Event::decode_length_delimited(&mut rest)?);
        }
        Ok(events)
    }

    /// Makes `events` the job's journal in one durable step, which fences any earlier writer.
    pub async fn write_journal(&self, id: JobId, events: &[Event]) -> Result<()> {
        let mut body = Vec::new();
        events.iter().for_each(|event| body.extend(event.encode_length_delimited_to_vec()));
        self.write(JOURNAL, id, &body).await
    }

    /// A handle that adds to the journal, and the task that does so until the handle is dropped.
    pub fn appender(&self, id: JobId) -> (Journal, impl Future<Output = ()> + use<>) {
        let (sender, entries) = mpsc::unbounded_channel();
        (Journal(sender), self.clone().append(id, entries))
    }

    async fn append(self, id: JobId, mut entries: mpsc::UnboundedReceiver<Entry>) {
        let (mut writer, mut unsynced) = (None, Vec::new());
        let mut due = tokio::time::Instant::now();
        let failing =
            Spell::new("cannot write a job's journal", "a job's journal is written again");
        loop {
            let waiter = tokio::select! {
                entry = entries.recv() => match entry {
                    Some(Entry::Event(event)) => {
                        if unsynced.is_empty() {
                            due = tokio::time::Instant::now() + SYNC_DELAY;
                        }
                        unsynced.extend(event.encode_length_delimited_to_vec());
                        continue;
                    }
                    Some(Entry::Sync(waiter)) if unsynced.is_empty() => {
                        waiter.send(Ok(())).ok();
                        continue;
                    }
                    Some(Entry::Sync(waiter)) => Some(waiter),
                    None => return,
                },
                () = tokio::time::sleep_until(due), if !unsynced.is_empty() => None,
            };
            let outcome = self.sync(id, &mut writer, &mut unsynced).await;
            due = tokio::time::Instant::now() + SYNC_DELAY;
            match (waiter, outcome) {
                (Some(waiter), outcome) => drop(waiter.send(outcome)),
                (None, outcome) => failing.note(&outcome.map_err(|error| error.about(id))),
            }
        }
    }

    /// After a failure, `unsynced` is kept for the next try. It may have been published even so,
    /// and is then repeated: an attempt that is started and ended twice changes nothing.
    async fn sync(
        &self,
        id: JobId,
        open: &mut Option<FileWriter>,
        unsynced: &mut Vec<u8>,
    ) -> Result<()> {
        let mut writer = match open.take() {
            Some(writer) => writer,
            None => self.client.append(JOURNAL.path(id)).await?,
        };
        writer.write_bytes(Bytes::copy_from_slice(unsynced)).await?;
        writer.sync().await?;
        unsynced.clear();
        *open = Some(writer);
        Ok(())
    }

    pub async fn remove_journal(&self, id: JobId) -> Result<()> {
        unless_absent(self.client.remove_file(JOURNAL.path(id)).await).map(drop)
    }

    /// The report of a job that has ended.
    pub async fn report(&self, id: JobId) -> Result<Option<JobReport>> {
        let Some(body) = unless_absent(self.read(REPORT, id).await)? else { return Ok(None) };
        Ok(Some(JobReport::decode(body)?))
    }

    pub async fn write_report(&self, report: &JobReport) -> Result<()> {
        self.write(REPORT, report.id.unwrap_or_default(), &report.encode_to_vec()).await
    }

    /// The reports that can be read.
    pub async fn reports(&self) -> Result<Vec<JobReport>> {
        let reads = stream::iter(self.ids(REPORT).await?).map(|id| self.report(id)).buffered(32);
        Ok(reads.collect::<Vec<_>>().await.into_iter().flatten().flatten().collect())
    }

    pub async fn write_attempts(&self, id: JobId, pages: &[Attempts]) -> Result<()> {
        let (mut body, mut offset) = (Vec::new(), ATTEMPTS.header.len() + 8 * (pages.len() + 2));
        body.put_u64_le(pages.len() as u64);
        for length in std::iter::once(0).chain(pages.iter().map(Message::encoded_len)) {
            offset += length;
            body.put_u64_le(offset as u64);
        }
        pages.iter().for_each(|page| body.extend(page.encode_to_vec()));
        self.write(ATTEMPTS, id, &body).await
    }

    /// One page of the attempts of a job that has ended.
    pub async fn attempts(&self, id: JobId, page: u32) -> Result<Attempts> {
        let file =
            self.client.open(ATTEMPTS.path(id)).await.map_err(|error| match error.kind() {
                ErrorKind::NotFound => Error::new(
                    error.kind(),
                    id,
                    format!("its attempts did not fit {}", settings::HISTORY_SIZE.key),
                ),
                _ => error,
            })?;
        let cut_off = |_| Error::corrupt(ATTEMPTS.path(id), "it is cut off");
        let offsets = ATTEMPTS.header.len() as u64 + 8;
        let pages = ATTEMPTS
            .body(id, &file.read_range(..offsets).await?)?
            .try_get_u64_le()
            .map_err(cut_off)?;
        if u64::from(page) >= pages {
            return Ok(Attempts { attempts: Vec::new(), pages: pages as u32 });
        }
        let at = offsets + 8 * u64::from(page);
        let mut bounds = file.read_range(at..at + 16).await?;
        let (start, end) =
            (bounds.try_get_u64_le().map_err(cut_off)?, bounds.try_get_u64_le().map_err(cut_off)?);
        Ok(Attempts::decode(file.read_range(start..end).await?)?)
    }

    /// Deletes the oldest of what is past the limits of the history.
    pub async fn trim_history(&self) -> Result<()> {
        let settings = self.client.settings();
        let keep = settings.get(&settings::JOB_HISTORY);
        for (kind, most_bytes) in
            [(REPORT, u64::MAX), (ATTEMPTS, settings.get(&settings::HISTORY_SIZE))]
        {
            let mut files: Vec<_> = self.client.list(kind.directory()).try_collect().await?;
            files.sort_by_key(|file| std::cmp::Reverse(file.modified_ms));
            let mut bytes = 0;
            for (newer, file) in files.iter().enumerate() {
                bytes += file.length;
                if newer >= keep || bytes > most_bytes {
                    self.client.remove_file(&file.path).await?;
                }
            }
        }
        Ok(())
    }

    /// A directory that has not been made yet has none.
    pub async fn names_in(&self, directory: String) -> Result<Vec<String>> {
        let names = self.client.list(directory).map_ok(|entry| entry.path.name().to_owned());
        Ok(unless_absent(names.try_collect::<Vec<_>>().await)?.unwrap_or_default())
    }

    async fn ids(&self, kind: Kind) -> Result<Vec<JobId>> {
        let names = self.names_in(kind.directory()).await?;
        Ok(names.iter().filter_map(|name| name.parse().ok()).collect())
    }

    async fn read(&self, kind: Kind, id: JobId) -> Result<Bytes> {
        kind.body(id, &self.client.read(kind.path(id)).await?)
    }

    async fn write(&self, kind: Kind, id: JobId, body: &[u8]) -> Result<()> {
        // A small cluster is not asked for more replicas than it could ever have.
        let replicas = self.client.datanodes().await?.len().clamp(1, REPLICAS) as u32;
        let mut contents = Vec::from(kind.header);
        contents.put_slice(body);
        self.client
            .create(kind.path(id))
            .parents()
            .overwrite()
            .replication(replicas)
            .write(contents)
            .await
    }
}

enum Entry {
    Event(Box<Event>),
    Sync(oneshot::Sender<Result<()>>),
}

/// Adds events to one job's journal, in order. Its backlog is bounded by the job's attempts.
pub struct Journal(mpsc::UnboundedSender<Entry>);

impl Journal {
    pub fn add(&self, event: Box<Event>) {
        self.0.send(Entry::Event(event)).ok();
    }

    /// Waits until every event added before this call is durable.
    pub fn synced(&self) -> impl Future<Output = Result<()>> + use<> {
        let (waiter, outcome) = oneshot::channel();
        self.0.send(Entry::Sync(waiter)).ok();
        async {
            outcome
                .await
                .unwrap_or_else(|_| Err(Error::unavailable("", "the coordinator is stopping")))
        }
    }
}
