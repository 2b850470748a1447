//! Scaled containers are all alike and share one volume, so each locks a place in it.

use std::fs::{self, File, TryLockError};
use std::path::Path;

use dfs_protocol::{Context, Error, ErrorKind, Result};

const MOST: u32 = 1024;

/// One datanode's place, for as long as the value lives.
pub struct Slot {
    /// From 1.
    pub number: u32,
    _lock: File,
}

impl Slot {
    /// Takes the one that `note` says this container had before, or else the lowest that is free.
    pub fn take(volume: &Path, note: &Path) -> Result<Self> {
        let before = fs::read_to_string(note).ok().and_then(|text| text.parse().ok());
        for number in before.filter(|it| (1..=MOST).contains(it)).into_iter().chain(1..=MOST) {
            let path = volume.join(format!("datanode-{number}.lock"));
            let lock = File::options().create(true).append(true).open(&path);
            let lock = lock.about(path.display())?;
            match lock.try_lock() {
                Ok(()) => {
                    fs::write(note, number.to_string()).about(note.display())?;
                    return Ok(Self { number, _lock: lock });
                }
                Err(TryLockError::WouldBlock) => {}
                Err(TryLockError::Error(error)) => return Err(error).about(path.display()),
            }
        }
        let cause = format!("{MOST} datanodes are using it already");
        Err(Error::new(ErrorKind::LimitExceeded, volume.display(), cause))
    }

    /// Of the datanode, and of its directory.
    pub fn name(&self) -> String {
        format!("datanode-{}", self.number)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_container_gets_its_own_place_back_and_a_new_one_the_lowest_free() {
        let volume = tempfile::tempdir().unwrap();
        let take = |note| Slot::take(volume.path(), &volume.path().join(note)).unwrap();
        assert_eq!(["a", "b", "c"].map(take).map(|slot| slot.number), [1, 2, 3]);
        assert_eq!(["c", "new", "a"].map(take).map(|slot| slot.number), [3, 1, 2]);
    }
}
