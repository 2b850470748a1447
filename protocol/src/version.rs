//! Which releases of dfs work together.

use std::fmt;
use std::str::FromStr;
use std::sync::LazyLock;

use crate::{Error, ErrorKind, Result};

/// A release, without any suffix.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version([u16; 3]);

impl Version {
    /// That of this build.
    pub fn own() -> Self {
        static OWN: LazyLock<Version> =
            LazyLock::new(|| env!("CARGO_PKG_VERSION").parse().expect("Cargo has checked it"));
        *OWN
    }

    /// What releases that work together have in common: the first number, and before 1.0 the second.
    fn series(self) -> (u16, u16) {
        let [major, minor, _] = self.0;
        (major, if major == 0 { minor } else { 0 })
    }

    /// Refuses a `caller` that a node of this version cannot serve.
    pub fn admit(self, caller: Self) -> Result<()> {
        if self.series() == caller.series() {
            return Ok(());
        }
        let older = if caller < self { "caller" } else { "node" };
        let cause = format!(
            "the node runs dfs {self} and its caller dfs {caller}, which do not work together; upgrade the {older}"
        );
        Err(Error::new(ErrorKind::Unsupported, "", cause))
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [major, minor, patch] = self.0;
        write!(f, "{major}.{minor}.{patch}")
    }
}

impl FromStr for Version {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let numbers = text.split(['-', '+']).next().unwrap_or_default().split('.');
        let numbers: Option<Vec<u16>> = numbers.map(|number| number.parse().ok()).collect();
        let numbers = numbers.and_then(|numbers| numbers.try_into().ok());
        numbers.map(Self).ok_or_else(|| Error::invalid(text, "not a version of dfs"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn releases_of_one_series_work_together() {
        let admits = |node: &str, caller: &str| {
            node.parse::<Version>().unwrap().admit(caller.parse().unwrap()).is_ok()
        };
        assert!(admits("0.1.0", "0.1.7") && admits("1.4.0", "1.0.2-rc.1"));
        assert!(!admits("0.1.0", "0.2.0") && !admits("2.1.0", "1.1.0"));
    }
}
