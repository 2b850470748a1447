//! What every run needs: load, a process's memory, and a way to print.

use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use dfs_client::{Client, Error, Result};
use tokio::task::JoinSet;

pub fn print(name: impl Display, value: impl Display) {
    println!("{:<60} {value}", name.to_string());
}

/// A figure such as `VmRSS` or `VmHWM` of a process, in bytes.
pub fn memory(pid: u32, field: &str) -> Result<u64> {
    let path = format!("/proc/{pid}/status");
    let status = std::fs::read_to_string(&path)?;
    let line = status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
    let kibibytes = line.and_then(|it| it.trim().trim_end_matches(" kB").parse::<u64>().ok());
    Ok(kibibytes.ok_or_else(|| Error::invalid(path, format!("it has no {field}")))? << 10)
}

/// How many callers make how many calls, unless the time runs out first.
#[derive(Clone, Copy)]
pub struct Load {
    pub callers: usize,
    pub calls: u64,
    pub time: Duration,
}

pub struct Outcome {
    pub calls: u64,
    pub per_second: f64,
    pub longest_call: Duration,
}

impl Load {
    /// Calls `operation` with 0, 1, 2 and so on.
    pub async fn run<F: Future<Output = Result<()>> + Send>(
        self,
        dfs: &Client,
        operation: impl Fn(Client, u64) -> F + Clone + Send + 'static,
    ) -> Result<Outcome> {
        let (start, next, mut callers) =
            (Instant::now(), Arc::new(AtomicU64::new(0)), JoinSet::new());
        for _ in 0..self.callers {
            let (dfs, next, operation) = (dfs.clone(), next.clone(), operation.clone());
            callers.spawn(async move {
                let (mut began, mut longest) = (Instant::now(), Duration::ZERO);
                while began - start < self.time {
                    let index = next.fetch_add(1, Relaxed);
                    if index >= self.calls {
                        break;
                    }
                    operation(dfs.clone(), index).await?;
                    let now = Instant::now();
                    longest = longest.max(now - std::mem::replace(&mut began, now));
                }
                Ok(longest)
            });
        }
        let longest = callers.join_all().await.into_iter().collect::<Result<Vec<_>>>()?;
        let calls = next.load(Relaxed).min(self.calls);
        Ok(Outcome {
            calls,
            per_second: calls as f64 / start.elapsed().as_secs_f64(),
            longest_call: longest.into_iter().max().unwrap_or_default(),
        })
    }
}
