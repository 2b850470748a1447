//! The shapes that replies take.

use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use dfs_protocol::{Error, Result};
use futures_util::stream::BoxStream;
use futures_util::{Stream, StreamExt, TryStreamExt};
use http::header::{CONTENT_TYPE, LOCATION};
use http::{HeaderValue, Response, StatusCode};
use hyper::body::{Frame, SizeHint};
use percent_encoding::{CONTROLS, utf8_percent_encode};
use serde::Serialize;

use crate::exception::{self, Class};
use crate::server::Serving;

pub type Reply = Response<Body>;

pub(crate) const JSON: &str = "application/json";
pub(crate) const OCTETS: &str = "application/octet-stream";

#[derive(Default)]
pub struct Body {
    first: Bytes,
    rest: Option<BoxStream<'static, Result<Bytes>>>,
    _serving: Option<Serving>,
}

pub fn of(content_type: &'static str, body: Body) -> Reply {
    let mut reply = Response::new(body);
    reply.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    reply
}

pub(crate) fn empty() -> Reply {
    of(OCTETS, Body::default())
}

pub(crate) fn line(text: String) -> Reply {
    of(dfs_transport::relay::TEXT, whole(text + "\n"))
}

pub(crate) fn boolean(value: bool) -> Reply {
    of(JSON, whole(if value { r#"{"boolean":true}"# } else { r#"{"boolean":false}"# }))
}

pub fn json(value: &impl Serialize) -> Reply {
    let mut text = Vec::with_capacity(320);
    append_json(&mut text, value);
    of(JSON, whole(text))
}

pub(crate) fn append_json(text: &mut Vec<u8>, value: &impl Serialize) {
    serde_json::to_writer(text, value).expect("our replies have only text as keys");
}

pub(crate) fn located(status: StatusCode, location: String) -> exception::Result<Reply> {
    // Hadoop's client sends a name that is not ASCII unescaped, and a header cannot hold that.
    let location = HeaderValue::try_from(utf8_percent_encode(&location, CONTROLS).to_string());
    let location = location.map_err(|_| Class::ILLEGAL_ARGUMENT.because("Malformed URL"))?;
    let mut reply = empty();
    *reply.status_mut() = status;
    reply.headers_mut().insert(LOCATION, location);
    Ok(reply)
}

pub fn whole(bytes: impl Into<Bytes>) -> Body {
    Body { first: bytes.into(), ..Body::default() }
}

/// A failure comes too late for the status, so it breaks the connection before the body's end.
pub(crate) fn streamed(chunks: impl Stream<Item = Result<Bytes>> + Send + 'static) -> Body {
    let chunks = chunks.inspect_err(|error| tracing::warn!(%error, "a reply was cut off"));
    Body { rest: Some(chunks.boxed()), ..Body::default() }
}

impl Body {
    /// Keeps the request counted as under way until all of this has been taken.
    pub(crate) fn holding(self, serving: Serving) -> Self {
        Self { _serving: Some(serving), ..self }
    }
}

impl hyper::body::Body for Body {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>>>> {
        if !self.first.is_empty() {
            return Poll::Ready(Some(Ok(Frame::data(std::mem::take(&mut self.first)))));
        }
        let Some(rest) = &mut self.rest else { return Poll::Ready(None) };
        rest.poll_next_unpin(context).map_ok(Frame::data)
    }

    fn is_end_stream(&self) -> bool {
        self.first.is_empty() && self.rest.is_none()
    }

    fn size_hint(&self) -> SizeHint {
        match self.rest {
            Some(_) => SizeHint::new(),
            None => SizeHint::with_exact(self.first.len() as u64),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_location_is_escaped_where_the_request_was_not() {
        let reply =
            located(StatusCode::TEMPORARY_REDIRECT, "http://h/é%20?op=OPEN".into()).unwrap();
        assert_eq!(reply.headers()[LOCATION], "http://h/%C3%A9%20?op=OPEN");
    }
}
