//! `dfs init`.

use std::path::PathBuf;

use dfs_client::Config;
use dfs_cluster::JOIN_SECRET_FILE;
use dfs_namenode::InitOptions;
use dfs_protocol::{Error, ErrorKind, Result, Settings};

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
    /// Where others will reach the namenode
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:8020", value_parser = super::host_and_port)]
    advertise: String,
    /// The name of the superuser [default: this OS user]
    #[arg(long, value_name = "NAME")]
    superuser: Option<String>,
}

impl Init {
    /// `settings` become the defaults in the superuser's `client.toml`.
    pub fn run(self, settings: &Settings) -> Result<()> {
        let (secret, config) = (self.dir.join(JOIN_SECRET_FILE), self.dir.join(Config::FILE_NAME));
        if config.exists() && !dfs_namenode::is_initialized(&self.dir) {
            let cause = "it belongs to another cluster; move it away, or choose another --dir";
            return Err(Error::new(ErrorKind::AlreadyExists, config.display(), cause));
        }
        let superuser = self.superuser.unwrap_or_else(os_user);
        let made = dfs_namenode::init(
            &self.dir,
            InitOptions { superuser: superuser.clone(), token: None },
        )?;
        dfs_disk::write_durably(&secret, format!("{}\n", made.join_secret).as_bytes())?;
        let (fingerprint, address) = (made.fingerprint, self.advertise);
        Config {
            namenodes: vec![address.clone()],
            fingerprint,
            token: made.token,
            settings: settings.clone(),
        }
        .write(&config)?;

        let port = address.rsplit(':').next().unwrap_or_default();
        let (dir, secret, config) = (self.dir.display(), secret.display(), config.display());
        output::print(format_args!(
            "\
Created a cluster whose superuser is {superuser} and whose fingerprint is
  {fingerprint}

1. Start its namenode here:
     dfs namenode --dir {dir} --listen 0.0.0.0:{port}
2. Copy {secret} to each host that is to store blocks, keeping it private, and there:
     dfs datanode --dir DIR --join {address} --secret-file {JOIN_SECRET_FILE}
3. Use it as the superuser:
     DFS_CONFIG={config} dfs -ls /"
        ))
    }
}

/// A container may run under a number that has no name.
fn os_user() -> String {
    let name = uzers::get_effective_username().and_then(|name| name.into_string().ok());
    name.unwrap_or_else(|| format!("user{}", uzers::get_effective_uid()))
}
