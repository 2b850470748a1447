//! Shows job reports to people and to programs.

use dfs_client::jobs::{JobFailure, JobReport};
use dfs_views::job::report_json;
use serde_json::Value;

use super::{Format, attempts};
use crate::format::{Align, Table, utc_text};

pub(super) fn list(reports: &[JobReport], format: Format) -> String {
    if format.json {
        return format!("{}\n", reports.iter().map(report_json).collect::<Value>());
    }
    let mut table = Table::new(Align::Left);
    table.add(["JOB", "STATE", "PROGRESS", "OWNER", "SUBMITTED", "NAME"]);
    for report in reports {
        table.add([
            report.id.unwrap_or_default().to_string(),
            report.state().to_string(),
            format!("{:.0}%", 100.0 * report.progress),
            printable(&report.owner),
            utc_text(report.submitted_ms as i64),
            printable(&report.name),
        ]);
    }
    table.take_text()
}

pub(super) fn summary(report: &JobReport, format: Format) -> String {
    if format.json {
        return format!("{}\n", report_json(report));
    }
    let JobReport { maps, maps_done, data_local_maps, reduces, reduces_done, .. } = report;
    let timing = match report.finished_ms {
        Some(end) => {
            format!("after {:.2} s", end.saturating_sub(report.submitted_ms) as f64 / 1000.0)
        }
        None => format!("at {:.0}%", 100.0 * report.progress),
    };
    let mut lines = vec![
        format!(
            "{} ({}) {} {timing}",
            report.id.unwrap_or_default(),
            printable(&report.name),
            report.state()
        ),
        format!("  output   {}", printable(&report.output)),
        format!("  maps     {maps_done} of {maps} done, {data_local_maps} block-local"),
        format!("  reduces  {reduces_done} of {reduces} done"),
    ];
    lines.extend(attempts::mishaps(report));
    let counters = report.counters.iter().flat_map(|counters| &counters.values);
    lines.extend(counters.map(|(name, value)| format!("  {:<30} {value:>14}", printable(name))));
    lines.join("\n") + "\n"
}

pub(crate) fn notices(report: &JobReport) -> String {
    report.notices.iter().map(|notice| format!("dfs: note: {}\n", printable(notice))).collect()
}

/// Empty unless the job failed.
pub(crate) fn failure(report: &JobReport) -> String {
    let Some(JobFailure { cause, attempt, node, input, log }) = &report.failure else {
        return String::new();
    };
    let mut text = format!("{} failed: {}\n", report.id.unwrap_or_default(), printable(cause));
    let details = [("attempt", attempt), ("input", input), ("node", node)]
        .map(|(label, value)| (label, value.as_str()));
    let details = details.into_iter().filter(|(_, value)| !value.is_empty());
    for (label, value) in details.chain(log.lines().map(|line| ("stderr", line))) {
        text += &format!("  {label:<8} {}\n", printable(value));
    }
    text
}

/// One user's text must not steer the terminal of another.
pub(crate) fn printable(text: &str) -> String {
    text.replace(|letter: char| letter.is_control() && letter != '\t', "?")
}
