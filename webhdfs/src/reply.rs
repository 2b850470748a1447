//! The shapes that replies take.

use bytes::Bytes;
use dfs_protocol::{Error, Result};
use futures_util::{Stream, TryStreamExt};
use http::header::{CONTENT_TYPE, LOCATION};
use http::{HeaderValue, Response, StatusCode};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::Frame;
use serde::Serialize;

use crate::exception::{self, Class};

pub(crate) type Body = UnsyncBoxBody<Bytes, Error>;
pub(crate) type Reply = Response<Body>;

pub(crate) const JSON: &str = "application/json";
pub(crate) const OCTETS: &str = "application/octet-stream";

pub(crate) fn of(content_type: &'static str, body: Body) -> Reply {
    let mut reply = Response::new(body);
    reply.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    reply
}

pub(crate) fn json(value: &impl Serialize) -> Reply {
    let mut text = Vec::with_capacity(320);
    append_json(&mut text, value);
    of(JSON, whole(text))
}

pub(crate) fn append_json(text: &mut Vec<u8>, value: &impl Serialize) {
    serde_json::to_writer(text, value).expect("our replies have only text as keys");
}

pub(crate) fn redirect(location: String) -> exception::Result<Reply> {
    let location = HeaderValue::try_from(location);
    let location = location.map_err(|_| Class::ILLEGAL_ARGUMENT.because("Malformed URL"))?;
    let mut reply = of(OCTETS, Body::default());
    *reply.status_mut() = StatusCode::TEMPORARY_REDIRECT;
    reply.headers_mut().insert(LOCATION, location);
    Ok(reply)
}

pub(crate) fn whole(bytes: impl Into<Bytes>) -> Body {
    Full::new(bytes.into()).map_err(Error::from).boxed_unsync()
}

/// A failure comes too late for the status, so it breaks the connection before the body's end.
pub(crate) fn streamed(chunks: impl Stream<Item = Result<Bytes>> + Send + 'static) -> Body {
    let chunks = chunks.inspect_err(|error| tracing::warn!("a reply was cut off: {error}"));
    StreamBody::new(chunks.map_ok(Frame::data)).boxed_unsync()
}
