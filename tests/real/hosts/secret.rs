//! Replacing the join secret.

use std::fs;
use std::path::{Path, PathBuf};

use super::{admin, logged, quick};
use crate::harness::{TestCluster, dfs, eventually};

#[test]
fn a_new_join_secret_ends_the_old_one_and_opens_every_backup() {
    let cluster = TestCluster::with(
        quick()
            .datanodes(1)
            .set("dfs.namenode.backup.period", "200ms")
            .set("dfs.datanode.backups.kept", "9999"),
    );
    let scratch = tempfile::tempdir().unwrap();
    let (current, old) = (cluster.dir().join("join-secret"), scratch.path().join("old"));
    let backups = || {
        let entries = fs::read_dir(cluster.dir().join("datanode-1/backups")).into_iter().flatten();
        let mut paths: Vec<PathBuf> = entries.flatten().map(|entry| entry.path()).collect();
        paths.retain(|path| path.extension().is_some_and(|it| it == "backup"));
        paths.sort();
        paths
    };
    eventually("there is a backup", || !backups().is_empty());
    admin(&cluster, "join-secret").arg(&old).succeeds();
    let rotate = || admin(&cluster, "join-secret --rotate");
    rotate().env("DFS_TOKEN", cluster.token_for("ann")).fails_with("superuser");
    rotate().arg(cluster.config_path()).fails_with("something other");
    rotate().arg(scratch.path().join("no/such/dir")).fails_with("No such file");
    assert_eq!(fs::read(&current).unwrap(), fs::read(&old).unwrap());
    rotate().succeeds();
    let taken = backups().len();
    assert_eq!(
        fs::read(&current).unwrap(),
        fs::read(cluster.dir().join("namenode-1/join-secret")).unwrap()
    );

    let join = |secret: &Path| {
        let run =
            dfs(["gateway", "--listen=127.0.0.1:0", "--join", &cluster.config().namenodes[0]]);
        run.arg("--dir").arg(scratch.path().join("gateway")).arg("--secret-file").arg(secret)
    };
    let wrong = scratch.path().join("wrong");
    fs::write(&wrong, format!("{}.guess", cluster.config().fingerprint)).unwrap();
    for (secret, cause) in [(&old, "has been replaced"), (&wrong, "secret is wrong")] {
        join(secret).fails_with(cause);
        assert_eq!(logged(&cluster, "namenode-1", cause), 1);
    }
    cluster.dfs(["cluster", "start", "--datanodes=2"]).succeeds();

    eventually("there is a later backup", || backups().len() > taken + 1);
    let restore = |backup: &Path, secret: &Path| {
        let dir = scratch.path().join(backup.file_name().unwrap());
        dfs(["admin", "restore", "--dir"]).arg(dir).arg(backup).arg("--secret-file").arg(secret)
    };
    let all = backups();
    restore(&all[0], &current).succeeds();
    restore(&all[taken + 1], &old).fails_with("give the newest one");
    restore(&all[taken + 1], &current).succeeds();
}
