//! A polite user, who makes one small call at a time while something else goes on, and times each.

use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use dfs_client::{Client, Config, Error, ErrorKind, Result, settings};
use dfs_cluster::Cluster;
use futures_util::future::try_join_all;
use tokio::sync::oneshot;

use crate::measure::print;
use crate::web::Web;

const USER: &str = "polite";
const HOME: &str = "/user/polite";
const FILE: &str = "/user/polite/file";
const CONTENTS: &[u8] = &[7; 4096];
const PAUSE: Duration = Duration::from_millis(1);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Call {
    Stat,
    Mkdir,
    /// 4 KiB, over QUIC.
    Read,
    /// 4 KiB.
    Write,
    WebStat,
}

/// It has a thread and connections of its own, so that it waits for nothing else in this process.
pub struct Probe {
    stop: oneshot::Sender<()>,
    thread: JoinHandle<Result<Vec<Times>>>,
}

struct Times {
    call: Call,
    took: Vec<Duration>,
    failed: u64,
}

struct User {
    dfs: Client,
    web: Web,
}

impl Probe {
    /// Returns once each call has been made once.
    pub async fn start(cluster: &Cluster, calls: &'static [Call]) -> Result<Self> {
        let mut config = cluster.config()?;
        config.token = Client::new(&config)?.create_token(USER, None).await?.token;
        config.settings.set(settings::SHORT_CIRCUIT.key, "false")?;
        let web = Web::new(cluster, &config.token)?;
        let ((is_warm, warm), (stop, stopped)) = (oneshot::channel(), oneshot::channel());
        let thread = std::thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
            runtime.block_on(keep_calling(config, web, calls, is_warm, stopped))
        });
        // If it has failed, `finish` says why.
        warm.await.ok();
        Ok(Self { stop, thread })
    }

    /// Waits for the calls that are under way, and prints how long each kind took.
    pub async fn finish(self, when: &str) -> Result<()> {
        drop(self.stop);
        let joined = tokio::task::spawn_blocking(|| self.thread.join().ok()).await.ok().flatten();
        let all = joined.ok_or_else(|| Error::new(ErrorKind::Other, "the probe", "it panicked"))?;
        for Times { call, mut took, failed } in all? {
            took.sort_unstable();
            let [median, p99, most] = [50, 99, 100].map(|percent| {
                took.get((took.len() * percent).div_ceil(100).saturating_sub(1)).map_or(0.0, millis)
            });
            let calls = format!("{} calls, {failed} failed", took.len());
            let figures = format!("median {median:.2}, p99 {p99:.2}, most {most:.1} ms; {calls}");
            print(format_args!("  {call:?} {when}"), figures);
        }
        Ok(())
    }
}

fn millis(time: &Duration) -> f64 {
    time.as_secs_f64() * 1000.0
}

async fn keep_calling(
    config: Config,
    web: Web,
    calls: &[Call],
    is_warm: oneshot::Sender<()>,
    stopped: oneshot::Receiver<()>,
) -> Result<Vec<Times>> {
    let user = User { dfs: Client::new(&config)?, web };
    if calls.contains(&Call::Read) {
        user.make(Call::Write).await?;
    }
    try_join_all(calls.iter().map(|call| user.make(*call))).await?;
    is_warm.send(()).ok();
    let stopped = std::cell::RefCell::new(stopped);
    let repeat = async |&call| {
        let mut times = Times { call, took: Vec::new(), failed: 0 };
        while stopped.borrow_mut().try_recv() == Err(oneshot::error::TryRecvError::Empty) {
            let began = Instant::now();
            times.failed += u64::from(user.make(call).await.is_err());
            times.took.push(began.elapsed());
            tokio::time::sleep(PAUSE).await;
        }
        Ok::<_, Error>(times)
    };
    let times = try_join_all(calls.iter().map(repeat)).await;
    user.dfs.close().await;
    times
}

impl User {
    async fn make(&self, call: Call) -> Result<()> {
        match call {
            Call::Stat => self.dfs.stat(HOME).await.map(drop),
            Call::Mkdir => self.dfs.mkdir(format!("{HOME}/{:x}", fastrand::u64(..))).await,
            Call::Read => self.dfs.read(FILE).await.map(drop),
            Call::Write => self.dfs.write(FILE, CONTENTS).await,
            Call::WebStat => self.web.get(&format!("{HOME}?op=GETFILESTATUS")).await.map(drop),
        }
    }
}
