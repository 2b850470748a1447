//! `cluster.toml`: the nodes of a local cluster, and the settings that it was started with.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;

use dfs_protocol::{Context, Error, ErrorKind, Result};
use serde::{Deserialize, Serialize};

use crate::process::{Process, ProcessId};
use crate::{Options, Role};

const VERSION: u32 = 1;
const DEFAULT_DATANODES: u32 = 3;

/// The address of a node that has no port yet.
pub(crate) const ANY_PORT: SocketAddr =
    SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::LOCALHOST), 0);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct State {
    version: u32,
    pub settings: BTreeMap<String, String>,
    /// In the order of their roles.
    pub nodes: Vec<Node>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Node {
    pub name: String,
    pub role: Role,
    pub address: SocketAddr,
    /// Where it serves its metrics, or last did.
    pub metrics: Option<SocketAddr>,
    pub rack: Option<String>,
    /// What its last process was told, besides its directory and address.
    pub arguments: Vec<String>,
    pub process: Option<ProcessId>,
}

impl Node {
    fn new(role: Role, number: u32) -> Self {
        let name = format!("{role}-{number}");
        Self {
            name,
            role,
            address: ANY_PORT,
            metrics: None,
            rack: None,
            arguments: Vec::new(),
            process: None,
        }
    }

    pub fn running(&self) -> Result<Option<Process>> {
        self.process.as_ref().map_or(Ok(None), ProcessId::find)
    }
}

impl State {
    pub fn new() -> Self {
        let nodes = vec![Node::new(Role::Namenode, 1), Node::new(Role::Gateway, 1)];
        Self { version: VERSION, settings: BTreeMap::new(), nodes }
    }

    pub fn load(path: &Path) -> Result<Option<Self>> {
        let text = match fs::read_to_string(path).about(path.display()) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            other => other?,
        };
        let unreadable = |cause: &str| {
            Error::corrupt(path.display(), format!("not a cluster file of this dfs ({cause})"))
        };
        let state: Self = toml::from_str(&text).map_err(|error| unreadable(error.message()))?;
        if state.version != VERSION {
            return Err(unreadable(&format!("its version is {}", state.version)));
        }
        if state.nodes.first().is_none_or(|node| node.role != Role::Namenode) {
            return Err(unreadable("it has no namenode"));
        }
        Ok(Some(state))
    }

    pub fn store(&self, path: &Path) -> Result<()> {
        let text = toml::to_string(self).map_err(|error| Error::invalid(path.display(), error))?;
        dfs_disk::write_durably(path, text.as_bytes())
    }

    /// The namenode that `dfs init` made.
    pub fn founder(&self) -> &Node {
        &self.nodes[0]
    }

    pub fn with_role(&self, role: Role) -> impl Iterator<Item = &Node> {
        self.nodes.iter().filter(move |node| node.role == role)
    }

    pub fn namenodes(&self) -> &[Node] {
        &self.nodes[..self.with_role(Role::Namenode).count()]
    }

    /// Whether enough namenodes are running for one of them to lead.
    pub fn has_majority(&self) -> Result<bool> {
        let serving = running(self.namenodes())?.iter().filter(|it| !it.is_paused()).count();
        Ok(2 * serving > self.namenodes().len())
    }

    /// Adds the nodes that `options` asks for. Dropping one could lose data, so that is refused.
    pub fn grow(&mut self, options: &Options) -> Result<()> {
        self.grow_role(Role::Namenode, options.namenodes, 1)?;
        self.grow_role(Role::Datanode, options.datanodes, DEFAULT_DATANODES)?;
        let in_use: BTreeSet<_> = self.nodes.iter().filter_map(|node| node.rack.as_ref()).collect();
        let racks = options.racks.unwrap_or(in_use.len() as u32);
        let datanodes = self.nodes.iter_mut().filter(|node| node.role == Role::Datanode);
        for (number, node) in (1..=racks).cycle().zip(datanodes) {
            node.rack = Some(format!("/rack-{number}"));
        }
        Ok(())
    }

    fn grow_role(&mut self, role: Role, wanted: Option<u32>, default: u32) -> Result<()> {
        let have = self.with_role(role).count() as u32;
        let wanted = wanted.unwrap_or(if have == 0 { default } else { have });
        if wanted < have {
            let cause = format!(
                "the cluster has {have} {role}s and cannot shrink; leave the option out, or choose another --dir"
            );
            return Err(Error::invalid(format!("--{role}s {wanted}"), cause));
        }
        self.nodes.extend((have + 1..=wanted).map(|number| Node::new(role, number)));
        self.nodes.sort_by_key(|node| node.role);
        Ok(())
    }

    /// The node of that name, or the only one of that role.
    pub fn node(&self, name: &str) -> Result<&Node> {
        let mut matches =
            self.nodes.iter().filter(|node| node.name == name || node.role.to_string() == name);
        if let (Some(node), None) = (matches.next(), matches.next()) {
            return Ok(node);
        }
        let names: Vec<_> = self.nodes.iter().map(|node| node.name.as_str()).collect();
        let cause = format!("no such node; choose one of {}", names.join(", "));
        Err(Error::new(ErrorKind::NotFound, name, cause))
    }
}

/// The processes of those `nodes` that run.
pub(crate) fn running<'a>(nodes: impl IntoIterator<Item = &'a Node>) -> Result<Vec<Process>> {
    nodes.into_iter().filter_map(|node| node.running().transpose()).collect()
}
