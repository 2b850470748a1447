//! One user of a local cluster's gateway.

use bytes::Bytes;
use dfs_client::{Error, Result};
use dfs_cluster::Cluster;
use http::{Method, Request, Response, header};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;

/// Clones share their connections. A `target` is a path and its query.
#[derive(Clone)]
pub struct Web {
    client: Client<HttpConnector, Full<Bytes>>,
    address: String,
    authorization: String,
}

impl Web {
    pub fn new(cluster: &Cluster, token: &str) -> Result<Self> {
        let mut connector = HttpConnector::new();
        connector.set_nodelay(true);
        Ok(Self {
            client: Client::builder(TokioExecutor::new()).build(connector),
            address: cluster.node("gateway")?.address.to_string(),
            authorization: format!("Bearer {token}"),
        })
    }

    pub async fn get(&self, target: &str) -> Result<Bytes> {
        self.call(Method::GET, target, Bytes::new()).await
    }

    /// The body of a successful reply.
    pub async fn call(&self, method: Method, target: &str, body: Bytes) -> Result<Bytes> {
        let reply = self.begin(method, target, body).await?;
        let status = reply.status();
        let body = reply.collect().await.map_err(|error| Error::unavailable(target, error))?;
        match body.to_bytes() {
            body if status.is_success() => Ok(body),
            body => Err(Error::unavailable(target, String::from_utf8_lossy(&body))),
        }
    }

    /// A reply whose body is yet to be read. Only the request after the redirect is made.
    pub async fn begin(
        &self,
        method: Method,
        target: &str,
        body: Bytes,
    ) -> Result<Response<Incoming>> {
        let request = Request::builder()
            .method(method)
            .uri(format!("http://{}{}", self.address, redirected(target)))
            .header(header::AUTHORIZATION, &self.authorization)
            .body(Full::new(body))
            .map_err(|error| Error::invalid(target, error))?;
        self.client.request(request).await.map_err(|error| Error::unavailable(target, error))
    }

    /// Sends `part` of a body that is twice as long, on a connection of its own.
    pub async fn begin_upload(
        &self,
        method: Method,
        target: &str,
        part: &[u8],
    ) -> Result<TcpStream> {
        let Self { address, authorization, .. } = self;
        let head = format!(
            "{method} {} HTTP/1.1\r\nHost: {address}\r\nAuthorization: {authorization}\r\n\
             Content-Length: {}\r\n\r\n",
            redirected(target),
            2 * part.len()
        );
        let mut stream = TcpStream::connect(address).await?;
        stream.write_all(head.as_bytes()).await?;
        stream.write_all(part).await?;
        Ok(stream)
    }
}

fn redirected(target: &str) -> String {
    format!("/webhdfs/v1{target}&data=true")
}
