//! Serves calls: finds out who is calling, then answers at once, proposes a change, or starts a task.
//!
//! Reads and proposals run on the connection's task, since a hand-off costs more than they do.

mod identity;
mod requests;
mod route;

use std::sync::Arc;

use bytes::Bytes;
use dfs_protocol::wire::request::Operation;
use dfs_protocol::wire::{Request, Role};
use dfs_protocol::{Error, ErrorKind, Version, now_ms};
use dfs_transport::log_refusal;
use dfs_transport::rpc::{Handler, Peer, Responder};
use prost::Message;
use tokio::sync::watch;

use self::requests::Requests;
use self::route::{Route, route};
use crate::leader::{Leader, ReplyTo};
use crate::raft::Group;
use crate::state::Command;

pub struct Service {
    group: Group,
    leader: watch::Sender<Option<Arc<Leader>>>,
    /// The addresses of the group, for every caller.
    pub notice: watch::Sender<Bytes>,
    pub requests: Requests,
}

impl Service {
    pub fn new(group: Group) -> Self {
        Self {
            group,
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
    fn handle(self: &Arc<Self>, peer: Peer, body: Bytes, responder: Responder) {
        if let Some(node) = peer.node.filter(|node| node.role == Role::Namenode) {
            if self.group.is_locked_out(node.id) {
                log_refusal(peer.address.ip(), node.removed());
                return responder.dismiss(node.removed());
            }
            return self.group.serve_peer(node.id, peer.address.ip(), body, responder);
        }
        match self.leader() {
            None => responder.respond(Err(self.group.not_leader())),
            Some(leader) => serve(leader, &self.requests, peer, body, responder),
        }
    }

    fn notices(&self) -> watch::Receiver<Bytes> {
        self.notice.subscribe()
    }
}

fn serve(
    leader: Arc<Leader>,
    requests: &Requests,
    peer: Peer,
    body: Bytes,
    mut responder: Responder,
) {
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
            return responder.respond(Err(Error::new(ErrorKind::Unsupported, "", cause)));
        }
        Ok(request) => request,
        Err(error) => return responder.respond(Err(Error::invalid("request", error))),
    };
    if let Some(operation) = &request.operation {
        responder.report_to(requests.observer(operation));
    }
    let mut command = Command { time_ms: now_ms(), request, ..Command::default() };
    if peer.node.is_some()
        && let Some(cause) = identity::dismissal(&leader.parts.storage.read(), peer, &command)
    {
        if cause.kind() == ErrorKind::PermissionDenied {
            log_refusal(peer.address.ip(), &cause);
        }
        return responder.dismiss(cause);
    }
    let host = Some(peer.address.ip());
    let refuse = move |leader: &Leader, command, error: Error| {
        if matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::Unauthenticated) {
            leader.parts.audit.refusal(command, peer.address.ip(), error.clone());
        }
        error
    };
    let routed = route(&leader, &leader.parts.storage.read(), peer, &mut command);
    let renews = matches!(command.request.operation, Some(Operation::RenewSession(_)));
    if !command.user.is_empty() || (renews && routed.is_ok()) {
        responder.vouch();
    }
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
