//! `dfs admin`.

use clap::Subcommand;
use dfs_client::{Client, DfsPath, Error, ErrorKind, NodeId, Result, Settings};
use dfs_views::cluster as view;

use futures_util::future::LocalBoxFuture;

use super::duty::DutyCommand;
use super::nodes::NodesCommand;
use super::{Format, with_client};
use crate::console::print_all;
use crate::health::trees;
use crate::report::Report;

#[derive(Subcommand, Debug)]
pub enum AdminCommand {
    /// Show the space, the nodes, and how many blocks are at risk
    #[command(after_help = "Example:\n  dfs admin report")]
    Report {
        /// Print one JSON object
        #[arg(long)]
        json: bool,
    },
    /// Have every replica below PATH verified now, and what is damaged replaced
    #[command(after_help = "Example:\n  dfs admin scrub /data")]
    Scrub {
        #[arg(default_value = "/")]
        path: String,
    },
    /// List the datanodes, with their racks and states
    #[command(after_help = "Example:\n  dfs admin datanodes --json")]
    Datanodes(Format),
    #[command(flatten)]
    Duty(DutyCommand),
    #[command(flatten)]
    Joined(NodesCommand),
    /// Keep a restored namespace: let replicas be deleted, and files appended to, again
    #[command(after_help = "Example:\n  dfs admin accept-restore")]
    AcceptRestore,
    /// List the namenodes, and show which one leads
    #[command(after_help = "Example:\n  dfs admin namenodes")]
    Namenodes(Format),
    /// Take a namenode out of the group for good. If it is running, it exits
    #[command(after_help = "Example:\n  dfs admin remove-namenode 10.0.0.3:8020")]
    RemoveNamenode {
        /// Its id or address, as `dfs admin namenodes` shows it
        namenode: String,
    },
}

impl AdminCommand {
    /// `settings` holds the `-D` options.
    pub fn run(self, settings: Settings) -> LocalBoxFuture<'static, Result<()>> {
        Box::pin(async move {
            print_all(&with_client(&settings, async |dfs| self.answer(dfs).await).await?)
        })
    }

    async fn answer(self, dfs: &Client) -> Result<String> {
        match self {
            Self::Report { json: true } => Ok(format!("{:#}\n", Report::fetch(dfs).await?.json())),
            Self::Report { json: false } => Ok(Report::fetch(dfs).await?.text()),
            Self::Scrub { path } => scrub(dfs, &DfsPath::parse(&path)?).await,
            Self::Datanodes(format) => list_datanodes(dfs, &format).await,
            Self::Duty(command) => command.run(dfs).await,
            Self::Joined(command) => command.run(dfs).await,
            Self::AcceptRestore => dfs.accept_restore().await.map(|()| String::new()),
            Self::Namenodes(format) => list_namenodes(dfs, &format).await,
            Self::RemoveNamenode { namenode } => {
                let mut members = view::namenodes(dfs).await?.into_iter();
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
    let rows = view::namenodes(dfs).await?.into_iter().map(|member| {
        let cells = [member.id.to_string(), member.address.clone(), view::state_of(&member).into()];
        (cells, view::namenode_json(&member))
    });
    Ok(format.render(["ID", "ADDRESS", "STATE"], rows))
}

async fn list_datanodes(dfs: &Client, format: &Format) -> Result<String> {
    let rows = dfs.datanodes().await?.into_iter().map(|status| {
        let (json, node) = (view::datanode_json(&status), status.node.clone().unwrap_or_default());
        let state =
            format!("{}, {}", if status.live { "live" } else { "silent" }, view::duty_of(&status));
        (
            [
                node.id.to_string(),
                status.name,
                node.address,
                status.rack,
                status.replicas.to_string(),
                state,
            ],
            json,
        )
    });
    Ok(format.render(["ID", "NAME", "ADDRESS", "RACK", "BLOCKS", "STATE"], rows))
}

async fn scrub(dfs: &Client, path: &DfsPath) -> Result<String> {
    let mut replicas = 0;
    for top in trees(dfs, path).await? {
        let mut files = dfs.check_files(&top).scrub();
        while let Some((_, file)) = files.next().await.transpose()? {
            let closed = file.blocks.iter().filter(|block| !block.open);
            replicas += closed.map(|block| block.live.len()).sum::<usize>();
        }
    }
    Ok(format!("{replicas} replicas are being verified; `dfs admin fsck` shows what is found\n"))
}
