//! Accepts streams, and hands each to the service that it names.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use aws_lc_rs::hmac;
use dfs_protocol::ticket::TicketKey;
use dfs_protocol::{Result, limits, now_ms};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use quinn::crypto::rustls::{HandshakeData, QuicServerConfig};
use quinn::{ConnectionError, Endpoint, EndpointConfig, ServerConfig, TransportErrorCode};
use quinn_proto::HashedConnectionIdGenerator;
use rustls::pki_types::CertificateDer;
use tokio::sync::watch;

use super::visitor::Visitor;
use super::{Paths, Service, Stream, socket, tuning};
use crate::gate::{Gate, Origin, Pass};
use crate::{Credentials, NodeIdentity, Validity, refusals, tls};

/// Packets that are held for handshakes which have not begun: for one, and for all.
const WAITING_BYTES: (u64, u64) = (256 << 10, 16 << 20);
/// What a stranger is charged for each stream that it opens.
const STREAM_BYTES: usize = 4 << 10;
/// How long a stream waits for its service to start. A writer would give up on a node that has
/// restarted and is still registering.
const SERVICE_LIMIT: Duration = Duration::from_secs(3);
const CLOSE_LIMIT: Duration = Duration::from_millis(100);

type Handler = Arc<dyn Fn(Incoming) -> BoxFuture<'static, ()> + Send + Sync>;
type Handlers = watch::Sender<HashMap<u8, Handler>>;

/// A stream that a peer opened. Nothing about it is authenticated but `node`.
pub struct Incoming {
    pub stream: Stream,
    /// Present if the peer showed a certificate of this cluster, which has not expired.
    pub node: Option<NodeIdentity>,
}

/// A datanode's UDP port. Dropping it closes every connection.
pub struct Listener {
    endpoint: Endpoint,
    address: SocketAddr,
    handlers: Handlers,
    ticket_key: Arc<OnceLock<TicketKey>>,
    paths: Arc<Paths>,
}

impl Listener {
    pub fn bind(address: SocketAddr, own: &Credentials) -> Result<Self> {
        let crypto = QuicServerConfig::try_from(tls::server_config(own, super::PROTOCOL)?)
            .map_err(tls::failed)?;
        let mut server = ServerConfig::with_crypto(Arc::new(crypto));
        server
            .max_incoming(limits::STRANGER_CONNECTIONS)
            .incoming_buffer_size(WAITING_BYTES.0)
            .incoming_buffer_size_total(WAITING_BYTES.1);
        let cannot_listen = |error| crate::listen_error(address, error);
        let (endpoint, largest_packet) =
            socket::endpoint(address, endpoint_config(own), Some(server.clone()))
                .map_err(cannot_listen)?;
        let listener = Self {
            address: endpoint.local_addr().map_err(cannot_listen)?,
            endpoint: endpoint.clone(),
            handlers: Handlers::default(),
            ticket_key: Arc::default(),
            paths: Arc::default(),
        };
        let paths = listener.paths();
        let (handlers, ticket_key) = (listener.handlers.clone(), listener.ticket_key.clone());
        let own = own.clone();
        tokio::spawn(async move {
            let gate = Gate::for_quic();
            while let Some(incoming) = endpoint.accept().await {
                // A sender with a forged address never hears the retry, and so takes no room.
                if gate.is_crowded() && !incoming.remote_address_validated() {
                    incoming.retry().ok();
                    continue;
                }
                let (mut server, peer) = (server.clone(), incoming.remote_address());
                server.transport_config(tuning::for_stranger(peer, largest_packet).into());
                if let Ok(connecting) = incoming.accept_with(Arc::new(server)) {
                    let pass = gate.admit(Origin::Host(peer.ip())).into();
                    tokio::spawn(host(
                        connecting,
                        own.clone(),
                        pass,
                        ticket_key.clone(),
                        handlers.clone(),
                        paths.clone(),
                    ));
                }
                // Lets those that were just expelled go.
                tokio::task::coop::consume_budget().await;
            }
        });
        Ok(listener)
    }

    pub fn local_address(&self) -> SocketAddr {
        self.address
    }

    pub fn paths(&self) -> Arc<Paths> {
        self.paths.clone()
    }

    /// Lets tickets of this key prove a connection. One with no certificate and no such ticket is
    /// soon closed.
    pub fn honour_tickets(&self, key: TicketKey) {
        self.ticket_key.get_or_init(|| key);
    }

    /// Runs `handler` in a task of its own for each stream to `service`. Streams to a service
    /// that gets no handler soon are reset.
    pub fn serve<F>(
        &self,
        service: Service,
        handler: impl Fn(Incoming) -> F + Send + Sync + 'static,
    ) where
        F: Future<Output = ()> + Send + 'static,
    {
        let handler: Handler = Arc::new(move |incoming| Box::pin(handler(incoming)));
        self.handlers.send_modify(|handlers| drop(handlers.insert(service as u8, handler)));
    }

    /// Closes every connection, and stays until the peers have been told.
    pub async fn close(self) {
        let endpoint = self.endpoint.clone();
        drop(self);
        tokio::time::timeout(CLOSE_LIMIT, endpoint.wait_idle()).await.ok();
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.handlers.send_modify(HashMap::clear);
        self.endpoint.close(0u32.into(), b"the datanode is stopping");
    }
}

/// With keys that outlive the process, a restarted node resets its old connections at their first
/// packet. Otherwise their peers would wait for a timeout.
fn endpoint_config(own: &Credentials) -> EndpointConfig {
    let reset_key = hmac::Key::new(hmac::HMAC_SHA256, &own.derive_key("dfs QUIC stateless reset"));
    let id_key = own.derive_key("dfs QUIC connection ids").as_chunks().0[0];
    let mut config = EndpointConfig::new(Arc::new(reset_key));
    config.cid_generator(move || {
        Box::new(HashedConnectionIdGenerator::from_key(u64::from_le_bytes(id_key)))
    });
    config
}

async fn host(
    connecting: quinn::Connecting,
    own: Credentials,
    pass: Arc<Pass>,
    ticket_key: Arc<OnceLock<TicketKey>>,
    handlers: Handlers,
    paths: Arc<Paths>,
) {
    let mut established = None;
    let serving = async {
        let Some(connection) = handshake(connecting).await else { return };
        established = Some(paths.track(connection.clone()));
        accept_streams(
            &own,
            Visitor { connection, pass: pass.clone(), ticket_key }.into(),
            handlers,
        )
        .await
    };
    if pass.unless_expelled(serving).await.is_none()
        && let Some(connection) = established
    {
        connection.close(0u32.into(), b"no ticket came in time, or there are too many connections");
    }
}

/// The connection, unless its caller is of another cluster or version.
async fn handshake(connecting: quinn::Connecting) -> Option<quinn::Connection> {
    let host = connecting.remote_address().ip();
    let distrust = TransportErrorCode::crypto(rustls::AlertDescription::UnknownCA.into());
    let connection = connecting.await.inspect_err(|error| {
        if matches!(error, ConnectionError::ConnectionClosed(close) if close.error_code == distrust)
        {
            refusals::log_other_cluster(host);
        }
    });
    let connection = connection.ok()?;
    let hello = connection.handshake_data()?.downcast::<HandshakeData>().ok()?;
    if let Err(refusal) = tls::admit_version(hello.server_name.as_deref()) {
        connection.close(0u32.into(), refusal.cause().as_bytes());
        refusals::log_refusal(host, refusal);
        return None;
    }
    Some(connection)
}

async fn handler_of(service: u8, handlers: &Handlers) -> Option<Handler> {
    let mut handlers = handlers.subscribe();
    let started = handlers.wait_for(|handlers| handlers.contains_key(&service));
    tokio::time::timeout(SERVICE_LIMIT, started).await.ok()?.ok()?.get(&service).cloned()
}

async fn accept_streams(own: &Credentials, visitor: Arc<Visitor>, handlers: Handlers) {
    let connection = &visitor.connection;
    let chain =
        connection.peer_identity().and_then(|any| any.downcast::<Vec<CertificateDer>>().ok());
    let certificate = chain.as_ref().and_then(|chain| chain.first());
    let node = certificate.and_then(NodeIdentity::of);
    let validity = certificate.map(Validity::of).unwrap_or_default();
    let mut removal = std::pin::pin!(async {
        let Some(node) = node else { return std::future::pending().await };
        own.until_locked_out(node.id).await;
        connection.close(0u32.into(), node.removed().to_string().as_bytes());
        refusals::log_refusal(connection.remote_address().ip(), node.removed());
    });
    if node.is_some() {
        visitor.pass.prove_node();
        visitor.widen_if_proven();
    }
    loop {
        let accepted = tokio::select! {
            biased;
            () = &mut removal => return,
            accepted = connection.accept_bi() => accepted,
        };
        let Ok(halves) = accepted else { return };
        let ticket_key = visitor.ticket_key.clone();
        visitor.pass.charge(STREAM_BYTES);
        let (mut stream, handlers) = (Stream::accepted(halves, &visitor), handlers.clone());
        let mut serving = Box::pin(async move {
            let mut service = [0];
            if stream.receiver.fill(&mut service).await.is_ok()
                && let Some(handler) = handler_of(service[0], &handlers).await
            {
                let is_current = |key: &TicketKey| !validity.has_expired(key.namenode_ms(now_ms()));
                let node = node.filter(|_| ticket_key.get().is_none_or(is_current));
                handler(Incoming { stream, node }).await;
            }
        });
        // A small read from the page cache is over in its first poll. A task of its own would
        // lengthen the chain of tasks that wake each other, until tokio woke a second thread.
        if (&mut serving).now_or_never().is_none() {
            tokio::spawn(serving);
        }
    }
}
