//! `dfs cluster`.

mod run;

use std::ffi::OsString;
use std::path::PathBuf;

use dfs_client::Config;
use dfs_cluster::{Cluster, Damage, NodeStatus, Options, Role, Status};
use dfs_protocol::{Context, Error, Result, Settings, settings};

use crate::output;

/// Run a cluster on this host, one process per node
#[derive(clap::Subcommand)]
#[command(after_help = "Example:\n  dfs cluster start && dfs -ls / && dfs cluster stop")]
pub enum Command {
    /// Create a cluster, or start whatever of it is not running; -D settings are remembered
    #[command(after_help = "Example:\n  dfs cluster start --datanodes 4 -D dfs.replication=2")]
    Start {
        #[command(flatten)]
        view: View,
        #[command(flatten)]
        shape: Shape,
    },
    /// Stop every node, and keep the data
    #[command(after_help = "Example:\n  dfs cluster stop --dir /tmp/demo")]
    Stop(View),
    /// Show the nodes, and the URL of the gateway
    #[command(after_help = "Example:\n  dfs cluster status --json")]
    Status(View),
    /// Run a command against a throwaway cluster, with DFS_CONFIG, DFS_TOKEN and WEBHDFS_URL set
    #[command(after_help = "Example:\n  dfs cluster run --trust-user-name -- pytest")]
    Run {
        /// Where to make it; if this exists, in a new directory inside [default: $TMPDIR]
        #[arg(long)]
        dir: Option<PathBuf>,
        #[command(flatten)]
        shape: Shape,
        /// The program and its arguments; its exit status is returned
        #[arg(required = true, trailing_var_arg = true)]
        command: Vec<OsString>,
    },
    /// End a node as `kill -9` does
    #[command(after_help = "Example:\n  dfs cluster kill datanode-2")]
    Kill(Target),
    /// Stop a node if it runs, and start it
    #[command(after_help = "Example:\n  dfs cluster restart datanode-2")]
    Restart(Target),
    /// Freeze a node, so that it answers nothing
    #[command(after_help = "Example:\n  dfs cluster pause namenode-1")]
    Pause(Target),
    /// Let a paused node go on
    #[command(after_help = "Example:\n  dfs cluster resume namenode-1")]
    Resume(Target),
    /// Damage one replica of a file, as a failing disk would; again, and it damages another
    #[command(after_help = "Example:\n  dfs cluster corrupt /notes.txt")]
    Corrupt {
        /// A file in the cluster
        path: String,
        #[command(flatten)]
        place: Place,
    },
    /// Remove a throwaway cluster once standard input closes
    #[command(hide = true)]
    Sweep { dir: PathBuf },
}

#[derive(clap::Args)]
pub struct Place {
    /// The cluster's directory [default: that of $DFS_CONFIG if it holds a cluster, or ~/.dfs]
    #[arg(long)]
    dir: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct View {
    #[command(flatten)]
    place: Place,
    /// Print the cluster's status as JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub struct Target {
    /// A name from `dfs cluster status`
    node: String,
    #[command(flatten)]
    place: Place,
}

#[derive(clap::Args)]
pub struct Shape {
    /// How many datanodes [default: 3, or as many as it has]
    #[arg(long, value_name = "N")]
    datanodes: Option<u32>,
    /// How many namenodes: 1, 3 or 5 [default: 1, or as many as it has]
    #[arg(long, value_name = "N")]
    namenodes: Option<u32>,
    /// Deal the datanodes out to this many racks [default: 1, or as many as it has]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    racks: Option<u32>,
    /// Make the gateway believe `user.name=` with no token, as an unsecured Hadoop does
    #[arg(long)]
    trust_user_name: bool,
    /// Make the gateway serve HTTPS; `dfs cluster status` shows the certificate to trust
    #[arg(long)]
    https: bool,
}

impl Command {
    pub fn run(self, settings: &Settings) -> Result<u8> {
        match self {
            Self::Start { view, shape } => {
                let cluster = view.place.cluster()?;
                cluster.start(&shape.options(settings))?;
                view.show(&cluster, |status| format!("{}\n{}", table(status), advice(status)))?;
            }
            Self::Stop(view) => {
                let cluster = view.place.cluster()?;
                cluster.stop()?;
                view.show(&cluster, |status| {
                    format!("Stopped. The data stays in {}", status.dir.display())
                })?;
            }
            Self::Status(view) => view.show(&view.place.cluster()?, table)?,
            Self::Run { dir, shape, command } => {
                return crate::as_client(run::run(dir, shape.options(settings), command));
            }
            Self::Kill(target) => target.place.cluster()?.kill(&target.node)?,
            Self::Restart(target) => target.place.cluster()?.restart(&target.node)?,
            Self::Pause(target) => target.place.cluster()?.pause(&target.node)?,
            Self::Resume(target) => target.place.cluster()?.resume(&target.node)?,
            Self::Corrupt { path, place } => {
                let Damage { node, replica } = place.cluster()?.corrupt(&path)?;
                output::print(format_args!("Damaged the replica on {node}: {}", replica.display()))?
            }
            #[allow(unsafe_code)]
            // SAFETY: so far this process has only parsed its arguments, and has opened nothing.
            Self::Sweep { dir } => unsafe { dfs_cluster::supervised::sweep_after_owner(&dir) }?,
        }
        Ok(0)
    }
}

impl Place {
    fn cluster(&self) -> Result<Cluster> {
        Cluster::at(own_binary()?, self.dir.clone().map_or_else(Cluster::default_dir, Ok)?)
    }
}

impl View {
    fn show(&self, cluster: &Cluster, describe: impl Fn(&Status) -> String) -> Result<()> {
        let status = cluster.status()?;
        if !self.json {
            return output::print(describe(&status));
        }
        let json = serde_json::to_string(&status);
        output::print(json.map_err(|error| Error::invalid(status.dir.display(), error))?)
    }
}

impl Shape {
    fn options(&self, settings: &Settings) -> Options {
        let mut options = options_with(settings);
        if let Some(count) = self.namenodes {
            options = options.namenodes(count);
        }
        if let Some(count) = self.datanodes {
            options = options.datanodes(count);
        }
        if let Some(count) = self.racks {
            options = options.racks(count);
        }
        if self.https {
            options = options.https();
        }
        if self.trust_user_name { options.trust_user_name() } else { options }
    }
}

/// Unknown keys are left out; they have had their warning.
pub fn options_with(settings: &Settings) -> Options {
    let known = settings.given().filter(|(key, ..)| settings::find(key).is_some());
    known.fold(Options::default(), |options, (key, text, _)| options.set(key, text))
}

pub fn own_binary() -> Result<PathBuf> {
    std::env::current_exe().about("the path of this program")
}

fn table(status: &Status) -> String {
    let is_group = status.nodes.iter().filter(|node| node.role == Role::Namenode).count() > 1;
    let row = |node: &NodeStatus| {
        let state = match (node.running, node.paused) {
            (false, _) => "stopped",
            (true, true) => "paused",
            (true, false) if node.leader && is_group => "leading",
            (true, false) => "running",
        };
        let pid = node.pid.map_or("-".into(), |pid| pid.to_string());
        format!("{:<13} {state:<8} {pid:<8} {}\n", node.name, node.address)
    };
    let rows: String = status.nodes.iter().map(row).collect();
    let (dir, url) = (status.dir.display(), &status.webhdfs);
    let trust =
        status.webhdfs_certificate.as_ref().map(|it| format!("\nTrust:     {}", it.display()));
    format!(
        "NODE          STATE    PID      ADDRESS\n{rows}\nDirectory: {dir}\nWebHDFS:   {url}{}\nPages:     {url}/ui/ (`dfs token print` shows the token to sign in with)",
        trust.unwrap_or_default()
    )
}

fn advice(status: &Status) -> String {
    let is_in_use = Config::path().and_then(|path| Ok(std::path::absolute(path)?));
    if is_in_use.is_ok_and(|path| path == status.config) {
        return "\nTry: dfs -ls /".into();
    }
    let path = status.config.to_string_lossy().replace('\'', r"'\''");
    format!("\nTo use it: export DFS_CONFIG='{path}'")
}
