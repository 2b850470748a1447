//! The workloads. They use the calls that an ordinary program would, copies included.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use bytes::Bytes;
use dfs_client::{Client, Error, FileReader, Result};
use futures_util::TryStreamExt;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::task::JoinSet;

use super::figures::Figures;

const MIB: usize = 1 << 20;
const LARGE_MIB: usize = 1024;
const SMALL_BYTES: usize = 4096;
const LISTED: usize = 1000;
const CALLERS: [usize; 2] = [32, 1];
const SECOND: Duration = Duration::from_secs(1);

pub struct Bench {
    client: Client,
    dir: String,
    runs: u32,
    noise: Bytes,
    pub figures: Figures,
}

/// How many callers make how many calls, unless the time runs out first.
#[derive(Clone, Copy)]
struct Load {
    callers: usize,
    calls: usize,
    time: Duration,
}

impl Bench {
    pub fn new(client: Client, dir: String, runs: u32) -> Self {
        let mut noise = vec![0; 64 * MIB];
        fastrand::fill(&mut noise);
        Self { client, dir, runs, noise: noise.into(), figures: Figures::default() }
    }

    pub async fn write(&mut self) -> Result<()> {
        for replication in [3, 1] {
            for round in 0..=self.runs {
                self.figures.is_warm = round > 0;
                let (used_before, start) = (self.used().await?, Instant::now());
                let path = self.write_large(replication).await?;
                self.add_throughput(&format!("write_1GiB_r{replication}"), start);
                self.client.remove_file(path).await?;
                self.await_reclaim(used_before).await?;
            }
        }
        Ok(())
    }

    pub async fn read(&mut self) -> Result<()> {
        let path = self.write_large(1).await?;
        for round in 0..=self.runs {
            self.figures.is_warm = round > 0;
            let (start, mut buffer, mut length) = (Instant::now(), vec![0; MIB], 0);
            let mut reader = self.client.open(&path).await?;
            while let count @ 1.. = reader.read(&mut buffer).await? {
                length += count;
            }
            expect(length, LARGE_MIB * MIB, &path)?;
            self.add_throughput("read_1GiB", start);
        }
        let reader = self.client.open(&path).await?;
        for round in 0..=self.runs {
            self.figures.is_warm = round > 0;
            self.read_at_random(&reader, "pread_4KiB", SMALL_BYTES).await?;
            self.read_at_random(&reader, "pread_1MiB", MIB).await?;
        }
        Ok(())
    }

    pub async fn metadata(&mut self) -> Result<()> {
        let listed = format!("{}/listed", self.dir);
        let setup = Load { callers: CALLERS[0], calls: LISTED, time: Duration::MAX };
        self.rate("setup", setup, &listed, |dfs, dir, i| async move {
            dfs.create(format!("{dir}/f{i}")).parents().write("").await
        })
        .await?;
        for round in 0..=self.runs {
            self.figures.is_warm = round > 0;
            for callers in CALLERS {
                let dir = format!("{}/{round}-{callers}", self.dir);
                let load = Load { callers, calls: usize::MAX, time: SECOND };
                self.rate("mkdir", load, &dir, |dfs, dir, i| async move {
                    dfs.mkdir(format!("{dir}/d{i}")).parents().await
                })
                .await?;
                let longer = Load { time: SECOND * 3 / 2, ..load };
                let files = self
                    .rate("create", longer, &dir, |dfs, dir, i| async move {
                        dfs.write(format!("{dir}/f{i}"), "").await
                    })
                    .await?;
                self.rate("stat", load, &dir, move |dfs, dir, i| async move {
                    dfs.stat(format!("{dir}/f{}", i % files)).await.map(drop)
                })
                .await?;
                self.rate("list1000", load, &listed, |dfs, dir, _| async move {
                    expect(dfs.list(&dir).try_collect::<Vec<_>>().await?.len(), LISTED, &dir)
                })
                .await?;
                let moved = self
                    .rate("rename", Load { calls: files, ..load }, &dir, |dfs, dir, i| async move {
                        dfs.rename(format!("{dir}/f{i}"), format!("{dir}/g{i}")).await
                    })
                    .await?;
                self.rate(
                    "delete",
                    Load { calls: moved, ..load },
                    &dir,
                    |dfs, dir, i| async move { dfs.remove_all(format!("{dir}/g{i}")).await },
                )
                .await?;
            }
        }
        Ok(())
    }

    pub async fn small(&mut self) -> Result<()> {
        for round in 0..=self.runs {
            self.figures.is_warm = round > 0;
            for callers in CALLERS {
                let dir = format!("{}/{round}-{callers}", self.dir);
                let load = Load { callers, calls: usize::MAX, time: 2 * SECOND };
                let contents = self.noise.slice(..SMALL_BYTES);
                let write = move |dfs: Client, dir, i| {
                    let contents = contents.clone();
                    async move {
                        dfs.create(format!("{dir}/f{i}"))
                            .parents()
                            .replication(3)
                            .write(contents)
                            .await
                    }
                };
                let files = self.rate("write_4KiB_r3", load, &dir, write).await?;
                self.rate("read_4KiB", load, &dir, move |dfs, dir, i| async move {
                    expect(
                        dfs.read(format!("{dir}/f{}", i % files)).await?.len(),
                        SMALL_BYTES,
                        &dir,
                    )
                })
                .await?;
            }
        }
        Ok(())
    }

    async fn write_large(&self, replication: u32) -> Result<String> {
        let path = format!("{}/large", self.dir);
        let mut writer = self.client.create(&path).replication(replication).await?;
        for piece in self.noise.chunks(MIB).cycle().take(LARGE_MIB) {
            writer.write_all(piece).await?;
        }
        writer.close().await.map(|()| path)
    }

    fn add_throughput(&mut self, name: &str, start: Instant) {
        self.figures.add(name, "MiB/s", LARGE_MIB as f64 / start.elapsed().as_secs_f64());
    }

    async fn used(&self) -> Result<u64> {
        Ok(self.client.datanodes().await?.iter().map(|node| node.used).sum())
    }

    /// Waits a while for deleted blocks to go, so that one sample does not pay for another.
    async fn await_reclaim(&self, used_before: u64) -> Result<()> {
        let start = Instant::now();
        while self.used().await? > used_before && start.elapsed() < 30 * SECOND {
            tokio::time::sleep(SECOND / 10).await;
        }
        // The datanodes hear of it with their next heartbeat.
        tokio::time::sleep(2 * SECOND).await;
        Ok(())
    }

    async fn read_at_random(&mut self, reader: &FileReader, name: &str, size: usize) -> Result<()> {
        let (start, mut times) = (Instant::now(), Vec::new());
        while start.elapsed() < 2 * SECOND {
            let (offset, began) =
                ((fastrand::usize(..LARGE_MIB * MIB / size) * size) as u64, Instant::now());
            expect(reader.read_range(offset..offset + size as u64).await?.len(), size, name)?;
            times.push(began.elapsed());
        }
        self.figures.add(name, "ops/s", times.len() as f64 / start.elapsed().as_secs_f64());
        times.sort();
        for percent in [50, 99] {
            let time = times[times.len() * percent / 100];
            self.figures.add(&format!("{name}_p{percent}"), "us", time.as_secs_f64() * 1e6);
        }
        Ok(())
    }

    /// Calls `operation` with 0, 1, 2 and so on, and returns how many calls were made.
    async fn rate<F>(
        &mut self,
        name: &str,
        load: Load,
        dir: &str,
        operation: impl Fn(Client, Arc<str>, usize) -> F + Clone + Send + 'static,
    ) -> Result<usize>
    where
        F: Future<Output = Result<()>> + Send,
    {
        let (start, next, dir) =
            (Instant::now(), Arc::new(AtomicUsize::new(0)), Arc::<str>::from(dir));
        let mut callers = JoinSet::new();
        for _ in 0..load.callers {
            let (client, dir, next, operation) =
                (self.client.clone(), dir.clone(), next.clone(), operation.clone());
            callers.spawn(async move {
                while start.elapsed() < load.time {
                    let index = next.fetch_add(1, Relaxed);
                    if index >= load.calls {
                        break;
                    }
                    operation(client.clone(), dir.clone(), index).await?;
                }
                Ok(())
            });
        }
        callers.join_all().await.into_iter().collect::<Result<()>>()?;
        let calls = next.load(Relaxed).min(load.calls);
        self.figures.add(
            &format!("{name}_t{}", load.callers),
            "ops/s",
            calls as f64 / start.elapsed().as_secs_f64(),
        );
        Ok(calls.max(1))
    }
}

fn expect(found: usize, wanted: usize, subject: &str) -> Result<()> {
    if found == wanted {
        Ok(())
    } else {
        Err(Error::corrupt(subject, format!("got {found}, not {wanted}")))
    }
}
