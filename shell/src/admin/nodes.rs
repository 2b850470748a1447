//! Lists the nodes that have a certificate, and removes them.

use dfs_client::{Client, NodeId, Result};
use serde_json::json;

use super::Format;
use super::duty::Nodes;
use crate::console::print_all;
use crate::format::utc_text;

#[derive(clap::Subcommand, Debug)]
pub enum NodesCommand {
    /// List every node that may take part, running or not, with its version and certificate
    #[command(after_help = "Example:\n  dfs admin nodes")]
    Nodes(Format),
    /// Lock nodes of any role out for good. One that is running exits
    #[command(
        after_help = "Example:\n  dfs admin decommission datanode-4 && dfs admin remove-node datanode-4"
    )]
    RemoveNode {
        /// An id from `dfs admin nodes`, or a datanode's name, address or rack
        #[arg(required = true, value_name = "NODE")]
        nodes: Vec<String>,
        /// Remove a datanode even if that loses blocks
        #[arg(long)]
        accept_loss: bool,
    },
}

impl NodesCommand {
    pub async fn run(self, dfs: &Client) -> Result<String> {
        match self {
            Self::Nodes(format) => list(dfs, &format).await,
            Self::RemoveNode { nodes, accept_loss } => remove(dfs, nodes, accept_loss).await,
        }
    }
}

async fn list(dfs: &Client, format: &Format) -> Result<String> {
    let rows = dfs.joined_nodes().await?.into_iter().map(|node| {
        let role = node.role().as_str_name().to_lowercase();
        let [expires_ms, within] = [node.expires_ms, node.within].map(|it| (it > 0).then_some(it));
        let json = json!({
            "id": node.id, "role": role, "host": node.host, "version": node.version,
            "within": within, "certificate_expires_ms": expires_ms,
        });
        let role = within.map_or(role, |datanode| format!("gateway in {datanode}"));
        let expires = expires_ms.map(|it| utc_text(it as i64)).unwrap_or_default();
        ([node.id.to_string(), role, node.host, node.version, expires], json)
    });
    Ok(format.render(["ID", "ROLE", "HOST", "VERSION", "CERTIFICATE ENDS (UTC)"], rows))
}

async fn remove(dfs: &Client, words: Vec<String>, accept_loss: bool) -> Result<String> {
    let (joined, mut found, mut others) = (dfs.joined_nodes().await?, Vec::new(), Vec::new());
    for word in words {
        match joined.iter().find(|node| node.id.to_string() == word) {
            Some(node) => found.push(NodeId(node.id)),
            None => others.push(word),
        }
    }
    found.extend(Nodes { nodes: others }.find(&dfs.datanodes().await?)?);
    for node in found {
        let lost = match accept_loss {
            true => dfs.remove_node_accepting_loss(node).await?,
            false => dfs.remove_node(node).await.map(|()| 0)?,
        };
        print_all(&match lost {
            0 => format!("Removed node {node}\n"),
            _ => format!(
                "Removed node {node}, which leaves {lost} block(s) with no live replica; `dfs admin fsck` names the files\n"
            ),
        })?;
    }
    Ok("A host that has the join secret can join again; `dfs admin join-secret --rotate` ends that\n".into())
}
