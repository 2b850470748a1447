//! How long a certificate is good for.
//!
//! TLS does not judge that, or a host with a wrong clock would be cut off, and a node that had been
//! off for long could not ask for a new certificate. The leading namenode's clock does.

use std::time::Duration;

use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::time_provider::TimeProvider;

const SUFFIX: &str = ".validity";
const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);
const LONGEST_GAP: Duration = Duration::from_secs(600);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Validity {
    /// How many certificates the node has had before.
    pub renewal: u64,
    pub expires_ms: u64,
}

impl Validity {
    pub fn new(renewal: u64, now_ms: u64, lifetime: Duration) -> Self {
        Self { renewal, expires_ms: now_ms.saturating_add(lifetime.as_millis() as u64) }
    }

    pub fn has_expired(self, now_ms: u64) -> bool {
        self.expires_ms < now_ms
    }

    /// Half way through; or at once if a clock that was ahead has made it last too long.
    pub fn is_due(self, now_ms: u64, lifetime: Duration) -> bool {
        let left = Duration::from_millis(self.expires_ms.saturating_sub(now_ms));
        left.abs_diff(lifetime) > lifetime / 2
    }

    /// How often to see whether a certificate is due.
    pub fn review_period(lifetime: Duration) -> Duration {
        LONGEST_GAP.min(lifetime / 8)
    }

    /// It is also written as a name, since webpki shows a certificate's names but not its dates.
    pub(crate) fn name(self) -> String {
        format!("{}-{}{SUFFIX}", self.renewal, self.expires_ms)
    }

    /// Reads a certificate that has been verified. One that does not say has expired.
    pub(crate) fn of(certificate: &CertificateDer<'_>) -> Self {
        let parse = |name: &str| {
            let (renewal, expires_ms) = name.strip_suffix(SUFFIX)?.split_once('-')?;
            Some(Self { renewal: renewal.parse().ok()?, expires_ms: expires_ms.parse().ok()? })
        };
        let certificate = webpki::EndEntityCert::try_from(certificate).ok();
        certificate.and_then(|it| it.valid_dns_names().find_map(parse)).unwrap_or_default()
    }

    /// The end for X.509, counted from 1970: one that it can write, and after [`Timeless`].
    pub(crate) fn not_after(self) -> Duration {
        Duration::from_millis(self.expires_ms).clamp(11 * YEAR, 2000 * YEAR)
    }
}

/// The clock that TLS is given. It stands at a time when every certificate of ours is good.
#[derive(Debug)]
pub(crate) struct Timeless;

impl TimeProvider for Timeless {
    fn current_time(&self) -> Option<UnixTime> {
        Some(UnixTime::since_unix_epoch(10 * YEAR))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_certificate_is_due_half_way_and_after_a_jump_of_the_clock() {
        let lifetime = Duration::from_millis(100);
        let validity = Validity::new(0, 1000, lifetime);
        let due = [0, 990, 1000, 1049, 1051, 5000].map(|now_ms| validity.is_due(now_ms, lifetime));
        assert_eq!(due, [true, false, false, false, true, true]);
    }
}
