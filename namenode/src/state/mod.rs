//! The replicated state: the namespace, blocks, sessions and users, and the commands that change it.
//!
//! Applying a command reads no clock and draws no random number, so a replay gives the same state.
//! A refused command leaves no trace but its reply: its writes are rolled back.

mod access;
mod acl;
mod admission;
mod apply;
mod attributes;
mod blocks;
mod command;
mod datanodes;
mod delegation;
mod drafts;
mod edit;
mod health;
mod history;
mod inode;
mod keys;
mod names;
mod publish;
mod reads;
mod reclaim;
mod rename;
mod sessions;
mod subtree;
mod tree;
mod type_quotas;
mod users;
mod writers;

use bytes::Bytes;
use dfs_protocol::ticket::TicketKey;
use dfs_protocol::wire::{Caller, DatanodeKeys};
use dfs_protocol::{Error, Generation, InodeId, NodeId, Result};
use prost::Message;
use sled::IVec;

pub use self::access::{NODE_USER, check_name, denied, require_superuser};
pub use self::admission::{KeyNumbers, NodeIds};
pub use self::blocks::{Block, BlockSweep, TICKET_MS};
pub use self::command::{Amendment, Chore, Command, Effect, Placement, Scrub};
pub use self::datanodes::{Datanode, Site, Tour};
pub use self::drafts::OpenSweep;
use self::edit::QuotaWatch;
pub use self::sessions::{session_digest, session_expired};
pub use self::subtree::SubtreeCheck;
pub use self::users::{TOKEN_ID_CHARS, Token, hash_secret, token_text};
use crate::storage::table::{Key, Table};

/// The id of the namenode that a cluster starts with.
pub const FOUNDER: NodeId = NodeId(1);

/// The cluster's keys, and whom it has shut out.
#[derive(Clone, Message)]
#[prost(skip_debug)]
pub struct Cluster {
    #[prost(string, tag = 1)]
    pub superuser: String,
    #[prost(bytes = "bytes", tag = 2)]
    pub root_certificate: Bytes,
    #[prost(bytes = "bytes", tag = 3)]
    pub root_key: Bytes,
    /// Of the ticket keys and the join secrets.
    #[prost(bytes = "bytes", tag = 4)]
    pub seed: Bytes,
    #[prost(uint32, tag = 6)]
    pub join_secret_number: u32,
    /// The nodes that are locked out, in the order of their removal.
    #[prost(uint64, repeated, tag = 7)]
    pub removed: Vec<u64>,
    #[prost(message, required, tag = 8)]
    pub key_numbers: KeyNumbers,
    /// The members of the group, when a leader last looked.
    #[prost(uint64, repeated, tag = 9)]
    pub namenodes: Vec<u64>,
}

/// The last id of each kind that was issued, and how many blocks there are.
#[derive(Clone, Copy, Message)]
struct Counters {
    #[prost(uint64, tag = 1)]
    inode: u64,
    #[prost(uint64, tag = 2)]
    node: u64,
    #[prost(fixed64, tag = 3)]
    epoch: u64,
    #[prost(uint64, tag = 4)]
    block: u64,
    #[prost(uint64, tag = 150)]
    recorded_blocks: u64,
}

pub struct State {
    pub table: Table,
    pub cluster: Cluster,
    pub ticket_key: TicketKey,
    pub datanode_keys: DatanodeKeys,
    /// Seals the handles of open files.
    handle_key: TicketKey,
    /// Of the last command applied.
    generation: Generation,
}

/// A command that is being applied.
struct Change<'a> {
    state: &'a mut State,
    command: &'a Command,
    caller: &'a Caller,
    effects: &'a mut Vec<Effect>,
    quotas: Vec<QuotaWatch>,
}

impl State {
    pub fn open(table: Table) -> Result<Self> {
        let cluster: Cluster = table.get(&keys::cluster())?.ok_or_else(|| lost("the cluster"))?;
        let mut state = Self {
            table,
            ticket_key: TicketKey::new(dfs_protocol::random_bytes()),
            datanode_keys: DatanodeKeys::default(),
            handle_key: cluster.handle_key(),
            cluster,
            generation: Generation(0),
        };
        state.derive_keys().map(|()| state)
    }

    /// The rows of a new cluster, in order.
    pub fn genesis(cluster: &Cluster, token: &[u8], now_ms: u64) -> Vec<(Key, IVec)> {
        let counters = Counters { inode: tree::RESERVED.0, node: FOUNDER.0, ..Counters::default() };
        let mut rows = vec![row(keys::cluster(), cluster), row(keys::counters(), &counters)];
        rows.extend(tree::roots(&cluster.superuser, now_ms));
        rows.extend(users::founder(&cluster.superuser, token, now_ms));
        rows.sort();
        rows
    }

    /// For an order: later than every command applied, and earlier than all that follow.
    pub fn order_generation(&self) -> Generation {
        Generation(self.generation.0 + 1)
    }

    fn counters(&self) -> Result<Counters> {
        self.table.get(&keys::counters())?.ok_or_else(|| lost("the counters"))
    }
}

impl Change<'_> {
    fn now(&self) -> i64 {
        self.command.time_ms as i64
    }

    fn count(&mut self, advance: impl FnOnce(&mut Counters)) -> Result<Counters> {
        let mut counters = self.state.counters()?;
        advance(&mut counters);
        self.state.table.put(keys::counters(), &counters);
        Ok(counters)
    }

    fn new_inode_id(&mut self) -> Result<InodeId> {
        Ok(InodeId(self.count(|counters| counters.inode += 1)?.inode))
    }
}

fn row(key: Key, value: &impl Message) -> (Key, IVec) {
    (key, value.encode_to_vec().into())
}

/// A record that others refer to is absent.
fn lost(what: impl std::fmt::Display) -> Error {
    Error::corrupt("", format!("the namenode has no record of {what}"))
}

/// A reply as it is sent.
pub fn encoded(reply: impl Message) -> Bytes {
    reply.encode_to_vec().into()
}
