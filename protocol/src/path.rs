//! Absolute paths in the namespace.

use std::fmt;
use std::str::FromStr;

use crate::{Error, ErrorKind, Result, limits};

/// An absolute path with no empty, `.` or `..` component. A name is any text without `/` or NUL,
/// and is kept exactly.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DfsPath(String);

impl DfsPath {
    /// The nodes' own tree, such as the job journal. No listing of `/` shows it, and only
    /// datanodes and the superuser may enter it.
    pub const RESERVED: &str = "/.reserved";

    pub fn root() -> Self {
        Self("/".into())
    }

    /// `/user/NAME`, where relative paths start.
    pub fn home(user: &str) -> Result<Self> {
        Self("/user".into()).join(user)
    }

    /// `/user/NAME/.Trash`, which holds `Current` and the checkpoints made from it.
    pub fn trash(user: &str) -> Result<Self> {
        Self::home(user)?.join(".Trash")
    }

    /// Drops repeated slashes and `.`. It refuses `..`, whose meaning depends on what exists.
    pub fn parse(text: &str) -> Result<Self> {
        if !text.starts_with('/') {
            return Err(Error::invalid(text, "not an absolute path"));
        }
        Self(String::with_capacity(text.len())).extended(text)
    }

    /// This path with one more name.
    pub fn join(&self, name: &str) -> Result<Self> {
        self.child(name)?.within_limits()
    }

    /// As [`join`](Self::join), for an entry that exists: a rename above it may have put its
    /// path past the limits, and it must still be listed.
    pub fn child(&self, name: &str) -> Result<Self> {
        let mut path = String::with_capacity(self.0.len() + 1 + name.len());
        path.push_str(self.prefix());
        path.push('/');
        path.push_str(name);
        check_name(name).map_err(|error| error.about(&path))?;
        Ok(Self(path))
    }

    /// This path with a relative one after it, under the rules of [`parse`](Self::parse).
    pub fn join_all(&self, relative: &str) -> Result<Self> {
        Self(self.prefix().into()).extended(relative)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn is_root(&self) -> bool {
        self.0.len() == 1
    }

    pub fn components(&self) -> impl DoubleEndedIterator<Item = &str> + Clone {
        self.0.split('/').filter(|name| !name.is_empty())
    }

    /// The last component; empty for the root.
    pub fn name(&self) -> &str {
        self.components().next_back().unwrap_or_default()
    }

    pub fn parent(&self) -> Option<Self> {
        let (parent, _) = self.prefix().rsplit_once('/')?;
        Some(if parent.is_empty() { Self::root() } else { Self(parent.into()) })
    }

    /// Whether this is `ancestor` or lies below it.
    pub fn starts_with(&self, ancestor: &Self) -> bool {
        let rest = self.0.strip_prefix(ancestor.prefix());
        rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    }

    /// The text that a child's path starts with, before its slash.
    fn prefix(&self) -> &str {
        if self.is_root() { "" } else { &self.0 }
    }

    fn extended(mut self, text: &str) -> Result<Self> {
        for name in text.split('/').filter(|name| !matches!(*name, "" | ".")) {
            check_name(name).map_err(|error| error.about(shortened(text)))?;
            self.0.push('/');
            self.0.push_str(name);
        }
        if self.0.is_empty() { Ok(Self::root()) } else { self.within_limits() }
    }

    fn within_limits(self) -> Result<Self> {
        let cause = if self.0.len() > limits::PATH_BYTES {
            format!("a path has at most {} bytes", limits::PATH_BYTES)
        } else if self.0.len() > 2 * limits::PATH_DEPTH
            && self.components().count() > limits::PATH_DEPTH
        {
            format!("a path has at most {} components", limits::PATH_DEPTH)
        } else {
            return Ok(self);
        };
        Err(Error::new(ErrorKind::LimitExceeded, shortened(&self.0), cause))
    }
}

fn check_name(name: &str) -> Result<()> {
    if name.len() > limits::NAME_BYTES {
        let cause = format!("a name has at most {} bytes", limits::NAME_BYTES);
        Err(Error::new(ErrorKind::LimitExceeded, "", cause))
    } else if matches!(name, "" | "." | "..") || name.bytes().any(|byte| matches!(byte, b'/' | 0)) {
        Err(Error::invalid("", format!("{name:?} cannot be a name")))
    } else {
        Ok(())
    }
}

/// Keeps a refusal of an enormous path readable.
fn shortened(text: &str) -> String {
    match text.char_indices().nth(400) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.into(),
    }
}

impl fmt::Display for DfsPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl FromStr for DfsPath {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::parse(text)
    }
}

impl AsRef<str> for DfsPath {
    fn as_ref(&self) -> &str {
        &self.0
    }
}

impl From<DfsPath> for String {
    fn from(path: DfsPath) -> Self {
        path.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn path(text: &str) -> DfsPath {
        DfsPath::parse(text).unwrap()
    }

    #[test]
    fn spelling_is_normalised_and_names_are_kept() {
        assert_eq!(path("//a/./b c:%41é/").as_str(), "/a/b c:%41é");
        assert_eq!(path("/./"), DfsPath::root());
        assert_eq!(DfsPath::root().join_all("a//b").unwrap(), path("/a/b"));
    }

    #[test]
    fn parents_and_ancestors_go_by_whole_names() {
        assert_eq!(path("/a").parent(), Some(DfsPath::root()));
        assert_eq!(DfsPath::root().parent(), None);
        assert!(path("/a/b").starts_with(&path("/a")) && path("/a").starts_with(&path("/")));
        assert!(!path("/ab").starts_with(&path("/a")));
    }

    #[test]
    fn bad_and_oversized_paths_are_refused() {
        for text in ["a", "/a/../b", "/a\0"] {
            assert_eq!(DfsPath::parse(text).unwrap_err().kind(), ErrorKind::InvalidInput);
        }
        for text in [format!("/{}", "n".repeat(256)), "/d".repeat(1001), "/longname".repeat(900)] {
            assert_eq!(DfsPath::parse(&text).unwrap_err().kind(), ErrorKind::LimitExceeded);
        }
        assert!(DfsPath::parse(&"/d".repeat(1000)).is_ok());
        assert!(path("/a").join("b/c").is_err());
    }
}
