//! The client library against a healthy cluster.

use std::io::SeekFrom;

use dfs_client::{Client, ErrorKind, Settings, settings};
use futures_util::{TryStreamExt, future};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncSeekExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::harness::{self, Run, eventually_async, noise};

const BLOCK: usize = 64 << 10;
const CHUNK: usize = 16 << 10;

fn setup() -> (Client, String) {
    (harness::shared().client(), harness::shared().new_dir())
}

pub fn over_quic(dfs: &Client) -> Client {
    let mut remote = Settings::clone(dfs.settings());
    remote.set(settings::SHORT_CIRCUIT.key, "false").unwrap();
    dfs.with_settings(&remote)
}

/// Checks the bytes by both read paths, and the checksum.
pub async fn assert_holds(dfs: &Client, path: &str, expected: &[u8]) {
    for dfs in [dfs, &over_quic(dfs)] {
        let found = dfs.read(path).await.unwrap();
        assert!(
            found == expected,
            "{path}: {} bytes differ from the {} expected",
            found.len(),
            expected.len()
        );
    }
    assert_eq!(dfs.checksum(path).await.unwrap(), blake3::hash(expected), "{path}");
}

#[tokio::test]
async fn files_of_every_awkward_length_come_back_whole() {
    let (dfs, dir) = setup();
    let lengths = [0, 1, CHUNK - 1, CHUNK, CHUNK + 1, BLOCK, BLOCK + 1, 3 * BLOCK, (2 << 20) + 7];
    for (block_size, length) in
        [BLOCK as u64, 128 << 20].into_iter().flat_map(|size| lengths.map(|length| (size, length)))
    {
        let (path, data) = (format!("{dir}/{block_size}-{length}"), noise(1, length));
        dfs.create(&path).block_size(block_size).write(data.clone()).await.unwrap();
        assert_holds(&dfs, &path, &data).await;
    }
}

#[tokio::test]
async fn a_file_written_round_the_page_cache_in_odd_pieces_survives_syncs_and_an_append() {
    let (dfs, dir) = setup();
    let mut uncached = Settings::clone(dfs.settings());
    uncached.set(settings::CACHED_WRITE_BYTES.key, "0").unwrap();
    let (dfs, path, data) = (dfs.with_settings(&uncached), format!("{dir}/f"), noise(3, 9 << 20));
    let mut random = fastrand::Rng::with_seed(3);
    dfs.create(&path).block_size(8 << 20).write("").await.unwrap();
    for part in data.chunks((3 << 20) + 1) {
        let mut writer = dfs.append(&path).await.unwrap();
        for piece in part.chunks(random.usize(130_000..700_000)) {
            writer.write_bytes(piece.to_vec().into()).await.unwrap();
            if random.u8(..8) == 0 {
                writer.sync().await.unwrap();
            }
        }
        writer.close().await.unwrap();
    }
    assert_holds(&dfs, &path, &data).await;
}

#[tokio::test]
async fn a_file_keeps_a_block_size_that_is_no_power_of_two() {
    let (dfs, dir) = setup();
    let (path, data) = (format!("{dir}/f"), noise(1, 9 * BLOCK));
    dfs.create(&path).block_size(3 * BLOCK as u64).write(data[..BLOCK].to_vec()).await.unwrap();
    let mut writer = dfs.append(&path).await.unwrap();
    writer.write_bytes(data[BLOCK..].to_vec().into()).await.unwrap();
    writer.close().await.unwrap();
    assert_holds(&dfs, &path, &data).await;
    let file = dfs.open(&path).await.unwrap();
    assert_eq!(file.status().block_size, 3 * BLOCK as u64);
    assert_eq!(file.block_locations(..).await.unwrap()[0].length, 4 * BLOCK as u64);
}

#[tokio::test]
async fn seeks_and_concurrent_ranges_give_the_right_bytes() {
    let (dfs, dir) = setup();
    let (path, data) = (format!("{dir}/f"), noise(2, 3 << 20));
    dfs.create(&path).block_size(2 << 20).write(data.clone()).await.unwrap();
    let mut random = fastrand::Rng::with_seed(2);
    for dfs in [&dfs, &over_quic(&dfs)] {
        let mut reader = dfs.open(&path).await.unwrap();
        let starts: Vec<_> = (0..24).map(|_| random.usize(..data.len())).collect();
        let ranges: Vec<_> = starts
            .iter()
            .map(|start| *start..data.len().min(start + random.usize(..300_000)))
            .collect();
        let reads =
            ranges.iter().map(|range| reader.read_range(range.start as u64..range.end as u64));
        for (found, range) in future::try_join_all(reads).await.unwrap().iter().zip(&ranges) {
            assert!(*found == data[range.clone()], "{range:?}");
        }
        for range in ranges {
            let mut found = vec![0; range.len()];
            reader.seek(SeekFrom::Start(range.start as u64)).await.unwrap();
            reader.read_exact(&mut found).await.unwrap();
            assert!(found == data[range]);
        }
        assert_eq!(reader.seek(SeekFrom::End(5)).await.unwrap(), data.len() as u64 + 5);
        assert_eq!(reader.read_chunk().await, Ok(None));
        assert_eq!(reader.read_range(u64::MAX..).await.unwrap(), "");
        assert!(reader.seek(SeekFrom::Current(i64::MIN)).await.is_err());
    }
}

#[tokio::test]
async fn random_appends_syncs_truncates_and_concats_match_a_model() {
    let (dfs, dir) = setup();
    let run = async |seed| {
        let mut random = fastrand::Rng::with_seed(seed);
        let (path, mut model) = (format!("{dir}/{seed}"), Vec::new());
        dfs.create(&path).block_size(2 * BLOCK as u64).write("").await.unwrap();
        for step in 0..20 {
            let unit = [1, 1000, CHUNK, BLOCK][random.usize(..4)];
            let data = noise(seed * 100 + step, unit * random.usize(..5));
            match random.u8(..6) {
                0 => {
                    model.truncate(random.usize(..=model.len()) / unit * unit);
                    dfs.truncate(&path, model.len() as u64).await.unwrap();
                }
                1 if !data.is_empty() => {
                    let other = format!("{path}-more");
                    dfs.create(&other)
                        .block_size((BLOCK << random.u8(..2)) as u64)
                        .write(data.clone())
                        .await
                        .unwrap();
                    dfs.concat(&path, &[other]).await.unwrap();
                    model.extend(data);
                }
                2 => {
                    let mut writer = dfs.append(&path).await.unwrap();
                    writer.write_all(&data).await.unwrap();
                    writer.flush().await.unwrap();
                    writer.abort().await;
                }
                _ => {
                    let mut writer = dfs.append(&path).await.unwrap();
                    for _ in 0..random.u8(..3) {
                        writer.write_all(&data).await.unwrap();
                        writer.sync().await.unwrap();
                        model.extend(&data);
                        assert_holds(&dfs, &path, &model).await;
                    }
                    writer.write_bytes(data.clone().into()).await.unwrap();
                    writer.close().await.unwrap();
                    model.extend(data);
                }
            }
            assert_holds(&dfs, &path, &model).await;
        }
    };
    future::join_all((0..8).map(run)).await;
}

#[tokio::test]
async fn a_file_has_no_name_until_it_is_closed_and_a_dropped_writer_changes_nothing() {
    let (dfs, dir) = setup();
    let path = format!("{dir}/f");
    let mut first = dfs.create(&path).await.unwrap();
    let mut rival = dfs.create(&path).await.unwrap();
    first.write_all(b"first").await.unwrap();
    first.sync().await.unwrap();
    assert_eq!(dfs.try_stat(&path).await, Ok(None));
    first.shutdown().await.unwrap();
    rival.write_all(b"rival").await.unwrap();
    assert_eq!(rival.close().await.unwrap_err().kind(), ErrorKind::AlreadyExists);

    let mut replacement = dfs.create(&path).overwrite().await.unwrap();
    replacement.write_all(&noise(3, 2 << 20)).await.unwrap();
    drop(replacement);
    let mut appender = dfs.append(&path).await.unwrap();
    appender.write_all(&noise(3, 2 << 20)).await.unwrap();
    drop(appender);
    eventually_async("the file is free", async || !dfs.stat(&path).await.unwrap().has_writer).await;
    assert_holds(&dfs, &path, b"first").await;
}

#[tokio::test]
async fn a_log_grows_at_each_sync_until_it_is_replaced() {
    let (dfs, dir) = setup();
    let path = format!("{dir}/log");
    let mut log = dfs.create_log(&path).await.unwrap();
    log.write_all(b"one\n").await.unwrap();
    assert_holds(&dfs, &path, b"").await;
    log.sync().await.unwrap();
    let early = dfs.open(&path).await.unwrap();
    log.write_all(b"two\n").await.unwrap();
    log.sync().await.unwrap();
    assert_holds(&dfs, &path, b"one\ntwo\n").await;
    assert_eq!(dfs.append(&path).await.unwrap_err().kind(), ErrorKind::Busy);

    let mut lines = early.lines();
    assert_eq!(lines.next_line().await.unwrap().as_deref(), Some("one"));
    assert_eq!(lines.next_line().await.unwrap(), None);

    dfs.write(&path, "new").await.unwrap();
    log.write_all(b"three\n").await.unwrap();
    assert_eq!(log.sync().await.unwrap_err().kind(), ErrorKind::WriterLost);
    assert_holds(&dfs, &path, b"new").await;
}

#[tokio::test]
async fn idle_writers_that_hold_the_whole_budget_stall_no_other() {
    let (dfs, dir) = setup();
    let data = bytes::Bytes::from(noise(4, 14 << 20));
    let mut idle = Vec::new();
    for index in 0..6 {
        let mut writer = dfs.create(format!("{dir}/{index}")).replication(1).await.unwrap();
        writer.write_bytes(data.clone()).await.unwrap();
        writer.flush().await.unwrap();
        idle.push(writer);
    }
    idle.pop().unwrap().close().await.unwrap();
    assert_holds(&dfs, &format!("{dir}/5"), &data).await;
}

#[tokio::test]
async fn a_listing_spans_pages_and_keeps_odd_names() {
    let (dfs, dir) = setup();
    let odd = ["-x", "a b", "+%41:#?[*", "é\u{301}\n", "\\"].map(String::from);
    let mut names: Vec<_> = (0..2500).map(|index| index.to_string()).chain(odd).collect();
    future::try_join_all(names.iter().map(|name| dfs.mkdir(format!("{dir}/{name}")).into_future()))
        .await
        .unwrap();
    names.sort();
    let listed: Vec<_> =
        dfs.list(&dir).map_ok(|entry| entry.path.name().to_owned()).try_collect().await.unwrap();
    assert_eq!(listed, names);
}

#[tokio::test]
async fn a_wrong_token_or_fingerprint_is_refused() {
    let (dfs, _) = setup();
    for stranger in [dfs.with_token("guess"), dfs.with_token("")] {
        assert_eq!(stranger.stat("/").await.unwrap_err().kind(), ErrorKind::Unauthenticated);
    }
    assert!(dfs.as_user("ann").whoami().await.is_err());
    let mut config = harness::shared().config();
    config.fingerprint = dfs_client::Fingerprint::of(b"another cluster");
    assert_eq!(
        Client::connect(&config).await.err().map(|error| error.kind()),
        Some(ErrorKind::Unauthenticated)
    );
}

#[tokio::test]
async fn a_namenode_that_stays_away_is_waited_for_only_once() {
    let cluster = harness::TestCluster::with(harness::Options::default().datanodes(1));
    let mut config = cluster.config();
    let relay = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let namenode =
        std::mem::replace(&mut config.namenodes[0], relay.local_addr().unwrap().to_string());
    config.settings.set(settings::RETRY_WINDOW.key, "100ms").unwrap();
    let dfs = Client::new(&config).unwrap();
    let relaying = async {
        let (mut near, mut far) = (relay.accept().await?.0, TcpStream::connect(namenode).await?);
        tokio::io::copy_bidirectional(&mut near, &mut far).await
    };
    tokio::select! {
        outcome = relaying => panic!("{outcome:?}"),
        status = dfs.stat("/") => assert!(status.is_ok()),
    }
    cluster.kill("namenode-1").unwrap();
    let attempts_of_a_call = async || {
        let (mut call, mut attempts) = (std::pin::pin!(dfs.stat("/")), 0);
        loop {
            tokio::select! {
                _hung_up = relay.accept() => attempts += 1,
                status = &mut call => return status.err().map(|_| attempts),
            }
        }
    };
    assert!(attempts_of_a_call().await.is_some());
    assert_eq!(attempts_of_a_call().await, Some(1));
}

#[test]
fn the_examples_run() {
    let cluster = harness::shared();
    let example = |name: &str| {
        let profile = if cfg!(debug_assertions) { "dev" } else { "release" };
        let run =
            Run::of(env!("CARGO"), ["run", "--quiet", "--profile", profile, "--example", name]);
        run.env("HOME", std::env::home_dir().unwrap()).env("DFS_CONFIG", cluster.config_path())
    };
    let told = example("tour").succeeds();
    assert!(
        told.contains("/tour/log has 8 bytes") && told.contains("/tour: No such file"),
        "{told}"
    );

    let (dfs, dir) = (cluster.blocking_client(), cluster.new_dir());
    dfs.write(format!("{dir}/in"), "a\r\nb").unwrap();
    example("number_lines").arg(format!("{dir}/in")).arg(format!("{dir}/out")).succeeds();
    assert_eq!(dfs.read(format!("{dir}/out")).unwrap(), "1\ta\n2\tb\n");
}

#[tokio::test]
async fn thousands_of_open_streams_to_a_node_hold_up_no_other_read() {
    let (dfs, dir) = setup();
    let path = format!("{dir}/f");
    dfs.create(&path).replication(1).write("text").await.unwrap();
    let blocks = dfs.open(&path).await.unwrap().block_locations(..).await.unwrap();
    let crowded = async {
        let open = |_| dfs.dialer().open(&blocks[0].nodes[0], dfs_transport::quic::Service::Blocks);
        let _idle = future::try_join_all((0..2500).map(open)).await.unwrap();
        over_quic(&dfs).read(&path).await.unwrap()
    };
    assert_eq!(tokio::time::timeout(harness::PATIENCE, crowded).await.unwrap(), "text");
}

#[tokio::test]
async fn a_file_that_may_only_be_written_can_be_appended_to() {
    let (dfs, dir) = setup();
    let (path, ann) = (format!("{dir}/f"), dfs.with_token(&harness::shared().token_for("ann")));
    dfs.create(&path).mode(0o622).umask(0).write("one").await.unwrap();
    for (writer, text) in [(&ann, " two"), (&dfs, " three"), (&ann, " four")] {
        let mut file = writer.append(&path).await.unwrap();
        file.write_bytes(text.into()).await.unwrap();
        file.close().await.unwrap();
    }
    assert_holds(&dfs, &path, b"one two three four").await;
}
