//! Keeps a node's certificate current. Each new one has a new key, and new connections show it.

use std::time::Duration;

use bytes::Bytes;
use dfs_protocol::wire::CheckIn;
use dfs_protocol::{Error, ErrorKind, NodeId, Result, now_ms};

use crate::{Authority, Credentials, JoinSecret, NamenodeLink, Spell, Trust, Validity, authority};

const PATIENCE: Duration = Duration::from_secs(10);
const SHORTEST_GAP: Duration = Duration::from_millis(100);
const STRANGERS: [ErrorKind; 2] = [ErrorKind::Unauthenticated, ErrorKind::Unsupported];
const AFTER_FAILURE: Duration = Duration::from_secs(5);

impl Credentials {
    /// Renews a datanode's or a gateway's certificate whenever the namenodes say that it is due.
    /// Returns only if they will not have the node any more. `within` is as in [`CheckIn`].
    pub async fn keep_current(
        &self,
        namenodes: &[String],
        secret: Option<JoinSecret>,
        within: NodeId,
    ) -> Error {
        let (mut is_kept, mut shown_secret, mut is_starting) = (true, None, true);
        let failing =
            Spell::new("cannot check in with the namenodes", "checked in with the namenodes");
        loop {
            is_kept = is_kept || self.keep();
            let secret_text = shown_secret.clone().unwrap_or_default();
            let request =
                CheckIn { is_kept, within: within.0, secret: secret_text, ..CheckIn::default() };
            let outcome = self.check_in(namenodes, request).await.inspect(|_| failing.end());
            let pause = match outcome {
                // Showing the new certificate is what puts an end to the old one's renewals.
                Ok(None) => {
                    is_kept = self.keep();
                    Duration::ZERO
                }
                Ok(Some(again)) => again,
                Err(error) if error.kind() == ErrorKind::PermissionDenied => match &secret {
                    Some(secret) if shown_secret.is_none() => {
                        shown_secret = Some(secret.secret.clone());
                        Duration::ZERO
                    }
                    _ => return error,
                },
                // Others say so when no namenode can be reached.
                Err(error) if error.kind() == ErrorKind::Unavailable => AFTER_FAILURE,
                // Another cluster or version. A node that has served waits for that to be put right.
                Err(error) if is_starting && STRANGERS.contains(&error.kind()) => return error,
                Err(error) => {
                    failing.fail(error);
                    AFTER_FAILURE
                }
            };
            is_starting = false;
            tokio::time::sleep(SHORTEST_GAP).await;
            tokio::time::timeout(pause, self.until_doubted()).await.ok();
        }
    }

    /// How soon to check in again, or `None` if the certificate has been renewed.
    async fn check_in(&self, namenodes: &[String], request: CheckIn) -> Result<Option<Duration>> {
        let link = NamenodeLink::new(namenodes, &Trust::node(self), PATIENCE)?.patient();
        let key = authority::new_key()?;
        let public_key = Bytes::copy_from_slice(key.public_key_raw());
        let reply = link.call(CheckIn { public_key, ..request }).await?;
        if reply.chain.is_empty() {
            return Ok(Some(Duration::from_millis(reply.again_ms)));
        }
        self.replace(reply.chain, key.serialize_der().into()).map(|()| None)
    }

    /// The same for a namenode, which signs its own. Returns only if signing fails.
    pub async fn keep_signed(&self, authority: &Authority, lifetime: Duration) -> Result<()> {
        let mut is_kept = true;
        loop {
            if self.validity().is_due(now_ms(), lifetime) {
                let validity = Validity::new(self.validity().renewal + 1, now_ms(), lifetime);
                let key = authority::new_key()?;
                let chain = authority.issue(self.identity(), key.public_key_raw(), validity)?;
                self.replace(chain, key.serialize_der().into())?;
                is_kept = false;
            }
            is_kept = is_kept || self.keep();
            tokio::time::sleep(Validity::review_period(lifetime)).await;
        }
    }

    /// A node whose disk is full goes on with the certificate in its memory.
    fn keep(&self) -> bool {
        let stored = self.dir.as_ref().map_or(Ok(()), |dir| self.store(dir));
        stored
            .inspect_err(|error| tracing::warn!(%error, "cannot store the new certificate"))
            .is_ok()
    }
}
