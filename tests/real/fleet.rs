//! Datanodes that are in racks, leave, are copied or move, and clocks that jump.

use std::collections::BTreeSet;
use std::fs;
use std::io::Write;
use std::net::UdpSocket;

use dfs_client::{Client, NodeStatus};
use tokio::net::TcpSocket;

use crate::harness::{Options, Run, TestCluster, dfs, eventually, noise};

fn quick() -> Options {
    Options::default().set("dfs.heartbeat.interval", "100ms").set("dfs.blocksize", "64k")
}

fn datanode(cluster: &TestCluster, name: &str) -> NodeStatus {
    let all = cluster.blocking_client().run(Client::datanodes).unwrap();
    all.into_iter().find(|node| node.name == name).unwrap()
}

fn admin(cluster: &TestCluster, words: &str) -> Run {
    cluster.dfs(["admin"].into_iter().chain(words.split(' ')))
}

#[test]
fn a_rack_can_be_lost_and_nodes_can_be_taken_out_of_service() {
    let cluster = TestCluster::with(quick().datanodes(4).racks(2).set("dfs.replication", "2"));
    let (dfs, data) = (cluster.blocking_client(), noise(1, 1 << 20));
    dfs.write("/twice", data.clone()).unwrap();
    cluster.dfs(["-Ddfs.replication=1", "-put", "-", "/once"]).stdin(data.clone()).succeeds();
    let blocks = admin(&cluster, "fsck /twice -racks").succeeds();
    let in_both = |line: &&str| line.contains("/rack-1/") && line.contains("/rack-2/");
    assert_eq!(blocks.lines().filter(in_both).count(), 16, "{blocks}");

    admin(&cluster, "maintenance datanode-9").fails_with("no such datanode");
    admin(&cluster, "maintenance /rack-1 /rack-2").fails_with("no live datanode would stay");
    admin(&cluster, "decommission datanode-1")
        .env("DFS_TOKEN", cluster.token_for("ann"))
        .fails_with("superuser");
    admin(&cluster, "maintenance /rack-2 --for 1h").succeeds();
    for node in ["datanode-2", "datanode-4"] {
        cluster.kill(node).unwrap();
    }
    assert!(dfs.read("/twice").unwrap() == data && dfs.read("/once").unwrap() == data);
    cluster.start_again();
    admin(&cluster, "recommission /rack-2").succeeds();

    admin(&cluster, "decommission datanode-2 datanode-3").succeeds();
    dfs.write("/later", data.clone()).unwrap();
    assert_eq!(
        admin(&cluster, "report")
            .succeeds()
            .matches("Decommission Status : Decommissioned")
            .count(),
        2
    );
    for node in ["datanode-2", "datanode-3"] {
        cluster.kill(node).unwrap();
    }
    assert!(["/twice", "/once", "/later"].iter().all(|path| dfs.read(path).unwrap() == data));
    eventually("nothing is at risk", || {
        admin(&cluster, "fsck").succeeds().contains("Files at risk:\t0")
    });
}

#[test]
fn a_copy_of_a_running_datanode_is_refused_and_displaces_nothing() {
    let cluster = TestCluster::with(quick().datanodes(1).set("dfs.replication", "1"));
    let (client, copy) = (cluster.blocking_client(), cluster.dir().join("copy"));
    client.write("/before", "x").unwrap();
    cluster.pause("datanode-1").unwrap();
    Run::of("cp", ["-a"]).arg(cluster.dir().join("datanode-1")).arg(&copy).succeeds();
    cluster.resume("datanode-1").unwrap();
    client.write("/after", "y").unwrap();
    let (original, namenode) =
        (datanode(&cluster, "datanode-1"), cluster.node("namenode-1").unwrap());
    let start = dfs([
        "datanode",
        "--listen",
        "127.0.0.1:0",
        "--join",
        &namenode.address.to_string(),
        "--dir",
    ]);
    start.arg(&copy).fails_with("copy");

    // From another host, only the namenode can tell.
    let own = dfs_transport::Credentials::load(&copy).unwrap().unwrap();
    let link = dfs_transport::NamenodeLink::new(
        &[namenode.address.to_string()],
        &dfs_transport::Trust::node(&own),
        crate::harness::PATIENCE,
    );
    let (link, runtime) = (link.unwrap(), tokio::runtime::Runtime::new().unwrap());
    cluster.start(&Options::default().set("dfs.namenode.stale.datanode.interval", "10m")).unwrap();
    let elsewhere =
        dfs_protocol::wire::Register { address: "127.0.0.1:9".into(), ..Default::default() };
    eventually("the namenode is sure", || {
        runtime.block_on(link.call(elsewhere.clone())).unwrap_err().cause().contains("is a copy")
    });
    assert_eq!(datanode(&cluster, "datanode-1").node, original.node);
    assert_eq!(client.read("/after").unwrap(), "y");
}

#[test]
fn every_node_returns_at_a_new_address_with_datanodes_first() {
    let cluster = TestCluster::with(quick().set("dfs.replication", "1"));
    let data = noise(2, 1 << 20);
    cluster.blocking_client().write("/file", data.clone()).unwrap();
    let before = cluster.status().unwrap().nodes;
    cluster.kill_all().unwrap();

    // A socket that does not listen keeps the port from other tests, and lets the namenode bind it.
    let reserved = TcpSocket::new_v4().unwrap();
    reserved.set_reuseaddr(true).unwrap();
    reserved.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let place = reserved.local_addr().unwrap().to_string();
    // The datanodes are started by hand, in reverse, before the namenode that they wait for.
    let _squatters: Vec<_> = before.iter().map(|node| UdpSocket::bind(node.address)).collect();
    let node = |words: &[&str], name| {
        dfs(words)
            .arg("-Ddfs.heartbeat.interval=100ms")
            .arg("--dir")
            .arg(cluster.dir().join(name))
            .spawn()
    };
    let mut datanodes = ["datanode-3", "datanode-2", "datanode-1"]
        .map(|name| node(&["datanode", "--listen", "127.0.0.1:0", "--join", &place], name));
    let _namenode = node(&["namenode", "--listen", &place], "namenode-1");
    let addresses: BTreeSet<_> = datanodes.iter_mut().map(|node| node.next_line()).collect();
    assert_eq!(addresses.len(), 3);
    let config = dfs_client::Config { namenodes: vec![place], ..cluster.config() };
    let client = dfs_client::blocking::Client::new(&config).unwrap();
    assert!(client.read("/file").unwrap() == data);
    assert_eq!(client.run(Client::datanodes).unwrap().len(), 3);
}

#[test]
fn clocks_that_jump_either_way_cost_nothing() {
    const YEAR: i64 = 365 * 24 * 3600;
    let options = quick().datanodes(1).set("dfs.replication", "1");
    let cluster = TestCluster::with(options.set("dfs.namenode.delete.grace", "1s"));
    let shift_file = |node: &str| cluster.dir().join(format!("{node}.shift"));
    for node in ["namenode-1", "datanode-1"] {
        let restart = cluster.restart_preloading(node, "clock", include_str!("clock.c"));
        restart.env("CLOCK_SHIFT", shift_file(node)).succeeds();
    }
    let (dfs, data) = (cluster.blocking_client(), noise(3, 100_000));
    let mut log = dfs.create("/log").unwrap();
    let jumps =
        [("datanode-1", YEAR), ("namenode-1", -YEAR), ("namenode-1", 9 * YEAR), ("namenode-1", 0)];
    for (node, seconds) in jumps {
        dfs.write("/doomed", "x").unwrap();
        cluster.dfs(["-rm", "-f", "/doomed", "/file"]).succeeds();
        fs::write(shift_file(node), seconds.to_string()).unwrap();
        // A datanode learns of a jump from its next heartbeat, and until then may refuse tickets.
        eventually("a write succeeds", || dfs.write("/file", data.clone()).is_ok());
        log.write_all(&data).unwrap();
        log.sync().unwrap();
        assert!(dfs.read("/file").unwrap() == data);
        let is_shifted =
            |ms: i64| (ms / 1000 - seconds - jiff::Timestamp::now().as_second()).abs() < 3600;
        assert!(node == "datanode-1" || is_shifted(dfs.stat("/file").unwrap().modified_ms));
    }
    log.close().unwrap();
    assert!(dfs.read("/log").unwrap() == data.repeat(jumps.len()));
    let blocks = (4 * data.len()).div_ceil(64 << 10) + 2;
    eventually("what was deleted in the future is freed", || {
        datanode(&cluster, "datanode-1").replicas == blocks as u64
    });
}
