//! A cluster's directory: where things are in it, its lock, and undoing a first start that failed.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use dfs_client::Config;
use dfs_protocol::{Context, Error, ErrorKind, Result};

use crate::state::State;

/// The file in which `dfs init` leaves the join secret, inside the namenode's directory.
pub const JOIN_SECRET_FILE: &str = "join-secret";

#[derive(Clone, Debug)]
pub(crate) struct Directory(pub PathBuf);

impl Directory {
    pub fn node(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    pub fn logs(&self) -> PathBuf {
        self.0.join("logs")
    }

    pub fn log(&self, name: &str) -> PathBuf {
        self.logs().join(format!("{name}.log"))
    }

    pub fn client_config(&self) -> PathBuf {
        self.0.join(Config::FILE_NAME)
    }

    pub fn state_file(&self) -> PathBuf {
        self.0.join("cluster.toml")
    }

    pub fn state(&self) -> Result<State> {
        State::load(&self.state_file())?.ok_or_else(|| self.no_cluster())
    }

    /// Waits for other changes to the cluster, and holds off new ones until the file is dropped.
    pub fn lock(&self) -> Result<File> {
        self.lock_if_there()?.ok_or_else(|| self.no_cluster())
    }

    /// As [`lock`](Self::lock), making the directory if need be.
    pub fn create_and_lock(&self) -> Result<(File, Undo)> {
        // Each further round means that another start has failed and removed the directory.
        for _ in 0..100 {
            let missing = self.0.ancestors().take_while(|dir| !dir.exists());
            let mut undo = Undo::default();
            undo.made.extend(missing.map(Into::into));
            dfs_disk::create_dir_durably(&self.0).map_err(|error| self.unusable(&error))?;
            if let Some(lock) = self.lock_if_there()? {
                tempfile::tempfile_in(&self.0).map_err(|error| self.unusable(&error.into()))?;
                return Ok((lock, undo));
            }
        }
        Err(Error::new(ErrorKind::Busy, self.0.display(), "something keeps removing it"))
    }

    fn lock_if_there(&self) -> Result<Option<File>> {
        let lock = || {
            let dir = File::open(&self.0)?;
            dir.lock()?;
            let is_current = dir.metadata()?.ino() == fs::metadata(&self.0)?.ino();
            Ok::<_, std::io::Error>(is_current.then_some(dir))
        };
        match lock().about(self.0.display()) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            other => other,
        }
    }

    pub fn unusable(&self, error: &Error) -> Error {
        let cause = format!("{}; choose a directory that this user can write", error.cause());
        Error::new(error.kind(), self.0.display(), cause)
    }

    fn no_cluster(&self) -> Error {
        let cause = "no cluster is here; run `dfs cluster start`, or name another with --dir";
        Error::new(ErrorKind::NotFound, self.0.display(), cause)
    }
}

/// Puts back what was noted when it is dropped. It never removes anything that was there before.
#[derive(Default)]
pub(crate) struct Undo {
    absent: Vec<PathBuf>,
    /// Such as mount points.
    empty: Vec<PathBuf>,
    /// The cluster's directory and its ancestors, deepest first.
    made: Vec<PathBuf>,
}

impl Undo {
    pub fn note(&mut self, path: PathBuf) {
        if path.symlink_metadata().is_err_and(|error| error.kind() == std::io::ErrorKind::NotFound)
        {
            self.absent.push(path);
        } else if contents(&path).is_some_and(|paths| paths.is_empty()) {
            self.empty.push(path);
        }
    }

    pub fn cancel(mut self) {
        self.absent.clear();
        self.empty.clear();
        self.made.clear();
    }
}

impl Drop for Undo {
    fn drop(&mut self) {
        let added = self.empty.iter().filter_map(|dir| contents(dir)).flatten();
        for path in added.chain(self.absent.iter().cloned()) {
            fs::remove_dir_all(&path).or_else(|_| fs::remove_file(&path)).ok();
        }
        self.made.iter().for_each(|dir| drop(fs::remove_dir(dir)));
    }
}

/// What is in a directory, besides what a new file system comes with.
fn contents(dir: &Path) -> Option<Vec<PathBuf>> {
    let paths = fs::read_dir(dir).ok()?.map(|entry| Some(entry.ok()?.path()));
    paths.filter(|path| !path.as_ref().is_some_and(|path| path.ends_with("lost+found"))).collect()
}
