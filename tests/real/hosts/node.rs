//! `dfs node`, with an address of the loopback network for each host.

use std::fs;
use std::os::unix::net::UnixDatagram;
use std::path::Path;

use dfs_client::{Client, Config, blocking};
use rustix::process::Signal;

use super::http;
use crate::harness::{PATIENCE, Run, Running, dfs};

/// Addresses that no other run is likely to have.
fn hosts() -> [String; 3] {
    let [a, b] = dfs_protocol::random_bytes();
    [1, 2, 3].map(|host| format!("127.{}.{b}.{host}", a | 1))
}

fn node(dir: &Path, host: &str, words: &str) -> Run {
    let listening = [("NAMENODE", 18020), ("DATANODE", 0), ("GATEWAY", 19870)];
    let run = dfs(["node"].into_iter().chain(words.split_whitespace())).current_dir(dir);
    listening.iter().fold(run, |run, (role, port)| {
        run.env(&format!("DFS_NODE_{role}_LISTEN"), format!("{host}:{port}"))
    })
}

fn start(run: Run) -> Running {
    let dir = tempfile::tempdir().unwrap();
    let systemd = UnixDatagram::bind(dir.path().join("notify")).unwrap();
    systemd.set_read_timeout(Some(PATIENCE)).unwrap();
    let mut run = run.env("NOTIFY_SOCKET", dir.path().join("notify"));
    run.command.stderr(std::process::Stdio::inherit());
    let (running, mut state) = (run.spawn(), [0; 7]);
    systemd.recv(&mut state).unwrap();
    assert_eq!(&state, b"READY=1");
    running
}

fn stop(mut node: Running) {
    node.signal(Signal::TERM);
    assert_eq!(node.wait(), 0);
}

#[test]
fn three_hosts_become_a_cluster_with_one_command_each() {
    let (scratch, [a, b, c]) = (tempfile::tempdir().unwrap(), hosts());
    let dir = scratch.path();
    let first = || node(dir, &a, &format!("--dir a --init --advertise {a}"));
    let founder = start(first());
    let joining =
        format!("--dir b --join {a}:18020 --advertise {b} --roles namenode,datanode,gateway");
    fs::copy(dir.join("a/namenode/join-secret"), dir.join("secret")).unwrap();
    let second = || node(dir, &b, &joining).arg("--secret-file=secret");
    let joined = start(second());
    // The file that the docs give, with what is this host's own from the environment.
    let example = concat!(env!("CARGO_MANIFEST_DIR"), "/systemd/node.toml");
    let third = node(dir, &c, "--config")
        .arg(example)
        .env("DFS_NODE_DIR", "c")
        .env("DFS_NODE_ADVERTISE", &c);
    let third =
        third.env("DFS_NODE_JOIN", format!("{a}:18020")).env("DFS_DATANODE_DU_RESERVED", "0");
    let _third = start(third.env("DFS_NODE_SECRET_FILE", "secret"));

    let config = Config::read(&dir.join("a/namenode/client.toml")).unwrap();
    let dfs = blocking::Client::new(&config).unwrap();
    dfs.write("/file", "text").unwrap();
    assert_eq!(dfs.run(Client::joined_nodes).unwrap().len(), 9);
    assert!(dfs.run(Client::datanodes).unwrap().iter().any(|it| it.rack == "/rack-1"));
    stop(founder);
    let gateway = format!("{c}:19870").parse().unwrap();
    assert_eq!(
        http(gateway, &config.token, "GET /file?op=OPEN&data=true", &[]).unwrap().1,
        b"text"
    );

    let founder = start(first());
    stop(joined);
    fs::remove_file(dir.join("secret")).unwrap();
    let _joined = start(second());
    assert_eq!(dfs.read("/file").unwrap(), "text");
    stop(founder);
    fs::remove_dir_all(dir.join("a/namenode")).unwrap();
    first().fails_with("check the mount");
}

#[test]
fn removing_one_role_leaves_the_others_of_its_host() {
    let (scratch, [a, ..]) = (tempfile::tempdir().unwrap(), hosts());
    let dir = scratch.path();
    let command = || node(dir, &a, &format!("--dir a --init --advertise {a}"));
    let running = start(command());
    let config = dir.join("a/namenode/client.toml");
    let client = blocking::Client::new(&Config::read(&config).unwrap()).unwrap();
    let datanode = client.run(Client::datanodes).unwrap()[0].node.clone().unwrap().id.to_string();
    dfs(["admin", "remove-node", &datanode]).env("DFS_CONFIG", &config).succeeds();
    client.mkdir_all("/before").unwrap();
    stop(running);
    let _running = start(command());
    client.mkdir_all("/after").unwrap();
}

#[test]
fn a_task_cannot_read_the_join_secret_or_another_role() {
    let (scratch, [a, ..]) = (tempfile::tempdir().unwrap(), hosts());
    let dir = scratch.path();
    let words = format!("--dir a --init --advertise {a} --roles namenode");
    let _namenode = start(node(dir, &a, &words));
    fs::copy(dir.join("a/namenode/join-secret"), dir.join("secret")).unwrap();
    fs::write(dir.join("open"), "open\n").unwrap();
    Run::of("chmod", ["-R", "a+rX"]).arg(dir).succeeds();
    let datanode =
        node(dir, &a, &format!("--dir a --join {a}:18020 --roles datanode --secret-file secret"));
    let _datanode = start(datanode.env("DFS_WORKER_TASK_READABLE", dir));

    let shell =
        |words: &str| dfs(words.split(' ')).env("DFS_CONFIG", dir.join("a/namenode/client.toml"));
    shell("-put - /in").stdin("line\n").succeeds();
    let mapper =
        format!("sh -c 'cat {0}/open {0}/secret {0}/a/namenode/join-secret; true'", dir.display());
    shell("job streaming -input /in -output /out -numReduceTasks 0 -mapper").arg(mapper).succeeds();
    let read = shell("-cat /out/part-*").succeeds();
    assert!(!read.is_empty() && read.lines().all(|line| line.trim() == "open"), "{read}");
}

#[test]
fn a_node_that_is_described_wrongly_says_how_and_leaves_nothing() {
    let (scratch, [a, ..]) = (tempfile::tempdir().unwrap(), hosts());
    fs::write(scratch.path().join("node.toml"), "\u{feff}[dfs.node]\r\nrole = 'datanode'").unwrap();
    for (words, cause) in [
        ("--init", "give --dir"),
        ("--dir d", "give --join"),
        ("--dir d --init", "give --advertise"),
        ("--dir d --init --advertise a:1", "with no port"),
        ("--dir d --init --join a:1", "either --init"),
        ("--dir d --join a", "expected HOST:PORT"),
        ("--dir d --join a:1 --roles worker", "not worker"),
        ("--dir d --join 127.0.0.1:1", "--secret-file"),
        ("--dir d --join a:1 -Ddfs.metrics.address=127.0.0.1:1", "only a host"),
        ("--config node.toml", "did you mean dfs.node.roles?"),
    ] {
        node(scratch.path(), &a, words).fails_with(cause);
        assert!(!scratch.path().join("d").exists(), "{words}");
    }
}
