//! Many blocks on one datanode: how soon it serves, and what its report costs others.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use dfs_client::{Client, Error, Result};
use dfs_cluster::{Cluster, Options, Throwaway};

use crate::measure::{Load, print};
use crate::probe::{Call, Probe};
use crate::process::Process;

const DATANODE: &str = "datanode-1";
const SAMPLE: &str = "/sample";
const BASELINE: Duration = Duration::from_secs(8);
/// A report is over when the datanode has used no more CPU than `IDLE_CPU` in `IDLE_SPAN`.
const IDLE_SPAN: Duration = Duration::from_millis(1500);
const IDLE_CPU: Duration = Duration::from_millis(20);

/// Fill one datanode with one-byte blocks, through the client, and restart it
#[derive(clap::Args)]
pub struct Blocks {
    /// How many blocks to make. Each takes 4 KiB of disk
    #[arg(long, default_value_t = 1_000_000)]
    blocks: u64,
    /// Keep the cluster here, and go on with the blocks that it has
    #[arg(long)]
    dir: Option<PathBuf>,
    /// Stop once the blocks are made
    #[arg(long, requires = "dir")]
    fill_only: bool,
}

impl Blocks {
    pub async fn measure(self, binary: &Path) -> Result<()> {
        let options = Options::default().datanodes(1).set("dfs.replication", "1");
        let Some(dir) = &self.dir else {
            let cluster = Throwaway::start(binary, &options)?;
            return self.measure_in(&cluster).await.and(cluster.close());
        };
        let cluster = Cluster::at(binary, dir)?;
        cluster.start(&options)?;
        let outcome = tokio::select! {
            outcome = self.measure_in(&cluster) => outcome,
            _ = tokio::signal::ctrl_c() => Err(Error::unavailable("", "interrupted")),
        };
        outcome.and(cluster.stop())
    }

    async fn measure_in(&self, cluster: &Cluster) -> Result<()> {
        let dfs = Client::new(&cluster.config()?)?;
        self.fill(&dfs).await?;
        if self.fill_only {
            return Ok(());
        }
        cluster.kill(DATANODE)?;
        let began = Instant::now();
        cluster.restart(DATANODE)?;
        let fresh = Client::new(&cluster.config()?)?;
        fresh.read(SAMPLE).await?;
        fresh.write(SAMPLE, "x").await?;
        print("after kill -9, until it has read and written", format!("{:.2?}", began.elapsed()));

        let (namenode, datanode) =
            (Process::of(cluster, "namenode-1")?, Process::of(cluster, DATANODE)?);
        let probe = Probe::start(cluster, &[Call::Stat, Call::Mkdir]).await?;
        let used = loop {
            let earlier = datanode.cpu_time()?;
            tokio::time::sleep(IDLE_SPAN).await;
            if datanode.cpu_time()? <= earlier + IDLE_CPU {
                break earlier;
            }
        };
        let took = began.elapsed().saturating_sub(IDLE_SPAN);
        print("its full report", format_args!("at most {took:.1?}; {used:.1?} of its CPU"));
        probe.finish("during the report").await?;

        let probe = Probe::start(cluster, &[Call::Stat, Call::Mkdir]).await?;
        tokio::time::sleep(BASELINE).await;
        probe.finish("with no report").await?;
        print("the datanode's memory", datanode.memory()?);
        print("the namenode's memory", namenode.memory()?);
        Ok(())
    }

    async fn fill(&self, dfs: &Client) -> Result<()> {
        let replicas =
            async || Ok::<_, Error>(dfs.datanodes().await?.iter().map(|it| it.replicas).sum());
        dfs.write(SAMPLE, "x").await?;
        let start: u64 = replicas().await?;
        let load =
            Load { callers: 256, calls: self.blocks.saturating_sub(start), time: Duration::MAX };
        let filling = load.run(dfs, move |dfs, turn| async move {
            let path = format!("/blocks/{start}/{}/{}", turn / 1000, turn % 1000);
            dfs.create(path).parents().overwrite().write("x").await
        });
        let filled = filling.await?;
        let made = format!("{} of them new, at {:.0}/s", filled.calls, filled.per_second);
        print("replicas on record", format_args!("{}; {made}", replicas().await?));
        Ok(())
    }
}
