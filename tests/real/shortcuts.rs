//! The quicker ways that blocks take: round the page cache, and to each datanode at once.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use dfs_client::ErrorKind;

use crate::client::{assert_holds, over_quic};
use crate::harness::{Options, TestCluster, noise, shared};
use crate::replicas::replicas_in;

fn replicas_of(cluster: &TestCluster, node: &str) -> Vec<PathBuf> {
    replicas_in(&cluster.node(node).unwrap().dir.join("blocks"))
}

#[tokio::test]
async fn a_block_that_the_page_cache_lacks_is_verified_on_every_pass() {
    let cluster = TestCluster::with(Options::default().datanodes(1));
    let (dfs, data) = (cluster.client(), noise(1, (5 << 20) - 7));
    dfs.create("/f").replication(1).write(data.clone()).await.unwrap();
    let path = replicas_of(&cluster, "datanode-1").remove(0);
    let replica = File::options().write(true).open(path).unwrap();
    let evict = || {
        replica.sync_data().unwrap();
        rustix::fs::fadvise(&replica, 0, None, rustix::fs::Advice::DontNeed).unwrap();
    };
    for dfs in [&dfs, &over_quic(&dfs)] {
        evict();
        for _ in 0..2 {
            assert!(dfs.read("/f").await.unwrap() == data);
        }
    }

    replica.write_all_at(&[!data[3 << 20]], 3 << 20).unwrap();
    for dfs in [&dfs, &over_quic(&dfs)] {
        // It then takes the next pass for the first.
        cluster.restart("datanode-1").unwrap();
        evict();
        let error = dfs.read("/f").await.map(drop).unwrap_err();
        assert!(matches!(error.kind(), ErrorKind::Corrupt | ErrorKind::Unavailable), "{error}");
    }
}

#[tokio::test]
async fn tiny_files_reach_every_datanode_and_outlive_one() {
    let cluster = TestCluster::start();
    let dfs = cluster.client();
    for file in 0..20 {
        dfs.write(format!("/{file}"), noise(file, 4096)).await.unwrap();
    }
    for node in ["datanode-1", "datanode-2", "datanode-3"] {
        assert_eq!(replicas_of(&cluster, node).len(), 20);
    }
    cluster.kill("datanode-2").unwrap();
    dfs.write("/after", noise(20, 4096)).await.unwrap();
    assert_holds(&dfs, "/after", &noise(20, 4096)).await;
    let blocks = dfs.open("/after").await.unwrap().block_locations(..).await.unwrap();
    assert_eq!(blocks[0].nodes.len(), 2);
}

#[tokio::test]
async fn a_ranged_read_lets_go_of_no_other_block() {
    const MIB: usize = 1 << 20;
    let cluster = TestCluster::with(Options::default().datanodes(1));
    let (dfs, data) = (cluster.client(), noise(1, 8 * MIB));
    dfs.create("/f").replication(1).block_size(2 << 20).write(data.clone()).await.unwrap();
    let file = dfs.open("/f").await.unwrap();
    let check = async |range: Range<usize>| {
        let read = file.read_range(range.start as u64..range.end as u64).await.unwrap();
        assert!(read == data[range]);
    };
    for start in [7, 3 * MIB - 7, 4 * MIB - 7] {
        check(start..start + MIB).await;
    }
    check(5 * MIB - 7..7 * MIB).await;
    // Only the descriptor that the reader has kept can serve it now.
    cluster.kill("datanode-1").unwrap();
    check(100..200).await;
}

#[tokio::test]
async fn a_loop_of_cached_reads_lets_other_tasks_run() {
    let cluster = shared();
    let (dfs, path) = (cluster.client(), format!("{}/f", cluster.new_dir()));
    dfs.write(&path, noise(1, 100_000)).await.unwrap();
    let file = dfs.open(&path).await.unwrap();
    file.read_range(0..10).await.unwrap();
    let other = tokio::spawn(async {});
    for _ in 0..500 {
        file.read_range(0..10).await.unwrap();
    }
    assert!(other.is_finished());
}
