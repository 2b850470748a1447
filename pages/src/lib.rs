//! The web pages, which a gateway serves under `/ui`.
//!
//! `assets` are static files, the same for everyone. What they show comes from `api`, which calls
//! the cluster as the user of the `session`, so the namenode and the coordinator decide what anyone
//! may see or do. Only `throughput` keeps state.

mod api;
mod assets;
mod findings;
mod session;
mod throughput;

use dfs_client::Client;
use dfs_webhdfs::site::{self, Reply, Site, Visit};
use futures_util::future::BoxFuture;
use http::header::{ACCEPT, CONTENT_SECURITY_POLICY, LOCATION, REFERRER_POLICY};
use http::request::Parts;
use http::{HeaderValue, StatusCode};

use self::api::Api;

const HOME: &str = "/ui/";
/// Trusted types make the browser itself refuse any script that would turn text into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

/// The [`Site`] to give a gateway.
pub struct Pages(Api);

impl Pages {
    /// `gateway` is the gateway's own client.
    pub fn new(gateway: &Client) -> Self {
        Self(Api::new(gateway))
    }

    /// Gives the charts a history before anyone looks. Otherwise it begins with the first look.
    pub fn start_sampling(&self) {
        self.0.throughput.start();
    }
}

impl Site for Pages {
    fn serves(&self, head: &Parts) -> bool {
        let accepted = head.headers.get(ACCEPT).and_then(|it| it.to_str().ok()).unwrap_or_default();
        match head.uri.path() {
            "/" => accepted.contains("text/html"),
            path => path == "/ui" || path.starts_with(HOME),
        }
    }

    fn answer<'a>(&'a self, visit: Visit<'a>) -> BoxFuture<'a, Reply> {
        Box::pin(async move {
            let head = visit.head;
            let mut reply = match head.uri.path().strip_prefix(HOME) {
                Some(path) => match path.strip_prefix("api/") {
                    Some(name) => self.0.answer(name, visit).await,
                    None => assets::serve(path, head),
                },
                None => redirect_home(),
            };
            let headers = reply.headers_mut();
            headers.entry(CONTENT_SECURITY_POLICY).or_insert(HeaderValue::from_static(POLICY));
            headers.insert(REFERRER_POLICY, HeaderValue::from_static("same-origin"));
            headers.insert("cross-origin-resource-policy", HeaderValue::from_static("same-origin"));
            reply
        })
    }
}

fn redirect_home() -> Reply {
    let mut reply = Reply::new(site::Body::default());
    *reply.status_mut() = StatusCode::FOUND;
    reply.headers_mut().insert(LOCATION, HeaderValue::from_static(HOME));
    reply
}
