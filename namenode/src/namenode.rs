//! A running namenode: starting it, leading when elected, and stopping it cleanly.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use dfs_disk::DataDir;
use dfs_monitor::checkup::Examiner;
use dfs_monitor::{Attached, Kind, Monitor};
use dfs_protocol::{Error, ErrorKind, Result, Settings};
use dfs_transport::Credentials;
use futures_util::future::BoxFuture;
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use crate::audit::{Audit, AuditThread};
use crate::config::Config;
use crate::failure::Failure;
use crate::is_initialized;
use crate::layout::Layout;
use crate::leader::{Leader, Parts};
use crate::raft::{Group, Log, Peers, RaftThread};
use crate::reserve::{Reserve, drop_ballast};
use crate::serve::Service;
use crate::storage::Storage;
use crate::watched::Watched;

/// How soon a leader that a majority did not answer tries to lead again.
const LEAD_AGAIN_AFTER: Duration = Duration::from_millis(20);

/// How a namenode and the others of its group find each other.
#[derive(Clone, Default)]
pub struct GroupOptions {
    /// Its own `HOST:PORT`, if that is not what it listens on.
    pub advertise: Option<String>,
    /// Some of the others. It needs them to become a member, or if they have all moved.
    pub others: Vec<String>,
}

/// Dropping it stops it as a crash would: nothing is lost, and the next start is slower.
pub struct Namenode {
    attached: Attached,
    running: AbortOnDropHandle<()>,
    group: Group,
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
    /// Recovers the state in `dir`. Returns once it leads, if it is alone; otherwise once it has a
    /// vote in its group, whether or not a majority is running.
    pub fn start<'a>(
        dir: &'a Path,
        listener: TcpListener,
        group: GroupOptions,
        settings: &'a Settings,
        monitor: &'a Monitor,
    ) -> BoxFuture<'a, Result<Self>> {
        Box::pin(Self::recover(dir, listener, group, settings, monitor))
    }

    async fn recover(
        dir: &Path,
        listener: TcpListener,
        GroupOptions { advertise, others }: GroupOptions,
        settings: &Settings,
        monitor: &Monitor,
    ) -> Result<Self> {
        let (config, failure) = (Config::new(settings), Failure::default());
        let opening = (dir.to_owned(), config.clone(), failure.clone());
        let opened = blocking(move || Opened::new(&opening.0, &opening.1, opening.2)).await?;
        opened.log.report_to(failure.clone());
        let (own, storage) = (opened.credentials.clone(), opened.storage.clone());
        let layout = Layout::new(opened.dir.path());
        let (audit, audit_thread) = Audit::start(layout.clone(), config.audit_bytes)?;
        let peers = Peers::new(&own, advertise.unwrap_or(listener.local_addr()?.to_string()))?;
        monitor.watch_certificate(&own);
        let examiner = Examiner::new(monitor, &[Kind::Namenode], own.fingerprint());
        let starting = Group::start(peers, opened.log.clone(), storage.clone(), examiner);
        let (group, raft) = match starting.await {
            Ok(started) => started,
            // Raft may write its vote as it starts, and passes on only the text of a failure.
            Err(error) => {
                let give_up = move || {
                    audit_thread.finish();
                    opened.storage.abandon();
                    Err(failure.get().unwrap_or(error))
                };
                return blocking(give_up).await;
            }
        };
        let reserve = Reserve::new(layout, config.reserve_bytes, &storage);
        let parts = Parts { storage, group: group.clone(), config, reserve, audit };
        let service = Arc::new(Service::new(group.clone()));
        let watched = Watched {
            dir: opened.dir.path().into(),
            parts: parts.clone(),
            service: service.clone(),
            log_syncs: opened.log.syncs(),
        };
        let is_alone = group.is_unopposed();
        let (led, raised) = (service.clone(), failure.clone());
        let running = AbortOnDropHandle::new(tokio::spawn(async move {
            let serving = async {
                // Until then callers wait in the listener's queue, which beats turning them away.
                if is_alone {
                    service.until_led().await;
                }
                dfs_transport::rpc::serve(listener, &own, service.clone()).await
            };
            let purging = parts.group.purge_behind_checkpoints(&parts.storage);
            let publishing = parts.group.publish_addresses(&service.notice);
            let greeting = parts.group.keep_in_touch(&others);
            let authority = parts.storage.read().cluster.authority();
            if let Err(error) = tokio::try_join!(
                own.keep_signed(&authority, parts.config.certificate_lifetime),
                publishing,
                serving,
                purging,
                greeting,
                parts.reserve.keep_looking(&parts.storage),
                lead_when_elected(&parts, &service)
            ) {
                raised.raise(error);
            }
        }));
        let ready =
            async { if is_alone { led.until_led().await } else { group.until_voter().await } };
        tokio::select! {
            () = ready => {}
            _ = failure.wait() => {}
        }
        let attached = monitor.attach(Kind::Namenode, Arc::new(watched));
        let namenode =
            Self { attached, running, group, raft, audit: audit_thread, opened, failure };
        match namenode.failure.get() {
            Some(error) => namenode.stop().await.and(Err(error)),
            None => Ok(namenode),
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

    /// Hands the lead to another member, stops serving, and leaves the directory ready for a quick
    /// start. After a failure it only lets go of the directory, and returns that failure.
    pub async fn stop(self) -> Result<()> {
        let Self { attached, running, group, raft, audit, opened, failure } = self;
        drop(attached);
        if failure.get().is_none() {
            group.hand_over().await;
        }
        running.abort();
        running.await.ok();
        drop(group);
        blocking(move || {
            let joined = raft.join();
            audit.finish();
            // After a failure, the state may stand between two entries.
            if let Some(error) = failure.get() {
                opened.storage.abandon();
                return Err(error);
            }
            joined?;
            opened.log.close()?;
            opened.storage.close()
        })
        .await
    }

    /// Frees the space that a stopped namenode had set aside in `dir`. Returns whether there was any.
    pub fn make_room(dir: &Path) -> bool {
        drop_ballast(&Layout::new(dir))
    }
}

async fn lead_when_elected(parts: &Parts, service: &Service) -> Result<()> {
    let mut term = None;
    loop {
        let leading = async {
            let Some(term) = term else { return std::future::pending().await };
            loop {
                match Leader::run(parts.clone(), term, |leader| service.set_leader(Some(leader)))
                    .await
                {
                    Err(error) if error.kind() != ErrorKind::NotLeader => return error,
                    // The term outlasts a spell without a majority, if nobody else is elected.
                    _ => service.set_leader(None),
                }
                tokio::time::sleep(LEAD_AGAIN_AFTER).await;
            }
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
