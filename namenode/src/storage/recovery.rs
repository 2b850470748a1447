//! Finds the rows that can be trusted.
//!
//! sled survives neither a power cut nor damage, and may hide both. It is reused only if its files
//! hash to what a clean stop recorded. Otherwise the newest whole checkpoint serves alone, and Raft
//! replays the log from there.

use std::fs::{self, File};
use std::io::ErrorKind::NotFound;
use std::path::Path;

use dfs_disk::{Format, sync_dir};
use dfs_protocol::{Context, Error, ErrorKind, Result};
use prost::Message;

use super::checkpoint::Checkpoint;
use super::indexed::Indexed;
use super::stored::Stored;
use super::table::store_error;
use crate::failure::Failure;
use crate::layout::Layout;
use crate::raft::Progress;

const FORMAT: Format = Format { name: "clean-stop", version: 2 };

#[derive(Message)]
struct CleanStop {
    #[prost(message, required, tag = 1)]
    progress: Progress,
    /// Empty if sled had no files.
    #[prost(bytes = "vec", tag = 2)]
    store_hash: Vec<u8>,
    /// The number of the checkpoint that sled lay over.
    #[prost(uint64, tag = 3)]
    checkpoint: u64,
    #[prost(uint64, tag = 4)]
    sled_writes: u64,
}

/// Where the rows are kept.
pub struct Store {
    pub layout: Layout,
    pub cache_bytes: u64,
    pub failure: Failure,
}

pub struct Recovered {
    pub stored: Stored,
    pub sled_writes: u64,
    /// What `stored` holds.
    pub progress: Progress,
    pub checkpoint: Checkpoint,
}

pub fn recover(store: &Store) -> Result<Recovered> {
    let (checkpoint, mut stored) = newest_whole(store)?;
    let reused = store.reuse(&checkpoint).unwrap_or_else(|error| {
        tracing::warn!(%error, "rebuilding the metadata store");
        None
    });
    let Some((db, CleanStop { progress, sled_writes, .. })) = reused else {
        store.remove_sled()?;
        let progress = checkpoint.progress.clone();
        return Ok(Recovered { stored, sled_writes: 0, progress, checkpoint });
    };
    stored.db = db;
    Ok(Recovered { stored, sled_writes, progress, checkpoint })
}

/// The rows of this checkpoint alone.
pub fn serve(store: &Store, checkpoint: &Checkpoint) -> Result<Stored> {
    Ok(Stored { db: None, checkpoint: Some(Indexed::open(checkpoint, store.failure.clone())?) })
}

/// Sets aside the damaged ones that are newer.
fn newest_whole(store: &Store) -> Result<(Checkpoint, Stored)> {
    let dir = store.layout.checkpoints();
    let mut failure = Error::corrupt(dir.display(), "there is no checkpoint");
    let mut damaged = Vec::new();
    for path in Checkpoint::list(&dir)?.into_iter().rev() {
        match Checkpoint::open(&path).and_then(|it| Ok((serve(store, &it)?, it))) {
            Err(error) if error.kind() == ErrorKind::Corrupt => {
                tracing::warn!(%error, "trying the checkpoint before");
                failure = error;
                damaged.push(path);
            }
            Err(error) => return Err(error),
            Ok((stored, checkpoint)) => {
                for path in damaged {
                    fs::rename(&path, path.with_extension("damaged")).about(path.display())?;
                }
                return Ok((checkpoint, stored));
            }
        }
    }
    Err(failure)
}

impl Store {
    pub fn sled_config(&self) -> sled::Config {
        let config = sled::Config::new().path(self.layout.store());
        config.cache_capacity(self.cache_bytes).flush_every_ms(None)
    }

    /// sled must be closed.
    pub fn remove_sled(&self) -> Result<()> {
        let dir = self.layout.store();
        match fs::remove_dir_all(&dir) {
            Err(error) if error.kind() == NotFound => Ok(()),
            outcome => outcome.about(dir.display()),
        }
    }

    /// Records that sled, now closed, and `checkpoint` together hold the state at `progress`.
    pub fn mark_clean(
        &self,
        progress: Progress,
        checkpoint: &Checkpoint,
        writes: u64,
    ) -> Result<()> {
        let marker = CleanStop {
            progress,
            store_hash: hash_store(&self.layout.store())?,
            checkpoint: checkpoint.progress.next_index(),
            sled_writes: writes,
        };
        FORMAT.store(&self.layout.clean_stop(), &marker.encode_to_vec())
    }

    fn reuse(&self, checkpoint: &Checkpoint) -> Result<Option<(Option<sled::Db>, CleanStop)>> {
        let path = self.layout.clean_stop();
        let Some(marker) = FORMAT.load(&path)? else { return Ok(None) };
        fs::remove_file(&path).about(path.display())?;
        sync_dir(self.layout.root())?;
        let marker = CleanStop::decode(&marker[..])?;
        if marker.checkpoint != checkpoint.progress.next_index() {
            return Err(store_error("the checkpoint that it lay over is gone"));
        }
        if hash_store(&self.layout.store())? != marker.store_hash {
            return Err(store_error("its files have changed since the namenode stopped"));
        }
        let db = (!marker.store_hash.is_empty()).then(|| self.sled_config().open());
        Ok(Some((db.transpose().map_err(store_error)?, marker)))
    }
}

fn hash_store(store: &Path) -> Result<Vec<u8>> {
    fn add(hasher: &mut blake3::Hasher, dir: &Path) -> std::io::Result<()> {
        let mut entries = fs::read_dir(dir)?.collect::<Result<Vec<_>, _>>()?;
        entries.sort_by_key(fs::DirEntry::file_name);
        for entry in entries {
            hasher.update(entry.file_name().as_encoded_bytes());
            if entry.file_type()?.is_dir() {
                add(hasher, &entry.path())?;
            } else {
                let file = File::open(entry.path())?;
                hasher.update(blake3::Hasher::new().update_reader(file)?.finalize().as_bytes());
            }
        }
        Ok(())
    }
    if !store.try_exists().about(store.display())? {
        return Ok(Vec::new());
    }
    let mut hasher = blake3::Hasher::new();
    add(&mut hasher, store).about(store.display())?;
    Ok(hasher.finalize().as_bytes().into())
}
