//! `dfs login`: checks a token against a cluster, and only then writes `client.toml`.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::{env, fs};

use dfs_client::{Client, Config, Context, Error, ErrorKind, Fingerprint, Result, Settings};
use dfs_transport::relay::GatewayUrl;
use rustix::termios::{LocalModes, OptionalActions, tcgetattr, tcsetattr};

use super::login_gateway::GatewayLogin;
use crate::console::to_stderr;

#[derive(clap::Args, Debug)]
#[command(
    after_help = "Example:\n  dfs login 10.0.0.1:8020 --fingerprint FINGERPRINT --token-file token\n  dfs login http://localhost:9870"
)]
pub struct Login {
    /// HOST:PORT of a namenode, or of several between commas; or a gateway's URL, to use only its port
    address: String,
    /// The cluster's fingerprint, from its administrator. A namenode must prove it; a gateway only states it, and sees the token [default: what a gateway says]
    #[arg(long)]
    fingerprint: Option<Fingerprint>,
    /// Get a token for this user from a gateway that runs with --trust-user-name
    #[arg(long, value_name = "NAME", conflicts_with = "token_file")]
    user: Option<String>,
    /// Read the token from this file [default: DFS_TOKEN, or else standard input]
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// Replace a client.toml that is for another cluster or holds a superuser's token, keeping a copy
    #[arg(long)]
    force: bool,
}

impl Login {
    pub(super) async fn run(self, arguments: &Settings) -> Result<String> {
        let path = Config::path()?;
        let old = path.exists().then(|| Config::read(&path));
        let address =
            |it: &str| it.trim().trim_start_matches("dfs://").trim_end_matches('/').into();
        let namenodes: Vec<String> = self.address.split(',').map(address).collect();
        let through = |url| GatewayLogin::new(url, old.iter().flatten().next(), arguments);
        let gateway = GatewayUrl::among(&namenodes)?.map(through).transpose()?;
        let (fingerprint, token) = self.credentials(gateway.as_ref()).await?;
        let same_cluster = old.iter().flatten().find(|old| old.fingerprint == fingerprint);
        let settings = same_cluster.map(|old| old.settings.clone()).unwrap_or_default();
        let config = Config { namenodes, fingerprint, token, settings, namenodes_file: None };
        let mut config = config.with_arguments(arguments)?;
        gateway.iter().try_for_each(|gateway| gateway.apply_to(&mut config))?;
        let client = Client::new(&config)?;
        let user = client.whoami().await?.user;
        let worth_keeping = match same_cluster {
            Some(old) if old.token == config.token => None,
            Some(old) => {
                is_superuser(&client, &old.token).await?.then_some("holds a superuser's token")
            }
            None => old.is_some().then_some("is not for this cluster"),
        };
        if let Some(reason) = worth_keeping {
            self.set_aside(&path, reason)?;
        }
        if let Some(directory) = path.parent() {
            fs::create_dir_all(directory).about(directory.display())?;
        }
        config.write(&path)?;
        Ok(format!("Logged in as {user}; saved in {}\n", path.display()))
    }

    async fn credentials(&self, through: Option<&GatewayLogin>) -> Result<(Fingerprint, String)> {
        let fingerprint = match (through, self.fingerprint) {
            (Some(through), expected) => through.fingerprint(expected).await?,
            (None, Some(given)) => given,
            (None, None) => {
                let cause = "a namenode needs --fingerprint; a gateway's URL starts with http:// or https://";
                return Err(Error::invalid(&self.address, cause));
            }
        };
        let token = match (&self.user, through) {
            (Some(user), Some(through)) => through.gateway.token_for(user).await?,
            (Some(_), None) => return Err(Error::invalid("--user", "it needs a gateway's URL")),
            (None, _) => self.token()?,
        };
        Ok((fingerprint, token))
    }

    fn token(&self) -> Result<String> {
        let text = match (&self.token_file, env::var("DFS_TOKEN")) {
            (Some(file), _) => fs::read_to_string(file).about(file.display())?,
            (None, Ok(token)) if !token.is_empty() => token,
            (None, _) => ask_for_token().about("standard input")?,
        };
        match text.trim_start_matches('\u{feff}').trim() {
            "" => {
                Err(Error::invalid("", "no token: use --token-file, DFS_TOKEN or standard input"))
            }
            token => Ok(token.into()),
        }
    }

    fn set_aside(&self, path: &Path, reason: &str) -> Result<()> {
        if !self.force {
            let cause = format!("{reason}; set DFS_CONFIG to another file, or add --force");
            return Err(Error::new(ErrorKind::AlreadyExists, path.display(), cause));
        }
        let copy = path.with_added_extension(dfs_protocol::now_ms().to_string());
        fs::hard_link(path, &copy).about(copy.display())?;
        to_stderr(&format!("The old file is kept as {}\n", copy.display()));
        Ok(())
    }
}

async fn is_superuser(client: &Client, token: &str) -> Result<bool> {
    match client.with_token(token).whoami().await {
        Err(error) if error.kind() == ErrorKind::Unauthenticated => Ok(false),
        caller => Ok(caller?.superuser),
    }
}

/// Reads one line, which a terminal does not echo.
fn ask_for_token() -> io::Result<String> {
    let (input, mut line) = (io::stdin(), String::new());
    if !input.is_terminal() {
        return input.read_line(&mut line).map(|_| line);
    }
    to_stderr("Token: ");
    let usual = tcgetattr(&input)?;
    let mut silent = usual.clone();
    silent.local_modes = (usual.local_modes - LocalModes::ECHO) | LocalModes::ECHONL;
    tcsetattr(&input, OptionalActions::Now, &silent)?;
    let read = input.read_line(&mut line);
    tcsetattr(&input, OptionalActions::Now, &usual)?;
    read.map(|_| line)
}
