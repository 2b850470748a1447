//! The port for Prometheus and for probes. It asks for no token, so it listens on loopback unless
//! it is told otherwise, changes nothing, and names no file, job or user.

use std::collections::{BTreeSet, VecDeque};
use std::convert::Infallible;
use std::net::SocketAddr;
use std::time::Duration;

use bytes::Bytes;
use dfs_protocol::{Context, ErrorKind, Result, Settings, settings};
use dfs_transport::{Spell, listen_error};
use http::header::{ALLOW, CONTENT_TYPE, HOST};
use http::request::Parts;
use http::{HeaderValue, Method, Request, Response, StatusCode};
use http_body_util::Full;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};
use tokio_util::task::AbortOnDropHandle;

use crate::{Kind, Monitor};

/// A further connection replaces the oldest, so that idle ones keep nobody out.
const CONNECTIONS: usize = 32;
/// For a connection's one request and its reply.
const TIME_LIMIT: Duration = Duration::from_secs(30);
const BUFFER_BYTES: usize = 16 << 10;
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
const TEXT: &str = "text/plain; charset=utf-8";

/// Serves until it is dropped.
pub struct Endpoint {
    pub address: SocketAddr,
    _serving: AbortOnDropHandle<()>,
}

impl Monitor {
    /// Listens where `settings` say, if anywhere. Where they name no port, it takes `usual_port`,
    /// or any if another node of this host has that one.
    pub async fn listen(&self, settings: &Settings, usual_port: u16) -> Result<Option<Endpoint>> {
        let Some((host, port)) = settings.get(&settings::METRICS_ADDRESS) else { return Ok(None) };
        let bind = async |port| {
            let address = SocketAddr::new(host, port);
            TcpListener::bind(address).await.map_err(|error| listen_error(address, error))
        };
        let listener = match bind(port.unwrap_or(usual_port)).await {
            Err(error) if error.kind() == ErrorKind::Busy && port.is_none() => bind(0).await,
            outcome => outcome,
        };
        let listener = listener.about(settings::METRICS_ADDRESS.key)?;
        let address = listener.local_addr()?;
        self.0.address.get_or_init(|| address);
        tracing::info!(%address, "serving metrics");
        let _serving = AbortOnDropHandle::new(tokio::spawn(self.clone().accept(listener)));
        Ok(Some(Endpoint { address, _serving }))
    }
}

/// The answer to `/readyz`, for these parts.
pub fn readiness(monitor: &Monitor, kinds: &[Kind]) -> (StatusCode, String) {
    let line = |kind: &Kind| Some(format!("{}: {}\n", kind.name(), monitor.obstacle(*kind)?));
    let obstacles: String = kinds.iter().filter_map(line).collect();
    match obstacles.is_empty() {
        _ if kinds.is_empty() => (StatusCode::SERVICE_UNAVAILABLE, "starting\n".into()),
        true => (StatusCode::OK, "ready\n".into()),
        false => (StatusCode::SERVICE_UNAVAILABLE, obstacles),
    }
}

impl Monitor {
    async fn accept(self, listener: TcpListener) {
        let refusing = Spell::of_accepting();
        let mut open = VecDeque::<AbortOnDropHandle<()>>::new();
        loop {
            let accepted = listener.accept().await;
            refusing.note(&accepted);
            let Ok((socket, _)) = accepted else {
                tokio::time::sleep(ACCEPT_PAUSE).await;
                continue;
            };
            open.retain(|task| !task.is_finished());
            if open.len() >= CONNECTIONS {
                open.pop_front();
            }
            let this = self.clone();
            let serving = async move { this.serve(socket).await };
            open.push_back(AbortOnDropHandle::new(tokio::spawn(serving)));
        }
    }

    async fn serve(&self, socket: TcpStream) {
        let Ok(local) = socket.local_addr() else { return };
        let service = service_fn(move |request: Request<_>| async move {
            let (head, _) = request.into_parts();
            let (status, kind, text) = self.answer(&head, local).await.unwrap_or_else(|error| {
                (StatusCode::INTERNAL_SERVER_ERROR, TEXT, format!("{error}\n"))
            });
            let mut reply = Response::new(Full::new(Bytes::from(text)));
            *reply.status_mut() = status;
            reply.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(kind));
            reply.headers_mut().insert(ALLOW, HeaderValue::from_static("GET, HEAD"));
            Ok::<_, Infallible>(reply)
        });
        let mut protocol = http1::Builder::new();
        protocol.keep_alive(false).max_buf_size(BUFFER_BYTES);
        let serving = protocol.serve_connection(TokioIo::new(socket), service);
        tokio::time::timeout(TIME_LIMIT, serving).await.ok();
    }

    async fn answer(
        &self,
        head: &Parts,
        local: SocketAddr,
    ) -> Result<(StatusCode, &'static str, String)> {
        if !matches!(head.method, Method::GET | Method::HEAD) {
            return Ok((StatusCode::METHOD_NOT_ALLOWED, TEXT, "use GET\n".into()));
        }
        Ok(match head.uri.path() {
            "/healthz" => (StatusCode::OK, TEXT, "ok\n".into()),
            "/readyz" => {
                let (status, text) = readiness(self, &self.kinds());
                (status, TEXT, text)
            }
            "/metrics" => (StatusCode::OK, crate::CONTENT_TYPE, self.scrape().await?),
            "/targets" => {
                let dialled = head.headers.get(HOST).and_then(|host| host.to_str().ok());
                let own = dialled.map_or_else(|| local.to_string(), Into::into);
                (StatusCode::OK, "application/json", self.targets(own).await?)
            }
            _ => (StatusCode::NOT_FOUND, TEXT, "try /metrics, /healthz or /readyz\n".into()),
        })
    }

    /// For Prometheus's `http_sd_configs`: this process, and the other nodes that it knows.
    async fn targets(&self, own: String) -> Result<String> {
        let (_turn, parts) = (self.0.turn.lock().await, self.parts());
        let list = move || parts.iter().flat_map(|(_, part)| part.targets()).collect();
        let mut targets: BTreeSet<_> =
            tokio::task::spawn_blocking(list).await.map_err(std::io::Error::other)?;
        targets.insert(own);
        Ok(format!("{}\n", serde_json::json!([{ "targets": targets }])))
    }
}
