//! Logs a lasting trouble when it starts and when it ends, and not at each retry.

use std::fmt::Display;
use std::time::Instant;

use parking_lot::Mutex;

const MOST_CAUSES: usize = 4;

/// Work that is tried again and again, and the spell of failures that it may be in.
pub struct Spell {
    began: &'static str,
    ended: &'static str,
    /// Since when, and the causes that have been logged.
    current: Mutex<Option<(Instant, Vec<String>)>>,
}

impl Spell {
    /// Takes the messages for its start and its end.
    pub const fn new(began: &'static str, ended: &'static str) -> Self {
        Self { began, ended, current: Mutex::new(None) }
    }

    /// For a listener, which fails when descriptors run out.
    pub const fn of_accepting() -> Self {
        Self::new("cannot accept connections", "connections are accepted again")
    }

    pub fn note<T>(&self, outcome: &Result<T, impl Display>) {
        match outcome {
            Ok(_) => self.end(),
            Err(error) => self.fail(error),
        }
    }

    /// A cause that is new to this spell is logged too, since it may call for another remedy.
    pub fn fail(&self, error: impl Display) {
        let (error, mut current) = (error.to_string(), self.current.lock());
        let (_, causes) = current.get_or_insert_with(|| (Instant::now(), Vec::new()));
        if causes.len() < MOST_CAUSES && !causes.contains(&error) {
            tracing::warn!(%error, "{}", self.began);
            causes.push(error);
        }
    }

    /// The end is a warning too, so that whoever saw the start sees it.
    pub fn end(&self) {
        let ended = self.current.lock().take();
        if let Some((since, _)) = ended {
            tracing::warn!(seconds = since.elapsed().as_secs(), "{}", self.ended);
        }
    }
}
