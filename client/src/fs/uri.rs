//! Tells a path from a URI, and this cluster's URIs from another's.

use dfs_protocol::settings::{self, Source};

use crate::{Config, Settings};

/// `SCHEME://AUTHORITY/PATH`. Nothing in it is percent-decoded: a name is kept exactly.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Uri<'a> {
    /// Such as `dfs`, `hdfs` or `file`.
    pub scheme: &'a str,
    /// `HOST:PORT` or a name; may be empty.
    pub authority: &'a str,
    /// Empty, or absolute.
    pub path: &'a str,
}

impl<'a> Uri<'a> {
    /// `None` for a plain path, which may have colons in it.
    pub fn parse(text: &'a str) -> Option<Self> {
        let (scheme, rest) = text.split_once(':')?;
        let Some(rest) = rest.strip_prefix("//") else {
            let is_short_form = matches!(scheme, "file" | "hdfs" | "dfs" | "webhdfs" | "swebhdfs")
                && rest.starts_with('/');
            return is_short_form.then_some(Self { scheme, authority: "", path: rest });
        };
        let is_scheme = scheme.starts_with(|first: char| first.is_ascii_alphabetic())
            && scheme.chars().all(|next| next.is_ascii_alphanumeric() || "+-.".contains(next));
        let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        is_scheme.then_some(Self { scheme, authority, path })
    }

    /// Whether it means the local disk.
    pub fn is_local(&self) -> bool {
        self.scheme == "file" && matches!(self.authority, "" | "localhost")
    }

    /// Whether it means a WebHDFS server.
    pub fn is_web(&self) -> bool {
        matches!(self.scheme, "webhdfs" | "swebhdfs")
    }

    /// Whether it means the cluster of `config`: by no authority, a namenode's, or a configured one.
    pub fn is_in(&self, config: &Config) -> bool {
        self.is_named_by(&config.settings)
            || self.is_dfs() && config.authorities().any(|known| known == self.authority)
    }

    /// As [`is_in`](Self::is_in), for a caller that does not know the namenodes' addresses.
    pub fn is_named_by(&self, settings: &Settings) -> bool {
        // On the command line, `fs.defaultFS` chooses a cluster and so cannot vouch for one.
        let default = settings.lookup(settings::DEFAULT_FS.key);
        let default = default.filter(|(_, source)| *source != Source::Argument);
        let default = default.and_then(|(text, _)| Uri::parse(text)).filter(|uri| !uri.is_web());
        let default = default.map(|uri| uri.authority);
        let names = settings.get(&settings::NAME_SERVICES);
        let mut known = names.iter().map(String::as_str).chain(default).chain([""]);
        let plain = |name: &str| name.strip_suffix(":8020").unwrap_or(name).to_lowercase();
        self.is_dfs() && known.any(|name| plain(name) == plain(self.authority))
    }

    fn is_dfs(&self) -> bool {
        matches!(self.scheme, "dfs" | "hdfs")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_colon_does_not_make_a_uri() {
        for text in ["12:30", "a:b/c", "/a://b", "file:x", "log:/x"] {
            assert_eq!(Uri::parse(text), None, "{text}");
        }
        assert_eq!(Uri::parse("file:/a%41").unwrap().path, "/a%41");
        assert_eq!(Uri::parse("hdfs://nn:1").unwrap().authority, "nn:1");
    }

    #[test]
    fn only_configured_names_mean_this_cluster() {
        let mut settings = Settings::default();
        settings.set("dfs.nameservices", "prod, nn:9000").unwrap();
        settings.set("fs.defaultFS", "hdfs://other").unwrap();
        let is_ours = |text| Uri::parse(text).unwrap().is_named_by(&settings);
        assert!(["hdfs:///a", "hdfs://prod:8020/a", "hdfs://nn:9000"].into_iter().all(is_ours));
        assert!(!["hdfs://other/a", "hdfs://nn/a", "s3a://prod/a"].into_iter().any(is_ours));
    }
}
