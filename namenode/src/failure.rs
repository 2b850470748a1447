//! How any part of a namenode says that it cannot go on.

use dfs_protocol::Error;
use tokio::sync::SetOnce;

/// Keeps the first error that is raised.
#[derive(Clone, Default)]
pub struct Failure(std::sync::Arc<SetOnce<Error>>);

impl Failure {
    pub fn raise(&self, error: Error) {
        self.0.set(error).ok();
    }

    pub fn get(&self) -> Option<Error> {
        self.0.get().cloned()
    }

    pub async fn wait(&self) -> Error {
        self.0.wait().await.clone()
    }
}
