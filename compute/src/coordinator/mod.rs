//! The coordinator: whichever worker holds the lock. It takes `requests` and plans them, tells the
//! scheduler what its `workers` and their `attempts` do, and sees each job through its `lifecycle`.
//!
//! A job changes only by events, which go to its journal in the `store`. Whatever can free a slot
//! or make a task ready goes through [`Coordinator::change`], so no task waits for a timer.

mod attempts;
mod inspect;
mod lifecycle;
mod metrics;
mod requests;
mod skipped;
mod staging;
mod stalls;
mod store;
mod workers;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bytes::Bytes;
use dfs_client::Client;
use dfs_protocol::ticket::TicketKey;
use dfs_protocol::wire::jobs::{AttemptId, JobId, JobReport, JobSpec};
use dfs_protocol::wire::{self, NodeAddress};
use dfs_protocol::{Error, ErrorKind, NodeId, Result, now_ms, settings};
use dfs_transport::Spell;
use dfs_transport::quic::Incoming;
use parking_lot::Mutex;
use prost::Message;
use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::attempts::Signals;
use self::metrics::EndedJobs;
use self::store::{Journal, Store};
use self::workers::Link;
use crate::scheduler::{self, Active, Scheduler};

/// How often the other workers look for a vacancy, and a failed step is tried again.
const RETRY_PERIOD: Duration = Duration::from_secs(1);
/// How often a worker shows that it lives and, while there are jobs, new workers are looked for.
pub const PULSE: Duration = Duration::from_millis(500);
/// How long a node that has made way leaves the vacancy to the others.
const RESIGNED_FOR: Duration = Duration::from_secs(10);
/// How long a submitter has to send its request, and to take the answer.
const REQUEST_LIMIT: Duration = Duration::from_secs(20);
/// How long a node that is stopping waits for its journals, whose other datanodes may have stopped.
const LAST_SYNC_LIMIT: Duration = Duration::from_secs(15);
/// How long any other node that is stopping goes on serving, if there are jobs.
const JOURNAL_GRACE: Duration = Duration::from_secs(3);

/// A worker's standing as a candidate for coordinator.
pub struct Candidate {
    client: Client,
    node: NodeAddress,
    ticket_key: TicketKey,
    role: watch::Sender<Role>,
    is_leaving: AtomicBool,
    ended_jobs: EndedJobs,
    failing: Spell,
}

#[derive(Clone)]
enum Role {
    /// It may have the lock, and be reading journals.
    Undecided,
    Follower,
    Coordinator(Arc<Coordinator>),
}

impl Candidate {
    pub fn new(client: Client, node: NodeAddress, ticket_key: TicketKey) -> Self {
        Self {
            client,
            node,
            ticket_key,
            role: watch::Sender::new(Role::Undecided),
            is_leaving: AtomicBool::new(false),
            ended_jobs: EndedJobs::default(),
            failing: Spell::new("cannot stand for coordinator", "jobs have a coordinator again"),
        }
    }

    /// Coordinates whenever the lock can be had. Dropping the future stops everything that it began.
    pub async fn run(&self) {
        while !self.is_leaving.load(Ordering::Relaxed) {
            match self.stand().await {
                _ if self.is_leaving.load(Ordering::Relaxed) => {}
                Err(error) if error.kind() != ErrorKind::Busy => self.failing.fail(error),
                _ => self.failing.end(),
            }
            self.role.send_replace(Role::Follower);
            tokio::time::sleep(RETRY_PERIOD).await;
        }
    }

    /// To be called before a clean stop, so that no task that has finished runs again.
    pub async fn wind_down(&self) {
        self.is_leaving.store(true, Ordering::Relaxed);
        let role = self.role.borrow().clone();
        if let Role::Coordinator(coordinator) = role {
            tokio::time::timeout(LAST_SYNC_LIMIT, coordinator.wind_down()).await.ok();
            return;
        }
        // The coordinator may be stopping too, and its journals may be on this node.
        let store = Store { client: self.client.clone() };
        let has_jobs = async { store.journal_ids().await.is_ok_and(|ids| !ids.is_empty()) };
        if tokio::time::timeout(JOURNAL_GRACE, has_jobs).await == Ok(true) {
            tokio::time::sleep(JOURNAL_GRACE).await;
        }
    }

    async fn stand(&self) -> Result<()> {
        // Reading first keeps an idle cluster from logging anything.
        match self.client.lock_note(JobId::COORDINATOR_LOCK).await {
            Ok(note) if NodeAddress::decode(note.clone())?.id != self.node.id => return Ok(()),
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
            _ => self.role.send_replace(Role::Undecided),
        };
        // When a whole cluster stops, only this node is sure to serve until the journals are written.
        let mut here = self.client.settings().clone();
        here.set(settings::PREFERRED_NODE.key, &self.node.id.to_string())?;
        let lock =
            self.client.try_lock(JobId::COORDINATOR_LOCK, self.node.encode_to_vec().into()).await?;
        tracing::info!("coordinating jobs");
        let coordinator = Arc::new(Coordinator {
            store: Store { client: self.client.with_settings(&here).holding(&lock) },
            ticket_key: self.ticket_key.clone(),
            ended_jobs: self.ended_jobs.clone(),
            state: Mutex::new(State {
                scheduler: Scheduler::new(self.client.settings()),
                jobs: BTreeMap::new(),
                arriving: Vec::new(),
                workers: BTreeMap::new(),
                is_stopping: false,
            }),
            workers_changed: watch::Sender::new(()),
            job_added: Notify::new(),
            deposed: CancellationToken::new(),
        });
        let _depose = coordinator.deposed.drop_guard_ref();
        let coordinate = async {
            coordinator.recover().await?;
            self.failing.end();
            self.role.send_replace(Role::Coordinator(coordinator.clone()));
            tokio::join!(coordinator.tick(), coordinator.look_for_workers());
            Ok(())
        };
        tokio::select! {
            () = lock.lost() => Err(Error::unavailable("", "the lock was lost")),
            outcome = coordinate => outcome,
            () = stalls::until_unfit(&self.client) => {
                coordinator.deposed.cancel();
                self.resign().await;
                Ok(())
            }
        }
    }

    async fn resign(&self) {
        tracing::warn!("this node keeps stalling, so another is to coordinate jobs");
        self.role.send_replace(Role::Follower);
        // The lock goes with the session.
        self.client.close().await;
        tokio::time::sleep(RESIGNED_FOR).await;
    }

    /// Answers one request of a submitter.
    pub async fn serve(self: Arc<Self>, Incoming { mut stream, .. }: Incoming) {
        let answer = async {
            let request = tokio::time::timeout(REQUEST_LIMIT, stream.receiver.message()).await;
            let request =
                request.map_err(|_| Error::unavailable("", "the request took too long"))??;
            let mut role = self.role.subscribe();
            let decided = role.wait_for(|role| !matches!(role, Role::Undecided)).await;
            let not_here = || Error::unavailable("", "this node is not the coordinator");
            let Ok(Role::Coordinator(coordinator)) = decided.map(|role| role.clone()) else {
                return Err(not_here());
            };
            let answering = coordinator.deposed.run_until_cancelled(coordinator.answer(request));
            answering.await.unwrap_or_else(|| Err(not_here()))
        };
        let answer = wire::Answer::new(0, answer.await);
        tokio::time::timeout(REQUEST_LIMIT, stream.sender.message(&answer)).await.ok();
        stream.sender.finish();
    }
}

/// One term of office.
struct Coordinator {
    store: Store,
    ticket_key: TicketKey,
    ended_jobs: EndedJobs,
    state: Mutex<State>,
    job_added: Notify,
    workers_changed: watch::Sender<()>,
    /// Ends every task of this term.
    deposed: CancellationToken,
}

struct State {
    scheduler: Scheduler,
    /// The same jobs as the scheduler has.
    jobs: BTreeMap<JobId, Duties>,
    /// Jobs that are being planned or recovered.
    arriving: Vec<JobId>,
    workers: BTreeMap<NodeId, Link>,
    /// Nothing more starts. With the rest of the cluster stopping too, it would only fail.
    is_stopping: bool,
}

/// The I/O that goes with one job.
struct Duties {
    journal: Journal,
    spec_for_tasks: JobSpec,
    attempts: HashMap<AttemptId, Signals>,
    /// One task for each attempt, until its worker has said that it ended.
    streams: TaskTracker,
    map_settled: watch::Sender<()>,
    ended: watch::Sender<Option<JobReport>>,
}

impl State {
    fn report(&self, id: JobId) -> Option<JobReport> {
        let ended = self.jobs.get(&id)?.ended.borrow().clone();
        ended.or_else(|| Some(self.scheduler.job(id)?.report()))
    }
}

impl Coordinator {
    fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.deposed.clone().run_until_cancelled_owned(task));
    }

    fn with_job<T>(&self, id: JobId, read: impl FnOnce(&Active, &Duties) -> T) -> Option<T> {
        let state = self.state.lock();
        Some(read(state.scheduler.job(id)?, state.jobs.get(&id)?))
    }

    /// Changes the state, and does whatever the scheduler then orders.
    fn change(self: &Arc<Self>, change: impl FnOnce(&mut State)) {
        let state = &mut *self.state.lock();
        change(state);
        if !state.is_stopping {
            state.scheduler.dispatch(now_ms());
        }
        for order in state.scheduler.take_orders() {
            self.obey(state, order);
        }
    }

    async fn until_busy(&self) {
        let added = self.job_added.notified();
        if self.state.lock().jobs.is_empty() {
            added.await;
        }
    }

    async fn tick(self: &Arc<Self>) {
        loop {
            self.until_busy().await;
            tokio::time::sleep(scheduler::TICK).await;
            self.change(|state| {
                if !state.is_stopping {
                    state.scheduler.tick(now_ms());
                }
            });
        }
    }

    /// Apart from the tick, which must go on while the namenode is away.
    async fn look_for_workers(self: &Arc<Self>) {
        loop {
            self.until_busy().await;
            tokio::time::sleep(PULSE).await;
            self.find_workers().await.ok();
        }
    }

    async fn draw_token(&self, grant: &Bytes) -> Result<Token> {
        let client = self.store.client.clone();
        let drawn = client.call(wire::DrawToken { grant: grant.clone() }).await?;
        Ok(Token {
            id: drawn.info.unwrap_or_default().id,
            user: client.with_token(&drawn.token),
            text: drawn.token,
            client,
        })
    }
}

/// Acts as a job's owner. Dropping it revokes it.
struct Token {
    text: String,
    user: Client,
    id: String,
    client: Client,
}

impl Drop for Token {
    fn drop(&mut self) {
        let (client, id) = (self.client.clone(), std::mem::take(&mut self.id));
        // If this fails, the token still dies with the grant or with this node's session.
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn(async move { client.revoke_token(&id).await });
        }
    }
}
