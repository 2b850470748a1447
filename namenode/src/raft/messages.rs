//! What namenodes say to each other. A connection that shows a namenode's certificate carries
//! these and nothing else, and no other connection carries them.

use dfs_protocol::Result;
use dfs_protocol::wire::{CheckupOrder, ReadBackup};
use openraft::raft::{
    AppendEntriesRequest, AppendError, AppendResult, ConflictHint, VoteRequest, VoteResponse,
};
use prost::{Message, Oneof};

use super::Types;
use super::codec::{EntryId, Record, Vote};

/// An append is cut short once it has this much. Raft sends the rest next.
const APPEND_BYTES: usize = 1 << 20;

#[derive(Message)]
pub struct PeerCall {
    #[prost(oneof = "Ask", tags = "1, 2, 3, 4, 5, 6, 7, 150")]
    pub ask: Option<Ask>,
}

#[derive(Oneof)]
pub enum Ask {
    /// Answered with [`Appended`].
    #[prost(message, tag = 1)]
    Append(Append),
    /// Answered with a [`Ballot`], as is the next.
    #[prost(message, tag = 2)]
    Vote(Ballot),
    #[prost(message, tag = 3)]
    PreVote(Ballot),
    /// Answered with the follower's [`Vote`], once it has fetched and installed the checkpoint.
    #[prost(message, tag = 4)]
    Offer(Offer),
    /// Answered with a `BackupPiece`, from a checkpoint that is already there.
    #[prost(message, tag = 5)]
    Fetch(ReadBackup),
    /// Answered with a [`Welcome`].
    #[prost(message, tag = 6)]
    Greet(Greeting),
    /// Answered with nothing.
    #[prost(message, tag = 7)]
    HandOver(HandOver),
    /// Answered with a `Checkup`.
    #[prost(message, tag = 150)]
    Examine(CheckupOrder),
}

/// A leader that is stopping names its successor, which stands at once.
#[derive(Message)]
pub struct HandOver {
    #[prost(message, required, tag = 1)]
    pub vote: Vote,
    #[prost(uint64, tag = 2)]
    pub successor: u64,
    #[prost(message, optional, tag = 3)]
    pub last: Option<EntryId>,
}

#[derive(Message)]
pub struct Append {
    #[prost(message, required, tag = 1)]
    vote: Vote,
    #[prost(message, optional, tag = 2)]
    previous: Option<EntryId>,
    #[prost(message, repeated, tag = 3)]
    entries: Vec<Record>,
    #[prost(message, optional, tag = 4)]
    committed: Option<EntryId>,
}

impl From<AppendEntriesRequest<Types>> for Append {
    fn from(request: AppendEntriesRequest<Types>) -> Self {
        let mut bytes = 0;
        let entries = request.entries.iter().map_while(|entry| {
            let record = (bytes < APPEND_BYTES).then(|| Record::of_entry(entry))?;
            bytes += record.encoded_len();
            Some(record)
        });
        Self {
            vote: (&request.vote).into(),
            previous: request.prev_log_id.map(Into::into),
            entries: entries.collect(),
            committed: request.leader_commit.map(Into::into),
        }
    }
}

impl Append {
    pub fn restore(self) -> Result<AppendEntriesRequest<Types>> {
        [self.previous, self.committed].into_iter().flatten().try_for_each(EntryId::check)?;
        Ok(AppendEntriesRequest {
            vote: self.vote.restore(),
            prev_log_id: self.previous.map(EntryId::restore),
            entries: self.entries.into_iter().map(Record::into_entry).collect::<Result<_>>()?,
            leader_commit: self.committed.map(EntryId::restore),
        })
    }
}

#[derive(Message)]
pub struct Appended {
    #[prost(message, optional, tag = 1)]
    accepted: Option<EntryId>,
    #[prost(message, optional, tag = 2)]
    higher_vote: Option<Vote>,
    #[prost(message, optional, tag = 3)]
    conflict: Option<EntryId>,
    /// With `conflict`: samples of the follower's log, if it gave any.
    #[prost(message, repeated, tag = 4)]
    hint: Vec<EntryId>,
}

impl From<AppendResult<Types>> for Appended {
    fn from(result: AppendResult<Types>) -> Self {
        match result {
            Ok(last) => Self { accepted: last.map(Into::into), ..Self::default() },
            Err(AppendError::HigherVote(vote)) => {
                Self { higher_vote: Some((&vote).into()), ..Self::default() }
            }
            Err(AppendError::Conflict { log_id, hint }) => Self {
                conflict: Some(log_id.into()),
                hint: hint.into_iter().flat_map(|it| it.log_ids).map(Into::into).collect(),
                ..Self::default()
            },
        }
    }
}

impl Appended {
    pub fn restore(self) -> AppendResult<Types> {
        if let Some(vote) = self.higher_vote {
            return Err(AppendError::HigherVote(vote.restore()));
        }
        let Some(conflict) = self.conflict else { return Ok(self.accepted.map(EntryId::restore)) };
        let samples: Vec<_> = self.hint.into_iter().map(EntryId::restore).collect();
        let hint = (!samples.is_empty()).then(|| ConflictHint::new(samples));
        Err(AppendError::Conflict { log_id: conflict.restore(), hint })
    }
}

#[derive(Message)]
pub struct Ballot {
    #[prost(message, required, tag = 1)]
    vote: Vote,
    #[prost(message, optional, tag = 2)]
    last: Option<EntryId>,
    /// In an answer.
    #[prost(bool, tag = 3)]
    is_granted: bool,
}

impl From<VoteRequest<Types>> for Ballot {
    fn from(VoteRequest { vote, last_log_id, .. }: VoteRequest<Types>) -> Self {
        Self { vote: (&vote).into(), last: last_log_id.map(Into::into), is_granted: false }
    }
}

impl From<VoteResponse<Types>> for Ballot {
    fn from(VoteResponse { vote, last_log_id, vote_granted }: VoteResponse<Types>) -> Self {
        Self { vote: (&vote).into(), last: last_log_id.map(Into::into), is_granted: vote_granted }
    }
}

impl Ballot {
    pub fn into_request(self) -> VoteRequest<Types> {
        VoteRequest::new(self.vote.restore(), self.last.map(EntryId::restore))
    }

    pub fn into_response(self) -> VoteResponse<Types> {
        VoteResponse::new(self.vote.restore(), self.last.map(EntryId::restore), self.is_granted)
    }
}

/// The leader no longer has the entries that a follower lacks.
#[derive(Message)]
pub struct Offer {
    #[prost(message, required, tag = 1)]
    pub vote: Vote,
    /// The number of the checkpoint to fetch.
    #[prost(uint64, tag = 2)]
    pub checkpoint: u64,
    /// The leader's own address, which a follower that is far behind may not know.
    #[prost(string, tag = 3)]
    pub address: String,
}

#[derive(Message)]
pub struct Greeting {
    /// The caller's. An unspecified host stands for the one that the call came from.
    #[prost(string, tag = 1)]
    pub address: String,
    /// Where the caller reached the callee.
    #[prost(string, tag = 2)]
    pub dialled: String,
    /// It has never heard from a leader, so it cannot be a member that was removed.
    #[prost(bool, tag = 3)]
    pub is_new: bool,
}

#[derive(Message)]
pub struct Welcome {
    /// The caller's address, with its host filled in.
    #[prost(string, tag = 1)]
    pub address: String,
    /// The leader's address, if it is known.
    #[prost(string, tag = 2)]
    pub leader: String,
    /// The leader has the caller as a voter, at that address.
    #[prost(bool, tag = 3)]
    pub is_recorded: bool,
}
