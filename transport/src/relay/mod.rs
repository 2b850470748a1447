//! Reaching a whole cluster through one gateway's HTTP port.
//!
//! The client asks the gateway to upgrade an HTTP connection into a tunnel: to the leading namenode,
//! for its TLS stream, or to a datanode, for its QUIC [datagrams]. Both are encrypted from end to
//! end, so the nodes make every check as they do for any client. The gateway's side is in
//! `dfs-webhdfs`.

pub mod datagrams;
mod url;

use std::fmt::{self, Display};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use dfs_protocol::{Error, ErrorKind, Fingerprint, NodeId, Result, Settings, settings};
use http::header::{AUTHORIZATION, CONNECTION, CONTENT_TYPE, HOST, UPGRADE};
use http::{Request, Response, StatusCode, request};
use http_body_util::{BodyExt, Empty, Limited};
use hyper::body::Incoming;
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;

pub use self::url::GatewayUrl;
use crate::web;

/// What the path of every request starts with.
pub const PREFIX: &str = "/relay/v1/";
/// The value of the `Upgrade` header.
pub const PROTOCOL: &str = "dfs-relay";
/// After the prefix: a GET that needs no token, and says which cluster this is.
pub const FINGERPRINT: &str = "fingerprint";
/// After the prefix: a POST that gives a token to `user.name`, if the gateway believes names.
pub const TOKEN: &str = "token";
/// The type of every reply that has a body: one line, which may be the cause of a refusal.
pub const TEXT: &str = "text/plain; charset=utf-8";

/// How long a gateway that does not answer may only be restarting. There is no other to turn to.
pub(crate) const RESTART_GRACE: Duration = Duration::from_secs(10);
pub(crate) const RETRY_PAUSE: Duration = Duration::from_millis(50);
const CONNECT_LIMIT: Duration = Duration::from_secs(5);
const REPLY_BYTES: usize = 16 << 10;

pub type Tunnel = TokioIo<Upgraded>;

/// Where a tunnel leads. It is never an address, so a caller can reach only the cluster's nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Leader,
    Datanode(NodeId),
}

impl Target {
    pub fn parse(text: &str) -> Option<Self> {
        match text.strip_prefix("datanode/") {
            Some(id) => Some(Self::Datanode(NodeId(id.parse().ok()?))),
            None => (text == "namenode").then_some(Self::Leader),
        }
    }
}

impl Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Leader => f.write_str("namenode"),
            Self::Datanode(id) => write!(f, "datanode/{}", id.0),
        }
    }
}

/// A gateway, before it is known which cluster it serves.
pub struct Gateway {
    url: GatewayUrl,
    tls: Option<TlsConnector>,
    /// Long enough for the gateway to wait for a leader.
    reply_limit: Duration,
}

/// A gateway, and what a client shows it to get a tunnel.
pub struct Relay {
    gateway: Gateway,
    cluster: Fingerprint,
    token: String,
}

impl Gateway {
    /// Refuses a URL that would put the token on a network in the clear, unless told to.
    pub fn new(url: GatewayUrl, settings: &Settings) -> Result<Self> {
        if !(url.is_secure() || url.is_loopback() || settings.get(&settings::INSECURE_HTTP)) {
            let cause = format!(
                "the token would cross the network unencrypted; use https://, or accept that with -D {}=true",
                settings::INSECURE_HTTP.key
            );
            return Err(Error::invalid(url, cause));
        }
        let tls = url.is_secure().then(|| web::client_config(true, settings)).transpose()?;
        Ok(Self {
            url,
            tls: tls.map(|config| Arc::new(config).into()),
            reply_limit: CONNECT_LIMIT + settings.get(&settings::RETRY_WINDOW),
        })
    }

    pub fn relay(self, cluster: Fingerprint, token: &str) -> Relay {
        Relay { gateway: self, cluster, token: token.into() }
    }

    /// The cluster that the gateway says it serves.
    pub async fn fingerprint(&self) -> Result<Fingerprint> {
        let text = self.fetch(Request::get(format!("{PREFIX}{FINGERPRINT}"))).await?;
        text.parse().map_err(|_| self.not_a_gateway())
    }

    /// A new token for `user`, from a gateway that believes names.
    pub async fn token_for(&self, user: &str) -> Result<String> {
        let user = percent_encoding::utf8_percent_encode(user, percent_encoding::NON_ALPHANUMERIC);
        self.fetch(Request::post(format!("{PREFIX}{TOKEN}?user.name={user}"))).await
    }

    async fn fetch(&self, request: request::Builder) -> Result<String> {
        self.line_of(self.send(request, StatusCode::OK).await?).await
    }

    async fn send(
        &self,
        request: request::Builder,
        expected: StatusCode,
    ) -> Result<Response<Incoming>> {
        let request = request.header(HOST, self.url.authority()).body(Empty::new());
        let request = request.map_err(|_| {
            Error::new(ErrorKind::Unauthenticated, "", "the token holds a control character")
        })?;
        let socket = self.within(CONNECT_LIMIT, TcpStream::connect(self.url.authority())).await?;
        socket.set_nodelay(true)?;
        let reply = match &self.tls {
            None => self.within(self.reply_limit, exchange(socket, request)).await?,
            Some(tls) => {
                let name = ServerName::try_from(self.url.host().to_owned());
                let name = name.map_err(|error| Error::invalid(&self.url, error))?;
                let stream = match timeout(CONNECT_LIMIT, tls.connect(name, socket)).await {
                    // Waiting will not mend a certificate.
                    Ok(Err(error)) if error.kind() == std::io::ErrorKind::InvalidData => {
                        let cause = web::root_cause(&error);
                        return Err(Error::new(ErrorKind::Unauthenticated, &self.url, cause));
                    }
                    outcome => outcome.map_err(Into::into).flatten(),
                };
                let stream = stream.map_err(|error| self.lost(&error))?;
                self.within(self.reply_limit, exchange(stream, request)).await?
            }
        };
        if reply.status() == expected { Ok(reply) } else { Err(self.refusal(reply).await) }
    }

    async fn refusal(&self, reply: Response<Incoming>) -> Error {
        let status = reply.status();
        let message = self.line_of(reply).await.ok();
        let kind = match status {
            StatusCode::UNAUTHORIZED => ErrorKind::Unauthenticated,
            // A proxy in front of a gateway that is down answers so too.
            _ if status.is_server_error() => ErrorKind::Unavailable,
            _ if status == StatusCode::NOT_FOUND || message.is_none() => {
                return self.not_a_gateway();
            }
            _ => ErrorKind::PermissionDenied,
        };
        let cause = message.unwrap_or_else(|| status.to_string());
        Error::new(kind, &self.url, cause)
    }

    async fn line_of(&self, reply: Response<Incoming>) -> Result<String> {
        let is_text = reply.headers().get(CONTENT_TYPE).is_some_and(|it| it == TEXT);
        let reading = Limited::new(reply.into_body(), REPLY_BYTES).collect();
        let body = timeout(CONNECT_LIMIT, reading).await.ok().and_then(Result::ok);
        let body = body.filter(|_| is_text).ok_or_else(|| self.not_a_gateway())?.to_bytes();
        Ok(String::from_utf8_lossy(&body).trim().replace(char::is_control, " "))
    }

    async fn within<T, E: std::error::Error>(
        &self,
        limit: Duration,
        step: impl Future<Output = Result<T, E>>,
    ) -> Result<T> {
        let outcome = timeout(limit, step).await.map_err(|error| self.lost(&error))?;
        outcome.map_err(|error| self.lost(&error))
    }

    fn lost(&self, error: &dyn std::error::Error) -> Error {
        Error::unavailable(&self.url, web::root_cause(error))
    }

    fn not_a_gateway(&self) -> Error {
        Error::new(
            ErrorKind::Unsupported,
            &self.url,
            "this is not a gateway of this version of dfs",
        )
    }
}

impl Relay {
    pub async fn open(&self, target: Target) -> Result<Tunnel> {
        let request = Request::get(format!("{PREFIX}{}/{target}", self.cluster))
            .header(AUTHORIZATION, format!("Bearer {}", self.token))
            .header(CONNECTION, "upgrade")
            .header(UPGRADE, PROTOCOL);
        let reply = self.gateway.send(request, StatusCode::SWITCHING_PROTOCOLS).await?;
        self.gateway.within(CONNECT_LIMIT, hyper::upgrade::on(reply)).await.map(TokioIo::new)
    }

    /// As [`open`](Self::open), but a restart of the gateway is waited out, so that it is not taken
    /// for a fault of the target.
    pub(crate) async fn open_patiently(&self, target: Target) -> Result<Tunnel> {
        let deadline = Instant::now() + RESTART_GRACE;
        loop {
            match self.open(target).await {
                Err(it) if it.kind() == ErrorKind::Unavailable && Instant::now() < deadline => {
                    tokio::time::sleep(RETRY_PAUSE).await;
                }
                outcome => return outcome,
            }
        }
    }
}

async fn exchange(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    request: Request<Empty<Bytes>>,
) -> hyper::Result<Response<Incoming>> {
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection.with_upgrades());
    sender.send_request(request).await
}
