//! Copies a checkpoint from another namenode: for a new member, and for one that is far behind.

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::Path;

use dfs_protocol::wire::{BackupPiece, ReadBackup};
use dfs_protocol::{Context, Error, Result};

use super::messages::Ask;
use super::peers::Line;
use crate::namenode::blocking;
use crate::storage::Checkpoint;

const PIECE_BYTES: u64 = 2 << 20;

/// Reads from `newest`, or from the one beside it that is asked for.
pub fn read_piece(newest: &Checkpoint, fetch: ReadBackup) -> Result<BackupPiece> {
    let checkpoint = fetch.checkpoint.unwrap_or(newest.progress.next_index());
    let path = newest.path.with_file_name(Checkpoint::file_name(checkpoint));
    let read = || {
        let (mut file, mut bytes) = (File::open(&path)?, Vec::new());
        file.seek(SeekFrom::Start(fetch.offset))?;
        file.take(PIECE_BYTES).read_to_end(&mut bytes).map(|_| bytes)
    };
    Ok(BackupPiece { checkpoint, bytes: read().about(path.display())?.into() })
}

/// Fetches the checkpoint with this number, or else the newest. Once this returns, all of it is
/// verified and synced at `path`. A failure leaves nothing there.
pub async fn fetch(line: &mut Line, number: Option<u64>, path: &Path) -> Result<Checkpoint> {
    copy(line, number, path).await.inspect_err(|_| drop(fs::remove_file(path)))
}

async fn copy(line: &mut Line, number: Option<u64>, path: &Path) -> Result<Checkpoint> {
    let mut file = File::create(path).about(path.display())?;
    let mut fetch = ReadBackup { checkpoint: number, offset: 0 };
    loop {
        let BackupPiece { checkpoint, bytes } = line.call(Ask::Fetch(fetch)).await?;
        if bytes.is_empty() {
            break;
        }
        fetch =
            ReadBackup { checkpoint: Some(checkpoint), offset: fetch.offset + bytes.len() as u64 };
        let write = move || {
            file.write_all(&bytes)?;
            Ok(file.sync_data().map(|()| file)?)
        };
        file = blocking(write).await.about(path.display())?;
    }
    let path = path.to_owned();
    blocking(move || {
        let checkpoint = Checkpoint::open(&path)?;
        if Some(checkpoint.progress.next_index()) != fetch.checkpoint {
            return Err(Error::corrupt(path.display(), "it is not the checkpoint asked for"));
        }
        checkpoint.read(|_, _| Ok(())).map(|()| checkpoint)
    })
    .await
}
