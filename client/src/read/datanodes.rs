//! What a client has learnt about datanodes: which are on its host, and which have let it down.

use std::collections::HashMap;
use std::fs::File;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use dfs_protocol::wire::{Answer, LocalRead, Nothing};
use dfs_protocol::{Error, Fingerprint, NodeId, Result};
use dfs_transport::Trust;
use dfs_transport::local::LocalSocket;
use dfs_transport::quic::Dialer;
use parking_lot::Mutex;

/// How long a failure, or finding that a node is elsewhere, is remembered.
const MEMORY: Duration = Duration::from_secs(30);
/// Local reads of less than this are reported with the next request, and not on their own.
const REPORT_BYTES: u64 = 8 << 20;
const IDLE_SOCKETS: usize = 32;
const LOCAL_ANSWER_LIMIT: Duration = Duration::from_secs(10);
const SHORTEST_HEDGE: Duration = Duration::from_millis(300);

pub(crate) struct Datanodes {
    pub cluster: Fingerprint,
    pub dialer: Dialer,
    known: Mutex<HashMap<NodeId, Known>>,
    typical_read_us: AtomicU64,
}

#[derive(Default)]
struct Known {
    failed_at: Option<Instant>,
    /// Whether it was on this host, and when that was tried.
    local: Option<(bool, Instant)>,
    idle_sockets: Vec<LocalSocket>,
    /// Bytes read through its descriptors, which it cannot see and has not been told of.
    unreported: u64,
}

impl Known {
    fn report_reads(&mut self) {
        let report = LocalRead { bytes_read: self.unreported, ..LocalRead::default() };
        let send = |socket: &LocalSocket| socket.send(&report, None::<File>).is_ok();
        if self.unreported > 0 && self.idle_sockets.last().is_some_and(send) {
            self.unreported = 0;
        }
    }
}

impl Drop for Datanodes {
    fn drop(&mut self) {
        self.report_local_reads();
    }
}

impl Datanodes {
    pub fn new(trust: &Trust) -> Result<Self> {
        Ok(Self {
            cluster: trust.fingerprint(),
            dialer: Dialer::new(trust)?,
            known: Mutex::default(),
            typical_read_us: AtomicU64::new(0),
        })
    }

    pub fn suspect(&self, node: NodeId) {
        self.known.lock().entry(node).or_default().failed_at = Some(Instant::now());
    }

    /// The nodes that failed lately.
    pub fn suspects(&self) -> Vec<u64> {
        let is_recent = |known: &Known| known.failed_at.is_some_and(|at| at.elapsed() < MEMORY);
        self.known
            .lock()
            .iter()
            .filter(|(_, known)| is_recent(known))
            .map(|(node, _)| node.0)
            .collect()
    }

    pub fn record_read(&self, took: Duration) {
        let typical = self.typical_read_us.load(Relaxed);
        self.typical_read_us.store(typical - typical / 8 + took.as_micros() as u64 / 8, Relaxed);
    }

    /// How long to wait for one replica before asking another too. It follows recent reads, so
    /// that a slow network is not made slower.
    pub fn hedge_after(&self) -> Duration {
        SHORTEST_HEDGE.max(Duration::from_micros(self.typical_read_us.load(Relaxed)) * 4)
    }

    pub fn is_local(&self, node: NodeId) -> bool {
        let mut known = self.known.lock();
        let known = known.entry(node).or_default();
        match known.local {
            Some((is_local, tried_at)) if tried_at.elapsed() < MEMORY => is_local,
            _ => {
                let socket = LocalSocket::connect(self.cluster, node).ok();
                let is_local = socket.is_some();
                known.local = Some((is_local, Instant::now()));
                known.idle_sockets = socket.into_iter().collect();
                is_local
            }
        }
    }

    /// Counts bytes towards the node's throughput.
    pub fn note_local_read(&self, node: NodeId, bytes: u64) {
        if let Some(known) = self.known.lock().get_mut(&node) {
            known.unreported += bytes;
            if known.unreported >= REPORT_BYTES {
                known.report_reads();
            }
        }
    }

    /// Tells each node on this host of the reads that it has not heard of.
    pub fn report_local_reads(&self) {
        self.known.lock().values_mut().for_each(Known::report_reads);
    }

    /// Asks a node on this host for a read-only descriptor.
    pub async fn local_file(&self, node: NodeId, mut request: LocalRead) -> Result<File> {
        let idle = self.known.lock().get_mut(&node).and_then(|known| {
            let socket = known.idle_sockets.pop()?;
            request.bytes_read = std::mem::take(&mut known.unreported);
            Some(socket)
        });
        let exchange = async {
            let socket = idle.map_or_else(|| LocalSocket::connect(self.cluster, node), Ok)?;
            socket.send(&request, None::<File>)?;
            let received = socket.receive::<Answer>().await?;
            Ok((socket, received))
        };
        let outcome = tokio::time::timeout(LOCAL_ANSWER_LIMIT, exchange).await;
        let outcome: std::io::Result<_> = outcome.map_err(Into::into).flatten();
        let mut known = self.known.lock();
        let known = known.entry(node).or_default();
        let (socket, (answer, descriptor)) = outcome.inspect_err(|_| known.local = None)?;
        if known.idle_sockets.len() < IDLE_SOCKETS {
            known.idle_sockets.push(socket);
        }
        answer.decode_reply::<Nothing>()?;
        descriptor.map(File::from).ok_or_else(|| Error::unavailable("", "no descriptor came"))
    }
}
