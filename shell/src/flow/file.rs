//! A flow's file, and every check that needs no cluster.

use std::collections::HashMap;
use std::io::Read;
use std::path::Path;

use dfs_client::{Context, Error, Result, Settings, settings};
pub use dfs_views::flow::Each;
use dfs_views::flow::{JobState, StageState};

use super::entry::{At, Document, Entry, Line, Parameters, no_such};
use super::placeholders;

pub const MOST_JOBS: u32 = 100_000;
const MOST_STAGES: usize = 1000;
const FILE_BYTES: u64 = 4 << 20;
const NAME_BYTES: usize = 64;
const PARALLEL: u32 = 16;
/// Half of the jobs that a cluster runs at once.
const MOST_PARALLEL: u32 = 500;

#[derive(Debug)]
pub struct Flow {
    pub name: String,
    pub output: At<String>,
    pub parallel: u32,
    /// Each comes after those that it needs.
    pub stages: Vec<Stage>,
}

#[derive(Debug)]
pub struct Stage {
    pub name: String,
    pub line: Line,
    /// The words after `dfs job`.
    pub job: At<Vec<String>>,
    pub input: Vec<At<String>>,
    pub from: Vec<At<String>>,
    /// With the stages that its job names.
    pub after: Vec<At<String>>,
    pub for_each: Option<At<Each>>,
    pub jobs: Option<At<u32>>,
    pub partitions: Option<At<u32>>,
    pub allows_partial: bool,
    /// With the flow's below them.
    pub settings: Settings,
}

fn read_each(entry: Entry<'_>) -> Result<At<Each>> {
    let (all, text) = ([Each::Chunk, Each::Partition], entry.text()?);
    let found = all.into_iter().find(|each| each.name() == text);
    let unknown = || entry.refuse(no_such("way to fan out", &text, &all.map(Each::name)));
    found.map(|each| entry.at(each)).ok_or_else(unknown)
}

impl Flow {
    /// Each of `definitions` is `NAME=VALUE`, for one of the file's parameters.
    pub fn read(path: &Path, definitions: &[String]) -> Result<Self> {
        let (file, mut bytes) = (path.display().to_string(), Vec::new());
        let opened = std::fs::File::open(path).about(&file)?;
        opened.take(FILE_BYTES + 1).read_to_end(&mut bytes).about(&file)?;
        if bytes.len() as u64 > FILE_BYTES {
            return Err(Error::invalid(file, format!("a flow has at most {FILE_BYTES} bytes")));
        }
        let text = str::from_utf8(&bytes).ok().filter(|text| !text.contains('\0'));
        let text = text.ok_or_else(|| Error::invalid(&file, "it is not UTF-8; save it as that"))?;
        Self::parse(&file, text, definitions)
    }

    fn parse(file: &str, text: &str, definitions: &[String]) -> Result<Self> {
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        let document = Document::parse(file, &text)?;
        let keys = ["parameters", "name", "output", "parallel", "settings", "stage"];
        let none = Parameters::new();
        let [declared, ..] = document.top(&none).fields(keys)?;
        let parameters = read_parameters(declared, definitions)?;
        let top = document.top(&parameters);
        let [_, name, output, parallel, shared, stages] = top.fields(keys)?;

        let output = output.ok_or_else(|| top.refuse("it needs an `output` directory"))?;
        let mut settings = Settings::default();
        shared.map_or(Ok(()), |table| read_settings(table, "", &mut settings))?;
        let stages = stages.map_or(Ok(Vec::new()), |table| table.entries())?;
        if !(1..=MOST_STAGES).contains(&stages.len()) {
            return Err(top.refuse(format_args!("it needs 1 to {MOST_STAGES} of [stage.NAME]")));
        }
        let stages = stages.into_iter().map(|stage| Stage::read(stage, settings.clone()));
        let stem = || Path::new(file).file_stem().unwrap_or_default().to_string_lossy().into();
        Ok(Self {
            name: name.map_or_else(|| Ok(stem()), |name| name.text())?,
            output: output.at(output.text()?),
            parallel: parallel.map_or(Ok(PARALLEL), |it| it.number(1..=MOST_PARALLEL))?,
            stages: in_order(stages.collect::<Result<_>>()?)?,
        })
    }
}

impl Stage {
    pub fn state(&self, jobs: Vec<JobState>) -> StageState {
        let names = |names: &[At<String>]| names.iter().map(|name| name.value.clone()).collect();
        let (from, after) = (names(&self.from), names(&self.after));
        StageState { name: self.name.clone(), for_each: self.each(), from, after, jobs }
    }

    fn read(table: Entry<'_>, mut settings: Settings) -> Result<Self> {
        check_name(table)?;
        let [job, input, from, after, for_each, jobs, partitions, allow_partial, own] = table
            .fields([
                "job",
                "input",
                "from",
                "after",
                "for_each",
                "jobs",
                "partitions",
                "allow_partial",
                "settings",
            ])?;
        own.map_or(Ok(()), |table| read_settings(table, "", &mut settings))?;
        let texts = |entry: Option<Entry<'_>>| entry.map_or(Ok(Vec::new()), |it| it.texts());
        let count = |entry: Entry<'_>| entry.number(1..=MOST_JOBS).map(|count| entry.at(count));
        let for_each = for_each.map(read_each).transpose()?;
        if let (Some(jobs), None) = (jobs, &for_each) {
            return Err(jobs.refuse("a stage without `for_each` is one job"));
        }

        let job = job.ok_or_else(|| table.refuse("a stage needs a `job`"))?;
        let words = job.words(&|name| {
            [placeholders::INPUT, placeholders::OUTPUT].contains(&name)
                || name.starts_with(placeholders::STAGE)
                || for_each.as_ref().is_some_and(|each| each.value.name() == name)
        })?;
        let named = words.iter().flat_map(|word| placeholders::names(word));
        let named = named.filter_map(|name| name.strip_prefix(placeholders::STAGE));
        let mut after = texts(after)?;
        after.extend(named.map(|stage| job.at(stage.to_owned())));
        Ok(Self {
            name: table.key.into(),
            line: table.line(),
            input: texts(input)?,
            from: without_repeats(texts(from)?),
            after: without_repeats(after),
            job: job.at(words),
            for_each,
            jobs: jobs.map(count).transpose()?,
            partitions: partitions.map(count).transpose()?,
            allows_partial: allow_partial.map_or(Ok(false), |entry| entry.flag())?,
            settings,
        })
    }

    pub fn each(&self) -> Option<Each> {
        self.for_each.as_ref().map(|each| each.value)
    }

    fn needs(&self) -> impl Iterator<Item = &At<String>> {
        self.from.iter().chain(&self.after)
    }
}

fn without_repeats(mut names: Vec<At<String>>) -> Vec<At<String>> {
    let mut seen = std::collections::HashSet::new();
    names.retain(|name| seen.insert(name.value.clone()));
    names
}

/// A stage's name is a directory's, which jobs must not take for hidden.
fn check_name(entry: Entry<'_>) -> Result<()> {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "-_".contains(letter);
    let is_good = entry.key.starts_with(|first: char| first.is_ascii_alphanumeric())
        && entry.key.chars().all(is_plain)
        && entry.key.len() <= NAME_BYTES;
    is_good.then_some(()).ok_or_else(|| {
        entry.refuse(format_args!(
            "a name is up to {NAME_BYTES} ASCII letters and digits, with - and _ after the first"
        ))
    })
}

fn read_parameters(table: Option<Entry<'_>>, definitions: &[String]) -> Result<Parameters> {
    let mut parameters = Parameters::new();
    for entry in table.map_or(Ok(Vec::new()), |table| table.entries())? {
        check_name(entry)?;
        if placeholders::OF_A_JOB.contains(&entry.key) {
            return Err(entry.refuse("each job has its own value under this name; choose another"));
        }
        parameters.insert(entry.key.into(), entry.literal()?);
    }
    for definition in definitions {
        let refuse = |cause: &str| Error::invalid(format!("--set {definition}"), cause);
        let (name, value) =
            definition.split_once('=').ok_or_else(|| refuse("expected NAME=VALUE"))?;
        if !parameters.contains_key(name) {
            let known: Vec<_> = parameters.keys().map(String::as_str).collect();
            return Err(refuse(&no_such("parameter", name, &known)));
        }
        parameters.insert(name.into(), value.into());
    }
    Ok(parameters)
}

/// Keys may be quoted or dotted. A job may read any key, so only a likely misspelling is refused.
fn read_settings(table: Entry<'_>, prefix: &str, into: &mut Settings) -> Result<()> {
    for entry in table.entries()? {
        let key = format!("{prefix}{}", entry.key);
        if entry.is_table() {
            read_settings(entry, &format!("{key}."), into)?;
        } else if settings::find(&key).is_none() && settings::near_miss(&key).is_some() {
            return Err(entry.line().refuse(settings::unknown_key(&key)));
        } else {
            into.set(&key, &entry.scalar()?).about(entry.line())?;
        }
    }
    Ok(())
}

/// Puts each stage after those that it needs, and otherwise keeps the file's order.
fn in_order(stages: Vec<Stage>) -> Result<Vec<Stage>> {
    let mut search = Search { stages: &stages, path: Vec::new(), places: HashMap::new() };
    stages.iter().try_for_each(|stage| search.place(stage))?;
    let places: Vec<_> = stages.iter().map(|stage| search.places[&*stage.name]).collect();
    let mut placed: Vec<_> = places.into_iter().zip(stages).collect();
    placed.sort_by_key(|(place, _)| *place);
    Ok(placed.into_iter().map(|(_, stage)| stage).collect())
}

struct Search<'a> {
    stages: &'a [Stage],
    /// Each needs the next.
    path: Vec<&'a str>,
    places: HashMap<&'a str, usize>,
}

impl<'a> Search<'a> {
    fn place(&mut self, stage: &'a Stage) -> Result<()> {
        if self.places.contains_key(&*stage.name) {
            return Ok(());
        }
        self.path.push(&stage.name);
        for At { value: name, line } in stage.needs() {
            if let Some(start) = self.path.iter().position(|other| *other == name.as_str()) {
                let cycle = self.path[start..].join(" needs ");
                return Err(line.refuse(format_args!("a cycle: {cycle} needs {name}")));
            }
            let Some(needed) = self.stages.iter().find(|other| other.name == *name) else {
                let known: Vec<_> = self.stages.iter().map(|other| &*other.name).collect();
                return Err(line.refuse(format_args!("{name}: {}", no_such("stage", name, &known))));
            };
            self.place(needed)?;
        }
        self.path.pop();
        self.places.insert(&stage.name, self.places.len());
        Ok(())
    }
}

#[cfg(test)]
mod tests;
