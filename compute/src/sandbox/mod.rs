//! Confines tasks. The worker runs its own binary as a `launcher`, which has one thread: it gives
//! up its privileges, limits itself to an `allow_list` with Landlock, and becomes the task.
//!
//! Landlock does not cover changes of mode or owner, so a task of a worker that is root runs as
//! another OS user. It also cannot stop signals before Linux 6.12, so on an older kernel only that
//! other user makes the sandbox fit for anyone's code.

mod allow_list;
mod launcher;

use std::ffi::OsString;
use std::fs::{self, DirBuilder};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use dfs_client::Config;
use dfs_mapreduce::Program;
use dfs_protocol::{Result, Settings, settings};
use landlock::{ABI, Access, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, Scope};
use prost::Message;
use rustix::process::{geteuid, getpid};
use rustix::thread::{CapabilitySet, capabilities};

/// The hidden first arguments.
const LAUNCH: &str = "__launch-task";
const TASK: &str = "__task";
/// This binary, even if it has been replaced or lies where the task's user cannot look.
const OWN_BINARY: &str = "/proc/self/exe";

/// What the launcher is told, in hexadecimal as its second argument.
#[derive(Clone, Message)]
struct Policy {
    #[prost(int32, tag = "1")]
    worker_pid: i32,
    /// The OS user and group to become.
    #[prost(uint32, optional, tag = "2")]
    user: Option<u32>,
    /// Whether to refuse to go on without Landlock.
    #[prost(bool, tag = "3")]
    needs_landlock: bool,
    /// Paths, besides the system's directories.
    #[prost(bytes = "vec", repeated, tag = "4")]
    readable: Vec<Vec<u8>>,
    /// Paths that stay unreadable even below a readable one.
    #[prost(bytes = "vec", repeated, tag = "5")]
    hidden: Vec<Vec<u8>>,
}

/// How this host confines tasks.
#[derive(Clone)]
pub struct Sandbox {
    policy: Policy,
    confines: bool,
}

impl Sandbox {
    /// Finds out what the kernel and this process's privileges allow. `dir` is the worker's.
    pub fn probe(dir: &Path, settings: &Settings) -> Result<Self> {
        let strict = || Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
        let has_landlock =
            strict().handle_access(AccessFs::from_all(ABI::V1)).and_then(Ruleset::create).is_ok();
        let scopes_signals = strict().scope(Scope::Signal).is_ok();
        let user = Some(settings.get(&settings::TASK_UID)).filter(|user| can_become(*user, dir));
        let confines = has_landlock && (user.is_some() || (scopes_signals && !geteuid().is_root()));
        if !confines {
            let key = settings::TRUSTED_USERS.key;
            tracing::warn!(
                "tasks cannot be fully confined here: only the superuser's jobs will run, and those of {key}"
            );
        }
        let bytes = |path: PathBuf| path.into_os_string().into_encoded_bytes();
        let hidden =
            [dir.parent().map(Path::to_owned), Config::default_dir().ok(), Config::path().ok()];
        let policy = Policy {
            worker_pid: getpid().as_raw_pid(),
            user,
            needs_landlock: has_landlock,
            readable: settings
                .get(&settings::TASK_READABLE)
                .into_iter()
                .map(String::into_bytes)
                .collect(),
            hidden: hidden.into_iter().flatten().flat_map(std::path::absolute).map(bytes).collect(),
        };
        Ok(Self { policy, confines })
    }

    /// Whether tasks are safe from each other, and the node from them.
    pub fn confines(&self) -> bool {
        self.confines
    }

    /// Makes the directory that a task will own.
    pub fn make_dir(&self, dir: &Path) -> std::io::Result<()> {
        DirBuilder::new().mode(0o700).create(dir)?;
        chown(dir, self.policy.user, self.policy.user)
    }

    /// The command that has the `dfs` binary run `program`, a path, confined to `dir`. Arguments that
    /// are added to it go to the program. It is killed when the thread that starts it ends.
    pub fn command(&self, dfs: &str, dir: &Path, program: &str) -> Command {
        let mut command = Command::new(dfs);
        command.arg0("dfs").args([LAUNCH, &hex::encode(self.policy.encode_to_vec()), program]);
        command.env_clear().current_dir(dir);
        command
    }

    /// The command that runs a task of one of this binary's own jobs.
    pub(crate) fn own_task(&self, dir: &Path) -> Command {
        let mut command = self.command(OWN_BINARY, dir, OWN_BINARY);
        command.arg(TASK);
        command
    }
}

/// Whether this process can run tasks as `user`, who must be able to run the binary.
fn can_become(user: u32, dir: &Path) -> bool {
    let needed = CapabilitySet::SETUID
        | CapabilitySet::SETGID
        | CapabilitySet::KILL
        | CapabilitySet::DAC_OVERRIDE
        | CapabilitySet::FOWNER;
    if !capabilities(None).is_ok_and(|sets| sets.effective.contains(needed))
        || !fs::metadata(OWN_BINARY).is_ok_and(|binary| binary.mode() & 0o001 != 0)
    {
        return false;
    }
    // In a user namespace the id may not exist, and some file systems have no owners.
    let trial = dir.join("owner-trial");
    let is_possible =
        fs::write(&trial, "").and_then(|()| chown(&trial, Some(user), Some(user))).is_ok();
    fs::remove_file(trial).ok();
    is_possible
}

/// If a worker started this process to be a task, runs the task and exits. Otherwise it returns.
/// `main` must call it first, before there is any other thread.
pub fn run_if_task(programs: &[Program]) {
    let mut arguments = std::env::args_os().skip(1);
    let outcome = match arguments.next().as_ref().and_then(|first| first.to_str()) {
        Some(LAUNCH) => {
            launcher::launch(&arguments.collect::<Vec<OsString>>()).map(|never| match never {})
        }
        Some(TASK) => dfs_mapreduce::task::serve(programs),
        _ => return,
    };
    if let Err(error) = &outcome {
        std::io::Write::write_all(&mut std::io::stderr(), format!("{error}\n").as_bytes()).ok();
    }
    std::process::exit(outcome.is_err().into());
}
