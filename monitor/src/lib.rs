//! What lets an operator see into a server: metrics, readiness, logs and the checkups of `dfs doctor`.
//!
//! A process has one [`Monitor`], and each role that runs there attaches a [`Part`] to it. Nothing is
//! global but the log. Hot paths only add to atomic counters; all else is read when someone asks.

pub mod checkup;
mod instruments;
pub mod logging;
mod process;
mod scrape;
mod server;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};

use dfs_protocol::wire::{Checkup, Role};
use dfs_transport::Credentials;
use dfs_transport::quic::Paths;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
pub use prometheus_client::metrics::counter::Counter;

pub use self::instruments::{Calls, Contact, Latencies};
pub use self::scrape::{CONTENT_TYPE, Scrape};
pub use self::server::{Endpoint, readiness};

/// What a [`Part`] is. A process has at most one of each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Namenode,
    Datanode,
    /// The part of a datanode that runs tasks, and may coordinate jobs.
    Worker,
    Gateway,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Namenode => "namenode",
            Self::Datanode => "datanode",
            Self::Worker => "worker",
            Self::Gateway => "gateway",
        }
    }
}

/// A running role, as its monitor sees it.
pub trait Part: Send + Sync + 'static {
    /// Adds its metrics. It may block.
    fn measure(&self, scrape: &mut Scrape);

    /// Brings figures up to date that may take long. A scrape waits for this only briefly.
    fn refresh(self: Arc<Self>) -> BoxFuture<'static, ()> {
        Box::pin(async {})
    }

    /// Why it cannot do its work now. Anyone may be told, so this holds no path, name or address.
    fn obstacle(&self) -> Option<String> {
        None
    }

    /// Adds its disks or its sandbox. It may block.
    fn examine(&self, _: &mut Checkup) {}

    /// Its QUIC connections.
    fn paths(&self) -> Vec<Arc<Paths>> {
        Vec::new()
    }

    /// `HOST:PORT` of the metrics of other nodes that it knows. It may block.
    fn targets(&self) -> Vec<String> {
        Vec::new()
    }
}

/// The parts of one process. Clones share them.
#[derive(Clone, Default)]
pub struct Monitor(Arc<Shared>);

#[derive(Default)]
struct Shared {
    /// `None` while one is starting or stopping.
    parts: Mutex<BTreeMap<Kind, Option<Arc<dyn Part>>>>,
    certificates: Mutex<BTreeMap<Role, Credentials>>,
    address: OnceLock<SocketAddr>,
    started: process::Started,
    /// Held while a request is on a blocking thread, so that callers cannot use those up.
    turn: tokio::sync::Mutex<()>,
}

/// Keeps a part attached. Once it is dropped, the process is not ready.
pub struct Attached(Monitor, Kind);

impl Monitor {
    /// The process is not ready until such a part is attached.
    pub fn expect(&self, kind: Kind) {
        let _detached = self.0.parts.lock().insert(kind, None);
    }

    #[must_use]
    pub fn attach(&self, kind: Kind, part: Arc<dyn Part>) -> Attached {
        self.0.parts.lock().insert(kind, Some(part));
        Attached(self.clone(), kind)
    }

    /// Has the expiry of a role's certificate shown, through its renewals.
    pub fn watch_certificate(&self, own: &Credentials) {
        self.0.certificates.lock().insert(own.identity().role, own.clone());
    }

    /// `HOST:PORT` of its [`Endpoint`], or nothing if it has none.
    pub fn address(&self) -> String {
        self.0.address.get().map(ToString::to_string).unwrap_or_default()
    }

    /// Why a part of this kind is not ready, if it is not.
    pub fn obstacle(&self, kind: Kind) -> Option<String> {
        let part = self.0.parts.lock().get(&kind).cloned().flatten();
        part.map_or_else(|| Some("it is starting or stopping".into()), |part| part.obstacle())
    }

    fn kinds(&self) -> Vec<Kind> {
        self.0.parts.lock().keys().copied().collect()
    }

    fn parts(&self) -> Vec<(Kind, Arc<dyn Part>)> {
        self.0.parts.lock().iter().filter_map(|(kind, part)| Some((*kind, part.clone()?))).collect()
    }
}

impl Drop for Attached {
    fn drop(&mut self) {
        self.0.expect(self.1);
    }
}
