//! A request's body: reading it within the time limits, or throwing it away.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use dfs_protocol::{Settings, settings};
use dfs_transport::shares::Portion;
use http::header::EXPECT;
use http::request::Parts;
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};

use crate::exception::{Class, Result};
use crate::server::Connection;

#[derive(Clone, Copy)]
pub(crate) struct Timeouts {
    pub idle: Duration,
    pub upload: Duration,
}

impl Timeouts {
    pub fn new(settings: &Settings) -> Self {
        Self {
            idle: settings.get(&settings::GATEWAY_IDLE_TIMEOUT),
            upload: settings.get(&settings::UPLOAD_IDLE_TIMEOUT),
        }
    }
}

pub(crate) struct RequestBody {
    incoming: Incoming,
    connection: Arc<Connection>,
    pub timeouts: Timeouts,
    /// The client holds it back until it gets `100 Continue`, which the first read sends.
    is_withheld: bool,
    has_ended: bool,
}

impl RequestBody {
    pub fn new(
        head: &Parts,
        incoming: Incoming,
        connection: Arc<Connection>,
        timeouts: Timeouts,
    ) -> Self {
        let (has_ended, is_withheld) =
            (incoming.is_end_stream(), head.headers.contains_key(EXPECT));
        Self { incoming, connection, timeouts, is_withheld, has_ended }
    }

    /// How many bytes are still to come, if the client has said.
    pub fn length(&self) -> Option<u64> {
        self.incoming.size_hint().exact()
    }

    pub fn is_one_of_many(&self) -> bool {
        self.connection.is_one_of_many()
    }

    /// Reads at least `bytes`, or all that there are, if its user has room to hold that much.
    /// Otherwise it reads nothing. The room is taken until the second part is dropped.
    pub async fn read_ahead(&mut self, bytes: u64) -> Result<(Bytes, Option<Portion>)> {
        let expected = self.length().unwrap_or(bytes).min(bytes) as usize;
        let room = self.connection.share.lock().as_ref().map(|share| share.hold(expected));
        let mut start = BytesMut::new();
        if room.as_ref().is_none_or(Option::is_some) {
            while (start.len() as u64) < bytes
                && let Some(more) = self.next().await?
            {
                start.extend_from_slice(&more);
            }
        }
        Ok((start.freeze(), room.flatten()))
    }

    /// Waits for something that another client holds. Meanwhile the connection counts as stalled,
    /// so a long queue cannot take every place.
    pub async fn queue_for<T>(&mut self, turn: impl Future<Output = T>) -> T {
        self.connection.awaits_body.store(true, Relaxed);
        let outcome = turn.await;
        self.connection.awaits_body.store(false, Relaxed);
        outcome
    }

    /// The next bytes, or `None` once all have come. A body that is cut off ends in an error.
    /// It is cancel safe.
    pub async fn next(&mut self) -> Result<Option<Bytes>> {
        self.is_withheld = false;
        while !self.has_ended {
            self.connection.awaits_body.store(true, Relaxed);
            let frame = tokio::time::timeout(self.timeouts.upload, self.incoming.frame()).await;
            self.connection.awaits_body.store(false, Relaxed);
            let silent = |_| Class::IO.because("The upload was silent for too long");
            let cut = |error| Class::IO.because(format!("The upload was cut off: {error}"));
            let frame = frame.map_err(silent)?.transpose().map_err(cut)?;
            self.has_ended = frame.is_none();
            if let Some(Ok(bytes)) = frame.map(|frame| frame.into_data()) {
                self.connection.note_moved(bytes.len());
                return Ok(Some(bytes));
            }
        }
        Ok(None)
    }

    /// Many clients send a whole body before they look at the reply, and would lose that reply if
    /// the connection closed with bytes unread.
    pub fn discard(self) {
        let Self { mut incoming, connection, timeouts, is_withheld, has_ended } = self;
        connection.awaits_body.store(false, Relaxed);
        connection.has_unread_body.store(!has_ended, Relaxed);
        if !(has_ended || is_withheld) {
            let reading = async move { while let Some(Ok(_)) = incoming.frame().await {} };
            tokio::spawn(tokio::time::timeout(timeouts.idle, reading));
        }
    }
}
