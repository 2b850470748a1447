//! What is recorded of each datanode: where it is, what it holds, and whether it is in service.

use dfs_protocol::wire::{Duty, NodeAddress};
use dfs_protocol::{NodeId, Result};
use prost::Message;

use super::{Change, State, keys, lost};

#[derive(Clone, PartialEq, Message)]
pub struct Datanode {
    #[prost(message, required, tag = 1)]
    pub site: Site,
    /// The number and the bytes of its recorded replicas.
    #[prost(uint64, tag = 2)]
    pub replicas: u64,
    #[prost(uint64, tag = 3)]
    pub used: u64,
    #[prost(message, required, tag = 4)]
    pub tour: Tour,
}

/// What a datanode says of itself.
#[derive(Clone, PartialEq, Message)]
pub struct Site {
    #[prost(uint64, tag = 1)]
    pub node: u64,
    #[prost(string, tag = 2)]
    pub address: String,
    #[prost(string, tag = 3)]
    pub name: String,
    #[prost(string, tag = 4)]
    pub rack: String,
    #[prost(string, tag = 110)]
    pub version: String,
}

/// What an administrator has said of it.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct Tour {
    #[prost(uint64, tag = 1)]
    pub node: u64,
    #[prost(enumeration = "Duty", tag = 2)]
    pub duty: i32,
    /// When a maintenance ends.
    #[prost(uint64, tag = 3)]
    pub until_ms: u64,
}

impl State {
    pub fn datanode(&self, node: NodeId) -> Result<Option<Datanode>> {
        self.table.get(&keys::datanode(node))
    }

    /// A removed one is left out once no block names it. Its record stays, for writers that had it.
    pub fn datanodes(&self) -> Result<Vec<(NodeId, Datanode)>> {
        let rows = self.table.scan(keys::datanodes())?.decoded();
        let rows = rows.map(|row| row.map(|(key, node)| (NodeId(keys::number(&key, 0)), node)));
        let mut nodes: Vec<(_, Datanode)> = rows.collect::<Result<_>>()?;
        nodes.retain(|(id, node)| node.replicas > 0 || !self.cluster.is_removed(*id));
        Ok(nodes)
    }

    pub fn known_datanode(&self, node: NodeId) -> Result<Datanode> {
        self.datanode(node)?.ok_or_else(|| lost("a datanode"))
    }

    pub(super) fn addresses(&self, nodes: &[u64]) -> Result<Vec<NodeAddress>> {
        let address = |&id: &u64| {
            Ok(NodeAddress { id, address: self.known_datanode(NodeId(id))?.site.address })
        };
        nodes.iter().map(address).collect()
    }
}

impl Change<'_> {
    pub(super) fn set_site(&mut self, site: &Site) -> Result<()> {
        let node = NodeId(site.node);
        let record =
            Datanode { site: site.clone(), ..self.state.datanode(node)?.unwrap_or_default() };
        self.state.table.put(keys::datanode(node), &record);
        Ok(())
    }

    pub(super) fn set_tour(&mut self, tour: Tour) -> Result<()> {
        let node = NodeId(tour.node);
        let record = Datanode { tour, ..self.state.known_datanode(node)? };
        self.state.table.put(keys::datanode(node), &record);
        Ok(())
    }
}
