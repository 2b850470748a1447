//! Looking after a cluster.

use std::time::Duration;

use dfs_protocol::wire::{self, Duty, NamenodeStatus, Trouble};
use dfs_protocol::{NodeId, Result};

use crate::Client;

impl Client {
    /// The namenodes, as their leader sees them.
    pub async fn namenodes(&self) -> Result<Vec<NamenodeStatus>> {
        Ok(self.call(wire::ListNamenodes {}).await?.members)
    }

    /// How many blocks of the whole cluster are at risk. Only the superuser may ask.
    pub async fn trouble(&self) -> Result<Trouble> {
        self.call(wire::CountTrouble {}).await
    }

    /// Lets replicas be deleted and files be appended to again, after a restore.
    pub async fn accept_restore(&self) -> Result<()> {
        self.call(wire::AcceptRestore {}).await.map(drop)
    }

    /// Starts moving a datanode's blocks to the others.
    pub async fn decommission(&self, node: NodeId) -> Result<()> {
        self.set_duty(node, Duty::Decommission, Duration::ZERO).await
    }

    /// Lets a datanode be away for up to `span` without its blocks being copied.
    pub async fn begin_maintenance(&self, node: NodeId, span: Duration) -> Result<()> {
        self.set_duty(node, Duty::Maintenance, span).await
    }

    /// Ends a datanode's maintenance or decommission.
    pub async fn recommission(&self, node: NodeId) -> Result<()> {
        self.set_duty(node, Duty::InService, Duration::ZERO).await
    }

    /// How many blocks must still be copied before a datanode can be stopped.
    pub async fn dependent_blocks(&self, node: NodeId) -> Result<u64> {
        Ok(self.call(wire::CountDependents { node: node.0 }).await?.blocks)
    }

    async fn set_duty(&self, node: NodeId, duty: Duty, span: Duration) -> Result<()> {
        let lifetime_ms = span.as_millis().try_into().unwrap_or(u64::MAX);
        self.call(wire::SetDuty { node: node.0, duty: duty.into(), lifetime_ms }).await.map(drop)
    }

    /// Every node that has a certificate and has not been removed. Only the superuser may ask.
    pub async fn joined_nodes(&self) -> Result<Vec<wire::JoinedNode>> {
        Ok(self.call(wire::ListJoined {}).await?.nodes)
    }

    /// Locks a node out for good, unless some block has no other live replica.
    pub async fn remove_node(&self, node: NodeId) -> Result<()> {
        self.call(wire::RemoveNode { id: node.0, accept_loss: false }).await.map(drop)
    }

    /// The same, whatever it holds. Returns how many blocks had no other live replica.
    pub async fn remove_node_accepting_loss(&self, node: NodeId) -> Result<u64> {
        Ok(self.call(wire::RemoveNode { id: node.0, accept_loss: true }).await?.blocks)
    }

    /// Takes a namenode out of its group for good, unless that would leave no majority running.
    pub async fn remove_namenode(&self, id: NodeId) -> Result<()> {
        self.call(wire::RemoveNamenode { id: id.0 }).await.map(drop)
    }
}
