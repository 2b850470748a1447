//! Accepts connections, within limits, and serves HTTP/1.1 on them, with or without TLS.

mod connections;
mod identity;
mod neighbours;
mod renewing;
mod socket;
pub(crate) mod watched;

use std::convert::Infallible;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use dfs_client::Client;
use dfs_monitor::{Attached, Kind, Monitor};
use dfs_protocol::wire::NodeAddress;
use dfs_protocol::{Error, Result, Settings, settings};
use dfs_transport::Spell;
use futures_util::future::BoxFuture;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub(crate) use self::connections::{Connection, FEW_CONNECTIONS, Serving};
use self::connections::{Connections, Place};
use self::identity::Identity;
pub(crate) use self::neighbours::Neighbours;
use self::socket::Socket;
use self::watched::{Requests, Watched};
use crate::exception::Class;
use crate::routes::Routes;
use crate::site::Site;

/// Room for two of the longest paths with every byte escaped, and a token.
const HEADER_BYTES: usize = 64 << 10;
/// The most that is read at once: a whole packet of a block, which then needs no copy.
const BUFFER_BYTES: usize = 512 << 10;
/// rustls would read 4 KiB at a time.
const TLS_READ_BYTES: usize = 64 << 10;
/// Connections past the limit that are told so. Any more are just closed.
const REFUSALS: usize = 64;
const REFUSAL_LIMIT: Duration = Duration::from_secs(2);
/// For when descriptors run out.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
const HANDSHAKE_GRACE: Duration = Duration::from_millis(20);
const FIRST_REQUEST_GRACE: Duration = Duration::from_secs(2);

pub struct GatewayOptions {
    /// Where it keeps the certificate that it makes.
    pub dir: PathBuf,
    /// From [`Client::for_node`], with a gateway's credentials. Its settings are the gateway's.
    pub client: Client,
    /// The datanode whose process it runs in, if any.
    pub datanode: Option<NodeAddress>,
    pub monitor: Monitor,
    /// What it serves besides WebHDFS.
    pub site: Arc<dyn Site>,
}

/// A running gateway.
pub struct Gateway(Arc<Shared>, Attached);

struct Shared {
    routes: Routes,
    neighbours: Arc<Neighbours>,
    client: Client,
    tls: Option<TlsAcceptor>,
    idle_timeout: Duration,
    stopping: CancellationToken,
    /// Ends the tunnels. Their clients reconnect by themselves, so a stop does not wait for them.
    stopped: CancellationToken,
    tasks: TaskTracker,
}

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<S: AsyncRead + AsyncWrite + Send + Unpin> Stream for S {}

impl Gateway {
    /// Refuses an address that would put tokens on a network in the clear, unless told to.
    pub fn check_address(address: SocketAddr, settings: &Settings) -> Result<()> {
        let is_safe = address.ip().to_canonical().is_loopback() || settings.serves_https();
        if is_safe || settings.get(&settings::INSECURE_HTTP) {
            return Ok(());
        }
        let cause = format!(
            "tokens and data would cross the network unencrypted; serve HTTPS with -D {}=HTTPS_ONLY, listen on 127.0.0.1, or accept that with -D {}=true",
            settings::HTTPS.key,
            settings::INSECURE_HTTP.key
        );
        Err(Error::invalid(address, cause))
    }

    /// Serves until [`stop`](Self::stop).
    pub fn start(
        listener: TcpListener,
        options: GatewayOptions,
    ) -> BoxFuture<'static, Result<Self>> {
        Box::pin(async move {
            let (address, settings) = (listener.local_addr()?, options.client.settings());
            Self::check_address(address, settings)?;
            let Identity { status, tls } = Identity::establish(address, &options).await?;
            let neighbours =
                Arc::new(Neighbours::new(options.client.clone(), status, &options.monitor));
            let connections = Connections::new(settings.get(&settings::GATEWAY_CONNECTIONS));
            let watched = Arc::new(Watched {
                requests: Requests::new().into(),
                connections: connections.clone(),
                neighbours: neighbours.clone(),
                client: options.client.clone(),
            });
            let shared = Arc::new(Shared {
                routes: Routes::new(&options, neighbours.clone(), watched.requests.clone()),
                idle_timeout: settings.get(&settings::GATEWAY_IDLE_TIMEOUT),
                neighbours: neighbours.clone(),
                client: options.client,
                tls,
                stopping: CancellationToken::new(),
                stopped: CancellationToken::new(),
                tasks: TaskTracker::new(),
            });
            neighbours.announce().await;
            let announcing = async move { neighbours.keep_announcing().await };
            shared.tasks.spawn(shared.stopping.clone().run_until_cancelled_owned(announcing));
            shared.tasks.spawn(shared.clone().accept(listener, connections));
            Ok(Self(shared, options.monitor.attach(Kind::Gateway, watched)))
        })
    }

    /// `http://HOST:PORT` or `https://HOST:PORT`.
    pub fn url(&self) -> &str {
        self.0.neighbours.own_url()
    }

    /// Takes no more requests, and gives those under way a few seconds to end.
    pub fn stop(self) -> BoxFuture<'static, ()> {
        Box::pin(async move {
            drop(self.1);
            self.0.stopping.cancel();
            self.0.tasks.close();
            let grace = self.0.client.settings().get(&settings::GATEWAY_STOP_GRACE);
            let ending = tokio::time::timeout(grace, self.0.tasks.wait());
            let ((), _) = tokio::join!(self.0.neighbours.withdraw(), ending);
            self.0.stopped.cancel();
            self.0.client.close().await;
        })
    }
}

impl Shared {
    async fn accept(self: Arc<Self>, listener: TcpListener, connections: Arc<Connections>) {
        let refusals = Arc::new(Semaphore::new(REFUSALS));
        let refusing = Spell::of_accepting();
        // Closing the listener resets the connections in its queue, so that must first run dry.
        let mut closing = pin!(async {
            self.stopping.cancelled().await;
            socket::ignore_newcomers(&listener).ok();
            tokio::time::sleep(HANDSHAKE_GRACE).await;
        });
        loop {
            let accepted = tokio::select! {
                biased;
                accepted = listener.accept() => accepted,
                () = &mut closing => return,
            };
            refusing.note(&accepted);
            let Ok((stream, peer)) = accepted else {
                connections.make_room();
                tokio::time::sleep(ACCEPT_PAUSE).await;
                continue;
            };
            let (Ok(local), this) = (socket::prepare(&stream), self.clone()) else { continue };
            if let Some(place) = connections.admit(local, peer.ip(), self.tls.is_some()) {
                self.tasks.spawn(async move {
                    place.evicted().run_until_cancelled(this.serve(stream, &place)).await;
                    this.carry_if_upgraded(place);
                });
            } else if let Ok(place) = refusals.clone().try_acquire_owned() {
                let limit = connections.limit();
                self.tasks.spawn(async move {
                    tokio::time::timeout(REFUSAL_LIMIT, this.refuse(stream, limit)).await.ok();
                    drop(place);
                });
            }
        }
    }

    /// A connection's own failures are the client's affair, and are not logged.
    async fn serve(&self, stream: TcpStream, connection: &Arc<Connection>) {
        let socket = Socket::new(stream, connection.clone(), self.idle_timeout);
        let has_asked = &CancellationToken::new();
        // A client that has only just connected would take a closed connection for a failure.
        let mut closing = pin!(async {
            self.stopping.cancelled().await;
            tokio::time::timeout(FIRST_REQUEST_GRACE, has_asked.cancelled()).await.ok();
        });
        let stream = tokio::select! {
            stream = self.secure(socket) => stream,
            () = &mut closing => None,
        };
        if let Some(stream) = stream {
            self.answer_requests(stream, connection, has_asked, closing).await;
        }
    }

    /// Generic and boxed, since the compiler cannot prove an upgradable `dyn Stream` to be `Send`.
    fn answer_requests<'a>(
        &'a self,
        stream: TokioIo<impl Stream + 'static>,
        connection: &'a Arc<Connection>,
        has_asked: &'a CancellationToken,
        closing: impl Future<Output = ()> + Send + 'a,
    ) -> BoxFuture<'a, ()> {
        Box::pin(async move {
            let service = service_fn(|request| async move {
                has_asked.cancel();
                let serving = connection.begin_request();
                let reply = self.routes.answer(request, connection).await;
                Ok::<_, Infallible>(reply.map(|body| body.holding(serving)))
            });
            let mut serving =
                pin!(self.protocol().serve_connection(stream, service).with_upgrades());
            tokio::select! {
                _ = serving.as_mut() => return,
                () = closing => serving.as_mut().graceful_shutdown(),
            }
            serving.await.ok();
        })
    }

    fn carry_if_upgraded(&self, place: Place) {
        let Some(tunnel) = place.tunnel.lock().take() else { return };
        let (at_work, stopped) = (place.begin_request(), self.stopped.clone());
        tokio::spawn(async move {
            stopped.run_until_cancelled(tunnel).await;
            drop((at_work, place));
        });
    }

    async fn refuse(&self, stream: TcpStream, limit: usize) {
        let Some(stream) = self.secure(stream).await else { return };
        let service = service_fn(|_| async move {
            let cause = format!("The gateway has its limit of {limit} connections; try again");
            Ok::<_, Infallible>(Class::RETRIABLE.because(cause).into_reply())
        });
        self.protocol().keep_alive(false).serve_connection(stream, service).await.ok();
    }

    async fn secure(&self, stream: impl Stream + 'static) -> Option<TokioIo<Box<dyn Stream>>> {
        let stream: Box<dyn Stream> = Box::new(stream);
        let Some(tls) = &self.tls else { return Some(TokioIo::new(stream)) };
        let handshake = tls.accept(BufReader::with_capacity(TLS_READ_BYTES, stream));
        let stream = tokio::time::timeout(self.idle_timeout, Box::pin(handshake)).await;
        Some(TokioIo::new(Box::new(stream.ok()?.ok()?)))
    }

    fn protocol(&self) -> http1::Builder {
        let mut builder = http1::Builder::new();
        builder.timer(TokioTimer::new()).header_read_timeout(self.idle_timeout);
        builder.max_header_size(HEADER_BYTES).max_buf_size(BUFFER_BYTES);
        // Some clients of Hadoop look headers up by their usual spelling.
        builder.title_case_headers(true);
        builder
    }
}
