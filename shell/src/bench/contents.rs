//! The bytes that the workloads write, and checks of what comes back.

use bytes::Bytes;
use dfs_client::{Error, Result};

pub const MIB: u64 = 1 << 20;
/// No block size divides this, so a block that is out of place does not match.
pub const PERIOD: u64 = 61 * MIB;

/// Random bytes that repeat without end.
#[derive(Clone)]
pub struct Contents(Bytes);

impl Contents {
    pub fn new(random: &mut fastrand::Rng) -> Self {
        let mut noise = vec![0; PERIOD as usize];
        random.fill(&mut noise);
        Self(noise.into())
    }

    /// At most `length` bytes from `offset`; fewer where they start to repeat.
    pub fn piece(&self, offset: u64, length: u64) -> Bytes {
        let start = offset % PERIOD;
        self.0.slice(start as usize..PERIOD.min(start + length) as usize)
    }

    pub fn check(&self, mut offset: u64, mut found: &[u8], path: &str) -> Result<()> {
        while !found.is_empty() {
            let wanted = self.piece(offset, found.len() as u64);
            let wrong = || Error::corrupt(path, format!("wrong bytes at or after {offset}"));
            found = found.strip_prefix(&wanted[..]).ok_or_else(wrong)?;
            offset += wanted.len() as u64;
        }
        Ok(())
    }
}

/// What is compared of one read. Comparing it all would take much of the time that is measured.
pub fn compared(bytes: &[u8], is_timed: bool) -> &[u8] {
    if is_timed { &bytes[..bytes.len().min(64)] } else { bytes }
}

pub fn expect(found: u64, wanted: u64, subject: &str) -> Result<()> {
    if found == wanted {
        Ok(())
    } else {
        Err(Error::corrupt(subject, format!("got {found}, not {wanted}")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wrong_byte_is_found_where_the_contents_repeat() {
        let contents = Contents(vec![7; PERIOD as usize].into());
        assert!(contents.check(PERIOD - 2, &[7, 7, 7, 7], "/f").is_ok());
        assert!(contents.check(PERIOD - 2, &[7, 7, 7, 8], "/f").is_err());
    }
}
