//! Accepts streams, and hands each to the service that it names.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;

use aws_lc_rs::hmac;
use dfs_protocol::Result;
use futures_util::future::BoxFuture;
use parking_lot::RwLock;
use quinn::crypto::rustls::QuicServerConfig;
use quinn::{Endpoint, EndpointConfig, ServerConfig};
use quinn_proto::HashedConnectionIdGenerator;
use rustls::pki_types::CertificateDer;

use super::{Service, Stream, socket, tuning};
use crate::{Credentials, NodeIdentity, tls};

type Handler = Arc<dyn Fn(Incoming) -> BoxFuture<'static, ()> + Send + Sync>;
type Handlers = Arc<RwLock<HashMap<u8, Handler>>>;

/// A stream that a peer opened. Nothing about it is authenticated but `node`.
pub struct Incoming {
    pub stream: Stream,
    /// Present if the peer showed a certificate of this cluster.
    pub node: Option<NodeIdentity>,
}

/// A datanode's UDP port. Dropping it closes every connection.
pub struct Listener {
    endpoint: Endpoint,
    address: SocketAddr,
    handlers: Handlers,
}

impl Listener {
    pub fn bind(address: SocketAddr, own: &Credentials) -> Result<Self> {
        let crypto = QuicServerConfig::try_from(tls::server_config(own, super::PROTOCOL)?)
            .map_err(tls::failed)?;
        let server = ServerConfig::with_crypto(Arc::new(crypto));
        let cannot_listen = |error| crate::listen_error(address, error);
        let (endpoint, largest_packet) =
            socket::endpoint(address, endpoint_config(own), Some(server.clone()))
                .map_err(cannot_listen)?;
        let listener = Self {
            address: endpoint.local_addr().map_err(cannot_listen)?,
            endpoint: endpoint.clone(),
            handlers: Handlers::default(),
        };
        let handlers = listener.handlers.clone();
        tokio::spawn(async move {
            while let Some(incoming) = endpoint.accept().await {
                let mut server = server.clone();
                server
                    .transport_config(tuning::for_peer(incoming.remote_address(), largest_packet));
                if let Ok(connecting) = incoming.accept_with(Arc::new(server)) {
                    tokio::spawn(accept_streams(connecting, handlers.clone()));
                }
            }
        });
        Ok(listener)
    }

    pub fn local_address(&self) -> SocketAddr {
        self.address
    }

    /// Runs `handler` in a task of its own for each stream to `service`. Streams to a service
    /// with no handler are reset.
    pub fn serve<F>(
        &self,
        service: Service,
        handler: impl Fn(Incoming) -> F + Send + Sync + 'static,
    ) where
        F: Future<Output = ()> + Send + 'static,
    {
        self.handlers
            .write()
            .insert(service as u8, Arc::new(move |incoming| Box::pin(handler(incoming))));
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.handlers.write().clear();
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

async fn accept_streams(connecting: quinn::Connecting, handlers: Handlers) {
    let Ok(connection) = connecting.await else { return };
    let chain =
        connection.peer_identity().and_then(|any| any.downcast::<Vec<CertificateDer>>().ok());
    let node = chain.and_then(|chain| NodeIdentity::of(chain.first()?));
    while let Ok(halves) = connection.accept_bi().await {
        let handlers = handlers.clone();
        tokio::spawn(async move {
            let (mut stream, mut service) = (Stream::new(halves, None), [0]);
            if stream.receiver.fill(&mut service).await.is_ok() {
                let handler = handlers.read().get(&service[0]).cloned();
                if let Some(handler) = handler {
                    handler(Incoming { stream, node }).await;
                }
            }
        });
    }
}
