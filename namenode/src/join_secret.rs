//! The join secrets of one cluster.
//!
//! Each is the hash of the one that replaces it. So an old one says nothing of a newer one, while
//! the newest opens every backup that was ever sealed.

use std::fmt;

use dfs_protocol::{Error, ErrorKind, Result};

/// The number of the last.
pub const LAST: u32 = 4095;

#[derive(Clone, Copy, PartialEq)]
pub struct Secret {
    /// How many came before it.
    pub number: u32,
    /// `Hash` compares in constant time.
    value: blake3::Hash,
}

impl Secret {
    pub fn of(seed: &[u8], number: u32) -> Self {
        Self { number: LAST, value: blake3::derive_key("dfs 2027 last join secret", seed).into() }
            .back_to(number)
    }

    pub fn parse(text: &str) -> Option<Self> {
        let (number, value) = text.split_once('-')?;
        let number = number.parse().ok().filter(|number| *number <= LAST)?;
        Some(Self { number, value: blake3::Hash::from_hex(value).ok()? })
    }

    /// The one with this number, or itself if it is not later than that.
    pub fn back_to(self, number: u32) -> Self {
        let earlier =
            |later: Self, number| Self { number, value: blake3::hash(later.value.as_bytes()) };
        (number..self.number).rev().fold(self, earlier)
    }

    pub fn derive_key(self, purpose: &str) -> [u8; 32] {
        blake3::derive_key(purpose, self.value.as_bytes())
    }

    /// A later one than `current` is good too: it was made after the backup that was restored.
    pub fn check(seed: &[u8], current: u32, text: &str) -> Result<()> {
        let cause = match Self::parse(text).filter(|it| *it == Self::of(seed, it.number)) {
            Some(genuine) if genuine.number >= current => return Ok(()),
            Some(_) => "the join secret has been replaced",
            None => "the join secret is wrong",
        };
        let cause = format!("{cause}; `dfs admin join-secret FILE` writes the right one");
        Err(Error::new(ErrorKind::Unauthenticated, "", cause))
    }
}

impl fmt::Display for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.number, self.value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_genuine_secret_that_has_not_been_replaced_is_good() {
        let is_good = |text: String| Secret::check(b"seed", 2, &text).is_ok();
        let text = |number| Secret::of(b"seed", number).to_string();
        assert_eq!([1, 2, 3].map(text).map(is_good), [false, true, true]);
        assert!(
            !is_good(text(1).replace("1-", "2-")) && !is_good(Secret::of(b"other", 2).to_string())
        );
    }
}
