//! The serving end.

use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use dfs_protocol::wire::rpc_server::{Rpc, RpcServer};
use dfs_protocol::wire::{Answer, Call, Role};
use dfs_protocol::{Error, ErrorKind, Result, Version, limits};
use futures_util::Stream;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, watch};
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use tonic::{Request, Response, Status, Streaming};

use super::metered::Metered;
use super::one_task::{OneTask, Spawner};
use crate::gate::{Gate, Origin, Pass};
use crate::{Credentials, NodeIdentity, Spell, Validity, refusals, tls};

const PING_AFTER: Duration = Duration::from_secs(60);
/// A connection's calls are not read while this many are unanswered, or their answers unsent.
const CALLS_IN_FLIGHT: usize = 256;
/// An unsent answer counts as one more call for each so many bytes.
const ANSWER_BYTES: usize = 16 << 10;
/// What a stranger is charged for a call besides its bytes, since its answer may be held.
const CALL_BYTES: usize = 512;

/// The other end of a connection.
#[derive(Clone, Copy, Debug)]
pub struct Peer {
    pub address: SocketAddr,
    /// Present if it showed a certificate of this cluster.
    pub node: Option<NodeIdentity>,
    /// Of that certificate.
    pub validity: Validity,
    pub version: Version,
}

/// Until it ends, no more of a connection's calls are read.
pub type Pause = futures_util::future::BoxFuture<'static, ()>;

/// Serves calls.
pub trait Handler: Send + Sync + 'static {
    /// Runs on the connection's task, so that a quick answer costs no hand-off. Slow work takes
    /// `responder` elsewhere.
    fn handle(self: &Arc<Self>, peer: Peer, body: Bytes, responder: Responder) -> Option<Pause>;

    /// What each connection is told unasked, at its start and at every change, unless it is empty.
    fn notices(&self) -> watch::Receiver<Bytes>;
}

/// Counts the calls of one kind.
pub trait Observer: Send + Sync {
    fn answered(&self, took: Duration, failure: Option<ErrorKind>);
}

/// Answers one call, from any thread. If dropped, it answers with a failure.
pub struct Responder {
    id: u64,
    slot: Option<OwnedSemaphorePermit>,
    answers: mpsc::UnboundedSender<(Answer, OwnedSemaphorePermit)>,
    pass: Arc<Pass>,
    held: Option<OwnedSemaphorePermit>,
    observer: Option<(Arc<dyn Observer>, Instant)>,
}

impl Responder {
    /// Has `observer` told of the answer, and of the time from now until then.
    pub fn report_to(&mut self, observer: Arc<dyn Observer>) {
        self.observer = Some((observer, Instant::now()));
    }

    /// Says that the call has shown who its sender is. A connection with no certificate and no
    /// such call is soon closed.
    pub fn vouch(&self) {
        self.pass.prove_client();
    }

    /// Keeps `permit` until the call is answered.
    pub fn hold(&mut self, permit: OwnedSemaphorePermit) {
        self.held = Some(permit);
    }

    /// Sends an encoded reply, or a failure.
    pub fn respond(mut self, outcome: Result<Bytes>) {
        self.send(outcome);
    }

    /// Ends the connection. Every call that waits on it fails with `cause`.
    pub fn dismiss(mut self, cause: Error) {
        self.id = super::NOTICE_ID;
        self.send(Err(cause));
    }

    fn send(&mut self, outcome: Result<Bytes>) {
        if let Some((observer, began)) = self.observer.take() {
            observer.answered(began.elapsed(), outcome.as_ref().err().map(Error::kind));
        }
        if let Some(mut slot) = self.slot.take() {
            let more = outcome.as_ref().map_or(0, Bytes::len) / ANSWER_BYTES;
            let more = more.min(slot.semaphore().available_permits()) as u32;
            if more > 0
                && let Ok(more) = slot.semaphore().clone().try_acquire_many_owned(more)
            {
                slot.merge(more);
            }
            self.answers.send((Answer::new(self.id, outcome), slot)).ok();
        }
    }
}

impl Drop for Responder {
    fn drop(&mut self) {
        if self.slot.is_some() {
            self.send(Err(Error::new(ErrorKind::NotLeader, "", "the namenode is stopping")));
        }
    }
}

/// Serves until the future is dropped, which closes every connection.
pub async fn serve<H: Handler>(
    listener: TcpListener,
    own: &Credentials,
    handler: Arc<H>,
) -> Result<()> {
    let acceptor = TlsAcceptor::from(Arc::new(tls::server_config(own, super::HTTP2)?));
    let (gate, mut connections) = (Gate::for_sockets(), JoinSet::new());
    let refusing = Spell::of_accepting();
    loop {
        tokio::select! {
            accepted = listener.accept() => match accepted {
                Ok((socket, address)) => {
                    refusing.end();
                    let pass = Arc::new(gate.admit(Origin::Host(address.ip())));
                    let socket = Metered { socket, pass: pass.clone() };
                    let serving = serve_connection(socket, address, acceptor.clone(), handler.clone());
                    connections.spawn(async move {
                        if let Some(Err(error)) = pass.unless_expelled(serving).await {
                            tracing::debug!(%address, %error, "connection ended");
                        }
                    });
                }
                Err(error) => {
                    // Out of descriptors, most likely: connections must end before another fits.
                    refusing.fail(error);
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            },
            Some(_) = connections.join_next() => {}
        }
    }
}

async fn serve_connection<H: Handler>(
    socket: Metered,
    address: SocketAddr,
    acceptor: TlsAcceptor,
    handler: Arc<H>,
) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
    socket.socket.set_nodelay(true)?;
    let pass = socket.pass.clone();
    let stream = acceptor.accept(socket).await.inspect_err(|error| {
        let distrust = rustls::Error::AlertReceived(rustls::AlertDescription::UnknownCA);
        if error.get_ref().and_then(|cause| cause.downcast_ref()) == Some(&distrust) {
            refusals::log_other_cluster(address.ip());
        }
    })?;
    let certificate = stream.get_ref().1.peer_certificates().and_then(<[_]>::first);
    let address = SocketAddr::new(address.ip().to_canonical(), address.port());
    let node = certificate.and_then(NodeIdentity::of);
    let validity = certificate.map(Validity::of).unwrap_or_default();
    let peer = tls::admit_version(stream.get_ref().1.server_name())
        .map(|version| Peer { address, node, validity, version })
        .inspect_err(|error| refusals::log_refusal(address.ip(), error));
    if node.is_some() {
        pass.prove_node();
    }
    // Namenodes pass on the largest of calls, along with others.
    let is_namenode = node.is_some_and(|node| node.role == Role::Namenode);
    let largest = limits::MESSAGE_BYTES * if is_namenode { 4 } else { 1 };
    let (task, spawner) = OneTask::new();
    let service = Service { peer, pass, handler, spawner: spawner.clone() };
    let service = RpcServer::new(service).max_decoding_message_size(largest);
    let connection = hyper::server::conn::http2::Builder::new(spawner)
        .timer(TokioTimer::new())
        .keep_alive_interval(PING_AFTER)
        .max_concurrent_streams(1)
        .max_frame_size(super::FRAME_BYTES)
        .initial_stream_window_size(super::WINDOW_BYTES)
        .initial_connection_window_size(super::WINDOW_BYTES)
        .auto_date_header(false)
        .serve_connection(TokioIo::new(stream), TowerToHyperService::new(service));
    Ok(task.run(connection).await?)
}

struct Notifier {
    notices: watch::Receiver<Bytes>,
    slots: Arc<Semaphore>,
    answers: mpsc::UnboundedSender<(Answer, OwnedSemaphorePermit)>,
}

impl Notifier {
    async fn tell(&mut self) {
        let notice = self.notices.borrow_and_update().clone();
        if !notice.is_empty()
            && let Ok(slot) = self.slots.clone().acquire_owned().await
        {
            self.answers.send((Answer::new(super::NOTICE_ID, Ok(notice)), slot)).ok();
        }
    }
}

struct Service<H> {
    /// Or why it is not served.
    peer: Result<Peer>,
    pass: Arc<Pass>,
    handler: Arc<H>,
    spawner: Spawner,
}

#[tonic::async_trait]
impl<H: Handler> Rpc for Service<H> {
    type CallsStream = Pin<Box<dyn Stream<Item = Result<Answer, Status>> + Send>>;

    async fn calls(
        &self,
        request: Request<Streaming<Call>>,
    ) -> Result<Response<Self::CallsStream>, Status> {
        let (answers, mut outgoing) = mpsc::unbounded_channel();
        let (mut calls, peer, handler) =
            (request.into_inner(), self.peer.clone(), self.handler.clone());
        let pass = self.pass.clone();
        self.spawner.spawn(async move {
            let slots = Arc::new(Semaphore::new(CALLS_IN_FLIGHT));
            let mut notifier = Notifier {
                notices: handler.notices(),
                slots: slots.clone(),
                answers: answers.clone(),
            };
            notifier.tell().await;
            // Dropped with this task, so that the answers end when the calls do.
            let mut notifying = JoinSet::new();
            notifying.spawn(async move {
                while notifier.notices.changed().await.is_ok() {
                    notifier.tell().await;
                }
            });
            while let Ok(Some(Call { id, body })) = calls.message().await {
                let slot = slots.clone().acquire_owned().await.ok();
                pass.charge(CALL_BYTES);
                let (answers, pass) = (answers.clone(), pass.clone());
                let responder = Responder { id, slot, answers, pass, held: None, observer: None };
                match &peer {
                    Ok(peer) => {
                        if let Some(pause) = handler.handle(*peer, body, responder) {
                            pause.await;
                        }
                    }
                    Err(refusal) => responder.dismiss(refusal.clone()),
                }
            }
        });
        let stream = futures_util::stream::poll_fn(move |context| {
            outgoing.poll_recv(context).map(|next| next.map(|(answer, _slot)| Ok(answer)))
        });
        let mut response = Response::<Self::CallsStream>::new(Box::pin(stream));
        if let Ok(version) = Version::own().to_string().parse() {
            response.metadata_mut().insert(super::VERSION_HEADER, version);
        }
        Ok(response)
    }
}
