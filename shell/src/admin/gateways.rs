//! What a WebHDFS client needs: the gateways' URLs, their certificate, and a token in Hadoop's form.

use std::path::PathBuf;

use dfs_client::{Client, Error, ErrorKind, GatewayStatus, Result, TokenInfo};
use serde_json::json;

use super::Format;

#[derive(clap::Subcommand, Debug)]
pub enum WebhdfsCommand {
    /// List the gateways that are running
    #[command(after_help = "Example:\n  dfs webhdfs list")]
    List(Format),
    /// Print, in PEM, the authority that signs the certificates which gateways make for themselves
    #[command(after_help = "Example:\n  dfs webhdfs certificate > dfs.pem")]
    Certificate,
}

#[derive(clap::Args, Debug)]
pub struct HadoopFile {
    /// Write it to FILE instead, for HADOOP_TOKEN_FILE_LOCATION
    #[arg(long, value_name = "FILE")]
    hadoop_file: Option<PathBuf>,
    /// A further address at which the file is to work, besides those of the running gateways
    #[arg(long, value_name = "URL", requires = "hadoop_file")]
    gateway: Vec<String>,
}

impl WebhdfsCommand {
    pub(super) async fn run(self, dfs: &Client) -> Result<String> {
        let gateways = dfs.gateways().await?;
        match self {
            Self::List(format) => {
                let rows = gateways.into_iter().map(|it| {
                    let datanode = Some(it.datanode).filter(|id| *id != 0);
                    let json = json!({"url": it.url, "datanode": datanode, "names": it.names});
                    let datanode = datanode.map_or("-".into(), |id| id.to_string());
                    ([it.url, datanode, it.names.join(",")], json)
                });
                Ok(format.render(["URL", "DATANODE", "NAMES"], rows))
            }
            Self::Certificate => {
                let mut authorities = gateways.into_iter().map(|gateway| gateway.authority);
                let cause = "no running gateway has made a certificate; start one with --https";
                let none = || Error::new(ErrorKind::NotFound, "", cause);
                authorities.find(|authority| !authority.is_empty()).ok_or_else(none)
            }
        }
    }
}

impl HadoopFile {
    pub(super) fn is_wanted(&self) -> bool {
        self.hadoop_file.is_some()
    }

    /// Returns what to print, which is nothing.
    pub(super) async fn write(self, dfs: &Client, token: &str) -> Result<String> {
        let Some(path) = self.hadoop_file else { return Ok(String::new()) };
        let info = TokenInfo { user: dfs.whoami().await?.user, ..TokenInfo::default() };
        let mut gateways = dfs.gateways().await?;
        let usual = std::env::var("WEBHDFS_URL").ok().filter(|url| !url.is_empty());
        let further = self.gateway.into_iter().chain(usual);
        gateways.extend(further.map(|url| GatewayStatus { url, ..GatewayStatus::default() }));
        if gateways.is_empty() {
            let cause = "no gateway is running; start one, or name its URL with --gateway";
            return Err(Error::unavailable(path.display(), cause));
        }
        let contents = dfs_webhdfs::token::hadoop_file(token, &info, &gateways)?;
        dfs_disk::write_durably(&path, &contents).map(|()| String::new())
    }
}
