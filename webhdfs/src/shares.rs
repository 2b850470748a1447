//! Keeps one user from taking all of a gateway's connections, memory or calls to the namenode.
//!
//! While it has few connections there is enough for all, and nobody is asked who they are.

use std::collections::HashMap;
use std::sync::Arc;

use dfs_client::Client;
use dfs_protocol::{Settings, settings};
use dfs_transport::shares::{PerUser, Pool, Portion};
use http::HeaderMap;
use http::header::AUTHORIZATION;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use crate::exception::{Class, Result};
use crate::parameters::Parameters;
use crate::server::{Connection, FEW_CONNECTIONS};

/// How many calls a user has in the one queue to the namenode.
const CALLS: usize = 32;
/// Bytes of requests' bodies that may be held while those wait.
const HELD_BYTES: usize = 64 << 20;
const REMEMBERED_CALLERS: usize = 4096;

pub(crate) struct Shares {
    requests: Arc<Pool>,
    bytes: Arc<Pool>,
    calls: PerUser<Semaphore>,
    /// By the hash of what they showed. A user may have any number of tokens.
    users: Mutex<HashMap<blake3::Hash, Arc<str>>>,
}

/// What a request in a crowd holds until the end of its reply.
pub(crate) struct Share {
    user: Arc<str>,
    bytes: Arc<Pool>,
    _place: Portion,
}

impl Share {
    pub fn hold(&self, bytes: usize) -> Option<Portion> {
        self.bytes.take(&self.user, bytes)
    }
}

impl Shares {
    pub fn new(settings: &Settings) -> Self {
        let places = settings.get(&settings::GATEWAY_CONNECTIONS).saturating_sub(FEW_CONNECTIONS);
        Self {
            requests: Pool::new(places),
            bytes: Pool::new(HELD_BYTES),
            calls: PerUser::new(|| Semaphore::new(CALLS)),
            users: Mutex::default(),
        }
    }

    /// Counts a request against the user that `dfs` calls as, and limits `dfs` to that user's calls.
    pub async fn admit(
        &self,
        dfs: &mut Client,
        headers: &HeaderMap,
        parameters: &Parameters<'_>,
        connection: &Connection,
    ) -> Result<()> {
        if !connection.is_one_of_many() {
            return Ok(());
        }
        let user = Box::pin(self.user(dfs, fingerprint(headers, parameters))).await;
        let place = self.requests.take(&user, 1).ok_or_else(|| {
            Class::RETRIABLE.because("This user has its share of the gateway's requests; try again")
        })?;
        *dfs = dfs.with_call_limit(self.calls.of(&user));
        *connection.share.lock() = Some(Share { user, bytes: self.bytes.clone(), _place: place });
        Ok(())
    }

    /// Those whom the namenode does not know share a name. Their operations find out why.
    async fn user(&self, dfs: &Client, shown: blake3::Hash) -> Arc<str> {
        if let Some(user) = self.users.lock().get(&shown) {
            return user.clone();
        }
        let Ok(caller) = dfs.whoami().await else { return "".into() };
        let mut users = self.users.lock();
        if users.len() >= REMEMBERED_CALLERS {
            users.clear();
        }
        users.entry(shown).or_insert(caller.user.into()).clone()
    }
}

/// Of everything in a request that can say who makes it.
fn fingerprint(headers: &HeaderMap, parameters: &Parameters) -> blake3::Hash {
    let given = ["delegation", "token", "user.name", "doas"].map(|name| parameters.text(name));
    let header = headers.get(AUTHORIZATION).map(|it| it.as_bytes());
    let mut hasher = blake3::Hasher::new();
    for part in given.into_iter().map(|it| it.map(str::as_bytes)).chain([header]) {
        hasher.update(&part.map_or(usize::MAX, <[u8]>::len).to_le_bytes());
        hasher.update(part.unwrap_or_default());
    }
    hasher.finalize()
}
