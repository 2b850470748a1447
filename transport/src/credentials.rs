//! A node's key and certificate: how it gets them, and where it keeps them.

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use bytes::Bytes;
use dfs_disk::Format;
use dfs_protocol::wire::{self, Role};
use dfs_protocol::{Context, Error, Fingerprint, Result};
use prost::Message;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::{NamenodeLink, NodeIdentity, Trust, authority};

const FILE: &str = "identity";
const NAMENODES_FILE: &str = "namenodes";
const FORMAT: Format = Format { name: "identity", version: 1 };

#[derive(Clone, Message)]
struct Stored {
    #[prost(bytes = "bytes", repeated, tag = "1")]
    chain: Vec<Bytes>,
    #[prost(bytes = "bytes", tag = "2")]
    key: Bytes,
}

/// What makes a process a node of one cluster.
#[derive(Clone)]
pub struct Credentials {
    stored: Stored,
    identity: NodeIdentity,
    /// Beside the file that they are kept in, if they are.
    pub(crate) namenodes_file: Option<PathBuf>,
}

impl Credentials {
    pub(crate) fn new(chain: Vec<Bytes>, key: Bytes) -> Result<Self> {
        let identity = match &chain[..] {
            [own, _root] => NodeIdentity::of(&own[..].into()),
            _ => None,
        };
        let identity = identity.ok_or_else(|| Error::corrupt("", "not a node's certificate"))?;
        Ok(Self { stored: Stored { chain, key }, identity, namenodes_file: None })
    }

    fn kept_in(self, dir: &Path) -> Self {
        Self { namenodes_file: Some(dir.join(NAMENODES_FILE)), ..self }
    }

    /// Reads them from a node's directory, if it has them.
    pub fn load(dir: &Path) -> Result<Option<Self>> {
        let path = dir.join(FILE);
        let decode = |body: Vec<u8>| {
            let stored = Stored::decode(&body[..])?;
            Self::new(stored.chain, stored.key).map(|own| own.kept_in(dir))
        };
        FORMAT.load(&path)?.map(decode).transpose().about(path.display())
    }

    pub fn store(&self, dir: &Path) -> Result<()> {
        FORMAT.store(&dir.join(FILE), &self.stored.encode_to_vec())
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
                let own = Self::new(link.call(join).await?.chain, key.serialize_der().into())?;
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
        &self.stored.chain[1]
    }

    pub(crate) fn chain(&self) -> Vec<CertificateDer<'static>> {
        self.stored.chain.iter().map(|certificate| certificate.to_vec().into()).collect()
    }

    pub(crate) fn key(&self) -> PrivateKeyDer<'static> {
        PrivateKeyDer::Pkcs8(self.stored.key.to_vec().into())
    }

    /// A secret for `purpose` that is the same after a restart.
    pub(crate) fn derive_key(&self, purpose: &str) -> [u8; 32] {
        blake3::derive_key(purpose, &self.stored.key)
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
