//! Logs why callers are turned away, without letting them fill the log.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

const PERIOD: Duration = Duration::from_secs(60);
const LINES_PER_PERIOD: usize = 32;

/// When each host was last logged for each cause.
#[derive(Default)]
struct Logged(BTreeMap<(IpAddr, String), Instant>);

impl Logged {
    fn is_news(&mut self, host: IpAddr, cause: String, now: Instant) -> bool {
        self.0.retain(|_, time| now.duration_since(*time) < PERIOD);
        let is_news = self.0.len() < LINES_PER_PERIOD;
        is_news && *self.0.entry((host, cause)).or_insert(now) == now
    }
}

/// Warns once a minute for each host and cause, and of only so many in all.
pub fn log_refusal(host: IpAddr, cause: impl Display) {
    static LOGGED: Mutex<Logged> = Mutex::new(Logged(BTreeMap::new()));
    let host = host.to_canonical();
    if LOGGED.lock().is_news(host, cause.to_string(), Instant::now()) {
        tracing::warn!(%host, %cause, "a caller was refused");
    }
}

/// For a handshake that the caller ended, having found another root than the one that it trusts.
pub(crate) fn log_other_cluster(host: IpAddr) {
    log_refusal(
        host,
        "it belongs to another cluster, or was given another cluster's fingerprint or join secret",
    );
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_is_logged_once_a_period_and_a_flood_only_in_part() {
        let (mut logged, start) = (Logged::default(), Instant::now());
        let mut is_news =
            |host: u8, after| logged.is_news([10, 0, 0, host].into(), "no".into(), start + after);
        assert!(is_news(0, Duration::ZERO) && !is_news(0, PERIOD / 2) && is_news(0, PERIOD));
        assert_eq!((1..=255).filter(|host| is_news(*host, 3 * PERIOD)).count(), LINES_PER_PERIOD);
    }
}
