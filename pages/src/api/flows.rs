//! Flows. Nothing keeps a list of them, so they are found by their jobs.

use std::collections::HashSet;

use dfs_client::{Client, DfsPath, Error, ErrorKind, Result};
use dfs_views::flow::{self, State};
use dfs_webhdfs::site::{self, Reply};
use serde_json::{Value, json};
use tokio::sync::Semaphore;

const LISTED_FLOWS: usize = 50;
/// Any user can write a journal, and each is read whole. These bound the memory that takes.
const JOURNAL_BYTES: u64 = 32 << 20;
const LISTED_JOURNAL_BYTES: u64 = 1 << 20;
const JOURNALS_AT_ONCE: usize = 4;

pub struct Journals(Semaphore);

impl Default for Journals {
    fn default() -> Self {
        Self(Semaphore::new(JOURNALS_AT_ONCE))
    }
}

impl Journals {
    /// The flows of the jobs that the caller may see, with the latest first.
    pub async fn list(&self, dfs: &Client) -> Result<Value> {
        let (jobs, mut seen, mut flows) = (dfs.jobs().await?, HashSet::new(), Vec::new());
        for job in jobs.iter().rev() {
            let Some(output) = flow::output_of(job).filter(|it| seen.insert(*it)) else { continue };
            let _turn = self.0.acquire().await;
            let mut summary =
                match flow::read(dfs, &DfsPath::parse(output)?, LISTED_JOURNAL_BYTES).await {
                    Ok(Some(state)) => summarize(&state),
                    // Its output has been removed.
                    Ok(None) => continue,
                    // Its own page shows it, or says why not.
                    Err(_) => json!({ "name": job.name.split('/').next() }),
                };
            summary["output"] = output.into();
            summary["owner"] = job.owner.as_str().into();
            flows.push(summary);
            if flows.len() == LISTED_FLOWS {
                break;
            }
        }
        Ok(flows.into())
    }

    pub async fn describe(&self, dfs: &Client, output: DfsPath) -> Result<Reply> {
        let _turn = self.0.acquire().await;
        let none = || Error::new(ErrorKind::NotFound, &output, "no flow has run with this output");
        let mut state = flow::read(dfs, &output, JOURNAL_BYTES).await?.ok_or_else(none)?;
        flow::catch_up(dfs, &mut state).await?;
        Ok(site::json(&state))
    }
}

fn summarize(state: &State) -> Value {
    let done = state.jobs().filter(|it| it.news.state.is_done());
    json!({
        "name": state.name,
        "state": state.state,
        "started_ms": state.started_ms,
        "jobs": state.jobs().count(),
        "jobs_done": done.count(),
    })
}
