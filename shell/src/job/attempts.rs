//! Shows what became of a job's tasks: each attempt, and whatever was skipped or skewed.

use dfs_client::jobs::{JobFailure, JobId, JobReport, Skew};
use dfs_client::{Client, Result};
use dfs_protocol::settings;
use dfs_views::job::{attempt_json, heavy_keys, last_word};

use super::Format;
use super::report::printable;
use crate::console::print_all;
use crate::format::{Align, Table};

/// Prints page by page, since a job may have a million.
pub(super) async fn print(client: &Client, id: JobId, format: Format) -> Result<()> {
    let (submitted_ms, mut table) = (client.job(id).await?.submitted_ms, Table::new(Align::Left));
    table.add(["ATTEMPT", "NODE", "START", "END", "OUTCOME", "INPUT", "NOTE"]);
    let mut separator = "";
    for number in 0.. {
        let page = client.job_attempts(id, number).await?;
        let mut text = String::from(if format.json && number == 0 { "[" } else { "" });
        for record in &page.attempts {
            if format.json {
                text += &format!(
                    "{}{}",
                    std::mem::replace(&mut separator, ",\n"),
                    attempt_json(id, record)
                );
                continue;
            }
            let time = |ms: u64| format!("{:.2}", ms.saturating_sub(submitted_ms) as f64 / 1000.0);
            let note = if record.cause.is_empty() { &record.status } else { &record.cause };
            table.add([
                record.attempt.unwrap_or_default().name(id),
                printable(&record.node),
                time(record.started_ms),
                record.ended_ms.map_or_else(|| format!("{:.0}%", 100.0 * record.progress), time),
                format!(
                    "{}{}",
                    last_word(record.fate().as_str_name()),
                    if record.speculative { " (backup)" } else { "" }
                ),
                printable(&record.input),
                printable(note),
            ]);
        }
        print_all(&if format.json { text } else { table.take_text() })?;
        if number + 1 >= page.pages {
            break;
        }
    }
    print_all(if format.json { "]\n" } else { "" })
}

/// Lines for a job's summary.
pub(super) fn mishaps(report: &JobReport) -> Vec<String> {
    let counts = [
        ("failed", report.failed_attempts),
        ("lost", report.lost_attempts),
        ("preempted", report.preempted_attempts),
        ("backup", report.speculative_attempts),
    ];
    let counts = counts.into_iter().filter(|(_, count)| *count > 0);
    let mut lines: Vec<_> =
        counts.map(|(kind, count)| format!("  {kind} attempts: {count}")).collect();
    lines.extend(
        report
            .avoided_nodes
            .iter()
            .map(|node| format!("  avoided  {}, which kept failing", printable(node))),
    );
    for skew in &report.skews {
        let Skew { input_bytes, typical_bytes, .. } = skew;
        let task = skew.attempt.unwrap_or_default().task_name(report.id.unwrap_or_default());
        lines.push(format!("  skew     {task} has {input_bytes} bytes of input, where the median is about {typical_bytes}"));
        lines.extend(heavy_keys(skew).map(|(key, records)| {
            format!("           {records:>12} records of key {}", printable(&key))
        }));
    }
    lines
}

/// Empty unless the job skipped tasks.
pub(super) fn skipped(report: &JobReport) -> String {
    if !report.is_partial() {
        return String::new();
    }
    let JobReport { maps, maps_skipped, reduces, reduces_skipped, .. } = report;
    let mut text = format!(
        "{} skipped {maps_skipped} of {maps} maps and {reduces_skipped} of {reduces} reducers, so its output is partial:\n",
        report.id.unwrap_or_default()
    );
    for JobFailure { attempt, input, cause, .. } in &report.skipped {
        text += &format!(
            "  {}: {}\n",
            printable(if input.is_empty() { attempt } else { input }),
            printable(cause)
        );
    }
    if report.state() == dfs_client::jobs::JobState::Succeeded {
        let (output, manifest, key) =
            (printable(&report.output), JobReport::SKIPPED_MANIFEST, settings::RERUN_SKIPPED.key);
        text += &format!(
            "{output}/{manifest} lists them all. To run just those, repeat the command with a new output and -D {key}={output}\n"
        );
    }
    text
}
