//! Sorting in bounded memory. A map's records gather in a `buffer`. When that is full they are
//! spilled, as one `run` for each partition, to the file that becomes the map's output and ends in
//! an `index`. Reducers `merge` the runs and read them as `groups`.
//!
//! A map merges its own runs only if they are many or can be combined. That spares most data a
//! pass, and lets the buffer start small enough to stay in the processor's cache.

mod buffer;
mod distinct;
mod groups;
mod heavy;
pub mod index;
mod merge;
mod run;
pub mod table;

use dfs_protocol::Context as _;

use self::buffer::Buffer;
use self::groups::Source;
pub use self::groups::{Groups, Values};
use self::index::{MAP_OUTPUT, MOST_RUNS};
use self::merge::Merge;
use self::run::{Run, RunWriter};
use crate::keys::Keys;
use crate::{Context, Result};

const FIRST_BUFFER_BYTES: usize = 16 << 20;
/// With many reducers the buffer starts larger, so that runs are worth fetching.
const FIRST_RUN_BYTES: usize = 512 << 10;
/// The buffer doubles after this many spills.
const SPILLS_PER_SIZE: usize = 8;
/// As in Hadoop, this many spills are worth combining with each other.
const SPILLS_TO_COMBINE: usize = 3;

/// Asks the processor for the 128 bytes from `offset` on, which need not exist.
#[inline(always)]
fn prefetch(bytes: &[u8], offset: usize) {
    prefetch_line(bytes.as_ptr().wrapping_add(offset));
    prefetch_line(bytes.as_ptr().wrapping_add(offset + 64));
}

#[inline(always)]
fn prefetch_line<T>(_address: *const T) {
    #[cfg(target_arch = "x86_64")]
    #[allow(unsafe_code)]
    // SAFETY: a prefetch reads nothing and cannot fault, and every x86-64 has the instruction.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(_address.cast());
    }
}

pub(crate) type Combine<'a> = &'a (dyn Fn(&mut Groups<'_>, &mut Combined<'_>) -> Result<()> + Sync);

pub(crate) struct Sorter<'a> {
    context: &'a Context,
    keys: &'a Keys,
    combine: Option<Combine<'a>>,
    buffer: Buffer,
    spills: Spills<'a>,
    spill_count: usize,
}

/// A file of runs.
struct Spills<'a> {
    writer: RunWriter<'a>,
    /// The runs of each partition.
    runs: Vec<Vec<Run>>,
}

impl<'a> Spills<'a> {
    fn create(context: &'a Context) -> Result<Self> {
        Ok(Self {
            writer: RunWriter::create(context)?,
            runs: vec![Vec::new(); context.reducers as usize],
        })
    }

    fn end_run(&mut self, partition: u32) -> Result<()> {
        self.runs[partition as usize].extend(self.writer.end_run()?);
        Ok(())
    }
}

impl<'a> Sorter<'a> {
    pub fn new(context: &'a Context, keys: &'a Keys, combine: Option<Combine<'a>>) -> Result<Self> {
        // The more that a combiner sees at once, the more it can do.
        let size = match combine {
            Some(_) => context.sort_bytes,
            None => FIRST_BUFFER_BYTES
                .max(FIRST_RUN_BYTES * context.reducers as usize)
                .min(context.sort_bytes),
        };
        let (buffer, spills) = (Buffer::new(size), Spills::create(context)?);
        Ok(Self { context, keys, combine, buffer, spills, spill_count: 0 })
    }

    #[inline]
    pub fn add(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        let prefix = self.keys.prefix(key);
        let partition = self.keys.partition(key, prefix)?;
        if self.buffer.add(partition, prefix, key, value) {
            return Ok(());
        }
        self.add_after_spill(partition, key, value)
    }

    #[cold]
    fn add_after_spill(&mut self, partition: u32, key: &[u8], value: &[u8]) -> Result<()> {
        self.spill(self.combine)?;
        let larger = (2 * self.buffer.size()).min(self.context.sort_bytes);
        if self.spill_count.is_multiple_of(SPILLS_PER_SIZE) && larger > self.buffer.size() + 16 {
            self.buffer = Buffer::new(larger);
        }
        if self.buffer.add(partition, self.keys.prefix(key), key, value) {
            return Ok(());
        }
        self.context.count("SPILLED_RECORDS", 1);
        self.spills.writer.write(key, value)?;
        self.spills.end_run(partition)
    }

    /// Spills records that the caller has combined already.
    pub fn spill_combined(&mut self) -> Result<()> {
        self.spill(None)
    }

    fn spill(&mut self, combine: Option<Combine<'_>>) -> Result<()> {
        let Self { context, keys, buffer, spills, .. } = self;
        self.spill_count += usize::from(buffer.records() > 0);
        if combine.is_none() {
            context.count("SPILLED_RECORDS", buffer.records() as i64);
        }
        for (partition, mut held) in buffer.take_sorted(keys) {
            match combine {
                Some(combine) => {
                    run_combiner(combine, context, keys, Source::Held(held), spills, partition)?
                }
                None => {
                    while let Some(record) = held.advance() {
                        spills.writer.write_encoded(record)?;
                    }
                }
            }
            spills.end_run(partition)?;
        }
        Ok(())
    }

    /// Leaves the map's output in its directory.
    pub fn finish(mut self) -> Result<()> {
        self.spill(self.combine)?;
        let Self { context, keys, combine, buffer, mut spills, spill_count } = self;
        drop(buffer);
        if combine.is_some() && spill_count >= SPILLS_TO_COMBINE {
            spills = merge_spills(context, keys, combine, spills)?;
        }
        if spills.runs.iter().any(|runs| runs.len() > MOST_RUNS) {
            spills = merge_spills(context, keys, None, spills)?;
        }
        let Spills { writer, runs } = spills;
        context.count(
            "MAP_OUTPUT_MATERIALIZED_BYTES",
            runs.iter().flatten().map(|run| run.length as i64).sum(),
        );
        let name = writer.name.clone();
        index::append(writer.close()?, &runs).about(&name)?;
        Ok(std::fs::rename(context.dir.join(name), context.dir.join(MAP_OUTPUT))?)
    }
}

fn merge_spills<'a>(
    context: &'a Context,
    keys: &Keys,
    combine: Option<Combine<'_>>,
    spills: Spills<'_>,
) -> Result<Spills<'a>> {
    let (name, mut merged) = (spills.writer.name.clone(), Spills::create(context)?);
    spills.writer.close()?;
    for (partition, runs) in (0..).zip(spills.runs).filter(|(_, runs)| !runs.is_empty()) {
        let merge =
            Merge::open(context, keys, runs.iter().map(|run| run.in_file(&name)).collect())?;
        match combine {
            Some(combine) => {
                run_combiner(combine, context, keys, Source::Merge(merge), &mut merged, partition)?
            }
            None => context.count("SPILLED_RECORDS", merge.copy_to(&mut merged.writer)?),
        }
        merged.end_run(partition)?;
    }
    std::fs::remove_file(context.dir.join(name))?;
    Ok(merged)
}

fn run_combiner<'a>(
    combine: Combine<'_>,
    context: &'a Context,
    keys: &Keys,
    source: Source<'a>,
    spills: &mut Spills<'_>,
    partition: u32,
) -> Result<()> {
    let (mut last_key, mut records) = (Vec::new(), 0);
    let mut write = |key: &[u8], value: &[u8]| {
        context.check_size(key.len() + value.len())?;
        // A combiner that prints a hash table is out of order, which only makes more runs.
        if records > 0 && keys.compare(&last_key, key).is_gt() {
            spills.end_run(partition)?;
        }
        key.clone_into(&mut last_key);
        records += 1;
        spills.writer.write(key, value)
    };
    let mut input = Groups::to_combine(context, source);
    combine(&mut input, &mut Combined { write: &mut write })?;
    context.count("COMBINE_INPUT_RECORDS", input.records_read());
    context.count("COMBINE_OUTPUT_RECORDS", records);
    context.count("SPILLED_RECORDS", records);
    Ok(())
}

type Write<'a> = &'a mut (dyn FnMut(&[u8], &[u8]) -> Result<()> + Send);

/// Takes what a combiner makes of one partition's records.
pub struct Combined<'a> {
    write: Write<'a>,
}

impl Combined<'_> {
    /// The record stays in the partition, whatever its key. Records may come in any order.
    pub fn emit(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        (self.write)(key, value)
    }
}
