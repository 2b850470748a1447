//! The Raft group, on openraft.
//!
//! An entry is a batch of commands, so the costs of consensus and of a sync are shared by all the
//! callers who were waiting. Raft has a thread of its own, where entries are synced and applied.

mod codec;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod inbound;
mod log;
mod machine;
mod members;
mod messages;
mod network;
mod peers;
mod transfer;
mod watching;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use dfs_monitor::checkup::Examiner;
use dfs_protocol::{Error, ErrorKind, Generation, Result};
use openraft::async_runtime::watch::WatchReceiver;
use openraft::{ReadPolicy, ServerState, SnapshotPolicy};
use tokio::runtime::Handle;
use tokio::sync::{Mutex, oneshot};

pub use self::codec::{Commands, Progress};
pub use self::log::Log;
use self::machine::Machine;
pub use self::peers::{Peers, with_host};
pub use self::transfer::{fetch as fetch_checkpoint, read_piece};
use crate::state::{Command, Effect};
use crate::storage::Storage;

/// The most commands in one entry.
pub const BATCH_COMMANDS: usize = 1024;

openraft::declare_raft_types!(pub Types: D = Batch, R = Applied);

#[derive(Clone)]
pub struct Batch {
    pub commands: Arc<Commands>,
    /// Roughly their encoded size.
    pub bytes: usize,
}

impl Batch {
    pub fn new(list: Vec<Command>, bytes: usize) -> Self {
        Self { commands: Arc::new(Commands { list }), bytes }
    }
}

impl fmt::Display for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} commands", self.commands.list.len())
    }
}

impl fmt::Debug for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[derive(Default)]
pub struct Applied {
    /// An encoded reply or a refusal for each command.
    pub outcomes: Vec<Result<Bytes>>,
    pub effects: Vec<Effect>,
}

/// A command's place in the log, as one number. These are even, which leaves a number between any
/// two commands for the orders that are issued between them.
fn generation(entry_index: u64, command_index: usize) -> Generation {
    Generation(2 * (entry_index * BATCH_COMMANDS as u64 + command_index as u64))
}

/// One spell of this node's leadership.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Term(u64);

/// This node's part in the group.
#[derive(Clone)]
pub struct Group {
    raft: openraft::Raft<Types, Machine>,
    runtime: Handle,
    peers: Arc<Peers>,
    storage: Arc<Storage>,
    turns: Arc<Turns>,
    examiner: Examiner,
}

#[derive(Default)]
struct Turns {
    /// Held while the members change.
    changing: Mutex<()>,
    /// Held while a checkpoint is fetched and installed.
    receiving: Mutex<()>,
    /// Cleared before any change of members is proposed.
    is_unopposed: AtomicBool,
}

/// Ends the Raft thread when dropped.
pub struct RaftThread {
    stop: oneshot::Sender<()>,
    thread: std::thread::JoinHandle<Option<()>>,
}

impl RaftThread {
    /// Blocks until nothing more can be logged or applied.
    pub fn join(self) -> Result<()> {
        drop(self.stop);
        self.thread.join().map(drop).map_err(|_| fatal("its thread panicked"))
    }
}

impl Group {
    pub async fn start(
        peers: Arc<Peers>,
        log: Log,
        storage: Arc<Storage>,
        examiner: Examiner,
    ) -> Result<(Self, RaftThread)> {
        let config = openraft::Config {
            // A follower stands once the leader has been silent for the longest timeout and then
            // a random one: 1.1 to 1.4 s in all.
            heartbeat_interval: 100,
            election_timeout_min: 400,
            election_timeout_max: 700,
            backoff: Some("20ms ...250ms".into()),
            // A leader that reaches only a minority falls silent, so that those may vote for another.
            quorum_loss_probe_interval: Some(1500),
            enable_pre_vote: Some(true),
            enable_leader_restore: Some(false),
            // See `purge_behind_checkpoints`.
            snapshot_policy: SnapshotPolicy::Never,
            max_in_snapshot_log_to_keep: u64::MAX,
            ..Default::default()
        };
        let own = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
        let runtime = own.handle().clone();
        let (stop, stopped) = oneshot::channel();
        let thread = std::thread::Builder::new().name("raft".into());
        let thread = thread.spawn(move || own.block_on(stopped).ok())?;
        let machine = Machine(storage.clone(), log.clone());
        let network = network::Network(peers.clone());
        let starting = openraft::Raft::new(peers.own_id, config.into(), network, log, machine);
        let raft = runtime.spawn(starting).await.map_err(fatal)?.map_err(fatal)?;
        let group = Self { raft, runtime, peers, storage, turns: Arc::default(), examiner };
        group.count_voters(&group.turns.changing.lock().await).await?;
        if group.is_unopposed() {
            group.raft.trigger().elect(false).await.map_err(fatal)?;
        }
        Ok((group, RaftThread { stop, thread }))
    }

    /// With no other voter, no other leader can arise, and answers need no confirmation.
    pub fn is_unopposed(&self) -> bool {
        self.turns.is_unopposed.load(Ordering::SeqCst)
    }

    /// The Raft thread's runtime. A task there proposes without a hand-off.
    pub fn runtime(&self) -> &Handle {
        &self.runtime
    }

    /// Commits and applies an entry. After a failure it may still be committed.
    pub async fn commit(&self, batch: Batch) -> Result<Applied> {
        self.raft.client_write(batch).await.map(|done| done.data).map_err(|_| self.not_leader())
    }

    /// Asks a majority whether this node still leads, and returns the term in which it does.
    pub async fn confirm_leadership(&self) -> Result<Term> {
        let confirmed = self.raft.get_read_linearizer(ReadPolicy::ReadIndex).await;
        let read = confirmed.map_err(|_| self.not_leader())?;
        Ok(Term(read.read_log_id().log_id().leader_id.term))
    }

    /// The refusal that sends a caller to the leader.
    pub fn not_leader(&self) -> Error {
        let metrics = self.raft.server_metrics();
        let metrics = metrics.borrow_watched();
        let leader = metrics.current_leader.filter(|leader| *leader != metrics.id);
        let node = leader.and_then(|leader| metrics.membership_config.get_node(&leader));
        let address = node.map_or("", |node| &node.addr);
        Error::new(
            ErrorKind::NotLeader,
            address,
            "no namenode leads; a majority of them must be running",
        )
    }

    /// Waits until this node's term as leader, or its lack of one, differs from `known`. Fails if
    /// Raft has stopped.
    pub async fn next_term(&self, known: Option<Term>) -> Result<Option<Term>> {
        let mut metrics = self.raft.server_metrics();
        loop {
            let term = {
                let now = metrics.borrow_watched();
                (now.state == ServerState::Leader && now.vote.committed)
                    .then_some(Term(now.vote.leader_id.term))
            };
            if term != known {
                // The last leader may have left this one alone. A change under way counts for itself.
                if let (Some(_), Ok(changing)) = (term, self.turns.changing.try_lock()) {
                    self.count_voters(&changing).await?;
                }
                return Ok(term);
            }
            if metrics.changed().await.is_err() {
                let state = self.raft.metrics().borrow_watched().running_state.clone();
                return Err(state.map_or_else(fatal, |()| fatal("it has stopped")));
            }
        }
    }

    /// Tells Raft of each new checkpoint, and drops the log that the one before it covers.
    pub async fn purge_behind_checkpoints(&self, storage: &Storage) -> Result<()> {
        let mut checkpoints = storage.newest_checkpoint();
        let mut previous = checkpoints.borrow().progress.applied;
        loop {
            let newer = checkpoints.wait_for(|newest| newest.progress.applied != previous);
            let newest = newer.await.map_err(fatal)?.progress.applied;
            // A failure of Raft itself is reported by `next_term`.
            self.raft.trigger().snapshot().await.ok();
            if let Some(covered) = std::mem::replace(&mut previous, newest) {
                self.raft.trigger().purge_log(covered.index).await.ok();
            }
        }
    }
}

fn fatal(error: impl fmt::Display) -> Error {
    Error::new(ErrorKind::Other, "namenode log", error)
}
