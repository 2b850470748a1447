//! Checkpoints: the whole table at one log entry, in key order.
//!
//! A checkpoint is a run of frames, each a 32-bit length and a sealed [`Format`] body. A body
//! is a [`Head`] and then keys and values in turn, each after its length. The first frame holds
//! only the [`Progress`]. Frames are numbered, and the last says so.

use std::fs::{self, File};
use std::io::{Read, Seek, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use dfs_disk::{Format, sync_dir};
use dfs_protocol::{Context, Error, Result};
use prost::Message;
use prost::encoding::{decode_varint, encode_varint};
use sled::IVec;

use crate::raft::Progress;

const FORMAT: Format = Format { name: "checkpoint", version: 2 };
const FRAME_BYTES: usize = 256 << 10;
const LARGEST_FRAME: usize = 16 << 20;
/// Syncing as it goes keeps the log's own syncs from queueing behind one great write.
const FRAMES_PER_SYNC: u64 = 32;
/// Freeing a large file at once holds them up too, on a disk that is told what is free.
const FREED_PER_SYNC: u64 = 8 << 20;

#[derive(Message)]
struct Head {
    #[prost(uint64, tag = 1)]
    number: u64,
    #[prost(message, optional, tag = 2)]
    progress: Option<Progress>,
    #[prost(bool, tag = 3)]
    is_last: bool,
}

struct Frame {
    head: Head,
    rows: Bytes,
}

/// A complete checkpoint on disk.
#[derive(Clone, Debug)]
pub struct Checkpoint {
    pub path: PathBuf,
    pub progress: Progress,
    pub bytes: u64,
}

impl Checkpoint {
    /// Writes one durably. A failure leaves nothing behind.
    pub fn write(
        dir: &Path,
        progress: Progress,
        rows: impl Iterator<Item = Result<(IVec, IVec)>>,
    ) -> Result<Self> {
        let unfinished = dir.join("unfinished");
        let bytes = write_frames(&unfinished, &progress, rows)
            .inspect_err(|_| drop(fs::remove_file(&unfinished)))
            .about(dir.join(Self::file_name(progress.next_index())).display())?;
        Self { path: unfinished, progress, bytes }.put_in_place()
    }

    /// Writes the same rows into `dir`, durably, as standing at `progress`.
    pub fn copy_as(&self, dir: &Path, progress: Progress) -> Result<Self> {
        let (path, mut source) =
            (dir.join("unfinished"), File::open(&self.path).about(self.path.display())?);
        let first = read_frame(&mut source, 0)?;
        let head = Head { progress: Some(progress.clone()), ..first.head };
        let mut copy = || {
            let mut file = File::create(&path)?;
            write_frame(&mut file, &head, &first.rows)?;
            std::io::copy(&mut source, &mut file)?;
            file.sync_data()?;
            file.metadata()
        };
        Self { bytes: copy().about(path.display())?.len(), path, progress }.put_in_place()
    }

    /// A checkpoint's number is the index of the first entry that it lacks.
    pub fn file_name(number: u64) -> String {
        format!("{number:020}.checkpoint")
    }

    /// Gives a synced file its proper name, durably.
    pub fn put_in_place(self) -> Result<Self> {
        let path = self.path.with_file_name(Self::file_name(self.progress.next_index()));
        fs::rename(&self.path, &path).about(path.display())?;
        path.parent().map_or(Ok(()), sync_dir)?;
        Ok(Self { path, ..self })
    }

    /// The checkpoint files in `dir`, oldest first.
    pub fn list(dir: &Path) -> Result<Vec<PathBuf>> {
        let entries = fs::read_dir(dir).about(dir.display())?;
        let mut paths: Vec<_> =
            entries.map(|entry| Ok(entry?.path())).collect::<Result<_>>().about(dir.display())?;
        paths.retain(|path| path.extension().is_some_and(|it| it == "checkpoint"));
        paths.sort();
        Ok(paths)
    }

    /// Removes a checkpoint file, and frees its space in steps unless it is held or has another name.
    pub fn remove(path: &Path) -> Result<()> {
        let remove = || -> std::io::Result<()> {
            let opened = File::options().write(true).open(path);
            fs::remove_file(path)?;
            let Some(file) = opened.ok().filter(|file| file.try_lock().is_ok()) else {
                return Ok(());
            };
            let metadata = file.metadata()?;
            let steps = if metadata.nlink() == 0 { metadata.len() / FREED_PER_SYNC } else { 0 };
            (1..=steps).rev().try_for_each(|step| {
                file.set_len(step * FREED_PER_SYNC)?;
                file.sync_data()
            })
        };
        remove().about(path.display())
    }

    /// The file, which stays whole from now on even if the checkpoint is removed.
    pub fn hold(&self) -> Result<File> {
        let hold = || {
            let file = File::open(&self.path)?;
            file.lock_shared()?;
            // It may have been removed, and cut, before the lock was taken.
            fs::metadata(&self.path).map(|_| file)
        };
        hold().about(self.path.display())
    }

    /// Reads only the first frame.
    pub fn open(path: &Path) -> Result<Self> {
        let open = || -> Result<Self> {
            let mut file = File::open(path)?;
            let progress = read_frame(&mut file, 0)?.head.progress.ok_or_else(damaged)?;
            progress.applied.map_or(Ok(()), |id| id.check())?;
            Ok(Self { path: path.into(), progress, bytes: file.metadata()?.len() })
        };
        open().about(path.display())
    }

    /// Shows each row to `visit`, once its frame has been verified.
    pub fn read(&self, mut visit: impl FnMut(&[u8], &[u8]) -> Result<()>) -> Result<()> {
        self.read_frames(|_, mut rows| {
            while !rows.is_empty() {
                let (key, value) = take_row(&mut rows)?;
                visit(key, value)?;
            }
            Ok(())
        })
    }

    /// Shows `visit` the rows of each verified frame, and where in the file they start.
    pub fn read_frames(&self, mut visit: impl FnMut(u64, &[u8]) -> Result<()>) -> Result<()> {
        let mut read = || -> Result<()> {
            let mut file = File::open(&self.path)?;
            for number in 0.. {
                let Frame { head, rows } = read_frame(&mut file, number)?;
                visit(file.stream_position()? - (rows.len() + blake3::OUT_LEN) as u64, &rows)?;
                if head.is_last {
                    break;
                }
            }
            Ok(())
        };
        read().about(self.path.display())
    }
}

/// Takes a key and its value off the front of a frame's rows.
pub fn take_row<'a>(rows: &mut &'a [u8]) -> Result<(&'a [u8], &'a [u8])> {
    let mut take = || {
        let length = usize::try_from(decode_varint(rows).ok()?).ok()?;
        rows.split_off(..length)
    };
    take().zip(take()).ok_or_else(damaged)
}

fn write_frames(
    path: &Path,
    progress: &Progress,
    rows: impl Iterator<Item = Result<(IVec, IVec)>>,
) -> Result<u64> {
    let mut file = File::create(path)?;
    let mut rows = rows.peekable();
    let mut head = Head { progress: Some(progress.clone()), ..Head::default() };
    let mut encoded = Vec::new();
    loop {
        write_frame(&mut file, &head, &encoded)?;
        if head.is_last || head.number % FRAMES_PER_SYNC == FRAMES_PER_SYNC - 1 {
            file.sync_data()?;
        }
        if head.is_last {
            return Ok(file.metadata()?.len());
        }
        encoded.clear();
        while let Some((key, value)) = rows.next_if(|_| encoded.len() < FRAME_BYTES).transpose()? {
            for part in [key, value] {
                encode_varint(part.len() as u64, &mut encoded);
                encoded.extend_from_slice(&part);
            }
        }
        head = Head { number: head.number + 1, progress: None, is_last: rows.peek().is_none() };
    }
}

fn write_frame(file: &mut File, head: &Head, rows: &[u8]) -> std::io::Result<()> {
    let sealed = FORMAT.seal(&[&head.encode_length_delimited_to_vec(), rows].concat());
    file.write_all(&(sealed.len() as u32).to_le_bytes())?;
    file.write_all(&sealed)
}

fn read_frame(file: &mut File, number: u64) -> Result<Frame> {
    let mut fill = |buffer: &mut [u8]| match file.read_exact(buffer) {
        Err(error) if error.kind() == std::io::ErrorKind::UnexpectedEof => Err(damaged()),
        other => Ok(other?),
    };
    let mut length = [0; 4];
    fill(&mut length)?;
    let mut sealed = vec![0; LARGEST_FRAME.min(u32::from_le_bytes(length) as usize)];
    fill(&mut sealed)?;
    let sealed = Bytes::from(sealed);
    let mut rows = sealed.slice_ref(FORMAT.open(&sealed)?);
    let head = Head::decode_length_delimited(&mut rows)?;
    if head.number == number { Ok(Frame { head, rows }) } else { Err(damaged()) }
}

fn damaged() -> Error {
    Error::corrupt("", "the file is damaged")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_removed_checkpoint_shrinks_unless_it_is_held_or_linked() {
        const BYTES: u64 = 3 * FREED_PER_SYNC;
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join(Checkpoint::file_name(0));
        let checkpoint = Checkpoint { path, progress: Progress::default(), bytes: BYTES };
        let left_after = |prepare: &dyn Fn() -> Option<File>| {
            let file = File::create(&checkpoint.path).unwrap();
            file.set_len(BYTES).unwrap();
            let _held = prepare();
            Checkpoint::remove(&checkpoint.path).unwrap();
            assert!(!checkpoint.path.exists());
            file.metadata().unwrap().len()
        };
        let link = || fs::hard_link(&checkpoint.path, dir.path().join("link")).map(|()| None);
        assert_eq!(left_after(&|| None), FREED_PER_SYNC);
        assert_eq!(left_after(&|| checkpoint.hold().ok()), BYTES);
        assert_eq!(left_after(&|| link().unwrap()), BYTES);
    }
}
