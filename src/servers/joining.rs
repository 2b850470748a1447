//! How a node finds its cluster, and becomes part of it the first time.

use std::path::{Path, PathBuf};

use dfs_disk::DataDir;
use dfs_protocol::wire::Role;
use dfs_protocol::{Context, Error, NodeId, Result, Settings, settings};
use dfs_transport::{Credentials, JoinSecret};

use crate::signals::Stop;

const SECRET_VARIABLE: &str = "DFS_JOIN_SECRET";

#[derive(clap::Args)]
pub struct Joining {
    /// A namenode, or several between commas
    #[arg(long = "join", value_name = "HOST:PORT", required = true)]
    #[arg(value_delimiter = ',', value_parser = super::host_and_port)]
    pub namenodes: Vec<String>,
    #[command(flatten)]
    secret: SecretSource,
}

#[derive(clap::Args)]
pub struct SecretSource {
    /// A copy of the join secret that `dfs init` wrote [default: $DFS_JOIN_SECRET]
    #[arg(long, value_name = "FILE")]
    secret_file: Option<PathBuf>,
}

impl Joining {
    /// They are kept current from then on, and `stop` fails if the node is removed. A gateway that
    /// is `within` a datanode's process only logs that.
    pub async fn credentials(
        &self,
        dir: &DataDir,
        role: Role,
        settings: &Settings,
        within: Option<NodeId>,
        stop: Stop,
    ) -> Result<Credentials> {
        let has_joined = Credentials::load(dir.path())?.is_some();
        let secret = match self.secret.or_setting(settings).read() {
            // It is best deleted once it has been used.
            Err(error) if has_joined && error.kind() == dfs_protocol::ErrorKind::NotFound => None,
            outcome => outcome?,
        };
        if secret.is_none() && !has_joined {
            return Err(no_secret(dir.path()));
        }
        let patience = settings.get(&settings::RETRY_WINDOW);
        let namenodes = self.namenodes.clone();
        let own =
            Credentials::load_or_join(dir.path(), role, &namenodes, secret.as_ref(), patience)
                .await?;
        let renewing = own.clone();
        tokio::spawn(async move {
            let error = renewing.keep_current(&namenodes, secret, within.unwrap_or_default()).await;
            match within {
                Some(_) => tracing::error!(%error, "this datanode's gateway can serve nothing"),
                None => stop.fail(error),
            }
        });
        Ok(own)
    }

    /// Has the file's place known to the sandbox, which keeps tasks from reading it.
    pub fn note_secret_file(&self, settings: &mut Settings) -> Result<()> {
        let Some(path) = &self.secret.secret_file else { return Ok(()) };
        settings.set(settings::NODE_SECRET_FILE.key, &path.to_string_lossy())
    }
}

impl SecretSource {
    pub fn or_setting(&self, settings: &Settings) -> Self {
        Self { secret_file: self.secret_file.clone().or(settings.get(&settings::NODE_SECRET_FILE)) }
    }

    pub fn read(&self) -> Result<Option<JoinSecret>> {
        if let Some(path) = &self.secret_file {
            let text = std::fs::read_to_string(path).about(path.display())?;
            return text.parse().map(Some).about(path.display());
        }
        let text = std::env::var(SECRET_VARIABLE).ok().filter(|text| !text.is_empty());
        text.map(|text| text.parse()).transpose().about(SECRET_VARIABLE)
    }
}

pub fn no_secret(dir: &Path) -> Error {
    let cause = format!(
        "a new node needs the join secret that `dfs init` wrote; give --secret-file, or set {SECRET_VARIABLE}"
    );
    Error::invalid(dir.display(), cause)
}
