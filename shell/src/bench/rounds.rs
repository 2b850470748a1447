//! How samples are taken: rounds to warm up, rounds that count, and callers side by side.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use clap::value_parser;
use dfs_client::{Client, Error, Result};
use dfs_protocol::Context;
use tokio::task::JoinSet;

use super::contents::Contents;
use super::figures::Figures;

#[derive(clap::Args)]
pub struct Sampling {
    /// Samples of each figure
    #[arg(long, global = true, default_value_t = 3, value_parser = value_parser!(u32).range(1..))]
    runs: u32,
    /// Repeat rounds that do not count until this much time has passed
    #[arg(long, global = true, default_value = "1s", value_parser = humantime::parse_duration)]
    warm_up: Duration,
    /// A shell command to run before each sample, such as one that empties the page cache
    #[arg(long, global = true, value_name = "COMMAND")]
    prepare: Option<String>,
    /// Chooses the bytes, offsets and files [default: a new one]
    #[arg(long, global = true)]
    seed: Option<u64>,
    /// Say on standard error when each sample begins, and what it came to
    #[arg(long, global = true)]
    progress: bool,
}

#[derive(clap::Args)]
pub struct Callers {
    /// How many calls are under way at once; only the first number is used to warm up
    #[arg(long, default_value = "32,1", value_delimiter = ',')]
    #[arg(value_parser = value_parser!(u32).range(1..=65_536))]
    callers: Vec<u32>,
    /// How long one sample lasts
    #[arg(long, default_value = "1s", value_parser = humantime::parse_duration)]
    time: Duration,
}

/// How many callers make how many calls, unless the time runs out first.
#[derive(Clone, Copy)]
pub struct Load {
    pub callers: u32,
    pub calls: u64,
    pub time: Duration,
}

impl Callers {
    pub fn loads(&self, is_warm: bool) -> Vec<Load> {
        let callers = self.callers.iter().take(if is_warm { usize::MAX } else { 1 });
        callers.map(|&callers| Load { callers, calls: u64::MAX, time: self.time }).collect()
    }
}

pub struct Bench {
    pub client: Client,
    pub contents: Contents,
    pub random: fastrand::Rng,
    pub figures: Figures,
    dir: String,
    paths_given: u64,
    sampling: Sampling,
    /// When the first round began, and how many have counted since.
    rounds: Option<(Instant, u32)>,
}

impl Bench {
    pub fn new(client: Client, dir: String, sampling: Sampling) -> Self {
        let mut random = sampling.seed.map_or_else(fastrand::Rng::new, fastrand::Rng::with_seed);
        let (contents, figures) = (Contents::new(&mut random), Figures::new(sampling.progress));
        Self { client, contents, random, figures, dir, paths_given: 0, sampling, rounds: None }
    }

    pub fn new_path(&mut self) -> String {
        self.paths_given += 1;
        format!("{}/{}", self.dir, self.paths_given)
    }

    /// Whether there is another round. After the last, the next call begins a new warm-up.
    pub fn next_round(&mut self) -> bool {
        let (began, counted) = self.rounds.take().unwrap_or((Instant::now(), 0));
        let has_more = counted < self.sampling.runs;
        self.figures.is_warm = has_more && began.elapsed() >= self.sampling.warm_up;
        self.rounds = has_more.then_some((began, counted + u32::from(self.figures.is_warm)));
        has_more
    }

    pub async fn begin_sample(&self) -> Result<Instant> {
        if let Some(command) = self.sampling.prepare.as_ref().filter(|_| self.figures.is_warm) {
            let status = tokio::process::Command::new("sh").args(["-c", command]).status().await;
            let status = status.about(command)?;
            if !status.success() {
                return Err(Error::invalid(command, format!("it ended with {status}")));
            }
        }
        Ok(self.figures.begin())
    }

    /// Calls `operation` with 0, 1, 2 and so on, and returns how many calls were made: at least one.
    pub async fn rate<F>(
        &mut self,
        name: &str,
        load: Load,
        dir: &str,
        operation: impl Fn(Client, Arc<str>, u64) -> F + Clone + Send + 'static,
    ) -> Result<u64>
    where
        F: Future<Output = Result<()>> + Send,
    {
        let (next, dir) = (Arc::new(AtomicU64::new(0)), Arc::<str>::from(dir));
        let (start, mut callers) = (self.begin_sample().await?, JoinSet::new());
        for _ in 0..load.callers {
            let (client, dir, next, operation) =
                (self.client.clone(), dir.clone(), next.clone(), operation.clone());
            callers.spawn(async move {
                loop {
                    let index = next.fetch_add(1, Relaxed);
                    if index < load.calls {
                        operation(client.clone(), dir.clone(), index).await?;
                    }
                    if index >= load.calls || start.elapsed() >= load.time {
                        return Ok(());
                    }
                }
            });
        }
        callers.join_all().await.into_iter().collect::<Result<()>>()?;
        let calls = next.load(Relaxed).min(load.calls);
        let rate = calls as f64 / start.elapsed().as_secs_f64();
        self.figures.add(&format!("{name}_t{}", load.callers), "ops/s", rate);
        Ok(calls)
    }
}
