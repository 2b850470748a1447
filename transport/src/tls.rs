//! TLS 1.3 configurations for both TCP and QUIC.

use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use dfs_protocol::{Error, ErrorKind, Fingerprint, Result, Version};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{ResolvesClientCert, WebPkiServerVerifier};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::{ClientHello, ResolvesServerCert, WebPkiClientVerifier};
use rustls::sign::CertifiedKey;
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, ServerConfig, SignatureScheme};

use crate::Credentials;
use crate::provider::PROVIDER;
use crate::relay::Relay;
use crate::validity::Timeless;

/// Which cluster a process trusts, and the certificate that it shows, if it is a node.
#[derive(Clone)]
pub struct Trust {
    fingerprint: Fingerprint,
    pub(crate) credentials: Option<Credentials>,
    pub(crate) version: Version,
    pub(crate) namenodes_file: Option<PathBuf>,
    pub(crate) relay: Option<Arc<Relay>>,
}

impl Trust {
    pub fn client(fingerprint: Fingerprint) -> Self {
        Self {
            fingerprint,
            credentials: None,
            version: Version::own(),
            namenodes_file: None,
            relay: None,
        }
    }

    pub fn node(credentials: &Credentials) -> Self {
        Self {
            fingerprint: credentials.fingerprint(),
            credentials: Some(credentials.clone()),
            version: Version::own(),
            namenodes_file: credentials.namenodes_file(),
            relay: None,
        }
    }

    /// Where to keep the addresses that namenodes give of each other. A node has a file for that.
    #[must_use]
    pub fn with_namenodes_file(self, namenodes_file: Option<PathBuf>) -> Self {
        Self { namenodes_file, ..self }
    }

    /// Calls as another release would, to see how nodes take that.
    #[must_use]
    pub fn with_version(self, version: Version) -> Self {
        Self { version, ..self }
    }

    /// Sends everything through a gateway, whatever addresses the nodes have.
    #[must_use]
    pub fn through(self, relay: Relay) -> Self {
        Self { relay: Some(relay.into()), namenodes_file: None, ..self }
    }

    pub fn fingerprint(&self) -> Fingerprint {
        self.fingerprint
    }

    pub(crate) fn client_config(&self, protocol: &[u8]) -> Result<ClientConfig> {
        let builder = ClientConfig::builder_with_details(PROVIDER.clone(), Arc::new(Timeless))
            .with_protocol_versions(&[&rustls::version::TLS13])
            .map_err(failed)?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(PinnedRoot(self.fingerprint)));
        let mut config = match &self.credentials {
            Some(own) => builder.with_client_cert_resolver(Arc::new(Newest(own.clone()))),
            None => builder.with_no_client_auth(),
        };
        config.alpn_protocols = vec![protocol.into()];
        config.resumption = rustls::client::Resumption::disabled();
        Ok(config)
    }
}

/// Peers without a certificate are let in, and must show a token or a ticket with each request.
pub(crate) fn server_config(own: &Credentials, protocol: &[u8]) -> Result<ServerConfig> {
    let roots = roots(own.root().into()).map_err(failed)?;
    let clients = WebPkiClientVerifier::builder_with_provider(roots, PROVIDER.clone());
    let mut config = ServerConfig::builder_with_details(PROVIDER.clone(), Arc::new(Timeless))
        .with_protocol_versions(&[&rustls::version::TLS13])
        .map_err(failed)?
        .with_client_cert_verifier(clients.allow_unauthenticated().build().map_err(failed)?)
        .with_cert_resolver(Arc::new(Newest(own.clone())));
    config.alpn_protocols = vec![protocol.into()];
    config.send_tls13_tickets = 0;
    Ok(config)
}

/// What a caller of this version asks for, to reach the node that has `name` in its certificate.
pub(crate) fn name_to_dial(version: Version, name: &str) -> String {
    format!("{}.{name}", version.to_string().replace('.', "-"))
}

/// The version of a caller that asked for `dialled`, if this node can serve it.
pub(crate) fn admit_version(dialled: Option<&str>) -> Result<Version> {
    let label = dialled.and_then(|name| name.split('.').next()).unwrap_or_default();
    let version = label.replace('-', ".").parse().map_err(|_| {
        let cause =
            format!("the node runs dfs {}, and its caller gives no version", Version::own());
        Error::new(ErrorKind::Unsupported, "", cause)
    })?;
    Version::own().admit(version).map(|()| version)
}

pub(crate) fn certified_key(chain: &[Bytes], key: &[u8]) -> Result<CertifiedKey, rustls::Error> {
    let chain = chain.iter().map(|certificate| certificate.to_vec().into()).collect();
    CertifiedKey::from_der(chain, PrivateKeyDer::Pkcs8(key.to_vec().into()), &PROVIDER)
}

/// Shows whichever certificate the node has at the time of a handshake.
struct Newest(Credentials);

impl std::fmt::Debug for Newest {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "the certificate of {}", self.0.identity())
    }
}

impl ResolvesServerCert for Newest {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.0.for_tls())
    }
}

impl ResolvesClientCert for Newest {
    fn resolve(&self, _: &[&[u8]], _: &[SignatureScheme]) -> Option<Arc<CertifiedKey>> {
        Some(self.0.for_tls())
    }

    fn has_certs(&self) -> bool {
        true
    }
}

fn roots(root: CertificateDer<'_>) -> Result<Arc<RootCertStore>, rustls::Error> {
    let mut roots = RootCertStore::empty();
    roots.add(root)?;
    Ok(Arc::new(roots))
}

pub(crate) fn failed(error: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Other, "TLS", error)
}

/// Finds the root with the right fingerprint in the server's chain, and verifies as usual from it.
#[derive(Debug)]
struct PinnedRoot(Fingerprint);

impl ServerCertVerifier for PinnedRoot {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        rest: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let root = rest.iter().find(|certificate| Fingerprint::of(certificate) == self.0);
        let root = root.ok_or(rustls::CertificateError::UnknownIssuer)?;
        let dialled = name.to_str();
        let name = dialled.split_once('.').and_then(|(_version, name)| name.try_into().ok());
        let name = name.ok_or(rustls::CertificateError::NotValidForName)?;
        WebPkiServerVerifier::builder_with_provider(roots(root.clone())?, PROVIDER.clone())
            .build()
            .map_err(|error| rustls::Error::General(error.to_string()))?
            .verify_server_cert(own, &[], &name, ocsp, now)
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        Err(rustls::PeerIncompatible::Tls12NotOffered.into())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let algorithms = &PROVIDER.signature_verification_algorithms;
        rustls::crypto::verify_tls13_signature(message, certificate, signature, algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        vec![SignatureScheme::ED25519]
    }
}
