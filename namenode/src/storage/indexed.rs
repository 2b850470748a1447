//! A checkpoint that serves reads.
//!
//! Opening it verifies every frame, and notes the first key and a checksum of each kilobyte
//! of rows. That index is all that stays in memory, so a lookup is one read through the page cache.

use std::fs::File;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use dfs_protocol::{Error, Result};
use sled::IVec;

use super::checkpoint::{Checkpoint, take_row};
use super::table::{Key, head, store_error};
use crate::failure::Failure;

const PAGE_BYTES: usize = 1024;
const PAGES_PER_SIGNPOST: usize = 16;

pub struct Indexed {
    file: File,
    path: PathBuf,
    pages: Vec<Page>,
    /// The first key of each page, end to end.
    first_keys: Vec<u8>,
    /// The head of the first key of every [`PAGES_PER_SIGNPOST`]th page. Few enough to stay in a
    /// processor's cache, they settle most of a search.
    signposts: Vec<u128>,
    /// The last key that starts with each byte. Ids only grow, so most new keys lie beyond it.
    last_keys: Vec<Key>,
    failure: Failure,
}

struct Page {
    first_key: Range<usize>,
    offset: u64,
    length: u32,
    checksum: u32,
}

impl Indexed {
    /// Damage that appears later is raised as `failure`.
    pub fn open(checkpoint: &Checkpoint, failure: Failure) -> Result<Arc<Self>> {
        let (path, last_keys) = (checkpoint.path.clone(), vec![Key::default(); 256]);
        let file = checkpoint.hold()?;
        let (pages, first_keys, signposts) = Default::default();
        let mut indexed = Self { file, path, pages, first_keys, signposts, last_keys, failure };
        checkpoint.read_frames(|offset, rows| indexed.add_frame(offset, rows))?;
        indexed.pages.shrink_to_fit();
        indexed.first_keys.shrink_to_fit();
        Ok(Arc::new(indexed))
    }

    pub fn get(&self, key: &[u8]) -> Result<Option<IVec>> {
        if self.is_past_its_letter(key) {
            return Ok(None);
        }
        let Some(place) = self.page_of(key) else { return Ok(None) };
        let page = self.read(&self.pages[place])?;
        let mut rows = &page[..];
        while !rows.is_empty() {
            let (found, value) = take_row(&mut rows)?;
            if found >= key {
                return Ok((found == key).then(|| value.into()));
            }
        }
        Ok(None)
    }

    /// The rows after the key `after` that start with `prefix`, as `after` does.
    pub fn scan(&self, prefix: Key, after: &[u8]) -> Rows<'_> {
        let first = match !prefix.is_empty() && self.is_past_its_letter(after) {
            true => self.pages.len(),
            false => self.page_of(after).unwrap_or(0),
        };
        let (pages, after) = (self.pages[first..].iter(), Some(after.into()));
        Rows { indexed: self, pages, page: Bytes::new(), at: 0, prefix, after }
    }

    fn add_frame(&mut self, mut offset: u64, mut rows: &[u8]) -> Result<()> {
        while !rows.is_empty() {
            let whole = rows;
            let (first_key, _) = take_row(&mut rows)?;
            let mut last_key = first_key;
            while whole.len() - rows.len() < PAGE_BYTES && !rows.is_empty() {
                let (key, _) = take_row(&mut rows)?;
                if key.first() != last_key.first() {
                    self.note_last(last_key);
                }
                last_key = key;
            }
            self.note_last(last_key);
            let page = &whole[..whole.len() - rows.len()];
            let (length, checksum) = (page.len() as u32, crc32fast::hash(page));
            if self.pages.len().is_multiple_of(PAGES_PER_SIGNPOST) {
                self.signposts.push(head(first_key));
            }
            let start = self.first_keys.len();
            self.first_keys.extend_from_slice(first_key);
            let first_key = start..self.first_keys.len();
            self.pages.push(Page { first_key, offset, length, checksum });
            offset += u64::from(length);
        }
        Ok(())
    }

    fn note_last(&mut self, key: &[u8]) {
        self.last_keys[letter(key)] = key.into();
    }

    fn is_past_its_letter(&self, key: &[u8]) -> bool {
        *key > *self.last_keys[letter(key)]
    }

    fn page_of(&self, key: &[u8]) -> Option<usize> {
        let (head, signposts) = (head(key), &self.signposts);
        let start = signposts.partition_point(|it| *it < head).saturating_sub(1);
        let end = signposts.partition_point(|it| *it <= head);
        let start = start * PAGES_PER_SIGNPOST;
        let near = &self.pages[start..self.pages.len().min(end * PAGES_PER_SIGNPOST)];
        let before = near.partition_point(|page| self.first_keys[page.first_key.clone()] <= *key);
        (start + before).checked_sub(1)
    }

    fn read(&self, page: &Page) -> Result<Bytes> {
        let range = page.offset..page.offset + u64::from(page.length);
        let cause = match dfs_disk::read_range(&self.file, range) {
            Ok(rows) if crc32fast::hash(&rows) == page.checksum => return Ok(rows),
            Ok(_) => "the file is damaged".into(),
            Err(error) => error.cause().to_owned(),
        };
        let cause = format!("{cause}; start the namenode again, and it will use the one before");
        let error = Error::corrupt(self.path.display(), cause);
        self.failure.raise(error.clone());
        Err(store_error(error))
    }
}

fn letter(key: &[u8]) -> usize {
    key.first().map_or(0, |letter| usize::from(*letter))
}

pub struct Rows<'a> {
    indexed: &'a Indexed,
    pages: std::slice::Iter<'a, Page>,
    page: Bytes,
    at: usize,
    prefix: Key,
    /// Until a row after it has been seen.
    after: Option<Key>,
}

impl Rows<'_> {
    fn advance(&mut self) -> Result<Option<(Key, IVec)>> {
        loop {
            if self.at == self.page.len() {
                let Some(page) = self.pages.next() else { return Ok(None) };
                (self.page, self.at) = (self.indexed.read(page)?, 0);
            }
            let mut rest = &self.page[self.at..];
            let (key, value) = take_row(&mut rest)?;
            self.at = self.page.len() - rest.len();
            if self.after.as_ref().is_none_or(|after| *key > **after) {
                self.after = None;
                return Ok(key.starts_with(&self.prefix).then(|| (key.into(), value.into())));
            }
        }
    }
}

impl Iterator for Rows<'_> {
    type Item = Result<(Key, IVec)>;

    fn next(&mut self) -> Option<Self::Item> {
        self.advance().transpose()
    }
}
