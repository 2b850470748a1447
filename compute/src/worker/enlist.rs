//! Tells the coordinator what this worker has for tasks, and keeps telling it that it lives.

use std::fs;

use dfs_protocol::wire::Nothing;
use dfs_protocol::wire::jobs::{Resources, WorkerInfo};
use dfs_protocol::{Result, Settings, settings};
use dfs_transport::quic::Stream;

use super::{Shared, remove_tree};
use crate::coordinator::PULSE;

/// What a task asks for unless it says otherwise.
const SLOT_MIB: u64 = 1024;

/// What the node has for tasks, before any oversubscription.
pub(super) fn size(settings: &Settings) -> Resources {
    let slots = u64::from(settings.get(&settings::WORKER_SLOTS));
    let cores = || std::thread::available_parallelism().map_or(1, |cores| cores.get() as u64);
    let memory_mb = match settings.get(&settings::WORKER_MEMORY_MIB) {
        0 => machine_mib().max(slots.max(1) * SLOT_MIB),
        given => given,
    };
    Resources { vcores: if slots > 0 { slots } else { cores() }, memory_mb }
}

/// In a container, the container's.
fn machine_mib() -> u64 {
    let system = rustix::system::sysinfo();
    let limit = fs::read_to_string("/sys/fs/cgroup/memory.max")
        .ok()
        .and_then(|text| text.trim().parse().ok());
    (system.totalram * u64::from(system.mem_unit)).min(limit.unwrap_or(u64::MAX)) >> 20
}

impl Shared {
    pub(super) async fn enlist(&self, Stream { mut sender, mut receiver }: Stream) -> Result<()> {
        let settings = self.client.settings();
        let size = size(settings);
        let offer = Resources {
            vcores: (size.vcores as f64 * settings.get(&settings::CPU_OVERSUBSCRIPTION)) as u64,
            memory_mb: (size.memory_mb as f64 * settings.get(&settings::MEMORY_OVERSUBSCRIPTION))
                as u64,
        };
        let kept = fs::read_dir(self.dir.join("output"))?.flatten();
        let jobs = kept.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
        let confines = self.sandbox.confines();
        sender
            .answer(Ok(WorkerInfo { size: Some(size), offer: Some(offer), confines, jobs }))
            .await?;
        let beat = async {
            loop {
                tokio::time::sleep(PULSE).await;
                sender.message(&Nothing {}).await?;
            }
        };
        let clean = async {
            loop {
                remove_tree(self.job_dir(receiver.message().await?)).await;
            }
        };
        tokio::select! {
            outcome = beat => outcome,
            outcome = clean => outcome,
        }
    }
}
