//! The leader's timed work: ending silent sessions, and freeing what was deleted or has lapsed.

use std::time::{Duration, Instant};

use dfs_protocol::{Result, now_ms};

use super::Leader;
use crate::namenode::blocking;
use crate::state::Chore;

const LONGEST_TICK: Duration = Duration::from_millis(500);
const SHORTEST_TICK: Duration = Duration::from_millis(10);
const LAPSE_PERIOD: Duration = Duration::from_secs(600);
/// More than the clocks of two namenodes are expected to differ.
const CLOCK_JUMP_MS: u64 = 10 * 60 * 1000;

/// How often to look for things that take `span` to come due.
fn tick_for(span: Duration) -> Duration {
    (span / 4).clamp(SHORTEST_TICK, LONGEST_TICK)
}

impl Leader {
    pub(super) async fn keep_time(&self) -> Result<()> {
        let term = self.parts.config.session_term;
        let tick = tick_for(term);
        let mut last = Instant::now();
        loop {
            tokio::time::sleep(tick).await;
            let now = Instant::now();
            // While this process stood still, nobody could be heard.
            let pause =
                now.duration_since(std::mem::replace(&mut last, now)).saturating_sub(2 * tick);
            if !pause.is_zero() {
                self.roster.lock().excuse(pause, now);
                self.renewals.lock().values_mut().for_each(|time| *time = now.min(*time + pause));
            }
            let silent: Vec<_> = self
                .renewals
                .lock()
                .extract_if(|_, time| now.duration_since(*time) > term)
                .collect();
            self.do_chores(silent.into_iter().map(|(digest, _)| Chore::EndSession(digest))).await?;
        }
    }

    pub(super) async fn keep_reclaiming(&self) -> Result<()> {
        let grace = self.parts.config.delete_grace;
        // Readers of what was deleted just before this term could not read meanwhile.
        tokio::time::sleep(grace).await;
        loop {
            // What was deleted before the clock jumped back must not wait for it to catch up.
            let before_ms =
                match self.parts.storage.read().has_graves_after(now_ms() + CLOCK_JUMP_MS)? {
                    true => u64::MAX,
                    false => now_ms().saturating_sub(grace.as_millis() as u64),
                };
            let is_due = self.parts.storage.read().has_graves(before_ms)?;
            let has_backlog = is_due && self.roster.lock().has_delete_backlog(Instant::now());
            if is_due && !has_backlog {
                self.do_chores([Chore::Reclaim(before_ms)]).await?;
                // Leaves most of the Raft thread to callers.
                tokio::time::sleep(Duration::from_millis(2)).await;
            } else {
                tokio::time::sleep(tick_for(grace)).await;
            }
        }
    }

    pub(super) async fn keep_lapsing(&self) -> Result<()> {
        let mut pause = LAPSE_PERIOD;
        loop {
            tokio::time::sleep(pause).await;
            let storage = self.parts.storage.clone();
            let lapsed = blocking(move || storage.read().lapsed(now_ms())).await?;
            // That was at most a page, and tokens may be made faster than a page a period.
            pause = if lapsed.is_empty() { LAPSE_PERIOD } else { LONGEST_TICK };
            self.do_chores(lapsed.into_iter().map(Chore::Lapse)).await?;
        }
    }
}
