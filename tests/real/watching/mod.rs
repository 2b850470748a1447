//! What an operator sees: metrics, readiness, logs and `dfs doctor`.

mod doctor;
mod logs;
mod metrics;

use std::io::{Read, Write};
use std::net::TcpStream;

use crate::harness::{Options, TestCluster};

fn quick() -> Options {
    Options::default().set("dfs.heartbeat.interval", "100ms").set("dfs.blocksize", "64k")
}

/// The status and the body. `headers` are whole lines.
fn get(address: &str, path: &str, headers: &str) -> (u16, String) {
    let (mut stream, mut reply) = (TcpStream::connect(address).unwrap(), String::new());
    let request = format!("GET {path} HTTP/1.0\r\nHost: {address}\r\n{headers}\r\n");
    stream.write_all(request.as_bytes()).unwrap();
    stream.read_to_string(&mut reply).unwrap();
    (reply[9..12].parse().unwrap(), reply.split_once("\r\n\r\n").unwrap().1.into())
}

/// `HOST:PORT` of a node's metrics.
fn monitor_of(cluster: &TestCluster, node: &str) -> String {
    let url = cluster.node(node).unwrap().metrics.unwrap();
    url.strip_prefix("http://").unwrap().strip_suffix("/metrics").unwrap().into()
}

fn count_words(cluster: &TestCluster) {
    cluster.dfs(["-put", "-", "/secret-words"]).stdin("to be or not to be\n").succeeds();
    cluster.dfs(["job", "example", "wordcount", "/secret-words", "/secret-counts"]).succeeds();
}
