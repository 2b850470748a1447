//! Hands each request to whatever serves its path, and applies the rules that hold for all.

use std::sync::Arc;
use std::time::Instant;

use dfs_monitor::Monitor;
use http::header::{
    CACHE_CONTROL, CONTENT_RANGE, CONTENT_TYPE, HOST, IF_MATCH, IF_NONE_MATCH, IF_UNMODIFIED_SINCE,
    ORIGIN, X_CONTENT_TYPE_OPTIONS,
};
use http::request::Parts;
use http::{HeaderValue, Request};
use hyper::body::Incoming;

use crate::PREFIX;
use crate::body::{RequestBody, Timeouts};
use crate::call::Call;
use crate::caller::Callers;
use crate::exception::{Class, Exception, Result};
use crate::operations::{self, Shared};
use crate::parameters::Parameters;
use crate::relay::Relay;
use crate::reply::{self, JSON, Reply};
use crate::server::watched::{self, Requests};
use crate::server::{Connection, GatewayOptions, Neighbours};
use crate::shares::Shares;
use crate::site::{Site, Visit};

/// A header that Hadoop's own client sends with every request.
const FROM_HADOOP: &str = "x-hadoop-accept-ez";

pub(crate) struct Routes {
    callers: Callers,
    shares: Shares,
    timeouts: Timeouts,
    webhdfs: Shared,
    site: Arc<dyn Site>,
    monitor: Monitor,
    requests: Arc<Requests>,
    relay: Relay,
}

impl Routes {
    pub fn new(
        options: &GatewayOptions,
        neighbours: Arc<Neighbours>,
        requests: Arc<Requests>,
    ) -> Self {
        let gateway = options.client.clone();
        Self {
            monitor: options.monitor.clone(),
            requests,
            shares: Shares::new(gateway.settings()),
            timeouts: Timeouts::new(gateway.settings()),
            webhdfs: Shared::new(neighbours),
            relay: Relay::new(gateway.clone()),
            callers: Callers::new(gateway),
            site: options.site.clone(),
        }
    }

    pub async fn answer(&self, request: Request<Incoming>, connection: &Arc<Connection>) -> Reply {
        let ((head, incoming), began) = (request.into_parts(), Instant::now());
        let mut body = RequestBody::new(&head, incoming, connection.clone(), self.timeouts);
        let outcome = self.route(&head, &mut body, connection).await;
        body.discard();
        let mut reply = outcome.unwrap_or_else(Exception::into_reply);
        self.requests.count(&head, reply.status(), began.elapsed());
        let headers = reply.headers_mut();
        // The client in Hadoop 3.5.0, and so in Spark 4.3, lacks a class that it needs to parse a type.
        if head.headers.contains_key(FROM_HADOOP)
            && headers.get(CONTENT_TYPE).is_some_and(|it| it == JSON)
        {
            headers.remove(CONTENT_TYPE);
        }
        // A stored file must never run as a page, nor be kept for another caller.
        headers.insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
        headers.entry(CACHE_CONTROL).or_insert(HeaderValue::from_static("private, no-cache"));
        reply
    }

    async fn route(
        &self,
        head: &Parts,
        body: &mut RequestBody,
        connection: &Connection,
    ) -> Result<Reply> {
        if !head.method.is_safe() {
            refuse_cross_origin(head)?;
            refuse_qualified_change(head)?;
        }
        if let Some(reply) = watched::probe(&self.monitor, head) {
            return Ok(reply);
        }
        let parameters = Parameters::parse(head.uri.query().unwrap_or_default())?;
        if let Some(path) = head.uri.path().strip_prefix(dfs_transport::relay::PREFIX) {
            let answering = self.relay.answer(head, path, &parameters, &self.callers, connection);
            return Ok(Box::pin(answering).await.unwrap_or_else(Exception::into_text_reply));
        }
        match head.uri.path().strip_prefix(PREFIX) {
            Some(path) if path.is_empty() || path.starts_with('/') => {
                let mut caller =
                    self.callers.identify(&head.headers, &parameters, connection.peer).await?;
                self.shares.admit(&mut caller.dfs, &head.headers, &parameters, connection).await?;
                let call = Call::new(head, path, parameters, caller, connection)?;
                operations::answer(&call, body, &self.webhdfs).await
            }
            None if head.uri.path() == "/metrics" && head.method.is_safe() => {
                let caller =
                    self.callers.identify(&head.headers, &parameters, connection.peer).await?;
                caller.dfs.call(dfs_protocol::wire::WhoAmI {}).await?;
                let text = self.monitor.scrape().await?;
                Ok(reply::of(dfs_monitor::CONTENT_TYPE, reply::whole(text)))
            }
            _ if self.site.serves(head) => {
                let (callers, webhdfs) = (&self.callers, &self.webhdfs);
                let visit = Visit { head, parameters, body, connection, callers, webhdfs };
                Ok(self.site.answer(visit).await)
            }
            _ => Err(Class::NOT_FOUND
                .because(format!("This page does not exist; try {PREFIX}/?op=LISTSTATUS"))),
        }
    }
}

/// To pass these over would replace a file with the tail of a resumed upload, or replace a version
/// that the client meant to spare.
fn refuse_qualified_change(head: &Parts) -> Result<()> {
    let names = [CONTENT_RANGE, IF_MATCH, IF_NONE_MATCH, IF_UNMODIFIED_SINCE];
    match names.into_iter().find(|name| head.headers.contains_key(name)) {
        Some(name) => Err(Class::UNSUPPORTED
            .because(format!("A change cannot be partial or conditional; leave out {name}"))),
        None => Ok(()),
    }
}

/// A browser sends its saved password with whatever another site's page tells it to request.
pub(crate) fn refuse_cross_origin(head: &Parts) -> Result<()> {
    let header = |name: &str| head.headers.get(name).map(|it| it.to_str().unwrap_or_default());
    let is_own = |origin: &str| {
        let host = origin.split_once("://").map(|(_, host)| host);
        host.zip(header(HOST.as_str())).is_some_and(|(host, own)| host.eq_ignore_ascii_case(own))
    };
    let is_foreign =
        header("sec-fetch-site").is_some_and(|it| !matches!(it, "same-origin" | "none"));
    if is_foreign || !header(ORIGIN.as_str()).is_none_or(is_own) {
        return Err(Class::ACCESS_CONTROL.because("A page from another origin may change nothing"));
    }
    Ok(())
}
