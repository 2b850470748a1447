//! `dfs admin`.

use clap::Subcommand;
use dfs_client::{Client, Error, ErrorKind, NodeId, Result};
use serde_json::json;

use super::Format;

#[derive(Subcommand, Debug)]
pub enum AdminCommand {
    /// List the namenodes, and show which one leads
    Namenodes(Format),
    /// Take a namenode out of the group for good. If it is running, it exits
    RemoveNamenode {
        /// Its id or address, as `dfs admin namenodes` shows it
        namenode: String,
    },
}

impl AdminCommand {
    pub(super) async fn run(self, dfs: &Client) -> Result<String> {
        match self {
            Self::Namenodes(format) => list_namenodes(dfs, &format).await,
            Self::RemoveNamenode { namenode } => {
                let mut members = dfs.namenodes().await?.into_iter();
                let member =
                    members.find(|it| it.address == namenode || it.id.to_string() == namenode);
                let cause = "no such namenode; see `dfs admin namenodes`";
                let member =
                    member.ok_or_else(|| Error::new(ErrorKind::NotFound, namenode, cause))?;
                dfs.remove_namenode(NodeId(member.id)).await.map(|()| String::new())
            }
        }
    }
}

async fn list_namenodes(dfs: &Client, format: &Format) -> Result<String> {
    let rows = dfs.namenodes().await?.into_iter().map(|member| {
        let state = match member {
            _ if member.leader => "leading",
            _ if !member.live => "silent",
            _ if member.voter => "following",
            _ => "joining",
        };
        // One that has always been alone is wherever it has just been reached.
        let address = match member.address.as_str() {
            "" => dfs.namenode_addresses().into_iter().next().unwrap_or_default(),
            recorded => recorded.into(),
        };
        let json =
            json!({"id": member.id, "address": address, "state": state, "voter": member.voter});
        ([member.id.to_string(), address, state.into()], json)
    });
    Ok(format.render(["ID", "ADDRESS", "STATE"], rows))
}
