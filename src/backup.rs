//! `dfs admin`, with the commands that need the namenode's stored formats.

use std::io::Write;
use std::path::{Path, PathBuf};

use dfs_client::{Client, Config};
use dfs_cluster::Undo;
use dfs_protocol::{Context, Result, Settings, wire};
use dfs_shell::admin::AdminCommand;

use crate::servers::SecretSource;
use crate::signals::{StopSignals, exit_status};
use crate::{as_client, output};

/// Look after the cluster
#[derive(clap::Subcommand)]
#[command(after_help = "Example:\n  dfs admin report")]
pub enum Admin {
    #[command(flatten)]
    Other(AdminCommand),
    JoinSecret(crate::join_secret::Command),
    /// Save the namespace, users and keys in a local file, while the cluster runs. Keep it private
    #[command(after_help = "Example:\n  dfs admin backup monday.backup")]
    Backup {
        /// It is replaced only once the new one is whole and verified
        file: PathBuf,
    },
    /// Make a namenode's directory from a backup, after every namenode has been lost
    #[command(
        after_help = "Example:\n  dfs admin restore monday.backup --dir /var/lib/dfs/namenode"
    )]
    Restore {
        /// From `dfs admin backup`, or from `backups/` in a datanode's directory
        file: PathBuf,
        /// An empty or new directory
        #[arg(long)]
        dir: PathBuf,
        #[command(flatten)]
        secret: SecretSource,
    },
}

impl Admin {
    pub fn run(self, settings: Settings) -> Result<u8> {
        match self {
            Self::Other(command) => as_client(command.run(settings)).map(|()| 0),
            Self::JoinSecret(command) => as_client(command.run(&settings)).map(|()| 0),
            Self::Backup { file } => as_client(async {
                match StopSignals::catch()?.unless_stopped(backup(&file, &settings)).await {
                    Ok(outcome) => outcome.map(|()| 0),
                    Err(signal) => Ok(exit_status(signal.as_raw())),
                }
            }),
            Self::Restore { file, dir, secret } => restore(&file, &dir, &secret).map(|()| 0),
        }
    }
}

async fn backup(path: &Path, settings: &Settings) -> Result<()> {
    let dfs = Client::new(&Config::load()?.with_arguments(settings)?)?;
    let beside = std::path::absolute(path).about(path.display())?.with_file_name("");
    let mut file = tempfile::NamedTempFile::new_in(&beside).about(path.display())?;
    let mut next = wire::ReadBackup::default();
    loop {
        let piece = dfs.call(next).await?;
        if piece.bytes.is_empty() {
            break;
        }
        file.write_all(&piece.bytes).about(path.display())?;
        let offset = next.offset + piece.bytes.len() as u64;
        next = wire::ReadBackup { checkpoint: Some(piece.checkpoint), offset };
    }
    file.as_file().sync_all().about(path.display())?;
    dfs_namenode::verify_backup(file.path()).about(path.display())?;
    file.persist(path).map_err(|failed| failed.error).about(path.display())?;
    dfs_disk::sync_dir(&beside)?;
    output::print(format_args!("Saved {} bytes in {}", next.offset, path.display()))
}

fn restore(file: &Path, dir: &Path, secret: &SecretSource) -> Result<()> {
    let undo = Undo::making(dir);
    dfs_namenode::restore(file, dir, secret.read()?.as_ref())?;
    undo.cancel();
    output::print(format_args!(
        "\
Restored. Make sure that no old namenode runs, then:
1. Start this one at the address of an old one: dfs namenode --dir {}
2. See what is missing: dfs admin fsck
3. If this is the backup to keep: dfs admin accept-restore
Until then no replica is deleted, and no file can be appended to.",
        dir.display()
    ))
}
