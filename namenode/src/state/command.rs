//! What the log holds, and what applying it tells the leader.
//!
//! A command carries everything that is not in the state: the time, the caller, and what the
//! leader chose at random or knew about liveness. It never carries a secret.

use bytes::Bytes;
use dfs_protocol::wire::{self, Request};
use dfs_protocol::{BlockId, Generation, NodeId};
use prost::{Message, Oneof};

use super::{KeyNumbers, NodeIds, Site, Tour};

#[derive(Clone, Message)]
pub struct Command {
    /// The leader's clock.
    #[prost(uint64, tag = 1)]
    pub time_ms: u64,
    /// Already authenticated.
    #[prost(string, tag = 2)]
    pub user: String,
    /// Who acts as `user` through `doas`. Only the audit log reads it.
    #[prost(string, optional, tag = 16)]
    pub proxy_user: Option<String>,
    /// Has no token. Its session is a digest, and a grant in it is a hash.
    #[prost(message, required, tag = 3)]
    pub request: Request,
    /// The datanode that is calling, or 0.
    #[prost(uint64, tag = 4)]
    pub node: u64,
    #[prost(message, optional, tag = 5)]
    pub placement: Option<Placement>,
    /// Trees too large to check here, which the leader found that the caller may delete.
    #[prost(uint64, repeated, tag = 6)]
    pub cleared_trees: Vec<u64>,
    /// Of the token or grant to make.
    #[prost(bytes = "bytes", tag = 7)]
    pub secret_hash: Bytes,
    /// Present instead of a request, for the namenode's own work.
    #[prost(
        oneof = "Chore",
        tags = "8, 9, 10, 11, 12, 13, 14, 15, 20, 21, 22, 23, 24, 110, 111, 112, 113, 114"
    )]
    pub chore: Option<Chore>,
}

impl Command {
    pub fn chore(chore: Chore) -> Self {
        Self { time_ms: dfs_protocol::now_ms(), chore: Some(chore), ..Self::default() }
    }
}

/// Where a block may go.
#[derive(Clone, PartialEq, Message)]
pub struct Placement {
    /// The chain for a new block, or the nodes to add to a reopened one.
    #[prost(uint64, repeated, tag = 1)]
    pub nodes: Vec<u64>,
    /// Why `nodes` is empty, if it is.
    #[prost(bool, tag = 2)]
    pub all_full: bool,
    /// Nodes to leave out of an append.
    #[prost(uint64, repeated, tag = 3)]
    pub silent: Vec<u64>,
}

#[derive(Clone, Oneof)]
pub enum Chore {
    /// A new leader's random number for block ids.
    #[prost(fixed64, tag = 8)]
    BeginEpoch(u64),
    /// By its digest.
    #[prost(bytes = "bytes", tag = 9)]
    OpenSession(Bytes),
    #[prost(bytes = "bytes", tag = 10)]
    EndSession(Bytes),
    /// One step of freeing what was deleted up to this time.
    #[prost(uint64, tag = 11)]
    Reclaim(u64),
    /// Replies with a new node id.
    #[prost(message, tag = 12)]
    AddNode(wire::Nothing),
    #[prost(message, tag = 13)]
    SetSite(Site),
    #[prost(message, tag = 14)]
    Amend(Amendment),
    /// Removes the token or grant that has this key, if it has lapsed.
    #[prost(bytes = "bytes", tag = 15)]
    Lapse(Bytes),
    #[prost(message, tag = 20)]
    NoteScrub(Scrub),
    /// Puts the brake on, unless this history has passed the position that a datanode has seen.
    #[prost(message, tag = 21)]
    Brake(wire::LogPosition),
    #[prost(message, tag = 22)]
    ReleaseBrake(wire::Nothing),
    /// The first command after a backup, with the id of the namenode that was made from it.
    #[prost(uint64, tag = 23)]
    BeginRestored(u64),
    #[prost(message, tag = 24)]
    SetTour(Tour),
    #[prost(message, tag = 110)]
    NoteJoined(wire::JoinedNode),
    #[prost(message, tag = 111)]
    LockOut(NodeIds),
    /// The namenodes that are in the group now.
    #[prost(message, tag = 112)]
    NoteGroup(NodeIds),
    #[prost(message, tag = 113)]
    TurnKeys(KeyNumbers),
    /// Moves on to the join secret that has this number, unless it is past that.
    #[prost(uint32, tag = 114)]
    AdvanceJoinSecret(u32),
}

/// How far the scheduled verification of one datanode has come.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct Scrub {
    #[prost(uint64, tag = 1)]
    pub node: u64,
    /// Of the latest pass.
    #[prost(uint64, tag = 2)]
    pub began_ms: u64,
    /// The last block that the pass has reached. Absent once it is over.
    #[prost(message, optional, tag = 3)]
    pub after: Option<BlockId>,
}

/// What was learnt about a block's replicas. It is ignored if a writer has opened the block since.
#[derive(Clone, PartialEq, Message)]
pub struct Amendment {
    #[prost(message, required, tag = 1)]
    pub block: BlockId,
    /// The block's generation when this was learnt.
    #[prost(uint64, tag = 2)]
    pub generation: u64,
    /// Freshly verified or copied.
    #[prost(uint64, repeated, tag = 3)]
    pub good: Vec<u64>,
    #[prost(uint64, repeated, tag = 4)]
    pub damaged: Vec<u64>,
    #[prost(uint64, repeated, tag = 5)]
    pub missing: Vec<u64>,
    /// Reported, but not recorded.
    #[prost(uint64, repeated, tag = 6)]
    pub found: Vec<u64>,
    /// To be deleted, if the rest of `good` makes up the block's replication.
    #[prost(uint64, repeated, tag = 7)]
    pub surplus: Vec<u64>,
}

/// Work for the leader. If it is lost, block reports and sweeps find it again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    Delete {
        node: NodeId,
        block: BlockId,
        generation: Generation,
    },
    /// The block has too few or too many replicas.
    Unsettled(BlockId),
    /// A writer has let go of the block, which repair left alone whatever became of this replica.
    Closed {
        node: NodeId,
        block: BlockId,
    },
}
