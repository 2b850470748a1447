//! Commands that race, stall or are stopped half way.

use std::fs;
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::sync::Arc;

use dfs_client::fs::{Copier, CopyOptions, Event, FileSystem, LocalFs};
use dfs_client::{DfsPath, ErrorKind};
use rustix::process::Signal;

use crate::harness::{self, Options, Running, TestCluster, eventually, noise};

fn names_in(directory: &Path) -> Vec<String> {
    let names = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().file_name());
    names.map(|name| name.into_string().unwrap()).collect()
}

/// Returns once the child has read most of `bytes`, since a pipe holds at most a mebibyte.
fn feed(child: &mut Running, bytes: &[u8]) {
    child.0.stdin.as_mut().unwrap().write_all(bytes).unwrap();
}

#[test]
fn readers_get_whole_versions_while_a_file_is_replaced() {
    let cluster = harness::shared();
    let dir = cluster.new_dir();
    let (file, staged) = (format!("{dir}/file"), format!("{dir}/staged"));
    let versions: Vec<_> = (0..12).map(|seed| noise(seed, 150_000 + seed as usize)).collect();
    let put = |version: &[u8], path: &str| {
        cluster.dfs(["-Ddfs.blocksize=64k", "-put", "-f", "-", path]).stdin(version).succeeds()
    };
    put(&versions[0], &file);
    std::thread::scope(|scope| {
        let writer = scope.spawn(|| {
            for pair in versions.chunks(2) {
                put(&pair[0], &file);
                put(&pair[1], &staged);
                cluster.dfs(["-mv", "-f", &staged, &file]).succeeds();
            }
        });
        let dfs = cluster.blocking_client();
        while !writer.is_finished() {
            let read = dfs.run(|dfs| dfs.read(&file)).unwrap();
            assert!(versions.iter().any(|version| *version == read));
        }
    });
    assert!(cluster.dfs(["-cat", &file]).run().bytes == versions[11]);
}

#[test]
fn a_stopped_put_changes_nothing() {
    let cluster = harness::shared();
    let dir = cluster.new_dir();
    let file = format!("{dir}/file");
    cluster.dfs(["-put", "-", &file]).stdin("old").succeeds();
    for (signal, status) in [(Signal::KILL, -1), (Signal::INT, -1), (Signal::TERM, 143)] {
        let mut put = cluster.dfs(["-Ddfs.blocksize=1m", "-put", "-f", "-", &file]).spawn();
        feed(&mut put, &noise(1, 8 << 20));
        let _open_until_it_ends = put.0.stdin.take();
        put.signal(signal);
        assert_eq!(put.wait(), status);
        assert_eq!(cluster.dfs(["-cat", &file]).succeeds(), "old");
        assert_eq!(cluster.dfs(["-ls", "-C", &dir]).succeeds(), format!("{file}\n"));
    }
}

#[test]
fn an_interrupted_get_leaves_nothing() {
    let (cluster, local) = (TestCluster::start(), tempfile::tempdir().unwrap());
    cluster.dfs(["-put", "-", "/file"]).stdin(noise(2, 100_000)).succeeds();
    for node in ["datanode-1", "datanode-2", "datanode-3"] {
        cluster.pause(node).unwrap();
    }
    let mut get = cluster.dfs(["-get", "/file"]).current_dir(&local).spawn();
    eventually("the temporary file appears", || !names_in(local.path()).is_empty());
    assert_ne!(names_in(local.path()), ["file"]);
    get.signal(Signal::INT);
    // Only a command that dies of the signal stops the script that ran it.
    assert_eq!(get.0.wait().unwrap().signal(), Some(Signal::INT.as_raw()));
    assert!(names_in(local.path()).is_empty());
}

#[test]
fn a_pipe_may_stall_for_longer_than_a_session_lasts() {
    let cluster = TestCluster::with(Options::default().set("dfs.namenode.session.term", "4s"));
    let (start, end) = (noise(3, 4 << 20), noise(4, 1000));
    let mut put = cluster.dfs(["-put", "-", "/file"]).spawn();
    feed(&mut put, &start);

    // The session of a writer that dies now is the clock: it takes a whole term to end.
    cluster.dfs(["-touchz", "/clock"]).succeeds();
    let mut doomed = cluster.dfs(["-appendToFile", "-", "/clock"]).spawn();
    feed(&mut doomed, &start);
    drop(doomed);
    let dfs = cluster.blocking_client();
    eventually("a session ends", || !dfs.run(|dfs| dfs.stat("/clock")).unwrap().has_writer);

    feed(&mut put, &end);
    assert_eq!(put.wait(), 0);
    assert!(cluster.dfs(["-cat", "/file"]).run().bytes == [start, end].concat());
}

#[test]
fn tail_follows_a_file_that_grows_and_is_replaced() {
    let cluster = harness::shared();
    let file = format!("{}/log", cluster.new_dir());
    cluster.dfs(["-put", "-", &file]).stdin("first\n").succeeds();
    let mut tail = cluster.dfs(["-tail", "-f", "-s", "10", &file]).spawn();
    assert_eq!(tail.next_line(), "first");
    cluster.dfs(["-appendToFile", "-", &file]).stdin("second\n").succeeds();
    assert_eq!(tail.next_line(), "second");
    cluster.dfs(["-put", "-f", "-", &file]).stdin("anew\n").succeeds();
    assert_eq!(tail.next_line(), "anew");
    drop(tail.0.stdout.take());
    assert_eq!(tail.wait(), 0);
}

#[tokio::test]
async fn a_source_that_changes_or_vanishes_in_mid_copy_is_an_error() {
    let (cluster, directory) = (harness::shared(), tempfile::tempdir().unwrap());
    let target = DfsPath::parse(&format!("{}/file", cluster.new_dir())).unwrap();
    let meddlings: [fn(&Path); 3] = [
        |path| {
            fs::File::options().write(true).open(path).unwrap().write_all_at(b"x", 5 << 20).unwrap()
        },
        |path| fs::File::options().write(true).open(path).unwrap().set_len(10).unwrap(),
        |path| fs::remove_file(path).unwrap_or_default(),
    ];
    for meddle in meddlings {
        let (path, local) = (directory.path().join("file"), LocalFs::default());
        fs::write(&path, noise(5, 5 << 20)).unwrap();
        let source = local.stat(&local.locate(&path).await.unwrap()).await.unwrap();
        let copier =
            Copier::new(Arc::new(local), Arc::new(cluster.client()), CopyOptions::default());
        let copier = copier.observed_by(move |event| {
            if let Event::Advanced(_) = event {
                meddle(&path);
            }
        });
        let error = copier.transfer(vec![(source, target.clone())]).await.unwrap_err();
        assert!(error.cause().contains("while being read"), "{error}");
        assert_eq!(cluster.client().stat(&target).await.unwrap_err().kind(), ErrorKind::NotFound);
    }
}

#[tokio::test]
async fn the_library_copies_and_globs_trees() {
    let (cluster, local) = (harness::shared(), tempfile::tempdir().unwrap());
    let (dfs, dir) = (cluster.client(), cluster.new_dir());
    for number in 0..200 {
        let parent = local.path().join(format!("in/{}/{}", number % 7, number % 3));
        fs::create_dir_all(&parent).unwrap();
        fs::write(parent.join(format!("f{number}")), noise(number, 100)).unwrap();
    }
    dfs.upload(local.path().join("in"), format!("{dir}/a")).await.unwrap();
    dfs.copy(format!("{dir}/a"), format!("{dir}/b")).await.unwrap();
    dfs.download(format!("{dir}/b"), local.path().join("out")).await.unwrap();
    assert_eq!(dfs.glob(format!("{dir}/{{a,b}}/*/?/f*")).await.unwrap().len(), 400);
    harness::Run::of("diff", ["-r", "in", "out"]).current_dir(&local).succeeds();
    let again = dfs.upload(local.path().join("in"), format!("{dir}/a")).await;
    assert_eq!(again.unwrap_err().kind(), ErrorKind::AlreadyExists);
}
