//! A task's directory, as its worker makes and removes it.

use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, chown, fchown, symlink};
use std::path::{Path, PathBuf};

use dfs_client::Config;
use dfs_protocol::random_bytes;

use super::{PRIVATE_DIR, Sandbox, remove_all};

impl Sandbox {
    /// Makes the directory that a task will own. Whatever a symbolic link in it leads to when the
    /// task starts, the task can read under that name and cannot change.
    pub fn make_dir(&self, dir: &Path) -> io::Result<()> {
        match &self.open_dir {
            Some(open) => {
                let real = open.join(format!("dfs-task-{}", hex::encode(random_bytes::<8>())));
                DirBuilder::new().mode(0o700).create(&real)?;
                symlink(real, dir)?;
            }
            None => DirBuilder::new().mode(0o700).create(dir)?,
        }
        chown(dir, self.policy.user, self.policy.user)?;
        let private = dir.join(PRIVATE_DIR);
        [&private, &private.join("home"), &private.join("tmp")].iter().try_for_each(|dir| {
            DirBuilder::new().mode(0o700).create(dir)?;
            chown(dir, self.policy.user, self.policy.user)
        })
    }

    /// Removes what [`make_dir`](Self::make_dir) made, if it is there, once its task has ended.
    pub fn remove_dir(&self, dir: &Path) -> io::Result<()> {
        let link = fs::read_link(dir).ok();
        remove_all(link.as_deref().unwrap_or(dir))?;
        link.map_or(Ok(()), |_| fs::remove_file(dir))
    }

    /// Lets the task in `dir` run `dfs`, with this text as its `client.toml`.
    pub(crate) fn give_config(&self, dir: &Path, text: &str) -> io::Result<()> {
        let path = dir.join(PRIVATE_DIR).join(Config::FILE_NAME);
        let mut file = fs::File::options().write(true).create_new(true).mode(0o600).open(path)?;
        fchown(&file, self.policy.user, self.policy.user)?;
        file.write_all(text.as_bytes())
    }
}

/// Another OS user cannot enter the worker's directory, and Python, for one, opens even a script in
/// its working directory by the full path. So this finds a place that is open to all, and that
/// map output can be linked to and from.
pub(super) fn find_open_dir(worker_dir: &Path) -> Option<PathBuf> {
    let trial = worker_dir.join("link-trial");
    fs::write(&trial, "").ok()?;
    let takes_links = |dir: &&str| {
        let link = Path::new(dir).join(format!("dfs-trial-{}", hex::encode(random_bytes::<8>())));
        fs::hard_link(&trial, &link).and_then(|()| fs::remove_file(link)).is_ok()
    };
    let found = ["/var/tmp", "/tmp"].into_iter().find(takes_links);
    fs::remove_file(trial).ok();
    found.map(Into::into)
}
