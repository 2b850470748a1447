//! Typed calls to whichever namenode leads, repeated across lost connections.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use bytes::Bytes;
use dfs_protocol::wire::{Answer, Request};
use dfs_protocol::{Error, ErrorKind, Operation, Result, limits};
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use prost::Message;

use crate::Trust;
use crate::rpc::{Channel, Connector};

const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

pub struct NamenodeLink {
    connector: Connector,
    retry_window: Duration,
    /// Until a namenode has been reached, a failure to connect is reported at once.
    worth_waiting: AtomicBool,
    channel: Mutex<Option<Channel>>,
    /// In the order to try them. Held while connecting, so that callers share one attempt.
    addresses: tokio::sync::Mutex<Vec<String>>,
}

impl NamenodeLink {
    /// Connects on the first call.
    pub fn new(addresses: &[String], trust: &Trust, retry_window: Duration) -> Result<Self> {
        Ok(Self {
            connector: Connector::new(trust)?,
            retry_window,
            worth_waiting: AtomicBool::new(false),
            channel: Mutex::default(),
            addresses: addresses.to_vec().into(),
        })
    }

    /// Makes the first call wait for a namenode too, as a node that starts early must.
    #[must_use]
    pub fn patient(self) -> Self {
        self.worth_waiting.store(true, Ordering::Relaxed);
        self
    }

    /// Calls as the holder of this link's certificate.
    pub async fn call<O: Operation>(&self, operation: O) -> Result<O::Reply> {
        self.call_with(Request::default(), operation).await
    }

    /// Calls with the token, turn and so on of `request`.
    pub async fn call_with<O: Operation>(
        &self,
        mut request: Request,
        operation: O,
    ) -> Result<O::Reply> {
        request.operation = Some(operation.into());
        self.send(&request).await?.decode_reply()
    }

    /// Sends a whole request. If cancelled, a change may still apply.
    ///
    /// It is boxed, here and in the other crates' busiest entry points, because an `async fn` is
    /// compiled again in every crate that awaits it.
    pub fn send(&self, request: &Request) -> BoxFuture<'_, Result<Answer>> {
        Box::pin(self.exchange(request.encode_to_vec().into(), request.turn.is_some()))
    }

    async fn exchange(&self, body: Bytes, is_change: bool) -> Result<Answer> {
        // Leaves room for the envelope.
        if body.len() + 64 > limits::MESSAGE_BYTES {
            let cause = format!("a request has at most {} bytes", limits::MESSAGE_BYTES);
            return Err(Error::new(ErrorKind::LimitExceeded, "", cause));
        }
        let (mut first_failure, mut pause, mut was_sent) = (None, FIRST_PAUSE, false);
        let unknown = |cause: &dyn std::fmt::Display| {
            let cause = format!("the change may or may not have been made ({cause})");
            Error::new(ErrorKind::OutcomeUnknown, "", cause)
        };
        loop {
            let error = match self.channel().await {
                Ok(channel) => {
                    let error = match channel.call(body.clone()).await {
                        Ok(answer) => match &answer.failure {
                            Some(failure) if failure.kind() == ErrorKind::NotLeader => {
                                self.leave(&channel, &failure.subject).await;
                                Error::unavailable("", &failure.cause)
                            }
                            Some(failure)
                                if failure.kind() == ErrorKind::SessionExpired
                                    && was_sent
                                    && is_change =>
                            {
                                return Err(unknown(&failure.cause));
                            }
                            _ => return Ok(answer),
                        },
                        Err(lost) => lost,
                    };
                    was_sent = true;
                    error
                }
                Err(error) => error,
            };
            let waited = first_failure.get_or_insert_with(Instant::now).elapsed();
            let hopeful = error.kind() == ErrorKind::Unavailable
                && self.worth_waiting.load(Ordering::Relaxed);
            if !hopeful || waited >= self.retry_window {
                return Err(if was_sent && is_change { unknown(&error) } else { error });
            }
            tokio::time::sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    async fn channel(&self) -> Result<Channel> {
        let current = || self.channel.lock().clone().filter(Channel::is_open);
        if let Some(channel) = current() {
            return Ok(channel);
        }
        let mut addresses = self.addresses.lock().await;
        if let Some(channel) = current() {
            return Ok(channel);
        }
        let mut last_error = Error::invalid("", "no namenode address is configured");
        for _ in 0..addresses.len() {
            match Box::pin(self.connector.connect(&addresses[0])).await {
                Ok(channel) => {
                    self.worth_waiting.store(true, Ordering::Relaxed);
                    *self.channel.lock() = Some(channel.clone());
                    return Ok(channel);
                }
                Err(error) => last_error = error,
            }
            addresses.rotate_left(1);
        }
        if last_error.kind() != ErrorKind::Unavailable {
            return Err(last_error);
        }
        let cause = format!(
            "no namenode answers at {} ({}); start the cluster (`dfs cluster start`), or check the address",
            addresses.join(", "),
            last_error.cause()
        );
        Err(Error::unavailable("", cause))
    }

    /// Turns from a namenode that does not lead to the one that it names, or else to the next.
    async fn leave(&self, channel: &Channel, leader: &str) {
        let mut addresses = self.addresses.lock().await;
        if channel.is_open() {
            channel.close();
            addresses.rotate_left(1);
            if !leader.is_empty() {
                addresses.retain(|address| address != leader);
                addresses.insert(0, leader.into());
            }
        }
    }
}
