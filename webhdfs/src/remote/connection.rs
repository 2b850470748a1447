//! Single HTTP exchanges, over a pool of connections that are kept alive.

use std::time::Duration;

use bytes::Bytes;
use dfs_protocol::{Result, Settings, settings};
use dfs_transport::web::{self, root_cause};
use http::{Request, Response};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use tokio::time::timeout;

use super::call::Body;

/// Shorter than any server's, so that a change is seldom sent on a connection that is closing.
const IDLE_LIMIT: Duration = Duration::from_millis(900);

/// A failure below HTTP.
pub(super) struct Fault {
    pub cause: String,
    /// Otherwise the server has seen nothing of the request.
    pub may_have_arrived: bool,
}

impl Fault {
    fn lost(cause: impl ToString) -> Self {
        Self { cause: cause.to_string(), may_have_arrived: true }
    }

    pub fn silence(time: Duration) -> Self {
        Self::lost(format!("silent for {time:?}"))
    }
}

pub(super) struct Connections {
    client: Client<HttpsConnector<HttpConnector>, Body>,
    /// How long a server may be silent.
    pub patience: Duration,
}

impl Connections {
    pub fn new(is_secure: bool, settings: &Settings) -> Result<Self> {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_connect_timeout(Some(settings.get(&settings::WEBHDFS_CONNECT_TIMEOUT)));
        let connector = HttpsConnectorBuilder::new()
            .with_tls_config(web::client_config(is_secure, settings)?)
            .https_or_http()
            .enable_http1()
            .wrap_connector(tcp);
        let client = Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(IDLE_LIMIT)
            .build(connector);
        Ok(Self { client, patience: settings.get(&settings::WEBHDFS_READ_TIMEOUT) })
    }

    /// Waits up to `limit` for the head of the answer.
    pub async fn send(
        &self,
        request: Request<Body>,
        limit: Duration,
    ) -> Result<Response<Incoming>, Fault> {
        let answer = timeout(limit, self.client.request(request)).await;
        answer.map_err(|_| Fault::silence(limit))?.map_err(|error| Fault {
            cause: root_cause(&error),
            may_have_arrived: !error.is_connect(),
        })
    }

    /// The next bytes of a body, or `None` at its end.
    pub async fn read(&self, body: &mut Incoming) -> Result<Option<Bytes>, Fault> {
        match timeout(self.patience, body.frame()).await {
            Ok(Some(Ok(frame))) => Ok(Some(frame.into_data().unwrap_or_default())),
            Ok(Some(Err(error))) => Err(Fault::lost(root_cause(&error))),
            Ok(None) => Ok(None),
            Err(_) => Err(Fault::silence(self.patience)),
        }
    }

    /// All of a body, or `None` if it is longer than `limit`.
    pub async fn read_all(
        &self,
        mut body: Incoming,
        limit: usize,
    ) -> Result<Option<Vec<u8>>, Fault> {
        let mut all = Vec::new();
        while let Some(piece) = self.read(&mut body).await? {
            if all.len() + piece.len() > limit {
                return Ok(None);
            }
            all.extend_from_slice(&piece);
        }
        Ok(Some(all))
    }
}
