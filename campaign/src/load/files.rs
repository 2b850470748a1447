//! Writes, appends to, truncates, renames, deletes and reads files, and checks every byte.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use dfs_client::{Client, ErrorKind, FileWriter, Result};
use fastrand::Rng;
use futures_util::future::try_join_all;
use tokio::io::AsyncWriteExt;

use super::ledger::{Claim, DIRECTORY, File, Sighting};
use super::{Content, Ledger, Load, User, excuse};
use crate::{Broken, Failure, Verdict};

const KIB: u64 = 1 << 10;
const MIB: u64 = 1 << 20;
/// Replicas of the first size are journalled and have no checksum file, and the others have one.
const BLOCK_SIZES: [u64; 3] = [64 * KIB, 128 * KIB, 256 * KIB];
const LONGEST_APPENDED: u64 = 512 * KIB;
const LONG_BLOCK_SIZE: u64 = 4 * MIB;
/// Enough to fill the buffer of a datanode's direct writes, and sometimes a block.
const LONG_LENGTHS: Range<u64> = 5 * MIB / 2..5 * MIB;
/// No file of small blocks grows to these lengths.
const LONG_APPENDED: Range<u64> = MIB..5 * MIB;
const BURST_FILES: usize = 4;
const LONGEST_IDLE: Duration = Duration::from_millis(200);

pub struct Files(pub Arc<Ledger>);

/// How much a write or an append adds.
#[derive(Clone, Copy, PartialEq)]
enum Size {
    Tiny,
    Usual,
    /// In large blocks, which the datanodes write round the page cache.
    Long,
}

#[async_trait(?Send)]
impl Load for Files {
    fn intensity(&self) -> (usize, Duration) {
        (6, Duration::from_millis(450))
    }

    fn operations(&self) -> &'static [&'static str] {
        &["write", "append", "sync", "truncate", "rename", "delete", "read", "read a range"]
    }

    async fn step(&self, user: &User, random: &mut Rng) -> Verdict {
        match random.u32(..100) {
            0 if random.bool() => self.write(user, random, |_| true, Size::Long).await,
            0 => self.append(user, random, Size::Long).await,
            1..12 => self.write(user, random, |_| true, Size::Usual).await,
            12..22 => self.write(user, random, |it| it.is_none(), Size::Usual).await,
            22..26 => {
                let write = async |mut random: Rng| {
                    self.write(user, &mut random, |_| true, Size::Tiny).await
                };
                try_join_all((0..BURST_FILES).map(|_| write(random.fork()))).await.map(drop)
            }
            26..44 => self.append(user, random, Size::Usual).await,
            44..50 => self.truncate(user, random).await,
            50..56 => self.rename(user, random).await,
            56..60 => self.delete(user, random).await,
            _ => self.read(user, random).await,
        }
    }

    async fn audit(&self, dfs: &Client, patience: Duration) -> Verdict {
        let make = async || dfs.mkdir(DIRECTORY).parents().await;
        Broken::Progress.unless_soon(patience, make).await?;
        let check = async |file: Arc<File>| {
            let floor = file.floor();
            let read = async || look_at(dfs, &file, None).await;
            let seen = Broken::Durability.unless_soon(patience, read).await?;
            file.judge(floor, seen.as_ref()).map_err(|failure| match failure.broken {
                Broken::Linearizability => Failure { broken: Broken::Durability, ..failure },
                _ => failure,
            })
        };
        try_join_all(self.0.files().into_iter().map(check)).await?;
        for path in self.0.retire_doubtful() {
            // It may not be there, and does no harm if it stays.
            dfs.remove_file(path).await.ok();
        }
        Ok(())
    }
}

impl Files {
    /// A new file or an overwrite, which its writer sometimes abandons.
    async fn write(
        &self,
        user: &User,
        random: &mut Rng,
        suits: fn(Option<&Content>) -> bool,
        size: Size,
    ) -> Verdict {
        let Some(claim) = self.0.claim(random, suits) else { return Ok(()) };
        let is_abandoned = random.u32(..10) == 0;
        let write = async {
            let mut content = Content::default();
            let bytes = content.grow(random.u64(..), size.length(random));
            let options =
                size.client(user).create(claim.path()).block_size(size.block_size(random));
            let options = if claim.content.is_some() { options.overwrite() } else { options };
            if bytes.is_empty() && !is_abandoned && random.bool() {
                claim.propose(Some(content));
                return options.write(bytes).await;
            }
            let mut writer = options.length_hint(bytes.len() as u64).await?;
            writer.write_bytes(bytes).await?;
            if size == Size::Long {
                // A fault may now find the datanodes with direct writes that are not synced.
                writer.flush().await?;
                tokio::time::sleep(LONGEST_IDLE.mul_f64(random.f64())).await;
            }
            if is_abandoned {
                return writer.sync().await;
            }
            claim.propose(Some(content));
            writer.close().await
        };
        let name = if is_abandoned { "write and abandon" } else { "write" };
        conclude(&[&claim], user.tally.count(name, write).await)
    }

    /// Adds to a file, or starts a log, with a few syncs.
    async fn append(&self, user: &User, random: &mut Rng, size: Size) -> Verdict {
        let has_room: fn(Option<&Content>) -> bool = match size {
            Size::Long => |content| content.is_none_or(|it| LONG_APPENDED.contains(&it.length())),
            _ => |content| content.is_none_or(|it| it.length() < LONGEST_APPENDED),
        };
        let Some(claim) = self.0.claim(random, has_room) else { return Ok(()) };
        let append = async {
            let mut content = claim.content.clone().unwrap_or_default();
            let mut writer =
                open_to_append(size.client(user), &claim, size.block_size(random)).await?;
            let syncs = random.usize(..4);
            let mut lengths: Vec<_> = (0..=syncs).map(|_| addition(random)).collect();
            if size == Size::Long {
                lengths[random.usize(..=syncs)] = size.length(random);
            }
            for &length in &lengths[..syncs] {
                writer.write_bytes(content.grow(random.u64(..), length)).await?;
                claim.propose(Some(content.clone()));
                user.tally.count("sync", writer.sync()).await?;
                claim.confirm();
                tokio::time::sleep(LONGEST_IDLE.mul_f64(random.f64())).await;
            }
            writer.write_bytes(content.grow(random.u64(..), lengths[syncs])).await?;
            if random.u32(..5) == 0 {
                // The datanodes are left with bytes that the next writer must replace.
                return Ok(writer.flush().await?);
            }
            claim.propose(Some(content));
            writer.close().await
        };
        conclude(&[&claim], user.tally.count("append", append).await)
    }

    async fn truncate(&self, user: &User, random: &mut Rng) -> Verdict {
        let Some(claim) = self.0.claim(random, |it| it.is_some()) else { return Ok(()) };
        let mut content = claim.content.clone().unwrap_or_default();
        let length = random.u64(..=content.length());
        let length = if random.u32(..4) == 0 { length - length % BLOCK_SIZES[0] } else { length };
        content.truncate(length);
        claim.propose(Some(content));
        let truncate = user.dfs.truncate(claim.path(), length);
        conclude(&[&claim], user.tally.count("truncate", truncate).await)
    }

    async fn rename(&self, user: &User, random: &mut Rng) -> Verdict {
        let Some(from) = self.0.claim(random, |it| it.is_some()) else { return Ok(()) };
        let Some(to) = self.0.claim(random, |_| true) else { return Ok(()) };
        from.propose(None);
        to.propose(from.content.clone());
        let rename = user.dfs.rename(from.path(), to.path()).replace().into_future();
        conclude(&[&from, &to], user.tally.count("rename", rename).await)
    }

    async fn delete(&self, user: &User, random: &mut Rng) -> Verdict {
        let Some(claim) = self.0.claim(random, |it| it.is_some()) else { return Ok(()) };
        claim.propose(None);
        conclude(&[&claim], user.tally.count("delete", user.dfs.remove_file(claim.path())).await)
    }

    async fn read(&self, user: &User, random: &mut Rng) -> Verdict {
        let file = self.0.any(random);
        let (name, range) =
            if random.bool() { ("read", None) } else { ("read a range", Some(random)) };
        let floor = file.floor();
        match user.tally.count(name, look_at(&user.dfs, &file, range)).await {
            Ok(seen) => file.judge(floor, seen.as_ref()),
            // It was replaced while it was being read.
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            Err(error) => excuse(&error),
        }
    }
}

async fn open_to_append(dfs: &Client, claim: &Claim, block_size: u64) -> Result<FileWriter> {
    if claim.content.is_some() {
        return dfs.append(claim.path()).await;
    }
    claim.propose(Some(Content::default()));
    let writer = dfs.create_log(claim.path()).block_size(block_size).await?;
    claim.confirm();
    Ok(writer)
}

/// Reads all of a file, or a range that `random` chooses.
async fn look_at(dfs: &Client, file: &File, random: Option<&mut Rng>) -> Result<Option<Sighting>> {
    let reader = match dfs.open(&file.path).await {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        opened => opened?,
    };
    let length = reader.status().length;
    let range = random.map_or(0..length, |random| {
        let start = random.u64(..=length);
        start..random.u64(start..=length)
    });
    let bytes = reader.read_range(range.clone()).await?;
    assert_eq!(bytes.len() as u64, range.end - range.start, "{} was read short", file.path);
    Ok(Some(Sighting { length, offset: range.start, bytes }))
}

fn conclude(claims: &[&Claim], outcome: Result<()>) -> Verdict {
    claims.iter().try_for_each(|claim| claim.settle(&outcome))?;
    outcome.or_else(|error| match error.kind() {
        // Nobody else changes the file, so an acknowledged change has been undone.
        ErrorKind::NotFound | ErrorKind::AlreadyExists => Err(Broken::Durability.because(error)),
        _ => excuse(&error),
    })
}

impl Size {
    fn client(self, user: &User) -> &Client {
        if self == Self::Long { &user.uncached } else { &user.dfs }
    }

    fn block_size(self, random: &mut Rng) -> u64 {
        match self {
            Self::Long => LONG_BLOCK_SIZE,
            _ => BLOCK_SIZES[random.usize(..BLOCK_SIZES.len())],
        }
    }

    fn length(self, random: &mut Rng) -> u64 {
        match self {
            Self::Tiny => random.u64(1..=32 * KIB),
            Self::Usual => match random.u32(..10) {
                0 => 0,
                1..3 => random.u64(1..4 * KIB),
                3..5 => random.u64(4 * KIB..64 * KIB),
                5 => self.block_size(random),
                _ => random.u64(64 * KIB..400 * KIB),
            },
            Self::Long => random.u64(LONG_LENGTHS),
        }
    }
}

fn addition(random: &mut Rng) -> u64 {
    if random.bool() { random.u64(1..KIB) } else { random.u64(KIB..80 * KIB) }
}
