//! Stored forms of openraft's types, so that our formats do not change with its releases.

use std::collections::BTreeMap;

use dfs_protocol::{Error, ErrorKind, NodeId, Result, Version};
use openraft::impls::leader_id_adv::LeaderId;
use openraft::type_config::alias::{EntryOf, LogIdOf, SnapshotMetaOf, VoteOf};
use openraft::{BasicNode, EntryPayload, Membership, StoredMembership};
use prost::Message;

use super::{Batch, Types};
use crate::state::Command;

#[derive(Clone, Copy, PartialEq, Message)]
pub struct EntryId {
    #[prost(uint64, tag = 1)]
    pub term: u64,
    #[prost(uint64, tag = 2)]
    pub leader: u64,
    #[prost(uint64, tag = 3)]
    pub index: u64,
}

impl From<LogIdOf<Types>> for EntryId {
    fn from(id: LogIdOf<Types>) -> Self {
        Self { term: id.leader_id.term, leader: id.leader_id.node_id, index: id.index }
    }
}

impl EntryId {
    /// For one from a disk or a peer. No log grows this long, and sums of indexes would overflow.
    pub fn check(self) -> Result<()> {
        if self.index.max(self.term) >= 1 << 48 {
            return Err(Error::corrupt("", format!("no log has {self:?}")));
        }
        Ok(())
    }

    pub fn restore(self) -> LogIdOf<Types> {
        openraft::LogId::new(LeaderId { term: self.term, node_id: self.leader }, self.index)
    }
}

#[derive(Clone, Copy, Message)]
pub struct Vote {
    #[prost(uint64, tag = 1)]
    term: u64,
    #[prost(uint64, tag = 2)]
    leader: u64,
    #[prost(bool, tag = 3)]
    committed: bool,
}

impl From<&VoteOf<Types>> for Vote {
    fn from(vote: &VoteOf<Types>) -> Self {
        let LeaderId { term, node_id: leader } = vote.leader_id;
        Self { term, leader, committed: vote.committed }
    }
}

impl Vote {
    pub fn restore(self) -> VoteOf<Types> {
        let leader_id = LeaderId { term: self.term, node_id: self.leader };
        openraft::Vote { leader_id, committed: self.committed }
    }
}

#[derive(Clone, PartialEq, Message)]
pub struct Members {
    /// Two sets while the membership changes.
    #[prost(message, repeated, tag = 1)]
    voters: Vec<Voters>,
    /// Of voters and learners.
    #[prost(btree_map = "uint64, string", tag = 2)]
    addresses: BTreeMap<u64, String>,
}

#[derive(Clone, PartialEq, Message)]
struct Voters {
    #[prost(uint64, repeated, tag = 1)]
    ids: Vec<u64>,
}

impl Members {
    /// A group of one, whose address nobody needs yet.
    pub fn only(id: u64) -> Self {
        Self { voters: vec![Voters { ids: vec![id] }], addresses: [(id, String::new())].into() }
    }

    fn restore(self) -> Result<Membership<u64, BasicNode>> {
        let voters = self.voters.into_iter().map(|set| set.ids.into_iter().collect()).collect();
        let nodes = self.addresses.into_iter().map(|(id, addr)| (id, BasicNode { addr }));
        Membership::new(voters, nodes.collect::<BTreeMap<_, _>>())
            .map_err(|error| Error::corrupt("membership", error))
    }
}

impl From<&Membership<u64, BasicNode>> for Members {
    fn from(membership: &Membership<u64, BasicNode>) -> Self {
        let sets = membership.get_joint_config().iter();
        Self {
            voters: sets.map(|set| Voters { ids: set.iter().copied().collect() }).collect(),
            addresses: membership.nodes().map(|(id, node)| (*id, node.addr.clone())).collect(),
        }
    }
}

/// How far a state has come: the last entry applied, and the members as of then.
#[derive(Clone, PartialEq, Message)]
pub struct Progress {
    #[prost(message, optional, tag = 1)]
    pub applied: Option<EntryId>,
    #[prost(message, optional, tag = 2)]
    pub members_since: Option<EntryId>,
    #[prost(message, optional, tag = 3)]
    pub members: Option<Members>,
}

impl Progress {
    /// At `index`, in a group that has only ever had `member`.
    pub fn alone(member: NodeId, index: u64) -> Self {
        let applied = Some(EntryId { term: 0, leader: member.0, index });
        Self { applied, members_since: applied, members: Some(Members::only(member.0)) }
    }

    /// The index of the first entry that is not applied.
    pub fn next_index(&self) -> u64 {
        self.applied.map_or(0, |id| id.index + 1)
    }

    pub fn restore(self) -> Result<SnapshotMetaOf<Types>> {
        let members = self.members.map(Members::restore).transpose()?.unwrap_or_default();
        Ok(SnapshotMetaOf::<Types> {
            last_log_id: self.applied.map(EntryId::restore),
            last_membership: StoredMembership::new(
                self.members_since.map(EntryId::restore),
                members,
            ),
        })
    }
}

/// One record of the log file: an entry, a vote, a purge or a truncation.
#[derive(Message)]
pub struct Record {
    #[prost(message, optional, tag = 1)]
    pub entry: Option<EntryId>,
    /// With `entry`, for a change of membership.
    #[prost(message, optional, tag = 2)]
    pub members: Option<Members>,
    /// With `entry`: an encoded [`Commands`]. Opening the log need not decode it.
    #[prost(bytes = "vec", tag = 3)]
    pub commands: Vec<u8>,
    #[prost(message, optional, tag = 4)]
    pub vote: Option<Vote>,
    /// The last entry that has been purged.
    #[prost(message, optional, tag = 5)]
    pub purged: Option<EntryId>,
    /// The entries so far that have this index or a greater one are void.
    #[prost(uint64, optional, tag = 6)]
    pub keep_below: Option<u64>,
    /// A checkpoint from the leader, which ends at this entry, is about to be installed.
    #[prost(message, optional, tag = 7)]
    pub installing: Option<EntryId>,
}

#[derive(Message)]
pub struct Commands {
    #[prost(message, repeated, tag = 1)]
    pub list: Vec<Command>,
}

/// Refuses what has fields that this release does not know, which decoding would drop. So a release
/// that gives a command a new meaning, or an enum in it a new value, must add a field to say so.
pub fn decode_whole<M: Message + Default>(encoded: bytes::Bytes) -> Result<M> {
    let (length, message) = (encoded.len(), M::decode(encoded)?);
    if message.encoded_len() < length {
        let cause = format!(
            "it comes from a newer dfs than this one, {}; upgrade this namenode",
            Version::own()
        );
        return Err(Error::new(ErrorKind::Unsupported, "an entry of the log", cause));
    }
    Ok(message)
}

impl Record {
    pub fn of_entry(entry: &EntryOf<Types>) -> Self {
        let mut record = Self { entry: Some(entry.log_id.into()), ..Self::default() };
        match &entry.payload {
            EntryPayload::Blank => {}
            EntryPayload::Normal(batch) => record.commands = batch.commands.encode_to_vec(),
            EntryPayload::Membership(members) => record.members = Some(members.into()),
        }
        record
    }

    pub fn into_entry(self) -> Result<EntryOf<Types>> {
        let id = self.entry.ok_or_else(|| Error::corrupt("log", "a record is not an entry"))?;
        id.check()?;
        let payload = match self.members {
            Some(members) => EntryPayload::Membership(members.restore()?),
            None if self.commands.is_empty() => EntryPayload::Blank,
            None => {
                let bytes = self.commands.len();
                let commands = decode_whole::<Commands>(self.commands.into())?.into();
                EntryPayload::Normal(Batch { commands, bytes })
            }
        };
        Ok(openraft::Entry { log_id: id.restore(), payload })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_with_a_field_from_a_later_release_is_refused() {
        let entry = |later_field: &[u8]| {
            let command = [&Command::default().encode_to_vec(), later_field].concat();
            let mut commands = Vec::new();
            prost::encoding::bytes::encode(1, &command, &mut commands);
            let record = Record { entry: Some(EntryId::default()), commands, ..Record::default() };
            record.into_entry().map(drop).map_err(|error| error.kind())
        };
        let mut later_field = Vec::new();
        prost::encoding::bool::encode(9999, &true, &mut later_field);
        assert_eq!([entry(&[]), entry(&later_field)], [Ok(()), Err(ErrorKind::Unsupported)]);
    }
}
