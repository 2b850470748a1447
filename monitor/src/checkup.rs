//! Gathers the facts that `dfs doctor` judges: this process, its disks, and its paths to other nodes.

use std::path::Path;
use std::time::Duration;

use dfs_protocol::wire::{Checkup, CheckupOrder, DiskState, NodeAddress, Probe, ReportCheckup};
use dfs_protocol::{Error, Fingerprint, Result, Version, now_ms};
use dfs_transport::Trust;
use dfs_transport::quic::{self, Dialer};
use dfs_transport::rpc::Connector;
use futures_util::future::join_all;
use tokio::runtime::Handle;

use crate::{Kind, Monitor, process};

/// No checkup takes longer, unless its process stands still.
pub const TIME_LIMIT: Duration = Duration::from_secs(6);
/// For a connection over TCP, and for the disks.
const STEP_LIMIT: Duration = Duration::from_secs(3);

/// Does the checkups of one node.
#[derive(Clone)]
pub struct Examiner {
    monitor: Monitor,
    kinds: &'static [Kind],
    cluster: Fingerprint,
    runtime: Handle,
}

impl Examiner {
    /// `kinds` are the parts that make up the node. Checkups run on the caller's runtime.
    pub fn new(monitor: &Monitor, kinds: &'static [Kind], cluster: Fingerprint) -> Self {
        Self { monitor: monitor.clone(), kinds, cluster, runtime: Handle::current() }
    }

    pub async fn check(&self, order: CheckupOrder) -> Result<Checkup> {
        let this = self.clone();
        let checking = self.runtime.spawn(async move { this.gather(order).await });
        checking.await.map_err(std::io::Error::other)?
    }

    /// What to send the leader that gave `order`.
    pub async fn report(&self, order: CheckupOrder) -> ReportCheckup {
        ReportCheckup { id: order.id, checkup: self.check(order).await.ok() }
    }

    async fn gather(&self, order: CheckupOrder) -> Result<Checkup> {
        let (own, trust) = (of_this_process(), Trust::client(self.cluster));
        let (connector, dialer) = (Connector::new(&trust)?, Dialer::new(&trust)?);
        let (mut checkup, namenodes, datanodes) = tokio::join!(
            self.examine_parts(own),
            join_all(order.namenodes.iter().map(|node| probe_namenode(&connector, node))),
            join_all(order.datanodes.iter().map(|node| dialer.probe(node))),
        );
        dialer.close();
        (checkup.namenodes, checkup.datanodes, checkup.ended_ms) = (namenodes, datanodes, now_ms());
        Ok(checkup)
    }

    async fn examine_parts(&self, mut own: Checkup) -> Checkup {
        own.obstacles.extend(self.kinds.first().and_then(|kind| self.monitor.obstacle(*kind)));
        let (mut parts, mut checkup) = (self.monitor.parts(), own.clone());
        parts.retain(|(kind, _)| self.kinds.contains(kind));
        let examining = tokio::task::spawn_blocking(move || {
            parts.iter().for_each(|(_, part)| part.examine(&mut checkup));
            checkup
        });
        if let Ok(Ok(checkup)) = tokio::time::timeout(STEP_LIMIT, examining).await {
            return checkup;
        }
        own.obstacles.push("its disks do not answer".into());
        own
    }
}

/// A checkup with only what every process has.
pub fn of_this_process() -> Checkup {
    let (receive, send) = quic::buffer_limits().unwrap_or_default();
    Checkup {
        version: Version::own().to_string(),
        began_ms: now_ms(),
        open_files: process::open_files(),
        open_file_limit: process::open_file_limit(),
        receive_buffer: receive as u64,
        send_buffer: send as u64,
        ..Checkup::default()
    }
}

/// The file system that holds `path`. It may block.
pub fn disk(path: &Path) -> DiskState {
    let state = DiskState { path: path.display().to_string(), ..DiskState::default() };
    match rustix::fs::statfs(path) {
        Ok(found) => DiskState {
            capacity: found.f_blocks.saturating_mul(found.f_frsize as u64),
            available: found.f_bavail.saturating_mul(found.f_frsize as u64),
            file_system: found.f_type as u64,
            ..state
        },
        Err(error) => {
            DiskState { failure: Error::from(std::io::Error::from(error)).to_string(), ..state }
        }
    }
}

/// Connects over TCP, as far as the namenode's certificate. An id of 0 stands for any.
pub async fn probe_namenode(connector: &Connector, node: &NodeAddress) -> Probe {
    let failure = match tokio::time::timeout(STEP_LIMIT, connector.connect(&node.address)).await {
        Ok(Ok(channel)) if [0, channel.node().0].contains(&node.id) => String::new(),
        Ok(Ok(channel)) => format!("namenode {} answers there instead", channel.node()),
        Ok(Err(error)) => error.cause().into(),
        Err(_) => "no answer over TCP".into(),
    };
    Probe { node: node.id, failure, ..Probe::default() }
}

/// How far the clock that timed `checkup` is certainly ahead of another, by which it was asked for
/// at `asked_ms` and had arrived at `answered_ms`. Delays only bring the result nearer to 0.
pub fn clock_ahead_ms(checkup: &Checkup, asked_ms: u64, answered_ms: u64) -> i64 {
    let at_least = checkup.ended_ms.wrapping_sub(answered_ms) as i64;
    let at_most = checkup.began_ms.wrapping_sub(asked_ms) as i64;
    at_least.max(at_most.min(0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_delay_is_never_taken_for_a_wrong_clock() {
        let ahead = |began_ms, ended_ms| {
            clock_ahead_ms(&Checkup { began_ms, ended_ms, ..Checkup::default() }, 10_000, 19_000)
        };
        assert_eq!([ahead(10_000, 10_001), ahead(18_000, 19_000)], [0, 0]);
        assert_eq!([ahead(70_010, 78_990), ahead(5_010, 13_990)], [59_990, -4_990]);
    }
}
