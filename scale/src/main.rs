//! The program behind `scale/run`. Each run makes a throwaway cluster and prints what it measured.

mod files;
mod measure;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use dfs_client::Result;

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
}

async fn run(Arguments { dfs, run }: Arguments) -> Result<()> {
    let dfs = dfs.unwrap_or(std::env::current_exe()?.with_file_name("dfs"));
    match run {
        Run::Files(run) => run.measure(&dfs).await,
    }
}

#[tokio::main]
async fn main() -> ExitCode {
    let Err(error) = run(Arguments::parse()).await else { return ExitCode::SUCCESS };
    eprintln!("{error}");
    ExitCode::FAILURE
}
