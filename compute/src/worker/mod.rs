//! The part of a datanode that runs tasks. It decides nothing: the coordinator sends each
//! `attempt`, and other workers ask for map output during their `shuffle`.
//!
//! Its directory has `attempts/`, with one directory for each running attempt, `cache/`, with side
//! files, and `output/`, with one directory for each job's map output. Only the last outlives the
//! process.

mod archive;
mod attempt;
mod cache;
mod enlist;
mod equip;
mod gather;
mod process;
mod records;
mod shuffle;
mod slot;
mod tree;
mod waits;
mod watched;

use std::fs;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::sync::Arc;

use dfs_client::Client;
use dfs_monitor::{Attached, Kind, Monitor};
use dfs_protocol::ticket::TicketKey;
use dfs_protocol::wire::jobs::worker_request::Action;
use dfs_protocol::wire::jobs::{AttemptId, JobId, WorkerInfo, WorkerRequest};
use dfs_protocol::wire::{NodeAddress, Role};
use dfs_protocol::{Context, Error, ErrorKind, Result, Settings};
use dfs_transport::Credentials;
use dfs_transport::quic::{Incoming, Listener, Service};
use futures_util::future::BoxFuture;
use tokio::sync::OnceCell;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::cache::Cache;
use self::process::Spawner;
use self::records::Records;
use self::slot::Slots;
use self::watched::{Ended, Watched};
use crate::coordinator::Candidate;
use crate::sandbox::{OWN_BINARY, Sandbox, remove_all};

pub struct WorkerOptions {
    /// For scratch files, directly inside the datanode's directory, which tasks may not read.
    pub dir: PathBuf,
    pub node: NodeAddress,
    pub credentials: Credentials,
    pub namenodes: Vec<String>,
    pub ticket_key: TicketKey,
    pub settings: Settings,
    pub monitor: Monitor,
}

/// A running worker, which also stands for coordinator.
pub struct Worker(Arc<Shared>, Arc<Candidate>, Option<Attached>);

struct Shared {
    dir: PathBuf,
    node: NodeAddress,
    client: Client,
    sandbox: Sandbox,
    /// For jobs that may run other programs.
    sandbox_with_python: OnceCell<Sandbox>,
    cache: Cache,
    spawner: Spawner,
    slots: Slots,
    records: Records,
    stopping: CancellationToken,
    attempts: TaskTracker,
    ended: Ended,
}

impl Worker {
    /// Returns without waiting for any other node.
    pub fn start(options: WorkerOptions, listener: &Listener) -> BoxFuture<'_, Result<Self>> {
        Box::pin(async move {
            let WorkerOptions { dir, node, credentials, namenodes, ticket_key, settings, monitor } =
                options;
            let client = Client::for_node(&namenodes, &credentials, &settings)?;
            let mut private = fs::DirBuilder::new();
            private.recursive(true).mode(0o700);
            for part in ["attempts", "cache", "output"] {
                private.create(dir.join(part)).about(dir.display())?;
            }
            let dir = dir.canonicalize().about(dir.display())?;
            let list = |part| {
                fs::read_dir(dir.join(part))
                    .into_iter()
                    .flatten()
                    .flatten()
                    .map(|entry| entry.path())
                    .collect::<Vec<_>>()
            };
            let (old_attempts, old_caches) = (list("attempts"), list("cache"));
            let cache_dir = dir.join("cache").join(hex::encode(dfs_protocol::random_bytes::<8>()));
            private.create(&cache_dir).about(dir.display())?;
            let sandbox = Sandbox::probe(OWN_BINARY, &dir, &settings)?;
            let shared = Arc::new(Shared {
                slots: Slots::start(&settings, sandbox.user())?,
                records: Records::default(),
                sandbox,
                sandbox_with_python: OnceCell::new(),
                cache: Cache::new(cache_dir, &settings),
                dir,
                node: node.clone(),
                client: client.clone(),
                spawner: Spawner::start()?,
                stopping: CancellationToken::new(),
                attempts: TaskTracker::new(),
                ended: Ended::new(),
            });
            let sweeping = shared.clone();
            tokio::spawn(async move {
                for dir in old_attempts {
                    sweeping.remove_attempt(dir).await;
                }
                for dir in old_caches {
                    remove_tree(dir).await;
                }
            });
            let serving = shared.clone();
            listener.serve(Service::Worker, move |incoming| serving.clone().serve(incoming));
            let candidate = Arc::new(Candidate::new(client, node, ticket_key));
            let serving = candidate.clone();
            listener.serve(Service::Coordinator, move |incoming| serving.clone().serve(incoming));
            let standing = candidate.clone();
            tokio::spawn(
                shared
                    .stopping
                    .clone()
                    .run_until_cancelled_owned(async move { standing.run().await }),
            );
            let watched = Arc::new(Watched(shared.clone(), candidate.clone()));
            Ok(Self(shared, candidate, Some(monitor.attach(Kind::Worker, watched))))
        })
    }

    /// Kills its tasks and, if it is the coordinator, makes way for another.
    pub async fn stop(mut self) {
        self.2.take();
        self.1.wind_down().await;
        self.0.stopping.cancel();
        self.0.attempts.close();
        self.0.attempts.wait().await;
        self.0.client.close().await;
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.0.stopping.cancel();
    }
}

impl Shared {
    async fn serve(self: Arc<Self>, Incoming { mut stream, node }: Incoming) {
        if node.is_none_or(|node| node.role != Role::Datanode) {
            let refusal =
                Error::new(ErrorKind::PermissionDenied, "", "only datanodes may call a worker");
            stream.sender.answer(Err::<WorkerInfo, _>(refusal)).await.ok();
            return stream.sender.finish();
        }
        let outcome = match stream.receiver.message().await {
            _ if self.stopping.is_cancelled() => return,
            Ok(WorkerRequest { action: Some(Action::Enlist(_)) }) => {
                self.stopping.run_until_cancelled(self.enlist(stream)).await.unwrap_or(Ok(()))
            }
            Ok(WorkerRequest { action: Some(Action::Run(assignment)) }) => {
                self.attempts.track_future(self.run_attempt(assignment, stream)).await
            }
            Ok(WorkerRequest { action: Some(Action::Fetch(fetch)) }) => {
                self.serve_fetch(fetch, stream).await
            }
            Ok(WorkerRequest { action: Some(Action::Inspect(inspect)) }) => {
                self.records.serve(inspect, stream).await
            }
            other => other.map(drop),
        };
        outcome.unwrap_or_else(|error| tracing::debug!("a stream to the worker broke: {error}"));
    }

    async fn remove_attempt(&self, dir: PathBuf) {
        let sandbox = self.sandbox.clone();
        let removed = blocking(move || sandbox.remove_dir(&dir).about(dir.display())).await;
        removed.unwrap_or_else(|error| tracing::warn!(%error, "cannot remove scratch files"));
    }

    fn job_dir(&self, job: JobId) -> PathBuf {
        self.dir.join("output").join(job.to_string())
    }

    fn output_path(&self, job: JobId, attempt: AttemptId) -> PathBuf {
        self.job_dir(job).join(attempt.name(job))
    }
}

/// Does local file work off the runtime's threads.
async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|error| Error::unavailable("", error))?
}

/// Removes a file or a directory, if it is there.
async fn remove_tree(path: PathBuf) {
    blocking(move || remove_all(&path).about(path.display()))
        .await
        .unwrap_or_else(|error| tracing::warn!(%error, "cannot remove scratch files"));
}
