//! Certificates that end, are renewed, and are copied.

use std::fs;

use dfs_protocol::now_ms;

use super::restarts::under_load;
use super::{credentials, http, quick};
use crate::harness::{Run, TestCluster, eventually};

const YEAR: i64 = 365 * 24 * 3600;

fn renewal(cluster: &TestCluster, node: &str) -> u64 {
    credentials(cluster, node).validity().renewal
}

#[test]
fn every_node_outlives_its_certificates_under_load() {
    let cluster = TestCluster::with(quick().set("dfs.namenode.certificate.lifetime", "5s"));
    let before = cluster.status().unwrap().nodes;
    under_load(&cluster, |progress| {
        for node in &before {
            eventually("it has been renewed thrice", || renewal(&cluster, &node.name) >= 3);
        }
        progress();
        cluster.dfs(["job", "example", "wordcount", "/shell-0", "/counts"]).succeeds();
    });
    assert!(before.iter().all(|node| cluster.node(&node.name).unwrap().pid == node.pid));
}

#[test]
fn a_cluster_that_was_off_for_years_comes_back_by_itself() {
    let cluster = TestCluster::with(quick().namenodes(3).datanodes(1).set("dfs.replication", "1"));
    cluster.dfs(["-put", "-", "/file"]).stdin("a b").succeeds();
    let shift = cluster.dir().join("shift");
    cluster.restart_preloading("gateway-1", "clock", include_str!("../clock.c")).succeeds();
    cluster.stop().unwrap();
    fs::write(&shift, (3 * YEAR).to_string()).unwrap();
    let start = cluster.dfs(["cluster", "start"]).env("CLOCK_SHIFT", &shift);
    start.env("LD_PRELOAD", cluster.dir().join("clock.so")).succeeds();

    // This client's clock is now three years behind.
    cluster.dfs(["job", "example", "wordcount", "/file", "/counts"]).succeeds();
    let (gateway, token) = (cluster.node("gateway").unwrap().address, cluster.config().token);
    assert_eq!(
        http(gateway, &token, "GET /file?op=OPEN&data=true", &[]).unwrap(),
        (200, b"a b".into())
    );
    for node in cluster.status().unwrap().nodes {
        let then_ms = now_ms() + 3000 * YEAR as u64;
        eventually("it is renewed", || {
            !credentials(&cluster, &node.name).validity().has_expired(then_ms)
        });
    }
}

#[test]
fn an_old_copy_of_a_certificate_is_renewed_only_with_the_join_secret() {
    let options = quick().datanodes(1).set("dfs.replication", "1");
    let cluster = TestCluster::with(options.set("dfs.namenode.certificate.lifetime", "2s"));
    cluster.dfs(["-put", "-", "/file"]).stdin("text").succeeds();
    let dir = cluster.dir().join("datanode-1");
    let (old, then) = (fs::read(dir.join("identity")).unwrap(), renewal(&cluster, "datanode-1"));
    eventually("it has shown a later one", || renewal(&cluster, "datanode-1") >= then + 3);
    cluster.kill("datanode-1").unwrap();
    fs::write(dir.join("identity"), old).unwrap();

    let join = format!("--join={}", cluster.config().namenodes[0]);
    let alone: Run = cluster.dfs(["datanode", "--listen=127.0.0.1:0", &join, "--dir"]).arg(&dir);
    let outcome = alone.run();
    assert!(outcome.status == 1 && outcome.stderr.contains("an old copy"), "{outcome:?}");
    cluster.restart("datanode-1").unwrap();
    assert_eq!(cluster.dfs(["-cat", "/file"]).succeeds(), "text");
}

#[test]
fn a_gateway_renews_its_https_certificate_while_it_runs() {
    let cluster = TestCluster::with(quick().datanodes(1).set("dfs.http.policy", "HTTPS_ONLY"));
    let (shift, stored) = (cluster.dir().join("shift"), cluster.dir().join("gateway-1/https"));
    let restart = cluster.restart_preloading("gateway-1", "clock", include_str!("../clock.c"));
    restart.env("CLOCK_SHIFT", &shift).succeeds();
    let authority = cluster.dir().join("authority.pem");
    fs::write(&authority, cluster.dfs(["webhdfs", "certificate"]).succeeds()).unwrap();
    let root = format!("swebhdfs://{}/", cluster.node("gateway").unwrap().address);
    let list = || {
        let run = cluster.dfs(["-ls", &root]).env("DFS_DELEGATION_TOKEN", cluster.config().token);
        run.env("DFS_WEBHDFS_CLIENT_CA_FILE", &authority).succeeds();
        fs::read(&stored).unwrap()
    };
    let first = list();
    fs::write(&shift, (YEAR / 12).to_string()).unwrap();
    assert!(list() == first);
    fs::write(&shift, (YEAR / 2).to_string()).unwrap();
    assert!(list() != first);
}
