//! `dfs bench`: times the public client API against the configured cluster.
//!
//! The workloads use the calls that an ordinary program would, copies included.
//! `bench/java/StoreBench.java` runs the same ones on other systems, with the same options.

mod contents;
mod figures;
mod large;
mod metadata;
mod rounds;
mod small;

use dfs_client::{Client, Config, DfsPath, Result, Settings};
use futures_util::future::LocalBoxFuture;

use self::figures::Figures;
use self::rounds::{Bench, Sampling};

/// Measure the configured cluster through the client library
#[derive(clap::Args)]
#[command(after_help = "Example:\n  dfs -D dfs.client.read.shortcircuit=false bench read --json")]
pub struct Command {
    #[command(subcommand)]
    workload: Workload,
    #[command(flatten)]
    sampling: Sampling,
    /// Print one JSON line per figure
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Workload {
    Write(large::Writing),
    Read(large::Reading),
    Metadata(metadata::Metadata),
    Small(small::SmallFiles),
}

impl Workload {
    async fn measure(self, mut bench: Bench) -> Result<Figures> {
        match self {
            Self::Write(workload) => workload.measure(&mut bench).await,
            Self::Read(workload) => workload.measure(&mut bench).await,
            Self::Metadata(workload) => workload.measure(&mut bench).await,
            Self::Small(workload) => workload.measure(&mut bench).await,
        }
        .map(|()| bench.figures)
    }
}

impl Command {
    pub fn run(self, settings: Settings) -> LocalBoxFuture<'static, Result<()>> {
        Box::pin(async move {
            let client = Client::new(&Config::load()?.with_arguments(&settings)?)?;
            let may_use_root = client.check_access("/", dfs_protocol::WRITE).await.is_ok();
            let parent = if may_use_root { DfsPath::root() } else { client.home().await? };
            let dir = parent.join(&format!(".bench-{:016x}", fastrand::u64(..)))?;
            client.mkdir(&dir).parents().await?;
            let bench = Bench::new(client.clone(), dir.to_string(), self.sampling);
            // In a task, as a program's own calls would be: the main thread is not one of the runtime's.
            let measuring = tokio::spawn(self.workload.measure(bench));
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
