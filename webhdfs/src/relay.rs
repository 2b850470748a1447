//! Tunnels for clients that can reach this port and nothing else of the cluster.
//!
//! A caller names a node, and the gateway finds its address. What passes is encrypted between the
//! caller and that node, which checks the caller as it checks any. `dfs_transport::relay` is the
//! other end.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use dfs_client::Client;
use dfs_protocol::{NodeId, settings};
use dfs_transport::relay::datagrams::Forwarder;
use dfs_transport::relay::{FINGERPRINT, PROTOCOL, TOKEN, Target, Tunnel};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use http::header::{CONNECTION, UPGRADE};
use http::request::Parts;
use http::{HeaderValue, Method, StatusCode};
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio::sync::Semaphore;

use crate::caller::{Caller, Callers};
use crate::exception::{Class, Result};
use crate::parameters::Parameters;
use crate::reply::{self, Reply};
use crate::server::Connection;

const CONNECT_LIMIT: Duration = Duration::from_secs(2);
/// How soon a tunnel to a namenode that no longer leads is closed. One that is frozen or cut off
/// cannot say so itself.
const LEADER_CHECK: Duration = Duration::from_secs(1);

/// What a connection does once its reply has upgraded it.
pub(crate) type Carrying = BoxFuture<'static, io::Result<()>>;

pub(crate) struct Relay {
    gateway: Client,
    /// A tunnel never gives way to another connection, so they get only half of the places.
    places: Arc<Semaphore>,
}

enum Destination {
    Leader(NodeId, TcpStream),
    Datanode(Forwarder),
}

impl Relay {
    pub fn new(gateway: Client) -> Self {
        let places = gateway.settings().get(&settings::GATEWAY_CONNECTIONS).div_ceil(2);
        Self { gateway, places: Semaphore::new(places).into() }
    }

    /// `path` is what follows the prefix.
    pub async fn answer(
        &self,
        head: &Parts,
        path: &str,
        parameters: &Parameters<'_>,
        callers: &Callers,
        connection: &Connection,
    ) -> Result<Reply> {
        let own_cluster = self.gateway.fingerprint().to_string();
        let caller = || callers.identify(&head.headers, parameters, connection.peer);
        let tunnel = path.split_once('/').and_then(|(it, rest)| Some((it, Target::parse(rest)?)));
        match (&head.method, path, tunnel) {
            (&Method::GET, FINGERPRINT, _) => Ok(reply::line(own_cluster)),
            (&Method::POST, TOKEN, _) => self.token_for(caller().await.ok()).await,
            (&Method::GET, _, Some((cluster, target))) if cluster == own_cluster => {
                self.open(head, &caller().await?.dfs, target, connection).await
            }
            (&Method::GET, _, Some(_)) => Err(Class::SECURITY
                .because("this gateway serves another cluster now; run `dfs login --force`")),
            _ => Err(Class::NOT_FOUND.because("The relay has no such path")),
        }
    }

    /// The nodes believe no name, so a caller who is known by one needs a token for its tunnels.
    async fn token_for(&self, caller: Option<Caller>) -> Result<Reply> {
        let Some(Caller { dfs, has_token: false }) = caller else {
            return Err(Class::SECURITY
                .because("a name is enough only with --trust-user-name; give a token instead"));
        };
        let lifetime = self.gateway.settings().get(&settings::DELEGATION_LIFETIME);
        Ok(reply::line(dfs.create_token(&dfs.whoami().await?.user, Some(lifetime)).await?.token))
    }

    async fn open(
        &self,
        head: &Parts,
        caller: &Client,
        target: Target,
        connection: &Connection,
    ) -> Result<Reply> {
        let is_asked = head.headers.get(UPGRADE).is_some_and(|it| it == PROTOCOL);
        let upgrade = head.extensions.get::<OnUpgrade>().filter(|_| is_asked).cloned();
        let upgrade = upgrade.ok_or_else(|| {
            Class::ILLEGAL_ARGUMENT
                .because(format!("\"Upgrade: {PROTOCOL}\" did not arrive; does a proxy drop it?"))
        })?;
        caller.whoami().await?;
        let place = self.places.clone().try_acquire_owned().map_err(|_| {
            let setting = settings::GATEWAY_CONNECTIONS.key;
            Class::RETRIABLE.because(format!("tunnels have taken their half of {setting}"))
        })?;
        let (destination, gateway) = (self.reach(caller, target).await?, self.gateway.clone());
        let carrying = async move {
            let _place = place;
            let tunnel = TokioIo::new(upgrade.await.map_err(io::Error::other)?);
            destination.carry(tunnel, &gateway).await
        };
        *connection.tunnel.lock() = Some(carrying.boxed());

        let mut reply = Reply::default();
        *reply.status_mut() = StatusCode::SWITCHING_PROTOCOLS;
        reply.headers_mut().insert(CONNECTION, HeaderValue::from_static("upgrade"));
        reply.headers_mut().insert(UPGRADE, HeaderValue::from_static(PROTOCOL));
        Ok(reply)
    }

    async fn reach(&self, caller: &Client, target: Target) -> Result<Destination> {
        let unreachable = |error| Class::RETRIABLE.because(format!("{target}: {error}"));
        let Target::Datanode(id) = target else {
            let (id, address) = self.gateway.leader().await?;
            let connecting = tokio::time::timeout(CONNECT_LIMIT, TcpStream::connect(address));
            let stream =
                connecting.await.map_err(io::Error::from).flatten().map_err(unreachable)?;
            stream.set_nodelay(true).map_err(unreachable)?;
            return Ok(Destination::Leader(id, stream));
        };
        let mut nodes = caller.datanodes().await?.into_iter().filter_map(|status| status.node);
        let node = nodes.find(|node| node.id == id.0);
        let node = node.ok_or_else(|| Class::IO.because(format!("there is no datanode {id}")))?;
        // A host name that does not resolve is the node's fault, and not worth the caller's wait.
        let forwarder = Forwarder::connect(&node.address).await;
        let failed = |error| Class::IO.because(format!("{}: {error}", node.address));
        forwarder.map(Destination::Datanode).map_err(failed)
    }
}

impl Destination {
    async fn carry(self, tunnel: Tunnel, gateway: &Client) -> io::Result<()> {
        match self {
            Self::Datanode(forwarder) => {
                forwarder.run(tunnel, gateway.settings().get(&settings::GATEWAY_IDLE_TIMEOUT)).await
            }
            // The namenode closes a connection that is silent or proves nothing.
            Self::Leader(id, mut stream) => {
                let (mut from_caller, mut to_caller) = tokio::io::split(tunnel);
                let (mut from_leader, mut to_leader) = stream.split();
                tokio::select! {
                    ended = tokio::io::copy(&mut from_caller, &mut to_leader) => ended.map(drop),
                    ended = tokio::io::copy(&mut from_leader, &mut to_caller) => ended.map(drop),
                    () = until_deposed(id, gateway) => Ok(()),
                }
            }
        }
    }
}

async fn until_deposed(id: NodeId, gateway: &Client) {
    loop {
        tokio::time::sleep(LEADER_CHECK).await;
        if gateway.leader().await.is_ok_and(|(leader, _)| leader != id) {
            return;
        }
    }
}
