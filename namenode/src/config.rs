//! The settings that a namenode uses, read once.

use std::time::Duration;

use dfs_protocol::{Settings, settings};

#[derive(Clone, Debug)]
pub struct Config {
    pub session_term: Duration,
    pub delete_grace: Duration,
    pub heartbeat: Duration,
    /// Bytes a second, on a busy datanode that has the same settings.
    pub slowest_repair_rate: u64,
    pub stale_after: Duration,
    pub dead_after: Duration,
    pub scrub_period: Duration,
    pub scrub_rate: u64,
    /// A share of a node's space.
    pub balance_threshold: f64,
    pub balance_rate: u64,
    pub backup_period: Duration,
    pub trash_interval: Duration,
    pub certificate_lifetime: Duration,
    pub checkpoint_bytes: u64,
    pub cache_bytes: u64,
    pub reserve_bytes: u64,
    pub audit_bytes: u64,
}

impl Config {
    pub fn new(given: &Settings) -> Self {
        let heartbeat = given.get(&settings::HEARTBEAT_INTERVAL);
        let stale_after = given.get(&settings::STALE_AFTER).max(heartbeat.saturating_mul(3));
        Self {
            session_term: given.get(&settings::SESSION_TERM),
            delete_grace: given.get(&settings::DELETE_GRACE),
            heartbeat,
            slowest_repair_rate: [&settings::REPAIR_RATE, &settings::BUSY_REPAIR_RATE]
                .map(|rate| given.get(rate))
                .into_iter()
                .filter(|rate| *rate > 0)
                .fold(u64::MAX, u64::min),
            stale_after,
            dead_after: given.get(&settings::DEAD_AFTER).max(stale_after),
            scrub_period: given.get(&settings::SCRUB_PERIOD),
            scrub_rate: given.get(&settings::SCRUB_RATE),
            balance_threshold: f64::from(given.get(&settings::BALANCE_THRESHOLD)) / 100.0,
            balance_rate: given.get(&settings::BALANCE_RATE),
            backup_period: given.get(&settings::BACKUP_PERIOD),
            trash_interval: given.get(&settings::TRASH_INTERVAL),
            certificate_lifetime: given.get(&settings::CERTIFICATE_LIFETIME),
            checkpoint_bytes: given.get(&settings::CHECKPOINT_BYTES),
            // sled panics with less than a byte for each of its shards.
            cache_bytes: given.get(&settings::METADATA_CACHE).max(64 << 10),
            reserve_bytes: given.get(&settings::NAMENODE_RESERVE),
            audit_bytes: given.get(&settings::AUDIT_LOG_BYTES),
        }
    }
}
