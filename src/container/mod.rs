//! `dfs container`: the nodes of `compose.yaml`, which may start in any order and any number.
//!
//! Each has a volume at `/data`, and all share `/cluster`, where the first namenode puts the join
//! secret and the superuser's `client.toml`. A node is then run as `dfs namenode`, `dfs datanode`
//! or `dfs gateway` would run it.

mod auth;
mod founding;
mod health;
mod slot;

use std::path::Path;
use std::time::Duration;

use dfs_client::{Client, Config};
use dfs_cluster::JOIN_SECRET_FILE;
use dfs_protocol::{Error, ErrorKind, Result, Settings, settings};
use dfs_transport::Credentials;

use self::auth::Auth;
use self::slot::Slot;
use crate::arguments;
use crate::signals::StopSignals;

const DATA: &str = "/data";
const SHARED: &str = "/cluster";
/// Not a volume: it lasts through a container's restarts, and goes with the container.
const NOTES: &str = "/tmp";
const NAMENODE_PORT: u16 = 8020;
const GATEWAY_PORT: u16 = 9870;
const POLL: Duration = Duration::from_millis(100);

/// Run a node of a test cluster in a container, as compose.yaml does
#[derive(clap::Subcommand)]
#[command(after_help = "Example:\n  dfs container datanode")]
pub enum Command {
    /// Run a namenode. The first of the cluster's creates the cluster
    #[command(after_help = "Example:\n  dfs container namenode")]
    Namenode {
        /// The name by which other containers reach this one
        #[arg(default_value = "namenode")]
        name: String,
        #[command(flatten)]
        cluster: Cluster,
    },
    /// Run a datanode, in the first directory of /data that no other is using
    #[command(after_help = "Example:\n  dfs container datanode --racks 2")]
    Datanode {
        /// Deal the datanodes out to this many racks
        #[arg(long, env = "DFS_RACKS", value_name = "N", default_value = "1")]
        racks: std::num::NonZeroU32,
        #[command(flatten)]
        cluster: Cluster,
    },
    /// Run a gateway, with plain HTTP on port 9870
    #[command(after_help = "Example:\n  dfs container gateway")]
    Gateway(Cluster),
    /// Fail unless this container's node is ready, and the cluster counts on it
    #[command(after_help = "Example:\n  dfs container health")]
    Health,
}

#[derive(clap::Args)]
pub struct Cluster {
    /// The names of the namenodes' containers, between commas
    #[arg(long, env = "DFS_NAMENODES", value_name = "NAMES", value_delimiter = ',')]
    #[arg(default_value = "namenode")]
    namenodes: Vec<String>,
    /// `token:TEXT` to fix the superuser's token, or `trust-user-name` [default: a random token]
    #[arg(long, env = "DFS_AUTH", hide_env_values = true, value_name = "HOW")]
    auth: Option<String>,
}

impl Command {
    pub fn run(self, mut settings: Settings) -> Result<u8> {
        let node_dir = Path::new(DATA).join("node");
        match self {
            Self::Health => crate::as_client(health::check()).map(|()| 0),
            Self::Namenode { name, cluster } => {
                let auth = cluster.begin(&mut settings)?;
                if cluster.namenodes.first() == Some(&name) {
                    founding::found(&node_dir, &cluster.addresses(), &auth)?;
                }
                let own = format!("--advertise={name}:{NAMENODE_PORT}");
                cluster.serve(&["namenode", &own], &node_dir, settings)
            }
            Self::Datanode { racks, cluster } => {
                cluster.begin(&mut settings)?;
                let slot = Slot::take(Path::new(DATA), &Path::new(NOTES).join("dfs-slot"))?;
                let rack = format!("/rack-{}", (slot.number - 1) % racks + 1);
                settings.set_from(settings::Source::File, settings::RACK.key, &rack)?;
                settings.set_from(settings::Source::File, settings::NODE_NAME.key, &slot.name())?;
                cluster.serve(&["datanode"], &Path::new(DATA).join(slot.name()), settings)
            }
            Self::Gateway(cluster) => {
                cluster.begin(&mut settings)?;
                // It crosses only the project's own network, and is published on loopback alone.
                settings.set(settings::INSECURE_HTTP.key, "true")?;
                let listen = format!("--listen=0.0.0.0:{GATEWAY_PORT}");
                cluster.serve(&["gateway", &listen], &node_dir, settings)
            }
        }
    }
}

impl Cluster {
    fn begin(&self, settings: &mut Settings) -> Result<Auth> {
        health::forget()?;
        let auth = Auth::parse(self.auth.as_deref().unwrap_or_default())?;
        auth.apply_to(settings).map(|()| auth)
    }

    fn addresses(&self) -> Vec<String> {
        self.namenodes.iter().map(|name| format!("{name}:{NAMENODE_PORT}")).collect()
    }

    /// `role` is the server's command, and the arguments that only it has.
    fn serve(&self, role: &[&str], dir: &Path, mut settings: Settings) -> Result<u8> {
        let mut words: Vec<String> = role.iter().map(|word| word.to_string()).collect();
        words.push(format!("--dir={}", dir.display()));
        words.push(format!("--join={}", self.addresses().join(",")));
        words.push(format!("--secret-file={SHARED}/{JOIN_SECRET_FILE}"));
        if Credentials::load(dir)?.is_none() {
            let waiting = async {
                let outcome = StopSignals::catch()?.unless_stopped(until_there_is_a_leader()).await;
                outcome.ok().transpose()
            };
            if crate::as_client(waiting)?.is_none() {
                return Ok(0);
            }
        }
        let parsed = arguments::parse(words.into_iter().map(Into::into).collect(), &mut settings);
        match parsed.map_err(|usage| Error::invalid("DFS_NAMENODES", usage.kind()))? {
            arguments::Command::Server(server) => {
                let dir = dir.to_owned();
                server.run_and_tell(settings, Box::new(move || health::note_ready(&dir)))
            }
            _ => unreachable!("each role is a server's command"),
        }
    }
}

fn shared_config() -> Result<Config> {
    Config::read(&Path::new(SHARED).join(Config::FILE_NAME))
}

/// A new node would give up after a while, and its container would be gone when the others came.
async fn until_there_is_a_leader() -> Result<()> {
    let mut has_said_so = false;
    loop {
        match async { Client::new(&shared_config()?)?.namenodes().await }.await {
            Err(error) if error.kind() == ErrorKind::Unavailable => {}
            outcome => return outcome.map(drop),
        }
        if !std::mem::replace(&mut has_said_so, true) {
            crate::output::print("Waiting for a namenode")?;
        }
        tokio::time::sleep(POLL).await;
    }
}
