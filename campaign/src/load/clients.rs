//! The clients. Each is a thread on some host, with a runtime of its own. Ending that runtime is
//! to the cluster what `kill -9` is: the sockets close, and nothing more is said.

use std::sync::Arc;
use std::thread::JoinHandle;

use dfs_client::{Client, Config, Settings, settings};
use fastrand::Rng;
use futures_util::future::try_join_all;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::{Load, Tally, User};
use crate::stage::{CLIENT_HOSTS, DATANODES, Host};
use crate::{Broken, Verdict};

/// The host of each client. Those beside a datanode read its replicas straight from their files.
pub const CLIENTS: [usize; 4] =
    [DATANODES.start, DATANODES.start + 1, CLIENT_HOSTS.start, CLIENT_HOSTS.start + 1];

#[derive(Clone, Copy, PartialEq)]
pub enum Pace {
    /// No step begins.
    Held,
    Steady,
    /// No rests, so that a fault finds much under way.
    Rushed,
}

pub struct Clients {
    pub tally: Arc<Tally>,
    pub loads: Vec<Arc<dyn Load>>,
    pace: watch::Sender<Pace>,
    config: Config,
    hosts: Vec<Host>,
    random: Rng,
    running: [Option<Running>; CLIENTS.len()],
}

struct Running {
    death: CancellationToken,
    thread: JoinHandle<Verdict>,
}

impl Clients {
    pub fn new(loads: Vec<Arc<dyn Load>>, config: Config, hosts: Vec<Host>, random: Rng) -> Self {
        let (tally, running) = Default::default();
        Self { tally, loads, pace: watch::Sender::new(Pace::Held), config, hosts, random, running }
    }

    pub fn set_pace(&self, pace: Pace) {
        self.pace.send_replace(pace);
    }

    /// Starts those that do not run.
    pub fn start(&mut self) {
        for (slot, host) in self.running.iter_mut().zip(CLIENTS).filter(|(it, _)| it.is_none()) {
            let life = Life {
                host: self.hosts[host].clone(),
                config: self.config.clone(),
                loads: self.loads.clone(),
                tally: self.tally.clone(),
                pace: self.pace.subscribe(),
                random: self.random.fork(),
            };
            let death = CancellationToken::new();
            let until = death.clone();
            *slot = Some(Running { death, thread: std::thread::spawn(move || life.live(&until)) });
        }
    }

    /// Fails if the client had found something wrong.
    pub fn kill(&mut self, client: usize) -> Verdict {
        let Some(Running { death, thread }) = self.running[client].take() else { return Ok(()) };
        death.cancel();
        thread.join().unwrap_or_else(|_| Err(Broken::Call.because("a client panicked")))
    }

    pub fn kill_on(&mut self, hosts: std::ops::Range<usize>) -> Verdict {
        (0..CLIENTS.len())
            .filter(|it| hosts.contains(&CLIENTS[*it]))
            .try_for_each(|it| self.kill(it))
    }

    /// Fails if a client has found something wrong, which is the only way that one ends by itself.
    pub fn watch(&mut self) -> Verdict {
        let has_ended =
            |it: &Option<Running>| it.as_ref().is_some_and(|it| it.thread.is_finished());
        self.running.iter().position(has_ended).map_or(Ok(()), |client| self.kill(client))
    }
}

impl Drop for Clients {
    fn drop(&mut self) {
        (0..CLIENTS.len()).for_each(|client| drop(self.kill(client)));
    }
}

/// One client, from its start to its death.
struct Life {
    host: Host,
    config: Config,
    loads: Vec<Arc<dyn Load>>,
    tally: Arc<Tally>,
    pace: watch::Receiver<Pace>,
    random: Rng,
}

impl Life {
    fn live(mut self, death: &CancellationToken) -> Verdict {
        self.host.enter()?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        runtime.block_on(death.run_until_cancelled(self.work())).unwrap_or(Ok(()))
    }

    async fn work(&mut self) -> Verdict {
        let (dfs, onlooker) = (Client::new(&self.config)?, Client::new(&self.config)?);
        let mut no_cache = Settings::clone(dfs.settings());
        no_cache.set(settings::CACHED_WRITE_BYTES.key, "0")?;
        let user = User {
            uncached: dfs.with_settings(&no_cache),
            dfs,
            onlooker,
            tally: self.tally.clone(),
        };
        let loads =
            self.loads.iter().flat_map(|load| std::iter::repeat_n(load, load.intensity().0));
        let tasks = loads.map(|it| take_steps(&**it, &user, self.pace.clone(), self.random.fork()));
        try_join_all(tasks).await.map(drop)
    }
}

async fn take_steps(
    load: &dyn Load,
    user: &User,
    mut pace: watch::Receiver<Pace>,
    mut random: Rng,
) -> Verdict {
    loop {
        let rest = load.intensity().1.mul_f64(2.0 * random.f64());
        tokio::time::timeout(rest, pace.wait_for(|pace| *pace == Pace::Rushed)).await.ok();
        pace.wait_for(|pace| *pace != Pace::Held).await.ok();
        load.step(user, &mut random).await?;
        // A step may fail without ever waiting.
        tokio::task::yield_now().await;
    }
}
