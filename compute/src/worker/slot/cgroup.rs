//! A cgroup v2 for each task, below the one that the datanode was given.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use dfs_protocol::random_bytes;
use rustix::process::geteuid;

use super::{Limits, Usage};
use crate::worker::tree::figure;

const MOUNT: &str = "/sys/fs/cgroup";
const PERIOD_MICROS: u64 = 100_000;
const REMOVAL_PAUSE: Duration = Duration::from_millis(100);
const REMOVAL_TRIES: u32 = 600;

pub struct Delegation(PathBuf);

impl Delegation {
    /// Takes over this process's cgroup, if it is ours to manage and has both controllers.
    pub fn take() -> Option<Self> {
        let own = fs::read_to_string("/proc/self/cgroup").ok()?;
        let own = own.lines().find_map(|line| line.strip_prefix("0::/"))?;
        let dir = Path::new(MOUNT).join(own);
        // Root can write to any, so it needs systemd's mark, or a container's own.
        let has_mark = |name| rustix::fs::getxattr(&dir, name, &mut [0; 8][..]).is_ok();
        let is_given = !geteuid().is_root()
            || own.is_empty()
            || has_mark("user.delegate")
            || has_mark("trusted.delegate");
        let taken = is_given.then_some(dir).and_then(Self::take_at)?;
        tracing::info!(below = %taken.0.display(), "tasks get cgroups");
        Some(taken)
    }

    fn take_at(dir: PathBuf) -> Option<Self> {
        let controllers = fs::read_to_string(dir.join("cgroup.controllers")).ok()?;
        let has = |wanted| controllers.split_whitespace().any(|name| name == wanted);
        let is_alone = fs::read_to_string(dir.join("cgroup.procs")).ok()?.trim().parse()
            == Ok(std::process::id());
        if !(has("cpu") && has("memory") && is_alone) {
            return None;
        }
        // A cgroup that hands out controllers may hold no process itself.
        fs::create_dir_all(dir.join("datanode")).ok()?;
        fs::write(dir.join("datanode/cgroup.procs"), "0").ok()?;
        fs::write(dir.join("cgroup.subtree_control"), "+cpu +memory").ok()?;
        Some(Self(dir))
    }

    pub fn make(&self, limits: Limits) -> io::Result<Cgroup> {
        let dir = self.0.join(format!("task-{}", hex::encode(random_bytes::<8>())));
        fs::create_dir(&dir)?;
        let cgroup = Cgroup(dir);
        let set = |name, value: String| fs::write(cgroup.0.join(name), value);
        cgroup.limit_memory(limits.memory_bytes)?;
        set("memory.oom.group", "1".into())?;
        set("cpu.max", format!("{} {PERIOD_MICROS}", limits.vcores * PERIOD_MICROS))?;
        // A kernel that does not account for swap has no such file.
        set("memory.swap.max", "0".into()).ok();
        Ok(cgroup)
    }
}

/// Dropping it removes it.
pub struct Cgroup(PathBuf);

impl Cgroup {
    pub fn dir(&self) -> &Path {
        &self.0
    }

    pub fn limit_memory(&self, bytes: u64) -> io::Result<()> {
        fs::write(self.0.join("memory.max"), bytes.to_string())
    }

    pub fn usage(&self) -> Usage {
        let read = |name| fs::read_to_string(self.0.join(name)).unwrap_or_default();
        let (events, bytes) = (read("memory.events"), |name| read(name).trim().parse().ok());
        let happened = |event| figure(&events, event).is_some_and(|count| count > 0);
        let passed_limit = happened("oom_kill") && happened("oom");
        // The peak came with Linux 5.19.
        let peak = bytes("memory.peak").or(bytes("memory.max").filter(|_| passed_limit));
        Usage { peak_bytes: peak.unwrap_or(0), passed_limit, host_ran_out: happened("oom_kill") }
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        let dir = std::mem::take(&mut self.0);
        let is_busy = move || {
            fs::write(dir.join("cgroup.kill"), "1").ok();
            fs::remove_dir(&dir).is_err_and(|error| error.kind() == io::ErrorKind::ResourceBusy)
        };
        // Killed processes take a moment to leave.
        if is_busy() {
            std::thread::spawn(move || {
                (0..REMOVAL_TRIES)
                    .take_while(|_| is_busy())
                    .for_each(|_| std::thread::sleep(REMOVAL_PAUSE));
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Plain files stand in for the kernel's.
    #[test]
    fn only_a_cgroup_of_our_own_with_both_controllers_is_used() {
        let top = tempfile::tempdir().unwrap();
        let offer = |controllers, processes: String| {
            fs::write(top.path().join("cgroup.controllers"), controllers).unwrap();
            fs::write(top.path().join("cgroup.procs"), processes).unwrap();
            Delegation::take_at(top.path().into())
        };
        let own = std::process::id();
        assert!(offer("cpuset memory\n", format!("{own}\n")).is_none());
        assert!(offer("cpu memory\n", format!("1\n{own}\n")).is_none());
        let delegation = offer("cpu io memory\n", format!("{own}\n")).unwrap();
        let cgroup = delegation.make(Limits { vcores: 2, memory_bytes: 1 << 30 }).unwrap();
        assert_eq!(fs::read_to_string(cgroup.dir().join("cpu.max")).unwrap(), "200000 100000");
        let after = |events| {
            fs::write(cgroup.dir().join("memory.events"), events).unwrap();
            let usage = cgroup.usage();
            (usage.peak_bytes, usage.passed_limit, usage.host_ran_out)
        };
        assert_eq!(after("max 9\noom 0\noom_kill 0\n"), (0, false, false));
        assert_eq!(after("max 0\noom 0\noom_kill 1\n"), (0, false, true));
        assert_eq!(after("max 9\noom 1\noom_kill 3\n"), (1 << 30, true, true));
    }
}
