//! The commands for the cluster's health, users, tokens and this client's configuration.

mod cluster;
mod config;
mod duty;
mod gateways;
mod login;
mod login_gateway;
mod nodes;

use std::time::Duration;

use clap::Subcommand;
use dfs_client::{Client, Config, Error, Result, Settings};
use futures_util::future::LocalBoxFuture;
use serde_json::{Value, json};

pub use self::cluster::AdminCommand;
use crate::console::print_all;
use crate::format::{Align, Table, utc_text};

/// To be flattened into the binary's own subcommands.
#[derive(Subcommand, Debug)]
pub enum Command {
    /// Create, list, revoke and print tokens
    #[command(subcommand, after_help = "Example:\n  dfs token create ann --expires 30d")]
    Token(TokenCommand),
    /// List users, and set their groups
    #[command(subcommand, after_help = "Example:\n  dfs user groups ann staff,audit")]
    User(UserCommand),
    /// List the WebHDFS gateways, or print the certificate that their clients must trust
    #[command(subcommand, after_help = "Example:\n  dfs webhdfs certificate > dfs.pem")]
    Webhdfs(gateways::WebhdfsCommand),
    /// Check a token against a cluster, and save both in client.toml
    Login(login::Login),
    /// Show the settings
    #[command(subcommand, after_help = "Example:\n  dfs config list --json")]
    Config(ConfigCommand),
}

#[derive(Subcommand, Debug)]
pub enum TokenCommand {
    /// Print a new token for USER, who is made if need be. It cannot be shown again
    #[command(after_help = "Example:\n  dfs token create ann --expires 30d --groups analysts")]
    Create {
        user: String,
        /// How long it lasts, such as 12h or 30d [default: until it is revoked]
        #[arg(long, value_name = "TIME", value_parser = dfs_client::settings::parse::period)]
        expires: Option<Duration>,
        /// Replace the user's groups
        #[arg(long, value_delimiter = ',', value_name = "A,B")]
        groups: Option<Vec<String>>,
    },
    /// List your tokens, or as the superuser everyone's
    #[command(after_help = "Example:\n  dfs token list")]
    List(Format),
    /// End a token at once
    #[command(after_help = "Example:\n  dfs token revoke 5f0c2e9a41d7b386")]
    Revoke {
        /// As `token list` shows it
        id: String,
    },
    /// Print the token that this client uses
    #[command(after_help = "Example:\n  dfs token print")]
    Print(gateways::HadoopFile),
}

#[derive(Subcommand, Debug)]
pub enum UserCommand {
    /// List the users and their groups
    #[command(after_help = "Example:\n  dfs user list")]
    List(Format),
    /// Replace a user's groups, for all of its tokens at once
    #[command(after_help = "Example:\n  dfs user groups ann staff,audit")]
    Groups {
        user: String,
        /// Between commas; '' for none
        #[arg(value_name = "A,B")]
        groups: String,
    },
}

#[derive(Subcommand, Debug)]
pub enum ConfigCommand {
    /// Show every setting: its value, where that came from, its default, names and meaning
    #[command(after_help = "Example:\n  dfs config list --json")]
    List(Format),
}

#[derive(clap::Args, Debug)]
pub struct Format {
    /// Print a JSON array
    #[arg(long)]
    json: bool,
}

impl Command {
    /// `settings` holds the `-D` options.
    pub fn run(self, settings: Settings) -> LocalBoxFuture<'static, Result<()>> {
        Box::pin(async move {
            let text = match self {
                Self::Token(command) => command.run(&settings).await,
                Self::User(command) => {
                    with_client(&settings, async |dfs| command.run(dfs).await).await
                }
                Self::Webhdfs(command) => {
                    with_client(&settings, async |dfs| command.run(dfs).await).await
                }
                Self::Login(login) => login.run(&settings).await,
                Self::Config(ConfigCommand::List(format)) => config::list(settings, &format),
            };
            print_all(&text?)
        })
    }
}

async fn with_client(
    settings: &Settings,
    work: impl AsyncFnOnce(&Client) -> Result<String>,
) -> Result<String> {
    let client = Client::new(&Config::load()?.with_arguments(settings)?)?;
    let outcome = work(&client).await;
    client.close().await;
    outcome
}

impl TokenCommand {
    async fn run(self, settings: &Settings) -> Result<String> {
        match self {
            Self::Create { user, expires, groups } => {
                let create = async |dfs: &Client| {
                    if let Some(groups) = groups {
                        dfs.set_groups(&user, group_list(&groups.join(","))?).await?;
                    }
                    Ok(dfs.create_token(&user, expires).await?.token + "\n")
                };
                with_client(settings, create).await
            }
            Self::List(format) => {
                with_client(settings, async |dfs| list_tokens(dfs, &format).await).await
            }
            Self::Revoke { id } => {
                with_client(settings, async |dfs| {
                    dfs.revoke_token(&id).await.map(|()| String::new())
                })
                .await
            }
            Self::Print(file) => match Config::load()?.token {
                none if none.is_empty() => {
                    Err(Error::invalid(Config::path()?.display(), "has no token"))
                }
                token if file.is_wanted() => {
                    with_client(settings, async |dfs| file.write(dfs, &token).await).await
                }
                token => Ok(token + "\n"),
            },
        }
    }
}

async fn list_tokens(dfs: &Client, format: &Format) -> Result<String> {
    let rows = dfs.tokens().await?.into_iter().map(|token| {
        let json = json!({
            "id": token.id, "user": token.user, "created_ms": token.created_ms,
            "expires_ms": token.expires_ms,
        });
        let expires = token.expires_ms.map_or("never".into(), utc_text);
        ([token.id, token.user, utc_text(token.created_ms), expires], json)
    });
    Ok(format.render(["ID", "USER", "CREATED (UTC)", "EXPIRES (UTC)"], rows))
}

impl UserCommand {
    async fn run(self, dfs: &Client) -> Result<String> {
        match self {
            Self::Groups { user, groups } => {
                dfs.set_groups(&user, group_list(&groups)?).await.map(|()| String::new())
            }
            Self::List(format) => {
                let rows = dfs.users().await?.into_iter().map(|it| {
                    let json =
                        json!({"user": it.user, "groups": it.groups, "superuser": it.superuser});
                    let role = if it.superuser { "superuser" } else { "user" };
                    ([it.user, role.into(), it.groups.join(",")], json)
                });
                Ok(format.render(["USER", "ROLE", "GROUPS"], rows))
            }
        }
    }
}

fn group_list(text: &str) -> Result<Vec<String>> {
    dfs_client::settings::parse::list(text).map_err(|cause| Error::invalid(text, cause))
}

impl Format {
    /// Each row comes as cells and as JSON.
    fn render<const N: usize>(
        &self,
        header: [&str; N],
        rows: impl Iterator<Item = ([String; N], Value)>,
    ) -> String {
        if self.json {
            return format!("{:#}\n", rows.map(|(_, json)| json).collect::<Value>());
        }
        let mut table = Table::new(Align::Left);
        table.add(header);
        rows.for_each(|(cells, _)| table.add(cells));
        table.take_text()
    }
}
