//! Logs a lasting trouble when it starts and when it ends, and not at each retry.

use std::fmt::Display;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

const MOST_CAUSES: usize = 4;

/// Work that is tried again and again, and the spell of failures that it may be in.
pub struct Spell {
    began: &'static str,
    ended: &'static str,
    /// A success ends it only this long after the last failure.
    calm: Duration,
    current: Mutex<Option<Failures>>,
}

struct Failures {
    first: Instant,
    last: Instant,
    logged_causes: Vec<String>,
}

impl Spell {
    /// Takes the messages for its start and its end.
    pub const fn new(began: &'static str, ended: &'static str) -> Self {
        Self { began, ended, calm: Duration::ZERO, current: Mutex::new(None) }
    }

    /// For a listener. While descriptors are short, its failures and successes alternate.
    pub fn of_accepting() -> Self {
        let spell = Self::new("cannot accept connections", "connections are accepted again");
        Self { calm: Duration::from_secs(10), ..spell }
    }

    pub fn note<T>(&self, outcome: &Result<T, impl Display>) {
        match outcome {
            Ok(_) => self.end(),
            Err(error) => self.fail(error),
        }
    }

    /// A cause that is new to this spell is logged too, since it may call for another remedy.
    pub fn fail(&self, error: impl Display) {
        let (error, now, mut current) = (error.to_string(), Instant::now(), self.current.lock());
        let failures =
            current.get_or_insert(Failures { first: now, last: now, logged_causes: Vec::new() });
        failures.last = now;
        if failures.logged_causes.len() < MOST_CAUSES && !failures.logged_causes.contains(&error) {
            tracing::warn!(%error, "{}", self.began);
            failures.logged_causes.push(error);
        }
    }

    /// The end is a warning too, so that whoever saw the start sees it.
    pub fn end(&self) {
        let ended = self.current.lock().take_if(|it| it.last.elapsed() >= self.calm);
        if let Some(failures) = ended {
            tracing::warn!(seconds = failures.first.elapsed().as_secs(), "{}", self.ended);
        }
    }
}
