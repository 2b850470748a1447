//! Users, their groups and their tokens.

use std::time::Duration;

use dfs_protocol::wire::{self, Caller, NewToken, TokenInfo};
use dfs_protocol::{DfsPath, Result};

use crate::Client;

impl Client {
    /// Who the namenode takes the caller for.
    pub async fn whoami(&self) -> Result<Caller> {
        self.call(wire::WhoAmI {}).await
    }

    /// The caller's home directory.
    pub async fn home(&self) -> Result<DfsPath> {
        DfsPath::home(&self.whoami().await?.user)
    }

    /// Makes a token for `user`, and the user if it is new. The token cannot be shown again.
    pub async fn create_token(&self, user: &str, lifetime: Option<Duration>) -> Result<NewToken> {
        let lifetime_ms = lifetime.map(|time| time.as_millis().try_into().unwrap_or(u64::MAX));
        self.call(wire::CreateToken { user: user.into(), lifetime_ms }).await
    }

    /// The caller's tokens; for the superuser, everyone's.
    pub async fn tokens(&self) -> Result<Vec<TokenInfo>> {
        let page =
            |start_after| async { Ok(self.call(wire::ListTokens { start_after }).await?.tokens) };
        all_pages(page, |token| &token.id).await
    }

    /// Ends the token that has this id.
    pub async fn revoke_token(&self, id: &str) -> Result<()> {
        self.call(wire::RevokeToken { id: id.into() }).await.map(drop)
    }

    /// Replaces a user's groups, which holds at once for all of its tokens.
    pub async fn set_groups(&self, user: &str, groups: Vec<String>) -> Result<()> {
        self.call(wire::SetGroups { user: user.into(), groups }).await.map(drop)
    }

    /// Every user, by name.
    pub async fn users(&self) -> Result<Vec<Caller>> {
        let page =
            |start_after| async { Ok(self.call(wire::ListUsers { start_after }).await?.users) };
        all_pages(page, |user| &user.user).await
    }
}

async fn all_pages<T, F: Future<Output = Result<Vec<T>>>>(
    page_after: impl Fn(String) -> F,
    key: fn(&T) -> &String,
) -> Result<Vec<T>> {
    let mut all = Vec::new();
    loop {
        let after = all.last().map(key).cloned().unwrap_or_default();
        let page = page_after(after).await?;
        if page.is_empty() {
            return Ok(all);
        }
        all.extend(page);
    }
}
