//! Serves calls: finds out who is calling, then answers at once, proposes a change, or starts a task.
//!
//! Reads and proposals run on the connection's task, since a hand-off costs more than they do.

mod identity;
mod requests;
mod route;
mod shares;

use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use dfs_protocol::wire::request::Operation;
use dfs_protocol::wire::{Request, Role};
use dfs_protocol::{Error, ErrorKind, Result, Version, now_ms};
use dfs_transport::log_refusal;
use dfs_transport::rpc::{Handler, Pause, Peer, Responder};
use prost::Message;
use tokio::sync::watch;

use self::requests::Requests;
use self::route::{Route, route};
use self::shares::{Cost, Shares};
use crate::leader::{Leader, ReplyTo};
use crate::raft::Group;
use crate::state::Command;

pub struct Service {
    group: Group,
    shares: Shares,
    leader: watch::Sender<Option<Arc<Leader>>>,
    /// The addresses of the group, for every caller.
    pub notice: watch::Sender<Bytes>,
    pub requests: Requests,
}

impl Service {
    pub fn new(group: Group) -> Self {
        Self {
            group,
            shares: Shares::default(),
            leader: watch::Sender::new(None),
            notice: watch::Sender::default(),
            requests: Requests::new(),
        }
    }

    pub fn leader(&self) -> Option<Arc<Leader>> {
        self.leader.borrow().clone()
    }

    pub fn set_leader(&self, leader: Option<Arc<Leader>>) {
        self.leader.send_replace(leader);
    }

    /// Returns once this node leads.
    pub async fn until_led(&self) {
        self.leader.subscribe().wait_for(Option::is_some).await.ok();
    }
}

impl Handler for Service {
    fn handle(self: &Arc<Self>, peer: Peer, body: Bytes, responder: Responder) -> Option<Pause> {
        if let Some(node) = peer.node.filter(|node| node.role == Role::Namenode) {
            if self.group.is_locked_out(node.id) {
                log_refusal(peer.address.ip(), node.removed());
                responder.dismiss(node.removed());
            } else {
                self.group.serve_peer(node.id, peer.address.ip(), body, responder);
            }
            return None;
        }
        let Some(leader) = self.leader() else {
            responder.respond(Err(self.group.not_leader()));
            return None;
        };
        serve(leader, self, peer, body, responder)
    }

    fn notices(&self) -> watch::Receiver<Bytes> {
        self.notice.subscribe()
    }
}

fn serve(
    leader: Arc<Leader>,
    service: &Service,
    peer: Peer,
    body: Bytes,
    mut responder: Responder,
) -> Option<Pause> {
    let began = Instant::now();
    let sent_bytes = body.len();
    let request = match Request::decode(body) {
        // Decoding drops unknown fields, and a change without one of its terms is another change.
        Ok(it)
            if peer.version > Version::own()
                && it.turn.is_some()
                && it.encoded_len() < sent_bytes =>
        {
            let cause = format!(
                "the namenode runs dfs {}, which lacks part of this request of dfs {}; upgrade the namenodes",
                Version::own(),
                peer.version
            );
            responder.respond(Err(Error::new(ErrorKind::Unsupported, "", cause)));
            return None;
        }
        Ok(request) => request,
        Err(error) => {
            responder.respond(Err(Error::invalid("request", error)));
            return None;
        }
    };
    if let Some(operation) = &request.operation {
        responder.report_to(service.requests.observer(operation));
    }
    let mut command = Command { time_ms: now_ms(), request, ..Command::default() };
    if peer.node.is_some()
        && let Some(cause) = identity::dismissal(&leader.parts.storage.read(), peer, &command)
    {
        if cause.kind() == ErrorKind::PermissionDenied {
            log_refusal(peer.address.ip(), &cause);
        }
        responder.dismiss(cause);
        return None;
    }
    let routed = route(&leader, &leader.parts.storage.read(), peer, &mut command);
    let renews = matches!(command.request.operation, Some(Operation::RenewSession(_)));
    if !command.user.is_empty() || (renews && routed.is_ok()) {
        responder.vouch();
    }
    // These may wait for long, and a connection that is paused behind them cannot renew its session.
    let is_slow = matches!(command.request.operation, Some(Operation::Summarize(_)))
        || matches!(routed, Ok(Route::Change { ready: Ok(Some(_)), .. }));
    let is_unfinished = !is_slow && matches!(routed, Ok(Route::Task(_) | Route::Change { .. }));
    let cost =
        Cost { time: began.elapsed(), unfinished_bytes: is_unfinished.then_some(sent_bytes) };
    let share = service.shares.of(peer, &command.user);
    let go_on = move |responder| follow(leader, peer, command, routed, responder);
    shares::admit(share, peer, cost, responder, go_on)
}

fn follow(
    leader: Arc<Leader>,
    peer: Peer,
    mut command: Command,
    routed: Result<Route>,
    responder: Responder,
) {
    let host = Some(peer.address.ip());
    let refuse = move |leader: &Leader, command, error: Error| {
        if matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::Unauthenticated) {
            leader.parts.audit.refusal(command, peer.address.ip(), error.clone());
        }
        error
    };
    match routed {
        Err(error) => leader.answer(responder, Err(refuse(&leader, command, error))),
        Ok(Route::Reply(reply)) => leader.answer(responder, Ok(reply)),
        Ok(Route::Task(task)) => drop(tokio::spawn(async move {
            leader.answer(responder, task.await.map_err(|error| refuse(&leader, command, error)));
        })),
        Ok(Route::Change { secret, ready: Ok(None), .. }) => {
            leader.propose(command, host, ReplyTo::Caller { responder, secret })
        }
        Ok(Route::Change { secret, ready, caller }) => drop(tokio::spawn(async move {
            let reply_to = ReplyTo::Caller { responder, secret };
            let ready = match ready {
                Ok(Some(obstacle)) => leader.overcome(obstacle, &mut command, &caller, host).await,
                other => other.map(drop),
            };
            let Err(error) = ready else { return leader.propose(command, host, reply_to) };
            // A retry of a change that was applied gets its first answer, whatever is so now.
            let earlier = command
                .request
                .turn
                .as_ref()
                .and_then(|turn| leader.parts.storage.read().earlier_outcome(turn).ok()?);
            leader
                .answer(reply_to, earlier.unwrap_or_else(|| Err(refuse(&leader, command, error))));
        })),
    }
}
