//! Settings of the WebHDFS gateway.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use super::{Settings, parse};

section! {
    TRUST_USER_NAME: bool = "dfs.webhdfs.trust.user.name", "false", parse::flag, [],
        "Whether the gateway believes `user.name=` with no token, which lets any caller be any user.";
    HTTPS: bool = "dfs.http.policy", "HTTP_ONLY", is_https, [],
        "`HTTPS_ONLY` makes the gateway serve HTTPS, with a certificate that it makes unless it is given one.";
    HTTPS_CERTIFICATE: Option<PathBuf> = "dfs.webhdfs.https.certificate", "", file, [],
        "A PEM file with the gateway's certificate, then any intermediate ones. It turns HTTPS on.";
    HTTPS_KEY: Option<PathBuf> = "dfs.webhdfs.https.key", "", file, [],
        "A PEM file with that certificate's private key, if the key is not in the same file.";
    GATEWAY_NAMES: Vec<String> = "dfs.webhdfs.host.names", "", parse::list, [],
        "Further names and addresses, between commas, by which clients reach the gateway.";
    INSECURE_HTTP: bool = "dfs.webhdfs.insecure.http", "false", parse::flag, [],
        "Whether a gateway may listen, or a client log in to one, with plain HTTP beyond loopback, where tokens and data travel unencrypted.";
    DATANODE_GATEWAY: Option<SocketAddr> = "dfs.datanode.http.address", "", address, ["dfs.datanode.https.address"],
        "`HOST:PORT` for a gateway inside each datanode, which serves the readers on its host; port 0 is any.";
    GATEWAY_CONNECTIONS: usize = "dfs.webhdfs.max.connections", "4096", |text| parse::number(text, 1..=1_000_000), [],
        "How many connections the gateway serves at once; a further one replaces an idle one, or gets a 503.";
    GATEWAY_IDLE_TIMEOUT: Duration = "dfs.webhdfs.idle.timeout", "60s", parse::period, [],
        "How long the gateway waits for a request's headers, or for a client to take more of a reply.";
    UPLOAD_IDLE_TIMEOUT: Duration = "dfs.webhdfs.upload.idle.timeout", "24h", parse::period, [],
        "How long an upload may send nothing. Spark keeps one open for its event log.";
    DELEGATION_PERIOD: Duration = "dfs.namenode.delegation.token.renew-interval", "24h", parse::millis, [],
        "How long a delegation token lasts after it is made or renewed; a bare number is milliseconds.";
    DELEGATION_LIFETIME: Duration = "dfs.namenode.delegation.token.max-lifetime", "7d", parse::millis, [],
        "How long a delegation token lasts however often it is renewed; a bare number is milliseconds.";
    PROXY_HOSTS: Vec<Hosts> = "hadoop.proxyuser.NAME.hosts", "", hosts, [],
        "The hosts from which the user NAME may use `doas`: names, addresses, networks such as 10.0.0.0/8, or `*`.";
    PROXY_USERS: Vec<String> = "hadoop.proxyuser.NAME.users", "", parse::list, [],
        "The users that NAME may act as, between commas. `*` is all but superusers, who must be named.";
    PROXY_GROUPS: Vec<String> = "hadoop.proxyuser.NAME.groups", "", parse::list, [],
        "The groups, or `*`, whose members NAME may act as, superusers excepted.";
}

/// In the directory of a gateway that has made its own certificate, the one for clients to trust.
pub const HTTPS_AUTHORITY_FILE: &str = "authority.pem";

/// One item of [`PROXY_HOSTS`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Hosts {
    Any,
    /// An address, and how many of its leading bits count.
    Network(IpAddr, u32),
    Name(String),
}

impl Settings {
    /// Whether a gateway with these settings serves HTTPS.
    pub fn serves_https(&self) -> bool {
        self.get(&HTTPS) || self.get(&HTTPS_CERTIFICATE).is_some()
    }
}

fn is_https(text: &str) -> Result<bool, String> {
    match text.to_uppercase().as_str() {
        "HTTP_ONLY" => Ok(false),
        "HTTPS_ONLY" => Ok(true),
        _ => Err("expected HTTP_ONLY or HTTPS_ONLY; for both, run two gateways".into()),
    }
}

/// The nodes of a local cluster do not run where it was started, so a relative path would mislead.
fn file(text: &str) -> Result<Option<PathBuf>, String> {
    match text {
        "" => Ok(None),
        _ if text.starts_with('/') => Ok(Some(text.into())),
        _ => Err("expected an absolute path".into()),
    }
}

fn address(text: &str) -> Result<Option<SocketAddr>, String> {
    if text.is_empty() {
        return Ok(None);
    }
    let address = text.replace("localhost:", "127.0.0.1:").parse();
    address.map(Some).map_err(|_| "expected an IP address and a port, such as 0.0.0.0:9864".into())
}

fn hosts(text: &str) -> Result<Vec<Hosts>, String> {
    let parse = |item: String| {
        let (address, bits) = item.split_once('/').map_or((&*item, None), |(a, b)| (a, Some(b)));
        match (address.parse::<IpAddr>(), bits) {
            (Ok(address), _) => {
                let all = if address.is_ipv4() { 32 } else { 128 };
                Ok(Hosts::Network(address, bits.map_or(Ok(all), |it| parse::number(it, 0..=all))?))
            }
            (Err(_), Some(_)) => Err(format!("{item} is not a network such as 10.0.0.0/8")),
            (Err(_), None) if item == "*" => Ok(Hosts::Any),
            (Err(_), None) => Ok(Hosts::Name(item)),
        }
    };
    parse::list(text)?.into_iter().map(parse).collect()
}
