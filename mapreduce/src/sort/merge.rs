//! Merges sorted runs, and groups their records by key.

use std::collections::VecDeque;

use dfs_protocol::wire::jobs::Segment;

use super::order::prefix;
use super::run::{RunReader, RunWriter};
use crate::{Context, Result};

/// Runs that are open at once. More than this are merged in several passes.
const FAN_IN: usize = 128;

/// The records of several runs, in order of key.
struct Merge {
    readers: Vec<RunReader>,
    /// A binary heap of the readers that have a record: its key's prefix, and the reader.
    heap: Vec<(u64, usize)>,
}

impl Merge {
    fn open(context: &Context, segments: impl IntoIterator<Item = Segment>) -> Result<Self> {
        let mut merge = Self { readers: Vec::new(), heap: Vec::new() };
        for segment in segments {
            let mut reader = RunReader::open(context, segment)?;
            if reader.advance(context)? {
                merge.heap.push((prefix(reader.key()), merge.readers.len()));
                merge.readers.push(reader);
            }
        }
        (0..merge.heap.len()).rev().for_each(|at| merge.sink(at));
        Ok(merge)
    }

    #[inline]
    fn first(&self) -> Option<&RunReader> {
        self.heap.first().map(|(_, reader)| &self.readers[*reader])
    }

    /// Drops the first record.
    #[inline]
    fn advance(&mut self, context: &Context) -> Result<()> {
        let Some((first_prefix, reader)) = self.heap.first_mut() else { return Ok(()) };
        let reader = &mut self.readers[*reader];
        if reader.advance(context)? {
            *first_prefix = prefix(reader.key());
        } else {
            self.heap.swap_remove(0);
        }
        context.progress.tick();
        self.sink(0);
        Ok(())
    }

    #[inline]
    fn sink(&mut self, mut at: usize) {
        let Self { readers, heap } = self;
        let precedes = |a: (u64, usize), b: (u64, usize)| {
            if a.0 == b.0 { readers[a.1].key() < readers[b.1].key() } else { a.0 < b.0 }
        };
        while 2 * at + 1 < heap.len() {
            let left = 2 * at + 1;
            let child =
                left + usize::from(left + 1 < heap.len() && precedes(heap[left + 1], heap[left]));
            if !precedes(heap[child], heap[at]) {
                break;
            }
            heap.swap(at, child);
            at = child;
        }
    }
}

/// A merge, as keys that each have some values.
pub(crate) struct Groups {
    merge: Merge,
    key: Vec<u8>,
    at: Cursor,
    values_read: u64,
    total_bytes: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum Cursor {
    /// The merge's first record starts a group whose key has not been given out.
    BetweenGroups,
    /// Its key has been given out, but not its value.
    AtKey,
    AtValue,
}

impl Groups {
    pub fn merging(context: &Context, mut segments: Vec<Segment>) -> Result<Self> {
        segments.retain(|segment| segment.length > 0);
        segments.sort_by_key(|segment| segment.length);
        let (mut segments, mut own_files) = (VecDeque::from(segments), Vec::new());
        while segments.len() > FAN_IN {
            let count = FAN_IN.min(segments.len() - FAN_IN + 1);
            let mut merge = Self::open(context, segments.drain(..count).collect(), &mut own_files)?;
            let mut writer = RunWriter::create(context, context.new_file_name())?;
            while let Some(first) = merge.first() {
                writer.write(first.key(), first.value())?;
                merge.advance(context)?;
            }
            let merged = writer.end_run()?;
            writer.close()?;
            own_files.push(merged.file.clone());
            segments.push_back(merged);
        }
        let total_bytes = segments.iter().map(|segment| segment.length).sum();
        let merge = Self::open(context, segments.into(), &mut own_files)?;
        Ok(Self { merge, key: Vec::new(), at: Cursor::BetweenGroups, values_read: 0, total_bytes })
    }

    /// Unlinks the files of earlier passes as it opens them, so their space is freed when read.
    fn open(
        context: &Context,
        segments: Vec<Segment>,
        own_files: &mut Vec<String>,
    ) -> Result<Merge> {
        let merge = Merge::open(context, segments)?;
        let is_open =
            |file: &mut String| merge.readers.iter().any(|reader| reader.rest.file == *file);
        own_files
            .extract_if(.., is_open)
            .try_for_each(|file| std::fs::remove_file(context.dir.join(file)))?;
        Ok(merge)
    }

    /// Passes over what is left of the current group, and puts the next key in `key`.
    #[inline]
    pub fn next_key(&mut self, context: &Context, key: &mut Vec<u8>) -> Result<bool> {
        while self.next_value(context)?.is_some() {}
        let Some(first) = self.merge.first() else { return Ok(false) };
        first.key().clone_into(&mut self.key);
        key.clone_from(&self.key);
        self.at = Cursor::AtKey;
        Ok(true)
    }

    #[inline]
    pub fn next_value(&mut self, context: &Context) -> Result<Option<&[u8]>> {
        if self.at == Cursor::AtValue {
            self.merge.advance(context)?;
            if self.merge.first().is_none_or(|first| first.key() != self.key) {
                self.at = Cursor::BetweenGroups;
            }
        }
        if self.at == Cursor::BetweenGroups {
            return Ok(None);
        }
        self.at = Cursor::AtValue;
        self.values_read += 1;
        Ok(self.merge.first().map(RunReader::value))
    }

    pub fn values_read(&self) -> u64 {
        self.values_read
    }

    pub fn report_progress(&self, context: &Context) {
        let unread: u64 = self.merge.readers.iter().map(|reader| reader.rest.length).sum();
        context.progress.set(self.total_bytes - unread, self.total_bytes);
    }
}
