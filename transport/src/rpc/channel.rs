//! The calling end: one connection, with no retries.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use dfs_protocol::wire::rpc_client::RpcClient;
use dfs_protocol::wire::{Answer, Call};
use dfs_protocol::{Error, ErrorKind, NodeId, Result, Version, limits};
use futures_util::Stream;
use futures_util::future::BoxFuture;
use hyper::client::conn::http2::{Builder, SendRequest};
use hyper_util::rt::{TokioIo, TokioTimer};
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::{mpsc, oneshot};
use tokio_rustls::TlsConnector;

use super::one_task::{OneTask, Spawner};
use crate::authority::ANY_NAMENODE;
use crate::relay::Target;
use crate::{Credentials, NodeIdentity, Trust, tls};

const CONNECT_LIMIT: Duration = Duration::from_secs(5);
const PING_AFTER: Duration = Duration::from_secs(2);
const PING_LIMIT: Duration = Duration::from_secs(8);

/// Opens channels to the namenodes of one cluster.
#[derive(Clone)]
pub struct Connector {
    tls: TlsConnector,
    trust: Trust,
    heed: Heed,
}

/// Takes what a namenode says unasked.
type Heed = Arc<dyn Fn(Bytes) + Send + Sync>;

impl Connector {
    pub fn new(trust: &Trust) -> Result<Self> {
        let tls = Arc::new(trust.client_config(super::HTTP2)?).into();
        Ok(Self { tls, trust: trust.clone(), heed: Arc::new(drop) })
    }

    /// Shows `heed` each notice, before any answer that came after it.
    #[must_use]
    pub fn heeding(self, heed: impl Fn(Bytes) + Send + Sync + 'static) -> Self {
        Self { heed: Arc::new(heed), ..self }
    }

    pub async fn connect(&self, address: &str) -> Result<Channel> {
        let (task, spawner) = OneTask::new();
        let handshake: BoxFuture<'_, _> = match &self.trust.relay {
            Some(relay) => Box::pin(self.handshake(relay.open(Target::Leader).await?, spawner)),
            None => Box::pin(async {
                let socket = TcpStream::connect(address).await?;
                socket.set_nodelay(true)?;
                self.handshake(socket, spawner).await
            }),
        };
        let connecting = tokio::time::timeout(CONNECT_LIMIT, handshake);
        let (node, requests) =
            connecting.await.map_err(io::Error::from).flatten().map_err(|error| {
                match error.get_ref().and_then(|cause| cause.downcast_ref()) {
                    Some(rustls::Error::InvalidCertificate(_)) => {
                        let cause =
                            format!("this is not a namenode of the cluster with the given fingerprint ({:.12}...), but of another cluster", self.trust.fingerprint().to_string());
                        Error::new(ErrorKind::Unauthenticated, address, cause)
                    }
                    _ => Error::unavailable(address, Error::from(error)),
                }
            })?;
        Ok(Channel::start(address, node, requests, task, self.clone()))
    }

    async fn handshake(
        &self,
        socket: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
        spawner: Spawner,
    ) -> io::Result<(NodeId, SendRequest<tonic::body::Body>)> {
        let name = tls::name_to_dial(self.trust.version, ANY_NAMENODE);
        let stream = self.tls.connect(name.try_into().map_err(io::Error::other)?, socket).await?;
        let certificate = stream.get_ref().1.peer_certificates().and_then(<[_]>::first);
        let node = certificate.and_then(NodeIdentity::of).ok_or(io::ErrorKind::InvalidData)?;
        let (requests, connection) = Builder::new(spawner.clone())
            .timer(TokioTimer::new())
            .keep_alive_interval(PING_AFTER)
            .keep_alive_timeout(PING_LIMIT)
            .max_frame_size(super::FRAME_BYTES)
            .initial_stream_window_size(super::WINDOW_BYTES)
            .initial_connection_window_size(super::WINDOW_BYTES)
            .handshake(TokioIo::new(stream))
            .await
            .map_err(io::Error::other)?;
        spawner.spawn(connection);
        Ok((node.id, requests))
    }
}

/// A connection that many tasks call through at once. It closes when the last clone is dropped.
#[derive(Clone)]
pub struct Channel {
    address: Arc<str>,
    node: NodeId,
    calls: mpsc::UnboundedSender<Call>,
    /// `None` once the connection has ended.
    waiting: Arc<Mutex<Option<Waiting>>>,
    heard: Arc<Heard>,
}

/// What the namenode has said of the connection itself.
#[derive(Default)]
struct Heard {
    version: OnceLock<Version>,
    dismissal: OnceLock<Error>,
}

#[derive(Default)]
struct Waiting {
    last_id: u64,
    /// The last call that found others waiting, or 0.
    last_crowded_id: u64,
    callers: HashMap<u64, oneshot::Sender<Answer>>,
}

impl Waiting {
    fn add(&mut self, caller: oneshot::Sender<Answer>) -> u64 {
        self.last_id += 1;
        if self.callers.len() > 1 {
            self.last_crowded_id = self.last_id;
        }
        self.callers.insert(self.last_id, caller);
        self.last_id
    }

    /// Callers who were answered together come back one by one, so this looks a few calls back.
    fn is_crowded(&self) -> bool {
        self.last_crowded_id > self.last_id.saturating_sub(8)
    }
}

impl Channel {
    fn start(
        address: &str,
        node: NodeId,
        requests: SendRequest<tonic::body::Body>,
        task: OneTask,
        Connector { heed, trust, .. }: Connector,
    ) -> Self {
        let (calls, outgoing) = mpsc::unbounded_channel();
        let waiting = Arc::new(Mutex::new(Some(Waiting::default())));
        let heard = Arc::new(Heard::default());
        let channel = Self {
            address: address.into(),
            node,
            calls,
            waiting: waiting.clone(),
            heard: heard.clone(),
        };
        tokio::spawn(task.run(async move {
            let origin = http::Uri::from_static("https://namenode.dfs");
            let mut client = RpcClient::with_origin(Http2(requests), origin)
                .max_decoding_message_size(limits::MESSAGE_BYTES);
            if let Ok(mut answers) = client.calls(in_batches(outgoing, waiting.clone())).await {
                let version = answers.metadata().get(super::VERSION_HEADER);
                if let Some(version) = version.and_then(|text| text.to_str().ok()?.parse().ok()) {
                    heard.version.get_or_init(|| version);
                }
                while let Ok(Some(answer)) = answers.get_mut().message().await {
                    if answer.id == super::NOTICE_ID {
                        if let Some(failure) = answer.failure {
                            heard.dismissal.get_or_init(|| failure.into());
                            trust.credentials.iter().for_each(Credentials::doubt);
                            break;
                        }
                        heed(answer.value);
                        continue;
                    }
                    let caller = waiting
                        .lock()
                        .as_mut()
                        .and_then(|waiting| waiting.callers.remove(&answer.id));
                    if let Some(caller) = caller {
                        caller.send(answer).ok();
                    }
                }
            }
            waiting.lock().take();
        }));
        channel
    }

    pub fn address(&self) -> &str {
        &self.address
    }

    /// The namenode at the other end, by its certificate.
    pub fn node(&self) -> NodeId {
        self.node
    }

    /// The namenode's, once it has answered.
    pub fn version(&self) -> Option<Version> {
        self.heard.version.get().copied()
    }

    pub fn is_open(&self) -> bool {
        self.waiting.lock().is_some()
    }

    /// Stops using the connection, and fails the calls that wait on it.
    pub fn close(&self) {
        self.waiting.lock().take();
    }

    /// Fails only if the connection ends first. If cancelled, the call may still be served.
    pub async fn call(&self, body: Bytes) -> Result<Answer> {
        let (caller, answer) = oneshot::channel();
        let id = self.waiting.lock().as_mut().map(move |waiting| waiting.add(caller));
        if id.is_some_and(|id| self.calls.send(Call { id, body }).is_err()) {
            self.close();
        }
        answer.await.map_err(|_| match self.heard.dismissal.get() {
            Some(dismissal) => dismissal.clone().about(&self.address),
            None => Error::unavailable(&self.address, "the connection was lost"),
        })
    }
}

/// While there are several callers, the first call of a batch waits for the tasks that are ready to
/// run, so that theirs share its write.
fn in_batches(
    calls: mpsc::UnboundedReceiver<Call>,
    waiting: Arc<Mutex<Option<Waiting>>>,
) -> impl Stream<Item = Call> {
    futures_util::stream::unfold((calls, waiting), |(mut calls, waiting)| async move {
        let is_first = calls.is_empty();
        let call = calls.recv().await?;
        if is_first && waiting.lock().as_ref().is_some_and(Waiting::is_crowded) {
            tokio::task::yield_now().await;
        }
        Some((call, (calls, waiting)))
    })
}

/// Lets tonic use one hyper connection directly, without the task that its own channel adds.
struct Http2(SendRequest<tonic::body::Body>);

impl tonic::codegen::Service<http::Request<tonic::body::Body>> for Http2 {
    type Response = http::Response<hyper::body::Incoming>;
    type Error = hyper::Error;
    type Future = BoxFuture<'static, hyper::Result<Self::Response>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<hyper::Result<()>> {
        self.0.poll_ready(context)
    }

    fn call(&mut self, request: http::Request<tonic::body::Body>) -> Self::Future {
        Box::pin(self.0.send_request(request))
    }
}
