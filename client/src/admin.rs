//! Looking after a cluster.

use dfs_protocol::wire::{self, NamenodeStatus};
use dfs_protocol::{NodeId, Result};

use crate::Client;

impl Client {
    /// The namenodes, as their leader sees them.
    pub async fn namenodes(&self) -> Result<Vec<NamenodeStatus>> {
        Ok(self.call(wire::ListNamenodes {}).await?.members)
    }

    /// Takes a namenode out of its group for good, unless that would leave no majority running.
    pub async fn remove_namenode(&self, id: NodeId) -> Result<()> {
        self.call(wire::RemoveNamenode { id: id.0 }).await.map(drop)
    }
}
