//! Callers of another release, or of another cluster.

use std::time::Duration;

use dfs_client::{Client, ErrorKind};
use dfs_protocol::{Fingerprint, Version, wire};
use dfs_transport::quic::{Dialer, Service};
use dfs_transport::{NamenodeLink, Trust};
use serde_json::Value;

use super::logged;
use crate::harness::{Options, TestCluster, eventually, eventually_async, shared};

async fn ask_namenode(cluster: &TestCluster, trust: &Trust) -> dfs_protocol::Result<()> {
    let link = NamenodeLink::new(&cluster.config().namenodes, trust, Duration::ZERO)?;
    link.call(wire::ListNamenodes {}).await.map(drop)
}

async fn ask_datanode(dfs: &Client, trust: &Trust) -> dfs_protocol::Result<wire::Nothing> {
    let nodes = dfs.datanodes().await?;
    let node = nodes.into_iter().find(|it| it.name == "datanode-1").unwrap().node.unwrap();
    let dialer = Dialer::new(trust)?;
    dialer.open(&node, Service::Blocks).await?.request(&wire::BlockRequest::default()).await
}

#[tokio::test(flavor = "multi_thread")]
async fn another_series_is_refused_with_both_versions_on_both_sides() {
    let (cluster, own) = (shared(), Version::own().to_string());
    let of = |version: &str| {
        Trust::client(cluster.config().fingerprint).with_version(version.parse().unwrap())
    };
    let later_patch = format!("{}.99", own.rsplit_once('.').unwrap().0);
    ask_namenode(cluster, &of(&later_patch)).await.unwrap();

    let both = format!("runs dfs {own} and its caller dfs 99.0.0");
    for _ in 0..3 {
        let refusal = ask_namenode(cluster, &of("99.0.0")).await.unwrap_err();
        assert!(
            refusal.kind() == ErrorKind::Unsupported && refusal.cause().contains(&both),
            "{refusal}"
        );
        // A caller that stalls until the datanode has forgotten the connection is only reset.
        eventually_async("the datanode gives its reason", async || {
            let refusal = ask_datanode(&cluster.client(), &of("99.0.0")).await.unwrap_err();
            refusal.cause().contains(&both)
        })
        .await;
    }
    for node in ["namenode-1", "datanode-1"] {
        assert!(logged(cluster, node, &both) < 3);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_caller_of_another_cluster_is_refused_with_the_reason_on_both_sides() {
    let (cluster, foreign) = (shared(), Trust::client(Fingerprint::of(b"another")));
    let refusal = ask_namenode(cluster, &foreign).await.unwrap_err();
    assert!(refusal.cause().contains("another cluster"), "{refusal}");
    ask_datanode(&cluster.client(), &foreign).await.unwrap_err();
    for node in ["namenode-1", "datanode-1"] {
        logged(cluster, node, "it belongs to another cluster");
    }
}

#[test]
fn the_report_has_the_version_of_each_node() {
    let cluster = TestCluster::with(Options::default().namenodes(3).datanodes(1));
    eventually("the leader has heard them all", || {
        let report = cluster.dfs(["admin", "report", "--json"]).succeeds();
        let report: Value = serde_json::from_str(&report).unwrap();
        let nodes = ["namenodes", "datanodes"].map(|role| report[role].as_array().unwrap().clone());
        nodes.concat().iter().filter(|node| node["version"] == Version::own().to_string()).count()
            == 4
    });
}
