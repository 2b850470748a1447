//! Confines tasks. The worker runs its own binary as a `launcher`, which stays behind as the task's
//! `supervisor`. Where the host allows namespaces, the task gets processes and a `view` of the files
//! of its own. In any case it gives up its privileges and is held to an `allow_list` by Landlock.
//!
//! Landlock alone does not cover changes of mode, nor signals before Linux 6.12. So anyone's code is
//! safe only with namespaces, or as another OS user than the worker's.

mod allow_list;
mod directory;
mod launcher;
mod removal;
mod supervisor;
mod tools;
mod view;

use std::ffi::{OsStr, OsString};
use std::fs;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use dfs_client::Config;
use dfs_mapreduce::Program;
use dfs_protocol::wire::SandboxState;
use dfs_protocol::{Context, Result, Settings, settings};
use landlock::{ABI, Access, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr};
use prost::Message;
use rustix::process::{geteuid, getpid};
use rustix::thread::{CapabilitySet, capabilities};

pub(crate) use self::removal::remove_all;

/// The hidden first arguments.
const LAUNCH: &str = "__launch-task";
const TRIAL: &str = "__trial";
/// This binary, even if it has been replaced or lies where the task's user cannot look.
pub(crate) const OWN_BINARY: &str = "/proc/self/exe";
/// In a task's directory, holds all that is not the job's own.
pub(crate) const PRIVATE_DIR: &str = ".dfs";

/// Tells the launcher the directory of the cgroup to join.
pub(crate) const CGROUP_VARIABLE: &str = "DFS_TASK_CGROUP";
/// The launcher passes these on to the task. Libraries size their pools of threads by them.
pub(crate) const THREAD_VARIABLES: [&str; 3] =
    ["OMP_NUM_THREADS", "PYTHON_CPU_COUNT", "RAYON_NUM_THREADS"];

/// The exit status of a command whose program was killed.
pub(crate) const KILLED: i32 = 128 + libc::SIGKILL;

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
    #[prost(bool, tag = "6")]
    has_namespaces: bool,
    /// The directories of the task's `PATH`.
    #[prost(bytes = "vec", repeated, tag = "7")]
    path: Vec<Vec<u8>>,
}

fn encode_paths(paths: impl IntoIterator<Item = PathBuf>) -> Vec<Vec<u8>> {
    paths.into_iter().map(|path| path.into_os_string().into_encoded_bytes()).collect()
}

fn decode_paths(paths: &[Vec<u8>]) -> impl Iterator<Item = PathBuf> {
    paths.iter().map(|path| OsStr::from_bytes(path).into())
}

/// How this host confines tasks.
#[derive(Clone)]
pub struct Sandbox {
    /// The path of the `dfs` binary.
    dfs: String,
    policy: Policy,
    /// Whether the administrator has chosen the `PATH` of tasks.
    has_fixed_path: bool,
    /// Where tasks' directories really are, if not in the worker's.
    open_dir: Option<PathBuf>,
    /// Why tasks have no namespaces, if they have none.
    namespace_failure: String,
}

impl Sandbox {
    /// Finds out what the kernel and this process's privileges allow. `dir` is the worker's.
    pub fn probe(dfs: &str, dir: &Path, settings: &Settings) -> Result<Self> {
        let strict = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
        let has_landlock =
            strict.handle_access(AccessFs::from_all(ABI::V1)).and_then(Ruleset::create).is_ok();
        let node_dir = dir.parent().unwrap_or(dir);
        let disks =
            settings.get(&settings::DATA_DIRECTORIES).into_iter().map(|disk| node_dir.join(disk));
        let configs = [Config::default_dir(), Config::path()].into_iter().flatten();
        let secret = settings.get(&settings::NODE_SECRET_FILE);
        let other_roles = settings.get(&settings::NODE_DIR);
        let hidden = disks.chain(configs).chain(secret).chain(other_roles).chain([node_dir.into()]);
        let readable: Vec<_> =
            settings.get(&settings::TASK_READABLE).into_iter().map(PathBuf::from).collect();
        let fixed_path = settings.get(&settings::TASK_PATH);
        let policy = Policy {
            worker_pid: getpid().as_raw_pid(),
            user: Some(settings.get(&settings::TASK_UID)).filter(|user| can_become(*user, dir)),
            needs_landlock: has_landlock,
            path: encode_paths(tools::search_path(&fixed_path, &readable)),
            readable: encode_paths(readable),
            hidden: encode_paths(hidden.flat_map(std::path::absolute)),
            has_namespaces: settings.get(&settings::TASK_NAMESPACES),
        };
        let mut sandbox = Self {
            dfs: dfs.into(),
            policy,
            has_fixed_path: !fixed_path.is_empty(),
            open_dir: None,
            namespace_failure: format!("{} is false", settings::TASK_NAMESPACES.key),
        };
        if sandbox.policy.has_namespaces
            && let Some(cause) = sandbox.try_launch(&dir.join("trial")).about(dir.display())?
        {
            tracing::info!(cause, "tasks will run without namespaces");
            (sandbox.policy.has_namespaces, sandbox.namespace_failure) = (false, cause);
        }
        if sandbox.policy.user.is_some() && !sandbox.policy.has_namespaces {
            sandbox.open_dir = directory::find_open_dir(dir);
        }
        if !sandbox.confines() {
            let key = settings::TRUSTED_USERS.key;
            tracing::warn!(
                "tasks cannot be fully confined here: only the superuser's jobs will run, and those of {key}"
            );
        }
        Ok(sandbox)
    }

    /// Why a launch fails, if it does. Hosts refuse namespaces at too many points to ask instead.
    fn try_launch(&self, dir: &Path) -> io::Result<Option<String>> {
        self.remove_dir(dir)?;
        self.make_dir(dir)?;
        let outcome = self.command(dir, OWN_BINARY).arg(TRIAL).output();
        self.remove_dir(dir)?;
        Ok(match outcome {
            Ok(output) if output.status.success() => None,
            Ok(output) => Some(String::from_utf8_lossy(&output.stderr).trim().into()),
            Err(error) => Some(error.to_string()),
        })
    }

    /// Whether tasks are safe from each other, and the node from them.
    pub fn confines(&self) -> bool {
        match self.policy.user {
            Some(_) => self.policy.has_namespaces || self.policy.needs_landlock,
            None => self.policy.has_namespaces && !geteuid().is_root(),
        }
    }

    /// For `dfs doctor`.
    pub fn state(&self) -> SandboxState {
        let failure = if self.has_namespaces() { "" } else { &self.namespace_failure };
        SandboxState {
            confines: self.confines(),
            has_landlock: self.policy.needs_landlock,
            namespace_failure: failure.into(),
        }
    }

    /// The [`state`](Self::state) that a datanode would have here. `dir` is for scratch files.
    pub fn try_out(dir: &Path, settings: &Settings) -> Result<SandboxState> {
        let own = dir.join("compute");
        fs::create_dir_all(&own).about(own.display())?;
        Ok(Self::probe(OWN_BINARY, &own, settings)?.state())
    }

    /// Whether tasks have processes and a view of the files of their own.
    pub fn has_namespaces(&self) -> bool {
        self.policy.has_namespaces
    }

    /// The OS user of tasks, if it is not this process's.
    pub(crate) fn user(&self) -> Option<u32> {
        self.policy.user
    }

    /// The same, with the `python3` that this process would run, wherever that is installed. It may
    /// have to ask that Python, which is too slow to do at every start.
    pub async fn with_python(mut self) -> Self {
        if !self.has_fixed_path
            && let Some(python) = tools::Python::find().await
        {
            self.policy.path.splice(..0, encode_paths([python.bin]));
            self.policy.readable.extend(encode_paths(python.installed));
        }
        self
    }

    /// The command that runs `program`, a path, confined to `dir`. Arguments that are added to it go
    /// to the program. `SIGTERM` ends it with all that it has started, as does the end of the thread
    /// that starts it. If a signal ends the program, the exit status is 128 plus its number.
    pub fn command(&self, dir: &Path, program: &str) -> Command {
        let mut command = Command::new(&self.dfs);
        command.arg0("dfs").args([LAUNCH, &hex::encode(self.policy.encode_to_vec()), program]);
        command.env_clear().current_dir(dir);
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
        Some(TRIAL) => Ok(()),
        Some(dfs_mapreduce::task::ARGUMENT) => dfs_mapreduce::task::serve(programs),
        _ => return,
    };
    if let Err(error) = &outcome {
        io::stderr().write_all(format!("{error}\n").as_bytes()).ok();
    }
    std::process::exit(outcome.is_err().into());
}
