//! Nodes that are removed for good.

use std::time::Duration;

use dfs_client::{Client, ErrorKind, NodeId};
use dfs_protocol::wire::jobs::{WorkerInfo, WorkerRequest, worker_request};
use dfs_protocol::wire::{self, BlockRequest, block_request};
use dfs_transport::quic::{Dialer, Service};
use dfs_transport::rpc::Connector;
use dfs_transport::{NamenodeLink, Trust};

use super::restarts::under_load;
use super::{admin, credentials, logged, quick};
use crate::harness::{TestCluster, eventually, eventually_async, noise};

fn id(cluster: &TestCluster, node: &str) -> NodeId {
    credentials(cluster, node).identity().id
}

#[test]
fn removing_a_running_datanode_fails_no_transfer() {
    let cluster = TestCluster::with(quick().datanodes(4).set("dfs.blocksize", "64k"));
    let (dfs, data) = (cluster.blocking_client(), noise(1, 300_000));
    dfs.write("/opened", data.clone()).unwrap();
    let mut opened = dfs.open("/opened").unwrap();
    under_load(&cluster, |_| {
        admin(&cluster, "remove-node datanode-2")
            .env("DFS_TOKEN", cluster.token_for("ann"))
            .fails_with("superuser");
        admin(&cluster, "remove-node datanode-2").succeeds();
    });
    let mut read = Vec::new();
    std::io::Read::read_to_end(&mut opened, &mut read).unwrap();
    assert!(read == data);
    eventually("it exits", || !cluster.node("datanode-2").unwrap().running);
    cluster.dfs(["cluster", "restart", "datanode-2"]).fails_with("it was removed");
    assert_eq!(dfs.run(Client::datanodes).unwrap().len(), 3);
    eventually("its blocks are copied", || dfs.run(Client::trouble).unwrap() == Default::default());
    cluster.dfs(["job", "example", "wordcount", "/opened", "/counts"]).succeeds();
}

#[tokio::test(flavor = "multi_thread")]
async fn open_connections_and_old_tickets_end_with_a_removal() {
    let cluster = TestCluster::with(quick().datanodes(2).set("dfs.replication", "2"));
    let dfs = cluster.client();
    dfs.write("/file", "text").await.unwrap();
    let block =
        dfs.call(wire::Open { path: "/file".into(), offset: 0 }).await.unwrap().blocks.remove(0);
    let other = block.nodes.iter().find(|it| it.id == id(&cluster, "datanode-1").0).unwrap();
    let read = async || {
        let action = Some(block_request::Action::Read(wire::ReadBlock { offset: 0, length: 4 }));
        let mut stream = dfs.dialer().open(other, Service::Blocks).await?;
        stream
            .request::<wire::Nothing>(&BlockRequest { ticket: block.ticket.clone(), action })
            .await
    };
    // The test stands in for the node, and unlike it does not exit when it is told to.
    cluster.kill("datanode-2").unwrap();
    let trust = Trust::node(&credentials(&cluster, "datanode-2"));
    let link = NamenodeLink::new(&cluster.config().namenodes, &trust, Duration::ZERO).unwrap();
    let dialer = Dialer::new(&trust).unwrap();
    let inspect = async || {
        let action = Some(worker_request::Action::Inspect(Default::default()));
        let mut stream = dialer.open(other, Service::Worker).await?;
        stream.request::<WorkerInfo>(&WorkerRequest { action }).await
    };
    link.call(wire::WhoAmI {}).await.unwrap();
    assert!(!inspect().await.is_err_and(|error| error.cause().contains("removed")));
    let mut held = dialer.open(other, Service::Blocks).await.unwrap();
    read().await.unwrap();

    dfs.remove_node(id(&cluster, "datanode-2")).await.unwrap();
    assert_eq!(link.call(wire::WhoAmI {}).await.unwrap_err().kind(), ErrorKind::PermissionDenied);
    for refusal in [held.receiver.end().await.unwrap_err(), inspect().await.unwrap_err()] {
        assert!(refusal.cause().contains("it was removed"), "{refusal}");
    }
    assert_eq!(read().await.unwrap_err().kind(), ErrorKind::Unauthenticated);
    assert_eq!(dfs.read("/file").await.unwrap(), "text");
    logged(&cluster, "namenode-1", "it was removed");
}

#[test]
fn a_dead_datanode_with_a_last_replica_goes_only_if_the_loss_is_accepted() {
    let cluster = TestCluster::with(quick().datanodes(2).set("dfs.replication", "1"));
    let (dfs, second) = (cluster.blocking_client(), id(&cluster, "datanode-2"));
    cluster.kill("datanode-1").unwrap();
    dfs.write("/only-there", "x").unwrap();
    cluster.restart("datanode-1").unwrap();
    cluster.kill("datanode-2").unwrap();
    admin(&cluster, "remove-node datanode-2").fails_with("1 block(s) have no replica on another");
    assert!(!admin(&cluster, "datanodes").succeeds().contains("decommission"));
    admin(&cluster, "remove-node 999").fails_with("no such");

    let said = admin(&cluster, &format!("remove-node {second} --accept-loss")).succeeds();
    assert!(said.contains("leaves 1 block(s)"), "{said}");
    cluster.restart("namenode-1").unwrap();
    assert!(!admin(&cluster, "report").succeeds().contains("datanode-2"));
    eventually("the loss shows", || dfs.run(Client::trouble).unwrap().missing_blocks == 1);
    assert!(cluster.dfs(["admin", "fsck"]).run().stdout.contains("/only-there"));
}

#[tokio::test(flavor = "multi_thread")]
async fn removed_gateways_and_namenodes_are_locked_out() {
    let options = quick().namenodes(3).datanodes(1);
    let cluster = TestCluster::with(options.set("dfs.datanode.http.address", "127.0.0.1:0"));
    let dfs = cluster.client();
    let count =
        async || dfs.joined_nodes().await.unwrap().iter().filter(|it| it.within > 0).count();
    eventually_async("the datanode's gateway is listed", async || count().await == 1).await;
    let own = credentials(&cluster, "namenode-3");
    let connector = Connector::new(&Trust::node(&own)).unwrap();
    let channel = connector.connect(&cluster.config().namenodes[0]).await.unwrap();
    let is_dismissed = async || {
        channel
            .call(Default::default())
            .await
            .is_err_and(|error| error.cause().contains("it was removed"))
    };
    assert!(!is_dismissed().await);

    for node in ["gateway-1", "namenode-3", "datanode-1"] {
        admin(&cluster, &format!("remove-node --accept-loss {}", id(&cluster, node))).succeeds();
        logged(&cluster, node, "it was removed");
        eventually("it exits", || !cluster.node(node).unwrap().running);
    }
    eventually_async("the namenode is locked out", is_dismissed).await;
    let left = admin(&cluster, "nodes").succeeds();
    assert_eq!((left.lines().count(), left.matches("namenode").count()), (3, 2), "{left}");
}
