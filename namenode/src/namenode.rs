//! A running namenode: starting it, leading when elected, and stopping it cleanly.

use std::path::Path;
use std::sync::Arc;

use dfs_disk::DataDir;
use dfs_protocol::{Error, ErrorKind, Result, Settings};
use dfs_transport::Credentials;
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use crate::audit::{Audit, AuditThread};
use crate::config::Config;
use crate::failure::Failure;
use crate::is_initialized;
use crate::layout::Layout;
use crate::leader::{Leader, Parts};
use crate::raft::{Group, Log, RaftThread};
use crate::serve::Service;
use crate::storage::Storage;

/// Dropping it stops it as a crash would: nothing is lost, and the next start is slower.
pub struct Namenode {
    running: AbortOnDropHandle<()>,
    raft: RaftThread,
    audit: AuditThread,
    opened: Opened,
    failure: Failure,
}

/// What is read from the directory.
struct Opened {
    credentials: Credentials,
    storage: Arc<Storage>,
    log: Log,
    dir: DataDir,
}

impl Opened {
    fn new(dir: &Path, config: &Config, failure: Failure) -> Result<Self> {
        if !is_initialized(dir) {
            let cause =
                "no cluster is stored here; run `dfs init` first, or choose another directory";
            return Err(Error::new(ErrorKind::NotFound, dir.display(), cause));
        }
        let dir = DataDir::lock(dir)?;
        let credentials = Credentials::load(dir.path())?.ok_or_else(|| {
            Error::corrupt(dir.path().display(), "the namenode's identity file is missing")
        })?;
        let layout = Layout::new(dir.path());
        let storage = Storage::open(&layout, config, failure)?;
        let checkpointed = storage.newest_checkpoint().borrow().progress.next_index();
        let (log, bytes) = Log::open(&layout.log(), checkpointed, storage.progress().next_index())?;
        storage.count_log(bytes);
        Ok(Self { credentials, storage, log, dir })
    }
}

impl Namenode {
    /// Recovers the state in `dir`, and returns once it is being served.
    pub async fn start(dir: &Path, listener: TcpListener, settings: &Settings) -> Result<Self> {
        let (config, failure) = (Config::new(settings), Failure::default());
        let opening = (dir.to_owned(), config.clone(), failure.clone());
        let opened = blocking(move || Opened::new(&opening.0, &opening.1, opening.2)).await?;
        let (own, storage) = (opened.credentials.clone(), opened.storage.clone());
        let layout = Layout::new(opened.dir.path());
        let (audit, audit_thread) = Audit::start(layout.clone(), config.audit_bytes)?;
        let (group, raft) =
            Group::start(own.identity().id, opened.log.clone(), storage.clone()).await?;
        let parts = Parts { storage, group: group.clone(), config, layout, audit };
        let service = Arc::new(Service::new(group));
        let (led, raised) = (service.clone(), failure.clone());
        let running = AbortOnDropHandle::new(tokio::spawn(async move {
            let serving = async {
                // Until then callers wait in the listener's queue, which beats turning them away.
                service.until_led().await;
                dfs_transport::rpc::serve(listener, &own, service.clone()).await
            };
            let purging = parts.group.purge_behind_checkpoints(&parts.storage);
            if let Err(error) =
                tokio::try_join!(serving, purging, lead_when_elected(&parts, &service))
            {
                raised.raise(error);
            }
        }));
        tokio::select! {
            () = led.until_led() => Ok(Self { running, raft, audit: audit_thread, opened, failure }),
            error = failure.wait() => Err(error),
        }
    }

    /// Resolves if the namenode cannot go on, as when its disk fails. Cancel safe.
    pub async fn failed(&self) -> Error {
        self.failure.wait().await
    }

    #[cfg(test)]
    pub(crate) fn storage(&self) -> &Storage {
        &self.opened.storage
    }

    /// Stops serving, and leaves the directory ready for a quick start.
    pub async fn stop(self) -> Result<()> {
        let Self { running, raft, audit, opened, failure } = self;
        running.abort();
        running.await.ok();
        blocking(move || {
            let joined = raft.join();
            audit.finish();
            // After a failure, the state may stand between two entries.
            failure.get().map_or(joined, Err)?;
            opened.log.close()?;
            opened.storage.close()
        })
        .await
    }
}

async fn lead_when_elected(parts: &Parts, service: &Service) -> Result<()> {
    let mut term = None;
    loop {
        let leading = async {
            if let Some(term) = term {
                match Leader::run(parts.clone(), term, |leader| service.set_leader(Some(leader)))
                    .await
                {
                    Err(error) if error.kind() != ErrorKind::NotLeader => return error,
                    _ => {}
                }
            }
            std::future::pending().await
        };
        term = tokio::select! {
            next = parts.group.next_term(term) => next?,
            error = leading => return Err(error),
        };
        service.set_leader(None);
    }
}

/// Runs work that blocks, off the runtime's own threads.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(std::io::Error::other)?
}
