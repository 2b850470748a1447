//! Jobs and their attempts.

use dfs_client::jobs::{AttemptRecord, JobFailure, JobId, JobReport, Skew};
use serde_json::{Value, json};

pub fn report_json(report: &JobReport) -> Value {
    let failure = |JobFailure { cause, attempt, node, input, log }: &JobFailure| json!({ "cause": cause, "attempt": attempt, "node": node, "input": input, "stderr": log });
    json!({
        "id": report.id.unwrap_or_default().to_string(),
        "name": report.name,
        "owner": report.owner,
        "output": report.output,
        "state": report.state().to_string(),
        "progress": (f64::from(report.progress) * 1000.0).round() / 1000.0,
        "maps": report.maps,
        "maps_done": report.maps_done,
        "data_local_maps": report.data_local_maps,
        "reduces": report.reduces,
        "reduces_done": report.reduces_done,
        "failed_attempts": report.failed_attempts,
        "submitted_ms": report.submitted_ms,
        "started_ms": report.started_ms,
        "maps_done_ms": report.maps_done_ms,
        "finished_ms": report.finished_ms,
        "counters": report.counters.as_ref().map(|counters| &counters.values),
        "notices": report.notices,
        "status": report.status,
        "failure": report.failure.as_ref().map(failure),
        "queue": report.queue,
        "lost_attempts": report.lost_attempts,
        "preempted_attempts": report.preempted_attempts,
        "speculative_attempts": report.speculative_attempts,
        "avoided_nodes": report.avoided_nodes,
        "maps_skipped": report.maps_skipped,
        "reduces_skipped": report.reduces_skipped,
        "skipped": report.skipped.iter().map(failure).collect::<Value>(),
        "skew": skews_json(report),
    })
}

/// The name of a protobuf variant, without its enum's.
pub fn last_word(name: &str) -> String {
    name.rsplit('_').next().unwrap_or(name).to_lowercase()
}

pub fn attempt_json(id: JobId, record: &AttemptRecord) -> Value {
    let attempt = record.attempt.unwrap_or_default();
    json!({
        "attempt": attempt.name(id),
        "task": attempt.task_name(id),
        "phase": last_word(attempt.phase().as_str_name()),
        "node": record.node,
        "started_ms": record.started_ms,
        "ended_ms": record.ended_ms,
        "outcome": last_word(record.fate().as_str_name()),
        "speculative": record.speculative,
        "locality": last_word(record.locality().as_str_name()),
        "input": record.input,
        "status": record.status,
        "progress": (f64::from(record.progress) * 1000.0).round() / 1000.0,
        "cause": record.cause,
    })
}

pub fn heavy_keys(skew: &Skew) -> impl Iterator<Item = (String, u64)> {
    let keys = skew.heaviest.iter().flat_map(|heaviest| &heaviest.keys);
    keys.map(|heavy| (String::from_utf8_lossy(&heavy.key).into(), heavy.records))
}

fn skews_json(report: &JobReport) -> Value {
    let to_json = |skew: &Skew| {
        json!({
            "task": skew.attempt.unwrap_or_default().task_name(report.id.unwrap_or_default()),
            "input_bytes": skew.input_bytes,
            "typical_bytes": skew.typical_bytes,
            "heaviest_keys": heavy_keys(skew).map(|(key, records)| json!({ "key": key, "records": records })).collect::<Value>(),
        })
    };
    report.skews.iter().map(to_json).collect()
}
