//! Stops a command at a signal, so that it can clear up before the process ends.

use std::future::pending;

use tokio::signal::unix::{SignalKind, signal};

/// Runs `work`, or drops it at a signal and gives the exit status that shells use for that one.
pub async fn unless_signalled<T>(work: impl Future<Output = T>) -> Result<T, u8> {
    let hangup = async {
        if is_ignored(SignalKind::hangup()) {
            pending().await
        } else {
            wait(SignalKind::hangup()).await
        }
    };
    tokio::select! {
        biased;
        status = wait(SignalKind::interrupt()) => Err(status),
        status = wait(SignalKind::terminate()) => Err(status),
        status = hangup => Err(status),
        outcome = work => Ok(outcome),
    }
}

/// After Ctrl-C, ends the process by that signal. Bash takes any exit status to mean that the
/// command has dealt with it, and would go on to the next line of a script.
#[allow(unsafe_code)]
pub fn pass_on(status: u8) {
    if i32::from(status) == 128 + libc::SIGINT {
        // SAFETY: the default action runs no code of ours, and neither call takes a pointer.
        unsafe {
            libc::signal(libc::SIGINT, libc::SIG_DFL);
            libc::raise(libc::SIGINT);
        }
    }
}

async fn wait(kind: SignalKind) -> u8 {
    let Ok(mut arrivals) = signal(kind) else { return pending().await };
    arrivals.recv().await;
    128 + kind.as_raw_value() as u8
}

/// Listening for a signal that `nohup` has turned off would turn it on again.
fn is_ignored(kind: SignalKind) -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    let mask = mask.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok());
    mask.is_none_or(|mask| mask >> (kind.as_raw_value() - 1) & 1 == 1)
}
