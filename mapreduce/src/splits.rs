//! Turns a job's input files into splits.
//!
//! A split is one block, unless settings say otherwise or the input has few. A compressed file is one
//! split, but for bzip2. Small files are packed together by the node that holds them, since a process
//! for each would cost more than reading them.

use std::collections::BTreeMap;
use std::io::Read;
use std::num::NonZeroU64;
use std::ops::Range;

use dfs_formats::codec::Codec;
use dfs_formats::lines::every_nth_line;
use dfs_protocol::wire::jobs::{FileRange, Split};
use dfs_protocol::{Context as _, Error, ErrorKind, Result, Settings, settings};
use prost::Message;

use crate::choices::{self, Input};
use crate::storage::Located;
use crate::{Context, InputFile};

const MOST_MAPS: usize = 1_000_000;
/// Bounds on one pack of small files: their bytes, and the bytes that describe them.
const PACK_BYTES: u64 = 32 << 20;
const PACK_DESCRIPTION_BYTES: usize = 256 << 10;
/// An input of a block or two would leave cores idle, so it is shared among up to this many maps.
const FEW_MAPS: u64 = 4;

/// The input of each of a job's maps.
#[derive(Debug, Default)]
pub struct Splits {
    /// In the order of their maps.
    pub splits: Vec<Split>,
    /// What the submitter should know about them.
    pub notices: Vec<String>,
}

/// Whether [`cut`] has to read the files, and so blocks.
pub(crate) fn needs_reading(settings: &Settings) -> bool {
    choices::input(settings) == Ok(Some(Input::SomeLines))
}

pub(crate) fn cut(context: &Context, files: &[Located]) -> Result<Splits> {
    let settings = context.settings();
    let format = choices::input(settings)?.unwrap_or(Input::Lines);
    let total_bytes = files.iter().map(|file| file.length).sum();
    let mut cutter = Cutter::new(settings, format, total_bytes, context.reducers > 0);
    match format {
        Input::Generated => return Ok(generated(settings)),
        Input::SomeLines => {
            files.iter().try_for_each(|file| cutter.add_lines(context, file).about(&file.path))?
        }
        _ => files.iter().try_for_each(|file| cutter.add(file))?,
    }
    let is_like_hadoop = !cutter.combines && context.reducers == 0;
    let mut cut = cutter.finish();
    // Hadoop numbers maps from the largest, which shows in the names of a map-only job's parts.
    if is_like_hadoop {
        cut.splits
            .sort_by_key(|split| std::cmp::Reverse(split.ranges[0].end - split.ranges[0].start));
    }
    Ok(cut)
}

fn generated(settings: &Settings) -> Splits {
    let maps = settings.get(&settings::JOB_MAPS).max(1);
    let is_given = settings.given().any(|(key, ..)| key == settings::GENERATED_RECORDS.key);
    let records = if is_given { settings.get(&settings::GENERATED_RECORDS) } else { maps };
    let first_of = |map: u64| (u128::from(records) * u128::from(map) / u128::from(maps)) as u64;
    let split = |map| Split {
        ranges: vec![FileRange {
            start: first_of(map),
            end: first_of(map + 1),
            ..FileRange::default()
        }],
        nodes: Vec::new(),
    };
    Splits { splits: (0..maps).map(split).collect(), notices: Vec::new() }
}

/// The nodes that hold the block in the middle of a range.
fn holders(file: &Located, range: &Range<u64>) -> Vec<u64> {
    let middle = range.start.midpoint(range.end);
    let block =
        file.blocks.get(file.blocks.partition_point(|block| block.offset + block.length <= middle));
    block.iter().flat_map(|block| &block.nodes).map(|node| node.id).collect()
}

#[derive(Default)]
struct Pack {
    split: Split,
    bytes: u64,
    description_bytes: usize,
}

struct Cutter {
    format: Input,
    splits_files: bool,
    combines: bool,
    smallest: u64,
    largest: u64,
    splits: Vec<Split>,
    /// The pack that each node is filling.
    packs: BTreeMap<u64, Pack>,
    /// Files that would have had several maps but for their codecs: path, codec and those maps.
    unsplit: Vec<(String, Codec, u64)>,
}

impl Cutter {
    fn new(settings: &Settings, format: Input, total_bytes: u64, has_reducers: bool) -> Self {
        let largest = Some(settings.get(&settings::SPLIT_MAX)).filter(|bytes| *bytes > 0);
        // A power of two keeps splits within blocks. With no reducers, they would show as parts.
        let share = (total_bytes / FEW_MAPS).next_power_of_two().max(PACK_BYTES);
        let wished = total_bytes.checked_div(settings.get(&settings::JOB_MAPS));
        let goal = wished.or(has_reducers.then_some(share));
        Self {
            format,
            splits_files: settings.get(&settings::SPLIT_FILES) && format != Input::WholeFiles,
            combines: choices::combines_files(settings),
            smallest: settings.get(&settings::SPLIT_MIN).max(1),
            largest: largest.into_iter().chain(goal).min().unwrap_or(u64::MAX),
            splits: Vec::new(),
            packs: BTreeMap::new(),
            unsplit: Vec::new(),
        }
    }

    fn add(&mut self, file: &Located) -> Result<()> {
        let size = file.block_size.min(self.largest).max(self.smallest);
        let codec =
            Codec::for_name(&file.path).filter(|_| !matches!(self.format, Input::Sequence(_)));
        // Decompressing is slow enough to be worth a task for far fewer bytes.
        let weight = if codec.is_some() { file.length.saturating_mul(8) } else { file.length };
        let room = size.min(PACK_BYTES);
        if self.combines && weight <= room / 4 {
            if file.length > 0 || self.format == Input::WholeFiles {
                self.pack(file, weight, room);
            }
            return Ok(());
        }
        // As in Hadoop, the last split may be a tenth over.
        let most = size.saturating_add(size / 10);
        let splits_lines =
            |codec: &Codec| *codec == Codec::Bzip2 && self.format != Input::FixedLength;
        let obstacle = codec.filter(|codec| !splits_lines(codec));
        if let Some(codec) = obstacle.filter(|_| {
            self.splits_files && file.length > most.max(file.block_size.min(PACK_BYTES))
        }) {
            self.unsplit.push((file.path.clone(), codec, file.length.div_ceil(size)));
        }
        let mut start = 0;
        while self.splits_files && obstacle.is_none() && file.length - start > most {
            self.push(file, start..start + size)?;
            start += size;
        }
        self.push(file, start..file.length)
    }

    fn add_lines(&mut self, context: &Context, file: &Located) -> Result<()> {
        let (settings, whole) = (context.settings(), [file.range(0..file.length)]);
        let Some(source) = context.storage.open(&whole).next().transpose()? else { return Ok(()) };
        let input = InputFile {
            context,
            source: &*source,
            stored: 0..file.length,
            reads_ahead: true,
            done: 0,
            total: file.length,
        };
        let lines =
            NonZeroU64::new(settings.get(&settings::LINES_PER_MAP)).unwrap_or(NonZeroU64::MIN);
        let (delimiter, mut last) = (settings.get(&settings::RECORD_DELIMITER), None);
        // The limit is never reached, and shows how long compressed text turned out to be.
        let mut text = input.bytes().take(u64::MAX);
        every_nth_line(&mut text, delimiter.as_bytes(), lines, context.record_limit(), |next| {
            last.replace(next).map_or(Ok(()), |start| self.push(file, start..next))
        })?;
        std::io::copy(&mut text, &mut std::io::sink())?;
        last.map_or(Ok(()), |start| self.push(file, start..u64::MAX - text.limit()))
    }

    fn push(&mut self, file: &Located, range: Range<u64>) -> Result<()> {
        if self.splits.len() == MOST_MAPS {
            let key = if self.format == Input::SomeLines {
                settings::LINES_PER_MAP.key
            } else {
                settings::SPLIT_MIN.key
            };
            let cause = format!("a job has at most {MOST_MAPS} maps; raise {key}");
            return Err(Error::new(ErrorKind::LimitExceeded, "", cause));
        }
        self.splits.push(Split { nodes: holders(file, &range), ranges: vec![file.range(range)] });
        Ok(())
    }

    fn pack(&mut self, file: &Located, weight: u64, room: u64) {
        let (range, holders) = (file.range(0..file.length), holders(file, &(0..file.length)));
        let node = holders.iter().find(|node| self.packs.contains_key(node));
        let node = node.or(holders.first()).copied().unwrap_or_default();
        let pack = self.packs.entry(node).or_default();
        if pack.split.ranges.is_empty() {
            pack.split.nodes = holders;
        } else {
            pack.split.nodes.retain(|node| holders.contains(node));
        }
        pack.bytes += weight;
        pack.description_bytes += range.encoded_len();
        pack.split.ranges.push(range);
        if pack.bytes >= room || pack.description_bytes >= PACK_DESCRIPTION_BYTES {
            self.splits.extend(self.packs.remove(&node).map(|pack| pack.split));
        }
    }

    fn finish(mut self) -> Splits {
        self.splits.extend(self.packs.into_values().map(|pack| pack.split));
        let worst = self.unsplit.iter().max_by_key(|(.., maps)| maps);
        let notice = worst.map(|(path, codec, maps)| {
            let others = match self.unsplit.len() - 1 {
                0 => String::new(),
                files => format!(", and so it is for {files} more files"),
            };
            format!(
                "{path}: {} cannot be split, so one map reads it where {maps} could{others}; \
                 lines in bzip2, and SequenceFiles, can be",
                codec.name()
            )
        });
        Splits { splits: self.splits, notices: notice.into_iter().collect() }
    }
}

#[cfg(test)]
mod tests {
    use dfs_client::BlockLocation;
    use dfs_protocol::wire::NodeAddress;

    use super::*;

    const BLOCK: u64 = 1000;

    /// Block `n` is on nodes `first + n` and the one after.
    fn file(length: u64, first: u64) -> Located {
        let block = |number: u64| BlockLocation {
            id: Default::default(),
            offset: number * BLOCK,
            length: BLOCK.min(length - number * BLOCK),
            nodes: [0, 1]
                .map(|step| NodeAddress { id: first + number + step, address: String::new() })
                .into(),
        };
        let blocks = (0..length.div_ceil(BLOCK)).map(block).collect();
        Located { length, block_size: BLOCK, blocks, ..Located::default() }
    }

    type Ranges = Vec<(u64, u64)>;

    fn plan(files: impl IntoIterator<Item = Located>) -> Vec<(Ranges, Vec<u64>)> {
        let mut plan = Cutter::new(&Settings::default(), Input::Lines, 0, false);
        files.into_iter().for_each(|file| plan.add(&file).unwrap());
        let ranges =
            |split: &Split| split.ranges.iter().map(|range| (range.start, range.end)).collect();
        plan.finish().splits.into_iter().map(|split| (ranges(&split), split.nodes)).collect()
    }

    #[test]
    fn a_split_is_a_block_and_the_last_may_be_a_tenth_over() {
        assert_eq!(
            plan([file(2100, 1)]),
            [(vec![(0, 1000)], vec![1, 2]), (vec![(1000, 2100)], vec![2, 3])]
        );
        assert_eq!(plan([file(2101, 1)]).len(), 3);
        assert_eq!(plan([Located { path: "a.GZ".into(), ..file(5000, 1) }]).len(), 1);
        assert_eq!(plan([Located { path: "a.bz2".into(), ..file(5000, 1) }]).len(), 5);
    }

    #[test]
    fn an_input_of_few_blocks_gets_more_maps_if_there_are_reducers() {
        let maps = |mebibytes: u64, has_reducers| {
            let (length, block_size) = (mebibytes << 20, 128 << 20);
            let mut plan = Cutter::new(&Settings::default(), Input::Lines, length, has_reducers);
            plan.add(&Located { length, block_size, ..Located::default() }).unwrap();
            plan.finish().splits.len()
        };
        let sizes = [35, 64, 128, 256, 512, 1024];
        assert_eq!(sizes.map(|size| maps(size, true)), [1, 2, 4, 4, 4, 8]);
        assert_eq!(sizes.map(|size| maps(size, false)), [1, 1, 1, 2, 4, 8]);
    }

    #[test]
    fn small_files_share_a_split_with_a_node_that_holds_them_all() {
        let splits = plan([file(10, 2), file(0, 1), file(20, 1), file(30, 7)]);
        assert_eq!(splits, [(vec![(0, 10), (0, 20)], vec![2]), (vec![(0, 30)], vec![7, 8])]);
    }
}
