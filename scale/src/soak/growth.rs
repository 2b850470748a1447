//! Samples what each node holds, and says whether it grew.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use dfs_client::Result;
use dfs_cluster::{Cluster, NodeStatus};

use crate::measure::print;
use crate::process::Process;

const MIB: f64 = (1 << 20) as f64;
/// The share by which any figure may rise, besides its slack.
const TOLERANCE: f64 = 0.05;
/// Each figure's name and slack.
const FIGURES: [(&str, f64); 4] =
    [("resident MiB", 2.0), ("descriptors", 1.0), ("threads", 1.0), ("MiB on disk", 2.0)];

pub struct Watch(Vec<Node>);

struct Node {
    status: NodeStatus,
    process: Process,
    samples: Vec<[f64; FIGURES.len()]>,
}

impl Watch {
    pub fn new(cluster: &Cluster) -> Result<Self> {
        let node = |status: NodeStatus| {
            Ok(Node { process: Process::of(cluster, &status.name)?, status, samples: vec![] })
        };
        cluster.status()?.nodes.into_iter().map(node).collect::<Result<_>>().map(Self)
    }

    pub fn sample(&mut self) -> Result<()> {
        for Node { status, process, samples } in &mut self.0 {
            samples.push([
                process.resident_bytes()? as f64 / MIB,
                process.descriptors()? as f64,
                process.threads()? as f64,
                (disk_bytes(&status.dir) + disk_bytes(&status.log)) as f64 / MIB,
            ]);
        }
        Ok(())
    }

    /// Each node's latest resident memory.
    pub fn memory(&self) -> String {
        let latest = |node: &Node| {
            Some(format!("{} {:.1}", node.status.name, node.samples.last()?.first()?))
        };
        self.0.iter().filter_map(latest).collect::<Vec<_>>().join(", ")
    }

    pub fn cpu_time(&self) -> Result<Duration> {
        self.0.iter().map(|node| node.process.cpu_time()).sum()
    }

    /// Compares the halves of the time after the warm-up. Returns what grew.
    pub fn judge(&self) -> Vec<String> {
        let mut grown = Vec::new();
        for Node { status, samples, .. } in &self.0 {
            for (index, (figure, slack)) in FIGURES.into_iter().enumerate() {
                let warm: Vec<_> =
                    samples[samples.len() / 4..].iter().map(|it| it[index]).collect();
                let (earlier, later) = warm.split_at(warm.len() / 2);
                let ((low, peak), (later_low, later_peak)) = (spread(earlier), spread(later));
                let name = format!("{}: {figure}", status.name);
                let has_grown = later_low > low * (1.0 + TOLERANCE) + slack;
                let verdict = if has_grown { "GREW" } else { "level" };
                let figures =
                    format!("{low:.1} to {peak:.1}, then {later_low:.1} to {later_peak:.1}");
                print(&name, format_args!("{figures}: {verdict}"));
                grown.extend(has_grown.then_some(name));
            }
        }
        grown
    }
}

/// The lower quartile and the peak. A leak raises the first, which bursts and cycles do not.
fn spread(samples: &[f64]) -> (f64, f64) {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    (sorted[sorted.len() / 4], sorted[sorted.len() - 1])
}

/// What is removed during the walk counts for nothing.
fn disk_bytes(path: &Path) -> u64 {
    let Ok(metadata) = path.symlink_metadata() else { return 0 };
    let entries = metadata.is_dir().then(|| path.read_dir().ok()).flatten().into_iter().flatten();
    metadata.blocks() * 512 + entries.flatten().map(|it| disk_bytes(&it.path())).sum::<u64>()
}
