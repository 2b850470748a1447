//! What hot paths write to. The library's own histograms and families take a lock at every call.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// The upper bounds of the buckets, in microseconds.
const BOUNDS_US: [u64; 14] = [
    25,
    100,
    250,
    1_000,
    2_500,
    10_000,
    25_000,
    100_000,
    250_000,
    1_000_000,
    2_500_000,
    10_000_000,
    60_000_000,
    600_000_000,
];
/// However often a node calls, it may take this long to find a new leader.
const LEAST_PATIENCE: Duration = Duration::from_secs(5);

/// A histogram of durations.
#[derive(Default)]
pub struct Latencies {
    buckets: [AtomicU64; BOUNDS_US.len() + 1],
    total_ns: AtomicU64,
}

impl Latencies {
    pub fn record(&self, took: Duration) {
        let ns = took.as_nanos() as u64;
        self.buckets[BOUNDS_US.partition_point(|bound| bound * 1000 < ns)].fetch_add(1, Relaxed);
        self.total_ns.fetch_add(ns, Relaxed);
    }

    pub fn time<T>(&self, work: impl FnOnce() -> T) -> T {
        let (began, outcome) = (Instant::now(), work());
        self.record(began.elapsed());
        outcome
    }

    /// The sum, and each bucket's upper bound and own count, in seconds.
    pub(crate) fn read(&self) -> (f64, Vec<(f64, u64)>) {
        let bounds = BOUNDS_US.iter().map(|us| *us as f64 / 1e6).chain([f64::INFINITY]);
        let buckets = bounds.zip(self.buckets.iter().map(|count| count.load(Relaxed)));
        (self.total_ns.load(Relaxed) as f64 / 1e9, buckets.collect())
    }
}

/// Calls of one kind: how long they took, and how many had each of a fixed list of outcomes.
pub struct Calls {
    pub latencies: Latencies,
    outcomes: Box<[AtomicU64]>,
}

impl Calls {
    pub fn new(outcomes: usize) -> Self {
        Self { latencies: <_>::default(), outcomes: (0..outcomes).map(|_| 0.into()).collect() }
    }

    pub fn record(&self, took: Duration, outcome: usize) {
        self.latencies.record(took);
        self.outcomes.get(outcome).map(|count| count.fetch_add(1, Relaxed));
    }

    /// The outcomes that have happened, and how often.
    pub fn outcomes(&self) -> impl Iterator<Item = (usize, u64)> {
        self.outcomes.iter().map(|count| count.load(Relaxed)).enumerate().filter(|it| it.1 > 0)
    }

    pub fn is_unused(&self) -> bool {
        self.outcomes().next().is_none()
    }
}

/// When a namenode last answered a node that calls it regularly.
pub struct Contact {
    patience: Duration,
    answered: parking_lot::Mutex<Option<Instant>>,
}

impl Contact {
    pub fn every(period: Duration) -> Self {
        Self { patience: LEAST_PATIENCE.max(3 * period), answered: None.into() }
    }

    pub fn note_answer(&self) {
        *self.answered.lock() = Some(Instant::now());
    }

    pub fn obstacle(&self) -> Option<String> {
        let Some(answered) = *self.answered.lock() else {
            return Some("no namenode has answered yet".into());
        };
        let silence = answered.elapsed();
        (silence > self.patience)
            .then(|| format!("no namenode has answered for {} s", silence.as_secs()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duration_falls_in_the_first_bucket_that_holds_it() {
        let latencies = Latencies::default();
        for us in [0, 1_000, 1_001, 3_600_000_000] {
            latencies.record(Duration::from_micros(us));
        }
        let (sum, mut buckets) = latencies.read();
        buckets.retain(|(_, count)| *count > 0);
        assert_eq!(buckets, [(0.000025, 1), (0.001, 1), (0.0025, 1), (f64::INFINITY, 1)]);
        assert_eq!(sum, 3600.002001);
    }
}
