//! One request, decoded: its path, its parameters and a client that calls as its sender.

use std::net::SocketAddr;

use dfs_client::{Client, DfsPath};
use http::header::HOST;
use http::request::Parts;
use http::uri::Authority;
use serde_json::json;

use crate::PREFIX;
use crate::caller::Callers;
use crate::exception::{Class, Result};
use crate::parameters::{self, Parameters};
use crate::reply::{self, Reply};

/// Marks the second step of an operation that moves data. A client may send it at once.
const DATA: &str = "data";
const NO_REDIRECT: &str = "noredirect";

pub(crate) struct Call<'a> {
    pub head: &'a Parts,
    pub path: DfsPath,
    pub parameters: Parameters<'a>,
    pub dfs: Client,
    /// Where the connection arrived.
    local: SocketAddr,
}

impl<'a> Call<'a> {
    pub fn decode(head: &'a Parts, local: SocketAddr, callers: &Callers) -> Result<Self> {
        let path = head.uri.path().strip_prefix(PREFIX);
        let path =
            path.filter(|path| path.is_empty() || path.starts_with('/')).ok_or_else(|| {
                Class::NOT_FOUND
                    .because(format!("This page does not exist; try {PREFIX}/?op=LISTSTATUS"))
            })?;
        let parameters = Parameters::parse(head.uri.query().unwrap_or_default())?;
        let dfs = callers.identify(&head.headers, &parameters)?;
        let path = DfsPath::root().join_all(&parameters::decode(path)?)?;
        Ok(Self { head, path, parameters, dfs, local })
    }

    /// The reply that sends the client on to the second step, unless this is the second.
    pub fn first_step(&self) -> Result<Option<Reply>> {
        let wants_json = self.parameters.flag(NO_REDIRECT)?;
        if self.parameters.flag(DATA)? {
            return Ok(None);
        }
        let location = self.location()?;
        if wants_json {
            return Ok(Some(reply::json(&json!({ "Location": location }))));
        }
        reply::redirect(location).map(Some)
    }

    /// The same URL at the address that the client used, so that one published port is enough
    /// and the client sends its `Authorization` header again.
    fn location(&self) -> Result<String> {
        let host = match self.head.headers.get(HOST) {
            None => self.local.to_string(),
            Some(header) => Authority::try_from(header.as_bytes())
                .ok()
                .filter(|host| !host.as_str().contains('@'))
                .ok_or_else(|| Class::ILLEGAL_ARGUMENT.because("The Host header is malformed"))?
                .to_string(),
        };
        let query: Vec<_> = self.parameters.as_sent_without(&[DATA, NO_REDIRECT]).collect();
        Ok(format!("http://{host}{}?{}&{DATA}=true", self.head.uri.path(), query.join("&")))
    }
}
