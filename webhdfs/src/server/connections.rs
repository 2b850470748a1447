//! The places for connections. When all are taken, one that is doing nothing gives way to a new
//! one, so that idle and stalled clients cannot keep others out.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::time::Instant;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::shares::Share;

/// A connection is stalled once it has moved less than this in [`PATIENCE_MS`].
const PROGRESS_BYTES: usize = 64 << 10;
const PATIENCE_MS: u64 = 1000;
/// With more connections than this, each gets small buffers, and users get shares.
pub(crate) const FEW_CONNECTIONS: usize = 64;

pub(super) struct Connections {
    limit: usize,
    began: Instant,
    open: Mutex<HashMap<u64, Arc<Connection>>>,
    /// The size of `open`, for reading without its lock.
    count: AtomicUsize,
    next_id: AtomicU64,
}

/// One client's connection, and what it is doing.
pub(crate) struct Connection {
    pub local: SocketAddr,
    pub peer: IpAddr,
    pub is_secure: bool,
    /// Whether a reply is waiting for the client to take it.
    pub awaits_reader: AtomicBool,
    /// Whether a request is waiting for more of its body, or for its turn to store it.
    pub awaits_body: AtomicBool,
    /// Whether a request was answered whose body may yet come.
    pub has_unread_body: AtomicBool,
    /// Set by a request that upgrades the connection.
    pub tunnel: Mutex<Option<crate::relay::Carrying>>,
    /// Present while it serves a request that began in a crowd.
    pub share: Mutex<Option<Share>>,
    id: u64,
    all: Arc<Connections>,
    requests: AtomicUsize,
    /// When a request last began or ended, or made progress.
    active_ms: AtomicU64,
    moved: AtomicUsize,
    evicted: CancellationToken,
}

/// Frees the connection's place when it is dropped.
pub(super) struct Place(Arc<Connection>);

/// Marks a request as under way until it is dropped.
pub(crate) struct Serving(Arc<Connection>);

impl Connections {
    pub fn new(limit: usize) -> Arc<Self> {
        let (open, count, next_id) = Default::default();
        Arc::new(Self { limit, began: Instant::now(), open, count, next_id })
    }

    pub fn count(&self) -> usize {
        self.count.load(Relaxed)
    }

    pub fn limit(&self) -> usize {
        self.limit
    }

    /// `None` if every place has a connection that is at work.
    pub fn admit(
        self: &Arc<Self>,
        local: SocketAddr,
        peer: IpAddr,
        is_secure: bool,
    ) -> Option<Place> {
        if self.count.load(Relaxed) >= self.limit && !self.make_room() {
            return None;
        }
        let connection = Arc::new(Connection {
            local,
            peer: peer.to_canonical(),
            is_secure,
            awaits_reader: AtomicBool::new(false),
            awaits_body: AtomicBool::new(false),
            has_unread_body: AtomicBool::new(false),
            tunnel: Mutex::default(),
            share: Mutex::default(),
            id: self.next_id.fetch_add(1, Relaxed),
            all: self.clone(),
            requests: AtomicUsize::new(0),
            active_ms: AtomicU64::new(self.now_ms()),
            moved: AtomicUsize::new(0),
            evicted: CancellationToken::new(),
        });
        self.open.lock().insert(connection.id, connection.clone());
        self.count.fetch_add(1, Relaxed);
        Some(Place(connection))
    }

    /// Closes the connection that will be missed least, if there is one.
    pub fn make_room(&self) -> bool {
        let Some(least_needed) = self.least_needed(self.now_ms()) else { return false };
        least_needed.evicted.cancel();
        self.remove(&least_needed);
        true
    }

    /// The one that has long been idle; else a stalled one of the host that has most; else one that
    /// has only just become idle, and may be about to send a request.
    fn least_needed(&self, now_ms: u64) -> Option<Arc<Connection>> {
        let open = self.open.lock();
        let age = |it: &&Arc<Connection>| (it.active_ms.load(Relaxed), it.id);
        let is_quiet = |it: &&Arc<Connection>| age(it).0 + PATIENCE_MS <= now_ms;
        let idle = open.values().filter(|it| it.is_idle()).min_by_key(age);
        let stalled = || {
            let stalled = open.values().filter(|it| it.awaits_client()).filter(is_quiet);
            let mut by_host = HashMap::<IpAddr, usize>::new();
            stalled.clone().for_each(|it| *by_host.entry(it.peer).or_default() += 1);
            stalled.min_by_key(|it| (Reverse(by_host.get(&it.peer).copied()), age(it)))
        };
        idle.filter(is_quiet).or_else(stalled).or(idle).cloned()
    }

    fn remove(&self, connection: &Connection) {
        if self.open.lock().remove(&connection.id).is_some() {
            self.count.fetch_sub(1, Relaxed);
        }
    }

    fn now_ms(&self) -> u64 {
        self.began.elapsed().as_millis() as u64
    }
}

impl Connection {
    pub fn begin_request(self: &Arc<Self>) -> Serving {
        self.requests.fetch_add(1, Relaxed);
        self.note_activity();
        Serving(self.clone())
    }

    /// Counts bytes of a request's body or of a reply.
    pub fn note_moved(&self, bytes: usize) {
        if self.moved.fetch_add(bytes, Relaxed) + bytes >= PROGRESS_BYTES {
            self.note_activity();
        }
    }

    pub fn is_one_of_many(&self) -> bool {
        self.all.count.load(Relaxed) > FEW_CONNECTIONS
    }

    fn note_activity(&self) {
        self.moved.store(0, Relaxed);
        self.active_ms.store(self.all.now_ms(), Relaxed);
    }

    fn awaits_client(&self) -> bool {
        self.awaits_reader.load(Relaxed) || self.awaits_body.load(Relaxed)
    }

    fn is_idle(&self) -> bool {
        self.requests.load(Relaxed) == 0 && !self.awaits_reader.load(Relaxed)
    }
}

impl Place {
    pub fn evicted(&self) -> &CancellationToken {
        &self.0.evicted
    }
}

impl Deref for Place {
    type Target = Arc<Connection>;

    fn deref(&self) -> &Arc<Connection> {
        &self.0
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.0.all.remove(&self.0);
    }
}

impl Drop for Serving {
    fn drop(&mut self) {
        self.0.share.lock().take();
        self.0.note_activity();
        self.0.requests.fetch_sub(1, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_idle_give_way_first_then_the_host_with_most_stalled_and_never_one_at_work() {
        let all = Connections::new(5);
        let admit = |host| all.admit(([127, 0, 0, 1], 1).into(), [10, 0, 0, host].into(), false);
        let places = [1, 1, 2, 2, 3].map(|host| admit(host).unwrap());
        let _serving: Vec<_> = places[..4].iter().map(|it| it.begin_request()).collect();
        places[1..4].iter().for_each(|it| it.awaits_body.store(true, Relaxed));
        let evict = |now_ms| all.least_needed(now_ms).inspect(|it| all.remove(it)).map(|it| it.id);
        assert_eq!([0, 0].map(evict), [Some(4), None]);
        assert_eq!([1 << 40; 4].map(evict), [Some(2), Some(1), Some(3), None]);
    }

    #[test]
    fn a_connection_at_work_keeps_its_place() {
        let all = Connections::new(1);
        let admit = || all.admit(([127, 0, 0, 1], 1).into(), [127, 0, 0, 1].into(), false);
        let first = admit().unwrap();
        let serving = first.begin_request();
        assert!(admit().is_none());
        drop(serving);
        assert!(admit().is_some() && first.evicted().is_cancelled());
    }
}
