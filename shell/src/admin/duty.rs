//! Takes datanodes out of service, and puts them back.

use std::time::{Duration, Instant};

use dfs_client::{Client, Duty, Error, ErrorKind, NodeId, NodeStatus, Result, settings};

use crate::console::to_stderr;

const POLL: Duration = Duration::from_millis(200);
const PROGRESS_PERIOD: Duration = Duration::from_secs(5);

#[derive(clap::Subcommand, Debug)]
pub enum DutyCommand {
    /// Move every block off datanodes, and wait until they can be switched off for good
    #[command(after_help = "Example:\n  dfs admin decommission datanode-4")]
    Decommission {
        #[command(flatten)]
        nodes: Nodes,
        /// Return at once; `dfs admin datanodes` shows how it goes
        #[arg(long)]
        detach: bool,
    },
    /// Let datanodes be away without their blocks being copied, and wait until none has an only copy
    #[command(after_help = "Example:\n  dfs admin maintenance datanode-2 --for 30m")]
    Maintenance {
        #[command(flatten)]
        nodes: Nodes,
        /// When it ends by itself
        #[arg(long = "for", value_name = "TIME", default_value = "1h", value_parser = settings::parse::period)]
        span: Duration,
        /// Return at once
        #[arg(long)]
        detach: bool,
    },
    /// Put datanodes back in service
    #[command(after_help = "Example:\n  dfs admin recommission datanode-2")]
    Recommission(Nodes),
}

#[derive(clap::Args, Debug)]
pub struct Nodes {
    /// An id, name, address or rack, as `dfs admin datanodes` shows it
    #[arg(required = true, value_name = "NODE")]
    pub(super) nodes: Vec<String>,
}

impl DutyCommand {
    pub async fn run(self, dfs: &Client) -> Result<String> {
        let known = dfs.datanodes().await?;
        match self {
            Self::Decommission { nodes, detach } => {
                let nodes = nodes.find(&known)?;
                warn_if_too_few_stay(dfs, &known, &nodes)?;
                for node in &nodes {
                    dfs.decommission(*node).await?;
                }
                finish(dfs, &nodes, detach, "Decommissioned: no block depends on").await
            }
            Self::Maintenance { nodes, span, detach } => {
                let nodes = nodes.find(&known)?;
                staying(&known, &nodes)?;
                for node in &nodes {
                    dfs.begin_maintenance(*node, span).await?;
                }
                finish(dfs, &nodes, detach, "In maintenance: every block can be read without").await
            }
            Self::Recommission(nodes) => {
                for node in nodes.find(&known)? {
                    dfs.recommission(node).await?;
                }
                Ok(String::new())
            }
        }
    }
}

fn id_of(status: &NodeStatus) -> NodeId {
    NodeId(status.node.as_ref().map_or(0, |node| node.id))
}

impl Nodes {
    pub(super) fn find(&self, known: &[NodeStatus]) -> Result<Vec<NodeId>> {
        let mut found = Vec::new();
        for word in &self.nodes {
            let is_named = |status: &&NodeStatus| {
                let address = status.node.as_ref().map_or("", |node| &node.address);
                [&id_of(status).to_string(), &status.name, address, &status.rack]
                    .contains(&word.as_str())
            };
            let named: Vec<_> = known.iter().filter(is_named).collect();
            match &named[..] {
                [] => {
                    let cause = "no such datanode; see `dfs admin datanodes`";
                    return Err(Error::new(ErrorKind::NotFound, word, cause));
                }
                [first, _, ..] if first.rack != *word => {
                    let cause =
                        "several datanodes go by that; give an id from `dfs admin datanodes`";
                    return Err(Error::invalid(word, cause));
                }
                _ => found.extend(named.into_iter().map(id_of)),
            }
        }
        found.sort();
        found.dedup();
        Ok(found)
    }
}

/// How many live nodes would stay in service. With none, no write could succeed.
fn staying(known: &[NodeStatus], leaving: &[NodeId]) -> Result<usize> {
    let stays =
        |it: &&NodeStatus| it.live && it.duty() == Duty::InService && !leaving.contains(&id_of(it));
    match known.iter().filter(stays).count() {
        0 => Err(Error::invalid("", "no live datanode would stay in service; add one first")),
        count => Ok(count),
    }
}

fn warn_if_too_few_stay(dfs: &Client, known: &[NodeStatus], leaving: &[NodeId]) -> Result<()> {
    let (count, replication) =
        (staying(known, leaving)?, dfs.settings().get(&settings::REPLICATION));
    if count < (replication as usize).min(3) {
        to_stderr(&format!(
            "Only {count} datanode(s) stay in service. Files with more replicas than that hold this up until you add a datanode or run `dfs -setrep`.\n"
        ));
    }
    Ok(())
}

async fn finish(dfs: &Client, nodes: &[NodeId], detach: bool, success: &str) -> Result<String> {
    if detach {
        return Ok(String::new());
    }
    let mut last_word = Instant::now();
    loop {
        let (began, mut blocks) = (Instant::now(), 0);
        for node in nodes {
            blocks += dfs.dependent_blocks(*node).await?;
        }
        if blocks == 0 {
            let ids: Vec<_> = nodes.iter().map(NodeId::to_string).collect();
            return Ok(format!("{success} datanode {}\n", ids.join(", ")));
        }
        if last_word.elapsed() >= PROGRESS_PERIOD {
            to_stderr(&format!("{blocks} block(s) to go; this goes on if you stop waiting\n"));
            last_word = Instant::now();
        }
        // Counting reads every block of the nodes, so it gets a tenth of the time at most.
        tokio::time::sleep(POLL.max(9 * began.elapsed())).await;
    }
}
