//! What can happen to a namenode's directory. Each leads to repair or to a clear refusal.

use std::fs;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use dfs_client::blocking::Client;
use rustix::process::{Pid, Signal, kill_process};

use crate::faulty_disk::{self, Fault};
use crate::harness::{Options, Run, TestCluster, dfs, eventually};

const NAMENODE: &str = "namenode-1";

fn with_a_file(options: Options) -> (TestCluster, Client) {
    let options = options.datanodes(1).set("dfs.replication", "1");
    let cluster = TestCluster::with(options.set("dfs.heartbeat.interval", "100ms"));
    let client = cluster.blocking_client();
    client.write("/file", "kept").unwrap();
    (cluster, client)
}

fn inside(cluster: &TestCluster, path: &str) -> PathBuf {
    cluster.dir().join(NAMENODE).join(path)
}

fn restart(cluster: &TestCluster) -> Run {
    cluster.dfs(["cluster", "restart", NAMENODE])
}

#[test]
fn kills_in_a_checkpoint_and_in_the_replay_after_it_lose_nothing() {
    let (cluster, client) =
        with_a_file(Options::default().set("dfs.namenode.checkpoint.size", "16k"));
    let (name, is_over) = (|number: usize| format!("/{number:0200}"), AtomicBool::new(false));
    let made = std::thread::scope(|scope| {
        let load = scope.spawn(|| {
            let numbers = (0..).take_while(|_| !is_over.load(Ordering::Relaxed));
            numbers.map(|number| client.mkdir_all(name(number)).unwrap()).count()
        });
        let unfinished = inside(&cluster, "raft/checkpoints/unfinished");
        let pid = Pid::from_raw(cluster.node(NAMENODE).unwrap().pid.unwrap() as i32).unwrap();
        loop {
            while !unfinished.exists() {
                assert!(!load.is_finished());
                std::thread::yield_now();
            }
            kill_process(pid, Signal::STOP).unwrap();
            cluster.pause(NAMENODE).unwrap();
            if unfinished.exists() {
                break;
            }
            cluster.resume(NAMENODE).unwrap();
        }
        cluster.kill(NAMENODE).unwrap();
        is_over.store(true, Ordering::Relaxed);

        // A start removes what the store held, just before it replays the log.
        let stale = inside(&cluster, "store/stale");
        for _ in 0..2 {
            fs::create_dir_all(&stale).unwrap();
            let start = dfs(["namenode", "--listen", "127.0.0.1:0", "--dir"]);
            let _killed = start.arg(inside(&cluster, "")).spawn();
            eventually("the replay begins", || !stale.exists());
        }
        restart(&cluster).succeeds();
        load.join().unwrap()
    });
    assert_eq!(client.list("/").count(), made + 1);
    assert_eq!(client.read("/file").unwrap(), "kept");
}

#[test]
fn a_damaged_store_or_a_torn_log_is_mended_and_a_damaged_log_is_refused() {
    let (cluster, client) = with_a_file(Options::default());
    let open = |path| fs::File::options().write(true).open(inside(&cluster, path)).unwrap();
    for is_emptied in [true, false] {
        cluster.stop().unwrap();
        let store = open("store/db");
        store.set_len(if is_emptied { 0 } else { store.metadata().unwrap().len() / 2 }).unwrap();
        cluster.start_again();
        assert_eq!(client.read("/file").unwrap(), "kept");
    }

    cluster.kill(NAMENODE).unwrap();
    let segment = "raft/log/0000000001.log";
    let bytes = fs::read(inside(&cluster, segment)).unwrap();
    let past_the_end = bytes.iter().rposition(|byte| *byte != 0).unwrap() + 64;
    open(segment).write_all_at(b"half of a record", past_the_end as u64).unwrap();
    restart(&cluster).succeeds();
    assert_eq!(client.read("/file").unwrap(), "kept");

    cluster.kill(NAMENODE).unwrap();
    let middle = bytes.windows(5).position(|it| it == b"/file").unwrap() as u64;
    open(segment).write_all_at(b"X", middle).unwrap();
    restart(&cluster).fails_with("damaged");
    open(segment).write_all_at(b"/", middle).unwrap();
    restart(&cluster).succeeds();
    assert_eq!(client.read("/file").unwrap(), "kept");
}

#[test]
fn a_new_namespace_in_the_old_ones_place_gets_no_datanode_to_delete_anything() {
    let (cluster, client) = with_a_file(Options::default());
    let (address, other) = (cluster.node(NAMENODE).unwrap().address, cluster.dir().join("other"));
    cluster.kill(NAMENODE).unwrap();
    let namenode = || dfs(["namenode", "--listen", &address.to_string(), "--dir"]).arg(&other);
    fs::create_dir(&other).unwrap();
    namenode().fails_with("no namespace is here");
    dfs(["init", "--dir"]).arg(&other).succeeds();
    let mut impostor = namenode().spawn();
    impostor.next_line();
    let log = cluster.node("datanode-1").unwrap().log;
    eventually("the datanode refuses it", || {
        fs::read_to_string(&log).unwrap().contains("fingerprint")
    });
    drop(impostor);
    restart(&cluster).succeeds();
    assert_eq!(client.read("/file").unwrap(), "kept");
}

#[test]
fn a_namenode_waits_out_a_full_disk_and_stops_at_a_failed_sync() {
    let (cluster, client) = with_a_file(Options::default());
    faulty_disk::restart(&cluster, NAMENODE);
    let (dir, ballast) = (cluster.dir().join(NAMENODE), inside(&cluster, "ballast"));
    assert!(ballast.exists());
    let log = cluster.node(NAMENODE).unwrap().log;
    let waits = || fs::read_to_string(&log).unwrap().matches("waiting for space").count();
    // With room for its store, it gets as far as writing its vote each time that it starts again.
    for (place, path) in [(dir.clone(), "/while-full"), (dir.join("raft/log"), "/log-full")] {
        let (full, earlier_waits) = (Fault::NoSpace.on(&place), waits());
        std::thread::scope(|scope| {
            let change = scope.spawn(|| client.mkdir_all(path));
            eventually("it waits", || waits() > earlier_waits);
            assert!(place != dir || !ballast.exists());
            assert!(!change.is_finished());
            drop(full);
            change.join().unwrap().unwrap();
        });
        eventually("it has a ballast again", || ballast.exists());
    }

    let _failing = Fault::SyncFailsOnce.on(&inside(&cluster, "raft/log"));
    std::thread::scope(|scope| {
        let change = scope.spawn(|| client.rename("/file", "/renamed"));
        eventually("it stops", || !cluster.node(NAMENODE).unwrap().running);
        assert!(!change.is_finished());
        restart(&cluster).succeeds();
        change.join().unwrap().unwrap();
    });
    assert_eq!(client.read("/renamed").unwrap(), "kept");
    assert!(client.stat("/while-full").is_ok());
}
