//! Cluster-wide locks, which elect the job coordinator.

use bytes::Bytes;
use dfs_protocol::{Result, wire};
use tokio_util::sync::CancellationToken;

use crate::Client;

/// A lock that is held until its client's session ends.
#[derive(Clone)]
pub struct Lock {
    name: String,
    lost: CancellationToken,
}

impl Lock {
    /// Waits until the lock is known to be lost. Another may hold it a little sooner, which is
    /// what [`Client::holding`] guards against.
    pub async fn lost(&self) {
        self.lost.cancelled().await;
    }
}

impl Client {
    /// Takes a lock, or fails with `Busy`. Only datanodes may. Anyone can read `note`.
    pub async fn try_lock(&self, name: &str, note: Bytes) -> Result<Lock> {
        let (answer, session) =
            self.change(wire::AcquireLock { name: name.into(), note }.into()).await?;
        answer.decode_reply::<wire::Nothing>()?;
        Ok(Lock { name: name.into(), lost: session.ended.clone() })
    }

    /// The note of the lock's holder; `NotFound` if there is none.
    pub async fn lock_note(&self, name: &str) -> Result<Bytes> {
        Ok(self.call(wire::GetLockNote { name: name.into() }).await?.note)
    }

    /// This client, with changes that apply only while it holds `lock`.
    #[must_use]
    pub fn holding(&self, lock: &Lock) -> Self {
        self.with_caller(|caller| caller.lock = lock.name.clone())
    }
}
