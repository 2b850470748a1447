//! The node's data directories: taking one out of use when it fails and back when it works again,
//! adding up their space, and choosing one for a new replica.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use dfs_protocol::{Error, ErrorKind, Result, Settings, settings};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use parking_lot::{Mutex, RwLock};
use tokio::sync::Notify;
use tokio::task::spawn_blocking;

use super::stamp::{InUse, Owner};
use super::{Disk, not_responding, within_disk_limit};

const LONGEST_WATCH_PERIOD: Duration = Duration::from_secs(1);
/// A node starts without a directory that takes longer to open, and takes it into use later.
const OPENING_LIMIT: Duration = Duration::from_secs(30);

pub struct Directories {
    all: Vec<Directory>,
    owner: Owner,
    reserved: u64,
    watch_period: Duration,
    in_use: Mutex<InUse>,
    /// Holds a permit once replicas have gone out of use or come back.
    pub changed: Notify,
}

struct Directory {
    /// As the setting gives it.
    name: PathBuf,
    path: PathBuf,
    state: RwLock<State>,
    examining: Mutex<()>,
}

enum State {
    Working(Arc<Disk>),
    /// It may still give readers the only replica of a block.
    Failed(Error),
    /// Not to be touched, since that would block a thread.
    Hung(Error),
}

impl State {
    /// Runs `open` on a thread of its own, which lets go of a disk that opens too late.
    fn opened_within(
        limit: Duration,
        open: impl FnOnce() -> Result<Arc<Disk>> + Send + 'static,
    ) -> Self {
        let (sender, opened) = mpsc::channel();
        let thread = std::thread::Builder::new().name("open-disk".into());
        if let Err(error) = thread.spawn(move || drop(sender.send(open()))) {
            return Self::Failed(error.into());
        }
        match opened.recv_timeout(limit) {
            Ok(outcome) => outcome.map_or_else(Self::Failed, Self::Working),
            Err(_) => Self::Hung(not_responding()),
        }
    }
}

impl Directory {
    fn disk(&self) -> Option<Arc<Disk>> {
        match &*self.state.read() {
            State::Working(disk) => Some(disk.clone()),
            _ => None,
        }
    }

    fn fault(&self) -> Option<Error> {
        match &*self.state.read() {
            State::Working(_) => None,
            State::Failed(error) | State::Hung(error) => {
                Some(error.clone().about(self.path.display()))
            }
        }
    }
}

impl Directories {
    /// Refuses a list that is wrong, but not one with a disk that has failed or hangs.
    pub fn open(node_dir: &Path, owner: Owner, settings: &Settings) -> Result<Self> {
        let (in_use, reserved) = (InUse::load(node_dir), settings.get(&settings::RESERVED_SPACE));
        let open = |name: PathBuf| {
            let path = node_dir.join(&name);
            let (root, was_in_use) = (path.clone(), in_use.has(&name));
            let opening = move || Disk::open(&root, owner, was_in_use, reserved);
            let state = State::opened_within(OPENING_LIMIT, opening).into();
            Directory { name, path, state, examining: Mutex::default() }
        };
        let all: Vec<_> = settings.get(&settings::DATA_DIRECTORIES).into_iter().map(open).collect();
        let has_any = all.iter().any(|it| it.disk().is_some() || in_use.has(&it.name));
        for error in all.iter().filter_map(Directory::fault) {
            match error.kind() {
                ErrorKind::Busy => {
                    let cause = "it is in use: listed twice, or by another dfs process";
                    return Err(Error::invalid(error.subject(), cause));
                }
                ErrorKind::Unauthenticated | ErrorKind::Unsupported => return Err(error),
                _ if !has_any => return Err(error),
                _ => tracing::error!(%error, "starting without a data directory"),
            }
        }
        let watch_period = settings.get(&settings::HEARTBEAT_INTERVAL).min(LONGEST_WATCH_PERIOD);
        let (in_use, changed) = (in_use.into(), Notify::new());
        let this = Self { all, owner, reserved, watch_period, in_use, changed };
        this.record_use();
        Ok(this)
    }

    /// Examines each directory every so often, on its own so that a slow one holds up no other.
    pub async fn watch(self: Arc<Self>) {
        let watch = async |index: usize| {
            loop {
                tokio::time::sleep(self.watch_period).await;
                let this = self.clone();
                let mut examining = spawn_blocking(move || this.examine(&this.all[index]));
                if let Err(error) = within_disk_limit((&mut examining).map(Ok)).await {
                    self.set_state(&self.all[index], State::Hung(error));
                    examining.await.ok();
                }
            }
        };
        futures_util::future::join_all((0..self.all.len()).map(watch)).await;
    }

    /// Takes any that has just failed out of use, so that its return will be reported.
    pub(super) fn examine_working(&self) {
        self.all.iter().filter(|it| it.disk().is_some()).for_each(|it| self.examine(it));
    }

    fn examine(&self, directory: &Directory) {
        let _examining = directory.examining.lock();
        if let Some(disk) = directory.disk() {
            match disk.examine() {
                Ok(false) => {}
                Ok(true) => self.changed.notify_one(),
                Err(error) => self.set_state(directory, State::Failed(error)),
            }
            return;
        }
        let was_in_use = self.in_use.lock().has(&directory.name);
        match Disk::open(&directory.path, self.owner, was_in_use, self.reserved) {
            Ok(disk) => {
                self.set_state(directory, State::Working(disk));
                self.record_use();
            }
            // Work that began before the failure still holds the lock.
            Err(error) if error.kind() == ErrorKind::Busy => {}
            Err(error) => self.set_state(directory, State::Failed(error)),
        }
    }

    fn set_state(&self, directory: &Directory, state: State) {
        let before = std::mem::replace(&mut *directory.state.write(), state);
        match (before, directory.fault()) {
            (State::Working(disk), Some(error)) => {
                tracing::error!(%error, "a data directory is out of use");
                disk.failed.cancel();
            }
            (_, None) => {
                tracing::warn!(path = %directory.path.display(), "a data directory works again")
            }
            _ => return,
        }
        self.changed.notify_one();
    }

    fn record_use(&self) {
        let mut in_use = self.in_use.lock();
        let used = self.all.iter().filter(|it| it.disk().is_some() || in_use.has(&it.name));
        let names = used.map(|it| it.name.clone()).collect();
        in_use.set(names);
    }

    pub(super) fn working(&self) -> impl Iterator<Item = Arc<Disk>> {
        self.all.iter().filter_map(Directory::disk)
    }

    /// Ends when one of those that work now goes out of use.
    pub fn next_failure(&self) -> impl Future<Output = ()> + use<> {
        let failures = self.working().map(|disk| disk.failed.clone().cancelled_owned());
        let mut failures: FuturesUnordered<_> = failures.collect();
        async move { failures.next().await.unwrap_or_default() }
    }

    /// The roots of those that are out of use, but may be read.
    pub(super) fn failed_roots(&self) -> impl Iterator<Item = &Path> {
        let failed = self.all.iter().filter(|it| matches!(*it.state.read(), State::Failed(_)));
        failed.map(|it| it.path.as_path())
    }

    /// Each one's path, and its fault if it is out of use.
    pub fn states(&self) -> impl Iterator<Item = (&Path, Option<Error>)> {
        self.all.iter().map(|it| (it.path.as_path(), it.fault()))
    }

    /// `PATH: cause` for each that is out of use.
    pub fn faults(&self) -> Vec<String> {
        self.all.iter().filter_map(Directory::fault).map(|error| error.to_string()).collect()
    }

    /// The capacity and the room for blocks, with each file system counted once. It does not block.
    pub fn space(&self) -> (u64, u64) {
        let mut systems = BTreeMap::new();
        for disk in self.working() {
            let (_, available) = systems.entry(disk.device()).or_insert((disk.capacity(), 0));
            *available = disk.available().max(*available);
        }
        let add = |sum: (u64, u64), it: (u64, u64)| {
            (sum.0.saturating_add(it.0), sum.1.saturating_add(it.1))
        };
        systems.into_values().fold((0, 0), add)
    }

    /// A disk for a new replica of up to `bytes`. It does not block.
    pub(super) fn choose(&self, bytes: u64) -> Result<Arc<Disk>> {
        let mut disks: Vec<_> = self.working().collect();
        if disks.is_empty() {
            return Err(Error::new(ErrorKind::Other, "", "every data directory has failed"));
        }
        // Each writer and each copy holds its disk, as do the directory and `disks`.
        let describe = |disk| Candidate {
            load: Arc::strong_count(disk).saturating_sub(2),
            available: Disk::available(disk),
        };
        let candidates: Vec<_> = disks.iter().map(describe).collect();
        let full = || Error::new(ErrorKind::StorageFull, "", "No space left on device");
        Ok(disks.swap_remove(pick(&candidates, bytes, fastrand::f64()).ok_or_else(full)?))
    }
}

#[derive(Clone, Copy)]
struct Candidate {
    available: u64,
    load: usize,
}

/// Draws among those with room for `bytes`, or else with the most room. Chances go by free space,
/// so that disks fill together, and fall steeply with load. `dice` is in `0.0..1.0`.
fn pick(candidates: &[Candidate], bytes: u64, dice: f64) -> Option<usize> {
    let needed = candidates.iter().map(|it| it.available).max()?.min(bytes).max(1);
    let weights = candidates.iter().enumerate().filter(|(_, it)| it.available >= needed);
    let weights = weights.map(|(at, it)| (at, it.available as f64 / (1. + it.load as f64).powi(2)));
    let mut left = dice * weights.clone().map(|(_, weight)| weight).sum::<f64>();
    let mut chosen = None;
    for (index, weight) in weights {
        (chosen, left) = (Some(index), left - weight);
        if left < 0. {
            break;
        }
    }
    chosen
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of 100 replicas of 10 bytes each disk gets.
    fn shares<const N: usize>(disks: [(u64, usize); N]) -> [usize; N] {
        let candidates = disks.map(|(available, load)| Candidate { available, load });
        let mut shares = [0; N];
        for dice in (0..100).map(|step| (f64::from(step) + 0.5) / 100.) {
            pick(&candidates, 10, dice).into_iter().for_each(|index| shares[index] += 1);
        }
        shares
    }

    #[test]
    fn a_disk_that_hangs_as_it_is_opened_is_not_waited_for() {
        let (_release, released) = mpsc::channel::<()>();
        let hang = move || {
            released.recv().ok();
            Err(Error::invalid("", "too late"))
        };
        assert!(matches!(State::opened_within(Duration::ZERO, hang), State::Hung(_)));
    }

    #[test]
    fn disks_are_chosen_by_room_and_load() {
        assert_eq!(shares([(300, 0), (100, 0), (9, 0)]), [75, 25, 0]);
        assert_eq!(shares([(100, 0), (100, 2)]), [90, 10]);
        assert_eq!(shares([(3, 0), (5, 9)]), [0, 100]);
        assert_eq!(shares([(0, 0), (0, 0)]), [0, 0]);
    }
}
