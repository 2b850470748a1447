//! One user floods a node, and another makes one call at a time.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use bytes::Bytes;
use clap::ValueEnum;
use dfs_client::{Client, Config, Result, settings};
use dfs_cluster::{Cluster, Options, Throwaway};
use dfs_protocol::wire;
use futures_util::future::try_join_all;
use http::Method;
use tokio::task::JoinSet;

use crate::measure::print;
use crate::probe::{Call, Probe};
use crate::process::Process;
use crate::web::Web;

const USER: &str = "greedy";
const DIRECTORY: &str = "/user/greedy/directory";
const FILE: &str = "/user/greedy/file";
const ENTRIES: usize = 1000;
const MIB: usize = 1 << 20;
const FILE_MIB: usize = 32;
const RETRY_PAUSE: Duration = Duration::from_millis(100);

/// Time a polite user beside one who floods a namenode, a gateway or a datanode
#[derive(clap::Args)]
pub struct Overload {
    /// Which floods to make [default: all]
    floods: Vec<Flood>,
    /// How long each lasts
    #[arg(long, default_value = "5s", value_parser = humantime::parse_duration)]
    time: Duration,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Flood {
    /// No flood
    None,
    /// 100 connections, each with 256 stats in flight
    Stats,
    /// The same with listings of 1,000 entries
    Listings,
    /// The same with changes
    Changes,
    /// 2,000 connections to the gateway, listing
    WebListings,
    /// 2,000 connections, each with 1 MiB to append to a file that has a writer
    WebAppends,
    /// 20 clients, each with 100 reads of 1 MiB over QUIC in flight
    Reads,
    /// 20 clients, each with 50 writes of 1 MiB
    Writes,
}

#[derive(Default)]
struct Tally {
    done: AtomicU64,
    failed: AtomicU64,
}

/// One of the flooder's clients.
#[derive(Clone)]
struct Greedy {
    dfs: Client,
    web: Web,
    contents: Bytes,
}

impl Overload {
    pub async fn measure(self, binary: &Path) -> Result<()> {
        for flood in if self.floods.is_empty() { Flood::value_variants() } else { &self.floods } {
            let options = Options::default().datanodes(1).set("dfs.replication", "1");
            let cluster = Throwaway::start(binary, &options)?;
            flood.measure(&cluster, self.time).await?;
            cluster.close()?;
        }
        Ok(())
    }
}

impl Flood {
    /// The node, how many clients, how many calls each has in flight, and the polite user's calls.
    fn shape(self) -> (&'static str, usize, usize, &'static [Call]) {
        use Call::*;
        match self {
            Self::None => ("namenode-1", 0, 0, &[Stat, Mkdir, WebStat, Read, Write]),
            Self::Stats | Self::Listings | Self::Changes => {
                ("namenode-1", 100, 256, &[Stat, Mkdir])
            }
            Self::WebListings | Self::WebAppends => ("gateway-1", 1, 2000, &[WebStat]),
            Self::Reads => ("datanode-1", 20, 100, &[Read, Write]),
            Self::Writes => ("datanode-1", 20, 50, &[Read, Write]),
        }
    }

    async fn measure(self, cluster: &Cluster, time: Duration) -> Result<()> {
        let (node, clients, in_flight, calls) = self.shape();
        let mut config = cluster.config()?;
        config.token = Client::new(&config)?.create_token(USER, None).await?.token;
        config.settings.set(settings::SHORT_CIRCUIT.key, "false")?;
        let owner = Client::new(&config)?;
        owner.mkdir(DIRECTORY).await?;
        let entry = |number| owner.mkdir(format!("{DIRECTORY}/{number}")).into_future();
        try_join_all((0..ENTRIES).map(entry)).await?;
        owner.write(FILE, vec![1; FILE_MIB * MIB]).await?;
        let _writer = owner.append(FILE).await?;
        let clients = try_join_all((0..clients).map(|_| Greedy::connect(cluster, &config))).await?;

        let probe = Probe::start(cluster, calls).await?;
        let (tally, mut callers) = (Arc::<Tally>::default(), JoinSet::new());
        for client in clients.iter().cycle().take(clients.len() * in_flight) {
            callers.spawn(self.repeat(client.clone(), tally.clone()));
        }
        tokio::time::sleep(time).await;
        let rate = tally.done.load(Relaxed) as f64 / time.as_secs_f64();
        let (failed, memory) = (tally.failed.load(Relaxed), Process::of(cluster, node)?.memory()?);
        drop((callers, clients));
        print(
            format_args!("{self:?}"),
            format_args!("{rate:.0}/s, {failed} failed; {node}: {memory}"),
        );
        probe.finish("beside it").await
    }

    async fn repeat(self, client: Greedy, tally: Arc<Tally>) {
        let own = format!("/user/{USER}/{:x}", fastrand::u64(..));
        loop {
            let outcome = Box::pin(client.call(self, &own)).await;
            (if outcome.is_ok() { &tally.done } else { &tally.failed }).fetch_add(1, Relaxed);
            if outcome.is_err() {
                tokio::time::sleep(RETRY_PAUSE).await;
            }
        }
    }
}

impl Greedy {
    async fn connect(cluster: &Cluster, config: &Config) -> Result<Self> {
        let (dfs, web) = (Client::connect(config).await?, Web::new(cluster, &config.token)?);
        Ok(Self { dfs, web, contents: vec![2; MIB].into() })
    }

    async fn call(&self, flood: Flood, own_path: &str) -> Result<()> {
        let Self { dfs, web, contents } = self;
        match flood {
            Flood::None => Ok(()),
            Flood::Stats => dfs.stat(FILE).await.map(drop),
            Flood::Listings => dfs
                .call(wire::List { path: DIRECTORY.into(), ..Default::default() })
                .await
                .map(drop),
            Flood::Changes => dfs.mkdir(format!("{own_path}-{:x}", fastrand::u32(..))).await,
            Flood::WebListings => web.get(&format!("{DIRECTORY}?op=LISTSTATUS")).await.map(drop),
            Flood::WebAppends => web
                .call(Method::POST, &format!("{FILE}?op=APPEND"), contents.clone())
                .await
                .map(drop),
            Flood::Reads => {
                let start = (fastrand::usize(..FILE_MIB) * MIB) as u64;
                dfs.open(FILE).await?.read_range(start..start + MIB as u64).await.map(drop)
            }
            Flood::Writes => dfs.write(own_path, contents.clone()).await,
        }
    }
}
