//! What only the leader knows and does: who is alive, what to propose, and the background work.
//!
//! None of it is stored. A new leader starts from the state, and gives everyone a full term.

mod backup;
mod census;
mod certificates;
mod checkups;
mod confirm;
mod duty;
mod gateways;
mod health;
mod heartbeats;
mod housekeeping;
mod keepers;
mod prepare;
mod proposer;
mod removal;
mod repair;
mod reports;
mod roster;
mod scrub;
mod trash;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use dfs_protocol::{NodeId, Result, random_bytes};
use dfs_transport::shares::PerUser;
use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore, mpsc};
use tokio_util::task::AbortOnDropHandle;

pub use self::prepare::Obstacle;
use self::proposer::Proposal;
pub use self::proposer::ReplyTo;
use self::repair::{Delivery, Inbox, Repair};
use self::roster::Roster;
use crate::audit::Audit;
use crate::config::Config;
use crate::raft::{Batch, Group, Term};
use crate::reserve::Reserve;
use crate::state::{Chore, Command};
use crate::storage::Storage;

/// The parts of a namenode that outlive a term.
#[derive(Clone)]
pub struct Parts {
    pub storage: Arc<Storage>,
    pub group: Group,
    pub config: Config,
    pub reserve: Reserve,
    pub audit: Audit,
}

/// Locks are taken in the order: `repair`, the state, then any one of the others.
pub struct Leader {
    pub parts: Parts,
    pub term: Term,
    /// Bounded by the calls that connections may have in flight.
    proposals: mpsc::UnboundedSender<Proposal>,
    /// Bounded likewise.
    unconfirmed: mpsc::UnboundedSender<confirm::Unconfirmed>,
    /// When each session, by its digest, was last renewed.
    pub renewals: Mutex<HashMap<Bytes, Instant>>,
    pub roster: Mutex<Roster>,
    /// Notified when a datanode registers.
    arrivals: Notify,
    pub gateways: Mutex<gateways::Gateways>,
    pub checkups: checkups::Checkups,
    census: census::Census,
    pub inbox: Mutex<Inbox>,
    repair: tokio::sync::Mutex<Repair>,
    /// Bounded by the datanodes, each of which waits for its own.
    deliveries: mpsc::UnboundedSender<Delivery>,
    reports: Mutex<HashMap<NodeId, reports::Report>>,
    /// Held for each page of a report, so that all reports together take at most one core.
    reconciling: tokio::sync::Mutex<()>,
    /// Held while a datanode's record and its entry in the roster change together.
    registering: tokio::sync::Mutex<()>,
    /// Held while a node is removed.
    removing: tokio::sync::Mutex<()>,
    noting_group: tokio::sync::Mutex<()>,
    /// Which keys each datanode has said that it goes by.
    key_marks: Mutex<HashMap<NodeId, Option<u64>>>,
    /// Bounds the walks of large trees that each user has running.
    walks: PerUser<Semaphore>,
    offer: Mutex<Option<keepers::Offer>>,
}

impl Leader {
    /// Leads until it fails or is dropped. `announce` is called once calls can be served.
    pub async fn run(parts: Parts, term: Term, announce: impl FnOnce(Arc<Self>)) -> Result<()> {
        // Once this is applied, so is everything that earlier leaders committed.
        let epoch = Command::chore(Chore::BeginEpoch(u64::from_le_bytes(random_bytes())));
        parts.group.commit(Batch::new(vec![epoch], 0)).await?;
        let now = Instant::now();
        let sessions = parts.storage.read().sessions()?;
        let nodes = parts.storage.read().datanodes()?;
        let (proposals, queue) = mpsc::unbounded_channel();
        let (unconfirmed, answers) = mpsc::unbounded_channel();
        let (deliveries, results) = mpsc::unbounded_channel();
        let leader = Arc::new(Self {
            term,
            proposals,
            unconfirmed,
            renewals: Mutex::new(sessions.into_iter().map(|digest| (digest, now)).collect()),
            roster: Mutex::new(Roster::new(&parts.config, &nodes, now)),
            arrivals: Notify::new(),
            gateways: Mutex::default(),
            checkups: <_>::default(),
            census: <_>::default(),
            inbox: Mutex::default(),
            deliveries,
            reports: Mutex::default(),
            reconciling: tokio::sync::Mutex::default(),
            repair: tokio::sync::Mutex::default(),
            registering: tokio::sync::Mutex::default(),
            removing: tokio::sync::Mutex::default(),
            noting_group: tokio::sync::Mutex::default(),
            key_marks: Mutex::default(),
            walks: PerUser::new(|| Semaphore::new(prepare::WALKS_PER_USER)),
            offer: Mutex::default(),
            parts,
        });
        let proposing = leader.parts.group.runtime().spawn(leader.clone().propose_queued(queue));
        let _proposing = AbortOnDropHandle::new(proposing);
        let confirming = leader.parts.group.runtime().spawn(leader.clone().confirm_queued(answers));
        let _confirming = AbortOnDropHandle::new(confirming);
        tracing::info!(?term, "this namenode leads");
        announce(leader.clone());
        tokio::try_join!(
            leader.keep_time(),
            leader.keep_reclaiming(),
            leader.keep_lapsing(),
            leader.keep_repairing(),
            leader.keep_taking_results(results),
            leader.keep_scrubbing(),
            leader.keep_balancing(),
            leader.keep_reviewing_duties(),
            leader.keep_turning_keys(),
            leader.keep_forgetting_removed(),
            leader.keep_backing_up(),
            leader.keep_emptying_trash()
        )?;
        Ok(())
    }
}
