//! Signing in and out. The cookie is the whole session, so it outlives a gateway's restart.
//!
//! A browser sends a cookie to every port of its host. So where it can, this one holds a delegation
//! token in place of the user's own: that cannot make tokens or submit jobs, and signing out ends it.

use std::time::Duration;

use dfs_client::{Caller, Client, Error, ErrorKind, Result, settings};
use dfs_webhdfs::site::{self, Reply, Visit};
use http::HeaderValue;
use http::header::{COOKIE, SET_COOKIE};
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde_json::json;

/// Calls would wait much longer, and a page should say soon what is wrong.
const NAMENODE_LIMIT: Duration = Duration::from_secs(8);

pub struct Sessions {
    /// Two clusters on one host must not share a cookie.
    cookie_name: String,
    trusts_user_name: bool,
}

/// Whoever makes a request.
pub struct User {
    pub dfs: Client,
    pub caller: Caller,
}

#[derive(Debug, PartialEq)]
enum Proof {
    /// Made for this session.
    Delegation(String),
    Token(String),
    Name(String),
}

impl Sessions {
    pub fn new(gateway: &Client) -> Self {
        Self {
            cookie_name: format!("dfs-{:.12}", gateway.fingerprint().to_string()),
            trusts_user_name: gateway.settings().get(&settings::TRUST_USER_NAME),
        }
    }

    pub async fn user(&self, visit: &mut Visit<'_>) -> Result<User> {
        let proof = self.in_cookie(visit).or_else(|| visit.token().map(Proof::Token));
        identify(proof.ok_or_else(|| unauthenticated("sign in first"))?.client(visit)?).await
    }

    /// Who is signed in, if anyone is, and how one can be.
    pub async fn describe(&self, visit: &mut Visit<'_>) -> Result<Reply> {
        match self.user(visit).await {
            Err(error) if error.kind() == ErrorKind::Unauthenticated => Ok(self.reply(None)),
            user => Ok(self.reply(Some(&user?.caller))),
        }
    }

    pub async fn sign_in(&self, visit: &mut Visit<'_>) -> Result<Reply> {
        let name = || visit.parameter("user").map(|name| Proof::Name(name.into()));
        let proof = visit.token().map(Proof::Token).or_else(name);
        let mut proof = proof.ok_or_else(|| unauthenticated("a token is needed"))?;
        let user = identify(proof.client(visit)?).await?;
        // A token that is itself lent cannot make one, nor can a namenode whose disk is full.
        if matches!(proof, Proof::Token(_))
            && let Ok(delegation) = user.dfs.create_delegation(None).await
        {
            proof = Proof::Delegation(delegation.token);
        }
        self.with_cookie(self.reply(Some(&user.caller)), Some(&proof), visit)
    }

    /// The cookie goes even if no namenode is there to end its token.
    pub async fn sign_out(&self, visit: &mut Visit<'_>) -> Result<Reply> {
        if let Some(Proof::Delegation(token)) = self.in_cookie(visit) {
            let dfs = visit.holder(&token);
            tokio::time::timeout(NAMENODE_LIMIT, dfs.cancel_delegation(&token)).await.ok();
        }
        self.with_cookie(self.reply(None), None, visit)
    }

    fn reply(&self, caller: Option<&Caller>) -> Reply {
        site::json(&json!({
            "user": caller.map(|it| &it.user),
            "superuser": caller.is_some_and(|it| it.superuser),
            "trusts_user_name": self.trusts_user_name,
        }))
    }

    fn in_cookie(&self, visit: &Visit<'_>) -> Option<Proof> {
        // Another program on the host may have set a cookie that is not text.
        let headers = visit.head.headers.get_all(COOKIE).iter();
        let pairs = headers.flat_map(|header| header.as_bytes().split(|byte| *byte == b';'));
        let mut pairs = pairs.filter_map(|pair| str::from_utf8(pair).ok()?.trim().split_once('='));
        Proof::decode(pairs.find(|(name, _)| *name == self.cookie_name)?.1)
    }

    fn with_cookie(&self, mut reply: Reply, proof: Option<&Proof>, visit: &Visit) -> Result<Reply> {
        let value = proof.map_or("; Max-Age=0".into(), Proof::encode);
        let secure = if visit.is_secure() { "; Secure" } else { "" };
        let cookie = format!(
            "{}={value}; Path=/ui/api; HttpOnly; SameSite=Strict{secure}",
            self.cookie_name
        );
        let cookie = HeaderValue::try_from(cookie).map_err(|error| Error::invalid("", error))?;
        reply.headers_mut().insert(SET_COOKIE, cookie);
        Ok(reply)
    }
}

impl Proof {
    fn client(&self, visit: &Visit<'_>) -> Result<Client> {
        match self {
            Self::Delegation(token) | Self::Token(token) => Ok(visit.holder(token)),
            Self::Name(name) => {
                visit.named(name).ok_or_else(|| unauthenticated("this gateway wants a token"))
            }
        }
    }

    fn encode(&self) -> String {
        let (kind, text) = match self {
            Self::Delegation(token) => ("delegation", token),
            Self::Token(token) => ("token", token),
            Self::Name(name) => ("name", name),
        };
        format!("{kind}:{}", utf8_percent_encode(text, NON_ALPHANUMERIC))
    }

    fn decode(value: &str) -> Option<Self> {
        let (kind, text) = value.split_once(':').filter(|(_, text)| !text.is_empty())?;
        let text = percent_decode_str(text).decode_utf8().ok()?.into();
        match kind {
            "delegation" => Some(Self::Delegation(text)),
            "token" => Some(Self::Token(text)),
            "name" => Some(Self::Name(text)),
            _ => None,
        }
    }
}

async fn identify(dfs: Client) -> Result<User> {
    let Ok(caller) = tokio::time::timeout(NAMENODE_LIMIT, dfs.whoami()).await else {
        let cause = "no namenode leads, so nothing can be read or written. Start the namenode, or \
                     a majority of a group (`dfs cluster start` for a local cluster); if they \
                     run, try `dfs doctor`";
        return Err(Error::unavailable("", cause));
    };
    Ok(User { caller: caller?, dfs })
}

fn unauthenticated(cause: &str) -> Error {
    Error::new(ErrorKind::Unauthenticated, "", cause)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_name_survives_a_cookie_and_nonsense_is_no_proof() {
        let proof = Proof::Name("é; Path=/ %41".into());
        assert!(!proof.encode().contains([';', ' ', '=']));
        assert_eq!(Proof::decode(&proof.encode()), Some(proof));
        for value in ["", "name:", "name:%ff", "other:ann", "ann"] {
            assert_eq!(Proof::decode(value), None, "{value}");
        }
    }
}
