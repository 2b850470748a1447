//! A cluster that cannot outlive its owner.
//!
//! Nodes may be paused, or restarted by other processes, so they cannot be left to notice the
//! owner's death. A sweeper process waits for it on a pipe, and then does what a drop would have.

use std::fs::{self, DirBuilder};
use std::ops::Deref;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};
use std::time::Duration;

use dfs_protocol::{Context, ErrorKind, Result, random_bytes};

use crate::directory::Directory;
use crate::state::{State, running};
use crate::{Cluster, Options, process};

const REMOVE_TRIES: u32 = 100;
const REMOVE_PAUSE: Duration = Duration::from_millis(20);

/// A [`Cluster`] in a new directory. Its nodes are killed and the directory is removed when this
/// is dropped, or when this process ends in any way.
#[derive(Debug)]
pub struct Throwaway {
    cluster: Cluster,
    sweeper: Option<Child>,
}

impl Throwaway {
    /// Starts one in the directory for temporary files.
    pub fn start(binary: impl AsRef<Path>, options: &Options) -> Result<Self> {
        Self::start_at(binary, new_dir_in(&std::env::temp_dir())?, options)
    }

    /// Starts one in `dir`, or in a new directory inside it if it exists.
    pub fn start_in(binary: impl AsRef<Path>, dir: &Path, options: &Options) -> Result<Self> {
        let dir = match DirBuilder::new().mode(0o700).create(dir) {
            Ok(()) => dir.into(),
            Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => new_dir_in(dir)?,
            Err(error) => return Err(Directory(dir.into()).unusable(&error.into())),
        };
        Self::start_at(binary, dir, options)
    }

    fn start_at(binary: impl AsRef<Path>, dir: PathBuf, options: &Options) -> Result<Self> {
        let mut this = Self { cluster: Cluster::at(binary, dir)?, sweeper: None };
        let mut sweeper = this.command();
        sweeper.args(["cluster", "sweep"]).arg(this.dir());
        sweeper.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        this.sweeper = Some(sweeper.spawn().about(this.binary.display())?);
        this.cluster.start(options)?;
        Ok(this)
    }

    /// As a drop, but says if something could not be removed.
    pub fn close(self) -> Result<()> {
        destroy(&self.cluster.dir)
    }
}

impl Deref for Throwaway {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}

impl Drop for Throwaway {
    fn drop(&mut self) {
        destroy(&self.cluster.dir).ok();
        if let Some(sweeper) = &mut self.sweeper {
            sweeper.kill().and_then(|()| sweeper.wait()).ok();
        }
    }
}

fn new_dir_in(parent: &Path) -> Result<PathBuf> {
    let dir = parent.join(format!("dfs-{:012x}", u64::from_le_bytes(random_bytes()) >> 16));
    let made = DirBuilder::new().mode(0o700).create(&dir);
    made.map(|()| dir).map_err(|error| Directory(parent.into()).unusable(&error.into()))
}

pub(crate) fn destroy(dir: &Directory) -> Result<()> {
    let _lock = match dir.lock() {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        lock => lock?,
    };
    if let Some(state) = State::load(&dir.state_file())? {
        process::kill_all(&running(&state.nodes)?)?;
    }
    // Tasks, and nodes that were never recorded, end by themselves and may write a moment longer.
    for _ in 1..REMOVE_TRIES {
        if fs::remove_dir_all(&dir.0).is_ok() {
            return Ok(());
        }
        std::thread::sleep(REMOVE_PAUSE);
    }
    fs::remove_dir_all(&dir.0).about(dir.0.display())
}
