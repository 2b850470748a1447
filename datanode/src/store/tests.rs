use std::ops::Range;
use std::os::unix::fs::FileExt;

use bytes::Bytes;
use dfs_protocol::wire::{BlockContent, Packet, WriteBlock, WriteGrant};
use dfs_protocol::{Fingerprint, NodeId};
use futures_util::FutureExt;
use prost::Message;

use super::*;

pub(super) const BLOCK: BlockId = BlockId { epoch: 9, counter: 1 };

pub(super) struct Fixture {
    pub store: Store,
    data: Bytes,
    pub dir: tempfile::TempDir,
}

/// Opens a store as datanode `node`, with the data directories in `list`.
pub(super) fn open(dir: &Path, node: u64, list: &str) -> Result<Store> {
    let mut settings = Settings::default();
    settings.set(dfs_protocol::settings::DATA_DIRECTORIES.key, list).unwrap();
    Store::open(dir, Owner { cluster: Fingerprint::of(b""), node: NodeId(node) }, &settings)
}

impl Fixture {
    /// Its one data directory is `a`.
    pub fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let mut data = vec![0; 300_000];
        fastrand::Rng::with_seed(3).fill(&mut data);
        Self { store: open(dir.path(), 1, "a").unwrap(), data: data.into(), dir }
    }

    pub fn restart(self, list: &str) -> Self {
        drop(self.store);
        Self { store: open(self.dir.path(), 1, list).unwrap(), ..self }
    }

    /// Where the replica is, if it is in that data directory.
    pub fn path(&self, directory: &str) -> PathBuf {
        replica_path(&self.dir.path().join(directory), BLOCK)
    }

    pub fn verify(&self, length: usize, discard_before: Option<u64>) -> Result<()> {
        self.store.verify(BLOCK, &self.content(length), discard_before.map(Generation), &drop)
    }

    pub fn listed(&self) -> Vec<u64> {
        self.store.list(shard_of(BLOCK)).unwrap().iter().map(|it| it.length).collect()
    }

    pub fn claim(&self, generation: u64) -> Claim {
        self.store.claims.take(BLOCK, Generation(generation)).now_or_never().unwrap().unwrap()
    }

    /// Stores `range` of the data. Generation 1 stands for the grant that made the block.
    pub fn write(&self, generation: u64, published_length: u64, range: Range<u64>) -> Result<u64> {
        self.write_unsynced(generation, published_length, range)?.run()
    }

    fn write_unsynced(
        &self,
        generation: u64,
        published_length: u64,
        range: Range<u64>,
    ) -> Result<PendingSync> {
        let grant = WriteGrant {
            block: Some(BLOCK),
            generation,
            published_length,
            capacity: 1 << 20,
            hash_offset: 0,
            first: generation == 1,
            must_hold: None,
        };
        let mut writer = ReplicaWriter::open(
            &self.store,
            self.store.choose_disk(grant.capacity),
            self.claim(generation),
            &grant,
            &WriteBlock { resume_at: range.start, ..WriteBlock::default() },
        )?;
        let offset = checksum::chunk_start(range.start);
        let data = [self.data.slice(offset as usize..range.end as usize)];
        let sums = checksum::hash_chunks(offset, &data).into_flattened().into();
        let packet = Packet { offset, length: data[0].len() as u32, sums, sync: true, last: true };
        writer.write(&packet, &data).map(Option::unwrap)
    }

    fn content(&self, length: usize) -> BlockContent {
        let data = &self.data[..length];
        BlockContent::new(0, length as u64, &checksum::hash_chunks(0, &[data]), data)
    }

    pub fn serves(&self, length: usize) -> bool {
        self.content(length).matches(&self.store.sums(BLOCK, 0, length as u64).unwrap())
    }
}

#[test]
fn a_grown_replica_still_serves_every_earlier_length() {
    let fixture = Fixture::new();
    let lengths = [0, 100, 40_000, 65_536, 200_001, 300_000];
    for (generation, step) in (1..).zip(lengths.windows(2)) {
        assert_eq!(fixture.write(generation, step[0], step[0]..step[1]), Ok(step[1]));
    }
    for length in &lengths[1..] {
        assert!(fixture.serves(*length as usize), "{length}");
        fixture.verify(*length as usize, None).unwrap();
    }
}

#[test]
fn a_generation_admits_one_stream_and_none_that_is_older() {
    let fixture = Fixture::new();
    fixture.write(1, 0, 0..100).unwrap();
    assert!(fixture.write(1, 0, 0..50).is_err());
    fixture.write(5, 100, 100..200).unwrap();
    for stale in [4, 5] {
        assert_eq!(fixture.write(stale, 100, 100..150).unwrap_err().kind(), ErrorKind::WriterLost);
    }
    assert!(fixture.store.delete(&fixture.claim(4)).is_err());
    assert!(fixture.serves(200));
    fixture.store.delete(&fixture.claim(6)).unwrap();
    assert!(fixture.listed().is_empty());
}

#[test]
fn a_reopen_cuts_unpublished_bytes_but_never_published_ones() {
    let fixture = Fixture::new();
    fixture.write(1, 0, 0..300_000).unwrap();
    assert!(fixture.write(2, 20_000, 19_999..20_001).is_err());
    fixture.write(3, 20_000, 20_000..20_001).unwrap();
    assert_eq!(fixture.listed(), [20_001]);
    assert_eq!(fixture.write(4, 0, 30_000..30_001).unwrap_err().kind(), ErrorKind::Corrupt);
}

#[test]
fn a_later_generation_stops_the_holder_and_waits_for_it() {
    let fixture = Fixture::new();
    let holder = fixture.claim(1);
    let mut later = Box::pin(fixture.store.claims.take(BLOCK, Generation(2)));
    assert!((&mut later).now_or_never().is_none() && holder.stop.is_cancelled());
    drop(holder);
    assert!(later.now_or_never().unwrap().is_ok());
}

#[test]
fn verifying_mends_damaged_hashes_and_finds_damaged_data() {
    let fixture = Fixture::new();
    fixture.write(1, 0, 0..300_000).unwrap();
    let path = fixture.path("a");
    let zero = |path: &Path| {
        File::options().write(true).open(path).unwrap().write_all_at(&[0; 99], 0).unwrap()
    };
    zero(&sidecar::path_beside(&path));
    assert!(!fixture.serves(300_000));
    fixture.verify(300_000, None).unwrap();
    assert!(fixture.serves(300_000));
    zero(&path);
    assert_eq!(fixture.verify(300_000, None).unwrap_err().kind(), ErrorKind::Corrupt);
}

#[test]
fn the_journal_restores_what_a_power_cut_took_and_spares_what_has_grown() {
    let fixture = Fixture::new();
    let lost = BlockId { counter: 2, ..BLOCK };
    let mut log =
        dfs_disk::RecordLog::create(&fixture.dir.path().join("a/journal/1"), journal::FORMAT)
            .unwrap();
    for block in [lost, BLOCK] {
        log.append(&Record { block, data: "journalled".into() }.encode_to_vec()).unwrap();
    }
    log.sync().unwrap();
    fixture.write(2, 0, 0..100).unwrap();

    let fixture = fixture.restart("a");
    assert_eq!(fs::read(replica_path(&fixture.dir.path().join("a"), lost)).unwrap(), b"journalled");
    assert!(fixture.serves(100));
}

#[test]
fn a_stream_that_breaks_leaves_only_what_it_synced() {
    let fixture = Fixture::new();
    fixture.write(1, 0, 0..100).unwrap();
    drop(fixture.write_unsynced(2, 100, 100..200_000).unwrap());
    assert_eq!(fixture.listed(), [100]);
}

#[test]
fn an_unpublished_tail_is_cut_only_on_a_later_order_that_allows_it() {
    let fixture = Fixture::new();
    fixture.write(5, 0, 0..300_000).unwrap();
    for (discard_before, left) in [(None, 300_000), (Some(5), 300_000), (Some(6), 70_000)] {
        fixture.verify(70_000, discard_before).unwrap();
        assert_eq!(fixture.listed(), [left]);
    }
    fixture.write(7, 70_000, 70_000..100_000).unwrap();
    assert!(fixture.serves(100_000));
    // With its generation lost, nothing says that the order is later than the last append.
    fs::write(sidecar::path_beside(&fixture.path("a")), "").unwrap();
    fixture.verify(70_000, Some(6)).unwrap();
    assert_eq!(fixture.listed(), [100_000]);
}
