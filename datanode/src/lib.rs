//! The block server of dfs.
//!
//! A datanode keeps no index and decides nothing. The namenode's record is the only truth about a
//! block; this node stores what a ticket allows, serves bytes for readers to verify, and carries
//! out the orders that come back with its heartbeats.

mod agent;
mod backups;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod keys;
mod orders;
mod packets;
mod passes;
mod pipeline;
mod serve;
mod shares;
mod short_circuit;
mod store;
mod throttle;
mod watched;
mod witness;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use dfs_monitor::{Attached, Kind, Monitor};
use dfs_protocol::ticket::TicketKey;
use dfs_protocol::wire::NodeAddress;
use dfs_protocol::{Context, Error, ErrorKind, NodeId, Result, Settings, settings};
use dfs_transport::local::LocalListener;
use dfs_transport::quic::{Dialer, Listener, Service};
use dfs_transport::{Credentials, NamenodeLink, Trust};
use futures_util::future::BoxFuture;
use tokio::task::JoinSet;

use crate::agent::Agent;
use crate::passes::Passes;
use crate::shares::Shares;
use crate::store::{Owner, Store};
use crate::throttle::Throttle;
use crate::watched::{Traffic, Watch, Watched};

/// A longer write goes on with the other nodes of its chain.
const DRAIN_LIMIT: Duration = Duration::from_secs(1);

pub struct DatanodeOptions {
    /// The node's directory, which the caller has locked.
    pub dir: PathBuf,
    pub credentials: Credentials,
    pub namenodes: Vec<String>,
    /// `HOST` or `HOST:PORT` for others to use, if not the address that it listens on.
    pub advertise: Option<String>,
    pub settings: Settings,
    pub monitor: Monitor,
}

/// A running datanode. Dropping it stops its background work.
pub struct Datanode {
    attached: Attached,
    node: Arc<Node>,
    agent: Arc<Agent>,
    address: String,
    tasks: JoinSet<()>,
}

/// What every part of a datanode needs.
struct Node {
    id: NodeId,
    store: Arc<Store>,
    throttle: Arc<Throttle>,
    ticket_key: TicketKey,
    dialer: Dialer,
    traffic: Arc<Traffic>,
    shares: Shares,
    passes: Passes,
}

impl Datanode {
    /// Returns once the namenode has registered this node, however long it takes one to come up.
    pub fn start(options: DatanodeOptions, listener: &Listener) -> BoxFuture<'_, Result<Self>> {
        Box::pin(async move {
            let DatanodeOptions { dir, credentials, namenodes, advertise, settings, monitor } =
                options;
            let (id, trust) = (credentials.identity().id, Trust::node(&credentials));
            let local = LocalListener::bind(trust.fingerprint(), id).about(dir.display()).map_err(
                |error| {
                    let cause = format!(
                        "{}; is a copy of this directory running as another node?",
                        error.cause()
                    );
                    Error::new(error.kind(), error.subject(), cause)
                },
            )?;
            let owner = Owner { cluster: trust.fingerprint(), node: id };
            let backups = backups::Backups::open(&dir, &settings);
            let opening = move || {
                let store = Arc::new(Store::open(&dir, owner, &settings)?);
                Ok((store, witness::Witness::open(&dir), settings))
            };
            let (store, witness, settings) = blocking(opening).await?;
            let mut tasks = JoinSet::new();
            tasks.spawn(store.directories.clone().watch());
            let address = agent::advertised(advertise, listener.local_address());
            let heartbeat = settings.get(&settings::HEARTBEAT_INTERVAL);
            let watch = Watch::new(&monitor, trust.fingerprint(), heartbeat);
            let Watch { traffic, contact, .. } = watch.clone();
            let agent = Agent::new(
                NamenodeLink::new(&namenodes, &trust, agent::RETRY_WINDOW)?.patient(),
                keys::Keys::new(&credentials),
                watch,
                &settings,
                address,
                store.clone(),
                witness,
                backups,
            );
            let agent = Arc::new(agent);
            let (ticket_key, address) = agent.register().await?;
            listener.honour_tickets(ticket_key.clone());
            let (throttle, dialer) = (Throttle::new(&settings).into(), Dialer::new(&trust)?);
            let (shares, passes) = (Shares::new(&settings), Passes::default());
            let node = Node { id, store, throttle, ticket_key, dialer, traffic, shares, passes };
            let node = Arc::new(node);

            let serving = node.clone();
            listener.serve(Service::Blocks, move |incoming| {
                serve::stream(serving.clone(), incoming.stream)
            });
            tasks.spawn(short_circuit::serve(node.clone(), local));
            tasks.spawn(agent.clone().run(node.clone()));
            let watched = Watched { node: node.clone(), contact, accepted: listener.paths() };
            let attached = monitor.attach(Kind::Datanode, Arc::new(watched));
            Ok(Self { attached, node, agent, address, tasks })
        })
    }

    /// This node, as others are told to reach it.
    pub fn node(&self) -> NodeAddress {
        NodeAddress { id: self.node.id.0, address: self.address.clone() }
    }

    pub fn ticket_key(&self) -> TicketKey {
        self.node.ticket_key.clone()
    }

    /// Has no more blocks sent here, and gives writes under way a moment to end. Nothing needs
    /// saving: whatever was acknowledged has been synced.
    pub async fn stop(mut self) {
        drop(self.attached);
        self.tasks.shutdown().await;
        self.agent.say_goodbye().await;
        let drained = async {
            while self.node.store.claims.count() > 0 {
                tokio::time::sleep(DRAIN_LIMIT / 100).await;
            }
        };
        tokio::time::timeout(DRAIN_LIMIT, drained).await.ok();
        self.node.dialer.close();
    }
}

/// Runs disk work off the async threads. The work goes on to its end even if the caller leaves.
async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let _turn = shares::disk_turn().await;
    let outcome = tokio::task::spawn_blocking(work).await;
    outcome.unwrap_or_else(|error| Err(Error::new(ErrorKind::Other, "", error)))
}
