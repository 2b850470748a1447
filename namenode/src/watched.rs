//! A namenode, as its process's monitor sees it.

use std::path::PathBuf;
use std::sync::Arc;

use dfs_monitor::{Latencies, Part, Scrape, checkup};
use dfs_protocol::wire::Checkup;
use futures_util::future::BoxFuture;

use crate::leader::{Leader, Parts};
use crate::serve::Service;

pub struct Watched {
    pub dir: PathBuf,
    pub parts: Parts,
    pub service: Arc<Service>,
    pub log_syncs: Arc<Latencies>,
}

impl Watched {
    /// One that has lost its majority may have a successor, and so speaks for the cluster no more.
    fn leader(&self) -> Option<Arc<Leader>> {
        self.service.leader().filter(|_| self.parts.group.obstacle().is_none())
    }
}

impl Part for Watched {
    fn measure(&self, scrape: &mut Scrape) {
        let (Parts { storage, group, reserve, .. }, leader) = (&self.parts, self.leader());
        scrape.gauge("dfs_raft_leader", "Whether this namenode leads.", leader.is_some().into());
        group.measure(scrape);
        self.service.requests.measure(scrape);
        scrape.histogram("dfs_namenode_log_sync_seconds", "Syncs of the log.", &self.log_syncs);
        let times = &storage.checkpoint_times;
        scrape.histogram("dfs_namenode_checkpoint_seconds", "Checkpoints that were tried.", times);
        let failed = storage.failed_checkpoints.get();
        scrape.counter("dfs_namenode_checkpoint_failures", "Checkpoints that failed.", failed);
        let bytes = storage.newest_checkpoint().borrow().bytes;
        scrape.gauge("dfs_namenode_checkpoint_bytes", "The size of the newest checkpoint.", bytes);
        let free = checkup::disk(&self.dir).available;
        scrape.gauge("dfs_namenode_available_bytes", "Free space on its disk.", free);
        let help = "Whether its disk is so full that the namespace may only shrink.";
        scrape.gauge("dfs_namenode_reserve_reached", help, reserve.is_reached().into());
        if let Some(Err(error)) = leader.map(|leader| leader.measure(scrape)) {
            tracing::debug!(%error, "cannot measure the cluster");
        }
    }

    fn refresh(self: Arc<Self>) -> BoxFuture<'static, ()> {
        let leader = self.leader();
        Box::pin(async move {
            if let Some(leader) = leader {
                leader.recount().await;
            }
        })
    }

    fn obstacle(&self) -> Option<String> {
        self.parts.group.obstacle().map(Into::into)
    }

    fn examine(&self, checkup: &mut Checkup) {
        let mut disk = checkup::disk(&self.dir);
        if self.parts.reserve.is_reached() {
            disk.failure = "it is down to its reserve, so the namespace may only shrink".into();
        }
        checkup.disks.push(disk);
    }

    fn targets(&self) -> Vec<String> {
        self.leader().and_then(|leader| leader.metrics_addresses().ok()).unwrap_or_default()
    }
}
