//! `dfs doctor`: `gather` collects facts, `judge` finds the `problems` in them, and `report` shows those.

mod gather;
mod judge;
mod problems;
mod report;

use dfs_protocol::{Result, Settings};

use self::report::{Report, Severity};
use crate::output;

/// Check this host and every node of the cluster, and say how to fix what is wrong
#[derive(clap::Args)]
#[command(after_help = "Example:\n  dfs doctor\n  dfs doctor --json --strict\n\n\
    The exit status is 1 if there is an error, and 0 if there are only warnings.")]
pub struct Command {
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    /// Exit with 1 for a warning too
    #[arg(long)]
    strict: bool,
}

impl Command {
    pub async fn run(self, settings: Settings) -> Result<u8> {
        let mut report = Report::default();
        let subjects = gather::subjects(&settings, &mut report).await;
        judge::all(&subjects, &mut report);
        match self.json {
            true => output::print(report.json())?,
            false => output::print(&report)?,
        }
        let failing = if self.strict { Severity::Warning } else { Severity::Error };
        Ok((report.worst(None) >= Some(failing)).into())
    }
}
