//! The signals that ask a process to stop.

use std::sync::{Arc, OnceLock};

use dfs_protocol::{Error, Result};
use rustix::process::Signal;
use tokio::signal::unix::{self, SignalKind};
use tokio_util::sync::CancellationToken;

/// Stands for a SIGTERM, from within the process.
#[derive(Clone, Default)]
pub struct Stop {
    asked: CancellationToken,
    failure: Arc<OnceLock<Error>>,
}

impl Stop {
    pub fn ask(&self) {
        self.asked.cancel();
    }

    pub fn fail(&self, error: Error) {
        self.failure.get_or_init(|| error);
        self.ask();
    }

    pub fn outcome(&self) -> Result<()> {
        self.failure.get().cloned().map_or(Ok(()), Err)
    }
}

/// Once this is made, SIGINT and SIGTERM wait here and no longer end the process.
pub struct StopSignals {
    /// SIGINT and SIGTERM.
    caught: Option<[unix::Signal; 2]>,
    pub stop: Stop,
}

impl StopSignals {
    pub fn catch() -> Result<Self> {
        let caught =
            [unix::signal(SignalKind::interrupt())?, unix::signal(SignalKind::terminate())?];
        Ok(Self { caught: Some(caught), stop: Stop::default() })
    }

    /// For one of several parts of a process, which are stopped in an order.
    pub fn only(stop: Stop) -> Self {
        Self { caught: None, stop }
    }

    pub async fn next(&mut self) -> Signal {
        let caught = async {
            let Some([interrupt, terminate]) = &mut self.caught else {
                return std::future::pending().await;
            };
            tokio::select! {
                _ = interrupt.recv() => Signal::INT,
                _ = terminate.recv() => Signal::TERM,
            }
        };
        self.stop.asked.run_until_cancelled(caught).await.unwrap_or(Signal::TERM)
    }

    /// The outcome of `work`, or else the signal that came first.
    pub async fn unless_stopped<T>(&mut self, work: impl Future<Output = T>) -> Result<T, Signal> {
        tokio::select! {
            biased;
            signal = self.next() => Err(signal),
            outcome = work => Ok(outcome),
        }
    }
}

/// How a shell reports a process that this signal ended.
pub fn exit_status(signal: i32) -> u8 {
    128 + signal as u8
}
