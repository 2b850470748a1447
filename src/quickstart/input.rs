//! The text that the quickstart counts.

use std::fs::File;
use std::path::PathBuf;

use dfs_client::{Client, DfsPath};
use dfs_protocol::{Context, Error, ErrorKind, Result};
use tokio::io::BufReader;

const GENERATED_BYTES: usize = 16 << 20;
const WORDS_PER_LINE: usize = 12;
const READ_BYTES: usize = 1 << 20;

pub enum Input {
    Generated(Vec<u8>),
    File { path: PathBuf, length: u64 },
}

impl Input {
    /// Checks every file before anything is started.
    pub fn all(paths: Vec<PathBuf>) -> Result<Vec<Self>> {
        if paths.is_empty() {
            return Ok(vec![Self::Generated(generate())]);
        }
        let check = |path: PathBuf| {
            let metadata = path.metadata().about(path.display())?;
            if metadata.is_dir() {
                let cause = "Is a directory; name the files in it";
                return Err(Error::new(ErrorKind::IsADirectory, path.display(), cause));
            }
            // A pipe can be opened only once.
            if metadata.is_file() {
                File::open(&path).about(path.display())?;
            }
            Ok(Self::File { path, length: metadata.len() })
        };
        paths.into_iter().map(check).collect()
    }

    /// 0 for a pipe.
    pub fn length(&self) -> u64 {
        match self {
            Self::Generated(text) => text.len() as u64,
            Self::File { length, .. } => *length,
        }
    }

    /// Returns how many bytes there were.
    pub async fn store(self, dfs: &Client, to: &DfsPath) -> Result<u64> {
        let mut writer = dfs.create(to).parents().await?;
        match self {
            Self::Generated(text) => writer.write_bytes(text.into()).await?,
            Self::File { path, .. } => {
                let file = tokio::fs::File::open(&path).await.about(path.display())?;
                let mut file = BufReader::with_capacity(READ_BYTES, file);
                tokio::io::copy_buf(&mut file, &mut writer).await.about(path.display())?;
            }
        }
        let length = writer.length();
        writer.close().await.map(|()| length)
    }
}

/// Words drawn at random from the licence, so that they are about as frequent as in English.
fn generate() -> Vec<u8> {
    let source = include_str!("../../LICENSE").to_lowercase();
    let words = source.split(|letter: char| !letter.is_ascii_alphabetic());
    let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
    let (mut random, mut text) = (fastrand::Rng::with_seed(0), Vec::with_capacity(GENERATED_BYTES));
    loop {
        let line: [_; WORDS_PER_LINE] = std::array::from_fn(|_| words[random.usize(..words.len())]);
        let line = line.join(" ");
        if text.len() + line.len() >= GENERATED_BYTES {
            return text;
        }
        text.extend_from_slice(line.as_bytes());
        text.push(b'\n');
    }
}
