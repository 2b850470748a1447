//! What a cluster's nodes are doing. It serializes as `dfs cluster status --json` prints it.

use std::fmt;
use std::net::SocketAddr;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// What a node is for. Nodes start in this order, and stop in the reverse.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// Keeps the namespace.
    Namenode,
    /// Keeps blocks, and runs tasks.
    Datanode,
    /// Serves WebHDFS.
    Gateway,
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Namenode => "namenode",
            Self::Datanode => "datanode",
            Self::Gateway => "gateway",
        })
    }
}

/// From [`Cluster::status`](crate::Cluster::status).
#[derive(Clone, Debug, Serialize)]
pub struct Status {
    /// The cluster's directory.
    pub dir: PathBuf,
    /// The value for `DFS_CONFIG`.
    pub config: PathBuf,
    /// `http://127.0.0.1:PORT` or `https://127.0.0.1:PORT`, where the gateway listens when it runs.
    pub webhdfs: String,
    /// The PEM file for clients to trust, if the gateway has made its own certificate.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub webhdfs_certificate: Option<PathBuf>,
    /// Every node, running or not.
    pub nodes: Vec<NodeStatus>,
}

/// One node of a [`Status`].
#[derive(Clone, Debug, Serialize)]
pub struct NodeStatus {
    /// Such as `datanode-1`.
    pub name: String,
    /// What it is for.
    pub role: Role,
    /// Its process, while it runs.
    pub pid: Option<u32>,
    /// Holds all of its state.
    pub dir: PathBuf,
    /// Its standard error.
    pub log: PathBuf,
    /// Where it listens, or last did.
    pub address: SocketAddr,
    /// The URL of its Prometheus metrics, beside `/healthz` and `/readyz`, unless they are off.
    pub metrics: Option<String>,
    /// Whether it has a process, paused or not.
    pub running: bool,
    /// Whether its process is stopped by a signal.
    pub paused: bool,
    /// Whether it is the namenode that serves. During an election, none is.
    pub leader: bool,
}

impl Status {
    /// The gateway as a file command names it: `webhdfs://127.0.0.1:PORT` or `swebhdfs://...`.
    pub fn webhdfs_uri(&self) -> String {
        self.webhdfs.replacen("https:", "swebhdfs:", 1).replacen("http:", "webhdfs:", 1)
    }
}
