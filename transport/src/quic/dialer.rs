//! Opens streams to datanodes, over connections that it keeps.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use dfs_protocol::wire::{NodeAddress, Role};
use dfs_protocol::{NodeId, Result};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use quinn::crypto::rustls::QuicClientConfig;
use quinn::{Connection, ConnectionError, Endpoint};

use super::kept::{Attempt, Kept};
use super::paths::{Paths, Tracked};
use super::stream::lost;
use super::{Service, Stream, relayed, socket, tuning};
use crate::relay::Relay;
use crate::{NodeIdentity, Trust, tls};

const CONNECT_LIMIT: Duration = Duration::from_secs(3);
/// One task does a connection's crypto and one receives for a socket, so bulk streams are spread
/// over up to this many of each.
const MOST_LANES: usize = 4;
/// An open writer or a stalled reader holds its stream for as long as it likes, so a lane whose
/// connection has no stream left opens another, up to this many.
const CONNECTIONS_PER_LANE: usize = 16;
/// How long to wait for a stream when all of those are full.
const STREAM_LIMIT: Duration = Duration::from_secs(30);

/// Sockets and connections are made on first use.
pub struct Dialer {
    crypto: Arc<QuicClientConfig>,
    trust: Trust,
    next_lane: AtomicUsize,
    lanes: std::sync::OnceLock<usize>,
    /// By lane, and by the address that the socket is bound to.
    endpoints: Mutex<HashMap<(usize, SocketAddr), (Endpoint, u16)>>,
    connections: Mutex<HashMap<Slot, Kept>>,
    paths: Arc<Paths>,
}

/// One of the connections to a node.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Slot {
    node: NodeId,
    lane: usize,
    /// How many of the lane's connections are tried before it.
    rank: usize,
}

impl Dialer {
    pub fn new(trust: &Trust) -> Result<Self> {
        Ok(Self {
            crypto: Arc::new(
                trust.client_config(super::PROTOCOL)?.try_into().map_err(tls::failed)?,
            ),
            trust: trust.clone(),
            next_lane: AtomicUsize::new(0),
            lanes: std::sync::OnceLock::new(),
            endpoints: Mutex::default(),
            connections: Mutex::default(),
            paths: Arc::default(),
        })
    }

    pub fn paths(&self) -> Arc<Paths> {
        self.paths.clone()
    }

    /// A stream for a small exchange. These share a connection, and so packets.
    pub fn open<'a>(
        &'a self,
        node: &'a NodeAddress,
        service: Service,
    ) -> BoxFuture<'a, Result<Stream>> {
        Box::pin(self.open_on(0, node, service))
    }

    /// Whether [`open`](Self::open) would need no handshake.
    pub fn is_connected(&self, node: &NodeAddress) -> bool {
        let (connections, own) = (self.connections.lock(), self.trust.credentials.as_ref());
        let kept = connections.get(&Slot { node: NodeId(node.id), lane: 0, rank: 0 });
        kept.is_some_and(|kept| kept.connection().is_some() && kept.is_fit(node, own))
    }

    /// A stream for a large transfer.
    pub fn open_bulk<'a>(
        &'a self,
        node: &'a NodeAddress,
        service: Service,
    ) -> BoxFuture<'a, Result<Stream>> {
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        let lanes = self.lanes.get_or_init(|| cores().min(MOST_LANES));
        self.forget_if_restarted(NodeId(node.id));
        Box::pin(self.open_on(
            self.next_lane.fetch_add(1, Ordering::Relaxed) % lanes,
            node,
            service,
        ))
    }

    /// Tells every peer that this process is done, so that none waits for it to time out.
    pub fn close(&self) {
        for (_, kept) in self.connections.lock().drain() {
            kept.connection().into_iter().for_each(|it| it.close(0u32.into(), b""));
        }
        self.endpoints
            .lock()
            .drain()
            .for_each(|(_, (endpoint, _))| endpoint.close(0u32.into(), b""));
    }

    /// A node that has reset one connection has forgotten the others too, and a retry on the next
    /// lane would fail for the same reason.
    fn forget_if_restarted(&self, node: NodeId) {
        let mut connections = self.connections.lock();
        let close_reason =
            |lane| connections.get(&Slot { node, lane, rank: 0 })?.connection()?.close_reason();
        if (0..MOST_LANES).any(|lane| close_reason(lane) == Some(ConnectionError::Reset)) {
            connections.retain(|slot, _| slot.node != node);
        }
    }

    async fn open_on(&self, lane: usize, node: &NodeAddress, service: Service) -> Result<Stream> {
        let slot = |rank| Slot { node: NodeId(node.id), lane, rank };
        let stream = |halves| Stream::new(halves, Some(service as u8));
        for rank in 0..CONNECTIONS_PER_LANE {
            let connection = self.connection(slot(rank), node).await?;
            if let Some(opened) = connection.open_bi().now_or_never() {
                return opened.map(stream).map_err(lost);
            }
        }
        let connection = self.connection(slot(0), node).await?;
        let opened = tokio::time::timeout(STREAM_LIMIT, connection.open_bi()).await;
        opened.map_err(|_| lost("too many streams to it are open"))?.map(stream).map_err(lost)
    }

    async fn connection(&self, slot: Slot, node: &NodeAddress) -> Result<Arc<Tracked>> {
        let attempt = self.attempt(slot, node);
        let connect =
            || async { Ok(self.paths.track(self.connect_in_time(slot.lane, node).await?)) };
        attempt.get_or_init(connect).await.clone()
    }

    pub(super) async fn connect_in_time(
        &self,
        lane: usize,
        node: &NodeAddress,
    ) -> Result<Connection> {
        if let Some(relay) = &self.trust.relay {
            return Box::pin(self.connect_through(relay, node)).await;
        }
        let connecting = tokio::time::timeout(CONNECT_LIMIT, Box::pin(self.connect(lane, node)));
        connecting.await.unwrap_or_else(|_| Err(lost("no answer over UDP")))
    }

    fn attempt(&self, slot: Slot, node: &NodeAddress) -> Attempt {
        let (mut connections, own) = (self.connections.lock(), self.trust.credentials.as_ref());
        let kept = connections.entry(slot).or_insert_with(|| Kept::new(node, own));
        if !kept.is_fit(node, own) {
            *kept = Kept::new(node, own);
        }
        kept.attempt.clone()
    }

    async fn connect(&self, lane: usize, node: &NodeAddress) -> Result<Connection> {
        let peer = resolve(&node.address).await.map_err(lost)?;
        let (endpoint, largest_packet) = self.endpoint(lane, tuning::any_address_for(peer))?;
        self.shake_hands(&endpoint, peer, tuning::for_peer(peer, largest_packet), node).await
    }

    /// The wait for the tunnel is the gateway's, and so is not counted against the node.
    async fn connect_through(&self, relay: &Arc<Relay>, node: &NodeAddress) -> Result<Connection> {
        let endpoint = relayed::endpoint(relay, NodeId(node.id)).await.map_err(lost)?;
        let connecting = self.shake_hands(&endpoint, relayed::NOWHERE, relayed::tuning(), node);
        let connecting = tokio::time::timeout(CONNECT_LIMIT, connecting);
        connecting.await.unwrap_or_else(|_| Err(lost("no answer through the gateway")))
    }

    async fn shake_hands(
        &self,
        endpoint: &Endpoint,
        peer: SocketAddr,
        tuning: quinn::TransportConfig,
        node: &NodeAddress,
    ) -> Result<Connection> {
        let mut config = quinn::ClientConfig::new(self.crypto.clone());
        config.transport_config(tuning.into());
        let name = NodeIdentity { role: Role::Datanode, id: NodeId(node.id) }.server_name();
        let name = tls::name_to_dial(self.trust.version, &name);
        endpoint.connect_with(config, peer, &name).map_err(lost)?.await.map_err(lost)
    }

    fn endpoint(&self, lane: usize, local: SocketAddr) -> Result<(Endpoint, u16)> {
        let mut endpoints = self.endpoints.lock();
        if let Some(known) = endpoints.get(&(lane, local)) {
            return Ok(known.clone());
        }
        let bound = socket::endpoint(local, quinn::EndpointConfig::default(), None)?;
        endpoints.insert((lane, local), bound.clone());
        Ok(bound)
    }
}

/// Nodes listen on IPv4 by default, so that is the better guess for a name with both.
pub(crate) async fn resolve(address: &str) -> std::io::Result<SocketAddr> {
    let found = tokio::net::lookup_host(address).await?.min_by_key(SocketAddr::is_ipv6);
    found.ok_or_else(|| std::io::Error::other("the host name has no address"))
}
