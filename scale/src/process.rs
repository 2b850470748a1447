//! What a node's process has used, from `/proc`.

use std::time::Duration;

use dfs_client::{Context, Error, Result};
use dfs_cluster::Cluster;

use crate::measure::memory;

#[derive(Clone, Copy)]
pub struct Process(u32);

impl Process {
    pub fn of(cluster: &Cluster, node: &str) -> Result<Self> {
        cluster.node(node)?.pid.map(Self).ok_or_else(|| Error::unavailable(node, "it has stopped"))
    }

    pub fn resident_bytes(self) -> Result<u64> {
        memory(self.0, "VmRSS")
    }

    /// Its resident memory, in words.
    pub fn memory(self) -> Result<String> {
        let (now, peak) = (self.resident_bytes()? >> 20, memory(self.0, "VmHWM")? >> 20);
        Ok(format!("{now} MiB, at most {peak}"))
    }

    pub fn descriptors(self) -> Result<u64> {
        self.count("fd")
    }

    pub fn threads(self) -> Result<u64> {
        self.count("task")
    }

    /// User and system time, with that of the children that have ended.
    pub fn cpu_time(self) -> Result<Duration> {
        let path = format!("/proc/{}/stat", self.0);
        let stat = std::fs::read_to_string(&path).about(&path)?;
        let after_name = stat.rsplit_once(')').unwrap_or_default().1;
        let times = after_name.split_whitespace().skip(11).take(4);
        let ticks: f64 = times.filter_map(|it| it.parse::<f64>().ok()).sum();
        Ok(Duration::from_secs_f64(ticks / rustix::param::clock_ticks_per_second() as f64))
    }

    fn count(self, directory: &str) -> Result<u64> {
        let path = format!("/proc/{}/{directory}", self.0);
        Ok(std::fs::read_dir(&path).about(&path)?.count() as u64)
    }
}
