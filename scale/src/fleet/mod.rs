//! A real namenode with many datanodes that only pretend to have disks.

mod pretend;

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use dfs_client::{Client, Error, ErrorKind, NodeId, Result};
use dfs_cluster::{Cluster, JOIN_SECRET_FILE, Options, Throwaway};
use dfs_protocol::wire::{self, BlockContent, Role, WritableBlock, WrittenBlock};
use dfs_transport::{Credentials, JoinSecret};
use futures_util::FutureExt;
use futures_util::future::try_join_all;
use tokio::task::JoinSet;

use self::pretend::{BLOCK_BYTES, Pretend, Tally};
use crate::measure::{Load, print};
use crate::probe::{Call, Probe};
use crate::process::Process;

const NAMENODE: &str = "namenode-1";
const BLOCKS_PER_FILE: u64 = 10;
const IDLE_TIME: Duration = Duration::from_secs(4);
/// Less than the default, to save waiting.
const DEAD_AFTER: Duration = Duration::from_secs(7);
const POLL: Duration = Duration::from_millis(10);
const PATIENCE: Duration = Duration::from_secs(600);

type Nodes = Arc<HashMap<u64, Arc<Pretend>>>;

/// Run a namenode with simulated datanodes: they join, heartbeat, report, and lose a rack
#[derive(clap::Args)]
pub struct Fleet {
    /// How many datanodes to simulate
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u32).range(6..))]
    nodes: u32,
    /// How many racks they are in
    #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u32).range(2..))]
    racks: u32,
    /// How many blocks to record, with three replicas each
    #[arg(long, default_value_t = 300_000)]
    blocks: u64,
}

impl Fleet {
    pub async fn measure(self, binary: &Path) -> Result<()> {
        let dead_after = format!("{DEAD_AFTER:?}");
        let options =
            Options::default().datanodes(1).set("dfs.namenode.dead.datanode.interval", &dead_after);
        let cluster = Throwaway::start(binary, &options)?;
        let dfs = Client::new(&cluster.config()?)?;
        for real in dfs.datanodes().await? {
            dfs.decommission(NodeId(real.node.unwrap_or_default().id)).await?;
        }
        cluster.kill("datanode-1")?;
        let (tally, count) = (Arc::<Tally>::default(), u64::from(self.nodes));

        let (mut lost_rack, mut others) = (JoinSet::new(), JoinSet::new());
        let name = format!("{count} nodes join and register");
        let nodes = phase(&cluster, &name, async {
            let nodes = self.join(&cluster, &tally).await?;
            for node in nodes.values() {
                let tasks = if node.rack == 0 { &mut lost_rack } else { &mut others };
                tasks.spawn(node.clone().run());
            }
            until(&tally.reports, count).await.map(|()| nodes)
        });
        let nodes = nodes.await?;
        phase(&cluster, "only heartbeats", tokio::time::sleep(IDLE_TIME).map(Ok)).await?;
        let name = format!("{} blocks are placed, 32 callers", self.blocks);
        phase(&cluster, &name, self.fill(&dfs, &nodes)).await?;
        let held = || nodes.values().map(|node| node.disk.lock().len());
        let (fewest, most) = (held().min().unwrap_or(0), held().max().unwrap_or(0));
        print("  replicas on a node", format_args!("{fewest} to {most}"));

        let reported = tally.reports.load(Relaxed) + count;
        phase(&cluster, "every node reports at once", async {
            nodes.values().for_each(|node| node.report_due.notify_one());
            until(&tally.reports, reported).await
        })
        .await?;

        let in_lost_rack = nodes.values().filter(|node| node.rack == 0);
        let lost: u64 = in_lost_rack.map(|node| node.disk.lock().len() as u64).sum();
        let survivors = others.len() as u64;
        lost_rack.shutdown().await;
        let dead_at = Instant::now() + DEAD_AFTER;
        until(&tally.copies, lost.min(1)).await?;
        print("from a rack's death to the first copy", format!("{:.2?}", dead_at.elapsed()));
        let name = format!("its {lost} replicas are made again");
        phase(&cluster, &name, until(&tally.copies, lost)).await?;
        expect_whole(&dfs).await?;

        let registered = tally.registrations.load(Relaxed) + survivors;
        let reported = tally.reports.load(Relaxed) + survivors;
        cluster.kill(NAMENODE)?;
        let began = Instant::now();
        cluster.restart(NAMENODE)?;
        until(&tally.registrations, registered).await?;
        print(
            "after kill -9 of the namenode, all are registered in",
            format!("{:.2?}", began.elapsed()),
        );
        phase(&cluster, "and then have reported", until(&tally.reports, reported)).await?;
        print("copies in all", tally.copies.load(Relaxed));
        print("calls by nodes that failed", tally.failures.load(Relaxed));
        others.shutdown().await;
        cluster.close()
    }

    async fn join(&self, cluster: &Cluster, tally: &Arc<Tally>) -> Result<Nodes> {
        let secret = std::fs::read_to_string(cluster.node(NAMENODE)?.dir.join(JOIN_SECRET_FILE))?;
        let (secret, namenodes): (JoinSecret, _) = (secret.parse()?, cluster.config()?.namenodes);
        let join = async |number: u32| {
            let dir = cluster.dir().join(format!("pretend/{number}"));
            std::fs::create_dir_all(&dir)?;
            let own = Credentials::load_or_join(
                &dir,
                Role::Datanode,
                &namenodes,
                Some(&secret),
                PATIENCE,
            );
            let node = Pretend::new(&own.await?, &namenodes, number % self.racks, tally.clone())?;
            Ok::<_, Error>((node.id, Arc::new(node)))
        };
        Ok(Arc::new(try_join_all((0..self.nodes).map(join)).await?.into_iter().collect()))
    }

    async fn fill(&self, dfs: &Client, nodes: &Nodes) -> Result<()> {
        let load = Load { callers: 32, calls: self.blocks / BLOCKS_PER_FILE, time: Duration::MAX };
        let nodes = nodes.clone();
        load.run(dfs, move |dfs, turn| write_file(dfs, nodes.clone(), turn)).await.map(drop)
    }
}

/// Makes the calls that a writer would, and puts the blocks straight on the nodes' lists.
async fn write_file(dfs: Client, nodes: Nodes, number: u64) -> Result<()> {
    let create = wire::Create {
        path: format!("/data/{}/{number}", number / 1000),
        mode: Some(wire::NewMode { mode: 0o644, umask: 0 }),
        parents: true,
        replication: 3,
        block_size: BLOCK_BYTES,
        ..Default::default()
    };
    let (inode, mut finished) = (dfs.call(create).await?.inode, Vec::new());
    for _ in 0..BLOCKS_PER_FILE {
        let block = dfs.call(wire::AddBlock { inode, finished, avoid_nodes: vec![] }).await?;
        for node in block.nodes.iter().filter_map(|node| nodes.get(&node.id)) {
            node.disk.lock().extend(block.id);
        }
        finished = vec![as_written(block)];
    }
    let length = BLOCKS_PER_FILE * BLOCK_BYTES;
    let publish = wire::Publish { inode, blocks: finished, length, close: true, attributes: None };
    dfs.call(publish).await.map(drop)
}

fn as_written(
    WritableBlock { id, generation, hash_offset, nodes, .. }: WritableBlock,
) -> WrittenBlock {
    let hash = bytes::Bytes::from_static(&[1; 32]);
    let root_hash = if hash_offset == 0 { hash.clone() } else { Default::default() };
    let content = Some(BlockContent { length: BLOCK_BYTES, hash_offset, hash, root_hash });
    WrittenBlock { id, generation, content, nodes: nodes.iter().map(|node| node.id).collect() }
}

/// Prints what `work` costs the namenode and its other callers.
async fn phase<T>(
    cluster: &Cluster,
    name: &str,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    let probe = Probe::start(cluster, &[Call::Stat, Call::Mkdir]).await?;
    let namenode = Process::of(cluster, NAMENODE)?;
    let (began, used) = (Instant::now(), namenode.cpu_time()?);
    let outcome = work.await?;
    let (took, cpu) = (began.elapsed(), namenode.cpu_time()? - used);
    print(name, format_args!("{took:.2?}; namenode: {cpu:.2?} of CPU, {}", namenode.memory()?));
    probe.finish("meanwhile").await.map(|()| outcome)
}

async fn until(counter: &AtomicU64, wanted: u64) -> Result<()> {
    let began = Instant::now();
    while counter.load(Relaxed) < wanted {
        if began.elapsed() > PATIENCE {
            return Err(Error::unavailable("", format!("stuck at {counter:?} of {wanted}")));
        }
        tokio::time::sleep(POLL).await;
    }
    Ok(())
}

/// The last copies may not be on record yet.
async fn expect_whole(dfs: &Client) -> Result<()> {
    for _ in 0..10 {
        if dfs.trouble().await?.under_replicated_blocks == 0 {
            return Ok(());
        }
        tokio::time::sleep(DEAD_AFTER / 7).await;
    }
    Err(Error::new(ErrorKind::Other, "", format!("repair has left {:?}", dfs.trouble().await?)))
}
