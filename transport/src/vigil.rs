//! Decides when a connection looks for its next message instead of sleeping.
//!
//! Waking an idle core takes longer than answering a call does. So while messages follow each other
//! closely, the thread stays awake between them, and offers its core to others at every look.

use std::cell::Cell;
use std::time::{Duration, Instant};

/// Longer than a nearby round trip with one sync of a fast disk in it.
const CLOSE_GAP: Duration = Duration::from_micros(250);
/// A lone call, with its few steps, starts no vigil.
const CLOSE_GAPS_IN_A_ROW: u32 = 4;
/// A thread that keeps the core this long is a rival. A sleeper is let in ahead of it, and one that
/// stays awake is not.
const RIVAL_TURN: Duration = Duration::from_millis(1);
/// There is no vigil for this many times what a rival took.
const REST_FACTOR: u32 = 100;
/// A process that was suspended has met no rival.
const LONGEST_REST: Duration = Duration::from_secs(2);

thread_local! {
    /// A rival holds up every connection of a thread, so they rest together.
    static RESTS_UNTIL: Cell<Option<Instant>> = const { Cell::new(None) };
}

pub(crate) struct Vigil {
    idle_since: Instant,
    close_gaps: u32,
}

impl Vigil {
    pub fn new(now: Instant) -> Self {
        Self { idle_since: now, close_gaps: 0 }
    }

    pub fn note_work(&mut self, began: Instant, ended: Instant) {
        let is_close = began - self.idle_since < CLOSE_GAP;
        self.close_gaps = if is_close { self.close_gaps.saturating_add(1) } else { 0 };
        self.idle_since = ended;
    }

    /// Notes how long other threads kept the core once it was offered.
    pub fn note_offer(began: Instant, ended: Instant) {
        if ended - began >= RIVAL_TURN {
            RESTS_UNTIL.set(Some(ended + LONGEST_REST.min((ended - began) * REST_FACTOR)));
        }
    }

    pub fn is_kept(&self, now: Instant) -> bool {
        self.close_gaps >= CLOSE_GAPS_IN_A_ROW
            && now - self.idle_since < CLOSE_GAP
            && RESTS_UNTIL.get().is_none_or(|until| now >= until)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Does some work ten times with `gap` before each, and says whether a vigil follows.
    fn is_kept_after(vigil: &mut Vigil, now: &mut Instant, gap: Duration) -> bool {
        for _ in 0..10 {
            *now += gap;
            vigil.note_work(*now, *now);
        }
        vigil.is_kept(*now)
    }

    #[test]
    fn only_close_messages_on_a_free_core_keep_a_thread_awake() {
        let mut now = Instant::now();
        let mut vigil = Vigil::new(now);
        assert!(!is_kept_after(&mut vigil, &mut now, CLOSE_GAP));
        assert!(is_kept_after(&mut vigil, &mut now, CLOSE_GAP / 2));
        assert!(!vigil.is_kept(now + CLOSE_GAP));

        Vigil::note_offer(now - RIVAL_TURN, now);
        assert!(!is_kept_after(&mut vigil, &mut now, CLOSE_GAP / 2));
        now += LONGEST_REST;
        assert!(is_kept_after(&mut vigil, &mut now, CLOSE_GAP / 2));
    }
}
