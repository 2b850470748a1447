//! A datanode with a real certificate and connection, whose disk is a list. It obeys orders at once.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use dfs_protocol::wire::{self, OrderKind, OrderOutcome, OrderResult, ReportedReplica, Usage};
use dfs_protocol::{BlockId, ErrorKind, Result};
use dfs_transport::{Credentials, NamenodeLink, Trust};
use parking_lot::Mutex;
use tokio::sync::Notify;

pub const BLOCK_BYTES: u64 = 128 << 20;
const DISK_BYTES: u64 = 100 << 40;
const RETRY_WINDOW: Duration = Duration::from_secs(60);
// As in a real datanode.
const HEARTBEAT: Duration = Duration::from_secs(1);
const SHORTEST_GAP: Duration = Duration::from_millis(5);
const REPORT_PAGE: usize = 2048;

/// What all the nodes have done.
#[derive(Default)]
pub struct Tally {
    pub registrations: AtomicU64,
    pub reports: AtomicU64,
    pub copies: AtomicU64,
    pub failures: AtomicU64,
}

pub struct Pretend {
    pub id: u64,
    pub rack: u32,
    pub disk: Mutex<HashSet<BlockId>>,
    pub report_due: Notify,
    link: NamenodeLink,
    tally: Arc<Tally>,
}

impl Pretend {
    pub fn new(
        own: &Credentials,
        namenodes: &[String],
        rack: u32,
        tally: Arc<Tally>,
    ) -> Result<Self> {
        let link = NamenodeLink::new(namenodes, &Trust::node(own), RETRY_WINDOW)?.patient();
        let (disk, report_due) = Default::default();
        Ok(Self { id: own.identity().id.0, rack, disk, report_due, link, tally })
    }

    pub async fn run(self: Arc<Self>) {
        let beating = async {
            let mut results = Vec::new();
            loop {
                results = self.noting_failure(self.beat(results).await);
                tokio::time::sleep(if results.is_empty() { HEARTBEAT } else { SHORTEST_GAP }).await;
            }
        };
        let reporting = async {
            loop {
                self.report_due.notified().await;
                self.noting_failure(self.report().await);
            }
        };
        tokio::join!(beating, reporting);
    }

    fn noting_failure<T: Default>(&self, outcome: Result<T>) -> T {
        outcome.unwrap_or_else(|error| {
            if self.tally.failures.fetch_add(1, Relaxed) == 0 {
                eprintln!("datanode {}: {error}", self.id);
            }
            T::default()
        })
    }

    /// Returns the results for the next heartbeat.
    async fn beat(&self, results: Vec<OrderResult>) -> Result<Vec<OrderResult>> {
        let (usage, address) = (Some(self.usage()), self.address());
        match self
            .link
            .call(wire::Heartbeat { usage, results, address, ..Default::default() })
            .await
        {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                self.register().await.map(|()| vec![])
            }
            answer => Ok(answer?.orders.into_iter().map(|order| self.obey(order)).collect()),
        }
    }

    async fn register(&self) -> Result<()> {
        let (usage, address, rack) =
            (Some(self.usage()), self.address(), format!("/{}", self.rack));
        self.link.call(wire::Register { address, usage, rack, ..Default::default() }).await?;
        self.tally.registrations.fetch_add(1, Relaxed);
        self.report_due.notify_one();
        Ok(())
    }

    fn obey(&self, order: wire::Order) -> OrderResult {
        let block = order.block.as_ref().and_then(|it| it.id);
        let (id, mut disk) = (block.unwrap_or_default(), self.disk.lock());
        let mut outcome = OrderOutcome::Done;
        match order.kind() {
            OrderKind::Verify if disk.contains(&id) => {}
            OrderKind::Verify => outcome = OrderOutcome::Missing,
            OrderKind::Copy => drop(self.tally.copies.fetch_add(disk.insert(id).into(), Relaxed)),
            OrderKind::Delete => drop(disk.remove(&id)),
        }
        OrderResult {
            kind: order.kind,
            block,
            generation: order.generation,
            outcome: outcome.into(),
        }
    }

    async fn report(&self) -> Result<()> {
        let mut held: Vec<_> = self.disk.lock().iter().copied().collect();
        held.sort_unstable();
        let pages = held.len().div_ceil(REPORT_PAGE).max(1);
        for page in 0..pages {
            let replica = |id: &BlockId| ReportedReplica { block: Some(*id), length: BLOCK_BYTES };
            let replicas =
                held[page * REPORT_PAGE..].iter().take(REPORT_PAGE).map(replica).collect();
            self.link
                .call(wire::BlockReport { replicas, first: page == 0, last: page + 1 == pages })
                .await?;
        }
        self.tally.reports.fetch_add(1, Relaxed);
        Ok(())
    }

    /// Nobody dials it.
    fn address(&self) -> String {
        format!("datanode-{}.invalid:9866", self.id)
    }

    fn usage(&self) -> Usage {
        let available = DISK_BYTES.saturating_sub(self.disk.lock().len() as u64 * BLOCK_BYTES);
        Usage { capacity: DISK_BYTES, available, ..Usage::default() }
    }
}
