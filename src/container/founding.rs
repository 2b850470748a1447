//! The first namenode creates the cluster, and gives the other containers what they join with.

use std::fs;
use std::path::Path;

use dfs_client::Config;
use dfs_cluster::JOIN_SECRET_FILE;
use dfs_protocol::{Context, Error, Result, Settings};

use super::SHARED;
use super::auth::{self, Auth};
use crate::servers::Init;

/// The image's OS user, so that `docker compose exec` finds nothing odd.
const SUPERUSER: &str = "dfs";
const START_OVER: &str = "`docker compose down --volumes` deletes the cluster and its data";

/// Runs at every start, and mends whatever an interrupted one left.
pub fn found(dir: &Path, namenodes: &[String], auth: &Auth) -> Result<()> {
    let (own, shared) = (dir.join(Config::FILE_NAME), Path::new(SHARED).join(Config::FILE_NAME));
    if !dfs_namenode::is_initialized(dir) && !shared.exists() {
        create(dir, auth)?;
    }
    // With its volume lost, it may join the rest of its group, but must not start a rival cluster.
    if !own.exists() && namenodes.len() == 1 {
        let cause = format!("the namenode's volume has been emptied; {START_OVER}");
        return Err(Error::invalid(dir.display(), cause));
    }
    let config = Config::read(if own.exists() { &own } else { &shared })?;
    if auth.token().is_some_and(|token| token != config.token) {
        let cause =
            format!("the cluster was created with another token; unset this, or {START_OVER}");
        return Err(Error::invalid(auth::VARIABLE, cause));
    }
    let secret = dir.join(JOIN_SECRET_FILE);
    if secret.exists() {
        let text = fs::read(&secret).about(secret.display())?;
        dfs_disk::write_durably(&Path::new(SHARED).join(JOIN_SECRET_FILE), &text)?;
    }
    // Last, since the others go on once it is there.
    Config { namenodes: namenodes.into(), ..config }.write(&shared)
}

/// A namespace whose token was never written down would be of no use, so all appears at once.
fn create(dir: &Path, auth: &Auth) -> Result<()> {
    let unfinished = dir.with_extension("new");
    if unfinished.exists() {
        fs::remove_dir_all(&unfinished).about(unfinished.display())?;
    }
    Init::for_tests(&unfinished, SUPERUSER, auth.token()).create(&Settings::default())?;
    fs::rename(&unfinished, dir).about(dir.display())?;
    dir.parent().map_or(Ok(()), dfs_disk::sync_dir)
}
