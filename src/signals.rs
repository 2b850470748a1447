//! The signals that ask a process to stop.

use dfs_protocol::Result;
use rustix::process::Signal;
use tokio::signal::unix::{self, SignalKind};

/// Once this is made, SIGINT and SIGTERM wait here and no longer end the process.
pub struct StopSignals {
    interrupt: unix::Signal,
    terminate: unix::Signal,
}

impl StopSignals {
    pub fn catch() -> Result<Self> {
        Ok(Self {
            interrupt: unix::signal(SignalKind::interrupt())?,
            terminate: unix::signal(SignalKind::terminate())?,
        })
    }

    pub async fn next(&mut self) -> Signal {
        tokio::select! {
            _ = self.interrupt.recv() => Signal::INT,
            _ = self.terminate.recv() => Signal::TERM,
        }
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
