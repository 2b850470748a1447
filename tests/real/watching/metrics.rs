//! Scrapes and probes of real nodes.

use std::collections::BTreeSet;
use std::net::TcpStream;
use std::path::Path;

use dfs_client::Client;
use serde_json::Value;

use super::{count_words, get, monitor_of, quick};
use crate::harness::{Run, TestCluster, dfs, eventually, noise, skipped};

/// The metrics of several nodes.
struct Scrapes(Vec<String>);

impl Scrapes {
    fn of(addresses: &[String]) -> Self {
        Self(addresses.iter().map(|address| get(address, "/metrics", "").1).collect())
    }

    /// The sum of a metric's series, or of the one with these labels.
    fn sum(&self, series: &str) -> f64 {
        let rests =
            self.0.iter().flat_map(|it| it.lines()).filter_map(|it| it.strip_prefix(series));
        let values = rests.filter(|rest| rest.starts_with([' ', '{']));
        values.map(|rest| rest.rsplit_once(' ').unwrap().1.parse::<f64>().unwrap()).sum()
    }

    fn names(&self) -> BTreeSet<String> {
        let types =
            self.0.iter().flat_map(|it| it.lines()).filter_map(|it| it.strip_prefix("# TYPE "));
        types.map(|rest| rest.split_once(' ').unwrap().0.into()).collect()
    }
}

fn monitors(cluster: &TestCluster) -> Vec<String> {
    cluster.status().unwrap().nodes.iter().map(|node| monitor_of(cluster, &node.name)).collect()
}

#[track_caller]
fn until(addresses: &[String], expected: &[(&str, u32)]) {
    for (series, value) in expected {
        let is_there = || Scrapes::of(addresses).sum(series) == f64::from(*value);
        eventually(&format!("{series} is {value}"), is_there);
    }
}

fn names_in(file: &str) -> BTreeSet<String> {
    let text = std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(file)).unwrap();
    let names = regex_lite::Regex::new(r"(?:^|[^=,\w])((?:dfs|process)_[a-z_]+)").unwrap();
    names.captures_iter(&text).map(|it| it[1].trim_end_matches("_bucket").into()).collect()
}

#[test]
fn scrapes_are_well_formed_name_nobody_and_match_the_manual_and_the_rules() {
    let cluster = TestCluster::with(quick());
    let (all, gateway) = (monitors(&cluster), cluster.node("gateway").unwrap().address.to_string());
    count_words(&cluster);
    let token = format!("Authorization: Bearer {}\r\n", cluster.token_for("secret-user"));
    assert_eq!(get(&gateway, "/webhdfs/v1/secret-none?op=GETFILESTATUS", &token).0, 404);
    assert_eq!(get(&gateway, "/webhdfs/v1/?op=secret", &token).0, 400);
    until(
        &all,
        &[
            (r#"dfs_gateway_requests_total{operation="GETFILESTATUS",code="404"}"#, 1),
            (r#"dfs_gateway_requests_total{operation="other",code="400"}"#, 1),
            (r#"dfs_namenode_requests_total{operation="CreateToken",outcome="ok"}"#, 1),
            (r#"dfs_jobs_ended_total{state="succeeded"}"#, 1),
            ("dfs_coordinator", 1),
            ("dfs_used_slots", 0),
            ("dfs_raft_leader", 1),
            ("dfs_gateways", 1),
        ],
    );
    let scrapes = Scrapes::of(&all);
    for series in [
        r#"dfs_namenode_requests_total{operation="Stat",outcome="not_found"}"#,
        r#"dfs_worker_attempts_total{outcome="succeeded"}"#,
        "dfs_namenode_log_sync_seconds_count",
        "dfs_quic_sent_packets_total",
        "dfs_capacity_bytes",
        "dfs_certificate_expiry_timestamp_seconds",
        "process_resident_memory_bytes",
    ] {
        assert!(scrapes.sum(series) > 0., "{series}");
    }
    assert!(!scrapes.0.concat().contains("secret"));
    assert_eq!(scrapes.names(), names_in("docs/monitoring.md"));
    assert_eq!(names_in("monitoring/alerts.yml").difference(&scrapes.names()).next(), None);

    let targets: Value = serde_json::from_str(&get(&all[0], "/targets", "").1).unwrap();
    assert_eq!(targets[0]["targets"], Value::from_iter(BTreeSet::from_iter(all)));
    assert_eq!(get(&gateway, "/metrics", "").0, 401);
    assert_eq!(get(&gateway, "/metrics", "Authorization: Bearer wrong\r\n").0, 401);
    assert!(get(&gateway, "/metrics", &token).1.contains("dfs_gateway_connections"));

    if std::process::Command::new("promtool").arg("--version").output().is_err() {
        assert!(std::env::var_os("REQUIRE_PROMTOOL").is_none(), "promtool is missing");
        return skipped("promtool's check of scrapes", "it is not installed");
    }
    for scrape in scrapes.0 {
        Run::of("promtool", ["check", "metrics"]).stdin(scrape).succeeds();
    }
}

#[test]
fn metrics_follow_bytes_damage_and_a_lost_datanode() {
    const BYTES: u32 = 5 << 16;
    let options = quick().datanodes(2).set("dfs.replication", "2");
    let options = options.set("dfs.namenode.delete.grace", "100ms");
    let options = options.set("dfs.namenode.stale.datanode.interval", "2s");
    let cluster = TestCluster::with(options.set("dfs.namenode.dead.datanode.interval", "3s"));
    let (all, client) = (monitors(&cluster), cluster.blocking_client());
    client.write("/file", noise(1, BYTES as usize)).unwrap();
    cluster.dfs(["-cat", "/file"]).succeeds();
    cluster.dfs(["-Ddfs.client.read.shortcircuit=false", "-cat", "/file"]).succeeds();
    until(&all, &[("dfs_files", 1), ("dfs_blocks", 5), ("dfs_file_bytes", BYTES)]);
    // A slow machine makes a client repeat some reads and writes.
    for (series, least) in [
        ("dfs_datanode_written_bytes_total", 2 * BYTES),
        (r#"dfs_datanode_read_bytes_total{by="network"}"#, BYTES),
        (r#"dfs_datanode_read_bytes_total{by="short_circuit"}"#, BYTES),
    ] {
        eventually(series, || Scrapes::of(&all).sum(series) >= least.into());
    }
    eventually("heartbeats bring the same counts", || {
        let nodes = client.run(Client::datanodes).unwrap().into_iter().filter_map(|it| it.usage);
        let counted = |name| {
            let scrapes = Scrapes::of(&all);
            scrapes.sum(name) - scrapes.sum(&format!("{name}{{by=\"repair\"}}"))
        };
        let (read, written) =
            nodes.fold((0, 0), |sum, it| (sum.0 + it.bytes_read, sum.1 + it.bytes_written));
        counted("dfs_datanode_read_bytes_total") == read as f64
            && counted("dfs_datanode_written_bytes_total") == written as f64
    });

    cluster.corrupt("/file").unwrap();
    cluster.dfs(["admin", "scrub", "/file"]).succeeds();
    let damaged = r#"dfs_datanode_orders_total{order="verify",outcome="damaged"}"#;
    eventually("the damage is counted", || Scrapes::of(&all).sum(damaged) > 0.);
    let namenode = &all[..1];
    until(namenode, &[("dfs_corrupt_replicas", 0), ("dfs_under_replicated_blocks", 0)]);

    cluster.kill("datanode-1").unwrap();
    until(namenode, &[(r#"dfs_datanodes{state="dead"}"#, 1)]);
    // The damaged block is missing, if its repair had not ended.
    eventually("every block is at risk", || {
        let scrapes = Scrapes::of(namenode);
        scrapes.sum("dfs_under_replicated_blocks") + scrapes.sum("dfs_missing_blocks") == 5.
    });
    cluster.kill("datanode-2").unwrap();
    until(namenode, &[("dfs_missing_blocks", 5), ("dfs_capacity_bytes", 0)]);
    client.remove_file("/file").unwrap();
    until(namenode, &[("dfs_files", 0), ("dfs_blocks", 0), ("dfs_missing_blocks", 0)]);
}

#[test]
fn every_role_is_alive_but_not_ready_without_a_majority_of_namenodes() {
    let cluster = TestCluster::with(quick().namenodes(3).datanodes(1));
    let gateway = cluster.node("gateway").unwrap().address.to_string();
    let ports = ["namenode-1", "datanode-1", "gateway-1"].map(|node| monitor_of(&cluster, node));
    let until_status = |status| {
        for port in ports.iter().chain([&gateway]) {
            eventually(&format!("{port} says {status}"), || get(port, "/readyz", "").0 == status);
            assert_eq!(get(port, "/healthz", ""), (200, "ok\n".into()));
        }
    };
    until_status(200);
    let idle: Vec<_> = (0..100).map(|_| TcpStream::connect(&ports[0]).unwrap()).collect();
    ["namenode-2", "namenode-3"].into_iter().for_each(|node| cluster.kill(node).unwrap());
    until_status(503);
    assert!(get(&ports[1], "/readyz", "").1.starts_with("datanode: no namenode has answered"));
    until(&ports[..1], &[("dfs_raft_leader", 0), ("dfs_raft_voters", 3)]);
    drop(idle);
    cluster.start_again();
    until_status(200);
    until(&monitors(&cluster), &[("dfs_raft_leader", 1)]);
}

#[test]
fn a_port_that_was_asked_for_must_be_had_and_metrics_can_be_off() {
    let (dir, taken) =
        (tempfile::tempdir().unwrap(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let node = dir.path().join("namenode");
    dfs(["init", "--dir"]).arg(&node).succeeds();
    let namenode = |address: &str| {
        let setting = format!("-Ddfs.metrics.address={address}");
        dfs([&setting, "namenode", "--listen", "127.0.0.1:0", "--dir"]).arg(&node)
    };
    namenode(&taken.local_addr().unwrap().to_string()).fails_with("dfs.metrics.address");
    let roles = ["-Ddfs.metrics.address=127.0.0.1:1", "node", "--init", "--dir"];
    dfs(roles).arg(dir.path()).fails_with("only a host");
    namenode("everywhere").fails_with("expected off");
    let cluster = TestCluster::with(quick().datanodes(1).set("dfs.metrics.address", "off"));
    assert!(cluster.status().unwrap().nodes.iter().all(|node| node.metrics.is_none()));
}
