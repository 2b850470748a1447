//! The names that a gateway goes by, and the certificate that it shows for them.
//!
//! Unless it is given one, it signs its own with the cluster's HTTPS authority, whose key every
//! gateway gets from the namenode. So a client that trusts one certificate trusts all gateways,
//! whatever becomes of their names.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::net::{IpAddr, SocketAddr, ToSocketAddrs, UdpSocket};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use dfs_client::{Client, GatewayStatus};
use dfs_disk::Format;
use dfs_protocol::wire::GetHttpsAuthority;
use dfs_protocol::{Context, Error, ErrorKind, Fingerprint, Result, now_ms, settings};
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;
use serde::{Deserialize, Serialize};
use tokio_rustls::TlsAcceptor;

use super::GatewayOptions;
use super::renewing::Renewing;

const FILE: &str = "https";
const FORMAT: Format = Format { name: "https", version: 1 };
/// A certificate is good for this long before and after it is signed, so that clocks may be far
/// out. Apple's systems refuse one that spans more than 825 days.
const MARGIN: Duration = Duration::from_secs(365 * 24 * 3600);
const RENEW_AFTER_MS: u64 = 90 * 24 * 3600 * 1000;
/// What comes before the 32 bytes of a P-256 key in PKCS #8.
const P256_KEY_START: &[u8] = b"\x30\x41\x02\x01\x00\x30\x13\x06\x07\x2a\x86\x48\xce\x3d\x02\x01\
    \x06\x08\x2a\x86\x48\xce\x3d\x03\x01\x07\x04\x27\x30\x25\x02\x01\x01\x04\x20";

pub(super) struct Identity {
    pub status: GatewayStatus,
    pub tls: Option<TlsAcceptor>,
}

/// Keys and certificates are in PEM.
#[derive(Serialize, Deserialize)]
struct Generated {
    names: Vec<String>,
    signed_ms: u64,
    key: String,
    certificate: String,
    authority_key: String,
    authority: String,
}

impl Identity {
    pub async fn establish(address: SocketAddr, options: &GatewayOptions) -> Result<Self> {
        let GatewayOptions { dir, client, datanode, monitor, .. } = options;
        let settings = client.settings();
        let advertised = datanode.as_ref().map(|node| crate::host_of(&node.address));
        let outward = outward_address(address, client).map(|ip| ip.to_string());
        let host = match address.ip().is_unspecified() {
            true => advertised.or(outward.as_deref()).unwrap_or("localhost").to_owned(),
            false => address.ip().to_string(),
        };
        let mut names = names_of_this_host(address);
        names.extend([host.clone()].into_iter().chain(outward));
        names.extend(settings.get(&settings::GATEWAY_NAMES));
        let names: Vec<_> = names.into_iter().collect();

        let key_file = settings.get(&settings::HTTPS_KEY);
        let (tls, authority) = match settings.get(&settings::HTTPS_CERTIFICATE) {
            Some(file) => {
                let load = move || given(&file, key_file.as_ref().unwrap_or(&file));
                (Some(acceptor(Renewing::new(load)?)?), String::new())
            }
            None if key_file.is_some() => {
                let cause = format!("it needs {} too", settings::HTTPS_CERTIFICATE.key);
                return Err(Error::invalid(settings::HTTPS_KEY.key, cause));
            }
            None if settings.serves_https() => {
                let authority = Generated::establish(dir, &names, client).await?.authority;
                let (dir, names, cluster) = (dir.clone(), names.clone(), client.fingerprint());
                let load = move || {
                    let kept = Generated::load(&dir)?.ok_or_else(|| failed("its file is gone"))?;
                    let own = kept.renewed(&dir, &names, cluster)?;
                    certified(own.certificate.as_bytes(), own.key.as_bytes())
                };
                (Some(acceptor(Renewing::new(load)?)?), authority)
            }
            None => (None, String::new()),
        };
        let scheme = if tls.is_some() { "https" } else { "http" };
        let host = if host.contains(':') { format!("[{host}]") } else { host };
        let status = GatewayStatus {
            url: format!("{scheme}://{host}:{}", address.port()),
            datanode: datanode.as_ref().map_or(0, |node| node.id),
            trusts_user_name: settings.get(&settings::TRUST_USER_NAME),
            names,
            authority,
            version: dfs_protocol::Version::own().to_string(),
            metrics_address: monitor.address(),
            ..GatewayStatus::default()
        };
        Ok(Self { status, tls })
    }
}

/// Loopback's names, and for a gateway that listens beyond it, the host's name and its addresses.
fn names_of_this_host(listening: SocketAddr) -> BTreeSet<String> {
    let mut names = BTreeSet::from(["localhost", "127.0.0.1", "::1"].map(String::from));
    let name = rustix::system::uname().nodename().to_string_lossy().to_lowercase();
    if !listening.ip().is_loopback() {
        let addresses = (name.as_str(), 0).to_socket_addrs().into_iter().flatten();
        names.extend(addresses.map(|address| address.ip().to_string()));
    }
    names.extend(Some(name).filter(|name| !name.is_empty() && name.is_ascii()));
    names
}

/// The address from which this host reaches a namenode. Connecting a UDP socket sends nothing.
fn outward_address(listening: SocketAddr, client: &Client) -> Option<IpAddr> {
    let socket = UdpSocket::bind((listening.ip(), 0)).ok()?;
    socket.connect(client.namenode_addresses().first()?).ok()?;
    Some(socket.local_addr().ok()?.ip().to_canonical())
}

impl Generated {
    fn load(dir: &Path) -> Result<Option<Self>> {
        let path = dir.join(FILE);
        let decode = |body: Vec<u8>| serde_json::from_slice::<Self>(&body).map_err(failed);
        FORMAT.load(&path)?.map(decode).transpose().about(path.display())
    }

    fn store(self, dir: &Path) -> Result<Self> {
        FORMAT.store(&dir.join(FILE), &serde_json::to_vec(&self).map_err(failed)?).map(|()| self)
    }

    /// With a new certificate if it is due, or the names have changed.
    fn renewed(self, dir: &Path, names: &[String], cluster: Fingerprint) -> Result<Self> {
        if self.names == names && now_ms().abs_diff(self.signed_ms) < RENEW_AFTER_MS {
            return Ok(self);
        }
        let key = KeyPair::from_pem(&self.authority_key).map_err(failed)?;
        Self::new(names, key, Some(self.authority), cluster).map_err(failed)?.store(dir)
    }

    /// What `dir` holds; the first time, with the authority's key from a namenode.
    async fn establish(dir: &Path, names: &[String], client: &Client) -> Result<Self> {
        let own = match Self::load(dir)? {
            Some(kept) => kept,
            None => {
                let key = client.call(GetHttpsAuthority {}).await?.key;
                let key = KeyPair::try_from([P256_KEY_START, &key].concat()).map_err(failed)?;
                Self::new(names, key, None, client.fingerprint()).map_err(failed)?.store(dir)?
            }
        };
        dfs_disk::write_durably(
            &dir.join(settings::HTTPS_AUTHORITY_FILE),
            own.authority.as_bytes(),
        )?;
        Ok(own)
    }

    /// Each gateway signs its own copy of the authority's certificate. Any copy verifies all.
    fn new(
        names: &[String],
        authority_key: KeyPair,
        authority: Option<String>,
        cluster: Fingerprint,
    ) -> Result<Self, rcgen::Error> {
        let mut root = CertificateParams::default();
        let name = format!("dfs gateways {:.16}", cluster.to_string());
        root.distinguished_name.push(DnType::CommonName, name);
        root.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        root.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let authority = match authority {
            Some(kept) => kept,
            None => root.self_signed(&authority_key)?.pem(),
        };

        let (key, mut own) = (KeyPair::generate()?, CertificateParams::new(names)?);
        own.distinguished_name.push(DnType::CommonName, "dfs gateway");
        own.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        own.use_authority_key_identifier_extension = true;
        let signed_ms = now_ms();
        let (start, signed) = (rcgen::date_time_ymd(1970, 1, 1), Duration::from_millis(signed_ms));
        (own.not_before, own.not_after) =
            (start + signed.saturating_sub(MARGIN), start + signed + MARGIN);
        Ok(Self {
            names: names.to_vec(),
            signed_ms,
            certificate: own.signed_by(&key, &Issuer::new(root, &authority_key))?.pem(),
            key: key.serialize_pem(),
            authority_key: authority_key.serialize_pem(),
            authority,
        })
    }
}

fn given(certificate: &Path, key: &Path) -> Result<CertifiedKey> {
    let read = |path: &Path| {
        let bytes = std::fs::read(path).about(path.display())?;
        Ok::<_, Error>(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).to_vec())
    };
    certified(&read(certificate)?, &read(key)?).about(certificate.display())
}

fn certified(chain: &[u8], key: &[u8]) -> Result<CertifiedKey> {
    let chain = CertificateDer::pem_slice_iter(chain).collect::<Result<Vec<_>, _>>().ok();
    let chain = chain.filter(|chain| !chain.is_empty());
    let chain = chain.ok_or_else(|| Error::invalid("", "expected a certificate in PEM"))?;
    let key = PrivateKeyDer::from_pem_slice(key).map_err(|_| {
        let setting = settings::HTTPS_KEY.key;
        Error::invalid(
            "",
            format!("expected its key, in PEM with no password, here or in {setting}"),
        )
    })?;
    CertifiedKey::from_der(chain, key, &rustls::crypto::aws_lc_rs::default_provider())
        .map_err(|error| Error::invalid("", format!("it cannot be used with this key ({error})")))
}

fn acceptor(certificate: Renewing) -> Result<TlsAcceptor> {
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let mut config = ServerConfig::builder_with_provider(provider)
        .with_protocol_versions(&[&rustls::version::TLS13, &rustls::version::TLS12])
        .map_err(failed)?
        .with_no_client_auth()
        .with_cert_resolver(Arc::new(certificate));
    config.alpn_protocols = vec![b"http/1.1".into(), b"http/1.0".into()];
    Ok(Arc::new(config).into())
}

fn failed(cause: impl Display) -> Error {
    Error::new(ErrorKind::Other, "the gateway's certificate", cause)
}
