//! `dfs init`.

use std::path::{Path, PathBuf};

use dfs_client::Config;
use dfs_cluster::{JOIN_SECRET_FILE, Undo};
use dfs_namenode::InitOptions;
use dfs_protocol::{Error, ErrorKind, Fingerprint, Result, Settings};

use crate::output;

/// Create a cluster for real hosts: its namespace, its keys and its superuser
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  dfs init --dir /var/lib/dfs/namenode --advertise 10.0.0.1:8020"
)]
pub struct Init {
    /// The namenode's directory
    #[arg(long)]
    dir: PathBuf,
    /// Where clients and other nodes will reach the namenode
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:8020", value_parser = super::host_and_port)]
    advertise: String,
    /// The name of the superuser [default: this OS user]
    #[arg(long, value_name = "NAME")]
    superuser: Option<String>,
    #[arg(skip)]
    token: Option<String>,
}

impl Init {
    /// For a test cluster, whose token may be fixed. Its `client.toml` names no namenode yet.
    pub fn for_tests(dir: &Path, superuser: &str, token: Option<&str>) -> Self {
        let (superuser, token) = (Some(superuser.into()), token.map(String::from));
        Self { dir: dir.into(), advertise: String::new(), superuser, token }
    }

    /// `settings` become the defaults in the superuser's `client.toml`.
    pub fn run(self, settings: &Settings) -> Result<()> {
        output::print(self.next_steps(self.create_or_undo(settings)?))
    }

    pub(super) fn at(dir: &Path, advertise: &str) -> Self {
        Self { dir: dir.into(), advertise: advertise.into(), superuser: None, token: None }
    }

    pub(super) fn create_or_undo(&self, settings: &Settings) -> Result<Fingerprint> {
        let mut undo = Undo::making(&self.dir);
        undo.note(self.dir.clone());
        let made = self.create(settings);
        // With these two, what is in the directory is another process's.
        let is_ours =
            |error: &Error| !matches!(error.kind(), ErrorKind::Busy | ErrorKind::AlreadyExists);
        if !made.as_ref().is_err_and(is_ours) {
            undo.cancel();
        }
        made
    }

    pub fn create(&self, settings: &Settings) -> Result<Fingerprint> {
        let path = self.dir.join(Config::FILE_NAME);
        if path.exists() && !dfs_namenode::is_initialized(&self.dir) {
            let cause = "it belongs to another cluster; move it away, or choose another --dir";
            return Err(Error::new(ErrorKind::AlreadyExists, path.display(), cause));
        }
        let options = InitOptions { superuser: self.superuser(), token: self.token.clone() };
        let made = dfs_namenode::init(&self.dir, options)?;
        let secret = format!("{}\n", made.join_secret);
        dfs_disk::write_durably(&self.dir.join(JOIN_SECRET_FILE), secret.as_bytes())?;
        let config = Config {
            namenodes: vec![self.advertise.clone()],
            fingerprint: made.fingerprint,
            token: made.token,
            settings: settings.clone(),
            namenodes_file: None,
        };
        config.write(&path).map(|()| made.fingerprint)
    }

    fn superuser(&self) -> String {
        self.superuser.clone().unwrap_or_else(os_user)
    }

    fn next_steps(&self, fingerprint: Fingerprint) -> String {
        let (dir, superuser, config) = (self.dir.display(), self.superuser(), Config::FILE_NAME);
        let port = self.advertise.rsplit(':').next().unwrap_or_default();
        let address = self.advertise.replace("127.0.0.1:", "THIS_HOST:");
        format!(
            "\
Created a cluster whose superuser is {superuser} and whose fingerprint is
  {fingerprint}

1. Start its namenode here:
     dfs namenode --dir {dir} --listen 0.0.0.0:{port}
2. Copy {dir}/{JOIN_SECRET_FILE} to each host that is to store blocks, keeping it private, and there:
     dfs datanode --dir DIR --join {address} --secret-file {JOIN_SECRET_FILE}
3. Use it as the superuser:
     DFS_CONFIG={dir}/{config} dfs -ls /"
        )
    }
}

/// A container may run under a number that has no name.
fn os_user() -> String {
    let name = uzers::get_effective_username().and_then(|name| name.into_string().ok());
    name.unwrap_or_else(|| format!("user{}", uzers::get_effective_uid()))
}
