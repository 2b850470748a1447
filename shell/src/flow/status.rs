//! Shows a run of a flow to people and to programs.

use std::collections::BTreeMap;

use dfs_client::{Client, Result};
use dfs_views::flow::{News, StageState, State, Step, catch_up, label};
use serde::Serialize;

use super::file::Flow;
use super::journal;
use super::outputs::Outputs;
use crate::format::{Align, Table};
use crate::job::report::printable;

/// The latest run, or else the file's stages with no jobs.
pub async fn latest(client: &Client, flow: &Flow, outputs: &Outputs) -> Result<State> {
    let Some(mut state) = journal::read(client, outputs, &flow.name).await? else {
        let stages = flow.stages.iter().map(|stage| stage.state(Vec::new()));
        return Ok(State::new(&flow.name, outputs.root(), stages.collect()));
    };
    catch_up(client, &mut state).await?;
    Ok(state)
}

pub fn json(state: &State) -> String {
    serde_json::to_string(state).expect("every key is text") + "\n"
}

/// Each stage with what it needs, and its jobs below it.
pub fn show(state: &State, as_json: bool) -> String {
    if as_json {
        return json(state);
    }
    let mut text = String::new();
    for stage in &state.stages {
        text += &printable(&heading(stage));
        text.push('\n');
        let mut table = Table::new(Align::Left);
        for job in &stage.jobs {
            let name = format!("  {}", label(&stage.name, &job.name));
            let cells = [name, step(&job.news)].into_iter().chain(job.news.id.clone());
            let cells = cells.chain(Some(job.news.reason.clone()).filter(|it| !it.is_empty()));
            table.add(cells.map(|cell| printable(&cell)));
        }
        text += &table.take_text();
    }
    text + &summary(state)
}

fn heading(stage: &StageState) -> String {
    let mut clauses = Vec::from_iter(stage.for_each.map(|it| format!("for each {}", it.name())));
    for (word, names) in [("from", &stage.from), ("after", &stage.after)] {
        clauses.extend((!names.is_empty()).then(|| format!("{word} {}", names.join(", "))));
    }
    format!("{}: {}", stage.name, clauses.join("; ")).trim_end_matches([':', ' ']).into()
}

/// One line, such as `daily: succeeded; 2 succeeded, 5 up to date; output in /daily`.
pub fn summary(state: &State) -> String {
    let mut counts = BTreeMap::<_, usize>::new();
    state.jobs().for_each(|job| *counts.entry(job.news.state).or_default() += 1);
    let counts = counts.iter().map(|(step, count)| format!("{count} {}", in_words(step)));
    let partial = state.jobs().filter(|job| job.news.partial).count();
    let counts: Vec<_> =
        counts.chain((partial > 0).then(|| format!("{partial} partial"))).collect();
    let jobs =
        if counts.is_empty() { String::new() } else { format!("jobs: {}; ", counts.join(", ")) };
    let (name, course) = (&state.name, in_words(&state.state));
    printable(&format!("{name}: {course}; {jobs}output in {}", state.output)) + "\n"
}

/// The line that a run prints when a job starts or ends.
pub fn event(label: &str, news: &News) -> String {
    let id = news.id.as_ref().map(|id| format!(" ({id})")).unwrap_or_default();
    let reason = match news.state {
        Step::Succeeded => String::new(),
        _ => format!(": {}", news.reason),
    };
    printable(&format!("{label}: {}{id}{reason}", step(news))) + "\n"
}

fn step(news: &News) -> String {
    in_words(&news.state) + if news.partial { ", partial" } else { "" }
}

/// People are told what programs are, with spaces.
fn in_words(variant: &impl Serialize) -> String {
    let name = serde_json::to_value(variant).unwrap_or_default();
    name.as_str().unwrap_or_default().replace('_', " ")
}
