//! `dfs doctor`, on real faults.

use std::cell::Cell;
use std::fs;
use std::path::Path;

use dfs_campaign::stage::{DATANODES, Loss, NAMENODES, Stage, until_whole};
use dfs_client::blocking;
use rustix::process::{Pid, Resource, Rlimit};
use serde_json::Value;

use super::quick;
use crate::harness::{self, BINARY, PATIENCE, Run, TestCluster, dfs, eventually};

struct Diagnosis(Value);

impl Diagnosis {
    fn of(doctor: Run) -> Self {
        let outcome = doctor.arg("--json").run();
        let report: Value =
            serde_json::from_str(&outcome.stdout).unwrap_or_else(|_| panic!("{outcome:?}"));
        assert_eq!(outcome.status, i32::from(report["status"] == "error"), "{report}");
        Self(report)
    }

    /// `NODE: DETAIL` for each place that has a problem.
    fn places(&self, id: &str) -> Vec<String> {
        let findings = self.0["findings"].as_array().unwrap().iter().filter(|it| it["id"] == id);
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let places = findings.flat_map(|it| it["where"].as_array().unwrap());
        places.map(|it| format!("{}: {}", text(&it["node"]), text(&it["detail"]))).collect()
    }

    /// Whether just one place has a problem, and it is described with all of `words`.
    fn blames(&self, id: &str, words: &[&str]) -> bool {
        matches!(&self.places(id)[..], [only] if words.iter().all(|word| only.contains(word)))
    }

    fn examined(&self, check: &str) -> u64 {
        self.0["checks"][check]["examined"].as_u64().unwrap()
    }
}

/// On a busy machine a node may miss a round, and is then rightly called silent.
fn until_diagnosed(what: &str, doctor: impl Fn() -> Run, holds: impl Fn(&Diagnosis) -> bool) {
    eventually(what, || {
        let diagnosis = Diagnosis::of(doctor());
        holds(&diagnosis) || {
            eprintln!("not yet {what}: {}", diagnosis.0);
            false
        }
    });
}

#[test]
fn without_a_cluster_it_checks_this_host_and_says_what_is_lacking() {
    let home = tempfile::tempdir().unwrap();
    let doctor = || dfs(["doctor"]).env("HOME", home.path()).env("DFS_CONFIG", "");
    let alone = Diagnosis::of(doctor());
    assert!(alone.blames("no_cluster", &["client.toml"]));
    assert_eq!(
        ["buffers", "files", "disks", "sandbox", "udp"].map(|it| alone.examined(it)),
        [1, 1, 1, 1, 0]
    );
    let text = doctor().arg("--strict").run();
    assert!(text.status == 1 && text.stdout.contains("Fix: Run `dfs cluster start`"), "{text:?}");

    let limited = Run::of("sh", ["-c", "ulimit -n 512; exec \"$0\" doctor \"$@\"", BINARY]);
    assert!(Diagnosis::of(limited).blames("file_limit_low", &["this host", "of 512"]));

    let config = home.path().join("client.toml");
    fs::write(&config, "namenodes = 3").unwrap();
    let misconfigured = Diagnosis::of(doctor().env("DFS_CONFIG", &config));
    assert!(misconfigured.blames("bad_config", &["client.toml", "line 1"]));
}

#[test]
fn it_finds_each_sick_node_and_then_a_cluster_that_is_down() {
    let cluster = TestCluster::with(quick());
    let doctor = || cluster.dfs(["doctor"]);
    until_diagnosed("all is well", doctor, |it| {
        // Three datanodes, the gateway and this host probe each datanode but themselves.
        it.0["status"] != "error"
            && ["nodes", "udp", "sandbox"].map(|c| it.examined(c)) == [5, 12, 3]
    });
    let as_user = Diagnosis::of(doctor().env("DFS_TOKEN", cluster.token_for("ann")));
    assert!(as_user.blames("not_superuser", &[]));
    assert_eq!([as_user.examined("nodes"), as_user.examined("udp")], [0, 3]);
    assert!(Diagnosis::of(doctor().env("DFS_TOKEN", "wrong")).blames("bad_token", &[]));

    let shift = cluster.dir().join("shift");
    fs::write(&shift, "-600").unwrap();
    let restart = cluster.restart_preloading("datanode-1", "clock", include_str!("../clock.c"));
    restart.env("CLOCK_SHIFT", shift).succeeds();
    let second = cluster.node("datanode-2").unwrap();
    let limit = Rlimit { current: Some(500), maximum: Some(500) };
    let pid = Pid::from_raw(second.pid.unwrap() as i32);
    rustix::process::prlimit(pid, Resource::Nofile, limit).unwrap();
    fs::rename(second.dir.join("blocks"), second.dir.join("unmounted")).unwrap();
    cluster.pause("datanode-3").unwrap();
    until_diagnosed("each fault is found", doctor, |it| {
        it.blames("clock_wrong", &["datanode-1", "s behind"])
            && it.places("file_limit_low").iter().any(|place| place.contains("of 500"))
            && it.blames("disk_failed", &["datanode-2", "blocks"])
            && it.blames("not_ready", &["datanode-2"])
            && it.blames("silent_node", &["datanode-3"])
            && it.places("udp_blocked").is_empty()
    });

    cluster.pause("namenode-1").unwrap();
    let frozen = Diagnosis::of(doctor());
    assert!(
        frozen.blames("cluster_down", &["no answer over TCP"]) && frozen.examined("files") == 1
    );
}

#[test]
fn it_finds_a_gateway_that_has_died() {
    let cluster = TestCluster::with(quick().datanodes(1));
    let doctor = || cluster.dfs(["doctor"]);
    let address = cluster.node("gateway-1").unwrap().address.to_string();
    assert!(Diagnosis::of(doctor()).places("gateway_down").is_empty());
    cluster.kill("gateway-1").unwrap();
    until_diagnosed("the gateway is named", doctor, |it| it.blames("gateway_down", &[&address]));
}

#[test]
fn it_finds_blocked_and_narrow_paths_between_nodes() {
    if let Err(cause) = Stage::isolated(Path::new(BINARY), spoil_the_network) {
        harness::skipped("the doctor's test of a network", &cause.to_string());
    }
}

fn spoil_the_network(mut stage: Stage) {
    let (config, path) = (stage.start().unwrap(), stage.root.join("client.toml"));
    config.write(&path).unwrap();
    let client = blocking::Client::new(&config).unwrap();
    client.run(|dfs| until_whole(dfs, PATIENCE)).unwrap();
    let [first, second, third, _] = std::array::from_fn(|index| DATANODES.start + index);
    // The router's end of the link now drops what the host still takes to fit.
    let narrow = format!("PATH=$PATH:/usr/sbin:/sbin ip link set dev host{third} mtu 1500");
    Run::of("sh", ["-c", &narrow]).succeeds();

    let address = |node: usize| stage.nodes[node].address.to_string();
    let follower = Cell::new(0);
    let doctor = || {
        // The lead may move on a busy machine, and the first datanode must reach whoever has it.
        let leader = client.run(|dfs| stage.leader(dfs));
        follower.set(NAMENODES.rev().find(|node| Some(*node) != leader).unwrap());
        let losses = Loss::one_way(&[first], &[second, follower.get()], 100);
        stage.network.as_ref().unwrap().lose(&losses).unwrap();
        dfs(["doctor"]).env("DFS_CONFIG", &path)
    };
    until_diagnosed("each path is found", doctor, |it| {
        let (blocked, narrow) = (it.places("udp_blocked"), it.places("mtu_mismatch"));
        let is_cut = |it: &String| it.contains(&address(first)) && it.contains(&address(second));
        it.examined("nodes") == 7
            && it.blames("tcp_blocked", &[&address(first), &address(follower.get())])
            && (blocked.len() == 2 && blocked.iter().all(is_cut))
            && (!narrow.is_empty() && narrow.iter().all(|it| it.contains(&address(third))))
    });
}
