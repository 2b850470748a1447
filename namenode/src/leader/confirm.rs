//! Holds back each answer that did not go through the log until a majority has confirmed, after
//! the answer was made, that this term goes on. So a deposed leader serves nothing stale and gives
//! no orders, whatever the clocks do. Answers that wait together share one round of heartbeats.

use std::sync::Arc;

use bytes::Bytes;
use dfs_protocol::Result;
use tokio::sync::mpsc;

use super::{Leader, ReplyTo};

pub type Unconfirmed = (ReplyTo, Result<Bytes>);

impl Leader {
    pub fn answer(&self, reply_to: impl Into<ReplyTo>, outcome: Result<Bytes>) {
        if self.parts.group.is_unopposed() {
            reply_to.into().send(outcome);
        } else {
            // If the term is over, dropping `reply_to` says so.
            self.unconfirmed.send((reply_to.into(), outcome)).ok();
        }
    }

    /// Runs on the Raft thread.
    pub(super) async fn confirm_queued(
        self: Arc<Self>,
        mut queue: mpsc::UnboundedReceiver<Unconfirmed>,
    ) {
        let (group, mut answers) = (&self.parts.group, Vec::new());
        while queue.recv_many(&mut answers, usize::MAX).await > 0 {
            let is_confirmed = group.confirm_leadership().await == Ok(self.term);
            for (reply_to, outcome) in answers.drain(..) {
                reply_to.send(if is_confirmed { outcome } else { Err(group.not_leader()) });
            }
        }
    }
}

impl From<dfs_transport::rpc::Responder> for ReplyTo {
    fn from(responder: dfs_transport::rpc::Responder) -> Self {
        Self::Caller { responder, secret: Bytes::new() }
    }
}
