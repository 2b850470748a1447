//! Accepts connections, within limits, and serves HTTP/1.1 on them.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use dfs_client::Client;
use dfs_protocol::{Error, Result, Settings, settings};
use http::header::{CACHE_CONTROL, X_CONTENT_TYPE_OPTIONS};
use http::{HeaderValue, Request};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::call::Call;
use crate::caller::Callers;
use crate::exception::{Class, Exception};
use crate::operations;
use crate::reply::Reply;
use crate::stall::StallLimit;

/// Room for two of the longest paths with every byte escaped, and a token.
const HEADER_BYTES: usize = 64 << 10;
/// Connections past the limit that are told so. Any more are just closed.
const REFUSALS: usize = 64;
const REFUSAL_LIMIT: Duration = Duration::from_secs(1);
/// For when descriptors run out.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
const STOP_GRACE: Duration = Duration::from_secs(5);

/// A running gateway.
pub struct Gateway(Arc<Shared>);

struct Shared {
    callers: Callers,
    idle_timeout: Duration,
    stopping: CancellationToken,
    tasks: TaskTracker,
}

impl Gateway {
    /// Refuses an address that would put tokens on a network in the clear, unless told to.
    pub fn check_address(address: SocketAddr, settings: &Settings) -> Result<()> {
        if address.ip().to_canonical().is_loopback() || settings.get(&settings::INSECURE_HTTP) {
            return Ok(());
        }
        let cause = format!(
            "tokens and data would cross the network unencrypted; listen on 127.0.0.1, or accept that with -D {}=true",
            settings::INSECURE_HTTP.key
        );
        Err(Error::invalid(address, cause))
    }

    /// Serves until [`stop`](Self::stop). `client` is from [`Client::for_node`], and its settings
    /// are the gateway's.
    pub fn start(listener: TcpListener, client: Client) -> Result<Self> {
        let settings = client.settings();
        Self::check_address(listener.local_addr()?, settings)?;
        let most_connections = settings.get(&settings::GATEWAY_CONNECTIONS);
        let shared = Arc::new(Shared {
            idle_timeout: settings.get(&settings::GATEWAY_IDLE_TIMEOUT),
            callers: Callers {
                trust_user_name: settings.get(&settings::TRUST_USER_NAME),
                gateway: client,
            },
            stopping: CancellationToken::new(),
            tasks: TaskTracker::new(),
        });
        let accepting = shared.clone().accept(listener, most_connections);
        shared.tasks.spawn(shared.stopping.clone().run_until_cancelled_owned(accepting));
        Ok(Self(shared))
    }

    /// Takes no more requests, and gives those under way a few seconds to end.
    pub async fn stop(self) {
        self.0.stopping.cancel();
        self.0.tasks.close();
        tokio::time::timeout(STOP_GRACE, self.0.tasks.wait()).await.ok();
        self.0.callers.gateway.close().await;
    }
}

impl Shared {
    async fn accept(self: Arc<Self>, listener: TcpListener, most_connections: usize) {
        let places = Arc::new(Semaphore::new(most_connections));
        let refusals = Arc::new(Semaphore::new(REFUSALS));
        loop {
            let stream = match listener.accept().await {
                Ok((stream, _)) => stream,
                Err(error) => {
                    tracing::warn!("cannot accept a connection: {error}");
                    tokio::time::sleep(ACCEPT_PAUSE).await;
                    continue;
                }
            };
            if let Ok(place) = places.clone().try_acquire_owned() {
                let this = self.clone();
                self.tasks.spawn(async move {
                    this.serve(stream).await;
                    drop(place);
                });
            } else if let Ok(place) = refusals.clone().try_acquire_owned() {
                self.tasks.spawn(async move {
                    refuse(stream, most_connections).await;
                    drop(place);
                });
            }
        }
    }

    /// A connection's own failures are the client's affair, and are not logged.
    async fn serve(&self, stream: TcpStream) {
        let Ok(local) = stream.set_nodelay(true).and_then(|()| stream.local_addr()) else { return };
        let service =
            service_fn(
                |request| async move { Ok::<_, Infallible>(self.answer(request, local).await) },
            );
        let stream = TokioIo::new(StallLimit::new(stream, self.idle_timeout));
        let mut connection = pin!(protocol(self.idle_timeout).serve_connection(stream, service));
        if self.stopping.run_until_cancelled(connection.as_mut()).await.is_none() {
            connection.as_mut().graceful_shutdown();
            connection.await.ok();
        }
    }

    async fn answer(&self, request: Request<Incoming>, local: SocketAddr) -> Reply {
        let (head, _) = request.into_parts();
        let outcome =
            async { operations::answer(Call::decode(&head, local, &self.callers)?).await };
        let mut reply = outcome.await.unwrap_or_else(Exception::into_reply);
        let headers = reply.headers_mut();
        // A stored file must never run as a page, nor be kept for another caller.
        headers.insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
        headers.insert(CACHE_CONTROL, HeaderValue::from_static("private, no-cache"));
        reply
    }
}

async fn refuse(stream: TcpStream, most_connections: usize) {
    let service = service_fn(|_| async move {
        let cause =
            format!("The gateway has its limit of {most_connections} connections; try again");
        Ok::<_, Infallible>(Class::RETRIABLE.because(cause).into_reply())
    });
    let stream = TokioIo::new(stream);
    protocol(REFUSAL_LIMIT).keep_alive(false).serve_connection(stream, service).await.ok();
}

fn protocol(header_timeout: Duration) -> http1::Builder {
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(header_timeout);
    // Some clients of Hadoop look headers up by their usual spelling.
    builder.max_header_size(HEADER_BYTES).title_case_headers(true);
    builder
}
