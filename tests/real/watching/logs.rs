//! What nodes log, and what they do not.

use std::fs;

use serde_json::Value;

use super::{count_words, get, monitor_of, quick};
use crate::harness::{TestCluster, eventually, noise};

#[test]
fn a_healthy_life_logs_nothing() {
    // A busy machine must not make a node look dead.
    let options = quick().set("dfs.namenode.stale.datanode.interval", "2m");
    let options = options.set("dfs.scheduler.worker.timeout", "2m");
    let cluster = TestCluster::with(options.set("dfs.namenode.dead.datanode.interval", "5m"));
    let dfs = cluster.blocking_client();
    dfs.write("/file", noise(1, 300_000)).unwrap();
    cluster.dfs(["-appendToFile", "-", "/file"]).stdin("more").succeeds();
    cluster.dfs(["-setrep", "-w", "2", "/file"]).succeeds();
    cluster.dfs(["-cat", "/missing"]).fails_with("No such file");
    count_words(&cluster);
    cluster.dfs(["-rm", "-r", "/secret-counts"]).succeeds();
    get(&monitor_of(&cluster, "namenode-1"), "/metrics", "");
    cluster.dfs(["doctor"]).run();
    cluster.stop().unwrap();
    cluster.start_again();
    assert_eq!(cluster.blocking_client().read("/file").unwrap().len(), 300_004);
    cluster.stop().unwrap();
    for node in cluster.status().unwrap().nodes {
        let log = fs::read_to_string(node.log).unwrap();
        // These are the fault of the host, its load or another test's node, and rightly said.
        let outside = ["cannot be fully confined", "keeps stalling", "another cluster"];
        let lines: Vec<_> =
            log.lines().filter(|line| !outside.iter().any(|it| line.contains(it))).collect();
        assert_eq!(lines, [""; 0], "{}", node.name);
    }
}

#[test]
fn a_lasting_trouble_is_logged_as_it_starts_and_ends() {
    let options = quick().datanodes(1).set("dfs.log.format", "json");
    let cluster = TestCluster::with(options.set("dfs.client.retry.window", "100ms"));
    let logged = |node: &str, message: &str| -> Vec<Value> {
        let log = fs::read_to_string(cluster.node(node).unwrap().log).unwrap();
        let lines = log.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        let lines = lines.map(|line| serde_json::from_str::<Value>(line).unwrap());
        lines.filter(|line| line["message"] == message).collect()
    };
    let troubles = [
        ("datanode-1", "no namenode takes its heartbeats", "a namenode takes its heartbeats"),
        ("datanode-1", "cannot stand for coordinator", "jobs have a coordinator again"),
        ("gateway-1", "no namenode answers", "a namenode answers"),
    ];
    cluster.kill("namenode-1").unwrap();
    eventually("heartbeats fail", || !logged(troubles[0].0, troubles[0].1).is_empty());
    cluster.restart("namenode-1").unwrap();
    // The first takes so long to begin that the others have been through many tries.
    for (node, began, ended) in troubles {
        if logged(node, began).is_empty() {
            continue;
        }
        eventually(ended, || logged(node, ended).iter().any(|line| line["seconds"].is_u64()));
        let lines = logged(node, began);
        assert!(lines.len() <= 4 * logged(node, ended).len(), "{lines:?}");
        assert!(lines[0]["level"] == "WARN" && lines[0]["error"].is_string());
    }
}
