//! The datanode's side of its talk with the namenode: registration, heartbeats and block reports.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::{Duration, Instant};

use dfs_protocol::ticket::TicketKey;
use dfs_protocol::wire::{self, CheckupOrder, OrderResult, Usage};
use dfs_protocol::{ErrorKind, Result, Settings, settings};
use dfs_transport::{NamenodeLink, Spell};
use tokio::sync::{Notify, mpsc};

use crate::backups::Backups;
use crate::keys::Keys;
use crate::orders::Queues;
use crate::store::{SHARDS, Store};
use crate::watched::Watch;
use crate::witness::Witness;
use crate::{Node, blocking};

pub const RETRY_WINDOW: Duration = Duration::from_secs(10);
const RESULTS_PER_HEARTBEAT: usize = 4096;
/// Lets results gather, so that a mass of deletes does not send one heartbeat each.
const SHORTEST_GAP: Duration = Duration::from_millis(5);
/// By then, results from before a change of data directories have been recorded or dropped.
const SETTLING_HEARTBEATS: u32 = 20;
const REPORT_PAGE: usize = 2048;
/// A report rests this many times as long as each page took, which leaves the cores to callers.
const REPORT_REST_FACTOR: u32 = 4;
const LONGEST_REPORT_REST: Duration = Duration::from_millis(200);
const REGISTER_PAUSE: Duration = Duration::from_millis(100);
const GOODBYE_LIMIT: Duration = Duration::from_millis(500);

/// The address to register. The namenode fills in an unspecified host.
pub fn advertised(advertise: Option<String>, listening: SocketAddr) -> String {
    let Some(text) = advertise else { return listening.to_string() };
    match text.trim_matches(['[', ']']).parse::<IpAddr>() {
        Ok(host) => SocketAddr::new(host, listening.port()).to_string(),
        Err(_) if text.contains(':') => text,
        Err(_) => format!("{text}:{}", listening.port()),
    }
}

pub struct Agent {
    link: NamenodeLink,
    keys: Keys,
    store: Arc<Store>,
    witness: Witness,
    backups: Backups,
    address: String,
    name: String,
    rack: String,
    heartbeat_interval: Duration,
    report_interval: Duration,
    /// Holds a permit while a block report is due.
    report_due: Notify,
    watch: Watch,
    unheard: Spell,
}

impl Agent {
    #[allow(clippy::too_many_arguments)]
    pub fn new(
        link: NamenodeLink,
        keys: Keys,
        watch: Watch,
        settings: &Settings,
        address: String,
        store: Arc<Store>,
        witness: Witness,
        backups: Backups,
    ) -> Self {
        let name = Some(settings.get(&settings::NODE_NAME)).filter(|name| !name.is_empty());
        Self {
            link,
            keys,
            store,
            witness,
            backups,
            address,
            name: name
                .unwrap_or_else(|| rustix::system::uname().nodename().to_string_lossy().into()),
            rack: settings.get(&settings::RACK),
            heartbeat_interval: settings.get(&settings::HEARTBEAT_INTERVAL),
            report_interval: settings.get(&settings::BLOCK_REPORT_INTERVAL),
            report_due: Notify::new(),
            watch,
            unheard: Spell::new(
                "no namenode takes its heartbeats",
                "a namenode takes its heartbeats",
            ),
        }
    }

    /// Waits for a namenode. Returns the ticket key, and this node's address as others see it.
    pub async fn register(&self) -> Result<(TicketKey, String)> {
        let registered = loop {
            let request = wire::Register {
                address: self.address.clone(),
                usage: Some(self.usage()),
                seen: self.witness.seen(),
                name: self.name.clone(),
                rack: self.rack.clone(),
            };
            match self.link.call(request).await {
                Err(error) if error.kind() == ErrorKind::Unavailable => {
                    self.unheard.fail(error);
                    tokio::time::sleep(REGISTER_PAUSE).await;
                }
                outcome => break outcome?,
            }
        };
        self.note_answer();
        self.report_due.notify_one();
        self.keys.take(registered.keys, registered.time_ms)?;
        Ok((self.keys.ticket_key.clone(), registered.address))
    }

    fn note_answer(&self) {
        self.unheard.end();
        self.watch.contact.note_answer();
    }

    /// Tells the namenode, if it can be reached, to send nobody here any more.
    pub async fn say_goodbye(&self) {
        let address = self.address.clone();
        let last = wire::Heartbeat { address, is_stopping: true, ..Default::default() };
        tokio::time::timeout(GOODBYE_LIMIT, self.link.call(last)).await.ok();
    }

    pub async fn run(self: Arc<Self>, node: Arc<Node>) {
        let (finished, results) = mpsc::channel(RESULTS_PER_HEARTBEAT);
        let (queues, working) = Queues::new(node, finished);
        // A task of its own, so that heartbeats never wait behind it.
        let _working = tokio_util::task::AbortOnDropHandle::new(tokio::spawn(working));
        let (checkups, ordered) = mpsc::channel(1);
        tokio::join!(
            self.beat(&queues, results, &checkups),
            self.do_checkups(ordered),
            self.report_when_due(),
            self.announce_directory_changes(),
            self.backups.fetch_when_offered(&self.link)
        );
    }

    async fn beat(
        &self,
        queues: &Queues,
        mut finished: mpsc::Receiver<OrderResult>,
        checkups: &mpsc::Sender<CheckupOrder>,
    ) {
        let mut pause = Duration::ZERO;
        let keyless = Spell::new("cannot take the new keys", "it has the new keys");
        loop {
            let first = tokio::time::timeout(pause, finished.recv()).await.ok().flatten();
            if first.is_some() {
                tokio::time::sleep(SHORTEST_GAP).await;
            }
            let rest = std::iter::from_fn(|| finished.try_recv().ok());
            let results = first.into_iter().chain(rest).take(RESULTS_PER_HEARTBEAT).collect();
            pause = self.heartbeat_interval;
            let heartbeat = wire::Heartbeat {
                usage: Some(self.usage()),
                results,
                address: self.address.clone(),
                backup_ms: self.backups.newest_ms(),
                is_stopping: false,
                keys_mark: self.keys.mark(),
            };
            // Results that are lost here cost only time: their orders are given again.
            match self.link.call(heartbeat).await {
                Ok(wire::Orders {
                    orders,
                    position,
                    time_ms,
                    backup_ms,
                    keys,
                    may_discard,
                    checkup,
                }) => {
                    self.note_answer();
                    checkup.map(|order| checkups.try_send(order));
                    let has_new_keys = keys.is_some();
                    let taken = self.keys.take(keys, time_ms);
                    keyless.note(&taken);
                    // The namenode waits to hear of it.
                    if taken.is_ok() && has_new_keys {
                        pause = SHORTEST_GAP;
                    }
                    self.backups.offer(backup_ms);
                    self.witness.note(position.unwrap_or_default());
                    if !orders.is_empty() {
                        pause = SHORTEST_GAP;
                    }
                    orders.into_iter().for_each(|order| queues.push(order, may_discard));
                }
                Err(error) if error.kind() == ErrorKind::NotFound => {
                    if let Err(error) = self.register().await {
                        self.unheard.fail(error);
                    }
                }
                Err(error) => self.unheard.fail(error),
            }
        }
    }

    async fn do_checkups(&self, mut ordered: mpsc::Receiver<CheckupOrder>) {
        while let Some(order) = ordered.recv().await {
            self.link.call(self.watch.examiner.report(order).await).await.ok();
        }
    }

    /// Registering brings a block report, and has the namenode look again at blocks it gave up on.
    async fn announce_directory_changes(&self) {
        let changed = &self.store.directories.changed;
        loop {
            changed.notified().await;
            loop {
                if let Err(error) = self.register().await {
                    self.unheard.fail(error);
                }
                let settling = SETTLING_HEARTBEATS * self.heartbeat_interval;
                if tokio::time::timeout(settling, changed.notified()).await.is_err() {
                    break;
                }
            }
            // The news that a replica is missing may have overtaken the report of its return.
            self.report_due.notify_one();
        }
    }

    async fn report_when_due(&self) {
        let mut pause = self.report_interval;
        let failing = Spell::new("block reports fail", "block reports succeed again");
        loop {
            tokio::time::timeout(pause, self.report_due.notified()).await.ok();
            pause = self.report_interval;
            let outcome = self.report().await;
            failing.note(&outcome);
            if outcome.is_err() {
                pause = pause.min(RETRY_WINDOW);
            }
        }
    }

    async fn report(&self) -> Result<()> {
        let (mut first, mut shard) = (true, 0);
        let mut unsent = Vec::new();
        loop {
            let (store, began) = (self.store.clone(), Instant::now());
            (unsent, shard) = blocking(move || {
                while unsent.len() < REPORT_PAGE && shard < SHARDS {
                    unsent.extend(store.list(shard)?);
                    shard += 1;
                }
                Ok((unsent, shard))
            })
            .await?;
            let replicas = unsent.split_off(unsent.len().saturating_sub(REPORT_PAGE));
            let last = shard == SHARDS && unsent.is_empty();
            self.link
                .call(wire::BlockReport { replicas, first: std::mem::take(&mut first), last })
                .await?;
            if last {
                return Ok(());
            }
            tokio::time::sleep(LONGEST_REPORT_REST.min(began.elapsed() * REPORT_REST_FACTOR)).await;
        }
    }

    fn usage(&self) -> Usage {
        let (capacity, available) = self.store.directories.space();
        Usage {
            capacity,
            available,
            open_streams: self.store.claims.count() as u32,
            failed_directories: self.store.directories.faults(),
            bytes_read: self.watch.traffic.bytes_read(),
            bytes_written: self.watch.traffic.received.get(),
            metrics_address: self.watch.metrics_address.clone(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_advertised_host_gets_the_listening_port() {
        let address = |text: &str| advertised(Some(text.into()), ([0, 0, 0, 0], 7).into());
        assert_eq!(
            ["a", "a:8", "::1", "[::1]:8"].map(address),
            ["a:7", "a:8", "[::1]:7", "[::1]:8"]
        );
    }
}
