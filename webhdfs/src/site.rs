//! How the web pages are served through the gateway. They share its connections and limits, its
//! refusal of cross-origin changes, and its way of moving a file's bytes.

use dfs_client::{Client, DfsPath};
use futures_util::future::BoxFuture;
use http::header::AUTHORIZATION;
use http::request::Parts;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use crate::body::RequestBody;
use crate::call::{self, Call};
use crate::caller::{self, Caller, Callers};
use crate::exception::Exception;
use crate::operations::{self, Shared};
use crate::parameters::Parameters;
pub use crate::reply::{Body, Reply, json, of as reply_of, whole};
use crate::server::Connection;

/// Answers requests that are not WebHDFS.
pub trait Site: Send + Sync {
    fn serves(&self, head: &Parts) -> bool;

    fn answer<'a>(&'a self, visit: Visit<'a>) -> BoxFuture<'a, Reply>;
}

/// One request to a [`Site`].
pub struct Visit<'a> {
    pub head: &'a Parts,
    pub(crate) parameters: Parameters<'a>,
    pub(crate) body: &'a mut RequestBody,
    pub(crate) connection: &'a Connection,
    pub(crate) callers: &'a Callers,
    pub(crate) webhdfs: &'a Shared,
}

impl Visit<'_> {
    /// `None` if it is absent or empty.
    pub fn parameter(&self, name: &str) -> Option<&str> {
        self.parameters.text(name)
    }

    /// Whether the visitor has used HTTPS.
    pub fn is_secure(&self) -> bool {
        call::is_secure(self.head, self.connection)
    }

    /// The token in the `Authorization` header.
    pub fn token(&self) -> Option<String> {
        caller::header_token(self.head.headers.get(AUTHORIZATION)?.as_bytes()).ok()?
    }

    /// A client that calls as the holder of `token`.
    pub fn holder(&self, token: &str) -> Client {
        self.callers.holder(token).dfs
    }

    /// A client that calls as `user`, if this gateway believes names.
    pub fn named(&self, user: &str) -> Option<Client> {
        self.callers.named(user).map(|caller| caller.dfs)
    }

    /// Answers as WebHDFS would if this request had that path and query.
    pub async fn as_webhdfs(&mut self, dfs: Client, path: &DfsPath, query: &str) -> Reply {
        let encoded = utf8_percent_encode(path.as_str(), NON_ALPHANUMERIC).to_string();
        let answer = async {
            let (caller, query) = (Caller { dfs, has_token: false }, Parameters::parse(query)?);
            let call = Call::new(self.head, &encoded, query, caller, self.connection)?;
            operations::answer(&call, self.body, self.webhdfs).await
        };
        answer.await.unwrap_or_else(Exception::into_reply)
    }
}
