//! One user who asks for more than its share, beside another.

use bytes::Bytes;
use dfs_client::{Client, Config, ErrorKind};
use futures_util::future::try_join_all;

use crate::client::{assert_holds, over_quic};
use crate::harness::{self, Options, TestCluster, eventually_async, noise};

#[tokio::test(flavor = "multi_thread")]
async fn a_flood_of_changes_waits_and_none_is_lost() {
    const CLIENTS: usize = 4;
    const CHANGES: usize = 300;
    let cluster = harness::shared();
    let (dir, config) = (cluster.new_dir(), cluster.config());
    let flood = async |client: usize| {
        let dfs = Client::new(&config)?;
        let change = |number| dfs.mkdir(format!("{dir}/{client}-{number}")).into_future();
        try_join_all((0..CHANGES).map(change)).await
    };
    try_join_all((0..CLIENTS).map(flood)).await.unwrap();
    let made = cluster.client().summary(&dir).await.unwrap().directories;
    assert_eq!(made, (1 + CLIENTS * CHANGES) as u64);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_user_with_its_share_of_a_datanode_is_refused_and_another_is_served() {
    /// Three quarters of the node's streams, and enough to be a crowd.
    const SHARE: usize = 75;
    let options = Options::default().datanodes(1).set("dfs.replication", "1");
    let cluster = TestCluster::with(options.set("dfs.datanode.max.transfer.threads", "100"));
    let user = |name| {
        let config = Config { token: cluster.token_for(name), ..cluster.config() };
        over_quic(&Client::new(&config).unwrap())
    };
    let (greedy, polite, data) = (user("greedy"), user("polite"), Bytes::from(noise(1, 600_000)));
    polite.write("/user/polite/f", data.clone()).await.unwrap();

    let mut logs = Vec::new();
    for number in 0..SHARE {
        let mut log = greedy.create_log(format!("/user/greedy/{number}")).await.unwrap();
        log.write_bytes("line".into()).await.unwrap();
        log.sync().await.unwrap();
        logs.push(log);
    }
    let refusal = greedy.read("/user/polite/f").await.unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::Unavailable);
    assert!(refusal.cause().contains("this user has its share"), "{refusal}");
    polite.write("/user/polite/g", data.clone()).await.unwrap();
    assert_holds(&polite, "/user/polite/g", &data).await;

    // What is left of the crowd goes on in turns, and in small pieces.
    try_join_all(logs.drain(..5).map(|log| log.close())).await.unwrap();
    let is_served = async || greedy.read("/user/polite/f").await.is_ok_and(|read| read == data);
    eventually_async("it has room again", is_served).await;
    let mut last = logs.pop().unwrap();
    last.write_bytes(data.clone()).await.unwrap();
    last.close().await.unwrap();
    let whole = [b"line", &data[..]].concat();
    assert_holds(&polite, &format!("/user/greedy/{}", SHARE - 1), &whole).await;
}
