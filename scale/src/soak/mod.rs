//! A long, steady, mixed load on data that does not grow. No node should grow either.

mod chores;
mod growth;

use std::path::Path;
use std::time::{Duration, Instant};

use dfs_client::{Error, ErrorKind, Result};
use dfs_cluster::{Options, Throwaway};
use futures_util::future::join_all;
use tokio::time::MissedTickBehavior;

use self::chores::{CHORES, Chore, Users};
use self::growth::Watch;
use crate::measure::print;

const SAMPLES: u32 = 360;
const PROGRESS_LINES: u32 = 12;
/// What is bounded but fills slowly gets bounds that the warm-up reaches, and what is periodic comes
/// round many times.
const SETTINGS: [(&str, &str); 9] = [
    ("dfs.namenode.checkpoint.size", "1m"),
    ("dfs.namenode.cache.size", "2m"),
    ("dfs.namenode.audit.log.size", "256k"),
    ("dfs.namenode.backup.period", "1m"),
    ("dfs.datanode.backups.kept", "2"),
    ("dfs.job.history.limit", "5"),
    ("dfs.blockreport.interval", "1m"),
    ("dfs.datanode.scan.period.hours", "5m"),
    ("dfs.blocksize", "4m"),
];

/// Keep a cluster under a light mixed load, and fail if a node's memory, descriptors, threads or
/// disk grow
#[derive(clap::Args)]
pub struct Soak {
    /// How long to run. The first quarter is a warm-up, which needs ten minutes to fill everything
    #[arg(long, default_value = "1h", value_parser = humantime::parse_duration)]
    time: Duration,
    /// How many namenodes to run
    #[arg(long, default_value_t = 1)]
    namenodes: u32,
    /// How many times the usual load to make
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=100))]
    pace: u32,
}

impl Soak {
    pub async fn measure(self, binary: &Path) -> Result<()> {
        let options = Options::default().namenodes(self.namenodes);
        let options = SETTINGS.iter().fold(options, |all, (key, value)| all.set(key, value));
        let cluster = Throwaway::start(binary, &options)?;
        SETTINGS.iter().for_each(|(key, value)| print(key, value));
        let users = Users::prepare(&cluster, binary).await?;
        let (mut watch, began) = (Watch::new(&cluster)?, Instant::now());

        let load = join_all(CHORES.iter().map(|chore| self.repeat(&users, chore, began)));
        let sampling = async {
            for sample in 1..=SAMPLES {
                tokio::time::sleep_until((began + self.time * sample / SAMPLES).into()).await;
                watch.sample()?;
                if sample % (SAMPLES / PROGRESS_LINES) == 0 {
                    print(format_args!("resident MiB at {:.0?}", began.elapsed()), watch.memory());
                }
            }
            Ok::<_, Error>(())
        };
        let (tallies, ()) = tokio::try_join!(async { Ok(load.await) }, sampling)?;

        for ((chore, _), (done, failed)) in CHORES.iter().zip(&tallies) {
            print(format_args!("{chore:?}"), format_args!("{done} times; {failed} failed"));
        }
        let cores = watch.cpu_time()?.div_duration_f64(began.elapsed());
        print("CPU of the nodes and their tasks", format_args!("{cores:.2} cores"));
        let grown = watch.judge();
        cluster.close()?;
        let fault = |cause| Err(Error::new(ErrorKind::Other, "the soak", cause));
        match tallies.iter().map(|(_, failed)| failed).sum::<u64>() {
            _ if !grown.is_empty() => fault(format!("these grew: {}", grown.join(", "))),
            0 => Ok(()),
            failed => fault(format!("{failed} operations failed")),
        }
    }

    /// Returns how many times it was done, and how many of those failed.
    async fn repeat(
        &self,
        users: &Users,
        &(chore, period): &(Chore, Duration),
        began: Instant,
    ) -> (u64, u64) {
        let mut clock = tokio::time::interval(period / self.pace);
        clock.set_missed_tick_behavior(MissedTickBehavior::Skip);
        let (mut done, mut failed) = (0, 0);
        while clock.tick().await.into_std() < began + self.time {
            if let Err(error) = users.perform(chore, done).await {
                eprintln!("{chore:?} failed at {:.0?}: {error}", began.elapsed());
                failed += 1;
            }
            done += 1;
        }
        (done, failed)
    }
}
