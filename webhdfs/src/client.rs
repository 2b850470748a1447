//! Reads from a WebHDFS server over plain HTTP.

use std::fmt::Display;

use bytes::Bytes;
use dfs_protocol::{Context, DfsPath, Error, ErrorKind, Result};
use futures_util::{Stream, TryStreamExt};
use http::header::{AUTHORIZATION, HOST, LOCATION};
use http::{Request, Response, StatusCode, Uri};
use http_body_util::{BodyExt, Empty, Limited};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use tokio::net::TcpStream;

use crate::PREFIX;

const ESCAPED_IN_PATH: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'_').remove(b'.').remove(b'~');
const EXCEPTION_BYTES: usize = 64 << 10;

/// One server, and the token to show it.
pub struct WebHdfs {
    /// `http://HOST:PORT`.
    pub url: String,
    pub token: String,
}

impl WebHdfs {
    /// The URL of one operation.
    pub fn url_of(&self, operation: &str, path: &DfsPath) -> String {
        let path = utf8_percent_encode(path.as_str(), ESCAPED_IN_PATH);
        format!("{}{PREFIX}{path}?op={operation}", self.url)
    }

    /// The bytes of a file. A transfer that is cut off ends in an error.
    pub async fn open(&self, path: &DfsPath) -> Result<impl Stream<Item = Result<Bytes>> + use<>> {
        let mut reply = self.get(&self.url_of("OPEN", path)).await.about(&self.url)?;
        if let Some(location) = reply.headers().get(LOCATION) {
            reply = self.get(location.to_str().map_err(failed)?).await.about(&self.url)?;
        }
        if reply.status() != StatusCode::OK {
            return Err(refusal(reply).await.about(path));
        }
        Ok(reply.into_body().into_data_stream().map_err(failed))
    }

    async fn get(&self, url: &str) -> Result<Response<Incoming>> {
        let uri: Uri = url.parse().map_err(failed)?;
        let (Some(host), Some(target)) = (uri.authority(), uri.path_and_query()) else {
            return Err(failed("not an HTTP URL"));
        };
        let mut request = Request::get(target.as_str()).header(HOST, host.as_str());
        // The token is for this server, not for any that it redirects to.
        if self.url.strip_prefix("http://") == Some(host.as_str()) {
            request = request.header(AUTHORIZATION, format!("Bearer {}", self.token));
        }
        let stream = TokioIo::new(TcpStream::connect(host.as_str()).await?);
        let (mut sender, connection) =
            hyper::client::conn::http1::handshake(stream).await.map_err(failed)?;
        tokio::spawn(connection);
        let request = request.body(Empty::<Bytes>::new()).map_err(failed)?;
        sender.send_request(request).await.map_err(failed)
    }
}

async fn refusal(reply: Response<Incoming>) -> Error {
    let status = reply.status();
    let body = Limited::new(reply.into_body(), EXCEPTION_BYTES).collect().await.unwrap_or_default();
    let body: serde_json::Value = serde_json::from_slice(&body.to_bytes()).unwrap_or_default();
    let message = body["RemoteException"]["message"].as_str().unwrap_or("no reason given");
    failed(format!("HTTP {status}: {message}"))
}

fn failed(cause: impl Display) -> Error {
    Error::new(ErrorKind::Other, "", cause)
}
