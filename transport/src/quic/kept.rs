//! A connection that a dialer keeps, for as long as it is fit for new streams.

use std::sync::Arc;

use dfs_protocol::wire::NodeAddress;
use dfs_protocol::{NodeId, Result};
use tokio::sync::OnceCell;
use tokio::task::JoinSet;

use super::paths::Tracked;
use super::stream::lost;
use crate::Credentials;

const REMOVED: &str = "it was removed from the cluster";

/// One attempt to connect, shared by everyone who needs it.
pub(super) type Attempt = Arc<OnceCell<Result<Arc<Tracked>>>>;

/// Dropping it lets the streams that are open go on.
pub(super) struct Kept {
    pub attempt: Attempt,
    address: String,
    /// Of the certificate that was shown.
    renewal: Option<u64>,
    /// Closes the connection if the other node is removed.
    _guard: JoinSet<()>,
}

impl Kept {
    pub fn new(node: &NodeAddress, own: Option<&Credentials>) -> Self {
        let (id, mut attempt, mut guard) = (NodeId(node.id), Attempt::default(), JoinSet::new());
        match own.cloned() {
            Some(own) if own.is_locked_out(id) => attempt = Arc::new(Err(lost(REMOVED)).into()),
            Some(own) => {
                let attempt = attempt.clone();
                guard.spawn(async move {
                    own.until_locked_out(id).await;
                    if let Ok(connection) =
                        attempt.get_or_init(|| async { Err(lost(REMOVED)) }).await
                    {
                        connection.close(0u32.into(), b"this node has locked the other out");
                    }
                });
            }
            None => {}
        }
        Self { attempt, address: node.address.clone(), renewal: renewal(own), _guard: guard }
    }

    pub fn connection(&self) -> Option<&Arc<Tracked>> {
        self.attempt.get()?.as_ref().ok()
    }

    pub fn is_fit(&self, node: &NodeAddress, own: Option<&Credentials>) -> bool {
        let is_open = self.connection().is_some_and(|it| it.close_reason().is_none());
        self.address == node.address
            && self.renewal == renewal(own)
            && (is_open || !self.attempt.initialized())
    }
}

fn renewal(own: Option<&Credentials>) -> Option<u64> {
    own.map(|own| own.validity().renewal)
}
