//! A call that opens or ends a writer may go unanswered, and its session outlive the outage. The
//! file would then stay locked for as long as the client runs. So once a namenode is back, the
//! session finds out whether it has such a writer, and abandons it.
//!
//! The change itself is not sent again, since its caller has moved on. An `Abandon` is sent in its
//! turn. If the change was made, that gets the change's answer; if not, it never will be.

use std::sync::Arc;
use std::time::Duration;

use dfs_protocol::wire::request::Operation;
use dfs_protocol::wire::{Abandon, Answer, Request, Truncated, Writer};
use dfs_protocol::{Error, ErrorKind};
use dfs_transport::NamenodeLink;

use super::{Session, Turn};

const PAUSE: Duration = Duration::from_millis(250);
/// No file has this inode, so abandoning it does nothing.
const NO_FILE: u64 = 0;

#[derive(Clone, Copy)]
pub(super) enum LooseEnd {
    Opening,
    Truncating,
    Closing(u64),
    Abandoning(u64),
}

impl LooseEnd {
    /// What is left of a call that got no answer, but `error`.
    pub fn of(request: &Request, error: &Error) -> Option<Self> {
        match request.operation.as_ref()? {
            Operation::Abandon(it) => Some(Self::Abandoning(it.inode)),
            _ if error.kind() != ErrorKind::OutcomeUnknown => None,
            Operation::Create(it) if it.close => None,
            Operation::Create(_) | Operation::Append(_) => Some(Self::Opening),
            Operation::Truncate(_) => Some(Self::Truncating),
            Operation::Publish(it) if it.close => Some(Self::Closing(it.inode)),
            _ => None,
        }
    }

    /// Goes on in the background until a namenode has answered, or the session has ended.
    pub fn tie_up(
        self,
        session: Arc<Session>,
        link: Arc<NamenodeLink>,
        mut request: Request,
        turn: Option<Turn>,
    ) {
        // A writer is let go of even if the lock that it was opened under is lost.
        request.lock.clear();
        tokio::spawn(session.ended.clone().run_until_cancelled_owned(async move {
            let known = match self {
                Self::Opening | Self::Truncating => NO_FILE,
                Self::Closing(inode) | Self::Abandoning(inode) => inode,
            };
            let answer = abandon(&session, &link, &mut request, known, turn).await;
            if let Some(inode) = self.writer_left_by(answer).filter(|it| *it != NO_FILE) {
                abandon(&session, &link, &mut request, inode, None).await;
            }
        }));
    }

    fn writer_left_by(self, answer: Answer) -> Option<u64> {
        match self {
            Self::Opening => Some(answer.decode_reply::<Writer>().ok()?.inode),
            Self::Truncating => Some(answer.decode_reply::<Truncated>().ok()?.rewrite?.inode),
            Self::Closing(inode) => answer.failure.map(|_| inode),
            Self::Abandoning(_) => None,
        }
    }
}

/// Tries until it has an answer, in `turn` or else in a new one.
async fn abandon(
    session: &Arc<Session>,
    link: &NamenodeLink,
    request: &mut Request,
    inode: u64,
    mut turn: Option<Turn>,
) -> Answer {
    request.operation = Some(Abandon { inode }.into());
    loop {
        if turn.is_none() {
            turn = session.take_turn().await.ok();
        }
        if let Some(turn) = &turn {
            request.turn = Some(turn.to_wire());
            match link.send(request).await {
                Ok(answer) => return answer,
                Err(_) => turn.mark_overdue(),
            }
        }
        tokio::time::sleep(PAUSE).await;
    }
}
