//! What this worker can show of its attempts: their logs, until those are stored in the cluster,
//! and their stacks. Nothing is stored for an attempt that prints nothing.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use dfs_client::Client;
use dfs_protocol::wire::jobs::inspect::Question;
use dfs_protocol::wire::jobs::{Assignment, AttemptId, Inspect, JobId, LoggedAttempts, TaskStack};
use dfs_protocol::{Error, ErrorKind, Result};
use dfs_transport::quic::Stream;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::task::JoinHandle;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::process::Probe;
use crate::task_log::{self, Log};

/// A running attempt's log is stored now and then, in case its node dies.
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// How long the end of an attempt waits for its log to be stored.
const STORE_WAIT: Duration = Duration::from_millis(500);
const STORE_TRIES: u32 = 10;
const NO_PROCESS: &str =
    "It has no process: it is waiting for side files, map output or a slot, or has just ended.\n";

#[derive(Clone, Default)]
pub struct Records(Arc<Mutex<BTreeMap<Key, Arc<Record>>>>);

type Key = (JobId, AttemptId);

pub struct Record {
    pub log: Mutex<Log>,
    /// While its process runs.
    pub probe: Mutex<Option<Arc<Probe>>>,
    grew: Notify,
}

/// Ends a record.
pub struct Keeper {
    running: DropGuard,
    storing: JoinHandle<()>,
}

impl Records {
    pub fn open(&self, assignment: &Assignment, client: &Client) -> (Arc<Record>, Keeper) {
        let key = (assignment.job.unwrap_or_default(), assignment.attempt.unwrap_or_default());
        let (policy, ended) = (assignment.log.unwrap_or_default(), CancellationToken::new());
        let log = Mutex::new(Log::new(policy.bytes));
        let record = Arc::new(Record { log, probe: Mutex::default(), grew: Notify::new() });
        self.0.lock().insert(key, record.clone());
        let (all, kept, client, running) =
            (self.clone(), record.clone(), client.clone(), ended.clone().drop_guard());
        let storing = tokio::spawn(async move {
            let path = task_log::path(key.0, key.1);
            if let Err(error) = kept.keep(&client, &path, policy.replicas, &ended).await {
                tracing::warn!(%error, "cannot store a task's log");
            }
            // A new coordinator may have given the number to another attempt.
            let mut all = all.0.lock();
            if all.get(&key).is_some_and(|record| Arc::ptr_eq(record, &kept)) {
                all.remove(&key);
            }
        });
        (record, Keeper { running, storing })
    }

    /// The coordinator has checked who is asking.
    pub async fn serve(&self, inspect: Inspect, Stream { mut sender, .. }: Stream) -> Result<()> {
        let job = inspect.job.unwrap_or_default();
        let record = self.0.lock().get(&(job, inspect.attempt.unwrap_or_default())).cloned();
        match (inspect.question, record) {
            (Some(Question::Logged(_)), _) => sender.answer(Ok(self.logged(job))).await,
            (Some(Question::LogFrom(from)), Some(record)) => {
                let part = record.log.lock().read(from);
                sender.answer(Ok(part)).await
            }
            (Some(Question::Stack(_)), Some(record)) => {
                sender.answer(Ok(record.stack().await)).await
            }
            _ => sender.answer(Err::<TaskStack, _>(Error::of(ErrorKind::NotFound, job))).await,
        }?;
        sender.finish();
        Ok(())
    }

    fn logged(&self, job: JobId) -> LoggedAttempts {
        let all = self.0.lock();
        let logged = all.iter().filter(|(key, it)| key.0 == job && !it.log.lock().is_empty());
        LoggedAttempts { attempts: logged.map(|(key, _)| key.1).collect() }
    }
}

impl Record {
    pub fn add(&self, printed: &[u8]) {
        self.log.lock().add(printed);
        self.grew.notify_one();
    }

    pub async fn stack(&self) -> TaskStack {
        let (saved, probe) = (self.log.lock().saved_stack(), self.probe.lock().clone());
        match (saved, probe) {
            (Some(saved), _) => saved,
            (None, Some(probe)) => TaskStack { text: probe.stack().await, is_saved: false },
            (None, None) => TaskStack { text: NO_PROCESS.into(), is_saved: false },
        }
    }

    async fn keep(
        &self,
        client: &Client,
        path: &str,
        replicas: u32,
        ended: &CancellationToken,
    ) -> Result<()> {
        let store = || {
            let contents = self.log.lock().to_file();
            client.create(path).parents().overwrite().replication(replicas.max(1)).write(contents)
        };
        let mut pause = FIRST_PAUSE;
        let is_due = |pause| async move {
            self.grew.notified().await;
            tokio::time::sleep(pause).await;
        };
        while ended.run_until_cancelled(is_due(pause)).await.is_some() {
            store().await.ok();
            pause = LONGEST_PAUSE.min(2 * pause);
        }
        self.log.lock().is_complete = true;
        if self.log.lock().is_empty() {
            return Ok(());
        }
        for _ in 1..STORE_TRIES {
            if store().await.is_ok() {
                return Ok(());
            }
            tokio::time::sleep(FIRST_PAUSE).await;
        }
        store().await
    }
}

impl Keeper {
    /// On a healthy cluster the log is durable when this returns. Otherwise storing goes on behind.
    pub async fn close(self) {
        drop(self.running);
        tokio::time::timeout(STORE_WAIT, self.storing).await.ok();
    }
}
