//! `dfs flow`: runs a graph of jobs, and only those whose recipes have changed.
//!
//! A `file` is read into stages, and a `plan` fans them out into tasks, each of which is one job.
//! For each task the `judge` compares its `recipe` with the one recorded on its output (`outputs`),
//! and `run` submits or adopts its job. The `journal` is the lock, and what `status` shows.
//!
//! Resuming needs no journal. A job writes to a place that is named after its recipe, so a later
//! run finds the job, or what it made, by working out the same name.

mod chunks;
mod entry;
mod file;
mod journal;
mod judge;
mod outputs;
mod placeholders;
mod plan;
mod recipe;
mod run;
mod status;

use std::path::{Path, PathBuf};

use dfs_client::{Client, Config, Context, Result, Settings};
use futures_util::future::LocalBoxFuture;

use self::file::Flow;
use self::journal::Journal;
use self::outputs::Outputs;
use self::plan::Plan;
use crate::console::{print_all, to_stderr};
use crate::files::interrupt;

/// How many questions a flow has with the namenode at one time.
const CALLS_AT_ONCE: usize = 16;

/// Run a graph of jobs, skipping those that are up to date
#[derive(clap::Subcommand)]
pub enum Command {
    /// Run the jobs that are out of date; after an interruption, go on where it stopped
    #[command(after_help = "Example:\n  dfs flow run sentiment.toml --set messages=/messages")]
    Run {
        #[command(flatten)]
        arguments: Arguments,
        /// Say what would run and why, and change nothing
        #[arg(long)]
        dry_run: bool,
    },
    /// Show the stages and jobs of a flow's latest run
    #[command(after_help = "Example:\n  dfs flow status sentiment.toml --json")]
    Status(Arguments),
}

#[derive(clap::Args)]
pub struct Arguments {
    /// The flow, in TOML
    file: PathBuf,
    /// Give one of the file's parameters another value
    #[arg(long = "set", value_name = "NAME=VALUE")]
    parameters: Vec<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Command {
    /// Returns the exit status.
    pub fn run(self, settings: Settings) -> LocalBoxFuture<'static, Result<u8>> {
        Box::pin(async move {
            let (Self::Run { arguments, .. } | Self::Status(arguments)) = &self;
            let flow = Flow::read(&arguments.file, &arguments.parameters)?;
            let mut config = Config::load()?;
            config.namenodes_file = config.namenodes_file.map(std::path::absolute).transpose()?;
            let client = Client::new(&config.clone().with_arguments(&settings)?)?;
            let work = Box::pin(self.carry_out(&client, &config, &settings, &flow));
            let outcome = interrupt::unless_signalled(work).await;
            client.close().await;
            outcome.unwrap_or_else(|status| {
                if matches!(self, Self::Run { dry_run: false, .. }) {
                    to_stderr("dfs: jobs that have started go on; run the flow again to resume\n");
                }
                interrupt::pass_on(status);
                Ok(status)
            })
        })
    }

    async fn carry_out(
        &self,
        client: &Client,
        config: &Config,
        settings: &Settings,
        flow: &Flow,
    ) -> Result<u8> {
        let outputs = Outputs::of(client, config, flow).await?;
        let (arguments, is_dry) = match self {
            Self::Run { arguments, dry_run } => (arguments, *dry_run),
            Self::Status(arguments) => {
                let state = status::latest(client, flow, &outputs).await?;
                return print_all(&status::show(&state, arguments.json)).map(|()| 0);
            }
        };
        enter_directory_of(&arguments.file)?;
        let make_plan = async || Plan::make(client, config, settings, flow, &outputs).await;
        let mut plan = make_plan().await?;
        if is_dry {
            journal::read(client, &outputs, &flow.name).await?;
            let state = run::rehearse(client, &plan, &outputs).await?;
            return print_all(&status::show(&state, arguments.json)).map(|()| 0);
        }
        let lock = journal::lock(client, &outputs, &flow.name).await?;
        if lock.had_to_wait {
            plan = make_plan().await?;
        }
        let stale = outputs.survey(&plan).await?;
        let journal = Journal::start(client, lock, plan.state(&outputs)).await?;
        outputs.clear(stale).await?;
        let state = run::run(client, &plan, &outputs, journal).await?;
        let report = if arguments.json { status::json(&state) } else { status::summary(&state) };
        print_all(&report).map(|()| (!state.is_complete()).into())
    }
}

/// Local paths in a flow start where its file is.
fn enter_directory_of(file: &Path) -> Result<()> {
    let dir = file.parent().filter(|dir| !dir.as_os_str().is_empty());
    dir.map_or(Ok(()), |dir| std::env::set_current_dir(dir).about(dir.display()))
}
