//! Who a request claims to come from. The namenode decides whether to believe it.

use std::net::IpAddr;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use dfs_client::Client;
use dfs_protocol::settings;
use http::HeaderMap;
use http::header::AUTHORIZATION;

use crate::exception::{Class, Result};
use crate::parameters::Parameters;
use crate::proxy::ProxyUsers;
use crate::token;

/// Hadoop's name for a caller who gives none.
const ANONYMOUS: &str = "dr.who";

/// Gives out clients that call as someone. The gateway's own never reaches an operation.
pub(crate) struct Callers {
    gateway: Client,
    trust_user_name: bool,
    proxy_users: ProxyUsers,
}

pub(crate) struct Caller {
    pub dfs: Client,
    /// Otherwise it has only given a name.
    pub has_token: bool,
}

impl Callers {
    pub fn new(gateway: Client) -> Self {
        Self {
            trust_user_name: gateway.settings().get(&settings::TRUST_USER_NAME),
            proxy_users: ProxyUsers::new(gateway.settings()),
            gateway,
        }
    }

    pub async fn identify(
        &self,
        headers: &HeaderMap,
        parameters: &Parameters<'_>,
        host: IpAddr,
    ) -> Result<Caller> {
        let mut caller = self.sender(headers, parameters)?;
        if let Some(user) = parameters.text("doas") {
            caller.dfs = Box::pin(self.proxy_users.act_as(caller.dfs, user, host)).await?;
        }
        Ok(caller)
    }

    pub fn holder(&self, token: &str) -> Caller {
        Caller { dfs: self.gateway.with_token(&token::secret_in(token)), has_token: true }
    }

    /// `None` unless names are believed.
    pub fn named(&self, user: &str) -> Option<Caller> {
        self.trust_user_name.then(|| Caller { dfs: self.gateway.as_user(user), has_token: false })
    }

    /// A token always decides, even a wrong one, whatever name comes with it.
    fn sender(&self, headers: &HeaderMap, parameters: &Parameters) -> Result<Caller> {
        let in_header = match headers.get(AUTHORIZATION) {
            Some(header) => header_token(header.as_bytes())?,
            None => None,
        };
        let holder = |text| self.holder(text);
        if let Some(text) = in_header.as_deref().or_else(|| parameters.text("delegation")) {
            return Ok(holder(text));
        }
        if let Some(caller) = self.named(parameters.text("user.name").unwrap_or(ANONYMOUS)) {
            return Ok(caller);
        }
        // Hadoop's client sends nothing but the token that it cancels.
        let cancels = parameters
            .text("op")
            .is_some_and(|it| it.eq_ignore_ascii_case("CANCELDELEGATIONTOKEN"));
        parameters.text("token").filter(|_| cancels).map(holder).ok_or_else(|| {
            Class::SECURITY.because(
                "A token is needed (`dfs token print` shows yours): send it as \
                 \"Authorization: Bearer TOKEN\", as a Basic password, or as \"delegation=TOKEN\"",
            )
        })
    }
}

/// `None` for a Basic user with no password.
pub(crate) fn header_token(header: &[u8]) -> Result<Option<String>> {
    let parse = || {
        let (scheme, value) = str::from_utf8(header).ok()?.split_once(' ')?;
        if scheme.eq_ignore_ascii_case("Bearer") {
            return Some(value.trim().to_owned());
        }
        let pair = BASE64_STANDARD.decode(value.trim()).ok();
        let pair =
            String::from_utf8(pair.filter(|_| scheme.eq_ignore_ascii_case("Basic"))?).ok()?;
        Some(pair.split_once(':')?.1.to_owned())
    };
    let cause =
        "The Authorization header must be \"Bearer TOKEN\", or Basic with a token as the password";
    let token = parse().ok_or_else(|| Class::SECURITY.because(cause))?;
    Ok(Some(token).filter(|token| !token.is_empty()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_is_found_in_either_header() {
        let basic = |pair: &str| format!("basic {}", BASE64_STANDARD.encode(pair));
        assert_eq!(header_token(b"Bearer t0k"), Ok(Some("t0k".into())));
        assert_eq!(header_token(basic("ann:t:k").as_bytes()), Ok(Some("t:k".into())));
        assert_eq!(header_token(basic("ann:").as_bytes()), Ok(None));
        for header in ["Negotiate YTpi", "Basic !", "t0k"] {
            assert_eq!(header_token(header.as_bytes()).unwrap_err().class, Class::SECURITY);
        }
    }
}
