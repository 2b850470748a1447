//! The most frequent words of a word count, found without holding the rest.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::fmt;
use std::pin::pin;

use bytes::Bytes;
use dfs_protocol::{Error, Result};
use futures_util::{Stream, TryStreamExt};
use tokio::io::AsyncBufReadExt;
use tokio_util::io::StreamReader;

const WORDS_SHOWN: usize = 10;
const LETTERS_SHOWN: usize = 60;

#[derive(Default)]
pub struct Ranking {
    best: BTreeSet<(Reverse<u64>, Vec<u8>)>,
    words: u64,
    distinct: u64,
}

impl Ranking {
    /// Takes lines of `word<TAB>count`.
    pub async fn add_all(&mut self, chunks: impl Stream<Item = Result<Bytes>>) -> Result<()> {
        let reader = pin!(StreamReader::new(chunks.map_err(std::io::Error::from)));
        let mut lines = reader.split(b'\n');
        while let Some(mut word) = lines.next_segment().await? {
            let tab = word.iter().rposition(|byte| *byte == b'\t').unwrap_or(0);
            let count = String::from_utf8_lossy(&word[tab..]).trim().parse::<u64>();
            let count =
                count.map_err(|_| Error::corrupt("the word count", "a line has no count"))?;
            word.truncate(tab);
            self.words += count;
            self.distinct += 1;
            self.best.insert((Reverse(count), word));
            if self.best.len() > WORDS_SHOWN {
                self.best.pop_last();
            }
        }
        Ok(())
    }
}

impl fmt::Display for Ranking {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.best.is_empty() {
            return f.write_str("There were no words.");
        }
        write!(f, "The most frequent of {} words ({} distinct):", self.words, self.distinct)?;
        for (Reverse(count), word) in &self.best {
            // A file's bytes must not steer the terminal.
            let word = String::from_utf8_lossy(word).replace(char::is_control, "\u{fffd}");
            write!(f, "\n{count:>10}  {word:.LETTERS_SHOWN$}")?;
        }
        Ok(())
    }
}
