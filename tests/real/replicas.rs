//! Blocks on datanodes that die, stall, restart and rot.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use dfs_client::{BlockLocation, Client, ErrorKind};
use dfs_protocol::wire::block_request::Action;
use dfs_protocol::wire::{self, BlockRequest, Nothing};
use dfs_transport::quic::Service;
use tokio::io::AsyncWriteExt;

use crate::client::{assert_holds, over_quic};
use crate::harness::{self, Options, TestCluster, eventually_async, noise};

fn quick_to_delete(datanodes: u32) -> TestCluster {
    let options = Options::default().datanodes(datanodes);
    TestCluster::with(
        options.set("dfs.namenode.delete.grace", "0").set("dfs.heartbeat.interval", "100ms"),
    )
}

/// Every replica on disk, with the name of its node.
fn replicas(cluster: &TestCluster) -> Vec<(String, PathBuf)> {
    let inside =
        |dir: PathBuf| dir.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let is_replica = |path: &PathBuf| {
        path.file_name().unwrap().to_str().unwrap().parse::<wire::BlockId>().is_ok()
    };
    let mut all = Vec::new();
    for node in cluster.status().unwrap().nodes {
        all.extend(
            inside(node.dir.join("blocks"))
                .flat_map(inside)
                .filter(is_replica)
                .map(|path| (node.name.clone(), path)),
        );
    }
    all
}

async fn first_block(dfs: &Client, path: &str) -> BlockLocation {
    dfs.open(path).await.unwrap().block_locations(..).await.unwrap().remove(0)
}

fn damage(replica: &PathBuf) {
    File::options().write(true).open(replica).unwrap().write_all_at(b"rot", 70_000).unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_write_survives_the_loss_of_any_node_in_its_chain() {
    let cluster = TestCluster::start();
    let (dfs, data) = (cluster.client(), noise(1, 3 << 20));
    // With several chains, the node that dies is first in some, and in the middle or last in others.
    let mut writers = Vec::new();
    for index in 0..12 {
        let mut writer = dfs.create(format!("/{index}")).await.unwrap();
        writer.write_all(&data[..1_000_000]).await.unwrap();
        if index % 2 == 0 {
            writer.sync().await.unwrap();
        }
        writers.push(writer);
    }
    cluster.kill("datanode-2").unwrap();
    let finish = writers.into_iter().map(async |mut writer| {
        writer.write_all(&data[1_000_000..]).await.unwrap();
        writer.close().await.unwrap();
    });
    futures_util::future::join_all(finish).await;
    for index in 0..12 {
        assert_holds(&dfs, &format!("/{index}"), &data).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_writer_goes_on_across_restarts_of_its_only_datanode_and_the_namenode() {
    let cluster = TestCluster::with(Options::default().datanodes(1));
    let dfs = cluster.client();
    let mut log = dfs.create_log("/log").await.unwrap();
    for node in ["datanode-1", "namenode-1"] {
        log.write_all(b"synced ").await.unwrap();
        log.sync().await.unwrap();
        cluster.kill(node).unwrap();
        cluster.start_again();
    }
    log.write_all(b"closed").await.unwrap();
    log.close().await.unwrap();
    assert_holds(&dfs, "/log", b"synced synced closed").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_rolling_restart_costs_an_open_log_no_replica() {
    let cluster = TestCluster::start();
    let dfs = cluster.client();
    let mut log = dfs.create_log("/log").await.unwrap();
    log.write_all(b"begun").await.unwrap();
    log.sync().await.unwrap();
    for node in ["datanode-1", "datanode-2", "datanode-3"] {
        cluster.kill(node).unwrap();
        cluster.start_again();
        log.write_all(b" more").await.unwrap();
        log.sync().await.unwrap();
        assert_eq!(first_block(&dfs, "/log").await.nodes.len(), 3, "after {node}");
    }
    assert_holds(&dfs, "/log", b"begun more more more").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_read_goes_round_stalled_nodes() {
    let cluster = TestCluster::start();
    let data = noise(2, 2 << 20);
    cluster.client().create("/f").block_size(256 << 10).write(data.clone()).await.unwrap();
    cluster.pause("datanode-1").unwrap();
    cluster.pause("datanode-2").unwrap();
    assert_holds(&cluster.client(), "/f", &data).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn damaged_replicas_are_passed_over_and_replaced() {
    let cluster = quick_to_delete(3);
    let (dfs, data) = (cluster.client(), noise(3, 300_000));
    dfs.write("/f", data.clone()).await.unwrap();
    let all = replicas(&cluster);
    all[..2].iter().for_each(|(_, replica)| damage(replica));
    // With the good node away, a reader meets both damaged replicas, and reports them.
    cluster.kill(&all[2].0).unwrap();
    assert!(dfs.read("/f").await.is_err());
    cluster.start_again();
    assert_holds(&dfs, "/f", &data).await;
    let is_good =
        |(_, replica): &&(String, PathBuf)| std::fs::read(replica).is_ok_and(|found| found == data);
    eventually_async("all are mended", async || {
        replicas(&cluster).iter().filter(is_good).count() == 3
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_only_replica_is_kept_though_damaged_and_gives_no_wrong_byte() {
    let cluster = quick_to_delete(2);
    let (dfs, data) = (cluster.client(), noise(4, 300_000));
    dfs.create("/f").replication(1).write(data.clone()).await.unwrap();
    let (_, replica) = replicas(&cluster).remove(0);
    damage(&replica);
    for dfs in [&dfs, &over_quic(&dfs)] {
        let error = dfs.read("/f").await.unwrap_err();
        assert_eq!((error.kind(), error.subject()), (ErrorKind::Corrupt, "/f"));
    }
    // Deleting another file shows that the namenode has been giving orders since.
    dfs.write("/other", "x").await.unwrap();
    dfs.remove_file("/other").await.unwrap();
    eventually_async("only the damaged replica is left", async || replicas(&cluster).len() == 1)
        .await;
    assert_eq!(dfs.open("/f").await.unwrap().read_range(..1000).await.unwrap(), data[..1000]);
}

#[tokio::test(flavor = "multi_thread")]
async fn setting_the_replication_adds_and_removes_replicas() {
    let cluster = quick_to_delete(3);
    let (dfs, data) = (cluster.client(), noise(5, 200_000));
    dfs.create("/f").replication(1).block_size(128 << 10).write(data.clone()).await.unwrap();
    for replication in [3, 2, 1] {
        dfs.set_replication("/f", replication as u32).await.unwrap();
        let is_met = async || {
            replicas(&cluster).len() == 2 * replication
                && first_block(&dfs, "/f").await.nodes.len() == replication
        };
        eventually_async("the count is met", is_met).await;
        assert_holds(&dfs, "/f", &data).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn replicas_that_no_file_owns_are_deleted() {
    let cluster = quick_to_delete(3);
    let dfs = cluster.client();
    dfs.mkdir("/tree").await.unwrap();
    let before = replicas(&cluster);
    dfs.write("/tree/deleted", "a").await.unwrap();
    let mut abandoned = dfs.create("/abandoned").await.unwrap();
    abandoned.write_all(b"b").await.unwrap();
    abandoned.sync().await.unwrap();
    let stale_reader = dfs.open("/tree/deleted").await.unwrap();
    cluster.kill("datanode-1").unwrap();
    abandoned.abort().await;
    dfs.remove_all("/tree").await.unwrap();
    cluster.start_again();
    eventually_async("they are gone", async || replicas(&cluster) == before).await;
    assert_eq!(stale_reader.read_range(..).await.unwrap_err().kind(), ErrorKind::NotFound);
}

#[tokio::test]
async fn a_datanode_wants_a_ticket_of_the_right_kind() {
    let dfs = harness::shared().client();
    let path = format!("{}/f", harness::shared().new_dir());
    dfs.write(&path, "secret").await.unwrap();
    let opened = dfs.call(wire::Open { path, offset: 0 }).await.unwrap();
    let block = &opened.blocks[0];
    let open = async |ticket: &bytes::Bytes, action| {
        let stream = dfs.dialer().open(&block.nodes[0], Service::Blocks).await.unwrap();
        (stream, BlockRequest { ticket: ticket.clone(), action: Some(action) })
    };
    for ticket in [Default::default(), block.ticket.slice(1..), opened.handle] {
        let (mut stream, request) =
            open(&ticket, Action::Read(wire::ReadBlock { offset: 0, length: 6 })).await;
        assert_eq!(
            stream.request::<Nothing>(&request).await.unwrap_err().kind(),
            ErrorKind::Unauthenticated
        );
    }
    let (mut stream, request) = open(&block.ticket, Action::Write(Default::default())).await;
    stream.sender.message(&request).await.unwrap();
    let ack: wire::Ack = stream.receiver.message().await.unwrap();
    assert_eq!(ack.failure.unwrap().kind(), ErrorKind::Unauthenticated);
}
