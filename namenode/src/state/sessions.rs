//! Sessions: the replies that make a retry apply once, and the locks that they hold.
//!
//! The state knows a session only by a digest of its secret id. When it was last renewed is known
//! to the leader alone.

use bytes::Bytes;
use dfs_protocol::wire::{AcquireLock, Answer, LockNote, Turn};
use dfs_protocol::{Error, ErrorKind, InodeId, Result, limits};
use prost::Message;

use super::{Change, State, keys};

/// Short enough for the key of a reply to be stored inline.
const DIGEST_BYTES: usize = 12;
/// How far a session may run ahead of its oldest unanswered change.
const KEPT_REPLIES: u64 = limits::SESSION_WINDOW as u64;
const LOCK_BYTES: usize = 4096;

#[derive(Clone, Copy, Message)]
pub struct Session {
    /// Replies are kept from this sequence on.
    #[prost(uint64, tag = 1)]
    settled_below: u64,
    #[prost(uint64, tag = 2)]
    highest: u64,
}

#[derive(Message)]
struct Lock {
    #[prost(bytes = "bytes", tag = 1)]
    session: Bytes,
    #[prost(uint64, tag = 2)]
    node: u64,
    #[prost(bytes = "bytes", tag = 3)]
    note: Bytes,
}

pub enum Admission {
    Fresh(Session),
    Answered(Result<Bytes>),
}

pub fn session_digest(id: &[u8]) -> Bytes {
    Bytes::copy_from_slice(&blake3::hash(id).as_bytes()[..DIGEST_BYTES])
}

pub fn session_expired() -> Error {
    Error::new(ErrorKind::SessionExpired, "", "the session has ended, or was silent for too long")
}

impl State {
    /// The digest of every session.
    pub fn sessions(&self) -> Result<Vec<Bytes>> {
        let rows = self.table.scan(keys::session(b""))?;
        rows.keys().map(|key| Ok(Bytes::copy_from_slice(&key?[1..]))).collect()
    }

    /// What the change at this turn was answered, if it has been applied.
    pub fn earlier_outcome(&self, turn: &Turn) -> Result<Option<Result<Bytes>>> {
        let answer: Option<Answer> = self.table.get(&keys::reply(&turn.session, turn.sequence))?;
        Ok(answer.map(|answer| answer.failure.map_or(Ok(answer.value), |it| Err(it.into()))))
    }

    pub(super) fn admit(&self, turn: &Turn) -> Result<Admission> {
        let refuse = |error| Ok(Admission::Answered(Err(error)));
        let Some(session) = self.table.get::<Session>(&keys::session(&turn.session))? else {
            return refuse(session_expired());
        };
        let settled_below = session.settled_below.max(turn.settled_below);
        if turn.sequence < settled_below {
            return refuse(Error::new(
                ErrorKind::OutcomeUnknown,
                "",
                "the reply to this change is no longer kept",
            ));
        }
        if turn.sequence - settled_below >= KEPT_REPLIES || turn.sequence == u64::MAX {
            return refuse(Error::new(
                ErrorKind::LimitExceeded,
                "",
                "the session has too many changes under way",
            ));
        }
        let earlier =
            if turn.sequence <= session.highest { self.earlier_outcome(turn)? } else { None };
        Ok(earlier.map_or(Admission::Fresh(session), Admission::Answered))
    }

    pub(super) fn remember(&mut self, turn: &Turn, mut session: Session, outcome: &Result<Bytes>) {
        self.forget_replies(&turn.session, session, turn.settled_below);
        session.settled_below = session.settled_below.max(turn.settled_below);
        session.highest = session.highest.max(turn.sequence);
        self.table.put(keys::session(&turn.session), &session);
        self.table
            .insert(keys::reply(&turn.session, turn.sequence), &Answer::new(0, outcome.clone()));
    }

    fn forget_replies(&mut self, digest: &[u8], session: Session, below: u64) {
        for sequence in session.settled_below..below.min(session.highest + 1) {
            self.table.remove(keys::reply(digest, sequence));
        }
    }

    pub fn lock_note(&self, name: &str) -> Result<LockNote> {
        let lock: Option<Lock> = self.table.get(&keys::lock(name))?;
        let free = || Error::new(ErrorKind::NotFound, name, "nobody holds this lock");
        Ok(LockNote { note: lock.ok_or_else(free)?.note })
    }
}

impl Change<'_> {
    /// The digest of the command's session.
    pub(super) fn session(&self) -> Bytes {
        self.command.request.turn.as_ref().map(|turn| turn.session.clone()).unwrap_or_default()
    }

    pub(super) fn open_session(&mut self, digest: &[u8]) -> Result<()> {
        self.state.table.insert(keys::session(digest), &Session { settled_below: 1, highest: 0 });
        Ok(())
    }

    pub(super) fn end_session(&mut self, digest: &[u8]) -> Result<()> {
        let Some(session) = self.state.table.get(&keys::session(digest))? else { return Ok(()) };
        self.state.forget_replies(digest, session, u64::MAX);
        self.state.table.remove(keys::session(digest));
        let prefix = keys::owned(digest, b"");
        for key in self.state.table.scan(prefix.clone())?.keys().collect::<Result<Vec<_>>>()? {
            let thing = &key[prefix.len()..];
            if let Some(&(keys::LOCK | keys::TOKEN)) = thing.first() {
                self.state.table.remove(thing.into());
                self.state.table.remove(key);
            } else {
                self.end_writer(InodeId(keys::number(thing, 0)))?;
            }
        }
        Ok(())
    }

    /// A session can be renewed without a certificate, so a removed node could keep its locks.
    pub(super) fn end_sessions_with_locks_of(&mut self, node: u64) -> Result<()> {
        let locks: Vec<(_, Lock)> =
            self.state.table.scan(keys::lock(""))?.decoded().collect::<Result<_>>()?;
        let mut held = locks.iter().filter(|(_, lock)| lock.node == node);
        held.try_for_each(|(_, lock)| self.end_session(&lock.session))
    }

    pub(super) fn acquire_lock(&mut self, request: &AcquireLock) -> Result<()> {
        let AcquireLock { name, note } = request;
        if name.is_empty() || name.len() + note.len() > LOCK_BYTES {
            return Err(Error::invalid(
                "",
                format!("a lock has a name, and with its note at most {LOCK_BYTES} bytes"),
            ));
        }
        let key = keys::lock(name);
        if let Some(held) = self.state.table.get::<Lock>(&key)? {
            if held.node != self.command.node {
                return Err(Error::new(
                    ErrorKind::Busy,
                    name,
                    format!("datanode {} holds this lock", held.node),
                ));
            }
            self.state.table.remove(keys::owned(&held.session, &key));
        }
        let session = self.session();
        self.state.table.put(keys::owned(&session, &key), &());
        self.state.table.put(key, &Lock { session, node: self.command.node, note: note.clone() });
        Ok(())
    }

    pub(super) fn check_lock(&self) -> Result<()> {
        let name = &self.command.request.lock;
        if name.is_empty() {
            return Ok(());
        }
        match self.state.table.get::<Lock>(&keys::lock(name))? {
            Some(lock) if lock.session == self.session() => Ok(()),
            _ => Err(Error::new(ErrorKind::Busy, name, "this session does not hold the lock")),
        }
    }
}
