//! Finds a node's process again, from any other process. A pid alone is never trusted, since pids
//! are reused: it counts only with its start time and boot, and signals go through a pidfd.

use std::fs;
use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use dfs_protocol::{Context, Error, Result};
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, Signal, WaitId, WaitIdOptions};
use serde::{Deserialize, Serialize};

/// Only a process that is stuck in the kernel outlasts a kill for long.
const KILL_LIMIT: Duration = Duration::from_secs(60);
const PAUSE_LIMIT: Duration = Duration::from_secs(10);

/// Names one process for all time.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ProcessId {
    pub pid: u32,
    start_ticks: u64,
    boot: String,
}

impl ProcessId {
    pub fn of(pid: u32) -> Result<Self> {
        let path = format!("/proc/{pid}/stat");
        let stat = fs::read_to_string(&path).about(&path)?;
        // The fields are counted from the end of the name, which may hold anything.
        let field = stat.rsplit_once(") ").and_then(|(_, fields)| fields.split(' ').nth(19));
        let start_ticks = field.and_then(|ticks| ticks.parse().ok());
        let start_ticks = start_ticks.ok_or_else(|| Error::corrupt(path, "no start time"))?;
        let boot = "/proc/sys/kernel/random/boot_id";
        Ok(Self { pid, start_ticks, boot: fs::read_to_string(boot).about(boot)?.trim().into() })
    }

    /// The process, unless it has exited. One that is being killed is waited for, so that what
    /// it held is free.
    pub fn find(&self) -> Result<Option<Process>> {
        let Some(pid) = i32::try_from(self.pid).ok().and_then(Pid::from_raw) else {
            return Ok(None);
        };
        let handle = rustix::process::pidfd_open(pid, PidfdFlags::empty());
        if Self::of(self.pid).ok().as_ref() != Some(self) || matches!(handle, Err(Errno::SRCH)) {
            return Ok(None);
        }
        let handle = handle.map_err(|errno| failed(self.pid, errno))?;
        let process = Process { pid: self.pid, handle };
        let patience = if process.is_dying() { KILL_LIMIT } else { Duration::ZERO };
        Ok((!process.exits_within(patience)?).then_some(process))
    }
}

pub(crate) struct Process {
    pub pid: u32,
    handle: OwnedFd,
}

impl Process {
    pub fn signal(&self, signal: Signal) -> Result<()> {
        match rustix::process::pidfd_send_signal(&self.handle, signal) {
            Ok(()) | Err(Errno::SRCH) => Ok(()),
            Err(errno) => Err(failed(self.pid, errno)),
        }
    }

    pub fn is_paused(&self) -> bool {
        self.status_field("State:").is_some_and(|state| state.starts_with('T'))
    }

    /// Returns once the process has stopped; the kernel offers that event only to its parent.
    pub fn pause(&self) -> Result<()> {
        self.signal(Signal::STOP)?;
        let step = Duration::from_millis(1);
        for _ in 0..PAUSE_LIMIT.as_millis() {
            if self.is_paused() || self.exits_within(step)? {
                return Ok(());
            }
        }
        Err(Error::unavailable(format!("process {}", self.pid), "it does not pause"))
    }

    fn is_dying(&self) -> bool {
        let pending =
            self.status_field("ShdPnd:").and_then(|bits| u64::from_str_radix(&bits, 16).ok());
        pending.is_some_and(|bits| bits & (1 << (Signal::KILL.as_raw() - 1)) != 0)
            || self.status_field("State:").is_none_or(|state| state.starts_with(['Z', 'X']))
    }

    fn status_field(&self, name: &str) -> Option<String> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid)).ok()?;
        status.lines().find_map(|line| Some(line.strip_prefix(name)?.trim().into()))
    }

    fn exits_within(&self, limit: Duration) -> Result<bool> {
        let limit = Timespec { tv_sec: limit.as_secs() as _, tv_nsec: limit.subsec_nanos() as _ };
        let poll =
            || rustix::event::poll(&mut [PollFd::new(&self.handle, PollFlags::IN)], Some(&limit));
        let exited = rustix::io::retry_on_intr(poll).map_err(|errno| failed(self.pid, errno))? > 0;
        if exited {
            // Leaves no zombie if it is our child, and is refused otherwise.
            let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG;
            rustix::process::waitid(WaitId::PidFd(self.handle.as_fd()), options).ok();
        }
        Ok(exited)
    }
}

/// Kills them all at once, and waits until they are gone.
pub(crate) fn kill_all(processes: &[Process]) -> Result<()> {
    processes.iter().try_for_each(|process| process.signal(Signal::KILL))?;
    for process in processes {
        if !process.exits_within(KILL_LIMIT)? {
            let cause = "it outlives a kill; check its disk";
            return Err(Error::unavailable(format!("process {}", process.pid), cause));
        }
    }
    Ok(())
}

/// Asks them all to stop, and kills those that take longer than `grace`.
pub(crate) fn stop_all(processes: &[Process], grace: Duration) -> Result<()> {
    for process in processes {
        process.signal(Signal::TERM)?;
        process.signal(Signal::CONT)?;
    }
    let asked = std::time::Instant::now();
    for process in processes {
        process.exits_within(grace.saturating_sub(asked.elapsed()))?;
    }
    kill_all(processes)
}

fn failed(pid: u32, errno: Errno) -> Error {
    Error::from(std::io::Error::from(errno)).about(format!("process {pid}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reused_pid_is_not_the_process() {
        let own = ProcessId::of(std::process::id()).unwrap();
        assert!(own.find().unwrap().is_some());
        let earlier = ProcessId { start_ticks: own.start_ticks - 1, ..own.clone() };
        assert!(earlier.find().unwrap().is_none());
        assert!(ProcessId { boot: "another".into(), ..own }.find().unwrap().is_none());
    }

    #[test]
    fn a_process_is_gone_as_soon_as_it_has_been_sent_a_kill() {
        let mut child = std::process::Command::new("sleep").arg("600").spawn().unwrap();
        let id = ProcessId::of(child.id()).unwrap();
        let process = id.find().unwrap().unwrap();
        process.pause().unwrap();
        assert!(process.is_paused());
        child.kill().unwrap();
        assert!(id.find().unwrap().is_none());
        assert!(child.wait().is_err(), "it has been reaped");
    }
}
