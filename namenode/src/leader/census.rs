//! The metrics of the whole cluster, which only the leader knows.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use dfs_monitor::Scrape;
use dfs_protocol::wire::{Duty, NodeStatus, Trouble, Usage};
use dfs_protocol::{NodeId, Result};
use parking_lot::Mutex;

use super::Leader;
use super::roster::Health;

/// Counting the blocks in trouble takes at most this share of the time, however often it is asked.
const COUNTING_SHARE: u32 = 20;
const SHORTEST_REST: Duration = Duration::from_millis(200);

#[derive(Default)]
pub struct Census {
    /// When the next count may begin. Held while counting.
    due: tokio::sync::Mutex<Option<Instant>>,
    trouble: Mutex<Option<Trouble>>,
}

impl Leader {
    pub async fn recount(self: Arc<Self>) {
        let (Ok(mut due), began) = (self.census.due.try_lock(), Instant::now()) else { return };
        if due.is_none_or(|due| due <= began) {
            let trouble = self.clone().count_trouble().await.ok();
            *self.census.trouble.lock() = trouble;
            *due = Some(began + SHORTEST_REST.max(began.elapsed() * COUNTING_SHARE));
        }
    }

    pub fn measure(&self, scrape: &mut Scrape) -> Result<()> {
        let (totals, blocks) = self.parts.storage.read().census()?;
        scrape.gauge("dfs_files", "Files.", totals.files as u64);
        scrape.gauge("dfs_directories", "Directories.", totals.directories as u64);
        scrape.gauge("dfs_file_bytes", "The length of all files.", totals.length as u64);
        scrape.gauge("dfs_blocks", "Blocks, with those that are yet to be freed.", blocks);
        let sessions = self.renewals.lock().len() as u64;
        scrape.gauge("dfs_sessions", "Clients that have a session.", sessions);
        let gateways = self.gateways.lock().addresses(Instant::now()).len() as u64;
        scrape.gauge("dfs_gateways", "Gateways that have called lately.", gateways);
        let trouble = *self.census.trouble.lock();
        trouble.inspect(|trouble| measure_trouble(scrape, trouble));
        let nodes = self.list_nodes(&self.parts.storage.read())?.nodes;
        self.measure_datanodes(scrape, &nodes);
        Ok(())
    }

    fn measure_datanodes(&self, scrape: &mut Scrape, nodes: &[NodeStatus]) {
        let state_of = |node: &NodeStatus| {
            let id = NodeId(node.node.as_ref().map_or(0, |it| it.id));
            match self.roster.lock().health(id, Instant::now()) {
                _ if node.is_decommissioned() => "decommissioned",
                _ if node.duty() == Duty::Maintenance => "maintenance",
                Health::Live => "live",
                Health::Awaited | Health::Stale => "stale",
                Health::Dead => "dead",
            }
        };
        let states: Vec<_> = nodes.iter().map(state_of).collect();
        let row =
            |state| ([("state", state)], states.iter().filter(|it| **it == state).count() as u64);
        let rows = ["live", "stale", "dead", "maintenance", "decommissioned"].map(row);
        scrape.gauges("dfs_datanodes", "Datanodes, by state.", rows);

        let of_live = |figure: fn(&Usage) -> u64| {
            let usages = nodes.iter().filter(|it| it.live).filter_map(|it| it.usage.as_ref());
            usages.map(figure).fold(0, u64::saturating_add)
        };
        let (capacity, available) = (of_live(|it| it.capacity), of_live(|it| it.available));
        scrape.gauge("dfs_capacity_bytes", "The size of live datanodes' disks.", capacity);
        scrape.gauge("dfs_available_bytes", "The room for blocks on those.", available);
        let used = nodes.iter().map(|it| it.used).sum();
        scrape.gauge("dfs_used_bytes", "The size of all recorded replicas.", used);
        let failed = of_live(|it| it.failed_directories.len() as u64);
        scrape.gauge("dfs_failed_disks", "Live datanodes' data directories out of use.", failed);
        scrape.gauge(
            "dfs_backup_timestamp_seconds",
            "When the newest backup that a datanode keeps was taken, or 0.",
            nodes.iter().map(|it| it.backup_ms / 1000).max().unwrap_or(0),
        );
    }

    /// Where the datanodes and gateways serve their metrics.
    pub fn metrics_addresses(&self) -> Result<Vec<String>> {
        let nodes = self.list_nodes(&self.parts.storage.read())?.nodes;
        let of_datanodes = nodes.into_iter().filter_map(|status| {
            let (host, _) = status.node.as_ref()?.address.rsplit_once(':')?;
            reachable(&status.usage.as_ref()?.metrics_address, host)
        });
        let gateways = self.gateways.lock().list(Instant::now());
        let own_processes = gateways.iter().filter(|gateway| gateway.datanode == 0);
        let of_gateways = own_processes.filter_map(|it| reachable(&it.metrics_address, &it.host));
        Ok(of_datanodes.chain(of_gateways).collect())
    }
}

fn measure_trouble(scrape: &mut Scrape, trouble: &Trouble) {
    let help = "Blocks with no good replica on a datanode that answers.";
    scrape.gauge("dfs_missing_blocks", help, trouble.missing_blocks);
    let help = "Blocks with some such replicas, but too few.";
    scrape.gauge("dfs_under_replicated_blocks", help, trouble.under_replicated_blocks);
    let help = "Replicas that have failed their checksum, and are yet to be replaced.";
    scrape.gauge("dfs_corrupt_replicas", help, trouble.corrupt_replicas);
    let help = "Whether a restore waits for `dfs admin accept-restore`.";
    scrape.gauge("dfs_restore_pending", help, trouble.braked.into());
}

/// The address for others, of what listens at `listening` on `host`. Another host's loopback has none.
fn reachable(listening: &str, host: &str) -> Option<String> {
    let (listening, host) = (listening.parse::<SocketAddr>().ok()?, host.trim_matches(['[', ']']));
    match (listening.ip(), host.parse::<std::net::IpAddr>().ok()) {
        (any, Some(ip)) if any.is_unspecified() => {
            Some(SocketAddr::new(ip, listening.port()).to_string())
        }
        (any, None) if any.is_unspecified() => Some(format!("{host}:{}", listening.port())),
        (own, ip) if own.is_loopback() && !ip.is_some_and(|ip| ip.is_loopback()) => None,
        _ => Some(listening.to_string()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_target_is_where_another_host_can_reach_it() {
        assert_eq!(reachable("0.0.0.0:7", "dn1").unwrap(), "dn1:7");
        assert_eq!(reachable("[::]:7", "fd00::1").unwrap(), "[fd00::1]:7");
        assert_eq!(reachable("10.1.0.1:7", "10.0.0.1").unwrap(), "10.1.0.1:7");
        assert_eq!(reachable("127.0.0.1:7", "127.0.0.1").unwrap(), "127.0.0.1:7");
        assert_eq!([reachable("127.0.0.1:7", "10.0.0.1"), reachable("", "dn1")], [None, None]);
    }
}
