//! The state of a cluster, for `dfs admin report` and `hdfs dfsadmin -report`. The text keeps
//! Hadoop's labels, which scripts look for.

use dfs_client::{Client, Duty, NamenodeStatus, NodeStatus, Result, Trouble};
use serde_json::{Value, json};

use crate::format::{Sizes, utc_text};

pub struct Report {
    namenodes: Vec<NamenodeStatus>,
    datanodes: Vec<NodeStatus>,
    trouble: Trouble,
}

/// In bytes.
#[derive(Default)]
struct Space {
    capacity: u64,
    used: u64,
    remaining: u64,
}

impl Space {
    fn of<'a>(nodes: impl IntoIterator<Item = &'a NodeStatus>) -> Self {
        nodes.into_iter().fold(Self::default(), |sum, node| {
            let usage = node.usage.clone().unwrap_or_default();
            Self {
                capacity: sum.capacity.saturating_add(usage.capacity),
                used: sum.used.saturating_add(node.used),
                remaining: sum.remaining.saturating_add(usage.available),
            }
        })
    }

    fn text(&self) -> String {
        let rows = [
            ("Configured Capacity", self.capacity),
            ("DFS Used", self.used),
            ("DFS Remaining", self.remaining),
        ];
        rows.map(|(label, bytes)| format!("{label}: {bytes} ({})\n", Sizes::Human.show(bytes)))
            .concat()
    }

    fn add_to(&self, mut object: Value) -> Value {
        object["capacity"] = self.capacity.into();
        object["used"] = self.used.into();
        object["remaining"] = self.remaining.into();
        object
    }
}

impl Report {
    pub async fn fetch(dfs: &Client) -> Result<Self> {
        let (trouble, namenodes) = (dfs.trouble().await?, namenodes(dfs).await?);
        Ok(Self { namenodes, datanodes: dfs.datanodes().await?, trouble })
    }

    fn live_space(&self) -> Space {
        Space::of(self.datanodes.iter().filter(|node| node.live))
    }

    /// When the newest backup that a live datanode keeps was taken.
    fn backup_ms(&self) -> Option<u64> {
        self.datanodes.iter().filter(|it| it.live && it.backup_ms > 0).map(|it| it.backup_ms).max()
    }

    pub fn json(&self) -> Value {
        let mut object = self.live_space().add_to(trouble_json(self.trouble));
        object["restore_awaits_acceptance"] = self.trouble.braked.into();
        object["namenodes"] = self.namenodes.iter().map(namenode_json).collect();
        object["datanodes"] = self.datanodes.iter().map(datanode_json).collect();
        object["backup_ms"] = self.backup_ms().into();
        object
    }

    pub fn text(&self) -> String {
        let Trouble { missing_blocks, under_replicated_blocks, corrupt_replicas, braked } =
            self.trouble;
        let mut text = self.live_space().text();
        text += &format!(
            "Under replicated blocks: {under_replicated_blocks}\nCorrupt replicas: {corrupt_replicas}\nMissing blocks: {missing_blocks}\n"
        );
        if missing_blocks + under_replicated_blocks + corrupt_replicas > 0 {
            text += "`dfs admin fsck` names the files.\n";
        }
        if braked {
            text += "The namespace was restored: nothing is deleted until `dfs admin accept-restore`.\n";
        }
        let backup = self.backup_ms().map_or("none yet".into(), |it| utc_text(it as i64) + " UTC");
        text += &format!("Last scheduled backup: {backup}\n");
        text += &format!("\nNamenodes ({}):\n", self.namenodes.len());
        for member in &self.namenodes {
            let NamenodeStatus { address, id, version, .. } = member;
            let version =
                if version.is_empty() { String::new() } else { format!(", dfs {version}") };
            text += &format!("{address} (namenode {id}): {}{version}\n", state_of(member));
        }
        let (live, dead): (Vec<_>, Vec<_>) = self.datanodes.iter().partition(|node| node.live);
        for (label, nodes) in [("Live", live), ("Dead", dead)] {
            if label == "Live" || !nodes.is_empty() {
                text += &format!("\n{label} datanodes ({}):\n", nodes.len());
            }
            text.extend(nodes.into_iter().map(datanode_text));
        }
        text
    }
}

fn failed_directories(status: &NodeStatus) -> &[String] {
    status.usage.as_ref().map_or(&[], |usage| &usage.failed_directories)
}

fn datanode_text(status: &NodeStatus) -> String {
    let NodeStatus { name, rack, replicas, version, .. } = status;
    let (node, space) = (status.node.clone().unwrap_or_default(), Space::of([status]).text());
    let duty = match status.duty() {
        Duty::InService => "Normal".into(),
        Duty::Maintenance => {
            format!("In maintenance until {} UTC", utc_text(status.until_ms as i64))
        }
        Duty::Decommission if status.is_decommissioned() => "Decommissioned".into(),
        Duty::Decommission => "Decommission in progress".into(),
    };
    let mut text = format!(
        "\nName: {} (datanode {})\nHostname: {name}\nRack: {rack}\nVersion: {version}\nDecommission Status : {duty}\n{space}Num of Blocks: {replicas}\n",
        node.address, node.id
    );
    text.extend(failed_directories(status).iter().map(|it| format!("Failed directory: {it}\n")));
    if status.backup_ms > 0 {
        text += &format!("Keeps the backup of: {} UTC\n", utc_text(status.backup_ms as i64));
    }
    text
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
