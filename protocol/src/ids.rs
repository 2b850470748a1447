//! One type for each kind of number.

use std::fmt;
use std::str::FromStr;

use crate::{BlockId, Error};

macro_rules! number {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub u64);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

number! {
    /// A node, whatever its address. Ids start at 1.
    NodeId
}
number! {
    /// A file or directory, whatever its name. Ids start at 1 and are never reused.
    InodeId
}
number! {
    /// Fences writers and orders: a datanode ignores any that carry a lower one.
    Generation
}

impl fmt::Display for BlockId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "blk_{:016x}_{}", self.epoch, self.counter)
    }
}

impl FromStr for BlockId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let parse = || {
            let (epoch, counter) = text.strip_prefix("blk_")?.split_once('_')?;
            Some(Self {
                epoch: u64::from_str_radix(epoch, 16).ok()?,
                counter: counter.parse().ok()?,
            })
        };
        parse().ok_or_else(|| Error::invalid(text, "not a block id"))
    }
}

/// The BLAKE3 hash of a cluster's root certificate. Knowing it is how a client trusts the cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Fingerprint([u8; 32]);

impl Fingerprint {
    pub fn of(certificate: &[u8]) -> Self {
        Self(blake3::hash(certificate).into())
    }
}

impl fmt::Display for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

impl FromStr for Fingerprint {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        hex::FromHex::from_hex(text.trim())
            .map(Self)
            .map_err(|_| Error::invalid("fingerprint", "expected 64 hexadecimal digits"))
    }
}

/// Bytes from the operating system's generator, fit for secrets.
pub fn random_bytes<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the operating system provides random bytes");
    bytes
}
