//! Calls that only the namenode answers.

use std::sync::Arc;
use std::time::Duration;

use clap::value_parser;
use dfs_client::{Client, Result};
use futures_util::TryStreamExt;

use super::contents::expect;
use super::rounds::{Bench, Callers, Load};

/// mkdir, create, stat, list, rename and delete
#[derive(clap::Args)]
#[command(after_help = "Example:\n  dfs bench metadata --callers 256 --depth 64 --width 50000")]
pub struct Metadata {
    #[command(flatten)]
    callers: Callers,
    /// How many more directories lie above the files
    #[arg(long, default_value_t = 0, value_parser = value_parser!(u16).range(..=900))]
    depth: u16,
    /// How many entries the listed directory has
    #[arg(long, default_value_t = 1000, value_parser = value_parser!(u64).range(1..))]
    width: u64,
}

impl Metadata {
    pub async fn measure(&self, bench: &mut Bench) -> Result<()> {
        let listed = self.new_dir(bench).await?;
        let setup = Load { callers: 32, calls: self.width, time: Duration::MAX };
        create(bench, setup, &listed).await?;
        while bench.next_round() {
            for load in self.callers.loads(bench.figures.is_warm) {
                self.round(bench, load, &listed).await?;
            }
        }
        Ok(())
    }

    async fn round(&self, bench: &mut Bench, load: Load, listed: &str) -> Result<()> {
        let (dir, width) = (self.new_dir(bench).await?, self.width);
        let mkdir =
            |dfs: Client, dir, i| async move { dfs.mkdir(format!("{dir}/d{i}")).parents().await };
        let dirs = bench.rate("mkdir", load, &dir, mkdir).await?;
        // For longer, since the calls that use up these files are faster.
        let longer = Load { time: load.time.saturating_mul(3) / 2, ..load };
        let files = create(bench, longer, &dir).await?;
        let first = bench.random.u64(..files);
        let stat = move |dfs: Client, dir, i| async move {
            dfs.stat(format!("{dir}/f{}", (first + i) % files)).await.map(drop)
        };
        bench.rate("stat", load, &dir, stat).await?;
        let list = move |dfs: Client, dir: Arc<str>, _| async move {
            expect_entries(&dfs, &dir, width).await
        };
        bench.rate(&format!("list{width}"), load, listed, list).await?;
        let rename = |dfs: Client, dir, i| async move {
            dfs.rename(format!("{dir}/f{i}"), format!("{dir}/g{i}")).await
        };
        let moved = bench.rate("rename", Load { calls: files, ..load }, &dir, rename).await?;
        let delete =
            |dfs: Client, dir, i| async move { dfs.remove_all(format!("{dir}/g{i}")).await };
        let deleted = bench.rate("delete", Load { calls: moved, ..load }, &dir, delete).await?;
        expect_entries(&bench.client, &dir, dirs + files - deleted).await
    }

    async fn new_dir(&self, bench: &mut Bench) -> Result<String> {
        let dir = bench.new_path() + &"/deep".repeat(self.depth.into());
        bench.client.mkdir(&dir).parents().await.map(|()| dir)
    }
}

async fn create(bench: &mut Bench, load: Load, dir: &str) -> Result<u64> {
    let create = |dfs: Client, dir, i| async move { dfs.write(format!("{dir}/f{i}"), "").await };
    bench.rate("create", load, dir, create).await
}

async fn expect_entries(dfs: &Client, dir: &str, wanted: u64) -> Result<()> {
    expect(dfs.list(dir).try_collect::<Vec<_>>().await?.len() as u64, wanted, dir)
}
