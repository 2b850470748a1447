//! Looking after a cluster.

use dfs_protocol::wire::{self, NamenodeStatus, Trouble};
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

    /// Takes a namenode out of its group for good, unless that would leave no majority running.
    pub async fn remove_namenode(&self, id: NodeId) -> Result<()> {
        self.call(wire::RemoveNamenode { id: id.0 }).await.map(drop)
    }
}
