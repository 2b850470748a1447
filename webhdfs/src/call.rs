//! One WebHDFS request, decoded: its path, its parameters and a client that calls as its sender.

use dfs_client::{Client, DfsPath, FileStatus};
use http::header::{AUTHORIZATION, HOST};
use http::request::Parts;
use http::uri::Authority;
use serde_json::json;

use crate::caller::Caller;
use crate::exception::{Class, Exception, Result};
use crate::parameters::{self, Parameters};
use crate::reply::{self, Reply};
use crate::server::{Connection, Neighbours};

/// Marks the second step of an operation that moves data. A client may send it at once.
const DATA: &str = "data";
const NO_REDIRECT: &str = "noredirect";

pub(crate) struct Call<'a> {
    pub head: &'a Parts,
    pub path: DfsPath,
    /// As it is in the URL.
    pub encoded_path: &'a str,
    pub parameters: Parameters<'a>,
    pub dfs: Client,
    /// Otherwise the caller has only given a name.
    pub has_token: bool,
    connection: &'a Connection,
}

impl<'a> Call<'a> {
    pub fn new(
        head: &'a Parts,
        encoded_path: &'a str,
        parameters: Parameters<'a>,
        Caller { dfs, has_token }: Caller,
        connection: &'a Connection,
    ) -> Result<Self> {
        let path = DfsPath::root().join_all(&parameters::decode(encoded_path)?)?;
        Ok(Self { head, path, encoded_path, parameters, dfs, has_token, connection })
    }

    pub async fn stat(&self) -> Result<FileStatus> {
        self.dfs.stat(&self.path).await.map_err(|error| Exception::of_lookup(error, &self.path))
    }

    pub fn header(&self, name: impl http::header::AsHeaderName) -> Option<&str> {
        self.head.headers.get(name)?.to_str().ok()
    }

    pub fn is_secure(&self) -> bool {
        is_secure(self.head, self.connection)
    }

    /// The address that the client used.
    pub fn host(&self) -> Result<String> {
        let Some(header) = self.head.headers.get(HOST) else {
            return Ok(self.connection.local.to_string());
        };
        let host = Authority::try_from(header.as_bytes()).ok().map(|host| host.to_string());
        host.filter(|host| !host.contains('@'))
            .ok_or_else(|| Class::ILLEGAL_ARGUMENT.because("The Host header is malformed"))
    }

    /// The reply that sends the client on to the second step, unless this is the second. It names
    /// the address that the client used, so that one published port is enough.
    pub fn first_step(&self) -> Result<Option<Reply>> {
        self.redirect(|| None)
    }

    /// As [`first_step`](Self::first_step), but a caller on a datanode's host is sent to the
    /// gateway in that datanode.
    pub fn first_step_of_read(&self, neighbours: &Neighbours) -> Result<Option<Reply>> {
        self.redirect(|| {
            // Clients drop this header when they are sent to another address.
            if self.head.headers.contains_key(AUTHORIZATION) {
                return None;
            }
            let failed = self.parameters.text("excludedatanodes").unwrap_or_default();
            neighbours.beside(self.connection.peer, failed).filter(|_| !self.is_forwarded())
        })
    }

    /// Through a tunnel or a proxy, the caller is not on the host that it seems to be on.
    fn is_forwarded(&self) -> bool {
        let port = self.header(HOST).and_then(|host| host.rsplit_once(':')?.1.parse().ok());
        port != Some(self.connection.local.port())
            || ["forwarded", "x-forwarded-for"].iter().any(|it| self.head.headers.contains_key(*it))
    }

    fn redirect(&self, elsewhere: impl FnOnce() -> Option<String>) -> Result<Option<Reply>> {
        // It is only a hint, but Hadoop refuses a malformed one.
        self.parameters.number("buffersize", 1..=i32::MAX.into())?;
        let wants_json = self.parameters.flag(NO_REDIRECT)?;
        if self.parameters.flag(DATA)? {
            return Ok(None);
        }
        let mut location = match elsewhere() {
            Some(url) => url,
            None => format!("http{}://{}", if self.is_secure() { "s" } else { "" }, self.host()?),
        };
        // Some clients get an APPEND location by replacing the word CREATE.
        let operation = self.parameters.text("op").unwrap_or_default().to_ascii_uppercase();
        location.extend([self.head.uri.path(), "?op=", &operation]);
        let others = self.parameters.as_sent_without(&["op", DATA, NO_REDIRECT]);
        location.extend(others.flat_map(|pair| ["&", pair]).chain(["&", DATA, "=true"]));
        if wants_json {
            return Ok(Some(reply::json(&json!({ "Location": location }))));
        }
        reply::located(http::StatusCode::TEMPORARY_REDIRECT, location).map(Some)
    }
}

/// Whether the client has used HTTPS, here or at a proxy in front of the gateway.
pub(crate) fn is_secure(head: &Parts, connection: &Connection) -> bool {
    connection.is_secure || head.headers.get("x-forwarded-proto").is_some_and(|it| it == "https")
}
