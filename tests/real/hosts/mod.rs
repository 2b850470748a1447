//! Running a cluster for years: restarts, upgrades, and nodes that come and go.

mod certificates;
mod node;
mod removal;
mod restarts;
mod secret;
mod versions;

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream};

use dfs_transport::Credentials;

use crate::harness::{Options, Run, TestCluster, eventually};

fn quick() -> Options {
    Options::default().set("dfs.heartbeat.interval", "100ms")
}

fn admin(cluster: &TestCluster, words: &str) -> Run {
    cluster.dfs(["admin"].into_iter().chain(words.split(' ')))
}

/// What a node has on its disk now.
fn credentials(cluster: &TestCluster, node: &str) -> Credentials {
    Credentials::load(&cluster.dir().join(node)).unwrap().unwrap()
}

/// The status and the body of one WebHDFS request.
fn http(
    gateway: SocketAddr,
    token: &str,
    request: &str,
    body: &[u8],
) -> io::Result<(u16, Vec<u8>)> {
    let (method, target) = request.split_once(' ').unwrap();
    let head = format!(
        "{method} /webhdfs/v1{target} HTTP/1.0\r\nHost: {gateway}\r\nAuthorization: Bearer {token}\r\nContent-Length: {}\r\n\r\n",
        body.len()
    );
    let (mut stream, mut reply) = (TcpStream::connect(gateway)?, Vec::new());
    stream.write_all(&[head.as_bytes(), body].concat())?;
    stream.read_to_end(&mut reply)?;
    let end = reply.windows(4).position(|it| it == b"\r\n\r\n");
    let body = reply.split_off(end.ok_or(io::ErrorKind::UnexpectedEof)? + 4);
    Ok((String::from_utf8_lossy(&reply[9..12]).parse().unwrap(), body))
}

/// Waits until a node has logged `text`, and returns how often it has.
fn logged(cluster: &TestCluster, node: &str, text: &str) -> usize {
    let log = cluster.node(node).unwrap().log;
    let count = || std::fs::read_to_string(&log).unwrap().matches(text).count();
    eventually(&format!("{node} logs {text:?}"), || count() > 0);
    count()
}
