//! The cluster's certificate authority, and what its certificates say.

use std::fmt;

use bytes::Bytes;
use dfs_protocol::wire::Role;
use dfs_protocol::{Error, ErrorKind, Fingerprint, NodeId, Result, Settings, now_ms, settings};
use rcgen::{CertificateParams, DnType, IsCa, Issuer, KeyPair, PKCS_ED25519};
use rustls::pki_types::CertificateDer;

use crate::{Credentials, Validity};

/// The name that every namenode's certificate carries, since a client takes any of them.
pub(crate) const ANY_NAMENODE: &str = "namenode.dfs";

const REMOVED: &str = "it was removed from the cluster; to join as a new node, empty its directory";

/// Who a certificate belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NodeIdentity {
    pub role: Role,
    pub id: NodeId,
}

impl NodeIdentity {
    /// The name in the certificate. It is never resolved.
    pub(crate) fn server_name(self) -> String {
        format!("{}.{}.dfs", self.id, self.role.as_str_name().to_lowercase())
    }

    /// What a node that has been removed is told, and what is logged of it.
    pub fn removed(self) -> Error {
        Error::new(ErrorKind::PermissionDenied, self, REMOVED)
    }

    /// Whether `error` is, or passes on, what [`removed`](Self::removed) gives.
    pub fn is_removal(error: &Error) -> bool {
        error.cause().ends_with(REMOVED)
    }

    /// Reads a certificate that has been verified.
    pub(crate) fn of(certificate: &CertificateDer<'_>) -> Option<Self> {
        webpki::EndEntityCert::try_from(certificate).ok()?.valid_dns_names().find_map(|name| {
            let (id, role) = name.strip_suffix(".dfs")?.split_once('.')?;
            Some(Self {
                role: Role::from_str_name(&role.to_uppercase())?,
                id: NodeId(id.parse().ok()?),
            })
        })
    }
}

impl fmt::Display for NodeIdentity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.role.as_str_name().to_lowercase(), self.id)
    }
}

/// The root certificate and its key, both in DER. Namenodes keep them in their replicated state.
#[derive(Clone)]
pub struct Authority {
    pub certificate: Bytes,
    pub key: Bytes,
}

impl Authority {
    pub fn generate() -> Result<Self> {
        let key = new_key()?;
        let certificate = root_params().self_signed(&key).map_err(failed)?;
        Ok(Self { certificate: certificate.der().to_vec().into(), key: key.serialize_der().into() })
    }

    pub fn fingerprint(&self) -> Fingerprint {
        Fingerprint::of(&self.certificate)
    }

    /// The chain for a node that has this raw Ed25519 key: its certificate, then the root.
    pub fn issue(
        &self,
        node: NodeIdentity,
        public_key: &[u8],
        validity: Validity,
    ) -> Result<Vec<Bytes>> {
        if public_key.len() != aws_lc_rs::signature::ED25519_PUBLIC_KEY_LEN {
            return Err(Error::invalid(node, "its public key is not an Ed25519 key"));
        }
        let mut names = vec![node.server_name(), validity.name()];
        names.extend((node.role == Role::Namenode).then(|| ANY_NAMENODE.into()));
        let mut params = CertificateParams::new(names).map_err(failed)?;
        params.distinguished_name.push(DnType::CommonName, node.to_string());
        params.not_after = rcgen::date_time_ymd(1970, 1, 1) + validity.not_after();
        let issuer = Issuer::new(root_params(), KeyPair::try_from(&self.key[..]).map_err(failed)?);
        let certificate = params.signed_by(&RawKey(public_key), &issuer).map_err(failed)?;
        Ok(vec![certificate.der().to_vec().into(), self.certificate.clone()])
    }

    /// A new key and its certificate, for a node that does not need to join.
    pub fn credentials_for(&self, node: NodeIdentity) -> Result<Credentials> {
        let key = new_key()?;
        let validity =
            Validity::new(0, now_ms(), Settings::default().get(&settings::CERTIFICATE_LIFETIME));
        Credentials::first(
            self.issue(node, key.public_key_raw(), validity)?,
            key.serialize_der().into(),
        )
    }
}

pub(crate) fn new_key() -> Result<KeyPair> {
    KeyPair::generate_for(&PKCS_ED25519).map_err(failed)
}

fn root_params() -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, "dfs cluster");
    params.is_ca = IsCa::Ca(rcgen::BasicConstraints::Constrained(0));
    params
}

struct RawKey<'a>(&'a [u8]);

impl rcgen::PublicKeyData for RawKey<'_> {
    fn der_bytes(&self) -> &[u8] {
        self.0
    }

    fn algorithm(&self) -> &'static rcgen::SignatureAlgorithm {
        &PKCS_ED25519
    }
}

fn failed(error: rcgen::Error) -> Error {
    Error::new(ErrorKind::Other, "certificate", error)
}
