//! The handle to a local cluster, and what can be done to its nodes.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use dfs_client::Config;
use dfs_protocol::{Context, Error, Result, Settings, settings};
use rustix::process::Signal;

use crate::directory::Directory;
use crate::process::{self, Process};
use crate::state::{Node, State, running};
use crate::{NodeStatus, Options, Role, Status};

/// A node that takes longer to stop is killed, which loses nothing that was acknowledged.
pub(crate) const STOP_GRACE: Duration = Duration::from_secs(30);

/// The cluster in one directory, running or not. Its nodes outlive this value and this process;
/// see [`Throwaway`](crate::Throwaway) for ones that do not.
///
/// Nodes are named `namenode-1`..., `datanode-1`, `datanode-2`... and `gateway-1`.
#[derive(Clone, Debug)]
pub struct Cluster {
    pub(crate) binary: PathBuf,
    pub(crate) dir: Directory,
}

impl Cluster {
    /// Changes nothing yet. `binary` is the path of `dfs`, or a name to look for in `PATH`.
    pub fn at(binary: impl AsRef<Path>, dir: impl AsRef<Path>) -> Result<Self> {
        let absolute = |path: &Path| std::path::absolute(path).about(format!("{path:?}"));
        let binary = binary.as_ref();
        let is_bare_name = binary.components().count() == 1;
        let binary = if is_bare_name { binary.into() } else { absolute(binary)? };
        Ok(Self { binary, dir: Directory(absolute(dir.as_ref())?) })
    }

    /// The directory of `DFS_CONFIG` if that holds a cluster, or else `~/.dfs`.
    pub fn default_dir() -> Result<PathBuf> {
        let beside_config = Directory(std::path::absolute(Config::path()?)?.with_file_name(""));
        if beside_config.state_file().exists() {
            return Ok(beside_config.0.components().collect());
        }
        Config::default_dir()
    }

    /// Creates the cluster if need be, starts or resumes whatever is not running, and returns once
    /// a write would succeed. New settings restart the nodes that run.
    ///
    /// A failure leaves no new process, and nothing at all of a cluster that is new.
    pub fn start(&self, options: &Options) -> Result<()> {
        let settings = options.checked()?;
        let (lock, mut undo) = self.dir.create_and_lock()?;
        let stored = State::load(&self.dir.state_file())?;
        let is_new = stored.is_none();
        let mut state = stored.unwrap_or_else(State::new);
        let namenodes_before = state.namenodes().len();
        state.grow(options)?;
        if is_new {
            let nodes = state.nodes.iter().map(|node| self.dir.node(&node.name));
            let files = [
                self.dir.logs(),
                self.config_path(),
                self.dir.state_file(),
                self.dir.spare_secret(),
            ];
            nodes.chain(files).for_each(|path| undo.note(path));
            self.initialize(&state, &lock)?;
        } else if state.namenodes().len() > namenodes_before {
            // Once a namenode has joined, the group needs it, even if this start fails.
            state.store(&self.dir.state_file())?;
        }
        self.keep_spare_secret(&state)?;
        running(&state.nodes)?.iter().try_for_each(|process| process.signal(Signal::CONT))?;
        self.bring_up(state, &settings, |_| true)?;
        undo.cancel();
        Ok(())
    }

    /// Stops every node cleanly. The data stays.
    pub fn stop(&self) -> Result<()> {
        let _lock = self.dir.lock()?;
        let state = self.dir.state()?;
        // The others say goodbye to the namenodes, so those go last.
        let (namenodes, others) = state.nodes.split_at(state.namenodes().len());
        process::stop_all(&running(others)?, STOP_GRACE)?;
        process::stop_all(&running(namenodes)?, STOP_GRACE)
    }

    /// Ends a node as `kill -9` does, and waits until it is gone.
    pub fn kill(&self, node: &str) -> Result<()> {
        let _lock = self.dir.lock()?;
        process::kill_all(&running([self.dir.state()?.node(node)?])?)
    }

    /// Ends every node at once, as `kill -9` does.
    pub fn kill_all(&self) -> Result<()> {
        let _lock = self.dir.lock()?;
        process::kill_all(&running(&self.dir.state()?.nodes)?)
    }

    /// Stops a node cleanly if it runs, starts it, and waits until it serves.
    pub fn restart(&self, node: &str) -> Result<()> {
        let _lock = self.dir.lock()?;
        let state = self.dir.state()?;
        let node = state.node(node)?.clone();
        if node.role == Role::Datanode && !state.has_majority()? {
            let cause = match state.namenodes() {
                [only] => format!("it cannot register; restart {} first", only.name),
                _ => "it cannot register; restart a majority of the namenodes first".into(),
            };
            return Err(Error::unavailable(node.name, cause));
        }
        process::stop_all(&running([&node])?, STOP_GRACE)?;
        self.bring_up(state, &Settings::default(), |other| other.name == node.name)
    }

    /// Freezes a node: it keeps its connections, and answers nothing.
    pub fn pause(&self, node: &str) -> Result<()> {
        self.process_of(node)?.pause()
    }

    /// Lets a paused node go on.
    pub fn resume(&self, node: &str) -> Result<()> {
        self.process_of(node)?.signal(Signal::CONT)
    }

    /// Looks at every node's process.
    pub fn status(&self) -> Result<Status> {
        let state = self.dir.state()?;
        let gateway = state.node(&Role::Gateway.to_string())?;
        let leader = self.leader(&state)?;
        let mut given = Settings::default();
        state.settings.iter().try_for_each(|(key, text)| given.set(key, text))?;
        let scheme = if given.serves_https() { "https" } else { "http" };
        let is_generated =
            given.serves_https() && given.get(&settings::HTTPS_CERTIFICATE).is_none();
        Ok(Status {
            dir: self.dir().into(),
            config: self.config_path(),
            webhdfs: format!("{scheme}://{}", gateway.address),
            webhdfs_certificate: is_generated
                .then(|| self.dir.node(&gateway.name).join(settings::HTTPS_AUTHORITY_FILE)),
            nodes: state
                .nodes
                .iter()
                .map(|node| self.describe(node, leader))
                .collect::<Result<_>>()?,
        })
    }

    /// Looks at one node's process.
    pub fn node(&self, name: &str) -> Result<NodeStatus> {
        let state = self.dir.state()?;
        let node = state.node(name)?;
        self.describe(node, if node.role == Role::Namenode { self.leader(&state)? } else { None })
    }

    /// The cluster's directory, as an absolute path.
    pub fn dir(&self) -> &Path {
        &self.dir.0
    }

    /// The superuser's `client.toml`, which is the value for `DFS_CONFIG`.
    pub fn config_path(&self) -> PathBuf {
        self.dir.client_config()
    }

    /// What a client needs to call as the superuser, with the cluster's settings.
    pub fn config(&self) -> Result<Config> {
        Config::read(&self.config_path())
    }

    /// `DFS_CONFIG`, `DFS_TOKEN`, `WEBHDFS_URL` and, if there is one, `WEBHDFS_CERTIFICATE`, for a
    /// program that is to use the cluster.
    pub fn environment(&self) -> Result<Vec<(&'static str, std::ffi::OsString)>> {
        let status = self.status()?;
        let mut variables = vec![
            ("DFS_CONFIG", self.config_path().into()),
            ("DFS_TOKEN", self.config()?.token.into()),
            ("WEBHDFS_URL", status.webhdfs.into()),
        ];
        variables.extend(status.webhdfs_certificate.map(|it| ("WEBHDFS_CERTIFICATE", it.into())));
        Ok(variables)
    }

    /// The binary, with nothing of the caller's that could belong to another cluster.
    pub(crate) fn command(&self) -> Command {
        let mut command = Command::new(&self.binary);
        for variable in ["DFS_CONFIG", "DFS_TOKEN", "DFS_JOIN_SECRET"] {
            command.env_remove(variable);
        }
        command.current_dir("/");
        command
    }

    fn process_of(&self, name: &str) -> Result<Process> {
        let cause = format!("it is not running; run `dfs cluster restart {name}`");
        self.dir.state()?.node(name)?.running()?.ok_or_else(|| Error::unavailable(name, cause))
    }

    fn describe(&self, node: &Node, leader: Option<&Node>) -> Result<NodeStatus> {
        let process = node.running()?;
        Ok(NodeStatus {
            name: node.name.clone(),
            role: node.role,
            pid: process.as_ref().map(|process| process.pid),
            dir: self.dir.node(&node.name),
            log: self.dir.log(&node.name),
            address: node.address,
            metrics: node.metrics.map(|address| format!("http://{address}/metrics")),
            running: process.is_some(),
            paused: process.as_ref().is_some_and(Process::is_paused),
            leader: leader == Some(node),
        })
    }
}
