//! The one table of settings, and the values that a process was given for them.
//!
//! Precedence is `-D`, environment, file, default. Values are checked when they are set, so
//! reading one cannot fail.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::LazyLock;

use crate::{Error, Result};

/// Defines one section of the table: a constant for each row, and `SECTION` listing them.
macro_rules! section {
    ($($name:ident: $type:ty = $key:literal, $default:literal, $parse:expr, [$($alias:literal),*], $meaning:literal;)*) => {
        $(
            #[doc = $meaning]
            pub const $name: super::Setting<$type> = super::Setting { key: $key, default: $default, parse: $parse };
        )*
        pub(super) const SECTION: &[super::Row] = &[$(super::Row {
            key: $key,
            default: $default,
            aliases: &[$($alias),*],
            meaning: $meaning,
            check: |text| ($name.parse)(text).map(drop),
        }),*];
    };
}

mod files;
mod gateway;
mod hosts;
mod jobs;
mod monitoring;
mod namenode;
mod nodes;
pub mod parse;
mod scheduling;
mod slots;
mod tasks;

pub use files::*;
pub use gateway::*;
pub use hosts::*;
pub use jobs::*;
pub use monitoring::*;
pub use namenode::*;
pub use nodes::*;
pub use scheduling::*;
pub use slots::*;
pub use tasks::*;

const PLACEHOLDER: &str = "NAME";

/// Every setting.
pub fn table() -> impl Iterator<Item = &'static Row> {
    [
        files::SECTION,
        gateway::SECTION,
        hosts::SECTION,
        jobs::SECTION,
        monitoring::SECTION,
        namenode::SECTION,
        nodes::SECTION,
        scheduling::SECTION,
        slots::SECTION,
        tasks::SECTION,
    ]
    .into_iter()
    .flatten()
}

/// The row that has `name` as its key or as another name.
pub fn find(name: &str) -> Option<&'static Row> {
    table().find(|row| row.names().any(|known| known == name) || name_in(row.key, name).is_some())
}

/// What `key` has in place of the `NAME` in `pattern`, a row's key that stands for many.
fn name_in<'a>(pattern: &str, key: &'a str) -> Option<&'a str> {
    let (before, after) = pattern.split_once(PLACEHOLDER)?;
    key.strip_prefix(before)?.strip_suffix(after).filter(|name| !name.is_empty())
}

/// The known name that `name` is probably a misspelling of.
pub fn near_miss(name: &str) -> Option<&'static str> {
    let name = name.to_lowercase();
    let distance = |known: &'static str| {
        let plain = known.to_lowercase();
        let edits = strsim::damerau_levenshtein(&name, &plain);
        // Leaving a word out is one mistake, however long the word is.
        let lacks_word = name.split('.').all(|word| plain.split('.').any(|other| other == word));
        (edits <= (name.len() / 4).clamp(1, 5)).then_some((
            if lacks_word { 1 } else { edits },
            edits,
            known,
        ))
    };
    table().flat_map(Row::names).filter_map(distance).min().map(|(.., nearest)| nearest)
}

/// Of a few known names, the one that is most like `name`.
pub fn nearest<'a>(name: &str, known: &[&'a str]) -> Option<&'a str> {
    known.iter().copied().min_by_key(|known| strsim::damerau_levenshtein(name, known))
}

/// A key to [`Settings::get`], which knows the type of its value.
pub struct Setting<T> {
    pub key: &'static str,
    default: &'static str,
    parse: fn(&str) -> Result<T, String>,
}

/// What the table says about one setting.
pub struct Row {
    pub key: &'static str,
    pub default: &'static str,
    /// Hadoop's other names for it.
    pub aliases: &'static [&'static str],
    pub meaning: &'static str,
    check: fn(&str) -> Result<(), String>,
}

impl Row {
    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        std::iter::once(self.key).chain(self.aliases.iter().copied())
    }

    /// The key that a value given as `name` is kept under.
    fn key_for<'a>(&self, name: &'a str) -> &'a str {
        if self.key.contains(PLACEHOLDER) { name } else { self.key }
    }

    /// The environment variable: `DFS_BLOCKSIZE` for `dfs.blocksize`.
    pub fn variable(&self) -> String {
        let key = self.key.strip_prefix("dfs.").unwrap_or(self.key);
        format!("DFS_{}", key.to_uppercase().replace(['.', '-'], "_"))
    }
}

/// Where a value came from. A later variant beats an earlier one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    Default,
    File,
    Environment,
    Argument,
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Default => "default",
            Self::File => "file",
            Self::Environment => "environment",
            Self::Argument => "-D",
        })
    }
}

/// Values for the table's settings, and any other `-D` keys, which belong to a job.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Settings {
    values: BTreeMap<String, (String, Source)>,
}

impl Settings {
    pub fn get<T>(&self, setting: &Setting<T>) -> T {
        let text = self.values.get(setting.key).map_or(setting.default, |(text, _)| text);
        (setting.parse)(text).expect("values are checked when they are set")
    }

    /// For a setting with `NAME` in its key, each name that was given a value, and the value.
    pub fn get_each<T>(&self, setting: &Setting<T>) -> BTreeMap<String, T> {
        let parse =
            |(key, text, _)| Some((name_in(setting.key, key)?.into(), (setting.parse)(text).ok()?));
        self.given().filter_map(parse).collect()
    }

    /// The text of any key's value, under any of its names, and where it came from.
    pub fn lookup(&self, name: &str) -> Option<(&str, Source)> {
        let row = find(name);
        let given = self.values.get(row.map_or(name, |row| row.key_for(name)));
        let given = given.map(|(text, source)| (text.as_str(), *source));
        given.or(row.map(|row| (row.default, Source::Default)))
    }

    /// Every key that was given a value, known to the table or not.
    pub fn given(&self) -> impl Iterator<Item = (&str, &str, Source)> {
        self.values.iter().map(|(key, (text, source))| (key.as_str(), text.as_str(), *source))
    }

    /// The keys that were given but are not in the table.
    pub fn unknown_keys(&self) -> impl Iterator<Item = &str> {
        self.values.keys().map(String::as_str).filter(|key| find(key).is_none())
    }

    /// Sets a value as `-D` does.
    pub fn set(&mut self, name: &str, text: &str) -> Result<()> {
        self.set_from(Source::Argument, name, text)
    }

    /// Takes the `key=value` of one `-D`.
    pub fn define(&mut self, definition: &str) -> Result<()> {
        match definition.split_once('=') {
            Some((name, text)) if !name.trim().is_empty() => self.set(name.trim(), text),
            _ => Err(Error::invalid(format!("-D {definition}"), "expected -D KEY=VALUE")),
        }
    }

    /// Sets a value, unless a stronger source has. Only `-D` may give a key that the table lacks.
    pub fn set_from(&mut self, source: Source, name: &str, text: &str) -> Result<()> {
        let (key, text) = match find(name) {
            Some(row) => {
                let refuse = |cause| Error::invalid(format!("{name}={text}"), cause);
                // White space is a fine separator.
                let is_literal = row.key.ends_with("separator") || row.key.ends_with("delimiter");
                let text = if is_literal { text } else { text.trim() };
                (row.check)(text).map_err(refuse)?;
                (row.key_for(name), text)
            }
            None if source == Source::Argument => (name, text),
            None => return Err(unknown_key(name)),
        };
        if self.values.get(key).is_none_or(|(_, earlier)| *earlier <= source) {
            self.values.insert(key.into(), (text.into(), source));
        }
        Ok(())
    }

    /// Takes the variables that name settings, and passes over the rest.
    pub fn add_environment(
        &mut self,
        variables: impl IntoIterator<Item = (std::ffi::OsString, std::ffi::OsString)>,
    ) -> Result<()> {
        static ROWS: LazyLock<BTreeMap<String, &Row>> =
            LazyLock::new(|| table().map(|row| (row.variable(), row)).collect());
        for (name, text) in variables {
            let Some(name) = name.to_str().filter(|name| name.starts_with("DFS_")) else {
                continue;
            };
            if let Some(row) = ROWS.get(name) {
                self.set_from(Source::Environment, row.key, &text.to_string_lossy())
                    .map_err(|error| error.about(name))?;
            }
        }
        Ok(())
    }

    /// Takes a file's settings. Keys may be quoted (`"dfs.replication" = 2`) or dotted, and
    /// a list may be an array.
    pub fn add_table(&mut self, table: &toml::Table) -> Result<()> {
        self.add_nested("", table)
    }

    fn add_nested(&mut self, prefix: &str, table: &toml::Table) -> Result<()> {
        table.iter().try_for_each(|(name, value)| {
            let name = format!("{prefix}{name}");
            match value {
                toml::Value::Table(inner) => self.add_nested(&format!("{name}."), inner),
                toml::Value::String(text) => self.set_from(Source::File, &name, text),
                toml::Value::Array(items) => {
                    let text = |item: &toml::Value| {
                        item.as_str().map_or_else(|| item.to_string(), String::from)
                    };
                    self.set_from(
                        Source::File,
                        &name,
                        &items.iter().map(text).collect::<Vec<_>>().join(","),
                    )
                }
                other => self.set_from(Source::File, &name, &other.to_string()),
            }
        })
    }
}

/// The complaint about a key that is not in the table.
pub fn unknown_key(name: &str) -> Error {
    let in_full = |start| near_miss(&format!("{start}{name}"));
    match ["", "dfs.", "dfs.node."].into_iter().find_map(in_full) {
        Some(known) => Error::invalid(name, format!("no such setting; did you mean {known}?")),
        None => Error::invalid(name, "no such setting; `dfs config list` shows them all"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_default_is_valid_and_every_name_is_unique() {
        let mut seen = std::collections::BTreeSet::new();
        for row in table() {
            assert_eq!((row.check)(row.default), Ok(()), "{}", row.key);
            for name in row.names().map(String::from).chain([row.variable()]) {
                assert!(seen.insert(name.clone()), "{name}");
            }
        }
    }

    #[test]
    fn a_stronger_source_wins_in_any_order() {
        let mut settings = Settings::default();
        settings.define("dfs.block.size=3m").unwrap();
        let variables = [("DFS_BLOCKSIZE", "1m"), ("DFS_REPLICATION", "2")];
        settings.add_environment(variables.map(|(name, text)| (name.into(), text.into()))).unwrap();
        settings.add_table(&"dfs.replication = 5".parse().unwrap()).unwrap();
        assert_eq!((settings.get(&BLOCK_SIZE), settings.get(&REPLICATION)), (3 << 20, 2));
    }

    #[test]
    fn a_misspelt_key_in_a_file_is_refused_with_the_right_one() {
        let error =
            Settings::default().add_table(&"dfs.replicaton = 5".parse().unwrap()).unwrap_err();
        assert!(error.cause().contains("dfs.replication"), "{error}");
    }

    #[test]
    fn the_umask_may_be_symbolic() {
        let mut settings = Settings::default();
        settings.set(UMASK.key, "u=rwx,g=rx,o=").unwrap();
        assert_eq!(settings.get(&UMASK), 0o027);
        assert!(settings.set(UMASK.key, "999").is_err());
    }
}
