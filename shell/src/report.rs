//! The state of a cluster, for `dfs admin report` and `hdfs dfsadmin -report`. The text keeps
//! Hadoop's labels, which scripts look for.

use dfs_client::{Client, Duty, NamenodeStatus, NodeStatus, Result, Trouble};
use dfs_views::cluster::{
    Space, backup_ms, datanode_json, failed_directories, namenode_json, namenodes, state_of,
    trouble_json,
};
use serde_json::Value;

use crate::format::{Sizes, utc_text};

pub struct Report {
    namenodes: Vec<NamenodeStatus>,
    datanodes: Vec<NodeStatus>,
    trouble: Trouble,
}

fn space_text(space: Space) -> String {
    let rows = [
        ("Configured Capacity", space.capacity),
        ("DFS Used", space.used),
        ("DFS Remaining", space.remaining),
    ];
    rows.map(|(label, bytes)| format!("{label}: {bytes} ({})\n", Sizes::Human.show(bytes))).concat()
}

impl Report {
    pub async fn fetch(dfs: &Client) -> Result<Self> {
        let (trouble, namenodes) = (dfs.trouble().await?, namenodes(dfs).await?);
        Ok(Self { namenodes, datanodes: dfs.datanodes().await?, trouble })
    }

    pub fn json(&self) -> Value {
        let mut object = Space::live(&self.datanodes).add_to(trouble_json(self.trouble));
        object["restore_awaits_acceptance"] = self.trouble.braked.into();
        object["namenodes"] = self.namenodes.iter().map(namenode_json).collect();
        object["datanodes"] = self.datanodes.iter().map(datanode_json).collect();
        object["backup_ms"] = backup_ms(&self.datanodes).into();
        object
    }

    pub fn text(&self) -> String {
        let Trouble { missing_blocks, under_replicated_blocks, corrupt_replicas, braked } =
            self.trouble;
        let mut text = space_text(Space::live(&self.datanodes));
        text += &format!(
            "Under replicated blocks: {under_replicated_blocks}\nCorrupt replicas: {corrupt_replicas}\nMissing blocks: {missing_blocks}\n"
        );
        if missing_blocks + under_replicated_blocks + corrupt_replicas > 0 {
            text += "`dfs admin fsck` names the files.\n";
        }
        if braked {
            text += "The namespace was restored: nothing is deleted until `dfs admin accept-restore`.\n";
        }
        let backup =
            backup_ms(&self.datanodes).map_or("none yet".into(), |it| utc_text(it as i64) + " UTC");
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

fn datanode_text(status: &NodeStatus) -> String {
    let NodeStatus { name, rack, replicas, version, .. } = status;
    let (node, space) = (status.node.clone().unwrap_or_default(), space_text(Space::of([status])));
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
