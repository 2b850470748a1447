//! The map side: lines go to the job, and what it emits is sorted into one file.

use std::io::BufRead;
use std::ops::Range;

use dfs_formats::lines::Lines;
use dfs_protocol::{Context as _, Error};

use crate::output::Sink;
use crate::sort::Sorter;
use crate::{Context, Job, Output, Result, Value};

/// Takes what a map emits.
pub struct Emitter<'a, J: Job> {
    context: &'a Context,
    target: Target<'a, J>,
    records: u64,
}

enum Target<'a, J: Job> {
    Reducers(Sorter<'a, J>),
    /// The job is map-only.
    File(Output<'a>),
}

impl<J: Job> Emitter<'_, J> {
    /// Sends a value to the reducer of its key, or to the output if the job has no reducers.
    #[inline(always)]
    pub fn emit(&mut self, key: &[u8], value: <J::Value as Value>::Of<'_>) -> Result<()> {
        self.records += 1;
        match &mut self.target {
            Target::Reducers(sorter) => sorter.add(key, value),
            Target::File(output) => output.write(key, value),
        }
    }

    /// The attempt's settings and counters.
    pub fn context(&self) -> &Context {
        self.context
    }
}

/// The part of one file that a map reads.
pub(crate) struct Text<'a> {
    pub name: String,
    /// From the start of `split` to the end of the file, decompressed.
    pub bytes: Box<dyn BufRead + 'a>,
    pub split: Range<u64>,
}

/// Runs one map. `sink` takes its output if the job has no reducers.
pub(crate) fn run<'a, J: Job>(
    context: &Context,
    texts: impl Iterator<Item = Result<Text<'a>>>,
    sink: Sink<'_>,
) -> Result<()> {
    let mut job = J::new(context)?;
    let target = match context.reducers {
        0 => Target::File(Output::new(context, sink)),
        _ => Target::Reducers(Sorter::new(context)),
    };
    let mut out = Emitter { context, target, records: 0 };
    for text in texts {
        let Text { name, mut bytes, split } = text?;
        let lines = Lines { split, limit: context.record_limit, long_lines: J::LONG_LINES };
        let map_line = |line: &[u8]| -> Result<(), Error> {
            context.progress.tick();
            job.map(line, &mut out)
        };
        context.count("MAP_INPUT_RECORDS", lines.read(&mut bytes, map_line).about(name)? as i64);
    }
    job.finish_map(&mut out)?;
    context.count("MAP_OUTPUT_RECORDS", out.records as i64);
    match out.target {
        Target::Reducers(sorter) => sorter.finish(out.records),
        Target::File(output) => output.finish().map(drop),
    }
}
