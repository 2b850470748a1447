//! The program behind `scale/run`. Each run makes a throwaway cluster and prints what it measured.

mod blocks;
mod files;
mod fleet;
mod measure;
mod overload;
mod probe;
mod process;
mod soak;
mod web;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use dfs_client::Result;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Measure dfs at scale
#[derive(Parser)]
#[command(after_help = "Example:\n  scale/run files --files 1000000")]
struct Arguments {
    /// The dfs binary [default: the one beside this program]
    #[arg(long, global = true)]
    dfs: Option<PathBuf>,
    #[command(subcommand)]
    run: Run,
}

#[derive(clap::Subcommand)]
enum Run {
    Files(files::Files),
    Blocks(blocks::Blocks),
    Fleet(fleet::Fleet),
    Overload(overload::Overload),
    Soak(soak::Soak),
}

async fn run(Arguments { dfs, run }: Arguments) -> Result<()> {
    // Some runs make thousands of connections.
    let most = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most }).ok();
    let dfs = dfs.unwrap_or(std::env::current_exe()?.with_file_name("dfs"));
    match run {
        Run::Files(run) => run.measure(&dfs).await,
        Run::Blocks(run) => run.measure(&dfs).await,
        Run::Fleet(run) => run.measure(&dfs).await,
        Run::Overload(run) => run.measure(&dfs).await,
        Run::Soak(run) => run.measure(&dfs).await,
    }
}

#[tokio::main]
async fn main() -> ExitCode {
    let Err(error) = run(Arguments::parse()).await else { return ExitCode::SUCCESS };
    eprintln!("{error}");
    ExitCode::FAILURE
}
