//! A gateway, as its process's monitor sees it, and what it says of that on its own port.

use std::sync::Arc;
use std::time::Duration;

use dfs_client::Client;
use dfs_monitor::{Calls, Kind, Monitor, Part, Scrape};
use dfs_transport::quic::Paths;
use http::StatusCode;
use http::request::Parts;

use super::Neighbours;
use super::connections::Connections;
use crate::PREFIX;
use crate::reply::{self, Reply};

/// The operations that are counted under their own names. Then come all the others of WebHDFS
/// together, and all that is not WebHDFS.
const OPERATIONS: [&str; 13] = [
    "OPEN",
    "CREATE",
    "APPEND",
    "GETFILESTATUS",
    "LISTSTATUS",
    "LISTSTATUS_BATCH",
    "MKDIRS",
    "RENAME",
    "DELETE",
    "GETFILECHECKSUM",
    "GETFILEBLOCKLOCATIONS",
    "other",
    "none",
];
/// Above every status code.
const CODES: usize = 600;
const TEXT: &str = "text/plain; charset=utf-8";

/// In the order of [`OPERATIONS`].
pub(crate) struct Requests([Calls; OPERATIONS.len()]);

impl Requests {
    pub fn new() -> Self {
        Self(std::array::from_fn(|_| Calls::new(CODES)))
    }

    pub fn count(&self, head: &Parts, status: StatusCode, took: Duration) {
        let named = || {
            let mut pairs = head.uri.query()?.split('&').filter_map(|pair| pair.split_once('='));
            let (_, name) = pairs.find(|(key, _)| key.eq_ignore_ascii_case("op"))?;
            OPERATIONS[..OPERATIONS.len() - 2].iter().position(|it| it.eq_ignore_ascii_case(name))
        };
        let place = match head.uri.path().starts_with(PREFIX) {
            true => named().unwrap_or(OPERATIONS.len() - 2),
            false => OPERATIONS.len() - 1,
        };
        self.0[place].record(took, status.as_u16().into());
    }
}

/// Answers a load balancer, which has no token.
pub(crate) fn probe(monitor: &Monitor, head: &Parts) -> Option<Reply> {
    let (status, text) = match head.uri.path() {
        _ if !head.method.is_safe() => return None,
        "/healthz" => (StatusCode::OK, "ok\n".into()),
        "/readyz" => dfs_monitor::readiness(monitor, &[Kind::Gateway]),
        _ => return None,
    };
    let mut reply = reply::of(TEXT, reply::whole(text));
    *reply.status_mut() = status;
    Some(reply)
}

pub(super) struct Watched {
    pub requests: Arc<Requests>,
    pub connections: Arc<Connections>,
    pub neighbours: Arc<Neighbours>,
    pub client: Client,
}

impl Part for Watched {
    fn measure(&self, scrape: &mut Scrape) {
        let all = OPERATIONS.into_iter().zip(&self.requests.0);
        let used: Vec<_> = all.filter(|(_, calls)| !calls.is_unused()).collect();
        let counts = used.iter().flat_map(|&(name, calls)| {
            calls.outcomes().map(move |(code, count)| {
                ([("operation", name.to_owned()), ("code", code.to_string())], count)
            })
        });
        scrape.counters("dfs_gateway_requests", "HTTP requests.", counts);
        scrape.histograms(
            "dfs_gateway_request_seconds",
            "The time until a reply's headers, which covers an upload but not a download.",
            used.iter().map(|&(name, calls)| ([("operation", name)], &calls.latencies)),
        );
        let (open, limit) = (self.connections.count() as u64, self.connections.limit() as u64);
        scrape.gauge("dfs_gateway_connections", "Open HTTP connections.", open);
        scrape.gauge("dfs_gateway_max_connections", "The limit on those.", limit);
    }

    fn obstacle(&self) -> Option<String> {
        self.neighbours.contact.obstacle()
    }

    fn paths(&self) -> Vec<Arc<Paths>> {
        vec![self.client.dialer().paths()]
    }
}
