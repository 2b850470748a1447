//! `client.toml`: where a cluster is, and who the caller is.

use std::path::{Path, PathBuf};
use std::{env, fmt, fs};

use dfs_protocol::settings::{self, Source};
use dfs_protocol::{Context, Error, ErrorKind, Fingerprint, Result, Settings};
use serde::{Deserialize, Serialize};

const VERSION: u32 = 1;

/// What a [`Client`](crate::Client) needs.
#[derive(Clone)]
pub struct Config {
    /// `HOST:PORT` of each namenode; or the URL of one gateway, to send everything through its port.
    pub namenodes: Vec<String>,
    /// Identifies the cluster, so that the token is shown to no other namenode. A gateway in
    /// `namenodes` sees the token without proving this.
    pub fingerprint: Fingerprint,
    /// Identifies the user.
    pub token: String,
    /// Defaults for files and jobs.
    pub settings: Settings,
    /// Where to keep the addresses of namenodes that `namenodes` lacks, as they are learnt.
    pub namenodes_file: Option<PathBuf>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Stored {
    version: Option<u32>,
    namenodes: Vec<String>,
    fingerprint: String,
    #[serde(default)]
    token: String,
    #[serde(default)]
    settings: toml::Table,
}

impl Config {
    /// The name of the file in a cluster's directory.
    pub const FILE_NAME: &str = "client.toml";

    /// `~/.dfs`, which holds the user's configuration and the default local cluster.
    pub fn default_dir() -> Result<PathBuf> {
        let home = env::home_dir()
            .ok_or_else(|| Error::invalid("HOME", "not set; set it, or DFS_CONFIG"))?;
        Ok(home.join(".dfs"))
    }

    /// `$DFS_CONFIG`, or else `~/.dfs/client.toml`.
    pub fn path() -> Result<PathBuf> {
        match env::var_os("DFS_CONFIG").filter(|path| !path.is_empty()) {
            Some(path) => Ok(path.into()),
            None => Ok(Self::default_dir()?.join(Self::FILE_NAME)),
        }
    }

    /// Reads the file at [`path`](Self::path), then `DFS_TOKEN` and the variables of settings.
    pub fn load() -> Result<Self> {
        let mut config = Self::read(&Self::path()?)?;
        config.settings.add_environment(env::vars_os())?;
        if let Some(token) = env::var_os("DFS_TOKEN").filter(|token| !token.is_empty()) {
            config.token = token.to_string_lossy().trim().into();
        }
        Ok(config)
    }

    /// Reads one file, and nothing from the environment.
    pub fn read(path: &Path) -> Result<Self> {
        let text = fs::read_to_string(path).about(path.display()).map_err(|error| {
            if error.kind() != ErrorKind::NotFound {
                return error;
            }
            let cause = "no cluster is configured; run `dfs cluster start` or `dfs login`, or set DFS_CONFIG";
            Error::unavailable(path.display(), cause)
        })?;
        let namenodes_file = Some(path.with_added_extension("namenodes"));
        Ok(Self { namenodes_file, ..Self::parse(&text).about(path.display())? })
    }

    /// Writes the file durably, for its owner's eyes only.
    pub fn write(&self, path: &Path) -> Result<()> {
        dfs_disk::write_durably(path, self.to_text().about(path.display())?.as_bytes())
    }

    /// What the file holds, token and all.
    pub fn to_text(&self) -> Result<String> {
        let given = self.settings.given().filter(|(key, ..)| settings::find(key).is_some());
        let stored = Stored {
            version: Some(VERSION),
            namenodes: self.namenodes.clone(),
            fingerprint: self.fingerprint.to_string(),
            token: self.token.clone(),
            settings: given.map(|(key, text, _)| (key.into(), text.into())).collect(),
        };
        toml::to_string(&stored).map_err(|error| Error::invalid("", error))
    }

    /// `HOST:PORT` of each namenode or of the gateway, as a `dfs://` URI has it.
    pub fn authorities(&self) -> impl Iterator<Item = &str> {
        self.namenodes.iter().map(|it| it.split_once("://").map_or(&**it, |(_, rest)| rest))
    }

    /// This configuration with `-D` values on top.
    pub fn with_arguments(mut self, arguments: &Settings) -> Result<Self> {
        for (key, text, _) in arguments.given().filter(|(.., source)| *source == Source::Argument) {
            self.settings.set(key, text)?;
        }
        Ok(self)
    }

    fn parse(text: &str) -> Result<Self> {
        // toml's own rendering quotes the line, which may hold the token.
        let stored: Stored = toml::from_str(text).map_err(|error| {
            let before = &text.as_bytes()[..error.span().map_or(0, |span| span.start)];
            let line = 1 + before.iter().filter(|byte| **byte == b'\n').count();
            let unknown = error
                .message()
                .strip_prefix("unknown field `")
                .and_then(|rest| rest.split('`').next());
            Error::invalid(format!("line {line}"), unknown.map_or(error.message().into(), misspelt))
        })?;
        if stored.version.is_some_and(|version| version != VERSION) {
            return Err(Error::new(ErrorKind::Unsupported, "", "a newer dfs wrote this file"));
        }
        let mut settings = Settings::default();
        settings.add_table(&stored.settings)?;
        let fingerprint = stored.fingerprint.parse()?;
        Ok(Self {
            namenodes: stored.namenodes,
            fingerprint,
            token: stored.token,
            settings,
            namenodes_file: None,
        })
    }
}

/// The complaint about a key that [`Stored`] lacks.
fn misspelt(key: &str) -> String {
    let is_setting = |row: &settings::Row| key.split('.').next() == row.key.split('.').next();
    if settings::table().any(is_setting) {
        return format!("{key}: settings go below a line `[settings]`");
    }
    let keys = ["version", "namenodes", "fingerprint", "token", "settings"];
    format!(
        "{key}: no such key; did you mean {}?",
        settings::nearest(key, &keys).unwrap_or_default()
    )
}

impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Config").field("namenodes", &self.namenodes).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text() -> String {
        let fingerprint = Fingerprint::of(b"");
        format!(
            "namenodes = ['a:1']\nfingerprint = '{fingerprint}'\ntoken = 'secret'\n[settings]\ndfs.replication = 2"
        )
    }

    #[test]
    fn a_file_saved_on_windows_reads_the_same() {
        let config = Config::parse(&format!("\u{feff}{}", text().replace('\n', "\r\n"))).unwrap();
        assert_eq!(config.token, "secret");
        assert_eq!(config.settings, Config::parse(&text()).unwrap().settings);
    }

    #[test]
    fn a_mistake_names_the_line_but_not_the_token() {
        let error = Config::parse(&text().replace("token", "tokn")).unwrap_err().to_string();
        assert!(error.starts_with("line 3") && !error.contains("secret"), "{error}");
    }

    #[test]
    fn a_misspelt_key_is_refused_with_the_right_one() {
        for (right, wrong, advice) in [
            ("namenodes", "namenode", "did you mean namenodes?"),
            ("[settings]", "[setings]", "did you mean settings?"),
            ("[settings]", "", "below a line `[settings]`"),
            ("dfs.replication", "replicaton", "did you mean dfs.replication?"),
        ] {
            let error = Config::parse(&text().replace(right, wrong)).unwrap_err().to_string();
            assert!(error.contains(advice), "{error}");
        }
    }
}
