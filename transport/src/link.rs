//! Typed calls to whichever namenode leads, repeated across lost connections.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use bytes::Bytes;
use dfs_protocol::wire::{Answer, ListNamenodes, Request};
use dfs_protocol::{Error, ErrorKind, NodeId, Operation, Result, limits};
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use prost::Message;

use crate::Trust;
use crate::namenodes::Namenodes;
use crate::relay::RESTART_GRACE;
use crate::rpc::Channel;

const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);
/// While a group elects, its callers look more often.
const LONGEST_GROUP_PAUSE: Duration = Duration::from_millis(80);
/// How long a call to one of a group waits before the others are asked whether they lead.
const SUSPICION: Duration = Duration::from_millis(400);

pub struct NamenodeLink {
    namenodes: Namenodes,
    retry_window: Duration,
    /// Until a namenode has been reached, and again once a whole window has been spent in vain, a
    /// failure to connect is reported at once. A command on many paths then waits only once.
    worth_waiting: AtomicBool,
    is_patient: bool,
    first_failure: OnceLock<Instant>,
    channel: Mutex<Option<Channel>>,
    /// Held while connecting, so that callers share one attempt. It has the last failure.
    connecting: tokio::sync::Mutex<Option<(Instant, Error)>>,
    /// Held by the one caller who looks for a new leader.
    probing: tokio::sync::Mutex<()>,
}

impl NamenodeLink {
    /// Connects on the first call.
    pub fn new(addresses: &[String], trust: &Trust, retry_window: Duration) -> Result<Self> {
        Ok(Self {
            namenodes: Namenodes::new(addresses, trust)?,
            retry_window,
            worth_waiting: AtomicBool::new(false),
            is_patient: false,
            first_failure: OnceLock::new(),
            channel: Mutex::default(),
            connecting: tokio::sync::Mutex::default(),
            probing: tokio::sync::Mutex::default(),
        })
    }

    /// Makes every call wait for a namenode, as a node that starts early must.
    #[must_use]
    pub fn patient(self) -> Self {
        Self { is_patient: true, ..self }
    }

    /// The configured addresses and those that have been learnt since, the likely leader's first.
    pub fn addresses(&self) -> Vec<String> {
        self.namenodes.addresses()
    }

    /// The namenode that leads now, and the address at which this link reaches it.
    pub async fn leader(&self) -> Result<(NodeId, String)> {
        self.call(ListNamenodes {}).await?;
        let channel = self.channel().await?;
        Ok((channel.node(), channel.address().into()))
    }

    pub(crate) fn remember_in(&self, path: &std::path::Path) {
        self.namenodes.remember_in(path);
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
                    let answer = match self.namenodes.are_several() {
                        true => self.call_unless_deposed(&channel, body.clone()).await,
                        false => channel.call(body.clone()).await,
                    };
                    let error = match answer {
                        Ok(answer) => match &answer.failure {
                            Some(failure) if failure.kind() == ErrorKind::NotLeader => {
                                self.leave(&channel, &failure.subject);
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
                    // Any other failure is a dismissal, which comes in place of being served.
                    was_sent |= error.kind() == ErrorKind::Unavailable;
                    error
                }
                Err(error) => error,
            };
            let waited = first_failure.get_or_insert_with(Instant::now).elapsed();
            let hopeful = error.kind() == ErrorKind::Unavailable
                && (self.is_patient || was_sent || self.is_worth_waiting());
            if !hopeful || waited >= self.retry_window {
                self.worth_waiting.store(false, Ordering::Relaxed);
                return Err(if was_sent && is_change { unknown(&error) } else { error });
            }
            tokio::time::sleep(pause).await;
            let longest =
                if self.namenodes.are_several() { LONGEST_GROUP_PAUSE } else { LONGEST_PAUSE };
            pause = longest.min(pause * 2);
        }
    }

    /// Of a group, one namenode always answers, but a gateway's port closes while it restarts.
    fn is_worth_waiting(&self) -> bool {
        self.worth_waiting.load(Ordering::Relaxed)
            || self.namenodes.is_relayed
                && self.first_failure.get_or_init(Instant::now).elapsed() < RESTART_GRACE
    }

    async fn channel(&self) -> Result<Channel> {
        let current = || self.channel.lock().clone().filter(Channel::is_open);
        if let Some(channel) = current() {
            return Ok(channel);
        }
        let asked = Instant::now();
        let mut last_failure = self.connecting.lock().await;
        if let Some(channel) = current() {
            return Ok(channel);
        }
        // Otherwise each caller in the queue would wait out a silent host in its turn.
        if let Some((_, error)) = last_failure.as_ref().filter(|(time, _)| *time > asked) {
            return Err(error.clone());
        }
        let connected = self.namenodes.connect().await;
        *last_failure = connected.as_ref().err().map(|error| (Instant::now(), error.clone()));
        let channel = connected?;
        self.worth_waiting.store(true, Ordering::Relaxed);
        *self.channel.lock() = Some(channel.clone());
        Ok(channel)
    }

    /// A frozen leader keeps its connections, so a long wait is a reason to look for a successor.
    fn call_unless_deposed<'a>(
        &'a self,
        channel: &'a Channel,
        body: Bytes,
    ) -> BoxFuture<'a, Result<Answer>> {
        let watch = async move {
            tokio::time::sleep(SUSPICION).await;
            let _probing = self.probing.lock().await;
            loop {
                if let Some(leader) = self.namenodes.successor_of(channel).await {
                    // That fails the call.
                    self.leave(channel, &leader);
                }
                tokio::time::sleep(SUSPICION / 2).await;
            }
        };
        Box::pin(async move {
            tokio::select! {
                biased;
                answer = channel.call(body) => answer,
                never = watch => never,
            }
        })
    }

    /// Turns from a namenode that does not lead to the one that it names, or else to the next.
    fn leave(&self, channel: &Channel, leader: &str) {
        if channel.is_open() {
            self.namenodes.turn_from(channel.address(), leader);
            channel.close();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicU32;

    use dfs_protocol::{Fingerprint, wire};

    use super::*;

    #[tokio::test]
    async fn callers_who_wait_together_share_a_failure_to_connect() {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let trust = Trust::client(Fingerprint::of(b""));
        let link = NamenodeLink::new(&[address], &trust, Duration::ZERO).unwrap();
        let attempts = AtomicU32::new(0);
        let hang_up = async {
            while listener.accept().await.is_ok() {
                attempts.fetch_add(1, Ordering::Relaxed);
            }
        };
        let calls = futures_util::future::join_all((0..10).map(|_| link.call(wire::WhoAmI {})));
        tokio::select! {
            () = hang_up => unreachable!(),
            outcomes = calls => assert!(outcomes.iter().all(Result::is_err)),
        }
        assert_eq!(attempts.into_inner(), 1);
    }
}
