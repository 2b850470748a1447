//! What `fsck` and `report` say of damage and of lost nodes, and how scrubs find damage.

use serde_json::Value;

use crate::harness::{self, Options, TestCluster, eventually, noise};

fn quick() -> Options {
    Options::default().set("dfs.heartbeat.interval", "100ms").set("dfs.blocksize", "64k")
}

fn json(cluster: &TestCluster, command: &str) -> Value {
    let outcome = cluster.dfs(["admin", command, "--json"]).run();
    serde_json::from_str(&outcome.stdout).unwrap_or_else(|_| panic!("{outcome:?}"))
}

/// Waits until both commands count so many missing, under-replicated and corrupt.
#[track_caller]
fn until_counts(cluster: &TestCluster, expected: [u64; 3]) {
    let counts = |command| {
        let shown = json(cluster, command);
        ["missing_blocks", "under_replicated_blocks", "corrupt_replicas"]
            .map(|it| shown[it].as_u64())
    };
    let wanted = expected.map(Some);
    eventually("the counts are right", || counts("fsck") == wanted && counts("report") == wanted);
}

#[test]
fn fsck_sees_every_block_of_a_tree_that_takes_many_pages() {
    let cluster = TestCluster::with(quick().datanodes(1).set("dfs.replication", "1"));
    let dfs = cluster.blocking_client();
    (0..600).for_each(|index| dfs.mkdir_all(format!("/top/b{index}")).unwrap());
    for path in ["/top/a", "/top/b7/deep", "/top/c"] {
        dfs.write(path, "x").unwrap();
    }
    dfs.write("/top/empty", "").unwrap();
    dfs.write("/top/b", vec![0; 520 << 16]).unwrap();
    let all = json(&cluster, "fsck");
    assert_eq!(
        (&all["files"], &all["blocks"], &all["status"]),
        (&5.into(), &523.into(), &"healthy".into())
    );
    let one = cluster.dfs(["fsck", "/top/b", "-files", "-blocks", "-locations"]).succeeds();
    assert_eq!(one.matches("Live_repl=1  [127.0.0.1:").count(), 520);
    assert!(one.ends_with("The filesystem under path '/top/b' is HEALTHY\n"));
}

#[test]
fn fsck_shows_nothing_that_its_caller_may_not_list() {
    let cluster = harness::shared();
    let dir = cluster.new_dir();
    cluster.dfs(["-mkdir", &format!("{dir}/private")]).succeeds();
    cluster.dfs(["-touchz", &format!("{dir}/private/secret")]).succeeds();
    cluster.dfs(["-chmod", "700", &format!("{dir}/private")]).succeeds();
    let token = cluster.token_for("fsck-user");
    let as_user = |words: &[&str]| cluster.dfs(words).env("DFS_TOKEN", &token);
    let shown = as_user(&["admin", "fsck", &dir, "-files"]).fails_with("denied").stdout;
    assert!(!shown.contains("secret") && shown.contains("INCOMPLETE"), "{shown}");
    as_user(&["admin", "report"]).fails_with("superuser");
    as_user(&["admin", "scrub", &dir]).fails_with("superuser");
    assert_eq!(cluster.dfs(["admin", "fsck", "/no/such"]).fails_with("No such file").stdout, "");
}

#[test]
fn a_silent_node_is_named_with_the_files_that_it_puts_at_risk() {
    let options = quick().datanodes(2).set("dfs.namenode.stale.datanode.interval", "3s");
    let cluster = TestCluster::with(options);
    cluster.dfs(["-Ddfs.replication=2", "-put", "-", "/two"]).stdin("x").succeeds();
    // Blocks take turns, so each node gets one of these.
    cluster.dfs(["-Ddfs.replication=1", "-put", "-", "/one"]).stdin(noise(1, 100_000)).succeeds();
    until_counts(&cluster, [0, 0, 0]);
    cluster.kill("datanode-2").unwrap();
    until_counts(&cluster, [1, 1, 0]);
    let (outcome, lost) = (cluster.dfs(["fsck", "/"]).run(), cluster.node("datanode-2").unwrap());
    let why = format!("has 1 of 2 replicas; no answer from {}", lost.address);
    assert!(outcome.stdout.contains("/one: MISSING blk_") && outcome.stdout.contains(&why));
    assert_eq!(outcome.status, 1, "{outcome:?}");
    assert!(cluster.dfs(["fsck", "-list-corruptfileblocks"]).run().stdout.ends_with("\t/one\n"));
    assert!(cluster.dfs(["dfsadmin", "-report"]).succeeds().contains("Dead datanodes (1):"));
    cluster.restart("datanode-2").unwrap();
    until_counts(&cluster, [0, 0, 0]);
}

#[test]
fn a_scrub_replaces_damaged_replicas_and_keeps_the_last() {
    let cluster = TestCluster::with(quick());
    let data = noise(2, 50_000);
    cluster.dfs(["-put", "-", "/three"]).stdin(&*data).succeeds();
    cluster.dfs(["-Ddfs.replication=1", "-put", "-", "/one"]).stdin("x").succeeds();
    let damaged = ["/three", "/three"].map(|path| cluster.corrupt(path).unwrap().replica);
    assert_ne!(damaged[0], damaged[1]);
    let only = cluster.dfs(["cluster", "corrupt", "/one"]).succeeds();
    cluster.dfs(["cluster", "corrupt", "/one"]).fails_with("left to damage");
    cluster.dfs(["cluster", "corrupt", "/none"]).fails_with("No such file");

    cluster.dfs(["admin", "scrub"]).succeeds();
    eventually("both are mended", || damaged.iter().all(|it| std::fs::read(it).unwrap() == data));
    until_counts(&cluster, [1, 0, 1]);
    assert!(
        json(&cluster, "fsck")["at_risk"][0]["reason"].as_str().unwrap().contains("corrupt on")
    );
    assert!(std::fs::exists(only.trim_end().rsplit(": ").next().unwrap()).unwrap());
}

#[test]
fn the_superusers_scrub_and_fsck_of_the_root_take_in_the_reserved_tree() {
    let cluster = TestCluster::with(quick().datanodes(1).set("dfs.replication", "1"));
    let dfs = cluster.blocking_client();
    dfs.write("/.reserved/good", "x").unwrap();
    dfs.write("/.reserved/lost", "y").unwrap();
    cluster.corrupt("/.reserved/lost").unwrap();
    cluster.dfs(["admin", "scrub"]).succeeds();
    until_counts(&cluster, [1, 0, 1]);
    let all = json(&cluster, "fsck");
    assert_eq!(all["at_risk"][0]["path"], "/.reserved/lost");
    assert_eq!(all["files"], 1);

    let as_user = cluster.dfs(["fsck", "/"]).env("DFS_TOKEN", cluster.token_for("ann")).run();
    assert!(!format!("{}{}", as_user.stdout, as_user.stderr).contains(".reserved"), "{as_user:?}");
}

#[test]
fn the_scheduled_scrub_finds_damage_that_nobody_reads() {
    let cluster = TestCluster::with(quick().set("dfs.datanode.scan.period.hours", "1s"));
    let data = noise(3, 50_000);
    cluster.dfs(["-put", "-", "/file"]).stdin(&*data).succeeds();
    for _ in 0..2 {
        let replica = cluster.corrupt("/file").unwrap().replica;
        eventually("it is mended", || std::fs::read(&replica).unwrap() == data);
        cluster.restart("namenode-1").unwrap();
    }
}
