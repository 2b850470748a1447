//! `token`, `user`, `login` and `config`.

use std::fs;

use serde_json::Value;

use crate::harness::{self, Options, TestCluster};

fn json(text: &str) -> Vec<Value> {
    serde_json::from_str(text).unwrap()
}

#[test]
fn a_token_works_until_it_is_revoked_and_groups_change_under_it() {
    let cluster = harness::shared();
    let dir = cluster.new_dir();
    let create = ["token", "create", "tess", "--expires", "30d", "--groups", "a,b"];
    let token = cluster.dfs(create).succeeds();
    let as_tess =
        |name: &str| cluster.dfs(["-touchz", &format!("{dir}/{name}")]).env("DFS_TOKEN", &token);
    cluster.dfs(["-chgrp", "ops", &dir]).succeeds();
    cluster.dfs(["-chmod", "770", &dir]).succeeds();
    as_tess("early").fails_with("Permission denied");
    cluster.dfs(["user", "groups", "tess", "ops"]).succeeds();
    as_tess("allowed").succeeds();

    let listed = cluster.dfs(["token", "list", "--json"]).succeeds();
    assert!(!listed.contains(token.trim()));
    let listed = json(&listed).into_iter().find(|row| row["user"] == "tess").unwrap();
    assert!(listed["expires_ms"].is_i64());
    cluster.dfs(["token", "revoke", listed["id"].as_str().unwrap()]).succeeds();
    as_tess("late").fails_with("token");
}

#[test]
fn login_checks_first_and_keeps_what_cannot_be_made_again() {
    let (cluster, local) = (harness::shared(), tempfile::tempdir().unwrap());
    let (config, file) = (cluster.config(), local.path().join("new/client.toml"));
    let login = |token: &str| {
        let (address, fingerprint) = (config.namenodes.join(","), config.fingerprint.to_string());
        harness::dfs(["login", &address, "--fingerprint", &fingerprint])
            .env("DFS_CONFIG", &file)
            .stdin(token)
    };
    let saved =
        || harness::dfs(["token", "print"]).env("DFS_CONFIG", &file).succeeds().trim().to_owned();
    login("wrong").fails_with("token");
    assert!(!file.exists());

    let ordinary = cluster.token_for("lou");
    assert!(login(&format!("\u{feff}{ordinary}\r\n")).succeeds().contains("lou"));
    login(&config.token).succeeds();
    login(&ordinary).fails_with("superuser");
    assert_eq!(saved(), config.token);
    login(&ordinary).arg("--force").succeeds();
    assert_eq!((saved(), fs::read_dir(file.parent().unwrap()).unwrap().count()), (ordinary, 2));

    let fingerprint = dfs_client::Fingerprint::of(b"another cluster");
    dfs_client::Config { fingerprint, ..config.clone() }.write(&file).unwrap();
    login(&config.token).fails_with("not for this cluster");
}

#[test]
fn the_namenodes_trash_protects_a_client_that_has_no_such_setting() {
    let cluster = TestCluster::with(Options::default().set("fs.trash.interval", "1000000"));
    let local = tempfile::tempdir().unwrap();
    let file = local.path().join("client.toml");
    dfs_client::Config { settings: Default::default(), ..cluster.config().clone() }
        .write(&file)
        .unwrap();
    let run = |line: &str| harness::dfs(line.split(' ')).env("DFS_CONFIG", &file).succeeds();
    run("-mkdir -p /empty removed extra");
    run("-rm -r removed");
    run("-expunge");
    run("-expunge");
    assert_eq!(run("sync --delete /empty ."), "Deleted extra\n");
    run("restore removed extra");
}

#[test]
fn config_list_needs_no_cluster_and_names_each_source() {
    let list = harness::dfs(["-D", "dfs.block.size=1m", "config", "list", "--json"]);
    let rows = json(&list.env("DFS_REPLICATION", "2").succeeds());
    let source = |key: &str| rows.iter().find(|row| row["key"] == key).unwrap()["source"].clone();
    let keys = ["dfs.blocksize", "dfs.replication", "fs.defaultFS"];
    assert_eq!(keys.map(source), ["-D", "environment", "default"]);
}
