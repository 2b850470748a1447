//! A datanode, as its process's monitor sees it.

use std::sync::Arc;
use std::time::Duration;

use dfs_monitor::checkup::{self, Examiner};
use dfs_monitor::{Contact, Counter, Kind, Latencies, Monitor, Part, Scrape};
use dfs_protocol::Fingerprint;
use dfs_protocol::wire::{Checkup, DiskState, OrderKind, OrderOutcome};
use dfs_transport::quic::Paths;

use crate::Node;

const ORDER_KINDS: [OrderKind; 3] = [OrderKind::Verify, OrderKind::Copy, OrderKind::Delete];
const ORDER_OUTCOMES: [OrderOutcome; 4] =
    [OrderOutcome::Failed, OrderOutcome::Done, OrderOutcome::Missing, OrderOutcome::Damaged];

/// What a datanode has done since it started.
#[derive(Default)]
pub struct Traffic {
    /// Bytes sent to readers over QUIC.
    pub sent: Counter,
    /// What readers on this host say that they have read through descriptors.
    pub read_locally: Counter,
    /// Bytes taken from writers, directly or down a chain.
    pub received: Counter,
    pub sent_for_repair: Counter,
    pub received_for_repair: Counter,
    pub failed_writes: Counter,
    pub syncs: Latencies,
    /// By kind, then by outcome.
    orders: [[Counter; ORDER_OUTCOMES.len()]; ORDER_KINDS.len()],
}

impl Traffic {
    pub fn bytes_read(&self) -> u64 {
        self.sent.get().wrapping_add(self.read_locally.get())
    }

    pub fn orders(&self, kind: OrderKind, outcome: OrderOutcome) -> &Counter {
        &self.orders[kind as usize][outcome as usize]
    }
}

/// What the agent needs to tell of this node, and to be watched itself.
#[derive(Clone)]
pub struct Watch {
    pub traffic: Arc<Traffic>,
    pub contact: Arc<Contact>,
    pub examiner: Examiner,
    pub metrics_address: String,
}

impl Watch {
    pub fn new(monitor: &Monitor, cluster: Fingerprint, heartbeat: Duration) -> Self {
        Self {
            traffic: Arc::default(),
            contact: Contact::every(heartbeat).into(),
            examiner: Examiner::new(monitor, &[Kind::Datanode, Kind::Worker], cluster),
            metrics_address: monitor.address(),
        }
    }
}

pub struct Watched {
    pub node: Arc<Node>,
    pub contact: Arc<Contact>,
    pub accepted: Arc<Paths>,
}

impl Part for Watched {
    fn measure(&self, scrape: &mut Scrape) {
        let (store, traffic) = (&self.node.store, &self.node.traffic);
        let (capacity, available) = store.directories.space();
        scrape.gauge("dfs_datanode_capacity_bytes", "The size of its working disks.", capacity);
        scrape.gauge("dfs_datanode_available_bytes", "The room for blocks on those.", available);
        let failed = store.directories.faults().len() as u64;
        scrape.gauge("dfs_datanode_failed_disks", "Data directories that are out of use.", failed);
        let open = store.claims.count() as u64;
        scrape.gauge(
            "dfs_datanode_open_replicas",
            "Replicas being written, copied or deleted.",
            open,
        );

        let by = |(name, count): (&'static str, &Counter)| ([("by", name)], count.get());
        let readers = [
            ("network", &traffic.sent),
            ("short_circuit", &traffic.read_locally),
            ("repair", &traffic.sent_for_repair),
        ];
        scrape.counters("dfs_datanode_read_bytes", "Bytes of blocks read.", readers.map(by));
        let writers = [("network", &traffic.received), ("repair", &traffic.received_for_repair)];
        scrape.counters("dfs_datanode_written_bytes", "Bytes of blocks written.", writers.map(by));
        let failed = traffic.failed_writes.get();
        scrape.counter("dfs_datanode_write_failures", "Writes that it failed or refused.", failed);
        scrape.histogram("dfs_datanode_sync_seconds", "Syncs of single replicas.", &traffic.syncs);

        let orders = ORDER_KINDS.into_iter().flat_map(|kind| {
            ORDER_OUTCOMES.map(|outcome| {
                let labels = [("order", kind.as_str_name()), ("outcome", outcome.as_str_name())];
                let count = traffic.orders(kind, outcome).get();
                (labels.map(|(label, value)| (label, value.to_lowercase())), count)
            })
        });
        scrape.counters("dfs_datanode_orders", "Verifications, copies and deletes.", orders);
    }

    fn obstacle(&self) -> Option<String> {
        let has_no_disk = self.node.store.directories.states().all(|(_, fault)| fault.is_some());
        has_no_disk.then(|| "every data directory has failed".into()).or(self.contact.obstacle())
    }

    fn examine(&self, checkup: &mut Checkup) {
        let disks = self.node.store.directories.states().map(|(path, fault)| match fault {
            None => checkup::disk(path),
            // It may hang, so it is not touched.
            Some(error) => DiskState {
                path: path.display().to_string(),
                failure: error.cause().into(),
                ..DiskState::default()
            },
        });
        checkup.disks.extend(disks);
    }

    fn paths(&self) -> Vec<Arc<Paths>> {
        vec![self.accepted.clone(), self.node.dialer.paths()]
    }
}
