//! Which nodes belong to the cluster, and the keys that change when one is removed.
//!
//! The ticket key with number N comes from the first N removals, so the node that was removed next
//! cannot know it. A new key is first only accepted, then seals, and at last is the only one.

use bytes::Bytes;
use dfs_protocol::ticket::TicketKey;
use dfs_protocol::wire::{DatanodeKeys, JoinedNode};
use dfs_protocol::{NodeId, Result};
use dfs_transport::Authority;
use prost::Message;

use super::{Change, Cluster, State, keys};
use crate::join_secret::Secret;

/// The numbers of the ticket keys in use. That of the last removal is accepted too.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct KeyNumbers {
    #[prost(uint32, tag = 1)]
    pub sealing: u32,
    #[prost(uint32, tag = 2)]
    pub oldest: u32,
}

#[derive(Clone, PartialEq, Message)]
pub struct NodeIds {
    #[prost(uint64, repeated, tag = 1)]
    pub ids: Vec<u64>,
}

impl Cluster {
    pub fn authority(&self) -> Authority {
        Authority { certificate: self.root_certificate.clone(), key: self.root_key.clone() }
    }

    pub fn join_secret(&self) -> Secret {
        Secret::of(&self.seed, self.join_secret_number)
    }

    pub fn check_join_secret(&self, text: &str) -> Result<()> {
        Secret::check(&self.seed, self.join_secret_number, text)
    }

    pub fn is_removed(&self, node: NodeId) -> bool {
        self.removed.contains(&node.0)
    }

    /// The next step towards having only the newest ticket key, if one is needed.
    pub fn next_key_numbers(&self) -> Option<KeyNumbers> {
        let (KeyNumbers { sealing, oldest }, newest) =
            (self.key_numbers, self.removed.len() as u32);
        match () {
            () if oldest < sealing => Some(KeyNumbers { sealing, oldest: sealing }),
            () if sealing < newest => Some(KeyNumbers { sealing: newest, oldest }),
            () => None,
        }
    }

    pub(super) fn datanode_keys(&self) -> DatanodeKeys {
        let key = |number: u32| {
            let mut hasher = blake3::Hasher::new_derive_key("dfs 2027 ticket key");
            hasher.update(&self.seed);
            for id in self.removed.iter().take(number as usize) {
                hasher.update(&id.to_le_bytes());
            }
            Bytes::copy_from_slice(hasher.finalize().as_bytes())
        };
        let mut numbers =
            vec![self.key_numbers.sealing, self.key_numbers.oldest, self.removed.len() as u32];
        numbers.dedup();
        let ticket_keys: Vec<_> = numbers.into_iter().map(key).collect();
        let mark =
            u64::from_le_bytes(blake3::hash(&ticket_keys.concat()).as_bytes().as_chunks().0[0]);
        DatanodeKeys { ticket_keys, removed: self.removed.clone(), mark }
    }

    /// No datanode has it, so a file may stay open across any number of removals.
    pub(super) fn handle_key(&self) -> TicketKey {
        TicketKey::new(blake3::derive_key("dfs 2027 handle key", &self.seed))
    }
}

impl State {
    pub fn joined_node(&self, node: NodeId) -> Result<Option<JoinedNode>> {
        self.table.get(&keys::joined_node(node))
    }

    pub fn joined_nodes(&self) -> Result<Vec<JoinedNode>> {
        self.table.scan(keys::joined_nodes())?.decoded().map(|row| Ok(row?.1)).collect()
    }

    pub(super) fn derive_keys(&mut self) -> Result<()> {
        self.datanode_keys = self.cluster.datanode_keys();
        self.ticket_key.replace(&self.datanode_keys.ticket_keys)
    }
}

impl Change<'_> {
    pub(super) fn note_joined(&mut self, node: &JoinedNode) -> Result<()> {
        let id = NodeId(node.id);
        let is_outdated =
            self.state.joined_node(id)?.is_some_and(|known| known.renewal > node.renewal);
        if !is_outdated && !self.state.cluster.is_removed(id) {
            self.state.table.put(keys::joined_node(id), node);
        }
        Ok(())
    }

    pub(super) fn lock_out(&mut self, nodes: &[u64]) -> Result<()> {
        for &node in nodes {
            self.end_sessions_with_locks_of(node)?;
            if self.state.joined_node(NodeId(node))?.is_some() {
                self.state.table.remove(keys::joined_node(NodeId(node)));
            }
        }
        self.edit_cluster(|cluster| super::blocks::add_new(&mut cluster.removed, nodes))
    }

    /// Locks out the namenodes that have left the group, however they did.
    pub(super) fn note_group(&mut self, members: &[u64]) -> Result<()> {
        let mut gone = self.state.cluster.namenodes.clone();
        gone.retain(|id| !members.contains(id));
        self.lock_out(&gone)?;
        self.edit_cluster(|cluster| cluster.namenodes = members.into())
    }

    /// Must be a command's last step, since the copy in memory is not rolled back.
    pub(super) fn edit_cluster(&mut self, change: impl FnOnce(&mut Cluster)) -> Result<()> {
        change(&mut self.state.cluster);
        self.state.table.put(keys::cluster(), &self.state.cluster);
        self.state.derive_keys()
    }
}
