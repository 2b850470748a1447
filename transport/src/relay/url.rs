//! A gateway's URL, where a namenode's address would be.

use std::fmt;
use std::net::IpAddr;

use dfs_protocol::{Error, Result};
use http::Uri;

/// `http://HOST:PORT` or `https://HOST:PORT`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GatewayUrl {
    is_secure: bool,
    host: String,
    port: u16,
}

impl GatewayUrl {
    /// The gateway that `addresses` name, or `None` if they are namenodes'.
    pub fn among(addresses: &[String]) -> Result<Option<Self>> {
        match addresses {
            _ if !addresses.iter().any(|address| address.contains("://")) => Ok(None),
            [only] => Self::parse(only).map(Some).ok_or_else(|| {
                Error::invalid("", "a gateway's URL is http://HOST:PORT or https://HOST:PORT")
            }),
            _ => Err(Error::invalid("", "give one gateway's URL, or else namenodes' addresses")),
        }
    }

    fn parse(text: &str) -> Option<Self> {
        let uri: Uri = text.parse().ok()?;
        let (is_secure, usual_port) = match uri.scheme_str()? {
            "http" => (false, 80),
            "https" => (true, 443),
            _ => return None,
        };
        let (authority, host) = (uri.authority()?.as_str(), uri.host()?);
        let port = match authority.strip_prefix(host)? {
            "" => usual_port,
            rest => rest.strip_prefix(':')?.parse().ok()?,
        };
        let is_bare = uri.path() == "/" && uri.query().is_none() && !host.is_empty();
        is_bare.then(|| Self { is_secure, host: host.to_lowercase(), port })
    }

    pub fn is_secure(&self) -> bool {
        self.is_secure
    }

    /// `HOST:PORT`.
    pub fn authority(&self) -> String {
        format!("{}:{}", self.host, self.port)
    }

    /// Without the brackets of an IPv6 address.
    pub(super) fn host(&self) -> &str {
        self.host.trim_matches(['[', ']'])
    }

    pub(super) fn is_loopback(&self) -> bool {
        self.host == "localhost" || self.host().parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    }
}

impl fmt::Display for GatewayUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "http{}://{}", if self.is_secure { "s" } else { "" }, self.authority())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_stands_alone_and_has_only_a_host_and_a_port() {
        let among = |text: &str| {
            let addresses: Vec<_> = text.split(',').map(String::from).collect();
            GatewayUrl::among(&addresses).map(|url| url.map(|url| url.to_string()))
        };
        assert_eq!(among("a:1,b:2"), Ok(None));
        assert_eq!(among("http://[::1]:5/"), Ok(Some("http://[::1]:5".into())));
        assert_eq!(among("https://Gate"), Ok(Some("https://gate:443".into())));
        for bad in
            "http://a,b:2 ftp://a http://a/x http://u:p@a http://a@a http://a:99999".split(' ')
        {
            assert!(among(bad).is_err(), "{bad}");
        }
    }
}
