//! Connections to other namenodes, and what is known of them beyond the log.
//!
//! A peer is known by the id in its certificate. So a wiped member that comes back at the same
//! address is never taken for its former self.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::{Duration, Instant};

use dfs_protocol::{Error, Result, Version};
use dfs_transport::rpc::{Channel, Connector};
use dfs_transport::{Credentials, Trust};
use parking_lot::Mutex;
use prost::Message;
use tokio::runtime::Handle;
use tokio_util::task::AbortOnDropHandle;

use super::messages::{Ask, PeerCall};

/// A peer that has been silent for this long is not counted on.
const SILENCE: Duration = Duration::from_secs(1);

pub struct Peers {
    pub own_id: u64,
    /// As it was given, so its host may be unspecified.
    pub own_address: String,
    connector: Connector,
    /// Where connections run. The Raft thread does no network I/O.
    runtime: Handle,
    contacts: Mutex<BTreeMap<u64, Contact>>,
}

#[derive(Default)]
struct Contact {
    /// From a greeting. It lets members that have all moved elect a leader, who then logs it.
    address: Option<String>,
    heard: Option<Instant>,
    version: Option<Version>,
}

impl Peers {
    pub fn new(own: &Credentials, own_address: String) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            own_id: own.identity().id.0,
            own_address,
            connector: Connector::new(&Trust::node(own))?,
            runtime: Handle::current(),
            contacts: Mutex::default(),
        }))
    }

    /// A line to whichever namenode is at `address`.
    pub fn line_to(self: &Arc<Self>, address: &str) -> Line {
        Line { peers: self.clone(), id: None, address: address.into(), channel: None }
    }

    /// A line to one member, which is recorded as being at `address`.
    pub fn line_to_member(self: &Arc<Self>, id: u64, address: &str) -> Line {
        Line { id: Some(id), ..self.line_to(address) }
    }

    pub fn note_address(&self, id: u64, address: &str) {
        self.contacts.lock().entry(id).or_default().address = Some(address.into());
    }

    pub fn noted_address(&self, id: u64) -> Option<String> {
        self.contacts.lock().get(&id)?.address.clone()
    }

    /// Notes that entries or a heartbeat have passed between this namenode and another.
    pub fn hear(&self, id: u64) {
        self.contacts.lock().entry(id).or_default().heard = Some(Instant::now());
    }

    pub fn version(&self, id: u64) -> Option<Version> {
        let own = (id == self.own_id).then(Version::own);
        own.or_else(|| self.contacts.lock().get(&id)?.version)
    }

    pub fn is_live(&self, id: u64) -> bool {
        let heard = self.contacts.lock().get(&id).and_then(|contact| contact.heard);
        id == self.own_id || heard.is_some_and(|time| time.elapsed() < SILENCE)
    }
}

/// The port of an address whose host is 0.0.0.0 or ::.
pub fn port_without_host(address: &str) -> Option<u16> {
    address.parse::<SocketAddr>().ok().filter(|it| it.ip().is_unspecified()).map(|it| it.port())
}

/// `address`, with `host` if it has none of its own.
pub fn with_host(address: &str, host: IpAddr) -> String {
    port_without_host(address).map_or(address.into(), |it| SocketAddr::new(host, it).to_string())
}

/// One connection to a peer, opened when it is needed.
pub struct Line {
    pub peers: Arc<Peers>,
    id: Option<u64>,
    address: String,
    channel: Option<Channel>,
}

impl Line {
    /// The id of the other end, if it is fixed or has been reached.
    pub fn id(&self) -> Option<u64> {
        self.id
    }

    /// Waits as long as the peer's process answers pings.
    pub async fn call<M: Message + Default>(&mut self, ask: Ask) -> Result<M> {
        let channel = match self.channel.take().filter(Channel::is_open) {
            Some(channel) => channel,
            None => self.connect().await?,
        };
        // If this is cancelled, the connection goes with it, and the next call starts afresh.
        let answer = channel.call(PeerCall { ask: Some(ask) }.encode_to_vec().into()).await?;
        self.peers.contacts.lock().entry(channel.node().0).or_default().version = channel.version();
        self.channel = Some(channel);
        answer.decode_reply()
    }

    pub async fn call_within<M: Message + Default>(
        &mut self,
        limit: Duration,
        ask: Ask,
    ) -> Result<M> {
        let outcome = tokio::time::timeout(limit, self.call(ask)).await;
        outcome.unwrap_or_else(|_| Err(Error::unavailable(&self.address, "it does not answer")))
    }

    async fn connect(&mut self) -> Result<Channel> {
        let noted = self.id.and_then(|id| self.peers.noted_address(id));
        if let Some(noted) = noted.filter(|noted| *noted != self.address)
            && let Ok(channel) = self.connect_at(noted).await
        {
            return Ok(channel);
        }
        self.connect_at(self.address.clone()).await
    }

    async fn connect_at(&mut self, address: String) -> Result<Channel> {
        let connector = self.peers.connector.clone();
        let connecting = self.peers.runtime.spawn(async move { connector.connect(&address).await });
        let channel = AbortOnDropHandle::new(connecting).await.map_err(std::io::Error::other)??;
        let found = channel.node().0;
        if *self.id.get_or_insert(found) != found {
            return Err(Error::unavailable(channel.address(), "another namenode is there now"));
        }
        Ok(channel)
    }
}
