//! Jobs, their attempts, and what those print.

use dfs_client::jobs::{AttemptId, JobId, JobReport};
use dfs_client::{Client, Result};
use dfs_protocol::now_ms;
use dfs_views::job::{attempt_json, report_json};
use serde_json::{Value, json};

/// Newest first.
pub async fn list(dfs: &Client) -> Result<Value> {
    Ok(dfs.jobs().await?.iter().rev().map(describe).collect())
}

pub fn describe(report: &JobReport) -> Value {
    let mut object = report_json(report);
    object["flow"] = dfs_views::flow::output_of(report).into();
    // A browser's clock may be far from the cluster's.
    object["now_ms"] = now_ms().into();
    object
}

pub async fn attempts(dfs: &Client, job: JobId, page: u32) -> Result<Value> {
    let page = dfs.job_attempts(job, page).await?;
    let attempts: Value = page.attempts.iter().map(|record| attempt_json(job, record)).collect();
    Ok(json!({ "attempts": attempts, "pages": page.pages }))
}

pub async fn log(dfs: &Client, job: JobId, attempt: &str, from: u64) -> Result<Value> {
    let log = dfs.attempt_log(job, AttemptId::parse(job, attempt)?, from).await?;
    Ok(json!({ "text": log.text, "next": log.next, "is_complete": log.is_complete }))
}

pub async fn stack(dfs: &Client, job: JobId, attempt: &str) -> Result<Value> {
    let stack = dfs.attempt_stack(job, AttemptId::parse(job, attempt)?).await?;
    Ok(json!({ "text": stack.text, "saved": stack.is_saved }))
}
