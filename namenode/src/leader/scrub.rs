//! Has each datanode verify every replica once a period, at a bounded rate, so that rot is found
//! while other copies are still good. How far each has come is logged, so a new leader goes on.

use std::collections::btree_map::{BTreeMap, Entry};
use std::time::{Duration, Instant};

use dfs_protocol::{BlockId, NodeId, Result, now_ms};

use super::Leader;
use super::roster::Health;
use crate::state::{BlockSweep, Chore, Scrub};

/// What reading a replica is taken to cost at least, for its seeks.
pub const LEAST_BYTES: u64 = 64 << 10;
/// The most work that a change of leader repeats.
const LOG_PERIOD: Duration = Duration::from_secs(60);

/// One datanode's scrub.
struct Pass {
    scrub: Scrub,
    logged: (Scrub, Instant),
    /// Bytes that it may verify now; below zero after a large block.
    allowance: f64,
}

impl Leader {
    pub(super) async fn keep_scrubbing(&self) -> Result<()> {
        let config = &self.parts.config;
        if config.scrub_rate == 0 {
            return Ok(());
        }
        let mut passes = BTreeMap::new();
        tokio::time::sleep(LOG_PERIOD.min(config.scrub_period)).await;
        loop {
            let live: Vec<_> = self.roster.lock().having(Health::Live, Instant::now()).collect();
            // Repair comes first, and disks that cannot keep up get no more to do.
            let is_behind = self.is_repair_behind();
            let mut chores = Vec::new();
            for node in live.into_iter().filter(|_| !is_behind) {
                let pass = match passes.entry(node) {
                    Entry::Occupied(entry) => entry.into_mut(),
                    Entry::Vacant(entry) => entry.insert(self.resume_scrub(node)?),
                };
                self.advance_scrub(pass)?;
                tokio::task::coop::consume_budget().await;
                let (logged, when) = pass.logged;
                let is_due = pass.scrub.after.is_none() || when.elapsed() >= LOG_PERIOD;
                if pass.scrub != logged && is_due {
                    pass.logged = (pass.scrub, Instant::now());
                    chores.push(Chore::NoteScrub(pass.scrub));
                }
            }
            self.do_chores(chores).await?;
            tokio::time::sleep(config.heartbeat).await;
        }
    }

    /// A new node's first pass is a period from now.
    fn resume_scrub(&self, node: NodeId) -> Result<Pass> {
        let recorded = self.parts.storage.read().scrub(node)?;
        let scrub = recorded.unwrap_or(Scrub { node: node.0, began_ms: now_ms(), after: None });
        Ok(Pass { scrub, logged: (recorded.unwrap_or_default(), Instant::now()), allowance: 0.0 })
    }

    /// Orders one heartbeat's worth of verification, if a pass is under way or due.
    fn advance_scrub(&self, Pass { scrub, allowance, .. }: &mut Pass) -> Result<()> {
        let (config, node) = (&self.parts.config, NodeId(scrub.node));
        // A clock that has jumped back does not put the next pass off.
        let is_due = now_ms().abs_diff(scrub.began_ms) >= config.scrub_period.as_millis() as u64;
        let after = match scrub.after {
            Some(after) => after,
            None if is_due => {
                scrub.began_ms = now_ms();
                BlockId::default()
            }
            None => return Ok(()),
        };
        *allowance = allowance.min(0.0) + config.scrub_rate as f64 * config.heartbeat.as_secs_f64();
        if *allowance <= 0.0 {
            scrub.after = Some(after);
            return Ok(());
        }
        let state = self.parts.storage.read();
        let page = BlockSweep::of_node_after(node, after).next_page(&state)?;
        scrub.after = (!page.is_empty()).then_some(after);
        for id in page {
            if *allowance <= 0.0 {
                break;
            }
            *allowance -= state.block(id)?.map_or(0, |it| it.length()).max(LEAST_BYTES) as f64;
            self.inbox.lock().examine(id, Some(node));
            scrub.after = Some(id);
        }
        Ok(())
    }
}
