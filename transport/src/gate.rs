//! Bounds what one listener holds for peers that have not proved who they are.
//!
//! A new connection is always let in, as a stranger, and older strangers are expelled to make room.
//! So a flood of idle connections pushes out only its own, and never one that has proved itself.

use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use dfs_protocol::limits;
use parking_lot::Mutex;
use rustix::process::{Resource, getrlimit};
use tokio::sync::Notify;

/// Where a connection comes from.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Origin {
    Host(IpAddr),
    /// An OS user of this host.
    User(u32),
}

#[derive(Clone, Copy)]
struct Limits {
    clients: usize,
    strangers: usize,
    stranger_bytes: usize,
    stranger_time: Duration,
}

const LIMITS: Limits = Limits {
    clients: limits::CLIENT_CONNECTIONS,
    strangers: limits::STRANGER_CONNECTIONS,
    stranger_bytes: limits::STRANGER_BYTES,
    stranger_time: limits::STRANGER_TIME,
};

pub struct Gate {
    limits: Limits,
    inside: Mutex<Inside>,
}

#[derive(Default)]
struct Inside {
    arrivals: u64,
    clients: usize,
    /// By order of arrival.
    strangers: BTreeMap<u64, Stranger>,
    crowds: HashMap<Origin, usize>,
    stranger_bytes: usize,
}

struct Stranger {
    origin: Origin,
    bytes: usize,
    expelled: Arc<Notify>,
}

impl Inside {
    fn remove(&mut self, arrival: u64) -> Option<Stranger> {
        let stranger = self.strangers.remove(&arrival)?;
        self.stranger_bytes -= stranger.bytes;
        match self.crowds.get_mut(&stranger.origin) {
            Some(crowd) if *crowd > 1 => *crowd -= 1,
            _ => drop(self.crowds.remove(&stranger.origin)),
        }
        Some(stranger)
    }

    fn expel(&mut self, arrival: Option<u64>) {
        if let Some(stranger) = arrival.and_then(|arrival| self.remove(arrival)) {
            stranger.expelled.notify_one();
        }
    }

    /// The oldest from the origin that has the most.
    fn most_crowding(&self) -> Option<u64> {
        let most = self.crowds.values().max();
        let mut oldest_first = self.strangers.iter();
        oldest_first.find(|(_, it)| self.crowds.get(&it.origin) == most).map(|(at, _)| *at)
    }

    fn largest(&self) -> Option<u64> {
        self.strangers.iter().max_by_key(|(_, it)| it.bytes).map(|(at, _)| *at)
    }
}

impl Gate {
    /// For connections that take a descriptor each. It leaves a quarter of those for files and nodes.
    pub fn for_sockets() -> Arc<Self> {
        let descriptors = getrlimit(Resource::Nofile).current.map_or(usize::MAX, |it| it as usize);
        Self::with(Limits {
            clients: LIMITS.clients.min(descriptors / 2),
            strangers: LIMITS.strangers.min(descriptors / 4),
            ..LIMITS
        })
    }

    pub(crate) fn for_quic() -> Arc<Self> {
        Self::with(LIMITS)
    }

    fn with(limits: Limits) -> Arc<Self> {
        Arc::new(Self { limits, inside: Mutex::default() })
    }

    /// Whether a good part of the room for strangers is taken.
    pub(crate) fn is_crowded(&self) -> bool {
        self.inside.lock().strangers.len() >= self.limits.strangers / 8
    }

    pub fn admit(self: &Arc<Self>, origin: Origin) -> Pass {
        let mut inside = self.inside.lock();
        if inside.strangers.len() >= self.limits.strangers {
            let victim = inside.most_crowding();
            inside.expel(victim);
        }
        inside.arrivals += 1;
        let (arrival, expelled) = (inside.arrivals, Arc::new(Notify::new()));
        inside.strangers.insert(arrival, Stranger { origin, bytes: 0, expelled: expelled.clone() });
        *inside.crowds.entry(origin).or_default() += 1;
        let (is_proven, is_client) = Default::default();
        Pass { gate: self.clone(), arrival, expelled, is_proven, is_client }
    }
}

/// One connection's place, until it is dropped.
pub struct Pass {
    gate: Arc<Gate>,
    arrival: u64,
    expelled: Arc<Notify>,
    is_proven: AtomicBool,
    is_client: AtomicBool,
}

impl Pass {
    /// Runs the connection's work, or drops it when the connection has to go.
    pub async fn unless_expelled<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let overstayed = async {
            tokio::time::sleep(self.gate.limits.stranger_time).await;
            self.gate.inside.lock().expel(Some(self.arrival));
            std::future::pending().await
        };
        tokio::select! {
            biased;
            outcome = work => Some(outcome),
            () = self.expelled.notified() => None,
            never = overstayed => never,
        }
    }

    pub fn is_proven(&self) -> bool {
        self.is_proven.load(Ordering::Relaxed)
    }

    /// The peer has shown a token or a ticket. It is expelled if there are too many such.
    pub fn prove_client(&self) {
        if self.is_proven() {
            return;
        }
        let mut inside = self.gate.inside.lock();
        if inside.clients >= self.gate.limits.clients {
            inside.expel(Some(self.arrival));
        } else if inside.remove(self.arrival).is_some() {
            inside.clients += 1;
            self.is_client.store(true, Ordering::Relaxed);
            self.is_proven.store(true, Ordering::Relaxed);
        }
    }

    /// The peer has shown a certificate of this cluster.
    pub(crate) fn prove_node(&self) {
        if self.gate.inside.lock().remove(self.arrival).is_some() {
            self.is_proven.store(true, Ordering::Relaxed);
        }
    }

    /// Counts memory that the peer may have made this process take.
    pub(crate) fn charge(&self, bytes: usize) {
        if self.is_proven() {
            return;
        }
        let mut inside = self.gate.inside.lock();
        let Some(stranger) = inside.strangers.get_mut(&self.arrival) else { return };
        stranger.bytes += bytes;
        inside.stranger_bytes += bytes;
        while inside.stranger_bytes > self.gate.limits.stranger_bytes {
            let victim = inside.largest();
            inside.expel(victim);
        }
    }
}

impl Drop for Pass {
    fn drop(&mut self) {
        let mut inside = self.gate.inside.lock();
        inside.remove(self.arrival);
        inside.clients -= usize::from(*self.is_client.get_mut());
    }
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use futures_util::FutureExt;

    use super::*;

    const SMALL: Limits = Limits { clients: 1, strangers: 3, stranger_bytes: 100, ..LIMITS };

    fn is_expelled(pass: &Pass) -> bool {
        pass.expelled.notified().now_or_never().is_some()
    }

    #[test]
    fn a_flood_pushes_out_its_own_oldest() {
        let gate = Gate::with(SMALL);
        let passes = [1, 2, 2, 2, 2].map(|user| gate.admit(Origin::User(user)));
        assert_eq!(passes.each_ref().map(is_expelled), [false, true, true, false, false]);
    }

    #[test]
    fn the_stranger_that_has_sent_most_goes_first() {
        let gate = Gate::with(SMALL);
        let passes = [(); 3].map(|()| gate.admit(Origin::User(1)));
        passes[0].prove_client();
        passes.iter().zip([1000, 80, 30]).for_each(|(pass, bytes)| pass.charge(bytes));
        assert_eq!(passes.each_ref().map(is_expelled), [false, true, false]);
    }

    #[test]
    fn clients_are_limited_and_nodes_are_not() {
        let gate = Gate::with(SMALL);
        let admit = |prove: fn(&Pass)| Some(gate.admit(Origin::User(1))).inspect(prove).unwrap();
        let passes = [Pass::prove_client, Pass::prove_client, Pass::prove_node].map(admit);
        assert_eq!(passes.each_ref().map(is_expelled), [false, true, false]);
        drop(passes);
        assert!(admit(Pass::prove_client).is_proven());
    }

    #[tokio::test]
    async fn only_a_stranger_runs_out_of_time() {
        let gate = Gate::with(Limits { stranger_time: Duration::from_millis(1), ..SMALL });
        let [client, stranger] = [(); 2].map(|()| gate.admit(Origin::User(1)));
        client.prove_client();
        let outlived = client.unless_expelled(async {
            tokio::time::sleep(Duration::from_millis(5)).await;
            stranger.unless_expelled(pending::<()>()).await
        });
        assert_eq!(outlived.await, Some(None));
    }
}
