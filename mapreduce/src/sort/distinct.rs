//! Finds the distinct ones among unsorted values, in bounded memory.
//!
//! Values are remembered until memory is full. Those that are new after that go to files by their
//! hash, so that equal ones meet, and each file is then sifted in the same way.

use std::collections::HashSet;
use std::fs::{self, File};
use std::hash::BuildHasher;
use std::sync::Arc;

use dfs_protocol::Context as _;

use super::run::{RunReader, RunWriter};
use crate::{Context, Result};

const PARTS: usize = 16;
/// What a value takes besides its bytes, at worst: its allocation, and a table that is doubling.
const ENTRY_BYTES: u64 = 96;

pub(super) struct Sieve<'a> {
    context: &'a Context,
    /// Each set hashes with keys of its own, so one part's values scatter when they spill again.
    seen: HashSet<Box<[u8]>>,
    bytes: u64,
    /// Empty until memory is full.
    parts: Vec<RunWriter<'a>>,
}

impl<'a> Sieve<'a> {
    pub fn new(context: &'a Context) -> Self {
        Self { context, seen: HashSet::new(), bytes: 0, parts: Vec::new() }
    }

    /// A new value is visited now, or else by [`finish`](Self::finish).
    pub fn add(&mut self, value: &[u8], visit: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
        if self.seen.contains(value) {
            return Ok(());
        }
        if self.bytes <= self.context.merge_bytes {
            self.bytes += value.len() as u64 + ENTRY_BYTES;
            self.seen.insert(value.into());
            return visit(value);
        }
        while self.parts.len() < PARTS {
            self.parts.push(RunWriter::create(self.context)?);
        }
        let part = self.seen.hasher().hash_one(value) as usize % PARTS;
        self.parts[part].write(b"", value)
    }

    pub fn finish(self, visit: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let Self { context, seen, parts, .. } = self;
        drop(seen);
        let mut runs = Vec::new();
        for mut part in parts {
            runs.push(part.end_run()?.unwrap_or_default().in_file(&part.name));
            part.close()?;
        }
        for run in runs {
            let path = context.dir.join(&run.file);
            let file = File::open(&path).about(&run.file)?;
            fs::remove_file(path).about(&run.file)?;
            let mut reader = RunReader::new(run, Some(Arc::new(file)));
            let mut sieve = Self::new(context);
            while reader.advance(context)? {
                sieve.add(reader.record().1, visit)?;
            }
            drop(reader);
            sieve.finish(visit)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_value_is_visited_once_however_few_fit_in_memory() {
        let dir = tempfile::tempdir().unwrap();
        let mut context = Context::for_test(dir.path());
        context.merge_bytes = 20 * ENTRY_BYTES;
        let mut values: Vec<_> = (0..400).map(|number| format!("{number}").into_bytes()).collect();
        values.push(Vec::new());
        let (mut sieve, mut visited) = (Sieve::new(&context), Vec::new());
        let mut visit = |value: &[u8]| -> Result<()> {
            visited.push(value.to_vec());
            Ok(())
        };
        for value in values.iter().chain(values.iter().rev()) {
            sieve.add(value, &mut visit).unwrap();
        }
        assert_eq!(sieve.seen.len(), 20);
        sieve.finish(&mut visit).unwrap();
        values.sort();
        visited.sort();
        assert_eq!(visited, values);
        assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 0);
    }
}
