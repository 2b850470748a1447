//! One large file: written, streamed, and read at random.

use std::time::{Duration, Instant};

use dfs_client::{Client, FileReader, Result};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::contents::{MIB, compared, expect};
use super::figures::size_name;
use super::rounds::Bench;

/// Below this, the files of all rounds fit in the page cache, and are left until the end.
const WORTH_RECLAIMING: u64 = 512 * MIB;

/// Write a large file from memory, in calls of 1 MiB
#[derive(clap::Args)]
#[command(after_help = "Example:\n  dfs bench write --size 10GiB --replication 2 --runs 1")]
pub struct Writing {
    /// The length of the file
    #[arg(long, default_value = "1GiB", value_parser = large_size)]
    size: u64,
    /// The numbers of replicas to try
    #[arg(long, default_value = "3,1", value_delimiter = ',')]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    replication: Vec<u32>,
}

/// Stream a large file, then read 4 KiB and 1 MiB of it at random
#[derive(clap::Args)]
#[command(after_help = "Example:\n  dfs bench read --size 256MiB --time 500ms")]
pub struct Reading {
    /// The length of the file
    #[arg(long, default_value = "1GiB", value_parser = large_size)]
    size: u64,
    /// How long one sample of random reads lasts
    #[arg(long, default_value = "1s", value_parser = humantime::parse_duration)]
    time: Duration,
}

fn large_size(text: &str) -> Result<u64, String> {
    let size = dfs_protocol::settings::parse::size(text)?;
    if size < MIB {
        Err("expected 1 MiB or more; `bench small` takes less".into())
    } else {
        Ok(size)
    }
}

impl Writing {
    pub async fn measure(&self, bench: &mut Bench) -> Result<()> {
        let used_at_first = used(&bench.client).await?;
        let (mut written, mut is_checked) = (Vec::<String>::new(), false);
        while bench.next_round() {
            if self.size >= WORTH_RECLAIMING && !written.is_empty() {
                reclaim(&bench.client, std::mem::take(&mut written), used_at_first).await?;
            }
            for &replication in &self.replication {
                let (path, start) = (bench.new_path(), bench.begin_sample().await?);
                write(bench, &path, self.size, replication).await?;
                let name = format!("write_{}_r{replication}", size_name(self.size));
                add_throughput(bench, &name, self.size, start);
                if !std::mem::replace(&mut is_checked, true) {
                    stream(bench, &path, self.size, false).await?;
                }
                written.push(path);
            }
        }
        Ok(())
    }
}

impl Reading {
    pub async fn measure(&self, bench: &mut Bench) -> Result<()> {
        let path = bench.new_path();
        write(bench, &path, self.size, 1).await?;
        while bench.next_round() {
            let start = bench.begin_sample().await?;
            stream(bench, &path, self.size, bench.figures.is_warm).await?;
            add_throughput(bench, &format!("read_{}", size_name(self.size)), self.size, start);
        }
        let reader = bench.client.open(&path).await?;
        while bench.next_round() {
            self.read_at_random(bench, &reader, 4096).await?;
            self.read_at_random(bench, &reader, MIB).await?;
        }
        Ok(())
    }

    async fn read_at_random(
        &self,
        bench: &mut Bench,
        reader: &FileReader,
        size: u64,
    ) -> Result<()> {
        let (name, mut times) = (format!("pread_{}", size_name(size)), Vec::new());
        let start = bench.begin_sample().await?;
        while times.is_empty() || start.elapsed() < self.time {
            let (offset, began) = (bench.random.u64(..self.size / size) * size, Instant::now());
            let bytes = reader.read_range(offset..offset + size).await?;
            times.push(began.elapsed());
            expect(bytes.len() as u64, size, &name)?;
            bench.contents.check(offset, compared(&bytes, bench.figures.is_warm), &name)?;
        }
        bench.figures.add(&name, "ops/s", times.len() as f64 / start.elapsed().as_secs_f64());
        times.sort();
        for percent in [50, 99] {
            let time = times[times.len() * percent / 100];
            bench.figures.add(&format!("{name}_p{percent}"), "us", time.as_secs_f64() * 1e6);
        }
        Ok(())
    }
}

async fn write(bench: &Bench, path: &str, size: u64, replication: u32) -> Result<()> {
    let mut writer = bench.client.create(path).replication(replication).await?;
    for offset in (0..size).step_by(MIB as usize) {
        writer.write_all(&bench.contents.piece(offset, MIB.min(size - offset))).await?;
    }
    writer.close().await.map(drop)
}

async fn stream(bench: &Bench, path: &str, size: u64, is_timed: bool) -> Result<()> {
    let (mut buffer, mut offset) = (vec![0; MIB as usize], 0);
    let mut reader = bench.client.open(path).await?;
    while let count @ 1.. = reader.read(&mut buffer).await? {
        bench.contents.check(offset, compared(&buffer[..count], is_timed), path)?;
        offset += count as u64;
    }
    expect(offset, size, path)
}

fn add_throughput(bench: &mut Bench, name: &str, size: u64, start: Instant) {
    bench.figures.add(name, "MiB/s", size as f64 / MIB as f64 / start.elapsed().as_secs_f64());
}

async fn used(client: &Client) -> Result<u64> {
    Ok(client.datanodes().await?.iter().map(|node| node.used).sum())
}

/// Removes the files and waits a while for their blocks to go, so that no round pays for another.
async fn reclaim(client: &Client, paths: Vec<String>, used_at_first: u64) -> Result<()> {
    for path in paths {
        client.remove_file(path).await?;
    }
    let start = Instant::now();
    while used(client).await? > used_at_first && start.elapsed() < Duration::from_secs(30) {
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    // The datanodes hear of it with their next heartbeat.
    tokio::time::sleep(Duration::from_millis(1500)).await;
    Ok(())
}
