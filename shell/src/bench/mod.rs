//! `dfs bench`: times the public client API against the configured cluster.

mod figures;
mod workloads;

use dfs_client::{Client, Config, DfsPath, Result, Settings};
use futures_util::future::LocalBoxFuture;

use self::workloads::Bench;

/// Measure the configured cluster through the client library
#[derive(clap::Args)]
#[command(after_help = "Example:\n  dfs -D dfs.client.read.shortcircuit=false bench read --json")]
pub struct Command {
    workload: Workload,
    /// Samples of each figure, after one round to warm up
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
    /// Print one JSON line per figure
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Workload {
    /// Write 1 GiB with three replicas, and with one
    Write,
    /// Stream 1 GiB, then read it at random
    Read,
    /// mkdir, create, stat, list, rename and delete, with 32 callers and with one
    Metadata,
    /// Write and read 4 KiB files, with 32 callers and with one
    Small,
}

impl Command {
    pub fn run(self, settings: Settings) -> LocalBoxFuture<'static, Result<()>> {
        Box::pin(async move {
            let client = Client::new(&Config::load()?.with_arguments(&settings)?)?;
            let may_use_root = client.check_access("/", dfs_protocol::WRITE).await.is_ok();
            let parent = if may_use_root { DfsPath::root() } else { client.home().await? };
            let dir = parent.join(&format!(".bench-{:016x}", fastrand::u64(..)))?;
            client.mkdir(&dir).parents().await?;
            let mut bench = Bench::new(client.clone(), dir.to_string(), self.runs);
            // In a task, as a program's own calls would be: the main thread is not one of the runtime's.
            let measuring = tokio::spawn(async move {
                match self.workload {
                    Workload::Write => bench.write().await,
                    Workload::Read => bench.read().await,
                    Workload::Metadata => bench.metadata().await,
                    Workload::Small => bench.small().await,
                }
                .map(|()| bench.figures)
            });
            let figures = tokio::select! {
                outcome = tokio_util::task::AbortOnDropHandle::new(measuring) => outcome.map_err(std::io::Error::from)?,
                _ = tokio::signal::ctrl_c() => Err(std::io::Error::other("interrupted").into()),
            };
            let cleaned = client.remove_all(&dir).await;
            client.close().await;
            let (figures, mut out) = (figures?, std::io::stdout());
            if self.json {
                figures.write_json(&mut out)?
            } else {
                figures.write_table(&mut out)?
            }
            cleaned
        })
    }
}
