//! A node's key and certificate: how it gets them, and where it keeps them.

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use dfs_disk::Format;
use dfs_protocol::wire::{self, Role};
use dfs_protocol::{Context, Error, Fingerprint, NodeId, Result, random_bytes};
use parking_lot::RwLock;
use prost::Message;
use rustls::sign::CertifiedKey;
use tokio::sync::{Notify, watch};

use crate::{NamenodeLink, NodeIdentity, Trust, Validity, authority, tls};

const FILE: &str = "identity";
const NAMENODES_FILE: &str = "namenodes";
const FORMAT: Format = Format { name: "identity", version: 1 };

#[derive(Clone, Message)]
struct Stored {
    #[prost(bytes = "bytes", repeated, tag = "1")]
    chain: Vec<Bytes>,
    #[prost(bytes = "bytes", tag = "2")]
    key: Bytes,
    /// Outlasts the keys.
    #[prost(bytes = "bytes", tag = "3")]
    seed: Bytes,
}

/// What makes a process a node of one cluster. Clones share every renewal.
#[derive(Clone)]
pub struct Credentials {
    identity: NodeIdentity,
    root: Bytes,
    /// Where they are kept, if they are.
    pub(crate) dir: Option<PathBuf>,
    shared: Arc<Shared>,
}

struct Shared {
    current: RwLock<Current>,
    /// Holds a permit once a namenode has dismissed a connection.
    doubted: Notify,
    /// The nodes that are locked out.
    removed: watch::Sender<Vec<u64>>,
}

struct Current {
    stored: Stored,
    identity: NodeIdentity,
    validity: Validity,
    for_tls: Arc<CertifiedKey>,
}

impl Current {
    fn new(stored: Stored) -> Result<Self> {
        let bad = || Error::corrupt("", "not a node's certificate");
        let [own, _root] = &stored.chain[..] else { return Err(bad()) };
        let identity = NodeIdentity::of(&own[..].into()).ok_or_else(bad)?;
        let validity = Validity::of(&own[..].into());
        let for_tls = tls::certified_key(&stored.chain, &stored.key).map_err(|_| bad())?.into();
        Ok(Self { stored, identity, validity, for_tls })
    }
}

impl Credentials {
    /// Those of a new node.
    pub(crate) fn first(chain: Vec<Bytes>, key: Bytes) -> Result<Self> {
        Self::new(Stored { chain, key, seed: Bytes::copy_from_slice(&random_bytes::<32>()) })
    }

    fn new(stored: Stored) -> Result<Self> {
        let current = Current::new(stored)?;
        let (identity, root) = (current.identity, current.stored.chain[1].clone());
        let shared = Shared {
            current: current.into(),
            doubted: Notify::new(),
            removed: watch::Sender::default(),
        };
        Ok(Self { identity, root, dir: None, shared: shared.into() })
    }

    fn kept_in(self, dir: &Path) -> Self {
        Self { dir: Some(dir.into()), ..self }
    }

    pub(crate) fn namenodes_file(&self) -> Option<PathBuf> {
        self.dir.as_ref().map(|dir| dir.join(NAMENODES_FILE))
    }

    /// Reads them from a node's directory, if it has them.
    pub fn load(dir: &Path) -> Result<Option<Self>> {
        let path = dir.join(FILE);
        let decode = |body: Vec<u8>| {
            let stored = Stored::decode(&body[..])?;
            Self::new(stored).map(|own| own.kept_in(dir))
        };
        FORMAT.load(&path)?.map(decode).transpose().about(path.display())
    }

    pub fn store(&self, dir: &Path) -> Result<()> {
        let body = self.shared.current.read().stored.encode_to_vec();
        FORMAT.store(&dir.join(FILE), &body)
    }

    /// The credentials in `dir`; the first time, those that a namenode gives for `secret`.
    /// It waits up to `patience` for a namenode to come up.
    pub async fn load_or_join(
        dir: &Path,
        role: Role,
        namenodes: &[String],
        secret: Option<&JoinSecret>,
        patience: Duration,
    ) -> Result<Self> {
        let refuse = |cause: &str| Err(Error::invalid(dir.display(), cause));
        match (Self::load(dir)?, secret) {
            (Some(own), _) if own.identity.role != role => {
                refuse(&format!("this is the directory of {}; choose another", own.identity))
            }
            (Some(own), Some(secret)) if own.fingerprint() != secret.fingerprint => refuse(
                "this directory belongs to another cluster than the join secret; choose another",
            ),
            (Some(own), _) => Ok(own),
            (None, None) => refuse("a new node needs the join secret that `dfs init` printed"),
            (None, Some(secret)) => {
                let link =
                    NamenodeLink::new(namenodes, &Trust::client(secret.fingerprint), patience)?
                        .patient();
                let key = authority::new_key()?;
                let public_key = Bytes::copy_from_slice(key.public_key_raw());
                let join =
                    wire::Join { secret: secret.secret.clone(), role: role.into(), public_key };
                let own = Self::first(link.call(join).await?.chain, key.serialize_der().into())?;
                own.store(dir)?;
                link.remember_in(&dir.join(NAMENODES_FILE));
                Ok(own.kept_in(dir))
            }
        }
    }

    pub fn identity(&self) -> NodeIdentity {
        self.identity
    }

    pub fn fingerprint(&self) -> Fingerprint {
        Fingerprint::of(self.root())
    }

    pub(crate) fn root(&self) -> &[u8] {
        &self.root
    }

    pub fn validity(&self) -> Validity {
        self.shared.current.read().validity
    }

    pub(crate) fn for_tls(&self) -> Arc<CertifiedKey> {
        self.shared.current.read().for_tls.clone()
    }

    /// Goes on with a new certificate and its key.
    pub(crate) fn replace(&self, chain: Vec<Bytes>, key: Bytes) -> Result<()> {
        let mut current = self.shared.current.write();
        let next = Current::new(Stored { chain, key, seed: current.stored.seed.clone() })?;
        if next.identity != self.identity || next.stored.chain[1] != self.root {
            return Err(Error::corrupt(self.identity, "it was given another node's certificate"));
        }
        tracing::info!(node = %self.identity, "the certificate has been renewed");
        *current = next;
        Ok(())
    }

    /// Has the node check in now.
    pub(crate) fn doubt(&self) {
        self.shared.doubted.notify_one();
    }

    pub(crate) async fn until_doubted(&self) {
        self.shared.doubted.notified().await;
    }

    /// Ends this node's QUIC connections with these nodes, both ways, and has no more.
    pub fn lock_out(&self, removed: Vec<u64>) {
        self.shared.removed.send_replace(removed);
    }

    pub(crate) fn is_locked_out(&self, node: NodeId) -> bool {
        self.shared.removed.borrow().contains(&node.0)
    }

    pub(crate) async fn until_locked_out(&self, node: NodeId) {
        self.shared.removed.subscribe().wait_for(|removed| removed.contains(&node.0)).await.ok();
    }

    /// A secret for `purpose` that is the same after a restart.
    pub(crate) fn derive_key(&self, purpose: &str) -> [u8; 32] {
        blake3::derive_key(purpose, &self.shared.current.read().stored.seed)
    }
}

/// What a new node is given. The fingerprint lets it trust the namenode before it shows the secret.
#[derive(Clone, PartialEq, Eq)]
pub struct JoinSecret {
    pub fingerprint: Fingerprint,
    pub secret: String,
}

impl fmt::Display for JoinSecret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.fingerprint, self.secret)
    }
}

impl FromStr for JoinSecret {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let parse = || {
            let (fingerprint, secret) =
                text.trim_start_matches('\u{feff}').trim().split_once('.')?;
            Some(Self { fingerprint: fingerprint.parse().ok()?, secret: secret.into() })
        };
        parse().ok_or_else(|| {
            Error::invalid("join secret", "expected the text that `dfs init` printed")
        })
    }
}
