//! Reads what a flow's journal says of its latest run: a [`State`], then a [`Change`] on each line.

mod state;

use std::collections::HashMap;

use dfs_client::fs::unless_absent;
use dfs_client::{Client, DfsPath, Error, ErrorKind, Result, jobs};

pub use self::state::*;

/// In a flow's output, where it keeps what is not a result.
pub const OWN_DIRECTORY: &str = "_flow";
pub const JOURNAL: &str = "journal";
/// Where jobs write.
pub const WORK: &str = "work";

/// The output of the flow that submitted this job, if one did.
pub fn output_of(job: &jobs::JobReport) -> Option<&str> {
    let (output, _) = job.output.rsplit_once(&format!("/{OWN_DIRECTORY}/{WORK}/"))?;
    Some(if output.is_empty() { "/" } else { output })
}

/// The latest run of the flow that has this output; `None` if none has begun.
pub async fn read(client: &Client, output: &DfsPath, most_bytes: u64) -> Result<Option<State>> {
    let path = output.join(OWN_DIRECTORY)?.join(JOURNAL)?;
    let Some(file) = unless_absent(client.open(&path).await)? else { return Ok(None) };
    if file.status().length > most_bytes {
        let cause = format!("it has more than {most_bytes} bytes; `dfs flow status` shows it");
        return Err(Error::new(ErrorKind::LimitExceeded, &path, cause));
    }
    let text = file.read_range(..).await?;
    let mut lines = text.split(|byte| *byte == b'\n').filter(|line| !line.is_empty());
    let Some(first) = lines.next() else { return Ok(None) };
    let damaged = |error| Error::corrupt(&path, format!("{error}; it is safe to remove"));
    if serde_json::from_slice::<Versioned>(first).map_err(damaged)?.version != VERSION {
        return Err(Error::new(ErrorKind::Unsupported, &path, "a newer dfs wrote it"));
    }
    let mut state: State = serde_json::from_slice(first).map_err(damaged)?;
    for line in lines {
        state.apply(serde_json::from_slice(line).map_err(damaged)?);
    }
    if state.state == Course::Running && !file.status().has_writer {
        state.state = Course::Interrupted;
    }
    Ok(Some(state))
}

#[derive(serde::Deserialize)]
struct Versioned {
    version: u32,
}

/// Jobs go on when their run is gone, and then only the coordinator knows how they end.
pub async fn catch_up(client: &Client, state: &mut State) -> Result<()> {
    if state.state != Course::Interrupted || state.jobs().all(|it| it.news.state != Step::Running) {
        return Ok(());
    }
    let reports = client.jobs().await?.into_iter();
    let ends: HashMap<_, _> =
        reports.map(|job| (job.id.map(|id| id.to_string()), job.state())).collect();
    let jobs = state.stages.iter_mut().flat_map(|stage| &mut stage.jobs);
    for news in jobs.map(|job| &mut job.news).filter(|news| news.state == Step::Running) {
        match ends.get(&news.id) {
            Some(jobs::JobState::Succeeded) => news.state = Step::Unpublished,
            Some(end) if end.is_final() => {
                (news.state, news.reason) = (Step::Failed, format!("its job ended as {end}"));
            }
            _ => {}
        }
    }
    Ok(())
}
