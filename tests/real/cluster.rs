//! `dfs cluster`, and the commands that make a cluster by hand.

use std::fs;
use std::net::{TcpListener, UdpSocket};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use dfs_client::{Config, blocking, settings};
use dfs_cluster::Cluster;
use rustix::process::{Pid, Signal};
use serde_json::Value;

use crate::harness::{BINARY, Options, Run, Running, TestCluster, dfs, eventually, noise};

/// An empty directory whose cluster, if one is started in it, ends with the test.
struct Scratch {
    dir: PathBuf,
    sweeper: Running,
}

impl Scratch {
    fn new() -> Self {
        let dir = tempfile::tempdir().unwrap().keep();
        Self { sweeper: dfs(["cluster", "sweep"]).arg(&dir).spawn(), dir }
    }

    /// `dfs WORDS --dir` this directory.
    fn dfs(&self, words: &str) -> Run {
        dfs(words.split(' ')).arg("--dir").arg(&self.dir)
    }

    fn cluster(&self) -> Cluster {
        Cluster::at(BINARY, &self.dir).unwrap()
    }

    fn entries(&self) -> Vec<String> {
        let entries = fs::read_dir(&self.dir).unwrap();
        entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
    }

    /// The processes whose arguments name something inside it.
    fn processes(&self) -> Vec<String> {
        let inside = format!("{}/", self.dir.display());
        let lines = fs::read_dir("/proc").unwrap().flatten();
        let lines = lines.filter_map(|entry| fs::read_to_string(entry.path().join("cmdline")).ok());
        lines.filter(|line| line.contains(&inside)).collect()
    }

    #[track_caller]
    fn assert_nothing_is_left(&self) {
        assert_eq!((self.entries(), self.processes()), (vec![], vec![]));
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        self.sweeper.wait();
    }
}

fn pids(cluster: &Cluster) -> Vec<Option<u32>> {
    cluster.status().unwrap().nodes.iter().map(|node| node.pid).collect()
}

fn client(config: &Path) -> blocking::Client {
    blocking::Client::new(&Config::read(config).unwrap()).unwrap()
}

fn mode(path: &Path) -> u32 {
    path.metadata().unwrap().permissions().mode() & 0o777
}

#[test]
fn a_cluster_keeps_its_data_ports_and_settings_across_a_kill_of_every_node() {
    let scratch = Scratch::new();
    let config = scratch.cluster().config_path();
    scratch.dfs("-D dfs.blocksize=64k cluster start --datanodes 2 -D dfs.replication=2").succeeds();
    assert_eq!(mode(&config), 0o600);
    let data = noise(1, 200_000);
    client(&config).write("/file", data.clone()).unwrap();

    let status = || -> Value {
        let json = dfs(["cluster", "status", "--json"]).env("DFS_CONFIG", &config).succeeds();
        serde_json::from_str(&json).unwrap()
    };
    let before = status();
    let nodes = before["nodes"].as_array().unwrap();
    let names: Vec<_> = nodes.iter().map(|node| &node["name"]).collect();
    assert_eq!(names, ["namenode-1", "datanode-1", "datanode-2", "gateway-1"]);
    assert!(nodes[0]["leader"] == true && nodes[1]["role"] == "datanode");
    assert_eq!(nodes[1]["dir"], scratch.dir.join("datanode-1").to_str().unwrap());
    for node in nodes {
        let pid = Pid::from_raw(node["pid"].as_i64().unwrap() as i32).unwrap();
        rustix::process::kill_process(pid, Signal::KILL).unwrap();
    }

    scratch.cluster().start(&Options::default()).unwrap();
    let after = status();
    assert_eq!(after["nodes"].as_array().unwrap().len(), 4);
    assert!(after["nodes"].as_array().unwrap().iter().all(|node| node["running"] == true));
    let dfs = client(&config);
    assert_eq!(dfs.read("/file").unwrap(), data);
    dfs.write("/new", "x").unwrap();
    let new = dfs.stat("/new").unwrap();
    assert_eq!((new.block_size, new.replication), (64 << 10, 2));
    // Another test may have taken a port in between, but hardly all of them.
    assert!((0..4).any(|index| after["nodes"][index]["address"] == nodes[index]["address"]));
    drop(dfs);

    scratch.dfs("cluster stop").succeeds();
    assert_eq!(scratch.processes(), [""; 0]);
    assert_eq!(pids(&scratch.cluster()), [None; 4]);
}

#[test]
fn concurrent_starts_make_one_cluster_and_a_later_one_changes_nothing() {
    let scratch = Scratch::new();
    let starts = [(); 3].map(|()| scratch.dfs("cluster start --datanodes 1").spawn());
    assert_eq!(starts.map(|mut start| start.wait()), [0; 3]);
    assert_eq!(scratch.processes().len(), 3);
    let before = pids(&scratch.cluster());
    scratch.dfs("cluster start").succeeds();
    assert_eq!(pids(&scratch.cluster()), before);
}

#[test]
fn nodes_hold_none_of_the_callers_descriptors() {
    let scratch = Scratch::new();
    let script = r#""$0" cluster start --datanodes 1 --dir "$1" 3>&1 4>&2"#;
    Run::of("sh", ["-c", script, BINARY]).arg(&scratch.dir).succeeds();
}

#[test]
fn a_node_whose_port_was_taken_meanwhile_gets_another() {
    let cluster = TestCluster::with(Options::default().datanodes(2));
    cluster.blocking_client().write("/file", "kept").unwrap();
    let [namenode, datanode] = ["namenode", "datanode-1"].map(|name| {
        cluster.kill(name).unwrap();
        cluster.node(name).unwrap().address
    });
    let _taken = (TcpListener::bind(namenode), UdpSocket::bind(datanode));
    cluster.start_again();
    assert_ne!(cluster.node("namenode").unwrap().address, namenode);
    let dfs = cluster.blocking_client();
    assert_eq!(dfs.read("/file").unwrap(), "kept");
    dfs.write("/new", "x").unwrap();
}

#[test]
fn nodes_are_killed_paused_and_restarted_by_name() {
    let cluster = TestCluster::with(Options::default().datanodes(1));
    let command = |verb, node| cluster.dfs(["cluster", verb, node]);
    command("pause", "datanode-1").succeeds();
    assert!(cluster.node("datanode-1").unwrap().paused);
    command("resume", "datanode-1").succeeds();
    assert!(!cluster.node("datanode-1").unwrap().paused);

    command("kill", "gateway-1").succeeds();
    command("pause", "gateway-1").fails_with("not running");
    command("restart", "namenode-1").succeeds();
    cluster.blocking_client().write("/file", "x").unwrap();
    assert!(!cluster.node("gateway-1").unwrap().running);
    command("kill", "datanode-9").fails_with("choose one of namenode-1, datanode-1, gateway-1");
}

#[test]
fn a_cluster_grows_and_takes_new_settings_but_does_not_shrink() {
    let cluster = TestCluster::with(Options::default().datanodes(1).set("dfs.replication", "1"));
    cluster.dfs(["cluster", "start", "--datanodes", "2", "-Ddfs.block.size=1m"]).succeeds();
    let remembered = cluster.config().settings;
    assert_eq!(remembered.get(&settings::BLOCK_SIZE), 1 << 20);
    assert_eq!(remembered.get(&settings::REPLICATION), 1);
    assert_eq!(cluster.blocking_client().run(|dfs| dfs.datanodes()).unwrap().len(), 2);
    cluster.dfs(["cluster", "start", "--datanodes", "1"]).fails_with("cannot shrink");
}

#[test]
fn a_refused_start_says_why_and_leaves_nothing() {
    let scratch = Scratch::new();
    scratch.dfs("cluster start --namenodes 2").fails_with("1, 3 or 5 namenodes");
    scratch.dfs("cluster start --datanodes 0").fails_with("from 1 to");
    scratch.dfs("cluster start -D dfs.blocksize=1").fails_with("a block size is from");
    scratch.dfs("cluster start --datanodes many").fails_with("invalid value 'many'");
    scratch.dfs("cluster stop").fails_with("run `dfs cluster start`");
    dfs(["cluster", "start", "--dir", "/dev/null/cluster"]).fails_with("/dev/null/cluster");
    let nested = dfs(["cluster", "start", "--dir"]).arg(scratch.dir.join("a/b"));
    nested.env("DFS_LOG", "dfs=loud").fails_with("DFS_LOG");
    scratch.assert_nothing_is_left();

    fs::create_dir(scratch.dir.join("datanode-1")).unwrap();
    fs::write(scratch.dir.join("datanode-2"), "mine").unwrap();
    scratch.dfs("cluster start").fails_with("choose a directory that this user can write");
    fs::remove_dir(scratch.dir.join("datanode-1")).unwrap();
    fs::remove_file(scratch.dir.join("datanode-2")).unwrap();
    scratch.assert_nothing_is_left();
}

#[test]
fn the_configuration_of_another_cluster_is_never_overwritten() {
    let (scratch, other) = (Scratch::new(), crate::harness::shared().config_path());
    let config = scratch.cluster().config_path();
    fs::copy(&other, &config).unwrap();
    scratch.dfs("cluster start").fails_with("belongs to another cluster");
    assert_eq!(scratch.entries(), ["client.toml"]);

    fs::remove_file(&config).unwrap();
    scratch.dfs("cluster start --datanodes 1").succeeds();
    fs::copy(&other, &config).unwrap();
    scratch.dfs("cluster start").fails_with("belongs to another cluster");
    assert_eq!(fs::read(config).unwrap(), fs::read(other).unwrap());
}

#[test]
fn a_namenode_that_lost_its_directory_is_not_made_anew() {
    let cluster = TestCluster::with(Options::default().datanodes(1));
    cluster.stop().unwrap();
    fs::remove_dir_all(cluster.node("namenode").unwrap().dir).unwrap();
    cluster.dfs(["cluster", "start"]).fails_with("no namespace is here");
    assert_eq!(pids(&cluster), [None; 3]);
}

fn cluster_run(scratch: &Scratch, script: &str) -> Run {
    let words = ["cluster", "run", "--datanodes", "1", "--", "sh", "-c", script, BINARY];
    dfs(words).arg(scratch.dir.join("mark")).env("TMPDIR", &scratch.dir)
}

#[test]
fn cluster_run_sets_the_variables_and_returns_the_status() {
    let scratch = Scratch::new();
    let script = r#"grep -qF -e "$DFS_TOKEN" "$DFS_CONFIG" && echo "$WEBHDFS_URL"; exit 7"#;
    let outcome = cluster_run(&scratch, script).run();
    assert!(outcome.status == 7 && outcome.stdout.starts_with("http://127.0.0.1:"), "{outcome:?}");
    let missing = dfs(["cluster", "run", "--", "/no/such/program"]).env("TMPDIR", &scratch.dir);
    assert_eq!(missing.fails_with("/no/such/program").status, 127);
    dfs(["cluster", "run", "true"]).env("TMPDIR", "/no/such").fails_with("/no/such: No such file");
    scratch.assert_nothing_is_left();
}

#[test]
fn a_signal_to_cluster_run_ends_the_command_its_children_and_the_cluster() {
    for signal in [Signal::INT, Signal::TERM] {
        let scratch = Scratch::new();
        let script = r#"trap 'exit 9' INT TERM; tail -F "$1" 2>/dev/null & echo up; wait"#;
        let mut run = cluster_run(&scratch, script).spawn();
        assert_eq!(run.next_line(), "up");
        run.signal(signal);
        assert_eq!(run.wait(), 9);
        scratch.assert_nothing_is_left();
    }
}

#[test]
fn even_paused_and_restarted_nodes_end_when_cluster_run_is_killed() {
    let scratch = Scratch::new();
    let script = r#""$0" cluster restart gateway && "$0" cluster pause datanode && echo up; cat"#;
    let mut run = cluster_run(&scratch, script).spawn();
    assert_eq!(run.next_line(), "up");
    run.signal(Signal::KILL);
    run.wait();
    eventually("nothing is left", || {
        scratch.entries().is_empty() && scratch.processes().is_empty()
    });
}

#[test]
fn a_cluster_is_made_by_hand_with_a_join_secret() {
    let scratch = Scratch::new();
    let here = |words: &str| dfs(words.split(' ')).current_dir(&scratch.dir);
    let address =
        |node: &mut Running| node.next_line().rsplit([' ', '/']).next().unwrap().to_owned();
    here("namenode --dir nn --listen 127.0.0.1:0").fails_with("dfs init");
    here("init --dir nn --superuser").arg("").fails_with("name");
    assert_eq!(scratch.entries(), [""; 0]);
    assert!(here("init --dir nn --superuser ann").succeeds().contains("dfs namenode --dir nn"));
    here("init --dir nn").fails_with("nn");
    let [secret, config] = ["nn/join-secret", "nn/client.toml"].map(|name| scratch.dir.join(name));
    assert_eq!((mode(&secret), mode(&config)), (0o600, 0o600));

    let mut namenode = here("namenode --dir nn --listen 127.0.0.1:0").spawn();
    let join = address(&mut namenode);
    here("namenode --dir nn --listen 127.0.0.1:0").fails_with("another dfs process");
    let datanode =
        |dir, listen| here(&format!("datanode --dir {dir} --join {join} --listen {listen}"));
    let secret = fs::read_to_string(secret).unwrap();
    datanode("dn", "127.0.0.1:0").fails_with("--secret-file");
    datanode("dn", "127.0.0.1:0")
        .env("DFS_JOIN_SECRET", format!("{}x", secret.trim()))
        .fails_with("secret");
    let mut first = datanode("dn", "127.0.0.1:0").env("DFS_JOIN_SECRET", &secret).spawn();
    let taken = address(&mut first);
    datanode("dn", "127.0.0.1:0").fails_with("another dfs process");
    datanode("other", &taken).env("DFS_JOIN_SECRET", &secret).fails_with("the port is taken");

    let gateway = |listen| here(&format!("gateway --dir other --join {join} --listen {listen}"));
    gateway(join.as_str()).fails_with("the port is taken");
    gateway("0.0.0.0:0").fails_with("dfs.webhdfs.insecure.http");
    fs::write(scratch.dir.join("node.toml"), "dfs.replicaton = 2").unwrap();
    gateway("127.0.0.1:0").arg("--config=node.toml").fails_with("did you mean dfs.replication");
    assert!(!scratch.dir.join("other").exists());

    let config = Config { namenodes: vec![join.clone()], ..Config::read(&config).unwrap() };
    let dfs = blocking::Client::new(&config).unwrap();
    dfs.write("/file", "x").unwrap();
    assert_eq!(&*dfs.stat("/file").unwrap().owner, "ann");
    drop(dfs);
    for (node, signal) in [(&mut first, Signal::INT), (&mut namenode, Signal::TERM)] {
        node.signal(signal);
        assert_eq!(node.wait(), 0);
    }
}

#[test]
fn a_misspelt_setting_gets_a_warning() {
    let outcome = crate::harness::shared().dfs(["-Ddfs.replicaton=2", "cluster", "status"]).run();
    assert!(outcome.status == 0 && outcome.stderr.contains("did you mean dfs.replication?"));
}

#[test]
fn the_quickstart_counts_the_words_of_files_and_leaves_nothing() {
    let (scratch, texts) = (Scratch::new(), tempfile::tempdir().unwrap());
    fs::write(texts.path().join("a"), "one two\r\ntwo three three").unwrap();
    fs::write(texts.path().join("empty"), "").unwrap();
    let quickstart = |words: &str| {
        dfs(words.split(' ')).current_dir(&texts).env("TMPDIR", &scratch.dir).stdin("three\n")
    };
    let shown = quickstart("quickstart a empty /dev/stdin").succeeds();
    let shown = shown.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(shown.contains("6 words (3 distinct): 3 three 2 two 1 one"), "{shown}");
    assert!(shown.contains("maps were block-local"), "{shown}");
    quickstart("quickstart a missing").fails_with("missing: No such file");
    quickstart("quickstart .").fails_with("Is a directory");
    scratch.assert_nothing_is_left();
}

#[test]
fn an_interrupted_quickstart_leaves_nothing() {
    let scratch = Scratch::new();
    let mut run = dfs(["quickstart", "/dev/stdin"]).env("TMPDIR", &scratch.dir).spawn();
    let _never_ends = run.0.stdin.take();
    assert!(run.next_line().contains("Started"));
    run.signal(Signal::INT);
    assert_eq!(run.wait(), 130);
    scratch.assert_nothing_is_left();
}

#[test]
fn help_and_completions_cover_both_kinds_of_command() {
    for words in [&["--help"][..], &["help"], &["completions", "bash"]] {
        let text = dfs(words).succeeds();
        assert!(text.contains("quickstart") && text.contains("copyFromLocal"), "{words:?}");
    }
    assert!(dfs(["help", "cluster", "run"]).succeeds().contains("Example"));
    assert_eq!(dfs(["--version"]).succeeds(), format!("dfs {}\n", env!("CARGO_PKG_VERSION")));
    let misspelt = dfs(["clsuter", "start"]).run();
    assert!(misspelt.status == 255 && misspelt.stderr.contains("cluster"), "{misspelt:?}");
}
