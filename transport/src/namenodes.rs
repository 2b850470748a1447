//! Where a cluster's namenodes are, and reaching one of them.
//!
//! The configured addresses are only a start. Each namenode of a group names the others, and those
//! names are kept in a file, so that a later process finds the group without its first member.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bytes::Bytes;
use dfs_disk::Format;
use dfs_protocol::wire::{self, Request};
use dfs_protocol::{Error, ErrorKind, Fingerprint, Result};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use parking_lot::Mutex;
use prost::Message;

use crate::Trust;
use crate::rpc::{Channel, Connector};

const FORMAT: Format = Format { name: "namenodes", version: 1 };
/// How long one address is tried alone. A frozen host accepts a connection and says nothing.
const HEAD_START: Duration = Duration::from_millis(150);
const PROBE_LIMIT: Duration = Duration::from_secs(1);

pub(crate) struct Namenodes {
    connector: Connector,
    known: Arc<Known>,
    /// Then the one address is a gateway's, which finds the leader itself.
    pub is_relayed: bool,
}

struct Known {
    cluster: Fingerprint,
    configured: Vec<String>,
    file: Option<PathBuf>,
    /// In the order to try them.
    addresses: Mutex<Vec<String>>,
    are_several: AtomicBool,
}

#[derive(Message)]
struct Stored {
    #[prost(string, tag = 1)]
    cluster: String,
    #[prost(string, repeated, tag = 2)]
    addresses: Vec<String>,
}

impl Namenodes {
    pub fn new(configured: &[String], trust: &Trust) -> Result<Self> {
        let known = Arc::new(Known {
            cluster: trust.fingerprint(),
            configured: configured.into(),
            file: trust.namenodes_file.clone(),
            addresses: Mutex::default(),
            are_several: AtomicBool::new(false),
        });
        known.set_members(&known.recall());
        let learner = known.clone();
        let (mut connector, is_relayed) = (Connector::new(trust)?, trust.relay.is_some());
        if !is_relayed {
            connector = connector.heeding(move |notice| learner.learn(notice));
        }
        Ok(Self { connector, known, is_relayed })
    }

    pub fn addresses(&self) -> Vec<String> {
        self.known.addresses.lock().clone()
    }

    pub fn remember_in(&self, path: &Path) {
        self.known.store(path, self.addresses());
    }

    pub fn are_several(&self) -> bool {
        self.known.are_several.load(Ordering::Relaxed)
    }

    /// Tries `address` last from now on, and `leader`, unless that is empty, first.
    pub fn turn_from(&self, address: &str, leader: &str) {
        if self.is_relayed {
            return;
        }
        let mut addresses = self.known.addresses.lock();
        if !leader.is_empty() && !addresses.iter().any(|known| known == leader) {
            addresses.push(leader.into());
        }
        addresses.sort_by_key(|known| (known != leader, known == address));
    }

    /// Connects to the first that answers, whether it leads or not.
    pub async fn connect(&self) -> Result<Channel> {
        let addresses = self.addresses();
        let (mut untried, mut attempts) = (addresses.iter(), FuturesUnordered::new());
        let mut failure = Error::invalid("", "no namenode address is configured");
        loop {
            attempts.extend(untried.next().map(|address| self.connector.connect(address)));
            tokio::select! {
                attempt = attempts.next() => match attempt {
                    Some(Ok(channel)) => return Ok(channel),
                    // One that may come back matters more than one of another cluster.
                    Some(Err(_)) if failure.kind() == ErrorKind::Unavailable => {}
                    Some(Err(error)) => failure = error,
                    None => break,
                },
                () = tokio::time::sleep(HEAD_START), if untried.len() > 0 => {}
            }
        }
        if failure.kind() != ErrorKind::Unavailable {
            return Err(failure);
        }
        if self.is_relayed {
            let cause = format!("{}; are the gateway and its cluster running?", failure.cause());
            return Err(Error::unavailable(addresses.join(", "), cause));
        }
        let cause = format!(
            "no namenode answers at {} ({}); start the cluster (`dfs cluster start`), or check the address",
            addresses.join(", "),
            failure.cause()
        );
        Err(Error::unavailable("", cause))
    }

    /// The address of a namenode that leads now, if that is not the one at the end of `channel`.
    /// It is empty if that one has lost its majority, and so would hold a change until it is back.
    pub async fn successor_of(&self, channel: &Channel) -> Option<String> {
        let request =
            Request { operation: Some(wire::ListNamenodes {}.into()), ..Request::default() };
        let body = &Bytes::from(request.encode_to_vec());
        let probe = |address: String| async move {
            let other = self.connector.connect(&address).await.ok()?;
            let leads = other.node() != channel.node()
                && other.call(body.clone()).await.ok()?.failure.is_none();
            leads.then_some(address)
        };
        let others = self.addresses().into_iter().filter(|it| it != channel.address());
        let probes: FuturesUnordered<_> = others.map(probe).collect();
        let mut leaders = probes.filter_map(std::future::ready);
        let refusal = async {
            let failure = channel.call(body.clone()).await.ok()?.failure?;
            (failure.kind() == ErrorKind::NotLeader).then_some(failure.subject)
        };
        let first = async {
            tokio::select! {
                Some(leader) = leaders.next() => Some(leader),
                Some(named) = refusal => Some(named),
                else => None,
            }
        };
        tokio::time::timeout(PROBE_LIMIT, first).await.ok()?
    }
}

impl Known {
    fn set_members(&self, members: &[String]) {
        let mut addresses = self.addresses.lock();
        addresses.retain(|known| self.configured.contains(known) || members.contains(known));
        for address in self.configured.iter().chain(members) {
            if !addresses.contains(address) {
                addresses.push(address.clone());
            }
        }
        self.are_several.store(addresses.len() > 1, Ordering::Relaxed);
    }

    /// The file is only a help: one that cannot be read counts as empty.
    fn recall(&self) -> Vec<String> {
        let body = self.file.as_ref().and_then(|path| FORMAT.load(path).ok()?);
        let stored = body.and_then(|body| Stored::decode(&body[..]).ok());
        let ours = stored.filter(|stored| stored.cluster == self.cluster.to_string());
        ours.map(|stored| stored.addresses).unwrap_or_default()
    }

    fn learn(&self, notice: Bytes) {
        let Ok(wire::Namenodes { members }) = Message::decode(notice) else { return };
        let addresses: Vec<_> = members.into_iter().map(|member| member.address).collect();
        self.set_members(&addresses);
        if let Some(path) = &self.file
            && addresses != self.recall()
        {
            self.store(path, addresses);
        }
    }

    fn store(&self, path: &Path, addresses: Vec<String>) {
        if addresses.iter().all(|address| self.configured.contains(address)) {
            return;
        }
        let stored = Stored { cluster: self.cluster.to_string(), addresses };
        if let Err(error) = FORMAT.store(path, &stored.encode_to_vec()) {
            tracing::debug!(%error, "cannot keep the namenodes' addresses");
        }
    }
}
