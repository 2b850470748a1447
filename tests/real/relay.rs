//! Clients that use nothing of a cluster but its gateway's port.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::PathBuf;

use dfs_client::{Client, Config, ErrorKind, Fingerprint, NodeId, Settings};
use dfs_cluster::Role;
use dfs_transport::relay::{Gateway, GatewayUrl, Relay, Target};
use tempfile::TempDir;
use tokio::io::AsyncWriteExt;

use crate::harness::{self, Options, Run, TestCluster, eventually, eventually_async, noise};

/// A user's machine, with a `client.toml` of its own.
struct Laptop(TempDir);

impl Laptop {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn logged_in(cluster: &TestCluster) -> Self {
        let laptop = Self::new();
        laptop.login(cluster).stdin(cluster.config().token).succeeds();
        laptop
    }

    fn config(&self) -> PathBuf {
        self.0.path().join("client.toml")
    }

    /// The datanodes are on this host too, and would hand over their files.
    fn login(&self, cluster: &TestCluster) -> Run {
        self.dfs("login -D dfs.client.read.shortcircuit=false").arg(url_of(cluster))
    }

    fn dfs(&self, line: &str) -> Run {
        harness::dfs(line.split(' ')).env("DFS_CONFIG", self.config())
    }

    fn client(&self) -> Client {
        Client::new(&Config::read(&self.config()).unwrap()).unwrap()
    }
}

fn url_of(cluster: &TestCluster) -> String {
    cluster.status().unwrap().webhdfs
}

fn relay_of(cluster: &TestCluster, token: &str) -> Relay {
    let url = GatewayUrl::among(&[url_of(cluster)]).unwrap().unwrap();
    Gateway::new(url, &Settings::default()).unwrap().relay(cluster.config().fingerprint, token)
}

/// The remote port of each of a process's sockets in one of the kernel's tables, such as `tcp`.
fn ports_used_by(pid: u32, table: &str) -> Vec<u16> {
    let descriptors = std::fs::read_dir(format!("/proc/{pid}/fd")).unwrap().flatten();
    let targets: Vec<_> = descriptors.flat_map(|it| std::fs::read_link(it.path())).collect();
    let port = |row: &str| {
        let fields: Vec<_> = row.split_whitespace().collect();
        let is_own = targets.contains(&format!("socket:[{}]", fields[9]).into());
        u16::from_str_radix(fields[2].rsplit(':').next()?, 16).ok().filter(|_| is_own)
    };
    let rows = std::fs::read_to_string(format!("/proc/net/{table}")).unwrap();
    rows.lines().skip(1).filter_map(port).collect()
}

#[test]
fn every_kind_of_command_works_through_the_gateways_port_alone() {
    let cluster = harness::shared();
    let (laptop, dir, bytes) = (Laptop::logged_in(cluster), cluster.new_dir(), noise(1, 5 << 20));
    let gateway = cluster.node("gateway").unwrap().address;

    let mut put = laptop.dfs(&format!("-D dfs.blocksize=1m -put - {dir}/big")).spawn();
    put.0.stdin.as_mut().unwrap().write_all(&bytes).unwrap();
    eventually("a datanode has a tunnel", || ports_used_by(put.0.id(), "tcp").len() > 1);
    assert!(ports_used_by(put.0.id(), "tcp").iter().all(|port| *port == gateway.port()));
    assert_eq!(ports_used_by(put.0.id(), "udp"), [0u16; 0]);
    assert_eq!(put.wait(), 0);
    for prefix in [String::new(), format!("dfs://{gateway}"), format!("webhdfs://{gateway}")] {
        assert!(laptop.dfs(&format!("-cat {prefix}{dir}/big")).run().bytes == bytes, "{prefix}");
    }

    laptop.dfs(&format!("-put - {dir}/text")).stdin("b a b").succeeds();
    laptop.dfs(&format!("job example wordcount {dir}/text {dir}/counts")).succeeds();
    assert_eq!(laptop.dfs(&format!("-cat {dir}/counts/part-*")).succeeds(), "a\t1\nb\t2\n");
    assert!(laptop.dfs("admin report").succeeds().contains("datanode-3"));
}

#[test]
fn login_shows_its_token_only_where_it_is_safe() {
    let (cluster, laptop) = (harness::shared(), Laptop::new());
    let token = cluster.config().token;
    laptop.login(cluster).stdin("wrong").fails_with("token is unknown");
    laptop.login(cluster).arg("--user=ann").fails_with("--trust-user-name");
    let other = Fingerprint::of(b"another cluster");
    laptop.login(cluster).arg(format!("--fingerprint={other}")).fails_with("given fingerprint");
    laptop.dfs("login http://gateway.invalid:9870").stdin(token.clone()).fails_with("unencrypted");
    laptop.dfs("login").arg(&cluster.config().namenodes[0]).fails_with("needs --fingerprint");
    assert!(!laptop.config().exists());

    laptop.login(cluster).stdin(token).succeeds();
    let config = Config::read(&laptop.config()).unwrap();
    Config { fingerprint: other, ..config }.write(&laptop.config()).unwrap();
    laptop.dfs("-ls /").fails_with("another cluster");
}

#[tokio::test]
async fn a_tunnel_needs_a_token_and_leads_only_to_a_node() {
    let cluster = harness::shared();
    let (stranger, owner) =
        (relay_of(cluster, "wrong"), relay_of(cluster, &cluster.config().token));
    let known = cluster.client().datanodes().await.unwrap()[0].node.clone().unwrap();
    for target in [Target::Leader, Target::Datanode(NodeId(known.id))] {
        assert_eq!(stranger.open(target).await.unwrap_err().kind(), ErrorKind::Unauthenticated);
        owner.open(target).await.unwrap();
    }
    let refusal = owner.open(Target::Datanode(NodeId(1000))).await.unwrap_err();
    assert!(refusal.cause().contains("no datanode"), "{refusal}");

    let Config { fingerprint, token, .. } = cluster.config();
    let (mut reply, address) = (String::new(), known.address);
    let mut socket = TcpStream::connect(cluster.node("gateway").unwrap().address).unwrap();
    let headers = format!("Authorization: Bearer {token}\r\nUpgrade: dfs-relay");
    write!(socket, "GET /relay/v1/{fingerprint}/datanode/{address} HTTP/1.0\r\n{headers}\r\n\r\n")
        .unwrap();
    socket.read_to_string(&mut reply).unwrap();
    assert!(reply.contains(" 404 "), "{reply}");
}

#[tokio::test]
async fn tunnels_leave_room_for_webhdfs() {
    let options = Options::default().datanodes(1).set("dfs.webhdfs.max.connections", "4");
    let cluster = TestCluster::with(options);
    let relay = relay_of(&cluster, &cluster.config().token);
    let node = cluster.client().datanodes().await.unwrap()[0].node.clone().unwrap();
    let open = || relay.open(Target::Datanode(NodeId(node.id)));
    let tunnels = [open().await.unwrap(), open().await.unwrap()];
    assert!(open().await.unwrap_err().cause().contains("dfs.webhdfs.max.connections"));
    cluster.dfs(["-ls", &format!("{}/", cluster.status().unwrap().webhdfs_uri())]).succeeds();
    drop(tunnels);
    eventually_async("a place is free", async || open().await.is_ok()).await;
}

#[test]
fn https_needs_a_trusted_certificate_and_a_trusting_gateway_gives_a_token_for_a_name() {
    let options = Options::default().datanodes(1).https().trust_user_name();
    let unconfined = options.set("dfs.worker.task.namespaces", "false");
    let cluster = TestCluster::with(unconfined.set("dfs.worker.trusted.users", "*"));
    let (laptop, authority) = (Laptop::new(), cluster.status().unwrap().webhdfs_certificate);
    let login = || laptop.login(&cluster).arg("--user=ann é&b");
    login().fails_with("dfs.webhdfs.client.ca.file");

    std::fs::copy(authority.unwrap(), laptop.0.path().join("ca.pem")).unwrap();
    let trusting = login().arg("-Ddfs.webhdfs.client.ca.file=ca.pem").current_dir(laptop.0.path());
    assert!(trusting.succeeds().contains("as ann é&b;"));
    laptop.login(&cluster).arg("--user=bob").succeeds();
    laptop.dfs("-put - text").stdin("a a").succeeds();
    laptop.dfs("job example wordcount text counts").succeeds();
    assert_eq!(laptop.dfs("-cat /user/bob/counts/part-*").succeeds(), "a\t2\n");
    laptop.dfs("-mkdir /mine").fails_with("Permission denied");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_writer_outlasts_the_gateways_restart_and_a_frozen_leader() {
    let cluster = TestCluster::with(Options::default().namenodes(3).set("dfs.blocksize", "1m"));
    let (dfs, bytes) = (Laptop::logged_in(&cluster).client(), noise(2, 3 << 20));
    let mut file = dfs.create("/file").await.unwrap();
    let mut parts = bytes.chunks(1 << 20);
    file.write_all(parts.next().unwrap()).await.unwrap();
    file.sync().await.unwrap();

    cluster.restart("gateway").unwrap();
    file.write_all(parts.next().unwrap()).await.unwrap();
    file.sync().await.unwrap();

    let mut leader = None;
    eventually("a namenode leads", || {
        let mut nodes = cluster.status().unwrap().nodes.into_iter();
        leader = nodes.find(|node| node.role == Role::Namenode && node.leader);
        leader.is_some()
    });
    cluster.pause(&leader.unwrap().name).unwrap();
    file.write_all(parts.next().unwrap()).await.unwrap();
    file.close().await.unwrap();
    assert!(dfs.read("/file").await.unwrap() == bytes);
}
