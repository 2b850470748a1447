//! Cubic, kept from hearing of losses that do not come from congestion.
//!
//! Cubic takes every loss for a full queue. On a path that drops one packet in a thousand for other
//! reasons, its window stays near 40 packets however fast the path is. So a loss is passed on only
//! if round trips have lengthened, or if losses are too many to be stray.

use std::any::Any;
use std::sync::Arc;
use std::time::{Duration, Instant};

use quinn::congestion::{Controller, ControllerFactory, CubicConfig};
use quinn_proto::RttEstimator;

/// Losing more than one packet in this many is congestion, whatever the delay.
const PACKETS_PER_STRAY_LOSS: u64 = 100;
/// The most that can be saved up. Packets are sent, and often lost, ten at a time.
const STRAY_LOSSES_AT_ONCE: u64 = 30;
/// Scheduling alone lengthens a round trip by this much.
const JITTER: Duration = Duration::from_millis(1);

pub(super) struct TolerantCubic(pub Arc<CubicConfig>);

impl ControllerFactory for TolerantCubic {
    fn build(self: Arc<Self>, now: Instant, packet_bytes: u16) -> Box<dyn Controller> {
        let cubic = self.0.clone().build(now, packet_bytes);
        Box::new(Filtered { cubic, losses: Losses::new(packet_bytes) })
    }
}

/// Tells stray losses from congestion.
#[derive(Clone, Copy)]
struct Losses {
    packet_bytes: u64,
    /// How many bytes may yet be lost by chance. Deliveries add to it.
    allowance: u64,
    is_queueing: bool,
}

impl Losses {
    fn new(packet_bytes: u16) -> Self {
        let packet_bytes = packet_bytes.into();
        Self { packet_bytes, allowance: STRAY_LOSSES_AT_ONCE * packet_bytes, is_queueing: false }
    }

    fn note_delivery(&mut self, bytes: u64, round_trip: Duration, shortest: Duration) {
        let most = STRAY_LOSSES_AT_ONCE * self.packet_bytes;
        self.allowance = most.min(self.allowance + bytes / PACKETS_PER_STRAY_LOSS);
        self.is_queueing = round_trip > shortest + shortest / 4 + JITTER;
    }

    /// No bytes stands for a router's mark of congestion.
    fn is_stray(&mut self, bytes: u64) -> bool {
        let is_allowed = (1..=self.allowance).contains(&bytes);
        self.allowance = self.allowance.saturating_sub(bytes);
        is_allowed && !self.is_queueing
    }
}

struct Filtered {
    cubic: Box<dyn Controller>,
    losses: Losses,
}

impl Controller for Filtered {
    fn on_ack(&mut self, now: Instant, sent: Instant, bytes: u64, idle: bool, rtt: &RttEstimator) {
        self.losses.note_delivery(bytes, rtt.get(), rtt.min());
        self.cubic.on_ack(now, sent, bytes, idle, rtt);
    }

    fn on_congestion_event(&mut self, now: Instant, sent: Instant, persists: bool, bytes: u64) {
        if !self.losses.is_stray(bytes) || persists {
            self.cubic.on_congestion_event(now, sent, persists, bytes);
        }
    }

    fn on_mtu_update(&mut self, packet_bytes: u16) {
        self.losses.packet_bytes = packet_bytes.into();
        self.cubic.on_mtu_update(packet_bytes);
    }

    fn window(&self) -> u64 {
        self.cubic.window()
    }

    fn initial_window(&self) -> u64 {
        self.cubic.initial_window()
    }

    fn clone_box(&self) -> Box<dyn Controller> {
        Box::new(Self { cubic: self.cubic.clone_box(), losses: self.losses })
    }

    fn into_any(self: Box<Self>) -> Box<dyn Any> {
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of 100 losses count as congestion, with `between` packets delivered before each.
    fn heeded(between: u64, round_trip_ms: u64) -> usize {
        let mut losses = Losses::new(1400);
        let (round_trip, shortest) = (round_trip_ms, 20);
        let is_heeded = |_: &u32| {
            let [round_trip, shortest] = [round_trip, shortest].map(Duration::from_millis);
            losses.note_delivery(between * 1400, round_trip, shortest);
            !losses.is_stray(1400)
        };
        (0..100).filter(is_heeded).count()
    }

    #[test]
    fn only_rare_losses_on_a_path_with_no_queue_are_passed_over() {
        assert_eq!(heeded(1000, 21), 0);
        assert_eq!(heeded(1000, 30), 100);
        assert!(heeded(20, 21) > 60);
        assert!(!Losses::new(1400).is_stray(0));
    }
}
