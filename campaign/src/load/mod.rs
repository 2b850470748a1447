//! What clients do to the cluster, and how they judge its answers.
//!
//! A further kind of load implements [`Load`], and is added to the list in the conductor.

mod clients;
mod content;
mod files;
mod flows;
mod history;
mod jobs;
mod ledger;
mod names;
mod texts;

use std::collections::BTreeMap;
use std::time::Duration;

use async_trait::async_trait;
use dfs_client::{Client, Error, ErrorKind};
use fastrand::Rng;
use parking_lot::Mutex;

pub use self::clients::{CLIENTS, Clients, Pace};
pub use self::content::Content;
pub use self::files::Files;
pub use self::flows::Flows;
pub use self::jobs::Jobs;
pub use self::ledger::Ledger;
pub use self::names::Names;
use crate::report::Counts;
use crate::{Broken, Verdict};

#[async_trait(?Send)]
pub trait Load: Send + Sync {
    /// How many tasks of each client take steps, and how long they rest between two on average.
    fn intensity(&self) -> (usize, Duration);

    /// The operations that a campaign must have seen succeed.
    fn operations(&self) -> &'static [&'static str];

    /// Does one thing, and checks the answers. It may be dropped at any point, as its client dies.
    async fn step(&self, user: &User, random: &mut Rng) -> Verdict;

    /// Checks that all that was acknowledged is there. No fault is in force, and no step begins,
    /// but some may still be under way. The first audit comes before any step.
    async fn audit(&self, dfs: &Client, patience: Duration) -> Verdict;
}

/// What one client has to work with.
pub struct User {
    pub dfs: Client,
    /// The same client, asking datanodes to keep none of what it writes in their page caches.
    pub uncached: Client,
    /// Only reads, so nothing but a refusal makes it leave a namenode that no longer leads.
    pub onlooker: Client,
    pub tally: std::sync::Arc<Tally>,
}

#[derive(Default)]
pub struct Tally(Mutex<BTreeMap<&'static str, Counts>>);

impl Tally {
    /// Runs and counts an operation. One that is dropped stays unknown.
    pub async fn count<T>(
        &self,
        name: &'static str,
        operation: impl Future<Output = dfs_client::Result<T>>,
    ) -> dfs_client::Result<T> {
        self.0.lock().entry(name).or_default().unknown += 1;
        let outcome = operation.await;
        if !outcome.as_ref().is_err_and(is_unknown) {
            let mut all = self.0.lock();
            let counts = all.entry(name).or_default();
            counts.unknown -= 1;
            *(if outcome.is_ok() { &mut counts.done } else { &mut counts.failed }) += 1;
        }
        outcome
    }

    pub fn done(&self, name: &str) -> u64 {
        self.0.lock().get(name).map_or(0, |counts| counts.done)
    }

    pub fn counts(&self) -> BTreeMap<&'static str, Counts> {
        self.0.lock().clone()
    }
}

/// Waits for the step that holds `lock`, which runs `what`, to end.
async fn take_turn<'a, T>(
    lock: &'a tokio::sync::Mutex<T>,
    what: &str,
    patience: Duration,
) -> Verdict<tokio::sync::MutexGuard<'a, T>> {
    tokio::time::timeout(patience, lock.lock()).await.map_err(|_| {
        Broken::Progress.because(format!("{what} has not ended after {patience:?} without faults"))
    })
}

/// After any other error, a change must not have been made.
fn is_unknown(error: &Error) -> bool {
    error.kind() == ErrorKind::OutcomeUnknown
}

/// Passes an error that a fault can cause.
fn excuse(error: &Error) -> Verdict {
    use ErrorKind::*;
    match error.kind() {
        Unavailable | OutcomeUnknown | StorageFull | Busy | WriterLost | SessionExpired => Ok(()),
        // The good replica may be out of reach.
        Corrupt => Ok(()),
        kind => Err(Broken::Call.because(format!("{error} ({kind:?})"))),
    }
}
