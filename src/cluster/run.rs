//! `dfs cluster run`: the life of the command, between the start of a cluster and its removal.

use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::time::Duration;

use dfs_cluster::{Options, Throwaway};
use dfs_protocol::{Context, ErrorKind, Result};
use rustix::process::{Pid, Signal, WaitOptions};
use tokio::process::{Child, Command};
use tokio::time::timeout;

use crate::output;
use crate::signals::{self, StopSignals};

/// A Ctrl-C has reached the command already, and a second one could cut its own clean-up short.
const INTERRUPT_DELAY: Duration = Duration::from_secs(1);
const COMMAND_GRACE: Duration = Duration::from_secs(5);
const CANNOT_EXECUTE: u8 = 126;
const NO_SUCH_COMMAND: u8 = 127;

pub async fn run(dir: Option<PathBuf>, options: Options, words: Vec<OsString>) -> Result<u8> {
    let mut signals = StopSignals::catch()?;
    let binary = super::own_binary()?;
    let cluster = match dir {
        Some(dir) => Throwaway::start_in(binary, &dir, &options),
        None => Throwaway::start(binary, &options),
    };
    if let Err(signal) = signals.unless_stopped(tokio::task::yield_now()).await {
        return Ok(signals::exit_status(signal.as_raw()));
    }
    let cluster = cluster?;

    let child = Command::new(&words[0]).args(&words[1..]).envs(cluster.environment()?).spawn();
    let mut child = match child.about(words[0].display()) {
        Ok(child) => child,
        Err(error) => {
            output::complain(&error);
            return Ok(if error.kind() == ErrorKind::NotFound {
                NO_SUCH_COMMAND
            } else {
                CANNOT_EXECUTE
            });
        }
    };
    let status = match signals.unless_stopped(child.wait()).await {
        Ok(status) => cluster.close().and(Ok(status?)),
        Err(signal) => {
            // What the command orphans from here on becomes ours to end.
            rustix::process::set_child_subreaper(Some(rustix::process::getpid())).ok();
            let status = stop(&mut child, signal, &mut signals).await;
            let closed = cluster.close();
            kill_orphans();
            closed.and(status)
        }
    }?;
    Ok(status.signal().map_or(status.code().unwrap_or(1) as u8, signals::exit_status))
}

/// Passes the signal on, and kills the command if it lingers or another signal comes.
async fn stop(child: &mut Child, signal: Signal, signals: &mut StopSignals) -> Result<ExitStatus> {
    let asking = async {
        if signal == Signal::INT {
            timeout(INTERRUPT_DELAY, child.wait()).await.ok();
        }
        if let Some(pid) = child.id().and_then(|id| Pid::from_raw(id as i32)) {
            rustix::process::kill_process(pid, signal).ok();
        }
        timeout(COMMAND_GRACE, child.wait()).await
    };
    signals.unless_stopped(asking).await.ok();
    child.start_kill().ok();
    Ok(child.wait().await?)
}

/// A child's pid stays its own until it is waited for. Each death may bring us more orphans.
fn kill_orphans() {
    let kill = |pid: &Pid| {
        rustix::process::kill_process(*pid, Signal::KILL).is_ok()
            && rustix::process::waitpid(Some(*pid), WaitOptions::empty()).is_ok()
    };
    while children().iter().any(kill) {}
}

fn children() -> Vec<Pid> {
    let parent = format!("\nPPid:\t{}\n", std::process::id());
    let child = |entry: std::fs::DirEntry| {
        let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        let status = std::fs::read_to_string(entry.path().join("status")).ok()?;
        status.contains(&parent).then_some(pid)
    };
    std::fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(child).collect()
}
