//! Keeps one user from starving the others, however many connections it has.
//!
//! A user who is over its share is not refused. Its connections are not read for a while, so its
//! calls wait in its own processes. A node's connection carries many users' calls, and never pauses.

use std::sync::Arc;
use std::time::Duration;

use dfs_transport::rpc::{Pause, Peer, Responder};
use dfs_transport::shares::{Pace, PerUser};
use tokio::sync::Semaphore;

/// How many changes and tasks a user has under way, and so how many another's can find ahead of it.
const PLACES: usize = 512;
/// A request takes one more place for each so many bytes.
const PLACE_BYTES: usize = 8 << 10;
/// What a call costs besides its handling: decrypting, framing and waking.
const CALL_TIME: Duration = Duration::from_micros(2);

pub struct Shares(PerUser<Share>);

pub struct Share {
    pace: Pace,
    places: Arc<Semaphore>,
}

/// What a call has cost so far.
pub struct Cost {
    pub time: Duration,
    /// The size of its request, unless it is answered already.
    pub unfinished_bytes: Option<usize>,
}

impl Default for Shares {
    fn default() -> Self {
        Self(PerUser::new(|| Share {
            pace: Pace::default(),
            places: Semaphore::new(PLACES).into(),
        }))
    }
}

impl Shares {
    /// `None` for a node's own calls, such as heartbeats, which wait for nobody.
    pub fn of(&self, peer: Peer, user: &str) -> Option<Arc<Share>> {
        (peer.node.is_none() || !user.is_empty()).then(|| self.0.of(user))
    }
}

/// Calls `go_on` now, or once the user has room.
pub fn admit(
    share: Option<Arc<Share>>,
    peer: Peer,
    cost: Cost,
    mut responder: Responder,
    go_on: impl FnOnce(Responder) + Send + 'static,
) -> Option<Pause> {
    let Some(share) = share else {
        go_on(responder);
        return None;
    };
    let is_due = peer.node.is_none() && share.pace.spend(cost.time + CALL_TIME);
    if let Some(bytes) = cost.unfinished_bytes {
        let places = PLACES.min(1 + bytes / PLACE_BYTES) as u32;
        let Ok(permit) = share.places.clone().try_acquire_many_owned(places) else {
            let waiting = async move {
                if let Ok(permit) = share.places.clone().acquire_many_owned(places).await {
                    responder.hold(permit);
                    go_on(responder);
                }
            };
            if peer.node.is_some() {
                tokio::spawn(waiting);
                return None;
            }
            return Some(Box::pin(waiting));
        };
        responder.hold(permit);
    }
    go_on(responder);
    is_due.then(|| Box::pin(async move { share.pace.give_way().await }) as Pause)
}

#[cfg(test)]
mod tests {
    use bytes::Bytes;
    use dfs_protocol::NodeId;
    use dfs_protocol::wire::Role;
    use dfs_transport::rpc::{self, Connector, Handler};
    use dfs_transport::{Authority, NodeIdentity, Trust};
    use tokio::sync::{mpsc, watch};
    use tokio::task::JoinSet;

    use super::*;

    /// Takes each call for a change by the user that its body names, and leaves it unanswered.
    struct Proposer {
        shares: Shares,
        admitted: mpsc::UnboundedSender<(Bytes, Responder)>,
        notices: watch::Sender<Bytes>,
    }

    impl Handler for Proposer {
        fn handle(
            self: &Arc<Self>,
            peer: Peer,
            user: Bytes,
            responder: Responder,
        ) -> Option<Pause> {
            responder.vouch();
            let share = self.shares.of(peer, str::from_utf8(&user).unwrap());
            let cost = Cost { time: Duration::ZERO, unfinished_bytes: Some(0) };
            let admitted = self.admitted.clone();
            admit(share, peer, cost, responder, move |it| drop(admitted.send((user, it))))
        }

        fn notices(&self) -> watch::Receiver<Bytes> {
            self.notices.subscribe()
        }
    }

    #[tokio::test]
    async fn a_user_past_its_places_waits_while_another_goes_ahead() {
        const CONNECTIONS: usize = 4;
        const CALLS: usize = 256;
        let identity = NodeIdentity { role: Role::Namenode, id: NodeId(1) };
        let own = Authority::generate().unwrap().credentials_for(identity).unwrap();
        let connector = Connector::new(&Trust::client(own.fingerprint())).unwrap();
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let (admitted, mut queue) = mpsc::unbounded_channel();
        let proposer =
            Proposer { shares: Shares::default(), admitted, notices: Default::default() };
        tokio::spawn(async move { rpc::serve(listener, &own, Arc::new(proposer)).await });

        let mut calls = JoinSet::new();
        for _ in 0..CONNECTIONS {
            let channel = connector.connect(&address).await.unwrap();
            for channel in std::iter::repeat_n(channel, CALLS) {
                calls.spawn(async move { channel.call("greedy".into()).await });
            }
        }
        let mut held = Vec::new();
        while held.len() < PLACES {
            held.push(queue.recv().await.unwrap().1);
        }
        let polite = connector.connect(&address).await.unwrap();
        calls.spawn(async move { polite.call("polite".into()).await });
        let (user, responder) = queue.recv().await.unwrap();
        assert_eq!(user, "polite");

        held.into_iter().chain([responder]).for_each(|it| it.respond(Ok(Bytes::new())));
        for _ in PLACES..CONNECTIONS * CALLS {
            queue.recv().await.unwrap().1.respond(Ok(Bytes::new()));
        }
        assert!(calls.join_all().await.into_iter().all(|it| it.unwrap().failure.is_none()));
    }
}
