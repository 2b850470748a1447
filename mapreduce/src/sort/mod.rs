//! Sorting in bounded memory. A map's records gather in a `table` that combines them, or else in
//! a plain buffer. When that is full they are put in `order` and spilled as one `run` for each
//! partition, and at the end the runs of each partition `merge` into the map's output.

mod merge;
mod order;
pub mod run;
mod table;

use dfs_protocol::wire::jobs::Segment;
use dfs_protocol::{Error, ErrorKind, settings};

pub(crate) use self::merge::Groups;
use self::order::Place;
use self::run::RunWriter;
use self::table::Table;
use crate::{Combiner, Context, Job, Result, Value};

type Total<J> = <<J as Job>::Combiner as Combiner<<J as Job>::Value>>::Total;

pub(crate) struct Sorter<'a, J: Job> {
    context: &'a Context,
    /// Holds the records of a job that has a combiner.
    table: Table<Total<J>>,
    /// Holds those of any other job, as a run would.
    buffer: Vec<u8>,
    places: Vec<Place>,
    encoded_value: Vec<u8>,
    /// The runs of each partition.
    spilled: Vec<Vec<Segment>>,
    spill_files: Vec<String>,
    combined: u64,
}

impl<'a, J: Job> Sorter<'a, J> {
    pub fn new(context: &'a Context) -> Self {
        Self {
            context,
            table: Table::new(),
            buffer: Vec::new(),
            places: Vec::new(),
            encoded_value: Vec::new(),
            spilled: vec![Vec::new(); context.reducers as usize],
            spill_files: Vec::new(),
            combined: 0,
        }
    }

    #[inline(always)]
    pub fn add(&mut self, key: &[u8], value: <J::Value as Value>::Of<'_>) -> Result<()> {
        let Some(first) = J::Combiner::start(value) else { return self.add_plain(key, value) };
        match self.table.get_mut(key) {
            Some(total) => {
                J::Combiner::add(total, value);
                Ok(())
            }
            None => self.add_key(key, first),
        }
    }

    #[inline(never)]
    fn add_key(&mut self, key: &[u8], total: Total<J>) -> Result<()> {
        self.check_size(key.len())?;
        let index = self.table.insert(key, total);
        self.place(key, index)
    }

    fn add_plain(&mut self, key: &[u8], value: <J::Value as Value>::Of<'_>) -> Result<()> {
        self.encoded_value.clear();
        J::Value::encode(value, &mut self.encoded_value);
        self.check_size(key.len() + self.encoded_value.len())?;
        let offset = self.buffer.len() as u32;
        run::append_record(&mut self.buffer, key, &self.encoded_value);
        self.place(key, offset)
    }

    fn check_size(&self, bytes: usize) -> Result<()> {
        if bytes <= self.context.record_limit {
            return Ok(());
        }
        let cause =
            format!("a map emitted {bytes} bytes at once, past {}", settings::RECORD_LIMIT.key);
        Err(Error::new(ErrorKind::LimitExceeded, "", cause))
    }

    fn place(&mut self, key: &[u8], index: u32) -> Result<()> {
        let reducers = self.context.reducers;
        let partition = if reducers == 1 { 0 } else { J::partition(key, reducers) };
        if partition >= reducers {
            return Err(Error::invalid("", format!("no partition {partition} among {reducers}")));
        }
        self.places.push(Place::new(partition, key, index));
        let held = self.table.bytes() + self.buffer.len() + size_of_val(&self.places[..]);
        if held < self.context.sort_bytes {
            return Ok(());
        }
        let file = self.context.new_file_name();
        self.spill_files.push(file.clone());
        let (writer, runs) = self.write_held(file)?;
        for (spilled, run) in self.spilled.iter_mut().zip(runs) {
            spilled.extend(Some(run).filter(|run| run.length > 0));
        }
        writer.close()
    }

    /// Empties memory into a new file, with a run for each partition.
    fn write_held(&mut self, file: String) -> Result<(RunWriter, Vec<Segment>)> {
        let Self { context, table, buffer, places, encoded_value, .. } = self;
        let combines = !table.is_empty();
        let plain = |offset: u32| run::record_at(buffer, offset as usize);
        order::sort(places, &|index| if combines { table.get(index).0 } else { plain(index).0 });
        let (mut writer, mut runs) = (RunWriter::create(context, file)?, Vec::new());
        let mut rest = places.iter().peekable();
        for partition in 0..context.reducers {
            while let Some(place) = rest.next_if(|place| place.partition() == partition) {
                if combines {
                    let (key, total) = table.get(place.index());
                    write_total::<J>(&mut writer, key, total, encoded_value)?;
                } else {
                    let (key, value) = plain(place.index());
                    writer.write(key, value)?;
                }
            }
            runs.push(writer.end_run()?);
        }
        context.count("SPILLED_RECORDS", places.len() as i64);
        self.combined += if combines { places.len() as u64 } else { 0 };
        table.clear();
        buffer.clear();
        places.clear();
        Ok((writer, runs))
    }

    /// Writes the map's output file. `emitted` is how many records were added.
    pub fn finish(mut self, emitted: u64) -> Result<()> {
        let context = self.context;
        let (writer, runs) = if self.spill_files.is_empty() {
            self.write_held(run::MAP_OUTPUT.into())?
        } else {
            self.merge_spills()?
        };
        if self.combined > 0 {
            context.count("COMBINE_INPUT_RECORDS", emitted as i64);
            context.count("COMBINE_OUTPUT_RECORDS", self.combined as i64);
        }
        context
            .count("MAP_OUTPUT_MATERIALIZED_BYTES", runs.iter().map(|run| run.length as i64).sum());
        writer.close_with_index(&runs)
    }

    fn merge_spills(&mut self) -> Result<(RunWriter, Vec<Segment>)> {
        let (context, last_file) = (self.context, self.context.new_file_name());
        self.spill_files.push(last_file.clone());
        let (writer, last_runs) = self.write_held(last_file)?;
        writer.close()?;
        (self.table, self.buffer, self.places) = (Table::new(), Vec::new(), Vec::new());
        let mut writer = RunWriter::create(context, run::MAP_OUTPUT.into())?;
        let (mut runs, mut key) = (Vec::new(), Vec::new());
        for (mut spilled, last) in self.spilled.drain(..).zip(last_runs) {
            spilled.push(last);
            let mut groups = Groups::merging(context, spilled)?;
            while groups.next_key(context, &mut key)? {
                let mut total = None;
                while let Some(bytes) = groups.next_value(context)? {
                    match &mut total {
                        Some(total) => J::Combiner::add(total, J::Value::decode(bytes)?),
                        None if self.combined == 0 => writer.write(&key, bytes)?,
                        None => total = J::Combiner::start(J::Value::decode(bytes)?),
                    }
                }
                if let Some(total) = &total {
                    write_total::<J>(&mut writer, &key, total, &mut self.encoded_value)?;
                }
            }
            runs.push(writer.end_run()?);
        }
        self.spill_files
            .iter()
            .try_for_each(|file| std::fs::remove_file(context.dir.join(file)))?;
        Ok((writer, runs))
    }
}

fn write_total<J: Job>(
    writer: &mut RunWriter,
    key: &[u8],
    total: &Total<J>,
    scratch: &mut Vec<u8>,
) -> Result<()> {
    scratch.clear();
    J::Value::encode(J::Combiner::value(total), scratch);
    writer.write(key, scratch)
}
