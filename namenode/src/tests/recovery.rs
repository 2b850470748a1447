//! Stops, crashes and damage lead to the same namespace or to a clear refusal.

use std::fs;
use std::path::PathBuf;

use dfs_protocol::{ErrorKind, wire};

use super::harness::*;
use crate::storage::Checkpoint;
use crate::{InitOptions, init, is_initialized};

fn checkpoints(fixture: &Fixture) -> Vec<PathBuf> {
    Checkpoint::list(&fixture.dir.path().join("raft/checkpoints")).unwrap()
}

fn flip(path: &PathBuf, at: impl FnOnce(usize) -> usize) {
    let mut bytes = fs::read(path).unwrap();
    let at = at(bytes.len());
    bytes[at] ^= 1;
    fs::write(path, bytes).unwrap();
}

/// Makes directories until the first checkpoint has been dropped. Returns their names.
async fn fill(fixture: &Fixture) -> Vec<String> {
    let (first, mut names) = (checkpoints(fixture).remove(0), Vec::new());
    while first.exists() {
        names.push(format!("{:05}", names.len()));
        fixture.root.ok(mkdir(&format!("/{}", names[names.len() - 1]))).await;
    }
    names
}

#[tokio::test]
async fn a_new_cluster_is_empty_and_is_made_only_once() {
    let mut fixture = Fixture::start(&[]).await;
    assert!(fixture.root.names("/").await.is_empty());
    let again = init(fixture.dir.path(), InitOptions { superuser: "other".into(), token: None });
    assert_eq!(again.err().unwrap().kind(), ErrorKind::AlreadyExists);
    fixture.stop().await;
    fs::remove_dir_all(fixture.dir.path().join("raft")).unwrap();
    assert!(!is_initialized(fixture.dir.path()));
    assert_eq!(fixture.resume().await.unwrap_err().kind(), ErrorKind::NotFound);
}

#[tokio::test]
async fn the_namespace_outlives_stops_crashes_and_a_damaged_store() {
    let mut fixture = Fixture::start(&["dfs.namenode.checkpoint.size=4k"]).await;
    let names = fill(&fixture).await;
    for round in 0..3 {
        if round == 1 {
            fixture.crash().await
        } else {
            fixture.stop().await
        }
        if round == 2 {
            fs::write(fixture.dir.path().join("store/db"), b"").unwrap();
        }
        fixture.resume().await.unwrap();
        assert_eq!(fixture.root.names("/").await, names);
    }
}

#[tokio::test]
async fn a_clean_stop_lets_the_store_be_reused() {
    let mut fixture = Fixture::start(&[]).await;
    fixture.root.ok(mkdir("/kept")).await;
    fixture.stop().await;
    assert!(fixture.dir.path().join("store/db").exists());
    fixture.resume().await.unwrap();
    // A start that does not trust sled removes it.
    assert!(fixture.dir.path().join("store/db").exists());
    assert_eq!(fixture.root.names("/").await, ["kept"]);
}

#[tokio::test]
async fn a_checkpoint_that_rots_while_it_serves_stops_the_namenode_and_loses_nothing() {
    let mut fixture = Fixture::start(&["dfs.namenode.checkpoint.size=4k"]).await;
    let names = fill(&fixture).await;
    fixture.crash().await;
    fixture.settings.define("dfs.namenode.checkpoint.size=1g").unwrap();
    fixture.resume().await.unwrap();
    let newest = checkpoints(&fixture).pop().unwrap();
    let at = fs::read(&newest).unwrap().windows(5).position(|it| it == b"00001").unwrap();
    flip(&newest, |_| at);
    let error = fixture.fail(|state| state.table.scan(Default::default())?.keys().collect()).await;
    assert!(error.kind() == ErrorKind::Corrupt && error.to_string().contains(".checkpoint"));
    fixture.resume().await.unwrap();
    assert_eq!(fixture.root.names("/").await, names);
}

#[tokio::test]
async fn a_damaged_checkpoint_gives_way_to_the_one_before() {
    let mut fixture = Fixture::start(&["dfs.namenode.checkpoint.size=4k"]).await;
    let names = fill(&fixture).await;
    fixture.stop().await;
    flip(&checkpoints(&fixture)[1], |length| length / 2);
    fixture.resume().await.unwrap();
    assert_eq!(fixture.root.names("/").await, names);
    fixture.crash().await;
    checkpoints(&fixture).iter().for_each(|path| flip(path, |length| length / 2));
    assert_eq!(fixture.resume().await.unwrap_err().kind(), ErrorKind::Corrupt);
}

#[tokio::test]
async fn a_damaged_or_missing_log_is_refused() {
    let mut fixture = Fixture::start(&[]).await;
    fixture.root.ok(mkdir("/last")).await;
    fixture.crash().await;
    let segment = fixture.dir.path().join("raft/log/0000000001.log");
    let at = fs::read(&segment).unwrap().windows(5).position(|it| it == b"/last").unwrap();
    flip(&segment, |_| at);
    assert_eq!(fixture.resume().await.unwrap_err().kind(), ErrorKind::Corrupt);
    fs::remove_file(&segment).unwrap();
    assert_eq!(fixture.resume().await.unwrap_err().kind(), ErrorKind::Corrupt);
}

#[tokio::test]
async fn a_retry_gets_its_first_answer_even_after_a_crash() {
    let mut fixture = Fixture::start(&[]).await;
    let (root, request) =
        (fixture.root.clone(), wire::CreateToken { user: "ann".into(), lifetime_ms: None });
    let turn = root.turn();
    let first = root.link.call_with(turn.clone(), request.clone()).await.unwrap();
    fixture.crash().await;
    fixture.resume().await.unwrap();
    assert_eq!(root.link.call_with(turn.clone(), request.clone()).await.unwrap(), first);
    assert_eq!(root.ok(wire::ListTokens::default()).await.tokens.len(), 2);
    root.ok(mkdir("/settles")).await;
    assert_eq!(
        root.link.call_with(turn, request).await.unwrap_err().kind(),
        ErrorKind::OutcomeUnknown
    );
}

#[tokio::test]
async fn at_the_disk_reserve_the_namespace_only_shrinks() {
    let mut fixture = Fixture::start(&[]).await;
    fixture.root.ok(mkdir("/old")).await;
    fixture.stop().await;
    fixture.settings.define("dfs.namenode.resource.du.reserved=1000000t").unwrap();
    fixture.resume().await.unwrap();
    assert_eq!(fixture.root.refused(mkdir("/new")).await, ErrorKind::StorageFull);
    fixture.root.ok(delete("/old")).await;
}

#[tokio::test]
async fn after_a_restart_reads_go_on_and_writes_wait_for_their_nodes() {
    let mut fixture = Fixture::start(&["dfs.heartbeat.interval=10m"]).await;
    let (nodes, root) = (fixture.datanodes::<2>().await, fixture.root.clone());
    root.write(create("/old", 2), 10).await.unwrap();
    fixture.crash().await;
    fixture.resume().await.unwrap();
    assert_eq!(root.blocks("/old").await[0].nodes.len(), 2);
    let registering = async {
        until(async || root.names("/").await == ["new", "old"]).await;
        for node in &nodes {
            assert_eq!(node.refused(wire::Heartbeat::default()).await, ErrorKind::NotFound);
            node.register().await;
        }
    };
    let (outcome, ()) = tokio::join!(
        root.write(wire::Create { visible: true, ..create("/new", 2) }, 10),
        registering
    );
    outcome.unwrap();
    assert_eq!(root.blocks("/new").await[0].nodes.len(), 2);
}
