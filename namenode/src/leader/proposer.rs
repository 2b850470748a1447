//! Gathers waiting commands into one entry, commits it, and answers each caller.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use dfs_protocol::Result;
use dfs_transport::rpc::Responder;
use prost::Message;
use tokio::sync::{mpsc, oneshot};

use super::Leader;
use crate::raft::{Applied, BATCH_COMMANDS, Batch};
use crate::state::{Chore, Command, Effect};

/// A batch is closed once it has this much.
const BATCH_BYTES: usize = 1 << 20;

pub struct Proposal {
    command: Command,
    from: Option<IpAddr>,
    reply_to: ReplyTo,
}

pub enum ReplyTo {
    /// `secret` is the part of the reply that the log must not hold. Encoded messages merge when
    /// they are put end to end.
    Caller {
        responder: Responder,
        secret: Bytes,
    },
    Task(oneshot::Sender<Result<Bytes>>),
}

impl ReplyTo {
    pub fn send(self, outcome: Result<Bytes>) {
        match self {
            Self::Caller { responder, secret } if secret.is_empty() => responder.respond(outcome),
            Self::Caller { responder, secret } => {
                responder.respond(outcome.map(|reply| [reply, secret].concat().into()))
            }
            Self::Task(sender) => drop(sender.send(outcome)),
        }
    }
}

impl Leader {
    pub fn propose(&self, command: Command, from: Option<IpAddr>, reply_to: ReplyTo) {
        // If the term is over, dropping `reply_to` says so.
        self.proposals.send(Proposal { command, from, reply_to }).ok();
    }

    /// Proposes at once. The future gives the outcome.
    pub fn commit(
        &self,
        command: Command,
        from: Option<IpAddr>,
    ) -> impl Future<Output = Result<Bytes>> {
        let (sender, outcome) = oneshot::channel();
        self.propose(command, from, ReplyTo::Task(sender));
        async { outcome.await.unwrap_or_else(|_| Err(self.parts.group.not_leader())) }
    }

    pub async fn do_chore(&self, chore: Chore) -> Result<Bytes> {
        self.commit(Command::chore(chore), None).await
    }

    /// Proposes them together. One that is refused is logged, and does not stop the others.
    pub(super) async fn do_chores(&self, chores: impl IntoIterator<Item = Chore>) -> Result<()> {
        let outcomes: Vec<_> =
            chores.into_iter().map(|chore| self.commit(Command::chore(chore), None)).collect();
        for outcome in outcomes {
            match outcome.await {
                Err(error) if error.kind() == dfs_protocol::ErrorKind::NotLeader => {
                    return Err(error);
                }
                Err(error) => tracing::error!(%error, "background work was refused"),
                Ok(_) => {}
            }
        }
        Ok(())
    }

    /// Runs on the Raft thread. Commands that arrive during one commit make up the next.
    pub(super) async fn propose_queued(
        self: Arc<Self>,
        mut queue: mpsc::UnboundedReceiver<Proposal>,
    ) {
        while let Some(first) = queue.recv().await {
            let expected = BATCH_COMMANDS.min(queue.len() + 1);
            let (mut commands, mut callers, mut bytes) =
                (Vec::with_capacity(expected), Vec::with_capacity(expected), 0);
            let rest = std::iter::from_fn(|| queue.try_recv().ok());
            for Proposal { command, from, reply_to } in std::iter::once(first).chain(rest) {
                bytes += command.encoded_len();
                commands.push(command);
                callers.push((from, reply_to));
                if commands.len() == BATCH_COMMANDS || bytes >= BATCH_BYTES {
                    break;
                }
            }
            let batch = Batch::new(commands, bytes);
            let commands = batch.commands.clone();
            match self.parts.group.commit(batch).await {
                Ok(Applied { outcomes, effects }) => {
                    self.take_effects(&effects);
                    let endings =
                        callers.into_iter().zip(outcomes).map(|((from, reply_to), outcome)| {
                            reply_to.send(outcome.clone());
                            (from, outcome)
                        });
                    self.parts.audit.record(commands, endings.collect());
                }
                Err(error) => callers.into_iter().for_each(|(_, it)| it.send(Err(error.clone()))),
            }
        }
    }

    fn take_effects(&self, effects: &[Effect]) {
        for effect in effects {
            match *effect {
                Effect::Delete { node, block, generation } => {
                    self.roster.lock().order_delete(node, block, generation, Instant::now())
                }
                Effect::Unsettled(block) => self.inbox.lock().examine(block, None),
                Effect::Closed { node, block } => {
                    let is_doubted = self.roster.lock().may_have_lost(node, block, Instant::now());
                    if is_doubted {
                        self.inbox.lock().examine(block, Some(node));
                    }
                }
            }
        }
    }
}
