//! Sorted records, as keys that each have some values.

use std::marker::PhantomData;

use dfs_protocol::wire::jobs::Segment;

use super::buffer::Held;
use super::distinct::Sieve;
use super::heavy::Heaviest;
use super::merge::Merge;
use crate::keys::Keys;
use crate::{Context, Result, Value};

/// Records between reports of a reducer's progress.
const REPORT_EVERY: u64 = 1 << 12;

pub(super) enum Source<'a> {
    Held(Held<'a>),
    Merge(Merge<'a>),
}

/// What a reducer or a combiner reads. It is streamed, so a group can be larger than memory.
pub struct Groups<'a> {
    cursor: Cursor<'a>,
    /// The first key of the current group.
    key: Vec<u8>,
    is_empty: bool,
    groups_read: u64,
}

struct Cursor<'a> {
    context: &'a Context,
    source: Source<'a>,
    /// Decides a reducer's groups. A combiner has none, and groups only keys that are the same.
    keys: Option<&'a Keys>,
    at: At,
    records_read: u64,
    heaviest: Heaviest,
}

#[derive(Clone, Copy, PartialEq)]
enum At {
    /// The first record starts a group whose key has not been given out.
    NextGroup,
    /// Its key has been given out, but not its value.
    Key,
    Value,
}

impl Cursor<'_> {
    #[inline(always)]
    fn first(&self) -> Option<(&[u8], &[u8])> {
        match &self.source {
            Source::Held(held) => held.first(),
            Source::Merge(merge) => merge.first(),
        }
    }

    /// Moves to the next record in the group of `key`, if there is one.
    #[inline]
    fn step(&mut self, key: &[u8]) -> Result<bool> {
        if self.at == At::Value {
            self.pass_record(key)?;
        }
        if self.at == At::NextGroup {
            return Ok(false);
        }
        self.at = At::Value;
        self.records_read += 1;
        Ok(true)
    }

    fn pass_record(&mut self, key: &[u8]) -> Result<()> {
        self.context.keep_alive();
        match &mut self.source {
            Source::Held(held) => drop(held.advance()),
            Source::Merge(merge) => {
                merge.advance()?;
                if self.records_read.is_multiple_of(REPORT_EVERY) && self.keys.is_some() {
                    merge.report_progress();
                    self.heaviest.weigh(key, self.records_read, &self.context.progress);
                }
            }
        }
        let belongs =
            |next: &[u8]| self.keys.map_or_else(|| next == key, |keys| keys.share_group(next, key));
        if !self.first().is_some_and(|(next, _)| belongs(next)) {
            self.at = At::NextGroup;
            if self.keys.is_some() {
                self.heaviest.end_group(key, self.records_read, &self.context.progress);
            }
        }
        Ok(())
    }

    #[inline]
    fn next_record(&mut self, key: &[u8]) -> Result<Option<(&[u8], &[u8])>> {
        Ok(if self.step(key)? { self.first() } else { None })
    }
}

impl<'a> Groups<'a> {
    fn new(context: &'a Context, source: Source<'a>, keys: Option<&'a Keys>) -> Self {
        let cursor = Cursor {
            context,
            source,
            keys,
            at: At::NextGroup,
            records_read: 0,
            heaviest: Heaviest::default(),
        };
        Self { is_empty: cursor.first().is_none(), cursor, key: Vec::new(), groups_read: 0 }
    }

    pub(super) fn to_combine(context: &'a Context, source: Source<'a>) -> Self {
        Self::new(context, source, None)
    }

    pub(crate) fn to_reduce(
        context: &'a Context,
        keys: &'a Keys,
        mut runs: Vec<Segment>,
    ) -> Result<Self> {
        runs.sort_by_key(|run| run.source.map(|map| map.task));
        Ok(Self::new(context, Source::Merge(Merge::open(context, keys, runs)?), Some(keys)))
    }

    /// Whether it had no records to begin with.
    pub fn is_empty(&self) -> bool {
        self.is_empty
    }

    /// Passes over what is left of the current group, and gives the first key of the next.
    #[inline]
    pub fn next_key(&mut self) -> Result<Option<&[u8]>> {
        while self.cursor.step(&self.key)? {}
        let Some((key, _)) = self.cursor.first() else { return Ok(None) };
        self.key.clear();
        self.key.extend_from_slice(key);
        self.cursor.at = At::Key;
        self.groups_read += 1;
        Ok(Some(&self.key))
    }

    /// The next value in the current group.
    #[inline]
    pub fn next_value(&mut self) -> Result<Option<&[u8]>> {
        Ok(self.cursor.next_record(&self.key)?.map(|(_, value)| value))
    }

    /// Calls `visit` once with each distinct value that is left in the current group, in no
    /// particular order. It takes up to a third of the task's memory, and local disk beyond that.
    pub fn for_each_distinct(&mut self, visit: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let mut sieve = Sieve::new(self.cursor.context);
        while let Some(value) = self.next_value()? {
            sieve.add(value, visit)?;
        }
        sieve.finish(visit)
    }

    /// The next key and value, whatever their group.
    #[inline]
    pub fn next_record(&mut self) -> Result<Option<(&[u8], &[u8])>> {
        while !self.cursor.step(&self.key)? {
            if self.next_key()?.is_none() {
                return Ok(None);
            }
        }
        Ok(self.cursor.first())
    }

    /// Calls `visit` with each group that is left.
    #[inline]
    pub(crate) fn for_each<V: Value + ?Sized>(
        &mut self,
        mut visit: impl FnMut(&[u8], &mut Values<'_, V>) -> Result<()>,
    ) -> Result<()> {
        while self.next_key()?.is_some() {
            let Self { cursor, key, .. } = self;
            visit(key, &mut Values { records: cursor, key, value: PhantomData })?;
        }
        Ok(())
    }

    pub(crate) fn groups_read(&self) -> i64 {
        self.groups_read as i64
    }

    pub(crate) fn records_read(&self) -> i64 {
        self.cursor.records_read as i64
    }
}

type Pair<'a> = (&'a [u8], &'a [u8]);

/// Hides a cursor's lifetime, so that [`Values`] has only one.
trait Records {
    fn next_in(&mut self, group: &[u8]) -> Result<Option<Pair<'_>>>;
}

impl Records for Cursor<'_> {
    #[inline]
    fn next_in(&mut self, group: &[u8]) -> Result<Option<Pair<'_>>> {
        self.next_record(group)
    }
}

/// The values of one group. They are streamed, so a group can be larger than memory.
pub struct Values<'a, V: Value + ?Sized> {
    records: &'a mut dyn Records,
    key: &'a [u8],
    value: PhantomData<V>,
}

impl<V: Value + ?Sized> Values<'_, V> {
    /// The next value, which is borrowed until the next call.
    #[inline]
    pub fn next_value(&mut self) -> Result<Option<V::Decoded<'_>>> {
        Ok(self.next_record()?.map(|(_, value)| value))
    }

    /// The next value with its own key, which in a secondary sort differs within a group.
    #[inline]
    pub fn next_record(&mut self) -> Result<Option<(&[u8], V::Decoded<'_>)>> {
        let Some((key, value)) = self.records.next_in(self.key)? else { return Ok(None) };
        Ok(Some((key, V::decode(value)?)))
    }
}
