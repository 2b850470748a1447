//! What the coordinator keeps in the file system: a journal for each job that has not been swept,
//! and the report of each that has ended. A journal is a header, then length-prefixed events.

use std::time::Duration;

use bytes::{BufMut, Bytes};
use dfs_client::{Client, FileWriter};
use dfs_protocol::wire::jobs::{Event, JobId, JobReport};
use dfs_protocol::{DfsPath, Error, ErrorKind, Result};
use futures_util::{StreamExt, TryStreamExt, stream};
use prost::Message;
use tokio::sync::{mpsc, oneshot};

/// One kind of file, and its directory.
#[derive(Clone, Copy)]
struct Kind {
    directory: &'static str,
    header: &'static str,
}

const JOURNAL: Kind = Kind { directory: "journals", header: "dfs job journal 1\n" };
const REPORT: Kind = Kind { directory: "history", header: "dfs job report 1\n" };
const REPLICAS: usize = 3;
/// How long an event that nobody waits for may go unsynced. Losing it only repeats a task.
const SYNC_DELAY: Duration = Duration::from_millis(500);

impl Kind {
    fn directory(self) -> String {
        format!("{}/jobs/{}", DfsPath::RESERVED, self.directory)
    }

    fn path(self, id: JobId) -> String {
        format!("{}/{id}", self.directory())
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
                    Some(Entry::Sync(waiter)) => Some(waiter),
                    None => return,
                },
                () = tokio::time::sleep_until(due), if !unsynced.is_empty() => None,
            };
            let outcome = self.sync(id, &mut writer, &mut unsynced).await;
            due = tokio::time::Instant::now() + SYNC_DELAY;
            match (waiter, outcome) {
                (Some(waiter), outcome) => drop(waiter.send(outcome)),
                (None, Err(error)) => tracing::warn!("{id}: cannot write the journal yet: {error}"),
                (None, Ok(())) => {}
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
        self.client.remove_file(JOURNAL.path(id)).await
    }

    /// The report of a job that has ended.
    pub async fn report(&self, id: JobId) -> Result<Option<JobReport>> {
        match self.read(REPORT, id).await {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            body => Ok(Some(JobReport::decode(body?)?)),
        }
    }

    pub async fn write_report(&self, report: &JobReport) -> Result<()> {
        self.write(REPORT, report.id.unwrap_or_default(), &report.encode_to_vec()).await
    }

    /// The reports that can be read.
    pub async fn reports(&self) -> Result<Vec<JobReport>> {
        let reads = stream::iter(self.ids(REPORT).await?).map(|id| self.report(id)).buffered(32);
        Ok(reads.collect::<Vec<_>>().await.into_iter().flatten().flatten().collect())
    }

    /// Deletes all but the newest `keep` reports.
    pub async fn trim_history(&self, keep: usize) -> Result<()> {
        let mut files: Vec<_> = self.client.list(REPORT.directory()).try_collect().await?;
        files.sort_by_key(|file| std::cmp::Reverse(file.modified_ms));
        for file in files.iter().skip(keep) {
            self.client.remove_file(&file.path).await?;
        }
        Ok(())
    }

    async fn ids(&self, kind: Kind) -> Result<Vec<JobId>> {
        match self.client.list(kind.directory()).try_collect::<Vec<_>>().await {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
            files => Ok(files?.iter().filter_map(|file| file.path.name().parse().ok()).collect()),
        }
    }

    async fn read(&self, kind: Kind, id: JobId) -> Result<Bytes> {
        let contents = self.client.read(kind.path(id)).await?;
        let body =
            contents.strip_prefix(kind.header.as_bytes()).map(|body| contents.slice_ref(body));
        body.ok_or_else(|| {
            Error::new(ErrorKind::Unsupported, kind.path(id), "a newer dfs wrote it")
        })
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
    pub fn add(&self, event: Event) {
        self.0.send(Entry::Event(Box::new(event))).ok();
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
