//! A cluster's directory: where things are in it, and its lock.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use dfs_client::Config;
use dfs_protocol::{Context, Error, ErrorKind, Result};

use crate::Undo;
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

    /// A copy of the join secret, which outlasts the first namenode's directory.
    pub fn spare_secret(&self) -> PathBuf {
        self.0.join(JOIN_SECRET_FILE)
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
            let undo = Undo::making(&self.0);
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
