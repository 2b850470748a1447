//! Gets as far as it can: this host, the configuration, a namenode, then every node. What stops it
//! is a finding, and no step waits long.

use std::time::Duration;

use dfs_client::fs::Uri;
use dfs_client::{Client, Config};
use dfs_compute::Sandbox;
use dfs_monitor::checkup;
use dfs_protocol::wire::{
    Checkup, Examination, ExamineCluster, ExaminedNode, NodeAddress, Probe, Role, Trouble,
};
use dfs_protocol::{Error, ErrorKind, Result, Settings, now_ms, settings};
use dfs_transport::Trust;
use dfs_transport::rpc::Connector;
use futures_util::future::join_all;
use rustix::process::{Resource, getrlimit};
use tokio::net::TcpStream;

use super::problems::*;
use super::report::{Check, Report};

const THIS_HOST: &str = "this host";
/// Long enough for an election.
const LEADER_WAIT: &str = "3s";
const CONNECT_LIMIT: Duration = Duration::from_secs(3);
const CALL_LIMIT: Duration = Duration::from_secs(10);
/// The leader ends a round sooner, but may have another doctor's to end first.
const EXAMINATION_LIMIT: Duration = Duration::from_secs(40);
/// The most datanodes that this host probes. It draws them anew each time.
const PROBED_DATANODES: usize = 32;

/// A node, or this host.
pub struct Subject {
    pub label: String,
    /// `None` for this host.
    pub role: Option<Role>,
    pub facts: ExaminedNode,
}

/// This host comes first.
pub async fn subjects(settings: &Settings, report: &mut Report) -> Vec<Subject> {
    let (mut own, mut nodes, mut clock_ahead_ms) = (checkup::of_this_process(), Vec::new(), 0);
    if let Some((dfs, is_direct)) = connect(settings, report).await {
        let asked_ms = now_ms();
        let (probes, examination, trouble) = tokio::join!(
            probe_datanodes(&dfs, is_direct),
            within(EXAMINATION_LIMIT, dfs.call(ExamineCluster {})),
            within(CALL_LIMIT, dfs.trouble()),
        );
        trouble.map(|trouble| judge_blocks(trouble, report)).ok();
        match examination {
            Ok(examination) => {
                clock_ahead_ms = own_clock_ahead_ms(&examination, asked_ms);
                nodes = listed(examination);
                if !nodes.iter().any(|it| it.role == Some(Role::Datanode)) {
                    report.find(NO_DATANODE, THIS_HOST, "the namenode lists none");
                }
            }
            Err(error) => refused(&error, report),
        }
        for (node, probe) in probes {
            own.datanodes.push(probe);
            if !nodes.iter().any(|it| it.facts.node.as_ref() == Some(&node)) {
                // Not examined, so its silence is no finding.
                let facts = ExaminedNode { node: Some(node), may_be_away: true, ..<_>::default() };
                nodes.push(Subject::node(Role::Datanode, facts));
            }
        }
        dfs.close().await;
    }
    if nodes.iter().all(|node| node.facts.checkup.is_none()) {
        examine_as_server(&mut own, settings, report);
    } else {
        // A client needs few.
        own.open_file_limit = 0;
    }
    let facts = ExaminedNode { checkup: Some(own), clock_ahead_ms, ..ExaminedNode::default() };
    nodes.insert(0, Subject { label: THIS_HOST.into(), role: None, facts });
    nodes
}

impl Subject {
    fn node(role: Role, facts: ExaminedNode) -> Self {
        let NodeAddress { id, address } = facts.node.clone().unwrap_or_default();
        let known_by: Vec<_> =
            [facts.name.as_str(), &address].into_iter().filter(|it| !it.is_empty()).collect();
        let mut label = format!("{} {id}", role.as_str_name().to_lowercase());
        if !known_by.is_empty() {
            label += &format!(" ({})", known_by.join(", "));
        }
        Self { label, role: Some(role), facts }
    }
}

fn listed(Examination { namenodes, datanodes, gateways }: Examination) -> Vec<Subject> {
    let roles =
        [(Role::Namenode, namenodes), (Role::Datanode, datanodes), (Role::Gateway, gateways)];
    let of_role =
        |(role, nodes): (_, Vec<_>)| nodes.into_iter().map(move |it| Subject::node(role, it));
    roles.into_iter().flat_map(of_role).collect()
}

/// A client that the leader has answered, and whether it reaches nodes without a gateway's help.
async fn connect(settings: &Settings, report: &mut Report) -> Option<(Client, bool)> {
    report.examine(Check::Config);
    let configure = || {
        let mut config = Config::load()?.with_arguments(settings)?;
        config.settings.set(settings::RETRY_WINDOW.key, LEADER_WAIT)?;
        Ok::<_, Error>((Client::new(&config)?, Connector::new(&Trust::client(config.fingerprint))?))
    };
    let is_named = std::env::var_os("DFS_CONFIG").is_some_and(|path| !path.is_empty());
    let is_absent = !is_named && !Config::path().is_ok_and(|path| path.exists());
    let problem = if is_absent { NO_CLUSTER } else { BAD_CONFIG };
    let (dfs, connector) =
        configure().map_err(|error| report.find(problem, THIS_HOST, error)).ok()?;

    let addresses = dfs.namenode_addresses();
    let is_direct = !addresses.iter().any(|address| address.contains("://"));
    if is_direct {
        let nodes: Vec<_> =
            addresses.into_iter().map(|address| NodeAddress { id: 0, address }).collect();
        let probes = join_all(nodes.iter().map(|it| checkup::probe_namenode(&connector, it))).await;
        let is_down = probes.iter().all(|probe| !probe.failure.is_empty());
        for (node, probe) in nodes.iter().zip(&probes) {
            report.examine(Check::Tcp);
            if !probe.failure.is_empty() {
                let problem = if is_down { CLUSTER_DOWN } else { CLIENT_TCP_BLOCKED };
                report.find(problem, &node.address, &probe.failure);
            }
        }
        if is_down && !probes.is_empty() {
            return None;
        }
    }
    probe_gateways(&dfs, report).await;
    let answer = within(CALL_LIMIT, dfs.call(dfs_protocol::wire::WhoAmI {})).await;
    answer.map_err(|error| refused(&error, report)).ok()?;
    Some((dfs, is_direct))
}

/// The leader forgets a gateway that has died, so only this client's settings tell of it.
async fn probe_gateways(dfs: &Client, report: &mut Report) {
    let listed = dfs.settings().get(&settings::OWN_GATEWAYS);
    let addresses: Vec<_> =
        listed.iter().map(|it| Uri::parse(it).map_or(it.as_str(), |uri| uri.authority)).collect();
    let outcomes = join_all(addresses.iter().copied().map(reach)).await;
    for (address, outcome) in addresses.into_iter().zip(outcomes) {
        if let Err(error) = outcome {
            report.find(GATEWAY_DOWN, address, error);
        }
    }
}

async fn reach(address: &str) -> Result<()> {
    let connecting = async { TcpStream::connect(address).await.map(drop).map_err(Error::from) };
    within(CONNECT_LIMIT, connecting).await
}

fn refused(error: &Error, report: &mut Report) {
    let problem = match error.kind() {
        ErrorKind::Unauthenticated => BAD_TOKEN,
        ErrorKind::PermissionDenied => NOT_SUPERUSER,
        ErrorKind::InvalidInput => BAD_CONFIG,
        ErrorKind::Unsupported => MIXED_VERSIONS,
        _ => NO_LEADER,
    };
    report.find(problem, THIS_HOST, error);
}

async fn probe_datanodes(dfs: &Client, is_direct: bool) -> Vec<(NodeAddress, Probe)> {
    let known = within(CALL_LIMIT, dfs.datanodes()).await.unwrap_or_default();
    let live = known.into_iter().filter(|it| it.live && is_direct).filter_map(|it| it.node);
    let drawn = fastrand::choose_multiple(live, PROBED_DATANODES);
    let probes = join_all(drawn.iter().map(|node| dfs.dialer().probe(node))).await;
    drawn.into_iter().zip(probes).collect()
}

/// The leader's checkup began after this host asked and ended before now, as did any that agrees with it.
fn own_clock_ahead_ms(examination: &Examination, asked_ms: u64) -> i64 {
    let mut agreeing = examination.namenodes.iter().filter(|node| node.clock_ahead_ms == 0);
    let reference = agreeing.find_map(|node| node.checkup.as_ref());
    reference.map_or(0, |it| checkup::clock_ahead_ms(it, asked_ms, now_ms()).saturating_neg())
}

fn judge_blocks(trouble: Trouble, report: &mut Report) {
    report.examine(Check::Blocks);
    let counts = [
        (MISSING_BLOCKS, trouble.missing_blocks, "missing blocks"),
        (WEAK_BLOCKS, trouble.under_replicated_blocks, "under-replicated blocks"),
        (WEAK_BLOCKS, trouble.corrupt_replicas, "corrupt replicas"),
    ];
    for (problem, count, what) in counts.into_iter().filter(|(_, count, _)| *count > 0) {
        report.find(problem, "the cluster", format_args!("{what}: {count}"));
    }
    if trouble.braked {
        report.find(RESTORE_PENDING, "the cluster", "a datanode has seen later changes");
    }
}

/// With no node to ask, finds out what one would meet on this host.
fn examine_as_server(own: &mut Checkup, settings: &Settings, report: &mut Report) {
    // A node raises its limit this far.
    own.open_file_limit = getrlimit(Resource::Nofile).maximum.unwrap_or(u64::MAX);
    let dir = Config::default_dir().unwrap_or_default();
    own.disks.extend(dir.ancestors().find(|dir| dir.is_dir()).map(checkup::disk));
    let try_sandbox = || {
        let mut settings = settings.clone();
        settings.add_environment(std::env::vars_os())?;
        Sandbox::try_out(tempfile::tempdir()?.path(), &settings)
    };
    own.sandbox = try_sandbox().map_err(|error| report.find(NO_SANDBOX, THIS_HOST, error)).ok();
}

async fn within<T>(limit: Duration, call: impl Future<Output = Result<T>>) -> Result<T> {
    let late = |_| Error::unavailable("", format!("no answer within {} s", limit.as_secs()));
    tokio::time::timeout(limit, call).await.map_err(late)?
}
