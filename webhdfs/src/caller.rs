//! Who a request claims to come from. The namenode decides whether to believe it.

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use dfs_client::Client;
use http::HeaderMap;
use http::header::AUTHORIZATION;

use crate::exception::{Class, Result};
use crate::parameters::Parameters;

/// Hadoop's name for a caller who gives none.
const ANONYMOUS: &str = "dr.who";

/// Gives out clients that call as someone. The gateway's own never reaches an operation.
pub(crate) struct Callers {
    pub gateway: Client,
    pub trust_user_name: bool,
}

impl Callers {
    /// A token always decides, even a wrong one, whatever name comes with it.
    pub fn identify(&self, headers: &HeaderMap, parameters: &Parameters) -> Result<Client> {
        if parameters.text("doas").is_some() {
            let cause = "No user may act as another through \"doas\"; use that user's own token";
            return Err(Class::ACCESS_CONTROL.because(cause));
        }
        let token = match headers.get(AUTHORIZATION) {
            Some(header) => header_token(header.as_bytes())?,
            None => None,
        };
        match token.or_else(|| parameters.text("delegation").map(delegation_token)) {
            Some(token) => Ok(self.gateway.with_token(&token)),
            None if self.trust_user_name => {
                Ok(self.gateway.as_user(parameters.text("user.name").unwrap_or(ANONYMOUS)))
            }
            None => Err(Class::SECURITY.because(
                "A token is needed (`dfs token print` shows yours): send it as \
                 \"Authorization: Bearer TOKEN\", as a Basic password, or as \"delegation=TOKEN\"",
            )),
        }
    }
}

/// `None` for a Basic user with no password.
fn header_token(header: &[u8]) -> Result<Option<String>> {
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

fn delegation_token(text: &str) -> String {
    hadoop_password(text).unwrap_or_else(|| text.into())
}

/// Hadoop encodes a token as an identifier, a password, a kind and a service, each after its
/// length. Ours travels as the password.
fn hadoop_password(text: &str) -> Option<String> {
    let bytes = BASE64_URL_SAFE_NO_PAD.decode(text.trim_end_matches('=')).ok()?;
    let rest = &mut &bytes[..];
    let [_, password, kind, _] = [field(rest)?, field(rest)?, field(rest)?, field(rest)?];
    let is_token =
        rest.is_empty() && kind.to_ascii_lowercase().windows(10).any(|word| word == b"delegation");
    String::from_utf8(password.into()).ok().filter(|_| is_token)
}

/// A length below 128 is one byte; a longer one follows a byte that says how wide it is.
fn field<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = match *rest.split_off_first()? {
        short @ 0..=0x7f => usize::from(short),
        0x8f => usize::from(*rest.split_off_first()?),
        0x8e => usize::from(u16::from_be_bytes(rest.split_off(..2)?.try_into().ok()?)),
        _ => return None,
    };
    rest.split_off(..length)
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

    #[test]
    fn a_delegation_token_is_bare_or_in_hadoops_encoding() {
        let long = "t".repeat(200);
        let fields =
            [b"\x02id\x8f\xc8", long.as_bytes(), b"\x12WEBHDFS delegation\x03h:1"].concat();
        assert_eq!(delegation_token(&BASE64_URL_SAFE_NO_PAD.encode(&fields)), long);
        for bare in ["AAAAAA", "dfs_0123", &BASE64_URL_SAFE_NO_PAD.encode(&fields[..100])] {
            assert_eq!(delegation_token(bare), bare);
        }
    }
}
