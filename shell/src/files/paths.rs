//! Turns what was typed into paths, and spells each result the way that it was asked for:
//! relative, absolute or as a URI.
//!
//! A pattern that matches nothing is tried as a plain name, so `a[1]` seldom needs backslashes.
//! Where it could mean either `a[1]` or `a1`, a command that changes things refuses to guess.

use std::sync::Arc;

use dfs_client::fs::{self, Distributed, FileSystem, Pattern, Uri};
use dfs_client::{Client, DfsPath, Error, ErrorKind, FileStatus, Result};

use super::shell::{cluster_of, distributed};
use super::{Effect, Failure, Outcome, Shell, usage};

/// Something that exists.
#[derive(Clone)]
pub struct Item {
    pub fs: Arc<dyn FileSystem>,
    pub shown: String,
    pub status: FileStatus,
}

/// Somewhere that something may be made.
pub struct Place {
    pub fs: Arc<dyn FileSystem>,
    pub shown: String,
    pub path: DfsPath,
    pub status: Option<FileStatus>,
    /// It was typed as only a directory can be, such as with a slash at the end.
    pub must_be_directory: bool,
}

/// An argument, split into where it starts and the rest.
struct Typed<'a> {
    text: &'a str,
    fs: Arc<dyn FileSystem>,
    base: DfsPath,
    rest: &'a str,
    /// What goes before an absolute path when it is shown; `None` shows it relative to `base`.
    prefix: Option<String>,
    effect: Effect,
}

impl Item {
    pub fn path(&self) -> &DfsPath {
        &self.status.path
    }

    pub fn cluster(&self) -> Result<&Client> {
        cluster_of(&*self.fs, &self.shown)
    }

    pub fn distributed(&self) -> Result<&dyn Distributed> {
        distributed(&*self.fs, &self.shown)
    }

    pub fn require_file(&self) -> Result<()> {
        if self.status.is_directory {
            return Err(Error::of(ErrorKind::IsADirectory, &self.shown));
        }
        Ok(())
    }

    /// The item for something at or below this one.
    pub fn below(&self, status: FileStatus) -> Self {
        Self {
            fs: self.fs.clone(),
            shown: spell_below(&self.shown, self.path(), &status.path),
            status,
        }
    }
}

/// Spells `path` after the fashion of its ancestor `top`, which is shown as `shown`.
pub fn spell_below(shown: &str, top: &DfsPath, path: &DfsPath) -> String {
    let rest = path.as_str().get(top.as_str().len()..).unwrap_or_default().trim_start_matches('/');
    match shown {
        _ if rest.is_empty() => shown.into(),
        "." => rest.into(),
        _ => [shown.strip_suffix('/').unwrap_or(shown), "/", rest].concat(),
    }
}

impl Place {
    pub fn is_directory(&self) -> bool {
        self.status.as_ref().is_some_and(|status| status.is_directory)
    }

    fn require_directory(&self) -> Result<()> {
        match &self.status {
            Some(status) if status.is_directory => Ok(()),
            Some(_) => Err(Error::of(ErrorKind::NotADirectory, &self.shown)),
            None => Err(Error::of(ErrorKind::NotFound, &self.shown)),
        }
    }

    /// Refuses what cannot be the destination of this many sources.
    pub fn accept(&self, sources: usize) -> Result<()> {
        if sources > 1 || self.must_be_directory { self.require_directory() } else { Ok(()) }
    }

    /// Where a source of this name goes: inside, if this is a directory.
    pub fn target_for(&self, name: &str) -> Result<DfsPath> {
        if self.is_directory() { self.path.join_all(name) } else { Ok(self.path.clone()) }
    }
}

impl Typed<'_> {
    fn spell(&self, path: &DfsPath) -> String {
        if let Some(prefix) = &self.prefix {
            return format!("{prefix}{path}");
        }
        let shared =
            self.base.components().zip(path.components()).take_while(|(a, b)| a == b).count();
        let up = self.base.components().skip(shared).map(|_| "..");
        let names: Vec<_> = up.chain(path.components().skip(shared)).collect();
        if names.is_empty() { ".".into() } else { names.join("/") }
    }

    fn item(&self, status: FileStatus) -> Item {
        Item { fs: self.fs.clone(), shown: self.spell(&status.path), status }
    }

    fn place(&self, path: DfsPath, status: Option<FileStatus>) -> Place {
        let must_be_directory = matches!(self.rest.rsplit('/').next(), Some("" | "." | ".."));
        Place { fs: self.fs.clone(), shown: self.spell(&path), path, status, must_be_directory }
    }

    fn not_found(&self) -> Error {
        Error::of(ErrorKind::NotFound, self.text)
    }

    /// Takes `name` as it stands.
    async fn exactly(&self, name: &str) -> Result<Place> {
        let path = fs::unless_absent(fs::resolve(&*self.fs, &self.base, name).await)?;
        let path = path.ok_or_else(|| self.not_found())?;
        let status = self.fs.try_stat(&path).await?;
        Ok(self.place(path, status))
    }

    /// The matches, or else the one place that it names.
    async fn places(&self) -> Result<Vec<Place>> {
        let Ok(pattern) = Pattern::parse(self.rest) else {
            return Ok(vec![self.exactly(self.rest).await?]);
        };
        let places = match pattern.literal() {
            Some(name) => vec![self.exactly(&name).await?],
            None => {
                let found = fs::glob(&*self.fs, &self.base, &pattern).await?;
                found.into_iter().map(|it| self.place(it.path.clone(), Some(it))).collect()
            }
        };
        let Some(first) = places.first() else { return Ok(vec![self.exactly(self.rest).await?]) };
        match self.overlooked(&places).await {
            Some(as_typed) if first.status.is_none() => Ok(vec![as_typed]),
            Some(_) if self.effect == Effect::Changes => {
                Err(self.ambiguous("Is a name, and also a pattern that matches", first))
            }
            _ => Ok(places),
        }
    }

    /// What has exactly the name that was typed, if that is not among `matches`.
    async fn overlooked(&self, matches: &[Place]) -> Option<Place> {
        // Without these, a pattern matches its own text.
        if !self.rest.contains(['[', '{', '\\']) {
            return None;
        }
        let place = self.exactly(self.rest).await.ok()?;
        (place.status.is_some() && matches.iter().all(|it| it.path != place.path)).then_some(place)
    }

    /// Whether it looks like a new name, such as `a[1]`, that matched another by accident.
    fn may_be_new(&self, matched: &Place) -> bool {
        let name = self.rest.rsplit('/').next().unwrap_or_default();
        !name.contains('*')
            && name != matched.path.name()
            && Pattern::parse(name).is_ok_and(|pattern| pattern.literal().is_none())
    }

    fn ambiguous(&self, cause: &str, matched: &Place) -> Error {
        let (matched, escaped) = (&matched.shown, Pattern::escape(self.text));
        Error::invalid(self.text, format!("{cause} {matched}; for the name, write '{escaped}'"))
    }

    async fn items(&self) -> Result<Vec<Item>> {
        // A long pattern that matches nothing is too long to be a name, which is not its fault.
        let is_pattern = Pattern::parse(self.rest).map(|pattern| pattern.literal().is_none());
        let places = match self.places().await {
            Err(error) if error.kind() == ErrorKind::LimitExceeded && is_pattern != Ok(false) => {
                Vec::new()
            }
            places => places?,
        };
        let found = places.into_iter().filter_map(|place| place.status);
        let items: Vec<_> = found.map(|status| self.item(status)).collect();
        if items.is_empty() {
            return Err(is_pattern.err().unwrap_or_else(|| self.not_found()));
        }
        Ok(items)
    }
}

impl Shell {
    async fn split<'a>(&self, text: &'a str) -> Outcome<Typed<'a>> {
        refuse_empty(text)?;
        let (base, effect) = (DfsPath::root(), self.effect);
        if let Some(uri @ Uri { path: rest, .. }) = Uri::parse(text) {
            let default = self.settings.get(&dfs_client::settings::DEFAULT_FS);
            let uri = match Uri::parse(&default).filter(|it| it.is_web() && it.scheme == uri.scheme)
            {
                Some(Uri { authority, .. }) if uri.authority.is_empty() => Uri { authority, ..uri },
                _ => uri,
            };
            let fs = self.file_system(&uri)?;
            let prefix = match uri.authority {
                "" if !uri.is_local() => format!("{}://{}", uri.scheme, self.default_authority()?),
                authority => format!("{}://{authority}", uri.scheme),
            };
            return Ok(Typed { text, fs, base, rest, prefix: Some(prefix), effect });
        }
        let fs = self.default_file_system()?;
        if text.starts_with('/') {
            return Ok(Typed { text, fs, base, rest: text, prefix: Some(String::new()), effect });
        }
        let base = self.working_directory(&*fs).await?;
        Ok(Typed { text, fs, base, rest: text, prefix: None, effect })
    }

    /// The default file system's URI, in full.
    pub fn default_uri(&self) -> Result<String> {
        let text = self.settings.get(&dfs_client::settings::DEFAULT_FS);
        match Uri::parse(&text).filter(|uri| uri.authority.is_empty() && !uri.is_local()) {
            Some(uri) => Ok(format!("{}://{}", uri.scheme, self.default_authority()?)),
            None => Ok(text),
        }
    }

    /// An authority that means this cluster when it is typed back.
    fn default_authority(&self) -> Result<String> {
        let config = self.config()?;
        let default = self.settings.get(&dfs_client::settings::DEFAULT_FS);
        let named =
            Uri::parse(&default).filter(|uri| !uri.authority.is_empty() && uri.is_in(config));
        let first = config.authorities().next();
        Ok(named.map(|uri| uri.authority).or(first).unwrap_or_default().into())
    }

    /// What a pattern matches. No match is a failure.
    pub async fn expand(&self, pattern: &str) -> Outcome<Vec<Item>> {
        Ok(self.split(pattern).await?.items().await?)
    }

    /// The one thing that a pattern matches.
    pub async fn expand_one(&self, pattern: &str) -> Outcome<Item> {
        Ok(only(self.expand(pattern).await?, pattern)?)
    }

    /// What each pattern matches, in order. Those that fail are reported.
    pub async fn expand_all(&self, patterns: &[String]) -> Outcome<Vec<Item>> {
        self.gather(patterns, async |pattern| self.expand(pattern).await).await
    }

    /// Joins what `look_up` finds for each argument. Every one is checked before any is acted on.
    pub async fn gather<T>(
        &self,
        arguments: &[String],
        look_up: impl AsyncFn(&str) -> Outcome<Vec<T>>,
    ) -> Outcome<Vec<T>> {
        let mut all = Vec::new();
        for argument in arguments {
            match look_up(argument).await {
                // The namenode is not answering, and would keep each of the others waiting too.
                Err(Failure::Path(error)) if error.kind() == ErrorKind::Unavailable => {
                    return Err(error.into());
                }
                found => all.extend(self.survive(found)?.into_iter().flatten()),
            }
        }
        Ok(all)
    }

    /// What each pattern matches, or else the name that it spells.
    pub async fn all_places(&self, patterns: &[String]) -> Outcome<Vec<Place>> {
        self.gather(patterns, async |pattern| Ok(self.split(pattern).await?.places().await?)).await
    }

    /// A path that is no pattern, and need not exist.
    pub async fn exact_place(&self, text: &str) -> Outcome<Place> {
        let typed = self.split(text).await?;
        Ok(typed.exactly(typed.rest).await?)
    }

    /// A pattern with one match, or a new name.
    pub async fn destination(&self, pattern: &str) -> Outcome<Place> {
        let typed = self.split(pattern).await?;
        let mut place = only(typed.places().await?, pattern)?;
        if place.status.is_none() && pattern.ends_with('*') && !pattern.ends_with("\\*") {
            let cause = "No such file or directory; for a name that ends in *, write \\*";
            return Err(Error::new(ErrorKind::NotFound, pattern, cause).into());
        }
        if place.status.as_ref().is_some_and(|it| !it.is_directory) && typed.may_be_new(&place) {
            return Err(typed.ambiguous("Is a pattern that matches the file", &place).into());
        }
        if place.status.is_none() && typed.prefix.is_none() && place.path == typed.base {
            place.fs.mkdir_all(&place.path).await?;
            place.status = Some(place.fs.stat(&place.path).await?);
        }
        Ok(place)
    }

    /// A local path, or a `file:` URI. It is never a pattern, and nothing in it is decoded.
    pub async fn local_place(&self, text: &str) -> Outcome<Place> {
        refuse_empty(text)?;
        let rest = Uri::parse(text).filter(Uri::is_local).map_or(text, |uri| uri.path);
        let fs = Arc::new(self.local.clone());
        let is_absolute = rest.starts_with('/');
        let base = if is_absolute { DfsPath::root() } else { self.local.locate(".").await? };
        let prefix = is_absolute.then(String::new);
        let typed = Typed { text, fs, base, rest, prefix, effect: self.effect };
        Ok(Place { shown: text.into(), ..typed.exactly(rest).await? })
    }

    pub async fn local_item(&self, text: &str) -> Outcome<Item> {
        let Place { fs, shown, path, status, .. } = self.local_place(text).await?;
        let status = match status {
            Some(status) => status,
            // Asking again gives the reason, which may be a dangling link.
            None => fs.stat(&path).await.map_err(|it| Error::new(it.kind(), text, it.cause()))?,
        };
        Ok(Item { fs, shown, status })
    }
}

fn only<T>(mut matches: Vec<T>, pattern: &str) -> Result<T> {
    let last = matches.pop().filter(|_| matches.is_empty());
    last.ok_or_else(|| Error::invalid(pattern, "Too many matches"))
}

fn refuse_empty(text: &str) -> Outcome {
    if text.is_empty() { usage("A path cannot be empty") } else { Ok(()) }
}
