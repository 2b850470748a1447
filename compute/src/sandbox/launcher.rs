//! Turns this process into a confined task. Its working directory is the task's own.

use std::convert::Infallible;
use std::ffi::OsString;
use std::fs;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use dfs_protocol::{Context, Error, Result};
use landlock::RulesetStatus;
use prost::Message;
use rustix::fs::Mode;
use rustix::process::{self, Gid, Resource, Rlimit, Signal, Uid};
use rustix::thread::{self, CapabilitySet, CapabilitySets};

use super::{OWN_BINARY, Policy, allow_list};

const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// `arguments` are the policy, the program and the program's own.
pub(super) fn launch(arguments: &[OsString]) -> Result<Infallible> {
    let [policy, program, arguments @ ..] = arguments else {
        return Err(Error::invalid("", "only a worker starts tasks"));
    };
    let policy =
        hex::decode(policy.as_encoded_bytes()).map_err(|error| Error::invalid("", error))?;
    let policy = Policy::decode(&policy[..])?;
    close_inherited_descriptors().about("cannot close descriptors")?;
    let refused = |error| Error::invalid("cannot apply Landlock", error);
    let rules = allow_list::rules(&policy, Path::new(program)).map_err(refused)?;
    drop_privileges(&policy).map_err(std::io::Error::from).about("cannot drop privileges")?;
    if rules.restrict_self().map_err(refused)?.ruleset == RulesetStatus::NotEnforced
        && policy.needs_landlock
    {
        return Err(Error::invalid("cannot apply Landlock", "the kernel did not enforce it"));
    }
    // The signal is set for a parent that was alive then.
    if process::getppid().is_none_or(|parent| parent.as_raw_pid() != policy.worker_pid) {
        return Err(Error::unavailable("", "the worker has gone"));
    }
    let dir = reachable_dir();
    let (home, temporary) = (dir.join("home"), dir.join("tmp"));
    fs::create_dir(&home)
        .and_then(|()| fs::create_dir(&temporary))
        .about("cannot make the task's directories")?;
    let mut command = Command::new(program);
    command.args(arguments).env_clear();
    if program == OWN_BINARY {
        command.arg0("dfs");
    }
    command.env("PATH", PATH).env("LANG", "C.UTF-8").env("HOME", home).env("TMPDIR", temporary);
    Err(command.exec()).about(program.display())
}

/// Whoever started the datanode may have left it descriptors that survive an exec.
fn close_inherited_descriptors() -> std::io::Result<()> {
    let names = fs::read_dir("/proc/self/fd")?.flatten().map(|entry| entry.file_name());
    let open: Vec<i32> = names.filter_map(|name| name.to_str()?.parse().ok()).collect();
    for descriptor in open.into_iter().filter(|descriptor| *descriptor > 2) {
        // SAFETY: this process has one thread and has opened nothing that it still owns.
        #[allow(unsafe_code)]
        unsafe {
            libc::close(descriptor)
        };
    }
    Ok(())
}

/// The calls that act on one thread act on the whole process here.
fn drop_privileges(policy: &Policy) -> rustix::io::Result<()> {
    // A session of its own has no terminal, and makes a group that can be killed as one.
    process::setsid()?;
    process::umask(Mode::from_raw_mode(0o077));
    process::setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) })?;
    if let Some(user) = policy.user {
        let (group, user) = (Gid::from_raw(user), Uid::from_raw(user));
        thread::set_thread_groups(&[])?;
        thread::set_thread_res_gid(group, group, group)?;
        thread::set_thread_res_uid(user, user, user)?;
    }
    // With no_new_privs, not even root gets these back at an exec.
    let none = CapabilitySet::empty();
    thread::set_capabilities(
        None,
        CapabilitySets { effective: none, permitted: none, inheritable: none },
    )?;
    thread::set_no_new_privs(true)?;
    // This comes last, because a change of user clears it.
    process::set_parent_process_death_signal(Some(Signal::KILL))
}

/// An absolute name for the working directory. Its real one may pass through directories that the
/// task's user cannot enter.
fn reachable_dir() -> PathBuf {
    let real = std::env::current_dir().ok().filter(|dir| dir.exists());
    real.unwrap_or_else(|| format!("/proc/{}/cwd", std::process::id()).into())
}
