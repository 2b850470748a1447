//! `dfs node`: all the roles of a host in one process, each on threads of its own.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use clap::{FromArgMatches, Subcommand};
use dfs_client::Config;
use dfs_cluster::JOIN_SECRET_FILE;
use dfs_protocol::wire::Role;
use dfs_protocol::{Error, ErrorKind, Result, Settings, settings};
use dfs_transport::{Credentials, NodeIdentity};
use tokio::sync::Notify;

use super::{Command, Init, listen_address, systemd};
use crate::output;
use crate::signals::{Stop, StopSignals};

/// Each needs those before it. They stop in the opposite order.
const ROLES: [Role; 3] = [Role::Namenode, Role::Datanode, Role::Gateway];

/// Run all the servers of a host; on the first, create the cluster too
#[derive(clap::Args)]
#[command(after_help = "Examples:
  dfs node --dir /var/lib/dfs --init --advertise 10.0.0.1
  dfs node --dir /var/lib/dfs --join 10.0.0.1:8020 --secret-file join-secret
  dfs node --config /etc/dfs/node.toml

Each option is also a setting: --dir is dfs.node.dir, or DFS_NODE_DIR.")]
pub struct Node {
    /// The directory that holds one for each role
    #[arg(long)]
    dir: Option<String>,
    /// Create the cluster, unless the directory holds it already
    #[arg(long)]
    init: bool,
    /// A namenode of the cluster to join, or several between commas
    #[arg(long, value_name = "HOST:PORT")]
    join: Option<String>,
    /// A copy of the join secret, for the first start [default: $DFS_JOIN_SECRET]
    #[arg(long, value_name = "FILE")]
    secret_file: Option<String>,
    /// Any of namenode, datanode and gateway [default: the last two; all where the cluster is created]
    #[arg(long, value_name = "A,B")]
    roles: Option<String>,
    /// This host's address for others [default: the one that they see; needed with --init]
    #[arg(long, value_name = "HOST")]
    advertise: Option<String>,
    /// A TOML file of settings
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

impl Node {
    pub fn run(self, mut settings: Settings) -> Result<u8> {
        let options = [
            (settings::NODE_DIR.key, self.dir),
            (settings::NODE_INIT.key, self.init.then(|| "true".into())),
            (settings::NODE_JOIN.key, self.join),
            (settings::NODE_SECRET_FILE.key, self.secret_file),
            (settings::NODE_ROLES.key, self.roles),
            (settings::NODE_ADVERTISE.key, self.advertise),
        ];
        for (key, text) in options {
            text.map_or(Ok(()), |text| settings.set(key, &text))?;
        }
        super::prepare_process(&mut settings, self.config.as_deref())?;
        let plan = Plan::new(&settings)?;
        let commands: Vec<_> =
            plan.roles.iter().map(|role| plan.command(*role, &settings)).collect::<Result<_>>()?;
        if settings.get(&settings::NODE_INIT) && !plan.has_namespace() {
            plan.create_cluster(&settings)?;
        }
        let own_secret = plan.dir_of(Role::Namenode).join(JOIN_SECRET_FILE);
        if settings.get(&settings::NODE_SECRET_FILE).is_none() && own_secret.exists() {
            settings.set(settings::NODE_SECRET_FILE.key, &own_secret.to_string_lossy())?;
        }
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        super::exit_status(runtime.block_on(run_together(commands, &settings)), &settings)
    }
}

struct Plan {
    dir: PathBuf,
    roles: Vec<Role>,
    /// Between brackets, if it is an IPv6 address.
    host: Option<String>,
    /// The namenodes that it was told to join.
    others: Vec<String>,
    /// Where its own namenode is reached, if `host` is known.
    own_namenode: Option<String>,
}

impl Plan {
    fn new(given: &Settings) -> Result<Self> {
        let dir = given.get(&settings::NODE_DIR);
        let dir = dir
            .ok_or_else(|| Error::invalid("", "give --dir, or dfs.node.dir in a --config file"))?;
        let host = Some(given.get(&settings::NODE_ADVERTISE)).filter(|host| !host.is_empty());
        let host = host.map(bracketed).transpose()?;
        let (others, creates) = (given.get(&settings::NODE_JOIN), given.get(&settings::NODE_INIT));
        let mut plan = Self { dir, roles: ROLES.into(), host, others, own_namenode: None };
        let (wanted, is_namenode) =
            (given.get(&settings::NODE_ROLES), creates || plan.has_namespace());
        plan.roles.retain(|role| match wanted.is_empty() {
            true => is_namenode || *role != Role::Namenode,
            false => wanted.contains(role),
        });
        if plan.roles.contains(&Role::Namenode) {
            let listen = listen_address(&given.get(&settings::NAMENODE_LISTEN));
            let port = listen.and_then(|it| {
                Some(it.port()).filter(|port| *port > 0).ok_or("expected a fixed port")
            });
            let port =
                port.map_err(|cause| Error::invalid(settings::NAMENODE_LISTEN.key, cause))?;
            plan.own_namenode = plan.host.as_ref().map(|host| format!("{host}:{port}"));
        }
        let metrics_port = given.get(&settings::METRICS_ADDRESS).and_then(|(_, port)| port);
        let cause = if plan.roles.len() > 1 && metrics_port.is_some_and(|port| port > 0) {
            "each role needs a port of its own for metrics; give dfs.metrics.address only a host"
        } else if creates && !plan.others.is_empty() {
            "give either --init, on the first host, or --join"
        } else if plan.others.is_empty() && !is_namenode {
            "give --join HOST:PORT; or, on the first host, --init"
        } else if plan.others.is_empty() && !plan.roles.contains(&Role::Namenode) {
            "without --join, the roles must include namenode"
        } else if plan.others.is_empty() && plan.host.is_none() {
            "give --advertise, with the address at which other hosts reach this one"
        } else if plan.roles.len() > 1
            && given.get(&settings::METRICS_ADDRESS).is_some_and(|(_, port)| port.is_some())
        {
            "each role serves metrics on a port of its own, so give dfs.metrics.address only a host"
        } else {
            return Ok(plan);
        };
        Err(Error::invalid("", cause))
    }

    fn dir_of(&self, role: Role) -> PathBuf {
        self.dir.join(name(role))
    }

    fn has_namespace(&self) -> bool {
        dfs_namenode::is_initialized(&self.dir_of(Role::Namenode))
    }

    /// The role's own command, as if it had been typed.
    fn command(&self, role: Role, given: &Settings) -> Result<Command> {
        let own = self.own_namenode.clone();
        let (listen, advertise, own) = match role {
            Role::Namenode => (&settings::NAMENODE_LISTEN, own, None),
            Role::Datanode => {
                (&settings::DATANODE_LISTEN, self.host.as_deref().map(String::from), own)
            }
            Role::Gateway => (&settings::GATEWAY_LISTEN, None, own),
        };
        let mut words = vec![name(role), format!("--dir={}", self.dir_of(role).display())];
        words.push(format!("--listen={}", given.get(listen)));
        words.extend(advertise.map(|address| format!("--advertise={address}")));
        words.extend(self.others.iter().chain(&own).map(|address| format!("--join={address}")));
        let parser = Command::augment_subcommands(clap::Command::new("dfs").no_binary_name(true));
        let parsed =
            parser.try_get_matches_from(words).and_then(|it| Command::from_arg_matches(&it));
        parsed.map_err(|error| {
            let text = error.to_string();
            Error::invalid(
                name(role),
                text.lines().next().unwrap_or_default().trim_start_matches("error: "),
            )
        })
    }

    fn create_cluster(&self, given: &Settings) -> Result<()> {
        let dir = self.dir_of(Role::Namenode);
        for role in [Role::Datanode, Role::Gateway] {
            if Credentials::load(&self.dir_of(role))?.is_some() {
                let cause = format!(
                    "no namespace is here, but this host's {} has a cluster; check the mount, restore a backup, or give --join in place of --init",
                    name(role)
                );
                return Err(Error::new(ErrorKind::NotFound, dir.display(), cause));
            }
        }
        let mut defaults = Settings::default();
        for (key, text, _) in given.given().filter(|(key, ..)| !key.starts_with("dfs.node.")) {
            defaults.set(key, text)?;
        }
        let address = self.own_namenode.clone().unwrap_or_default();
        Init::at(&dir, &address).create_or_undo(&defaults)?;
        output::print(next_steps(&dir, &address))
    }
}

fn name(role: Role) -> String {
    role.as_str_name().to_lowercase()
}

fn bracketed(host: String) -> Result<String> {
    match host.trim_matches(['[', ']']).parse::<std::net::Ipv6Addr>() {
        Ok(address) => Ok(format!("[{address}]")),
        Err(_) if host.contains(':') => Err(Error::invalid(
            host,
            "advertise a host with no port; ports are in dfs.node.namenode.listen and its like",
        )),
        Err(_) => Ok(host),
    }
}

fn next_steps(dir: &Path, address: &str) -> String {
    let (dir, config) = (dir.display(), Config::FILE_NAME);
    format!(
        "\
Created a cluster. To add a host, copy {dir}/{JOIN_SECRET_FILE} to it, keeping that private, and run:
  dfs node --dir DIR --join {address} --secret-file {JOIN_SECRET_FILE}
To use it as the superuser:
  DFS_CONFIG={dir}/{config} dfs -ls /"
    )
}

/// Starts each once the one before it is ready. If one ends, they all do, unless it was removed
/// from the cluster: taking out a datanode must not cost a namenode.
async fn run_together(commands: Vec<Command>, settings: &Settings) -> Result<()> {
    let (mut signals, mut running) = (StopSignals::catch()?, Vec::new());
    let (all, roles_left) = (signals.stop.clone(), Arc::new(AtomicUsize::new(commands.len())));
    let serving = async {
        for command in commands {
            let (stop, ready) = (Stop::default(), Arc::new(Notify::new()));
            let (own, all, tell, settings) =
                (stop.clone(), all.clone(), ready.clone(), settings.clone());
            let roles_left = roles_left.clone();
            let serve = move || {
                let tell_ready = tell.clone();
                let on_ready = Box::new(move || tell_ready.notify_one());
                match command.serve(settings, || Ok(StopSignals::only(own)), None, on_ready) {
                    Ok(()) => all.ask(),
                    Err(error)
                        if NodeIdentity::is_removal(&error)
                            && roles_left.fetch_sub(1, Ordering::Relaxed) > 1 =>
                    {
                        tracing::warn!(%error, "the other roles go on without this one");
                        tell.notify_one();
                    }
                    Err(error) => all.fail(error),
                }
            };
            running.push((stop, tokio::task::spawn_blocking(serve)));
            ready.notified().await;
        }
        systemd::notify("READY=1");
        std::future::pending::<()>().await
    };
    signals.unless_stopped(serving).await.ok();
    for (stop, ended) in running.into_iter().rev() {
        stop.ask();
        ended.await.map_err(std::io::Error::other)?;
    }
    all.outcome()
}
