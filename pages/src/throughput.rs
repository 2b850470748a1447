//! The last hour of the datanodes' reading and writing, worked out from the totals on their
//! heartbeats. It is kept in memory only.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use dfs_client::{Client, NodeStatus};
use dfs_protocol::now_ms;
use parking_lot::Mutex;
use serde::Serialize;
use tokio::time::MissedTickBehavior;
use tokio_util::task::AbortOnDropHandle;

pub const PERIOD: Duration = Duration::from_secs(5);
const SAMPLES: usize = 720;
/// Any user may list the datanodes, so the sampler takes a name that has no rights.
const SAMPLER: &str = "nobody";

pub struct Throughput {
    dfs: Client,
    history: Arc<Mutex<History>>,
    sampler: OnceLock<AbortOnDropHandle<()>>,
}

/// In bytes a second.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Rates {
    pub read: u64,
    pub written: u64,
}

#[derive(Clone, Copy, Serialize)]
pub struct Sample {
    at_ms: u64,
    #[serde(flatten)]
    rates: Rates,
}

#[derive(Default)]
struct History {
    samples: VecDeque<Sample>,
    /// The latest of each node that was live.
    readings: HashMap<u64, Reading>,
}

struct Reading {
    at: Instant,
    bytes_read: u64,
    bytes_written: u64,
    rates: Option<Rates>,
}

impl Throughput {
    pub fn new(gateway: &Client) -> Self {
        Self { dfs: gateway.as_user(SAMPLER), history: Arc::default(), sampler: OnceLock::new() }
    }

    /// Samples from now until this is dropped, unless it does already.
    pub fn start(&self) {
        self.sampler.get_or_init(|| {
            AbortOnDropHandle::new(tokio::spawn(sample(self.dfs.clone(), self.history.clone())))
        });
    }

    /// Oldest first, with a gap wherever no namenode answered.
    pub fn samples(&self) -> Vec<Sample> {
        self.history.lock().samples.iter().copied().collect()
    }

    pub fn of_node(&self, id: u64) -> Option<Rates> {
        self.history.lock().readings.get(&id)?.rates
    }
}

async fn sample(dfs: Client, history: Arc<Mutex<History>>) {
    let mut ticks = tokio::time::interval(PERIOD);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        ticks.tick().await;
        if let Ok(nodes) = dfs.datanodes().await {
            history.lock().add(&nodes, Instant::now(), now_ms());
        }
    }
}

impl History {
    fn add(&mut self, nodes: &[NodeStatus], at: Instant, at_ms: u64) {
        let earlier = std::mem::take(&mut self.readings);
        let mut total = None::<Rates>;
        for status in nodes.iter().filter(|status| status.live) {
            // A new leader gives zeros for a node that it has not heard from yet.
            let usage = status.usage.as_ref().filter(|usage| usage.capacity > 0);
            let (Some(node), Some(usage)) = (&status.node, usage) else { continue };
            let (bytes_read, bytes_written) = (usage.bytes_read, usage.bytes_written);
            let rates = earlier.get(&node.id).map(|then| {
                // A total that has fallen began again at 0, with the node's process.
                let rate = |now: u64, before| {
                    (now.checked_sub(before).unwrap_or(now) as f64 / (at - then.at).as_secs_f64())
                        as u64
                };
                Rates {
                    read: rate(bytes_read, then.bytes_read),
                    written: rate(bytes_written, then.bytes_written),
                }
            });
            if let Some(rates) = rates {
                let total = total.get_or_insert_default();
                total.read = total.read.saturating_add(rates.read);
                total.written = total.written.saturating_add(rates.written);
            }
            self.readings.insert(node.id, Reading { at, bytes_read, bytes_written, rates });
        }
        self.samples.extend(total.map(|rates| Sample { at_ms, rates }));
        if self.samples.len() > SAMPLES {
            self.samples.pop_front();
        }
    }
}

#[cfg(test)]
mod tests {
    use dfs_protocol::wire::{NodeAddress, Usage};

    use super::*;

    fn node(id: u64, bytes_read: u64) -> NodeStatus {
        NodeStatus {
            node: Some(NodeAddress { id, ..NodeAddress::default() }),
            live: true,
            usage: Some(Usage { capacity: 1, bytes_read, ..Usage::default() }),
            ..NodeStatus::default()
        }
    }

    #[test]
    fn neither_a_restart_nor_a_newcomer_makes_a_spike_and_history_is_bounded() {
        let (mut history, began) = (History::default(), Instant::now());
        let mut add = |step: u32, nodes: &[NodeStatus]| {
            history.add(nodes, began + PERIOD * step, 0);
            history.samples.back().map(|sample| sample.rates.read)
        };
        assert_eq!(add(0, &[node(1, 1000)]), None);
        assert_eq!(add(1, &[node(1, 1500), node(2, 9000)]), Some(100));
        assert_eq!(add(2, &[node(1, 50), node(2, 9100)]), Some(30));
        (3..1000).for_each(|step| _ = add(step, &[node(1, 50)]));
        assert_eq!(history.samples.len(), SAMPLES);
    }
}
