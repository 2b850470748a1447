//! Counts words, and writes `word<TAB>count` lines.

use dfs_mapreduce::{Context, Emitter, Job, LongLines, Output, Result, Sum, Values, words};

pub struct WordCount;

impl Job for WordCount {
    type Value = u64;
    type Combiner = Sum;

    const LONG_LINES: LongLines = LongLines::CutAtWhiteSpace;

    fn new(_: &Context) -> Result<Self> {
        Ok(Self)
    }

    fn map(&mut self, line: &[u8], out: &mut Emitter<'_, Self>) -> Result<()> {
        words(line).try_for_each(|word| out.emit(word, 1))
    }

    fn reduce(
        &mut self,
        word: &[u8],
        counts: &mut Values<'_, u64>,
        out: &mut Output<'_>,
    ) -> Result<()> {
        let mut total = 0;
        while let Some(count) = counts.next_value()? {
            total += count;
        }
        out.write(word, total)
    }
}
