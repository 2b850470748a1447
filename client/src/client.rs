//! A connection to one cluster, and the identity that calls are made with.

use std::sync::Arc;

use bytes::Bytes;
use dfs_protocol::wire::{Answer, Request, request};
use dfs_protocol::{Error, ErrorKind, Fingerprint, Operation, Result, Settings, limits, settings};
use dfs_transport::quic::Dialer;
use dfs_transport::relay::{Gateway, GatewayUrl};
use dfs_transport::{Credentials, NamenodeLink, Trust};
use futures_util::TryFutureExt;
use futures_util::future::BoxFuture;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::Config;
use crate::read::Datanodes;
use crate::session::{Session, Sessions};

/// Bytes that all of a client's writers may hold until they are synced, beyond a packet each.
const WRITE_BUDGET_BYTES: usize = 64 << 20;
/// Bytes that all of a client's readers may fetch ahead, beyond a segment each.
const READ_BUDGET_BYTES: usize = 32 * limits::PACKET_BYTES;

/// A handle to a cluster. Clones are cheap, and share connections. It needs a tokio runtime.
#[derive(Clone)]
pub struct Client {
    pub(crate) shared: Arc<Shared>,
    /// The parts of a request that say who is calling.
    caller: Arc<Request>,
    pub(crate) defaults: Arc<Defaults>,
    /// If present, each call to a namenode waits for a permit.
    call_limit: Option<Arc<Semaphore>>,
}

pub(crate) struct Shared {
    link: Arc<NamenodeLink>,
    sessions: Sessions,
    pub datanodes: Datanodes,
    pub write_budget: Arc<Semaphore>,
    pub read_budget: Arc<Semaphore>,
}

/// The settings, with those that every call needs already parsed.
pub(crate) struct Defaults {
    settings: Settings,
    pub block_size: u64,
    pub replication: u32,
    pub umask: u32,
    pub short_circuit: bool,
    pub cached_write_bytes: u64,
    pub preferred_node: u64,
}

impl Defaults {
    fn new(settings: &Settings) -> Arc<Self> {
        Arc::new(Self {
            settings: settings.clone(),
            block_size: settings.get(&settings::BLOCK_SIZE),
            replication: settings.get(&settings::REPLICATION),
            umask: settings.get(&settings::UMASK),
            short_circuit: settings.get(&settings::SHORT_CIRCUIT),
            cached_write_bytes: settings.get(&settings::CACHED_WRITE_BYTES),
            preferred_node: settings.get(&settings::PREFERRED_NODE),
        })
    }
}

impl Client {
    /// A client that connects on its first call.
    pub fn new(config: &Config) -> Result<Self> {
        let mut trust =
            Trust::client(config.fingerprint).with_namenodes_file(config.namenodes_file.clone());
        if let Some(url) = GatewayUrl::among(&config.namenodes)? {
            let gateway = Gateway::new(url, &config.settings)?;
            trust = trust.through(gateway.relay(config.fingerprint, &config.token));
        }
        let link = NamenodeLink::new(
            &config.namenodes,
            &trust,
            config.settings.get(&settings::RETRY_WINDOW),
        )?;
        Ok(Self::on(link, &trust, &config.settings)?.with_token(&config.token))
    }

    /// As [`new`](Self::new), but fails now if the cluster is down or the token is refused.
    pub async fn connect(config: &Config) -> Result<Self> {
        let client = Self::new(config)?;
        client.whoami().await?;
        Ok(client)
    }

    /// A client for a datanode or a gateway, known by its certificate.
    pub fn for_node(namenodes: &[String], own: &Credentials, settings: &Settings) -> Result<Self> {
        let trust = Trust::node(own);
        let link = NamenodeLink::new(namenodes, &trust, settings.get(&settings::RETRY_WINDOW))?;
        Self::on(link.patient(), &trust, settings)
    }

    fn on(link: NamenodeLink, trust: &Trust, settings: &Settings) -> Result<Self> {
        let link = Arc::new(link);
        let shared = Shared {
            sessions: Sessions::new(link.clone()),
            link,
            datanodes: Datanodes::new(trust)?,
            write_budget: Arc::new(Semaphore::new(WRITE_BUDGET_BYTES)),
            read_budget: Arc::new(Semaphore::new(READ_BUDGET_BYTES)),
        };
        Ok(Self {
            shared: Arc::new(shared),
            caller: Arc::default(),
            call_limit: None,
            defaults: Defaults::new(settings),
        })
    }

    /// The same connections, calling as the holder of `token`.
    #[must_use]
    pub fn with_token(&self, token: &str) -> Self {
        // An empty token would leave the connection's certificate to speak for the caller.
        let token = if token.is_empty() { "none" } else { token };
        self.with_caller(|caller| {
            caller.token = Bytes::copy_from_slice(token.as_bytes());
            caller.as_user.clear();
        })
    }

    /// The same connections, calling as `user`. Only a gateway is believed.
    #[must_use]
    pub fn as_user(&self, user: &str) -> Self {
        self.with_caller(|caller| caller.as_user = user.into())
    }

    /// The same connections, with other defaults for files.
    #[must_use]
    pub fn with_settings(&self, settings: &Settings) -> Self {
        Self { defaults: Defaults::new(settings), ..self.clone() }
    }

    /// The same connections, with each call to a namenode holding one of `permits`. A server that
    /// calls for many users can so keep one from crowding out the rest.
    #[must_use]
    pub fn with_call_limit(&self, permits: Arc<Semaphore>) -> Self {
        Self { call_limit: Some(permits), ..self.clone() }
    }

    async fn call_permit(&self) -> Option<SemaphorePermit<'_>> {
        self.call_limit.as_ref()?.acquire().await.ok()
    }

    pub(crate) fn with_caller(&self, change: impl FnOnce(&mut Request)) -> Self {
        let mut caller = Request::clone(&self.caller);
        change(&mut caller);
        Self { caller: Arc::new(caller), ..self.clone() }
    }

    /// The settings in force.
    pub fn settings(&self) -> &Settings {
        &self.defaults.settings
    }

    /// Identifies the cluster.
    pub fn fingerprint(&self) -> Fingerprint {
        self.shared.datanodes.cluster
    }

    /// The addresses of the namenodes: those configured, and those learnt since.
    pub fn namenode_addresses(&self) -> Vec<String> {
        self.shared.link.addresses()
    }

    /// The namenode that leads now, and the address at which this client reaches it.
    pub async fn leader(&self) -> Result<(dfs_protocol::NodeId, String)> {
        self.shared.link.leader().await
    }

    /// Opens QUIC streams to datanodes, for the parts of dfs that are built on this library.
    pub fn dialer(&self) -> &Dialer {
        &self.shared.datanodes.dialer
    }

    /// Ends the session of this client and its clones, which abandons their open writers.
    /// Call it before a process exits; otherwise the namenode waits for the session to expire.
    pub async fn close(&self) {
        self.dialer().close();
        self.shared.datanodes.report_local_reads();
        self.shared.sessions.close().await;
    }

    /// Sends any request of the wire protocol. A change applies once, even if it is retried.
    pub async fn call<O: Operation>(&self, operation: O) -> Result<O::Reply> {
        self.send(operation.into()).await?.decode_reply()
    }

    fn send(&self, operation: request::Operation) -> BoxFuture<'_, Result<Answer>> {
        if operation.takes_turn() {
            return Box::pin(self.change(operation).map_ok(|(answer, _)| answer));
        }
        let call = self.shared.link.send(&self.request(Some(operation)));
        if self.call_limit.is_none() {
            return call;
        }
        Box::pin(async move {
            let _permit = self.call_permit().await;
            call.await
        })
    }

    fn request(&self, operation: Option<request::Operation>) -> Request {
        Request { operation, ..Request::clone(&self.caller) }
    }

    /// Makes a change, and says which session it was made in.
    pub(crate) async fn change(
        &self,
        operation: request::Operation,
    ) -> Result<(Answer, Arc<Session>)> {
        let _permit = self.call_permit().await;
        let (mut request, mut may_retry) = (self.request(Some(operation)), true);
        loop {
            let session = self.shared.sessions.current(&self.caller).await?;
            let answer = session.send(&self.shared.link, &mut request).await?;
            // A change that met an expired session was not applied, so a new one can take it.
            if !(answer.failed_with(ErrorKind::SessionExpired) && std::mem::take(&mut may_retry)) {
                return Ok((answer, session));
            }
        }
    }

    pub(crate) fn change_in<'a>(
        &'a self,
        session: &'a Arc<Session>,
        operation: request::Operation,
    ) -> BoxFuture<'a, Result<Answer>> {
        Box::pin(async move {
            let _permit = self.call_permit().await;
            session.send(&self.shared.link, &mut self.request(Some(operation))).await
        })
    }
}

/// The result of one of our own tasks, which only a stopping runtime cancels.
pub(crate) fn joined<T>(outcome: Result<Result<T>, tokio::task::JoinError>) -> Result<T> {
    outcome.unwrap_or_else(|error| Err(Error::new(ErrorKind::Other, "", error)))
}
