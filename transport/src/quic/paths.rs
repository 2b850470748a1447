//! What QUIC has measured of the network. quinn counts anyway, so this costs nothing per packet.

use std::ops::Deref;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use quinn::Connection;

/// The connections of one listener or dialer.
#[derive(Default)]
pub struct Paths {
    open: Mutex<Vec<Weak<Tracked>>>,
    totals: Mutex<Packets>,
}

#[derive(Clone, Copy, Default)]
pub struct Packets {
    pub sent: u64,
    pub lost: u64,
    /// Times that large packets stopped arriving, so that a connection went back to small ones.
    pub black_holes: u64,
}

pub struct PathsReport {
    /// Of all connections, past and present.
    pub packets: Packets,
    /// For each open connection, the largest UDP payload that it sends.
    pub mtus: Vec<u16>,
}

/// A connection that counts towards a [`Paths`].
pub(super) struct Tracked {
    connection: Connection,
    paths: Arc<Paths>,
    /// How much of it is in the totals.
    counted: Mutex<Packets>,
}

impl Paths {
    pub(super) fn track(self: &Arc<Self>, connection: Connection) -> Arc<Tracked> {
        let tracked =
            Arc::new(Tracked { connection, paths: self.clone(), counted: <_>::default() });
        let mut open = self.open.lock();
        if open.len() == open.capacity() {
            open.retain(|it| it.strong_count() > 0);
        }
        open.push(Arc::downgrade(&tracked));
        tracked
    }

    pub fn report(&self) -> PathsReport {
        let open: Vec<_> = self.open.lock().iter().filter_map(Weak::upgrade).collect();
        let mtu = |it: &Arc<Tracked>| Some(it.count()).filter(|_| it.close_reason().is_none());
        let mtus = open.iter().filter_map(mtu).collect();
        PathsReport { packets: *self.totals.lock(), mtus }
    }
}

impl Tracked {
    /// Brings the totals up to date, and returns the present MTU.
    fn count(&self) -> u16 {
        let mut counted = self.counted.lock();
        let path = self.connection.stats().path;
        let now = Packets {
            sent: path.sent_packets,
            lost: path.lost_packets,
            black_holes: path.black_holes_detected,
        };
        let mut totals = self.paths.totals.lock();
        totals.sent += now.sent.saturating_sub(counted.sent);
        totals.lost += now.lost.saturating_sub(counted.lost);
        totals.black_holes += now.black_holes.saturating_sub(counted.black_holes);
        *counted = now;
        path.current_mtu
    }
}

impl Deref for Tracked {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        &self.connection
    }
}

impl Drop for Tracked {
    fn drop(&mut self) {
        self.count();
    }
}
