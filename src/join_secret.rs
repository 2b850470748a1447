//! `dfs admin join-secret`.

use std::path::{Path, PathBuf};

use dfs_client::{Client, Config};
use dfs_cluster::JOIN_SECRET_FILE;
use dfs_protocol::wire::GetJoinSecret;
use dfs_protocol::{Error, ErrorKind, Fingerprint, Result, Settings};
use dfs_transport::JoinSecret;

use crate::output;

/// Write the join secret to a file, or first replace it. Nodes that have joined are not affected
#[derive(clap::Args)]
#[command(after_help = "Example:\n  dfs admin join-secret --rotate")]
pub struct Command {
    /// [default: join-secret, beside client.toml]
    file: Option<PathBuf>,
    /// Replace it. The new one opens all scheduled backups; the old one, only those taken so far
    #[arg(long)]
    rotate: bool,
}

impl Command {
    pub async fn run(self, settings: &Settings) -> Result<()> {
        let dfs = Client::new(&Config::load()?.with_arguments(settings)?)?;
        let (files, fingerprint) = (self.files(dfs.fingerprint())?, dfs.fingerprint());
        let fetch = async |replace| {
            let current = dfs.call(GetJoinSecret { replace }).await?;
            let text = format!("{}\n", JoinSecret { fingerprint, secret: current.secret });
            let write = |path: &PathBuf| dfs_disk::write_durably(path, text.as_bytes());
            files.iter().try_for_each(write).map(|()| current.number)
        };
        // First, so that a secret is not replaced if the new one could not be kept.
        let number = fetch(None).await?;
        let names: Vec<_> = files.iter().map(|path| path.display().to_string()).collect();
        if !self.rotate {
            return output::print(format_args!("The join secret is in {}", names.join(" and ")));
        }
        fetch(Some(number)).await?;
        output::print(format_args!(
            "The new join secret is in {}\nReplace the copy that you keep for restoring: the old one opens no backup that is taken from now on.",
            names.join(" and ")
        ))
    }

    /// The one that was asked for, and the copies that `dfs init` and `dfs cluster` keep here.
    fn files(&self, cluster: Fingerprint) -> Result<Vec<PathBuf>> {
        let is_ours = |path: &Path| {
            let secret = std::fs::read_to_string(path).ok().and_then(|text| text.parse().ok());
            secret.is_some_and(|secret: JoinSecret| secret.fingerprint == cluster)
        };
        let beside = Config::path()?.with_file_name(JOIN_SECRET_FILE);
        let wanted = self.file.clone().unwrap_or(beside.clone());
        let is_spare = |it: std::fs::Metadata| it.is_file() && (it.len() == 0 || is_ours(&wanted));
        if wanted.symlink_metadata().is_ok_and(|it| !is_spare(it)) {
            let cause = "it is something other than a file with a join secret of this cluster; name another file";
            return Err(Error::new(ErrorKind::AlreadyExists, wanted.display(), cause));
        }
        let founders = beside.with_file_name("namenode-1").join(JOIN_SECRET_FILE);
        let copies = [beside, founders].into_iter().filter(|path| *path != wanted && is_ours(path));
        Ok([wanted.clone()].into_iter().chain(copies).collect())
    }
}
