//! Shows a gateway's latest certificate, with no restart.

use std::fmt;
use std::sync::Arc;

use dfs_protocol::{Result, now_ms};
use parking_lot::Mutex;
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;

const REVIEW_MS: u64 = 60 * 1000;

/// Loads the certificate again at a handshake, if it has not for a while.
pub(super) struct Renewing {
    load: Box<dyn Fn() -> Result<CertifiedKey> + Send + Sync>,
    /// With the time when it was last loaded, or that was tried.
    current: Mutex<(u64, Arc<CertifiedKey>)>,
}

impl Renewing {
    pub fn new(load: impl Fn() -> Result<CertifiedKey> + Send + Sync + 'static) -> Result<Self> {
        Ok(Self { current: Mutex::new((now_ms(), load()?.into())), load: Box::new(load) })
    }
}

impl ResolvesServerCert for Renewing {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let (loaded_ms, key) = &mut *self.current.lock();
        if now_ms().abs_diff(*loaded_ms) > REVIEW_MS {
            *loaded_ms = now_ms();
            match (self.load)() {
                Ok(loaded) => *key = loaded.into(),
                Err(error) => {
                    tracing::warn!(%error, "going on with the HTTPS certificate from before")
                }
            }
        }
        Some(key.clone())
    }
}

impl fmt::Debug for Renewing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Renewing").finish_non_exhaustive()
    }
}
