//! Nodes, their space, and blocks in trouble.

use dfs_client::{Client, Duty, NamenodeStatus, NodeStatus, Result, Trouble};
use serde_json::{Value, json};

/// In bytes.
#[derive(Default)]
pub struct Space {
    pub capacity: u64,
    pub used: u64,
    pub remaining: u64,
}

impl Space {
    pub fn of<'a>(nodes: impl IntoIterator<Item = &'a NodeStatus>) -> Self {
        nodes.into_iter().fold(Self::default(), |sum, node| {
            let usage = node.usage.clone().unwrap_or_default();
            Self {
                capacity: sum.capacity.saturating_add(usage.capacity),
                used: sum.used.saturating_add(node.used),
                remaining: sum.remaining.saturating_add(usage.available),
            }
        })
    }

    pub fn live(nodes: &[NodeStatus]) -> Self {
        Self::of(nodes.iter().filter(|node| node.live))
    }

    pub fn add_to(&self, mut object: Value) -> Value {
        object["capacity"] = self.capacity.into();
        object["used"] = self.used.into();
        object["remaining"] = self.remaining.into();
        object
    }
}

/// When the newest backup that a live datanode keeps was taken.
pub fn backup_ms(nodes: &[NodeStatus]) -> Option<u64> {
    nodes.iter().filter(|it| it.live && it.backup_ms > 0).map(|it| it.backup_ms).max()
}

pub fn failed_directories(status: &NodeStatus) -> &[String] {
    status.usage.as_ref().map_or(&[], |usage| &usage.failed_directories)
}

pub fn duty_of(status: &NodeStatus) -> &'static str {
    match status.duty() {
        Duty::InService => "in service",
        Duty::Maintenance => "in maintenance",
        Duty::Decommission if status.is_decommissioned() => "decommissioned",
        Duty::Decommission => "decommissioning",
    }
}

pub fn datanode_json(status: &NodeStatus) -> Value {
    let node = status.node.clone().unwrap_or_default();
    Space::of([status]).add_to(json!({
        "id": node.id, "name": status.name, "address": node.address, "rack": status.rack,
        "live": status.live, "state": duty_of(status), "replicas": status.replicas,
        "failed_directories": failed_directories(status), "version": status.version,
        "backup_ms": Some(status.backup_ms).filter(|it| *it > 0),
    }))
}

pub fn trouble_json(trouble: Trouble) -> Value {
    json!({
        "missing_blocks": trouble.missing_blocks,
        "under_replicated_blocks": trouble.under_replicated_blocks,
        "corrupt_replicas": trouble.corrupt_replicas,
    })
}

/// The members. One that has always been alone is wherever it has just been reached.
pub async fn namenodes(dfs: &Client) -> Result<Vec<NamenodeStatus>> {
    let mut members = dfs.namenodes().await?;
    for member in members.iter_mut().filter(|member| member.address.is_empty()) {
        member.address = dfs.namenode_addresses().into_iter().next().unwrap_or_default();
    }
    Ok(members)
}

pub fn state_of(member: &NamenodeStatus) -> &'static str {
    match member {
        _ if member.leader => "leading",
        _ if !member.live => "silent",
        _ if member.voter => "following",
        _ => "joining",
    }
}

pub fn namenode_json(member: &NamenodeStatus) -> Value {
    json!({
        "id": member.id, "address": member.address, "state": state_of(member), "voter": member.voter,
        "version": Some(&member.version).filter(|it| !it.is_empty()),
    })
}
