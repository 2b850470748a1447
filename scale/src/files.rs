//! Many files on one namenode: its memory, its speed, its pauses, and how soon it is back.

use std::ops::Range;
use std::path::Path;
use std::time::{Duration, Instant};

use dfs_client::{Client, Error, Result};
use dfs_cluster::{Cluster, Options, Throwaway};
use futures_util::TryStreamExt;

use crate::measure::{Load, memory, print};

const NAMENODE: &str = "namenode-1";
const FEW_FILES: u64 = 100_000;
const PER_DIRECTORY: u64 = 1000;
const SAMPLE: Load = Load { callers: 32, calls: u64::MAX, time: Duration::from_secs(2) };

/// Fill one namenode with empty files, and compare it with itself at 100,000
#[derive(clap::Args)]
pub struct Files {
    /// How many files to make
    #[arg(long, default_value_t = 10_000_000, value_parser = clap::value_parser!(u64).range(FEW_FILES..))]
    files: u64,
}

fn directory_of(file: u64) -> String {
    let directory = file / PER_DIRECTORY;
    format!("/warehouse/table-{}/day={}", directory / 100, directory % 100)
}

fn path_of(file: u64) -> String {
    format!("{}/part-{:05}.parquet", directory_of(file), file % PER_DIRECTORY)
}

/// Visits each of `files` once in as many turns, in no useful order.
fn scattered(turn: u64, files: u64) -> u64 {
    const PRIME: u64 = 2_654_435_761;
    turn * PRIME % files
}

impl Files {
    pub async fn measure(self, binary: &Path) -> Result<()> {
        let cluster = Throwaway::start(binary, &Options::default().datanodes(1))?;
        let (dfs, files) = (Client::new(&cluster.config()?)?, self.files);
        fill(&dfs, 0..FEW_FILES).await?;
        let few = rates(&dfs, FEW_FILES).await?;
        fill(&dfs, FEW_FILES..files).await?;
        for ((name, many), (_, few)) in rates(&dfs, files).await?.into_iter().zip(few) {
            let rates = format!("{many:.0}/s, against {few:.0}/s: {:.2} times as long", few / many);
            print(format_args!("{name}, 32 callers"), rates);
        }
        print_memory(&cluster, "after that", files)?;

        let began = Instant::now();
        cluster.restart(NAMENODE)?;
        print(
            "a clean stop and start, until it serves",
            until_whole(&cluster, files, began).await?,
        );
        for _ in 0..3 {
            // How long the log is depends on when the kill comes.
            let dfs = Client::new(&cluster.config()?)?;
            let load = Load { time: Duration::from_millis(fastrand::u64(1000..5000)), ..SAMPLE };
            load.run(&dfs, move |dfs, turn| async move {
                dfs.write(path_of(scattered(turn, files)), "").await
            })
            .await?;
            cluster.kill(NAMENODE)?;
            let began = Instant::now();
            cluster.restart(NAMENODE)?;
            print("after kill -9, until it serves", until_whole(&cluster, files, began).await?);
        }
        print_memory(&cluster, "after the last start", files)?;
        cluster.close()
    }
}

async fn fill(dfs: &Client, Range { start, end }: Range<u64>) -> Result<()> {
    let load = Load { callers: 256, calls: end - start, time: Duration::MAX };
    let filling = load.run(dfs, move |dfs, turn| async move {
        dfs.create(path_of(start + turn)).parents().write("").await
    });
    let filled = filling.await?;
    let figures =
        format!("{:.0}/s; the longest call took {:.0?}", filled.per_second, filled.longest_call);
    print(format_args!("filling to {end} files, 256 callers"), figures);
    Ok(())
}

/// Each call goes to another part of the tree. The files are left as they were found.
async fn rates(dfs: &Client, files: u64) -> Result<[(&'static str, f64); 6]> {
    let some = move |turn| scattered(turn, files);
    let beside = move |turn, kind| format!("{}/{kind}-{turn}", directory_of(some(turn)));
    let stat = SAMPLE
        .run(dfs, move |dfs, turn| async move { dfs.stat(path_of(some(turn))).await.map(drop) });
    let stat = stat.await?;
    let list = SAMPLE.run(dfs, move |dfs, turn| async move {
        dfs.list(directory_of(some(turn))).try_for_each(async |_| Ok(())).await
    });
    let list = list.await?;
    let create =
        SAMPLE.run(dfs, move |dfs, turn| async move { dfs.write(beside(turn, "new"), "").await });
    let create = create.await?;
    let each = Load { calls: create.calls, time: Duration::MAX, ..SAMPLE };
    let rename = each.run(dfs, move |dfs, turn| async move {
        dfs.rename(beside(turn, "new"), beside(turn, "moved")).await
    });
    let rename = rename.await?;
    let delete =
        each.run(dfs, move |dfs, turn| async move { dfs.remove_file(beside(turn, "moved")).await });
    let delete = delete.await?;
    let mkdir =
        each.run(dfs, move |dfs, turn| async move { dfs.mkdir(beside(turn, "directory")).await });
    let mkdir = mkdir.await?;
    each.run(dfs, move |dfs, turn| async move { dfs.remove_all(beside(turn, "directory")).await })
        .await?;
    Ok([
        ("stat", stat),
        ("list 1,000", list),
        ("create", create),
        ("rename", rename),
        ("delete", delete),
        ("mkdir", mkdir),
    ]
    .map(|(name, outcome)| (name, outcome.per_second)))
}

fn print_memory(cluster: &Cluster, when: &str, files: u64) -> Result<()> {
    let pid = cluster.node(NAMENODE)?.pid.unwrap_or_default();
    let (now, peak) = (memory(pid, "VmRSS")?, memory(pid, "VmHWM")?);
    let figures =
        format!("{} MiB, {} B a file; at most {} MiB", now >> 20, now / files, peak >> 20);
    print(format_args!("resident memory {when}"), figures);
    Ok(())
}

/// How long after `began` a change succeeded and every file was counted.
async fn until_whole(cluster: &Cluster, files: u64, began: Instant) -> Result<String> {
    let dfs = Client::new(&cluster.config()?)?;
    dfs.mkdir("/back").parents().await?;
    dfs.stat(path_of(files - 1)).await?;
    match dfs.summary("/warehouse").await?.files {
        counted if counted == files => Ok(format!("{:.2?}", began.elapsed())),
        counted => Err(Error::corrupt("/warehouse", format!("{counted} files, not {files}"))),
    }
}
