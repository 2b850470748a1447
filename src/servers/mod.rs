//! `dfs namenode`, `dfs datanode` and `dfs gateway`: what their processes have in common.

mod gateway;
mod init;
mod joining;
mod memory;
mod node;
mod roles;
mod systemd;

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::{Path, PathBuf};

use dfs_cluster::Undo;
use dfs_cluster::supervised::Starter;
use dfs_monitor::{Endpoint, Kind, Monitor};
use dfs_protocol::{Context, Error, Result, Settings, settings};
use rustix::process::{Resource, Rlimit};
use tokio::net::{TcpListener, TcpSocket};
use tokio::signal::unix::{SignalKind, signal};

pub use self::init::Init;
pub use self::joining::SecretSource;
pub use self::node::Node;
use crate::output;
use crate::signals::StopSignals;

const BACKLOG: u32 = 4096;

#[derive(clap::Subcommand)]
pub enum Command {
    Namenode(roles::Namenode),
    Datanode(roles::Datanode),
    Gateway(gateway::Gateway),
}

#[derive(clap::Args)]
struct Common {
    /// The directory that holds all of this node's state
    #[arg(long)]
    dir: PathBuf,
    /// A TOML file of settings, such as `dfs.heartbeat.interval = "2s"`
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Report to `dfs cluster` on standard input, and leave the caller's session
    #[arg(long, hide = true)]
    supervised: bool,
    /// The port that `dfs cluster` would like metrics on, if the settings name none
    #[arg(long, hide = true)]
    metrics_port: Option<u16>,
}

/// What a role is given to run with.
struct Host {
    settings: Settings,
    signals: StopSignals,
    starter: Option<Starter>,
    monitor: Monitor,
    on_ready: Box<dyn Fn()>,
}

impl Command {
    fn common(&self) -> &Common {
        match self {
            Self::Namenode(role) => &role.common,
            Self::Datanode(role) => &role.common,
            Self::Gateway(role) => &role.common,
        }
    }

    pub fn run(self, settings: Settings) -> Result<u8> {
        self.run_and_tell(settings, Box::new(|| {}))
    }

    pub fn run_and_tell(self, mut settings: Settings, on_ready: Box<dyn Fn()>) -> Result<u8> {
        let common = self.common();
        #[allow(unsafe_code)]
        // SAFETY: so far this process has only parsed its arguments, and has opened nothing.
        let starter = common.supervised.then(|| unsafe { Starter::attach() }).transpose()?;
        prepare_process(&mut settings, common.config.as_deref())?;
        exit_status(self.serve(settings.clone(), StopSignals::catch, starter, on_ready), &settings)
    }

    /// Runs the role on a runtime of its own. Blocks.
    fn serve(
        self,
        settings: Settings,
        signals: impl FnOnce() -> Result<StopSignals>,
        starter: Option<Starter>,
        on_ready: Box<dyn Fn()>,
    ) -> Result<()> {
        // A node that never comes as far as keeping anything leaves no directory.
        let _undo = Undo::making(&self.common().dir);
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .enable_all()
            .thread_keep_alive(memory::SPARE_THREAD_LIFETIME)
            .on_thread_park(memory::release_now_and_then)
            .build()?;
        let outcome = runtime.block_on(async {
            let _hangups = starter.as_ref().map(|_| signal(SignalKind::hangup())).transpose()?;
            let mut host = Host {
                settings,
                signals: signals()?,
                starter,
                monitor: Monitor::default(),
                on_ready,
            };
            let outcome = match self {
                Self::Namenode(role) => role.run(&mut host).await,
                Self::Datanode(role) => role.run(&mut host).await,
                Self::Gateway(role) => role.run(&mut host).await,
            };
            let outcome = host.signals.stop.outcome().and(outcome);
            if let (Err(error), Some(starter)) = (&outcome, &host.starter) {
                starter.failed(error);
            }
            outcome
        });
        runtime.shutdown_background();
        outcome
    }
}

/// Adds the environment and the file to `settings`, starts the log and raises limits.
fn prepare_process(settings: &mut Settings, config: Option<&Path>) -> Result<()> {
    settings.add_environment(std::env::vars_os())?;
    if let Some(path) = config {
        add_file(settings, path).about(path.display())?;
    }
    dfs_monitor::logging::to_stderr(settings)?;
    raise_descriptor_limit();
    memory::allow_huge_pages_on_request();
    Ok(())
}

fn exit_status(outcome: Result<()>, given: &Settings) -> Result<u8> {
    match outcome {
        Err(error) if given.get(&settings::JSON_LOGS) => {
            tracing::error!(%error, "stopping");
            Ok(1)
        }
        outcome => outcome.map(|()| 0),
    }
}

impl Host {
    /// Opens the port for metrics and probes, which says "not ready" until `kind` has started.
    async fn watch(&self, kind: Kind, common: &Common) -> Result<Option<Endpoint>> {
        self.monitor.expect(kind);
        let port = common.metrics_port.unwrap_or(match kind {
            Kind::Namenode => 9880,
            Kind::Datanode | Kind::Worker => 9881,
            Kind::Gateway => 9882,
        });
        let endpoint = self.monitor.listen(&self.settings, port).await?;
        if let Some((starter, endpoint)) = self.starter.as_ref().zip(endpoint.as_ref()) {
            starter.monitoring(endpoint.address);
        }
        Ok(endpoint)
    }

    fn listening(&self, address: SocketAddr) {
        if let Some(starter) = &self.starter {
            starter.listening(address);
        }
    }

    fn ready(&self, role: &str, address: impl std::fmt::Display) {
        (self.on_ready)();
        match &self.starter {
            Some(starter) => starter.ready(),
            None => drop(output::print(format_args!("The {role} is ready at {address}"))),
        }
    }
}

fn add_file(settings: &mut Settings, path: &Path) -> Result<()> {
    let table = std::fs::read_to_string(path)?.parse::<toml::Table>();
    settings.add_table(&table.map_err(|error| {
        Error::invalid(error.to_string().lines().next().unwrap_or_default(), error.message())
    })?)
}

fn raise_descriptor_limit() {
    let most = rustix::process::getrlimit(Resource::Nofile).maximum;
    let raised =
        rustix::process::setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most });
    if let Err(error) = raised {
        tracing::warn!(%error, "cannot raise the limit on open files");
    }
}

fn listen_address(text: &str) -> Result<SocketAddr, &'static str> {
    let address = text.to_socket_addrs().ok().and_then(|mut addresses| addresses.next());
    address.ok_or("expected HOST:PORT, with an address of this host")
}

/// The host is not looked up, since it may not be up yet.
fn host_and_port(text: &str) -> Result<String, &'static str> {
    match text.rsplit_once(':') {
        Some((host, port)) if !host.is_empty() && port.parse::<u16>().is_ok() => Ok(text.into()),
        _ => Err("expected HOST:PORT"),
    }
}

fn listen(address: SocketAddr) -> Result<TcpListener> {
    let listen = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(BACKLOG)
    };
    listen().map_err(|error| dfs_transport::listen_error(address, error))
}
