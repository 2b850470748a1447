//! Brings nodes up. The caller holds the directory's lock. Either every node asked for runs and
//! is recorded, or none of the new processes is left.

use std::fs::File;
use std::path::Path;
use std::time::{Duration, Instant};

use dfs_client::{Client, Config};
use dfs_protocol::settings::{NODE_NAME, OWN_GATEWAYS, RACK};
use dfs_protocol::{Context, Error, ErrorKind, Result, Settings};

use crate::cluster::STOP_GRACE;
use crate::launch::Launch;
use crate::state::{ANY_PORT, Node, State};
use crate::{Cluster, Role, process};

const JOIN: &str = "--join=";
const REGISTER_LIMIT: Duration = Duration::from_secs(60);
const REGISTER_POLL: Duration = Duration::from_millis(5);

impl Cluster {
    /// Runs `dfs init`, unless an interrupted start already has. It shares `lock`, since it
    /// goes on if this process is killed.
    pub(crate) fn initialize(&self, state: &State, lock: &File) -> Result<()> {
        let dir = self.dir.node(&state.founder().name);
        if dir.join(Config::FILE_NAME).exists() {
            return Ok(());
        }
        if self.config_path().exists() {
            return Err(foreign(&self.config_path()));
        }
        let output =
            self.command().args(["init", "--dir"]).arg(dir).stdin(lock.try_clone()?).output();
        let output = output.about(self.binary.display())?;
        if output.status.success() {
            return Ok(());
        }
        let errors = String::from_utf8_lossy(&output.stderr);
        Err(match errors.lines().find_map(|line| line.strip_prefix("dfs: ")) {
            Some(cause) => Error::new(ErrorKind::Other, "", cause),
            None => Error::new(ErrorKind::Other, "dfs init", output.status),
        })
    }

    /// Starts the nodes that are `wanted` and do not run, and restarts any that runs with other
    /// settings than the cluster now has, or was told of no namenode that it still has.
    pub(crate) fn bring_up(
        &self,
        mut state: State,
        new_settings: &Settings,
        wanted: impl Fn(&Node) -> bool,
    ) -> Result<()> {
        let before = state.clone();
        let namenode = before.founder().name.as_str();
        let client_config = self.own_client_config(namenode)?;
        state.settings.extend(new_settings.given().map(|(key, text, _)| (key.into(), text.into())));
        dfs_disk::create_dir_durably(&self.dir.logs())?;

        // The others need only the namenodes' addresses, so they start while those get ready.
        let (mut launches, namenodes) = (Vec::new(), state.namenodes().len());
        let one_by_one = (0..namenodes).map(|index| index..index + 1);
        for group in one_by_one.chain(std::iter::once(namenodes..state.nodes.len())) {
            let is_last = group.start == namenodes;
            let arguments: Vec<_> =
                state.nodes.iter().map(|node| arguments(&state, node)).collect();
            let mut spawned = Vec::new();
            for index in group {
                let node = &mut state.nodes[index];
                match node.running()? {
                    Some(_) if is_current(node, &arguments[index]) => continue,
                    Some(outdated) => process::stop_all(&[outdated], STOP_GRACE)?,
                    None if wanted(node) => {}
                    None => continue,
                }
                node.arguments.clone_from(&arguments[index]);
                spawned.push((index, Launch::spawn(self, node, namenode)?));
            }
            // A new node listens only once it has joined, so a namenode's failure comes first.
            if is_last {
                launches.iter_mut().try_for_each(Launch::ready)?;
            }
            for (index, mut launch) in spawned {
                launch.listening(self, &mut state.nodes[index], namenode)?;
                launches.push(launch);
            }
        }
        launches.iter_mut().try_for_each(Launch::ready)?;

        let config = self.update_client_config(client_config, &state, new_settings)?;
        let kept: Vec<_> =
            state.with_role(Role::Datanode).filter(|node| before.nodes.contains(node)).collect();
        if state.has_majority()? {
            wait_until_live(&config, &kept)?;
        }
        if state != before {
            state.store(&self.dir.state_file())?;
        }
        launches.into_iter().try_for_each(Launch::release)
    }

    /// The cluster's `client.toml`, if there is one. That of another cluster is refused.
    fn own_client_config(&self, namenode: &str) -> Result<Option<Config>> {
        let path = self.config_path();
        if !path.exists() {
            return Ok(None);
        }
        let config = Config::read(&path)?;
        // If the original is unreadable, the namenode will say what is wrong with its directory.
        match Config::read(&self.dir.node(namenode).join(Config::FILE_NAME)) {
            Ok(original) if original.fingerprint != config.fingerprint => Err(foreign(&path)),
            _ => Ok(Some(config)),
        }
    }

    /// Keeps whatever else the user has put in the file.
    fn update_client_config(
        &self,
        existing: Option<Config>,
        state: &State,
        new_settings: &Settings,
    ) -> Result<Config> {
        let namenodes = state.namenodes().iter().map(|node| node.address.to_string()).collect();
        let gateways: Vec<_> =
            state.with_role(Role::Gateway).map(|node| node.address.to_string()).collect();
        let is_current = |config: &Config| {
            config.namenodes == namenodes && config.settings.get(&OWN_GATEWAYS) == gateways
        };
        let mut config = match existing {
            Some(config) if is_current(&config) && new_settings.given().count() == 0 => {
                return Ok(config);
            }
            Some(config) => config,
            None => {
                let original = self.dir.node(&state.founder().name).join(Config::FILE_NAME);
                let mut config = Config::read(&original)?;
                state.settings.iter().try_for_each(|(key, text)| config.settings.set(key, text))?;
                config
            }
        };
        new_settings.given().try_for_each(|(key, text, _)| config.settings.set(key, text))?;
        config.settings.set(OWN_GATEWAYS.key, &gateways.join(","))?;
        config.namenodes = namenodes;
        config.write(&self.config_path())?;
        Ok(config)
    }
}

fn arguments(state: &State, node: &Node) -> Vec<String> {
    let settings = state.settings.iter().map(|(key, text)| format!("-D{key}={text}"));
    let others =
        state.namenodes().iter().filter(|it| it.name != node.name && it.address != ANY_PORT);
    let site = [(NODE_NAME.key, Some(&node.name)), (RACK.key, node.rack.as_ref())];
    let site = site.into_iter().filter(|_| node.role == Role::Datanode);
    let site = site.filter_map(|(key, text)| Some(format!("-D{key}={}", text?)));
    settings.chain(site).chain(others.map(|other| format!("{JOIN}{}", other.address))).collect()
}

/// Whether a running node can do without `wanted`. From one namenode it learns of the others.
fn is_current(node: &Node, wanted: &[String]) -> bool {
    let is_setting = |word: &&String| !word.starts_with(JOIN);
    let knows_one = node.arguments.iter().any(|word| !is_setting(&word) && wanted.contains(word));
    node.arguments.iter().filter(is_setting).eq(wanted.iter().filter(is_setting))
        && (knows_one || node.role == Role::Namenode)
}

fn foreign(path: &Path) -> Error {
    let cause = "it belongs to another cluster; move it away, or choose another --dir";
    Error::new(ErrorKind::AlreadyExists, path.display(), cause)
}

pub(crate) fn is_serving(node: &Node) -> Result<bool> {
    Ok(node.running()?.is_some_and(|process| !process.is_paused()))
}

/// A datanode that ran all along tells us nothing, and a new namenode may not have heard from it.
fn wait_until_live(config: &Config, datanodes: &[&Node]) -> Result<()> {
    if datanodes.is_empty() {
        return Ok(());
    }
    let wait = async {
        let (client, began) = (Client::new(config)?, Instant::now());
        for node in datanodes {
            while is_serving(node)? && !is_live(&client, node).await? {
                if began.elapsed() > REGISTER_LIMIT {
                    let cause =
                        "it runs but does not reach the namenode; see its log, or restart it";
                    return Err(Error::unavailable(&node.name, cause));
                }
                tokio::time::sleep(REGISTER_POLL).await;
            }
        }
        Ok(())
    };
    match outside_runtime(wait) {
        // A revoked token must not keep a cluster from starting.
        Err(error) if error.kind() == ErrorKind::Unauthenticated => Ok(()),
        outcome => outcome,
    }
}

/// Runs `work` on a thread of its own, since the caller's may already belong to a runtime.
pub(crate) fn outside_runtime<T: Send>(work: impl Future<Output = Result<T>> + Send) -> Result<T> {
    let run = || tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(work);
    let outcome = std::thread::scope(|scope| scope.spawn(run).join());
    outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

async fn is_live(client: &Client, node: &Node) -> Result<bool> {
    let known = client.datanodes().await?.into_iter();
    let mut live = known.filter(|status| status.live).filter_map(|status| status.node);
    Ok(live.any(|live| live.address == node.address.to_string()))
}
