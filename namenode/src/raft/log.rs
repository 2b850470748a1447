//! Raft's log and vote, on a [`RecordLog`].
//!
//! Records are only ever added: a later one voids or purges earlier ones. Syncs block the Raft
//! thread, which saves a lone caller two hand-offs; other callers gather for the next entry.

use std::collections::VecDeque;
use std::fmt::Debug;
use std::io;
use std::ops::{Bound, RangeBounds};
use std::path::Path;
use std::sync::Arc;

use dfs_disk::{Format, LogPosition, RecordLog};
use dfs_monitor::Latencies;
use dfs_protocol::{Error, NodeId, Result};
use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::type_config::alias::{EntryOf, LogIdOf, VoteOf};
use openraft::{LogState, RaftLogReader};
use parking_lot::Mutex;
use prost::Message;

use super::Types;
use super::codec::{Commands, EntryId, Members, Record, Vote};
use crate::failure::Failure;
use crate::state::Command;

const FORMAT: Format = Format { name: "raft-log", version: 1 };
/// The newest entries stay in memory, since they are read back at once to be applied.
const CACHED_ENTRIES: usize = 8;
/// Roughly how much one limited read returns.
const READ_BYTES: usize = 1 << 20;

#[derive(Clone)]
pub struct Log(Arc<Mutex<Inner>>);

struct Inner {
    records: RecordLog,
    index: Index,
    newest: VecDeque<EntryOf<Types>>,
    failure: Failure,
    syncs: Arc<Latencies>,
}

/// What the records add up to.
#[derive(Default)]
struct Index {
    /// The index of the entry at the front of `positions`.
    first: u64,
    positions: VecDeque<LogPosition>,
    vote: Option<Vote>,
    purged: Option<EntryId>,
    installing: Option<EntryId>,
}

impl Index {
    fn end(&self) -> u64 {
        self.first + self.positions.len() as u64
    }

    fn add(&mut self, position: LogPosition, record: &Record) -> Result<()> {
        let ids = [record.entry, record.purged, record.installing];
        ids.into_iter().flatten().try_for_each(EntryId::check)?;
        if let Some(id) = record.entry {
            if self.positions.is_empty() {
                self.first = id.index;
            } else if id.index != self.end() {
                return Err(Error::corrupt("", format!("entry {} is missing", self.end())));
            }
            self.positions.push_back(position);
        }
        if let Some(end) = record.keep_below {
            self.positions.truncate(end.saturating_sub(self.first) as usize);
        }
        if let Some(purged) = record.purged {
            let count = (purged.index + 1).saturating_sub(self.first) as usize;
            self.positions.drain(..count.min(self.positions.len()));
            (self.first, self.purged) = (self.first.max(purged.index + 1), Some(purged));
        }
        self.installing = record.installing.or(self.installing);
        self.vote = record.vote.or(self.vote);
        Ok(())
    }
}

impl Log {
    /// Starts the log of a new group, whose only member is `founder`.
    pub fn create(dir: &Path, founder: NodeId) -> Result<()> {
        let entry = Some(EntryId { term: 0, leader: founder.0, index: 0 });
        let record = Record { entry, members: Some(Members::only(founder.0)), ..Record::default() };
        Self::create_with(dir, &[record])
    }

    /// Starts the log of a new member, whose checkpoint ends at `last`.
    pub fn create_after(dir: &Path, last: EntryId) -> Result<()> {
        Self::create_with(dir, &[Record { purged: Some(last), ..Record::default() }])
    }

    /// Starts the log of a group of one, whose checkpoint ends at `index`, with one command.
    pub fn create_restored(dir: &Path, member: NodeId, index: u64, first: Command) -> Result<()> {
        let id = |index| Some(EntryId { term: 0, leader: member.0, index });
        let commands = Commands { list: vec![first] }.encode_to_vec();
        let entry = Record { entry: id(index + 1), commands, ..Record::default() };
        Self::create_with(dir, &[Record { purged: id(index), ..Record::default() }, entry])
    }

    fn create_with(dir: &Path, first: &[Record]) -> Result<()> {
        let mut records = RecordLog::create(dir, FORMAT)?;
        for record in first {
            records.append(&record.encode_to_vec())?;
        }
        records.sync()
    }

    /// Opens a log that must hold the entries from index `checkpointed` up to `applied`. Also
    /// returns their size.
    pub fn open(dir: &Path, checkpointed: u64, applied: u64) -> Result<(Self, u64)> {
        let (mut index, mut bytes) = (Index::default(), 0);
        let mut records = RecordLog::open(dir, FORMAT, |position, body| {
            let record = Record::decode(body)?;
            if record.entry.is_some_and(|id| (checkpointed..applied).contains(&id.index)) {
                bytes += body.len() as u64;
            }
            index.add(position, &record)
        })?;
        // A crash came between installing a checkpoint and purging the log that it replaces.
        if let Some(last) = index.installing.filter(|id| id.index + 1 == checkpointed)
            && index.first < checkpointed
        {
            let record = Record { purged: Some(last), ..Record::default() };
            index.add(records.append(&record.encode_to_vec())?, &record)?;
            records.sync()?;
        }
        let start = index.purged.map_or(0, |id| id.index + 1);
        if index.first != start || start > checkpointed || index.end() < applied.max(1) {
            return Err(Error::corrupt(dir.display(), "part of the log is missing"));
        }
        Ok((
            Self(Arc::new(Mutex::new(Inner {
                records,
                index,
                newest: VecDeque::new(),
                failure: Failure::default(),
                syncs: Arc::default(),
            }))),
            bytes,
        ))
    }

    /// Has failed writes raised there, since Raft passes on only their text.
    pub fn report_to(&self, failure: Failure) {
        self.0.lock().failure = failure;
    }

    pub fn syncs(&self) -> Arc<Latencies> {
        self.0.lock().syncs.clone()
    }

    /// Notes that the log may rightly end before a checkpoint that ends at `last`.
    pub fn expect_checkpoint(&self, last: Option<EntryId>) -> Result<()> {
        self.0.lock().write(&Record { installing: last, ..Record::default() }).map(drop)
    }

    /// Ends the log with a record that says nothing new, so that damage to the last entry cannot
    /// pass for a torn tail.
    pub fn close(&self) -> Result<()> {
        let mut inner = self.0.lock();
        let keep_below = Some(inner.index.end());
        inner.write(&Record { keep_below, ..Record::default() }).map(drop)
    }
}

impl Inner {
    fn add(&mut self, record: &Record) -> Result<LogPosition> {
        let appended = self.records.append(&record.encode_to_vec());
        let position = appended.inspect_err(|error| self.failure.raise(error.clone()))?;
        self.index.add(position, record)?;
        Ok(position)
    }

    fn write(&mut self, record: &Record) -> Result<LogPosition> {
        let position = self.add(record)?;
        self.sync()?;
        Ok(position)
    }

    fn sync(&mut self) -> Result<()> {
        self.syncs
            .time(|| self.records.sync())
            .inspect_err(|error| self.failure.raise(error.clone()))
    }

    /// The entries in `start..end` that the log has, stopping once `byte_limit` is read from disk.
    fn entries(&self, start: u64, end: u64, byte_limit: usize) -> Result<Vec<EntryOf<Types>>> {
        let (mut entries, mut bytes) = (Vec::new(), 0);
        for index in start.max(self.index.first)..end.min(self.index.end()) {
            entries.push(match self.newest.iter().rfind(|entry| entry.log_id.index == index) {
                Some(entry) => entry.clone(),
                None => {
                    let position = self.index.positions[(index - self.index.first) as usize];
                    let body = self.records.read(position)?;
                    bytes += body.len();
                    Record::decode(&body[..])?.into_entry()?
                }
            });
            if bytes >= byte_limit {
                break;
            }
        }
        Ok(entries)
    }
}

impl RaftLogReader<Types> for Log {
    async fn try_get_log_entries<R: RangeBounds<u64> + Clone + Debug + Send>(
        &mut self,
        range: R,
    ) -> io::Result<Vec<EntryOf<Types>>> {
        let start = match range.start_bound() {
            Bound::Included(start) => *start,
            Bound::Excluded(before) => before.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(last) => last.saturating_add(1),
            Bound::Excluded(end) => *end,
            Bound::Unbounded => u64::MAX,
        };
        Ok(self.0.lock().entries(start, end, usize::MAX)?)
    }

    async fn limited_get_log_entries(
        &mut self,
        start: u64,
        end: u64,
    ) -> io::Result<Vec<EntryOf<Types>>> {
        Ok(self.0.lock().entries(start, end, READ_BYTES)?)
    }

    async fn read_vote(&mut self) -> io::Result<Option<VoteOf<Types>>> {
        Ok(self.0.lock().index.vote.map(Vote::restore))
    }
}

impl RaftLogStorage<Types> for Log {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        let inner = self.0.lock();
        let last_purged_log_id = inner.index.purged.map(EntryId::restore);
        let last = inner.entries(inner.index.end().saturating_sub(1), u64::MAX, usize::MAX)?.pop();
        let last_log_id = last.map(|entry| entry.log_id).or(last_purged_log_id);
        Ok(LogState { last_purged_log_id, last_log_id })
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &VoteOf<Types>) -> io::Result<()> {
        self.0.lock().write(&Record { vote: Some(vote.into()), ..Record::default() })?;
        Ok(())
    }

    async fn append<I>(&mut self, entries: I, callback: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = EntryOf<Types>> + Send,
    {
        let mut inner = self.0.lock();
        for entry in entries {
            inner.add(&Record::of_entry(&entry))?;
            if inner.newest.len() == CACHED_ENTRIES {
                inner.newest.pop_front();
            }
            inner.newest.push_back(entry);
        }
        inner.sync()?;
        callback.io_completed(Ok(()));
        Ok(())
    }

    async fn truncate_after(&mut self, last: Option<LogIdOf<Types>>) -> io::Result<()> {
        let mut inner = self.0.lock();
        inner.newest.clear();
        let keep_below = Some(last.map_or(0, |id| id.index + 1));
        inner.write(&Record { keep_below, ..Record::default() })?;
        Ok(())
    }

    async fn purge(&mut self, last: LogIdOf<Types>) -> io::Result<()> {
        let mut inner = self.0.lock();
        // The vote is repeated, since its last record may be in a segment that goes.
        let record =
            Record { vote: inner.index.vote, purged: Some(last.into()), ..Record::default() };
        let position = inner.write(&record)?;
        let oldest = inner.index.positions.front().copied().unwrap_or(position);
        Ok(inner.records.drop_before(oldest)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_log_may_end_before_a_checkpoint_only_if_that_came_from_the_leader() {
        let dir = tempfile::tempdir().unwrap();
        Log::create(dir.path(), NodeId(1)).unwrap();
        assert!(Log::open(dir.path(), 10, 10).is_err());
        let last = EntryId { term: 2, leader: 2, index: 9 };
        Log::open(dir.path(), 0, 0).unwrap().0.expect_checkpoint(Some(last)).unwrap();
        // A crash may come before the checkpoint is in place, or after.
        assert_eq!(Log::open(dir.path(), 0, 0).unwrap().0.0.lock().index.end(), 1);
        for _ in 0..2 {
            assert_eq!(Log::open(dir.path(), 10, 10).unwrap().0.0.lock().index.purged, Some(last));
        }
    }
}
