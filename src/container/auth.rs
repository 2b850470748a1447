//! `DFS_AUTH`: how the callers of a test cluster prove who they are.

use dfs_protocol::{Error, Result, Settings, settings};

pub const VARIABLE: &str = "DFS_AUTH";

#[derive(Debug, PartialEq, Eq)]
pub enum Auth {
    RandomToken,
    FixedToken(String),
    TrustUserName,
}

impl Auth {
    /// An error never quotes `text`, which may be a token.
    pub fn parse(text: &str) -> Result<Self> {
        let is_plain = |token: &str| {
            let is_safe = |it: char| it.is_ascii_alphanumeric() || "-._~".contains(it);
            !token.is_empty() && token.chars().all(is_safe)
        };
        match (text.trim(), text.trim().strip_prefix("token:")) {
            ("", _) => Ok(Self::RandomToken),
            ("trust-user-name", _) => Ok(Self::TrustUserName),
            (_, Some(token)) if is_plain(token) => Ok(Self::FixedToken(token.into())),
            _ => Err(Error::invalid(
                VARIABLE,
                "expected trust-user-name, or token:TEXT with only letters, digits and -._~",
            )),
        }
    }

    pub fn token(&self) -> Option<&str> {
        if let Self::FixedToken(token) = self { Some(token) } else { None }
    }

    /// A container cannot confine tasks fully, so it takes only trusted users' jobs. Where anyone
    /// may call as the superuser, that is everyone.
    pub fn apply_to(&self, settings: &mut Settings) -> Result<()> {
        if *self == Self::TrustUserName {
            settings.set(settings::TRUST_USER_NAME.key, "true")?;
            settings.set(settings::TRUSTED_USERS.key, "*")?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_misspelling_does_not_become_a_token() {
        assert_eq!(Auth::parse("token:s3cret\r"), Ok(Auth::FixedToken("s3cret".into())));
        for bad in ["trust-username", "s3cret", "token:", "token:s3cret&"] {
            assert!(!Auth::parse(bad).unwrap_err().to_string().contains("s3cret"));
        }
    }
}
