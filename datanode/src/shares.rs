//! Keeps one user from taking all of a datanode's streams, threads or memory.
//!
//! A stream past a user's share is refused, since a writer's may stay open for days, and chains that
//! waited for each other's places would deadlock. A user's first few streams are never held back.

use std::sync::Arc;

use dfs_protocol::{Error, Result, Settings, settings};
use dfs_transport::shares::{Pace, PerUser, Pool, Portion};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// A stream is one of a crowd if its user has this many others.
const FEW_STREAMS: usize = 64;
/// How many reads, writes and syncs a user's crowd has running.
const DISK_JOBS: usize = 32;

tokio::task_local! {
    /// Present in the task of a stream that is one of a crowd.
    static CROWD: Arc<Crowd>;
}

pub struct Shares {
    streams: Arc<Pool>,
    crowds: PerUser<Crowd>,
}

struct Crowd {
    pace: Pace,
    disk_jobs: Arc<Semaphore>,
}

/// One stream's.
pub struct Place {
    _portion: Portion,
    crowd: Option<Arc<Crowd>>,
}

impl Shares {
    pub fn new(settings: &Settings) -> Self {
        let crowd = || Crowd { pace: Pace::default(), disk_jobs: Semaphore::new(DISK_JOBS).into() };
        Self {
            streams: Pool::new(settings.get(&settings::DATANODE_STREAMS)),
            crowds: PerUser::new(crowd),
        }
    }

    pub fn admit(&self, user: &str) -> Result<Place> {
        let portion = self.streams.take(&user.into(), 1).ok_or_else(|| {
            let key = settings::DATANODE_STREAMS.key;
            Error::unavailable("", format!("this user has its share of {key}; try again"))
        })?;
        let crowd = (portion.beside >= FEW_STREAMS).then(|| self.crowds.of(user));
        Ok(Place { _portion: portion, crowd })
    }
}

impl Place {
    /// Runs the whole of the stream's work.
    pub async fn serve(self, work: impl Future<Output = ()>) {
        match &self.crowd {
            Some(crowd) => Box::pin(CROWD.scope(crowd.clone(), crowd.pace.run(work))).await,
            None => work.await,
        }
    }
}

/// Whether the current task serves one of a crowd.
pub fn is_crowded() -> bool {
    CROWD.try_with(|_| ()).is_ok()
}

/// The current task's turn at the threads that wait for disks, if it needs one.
pub async fn disk_turn() -> Option<OwnedSemaphorePermit> {
    CROWD.try_with(|crowd| crowd.disk_jobs.clone()).ok()?.acquire_owned().await.ok()
}
