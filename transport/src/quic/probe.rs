//! Tries the path to a datanode with a connection of its own, as a transfer would find it.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use dfs_protocol::wire::{NodeAddress, Probe};
use quinn::Connection;

use super::{Dialer, tuning};

/// QUIC tries a size this often before it takes it to be too large.
const TRIES_PER_SIZE: u64 = 3;
/// The search for the MTU is over once it has sent nothing for this long.
const SEARCH_SILENCE: Duration = Duration::from_millis(250);
const SEARCH_LIMIT: Duration = Duration::from_secs(2);

impl Dialer {
    /// Takes a few seconds at most. Nothing is sent but a handshake and QUIC's own MTU probes.
    pub async fn probe(&self, node: &NodeAddress) -> Probe {
        let mut probe = Probe { node: node.id, ..Probe::default() };
        let peer = match self.connect_in_time(0, node).await {
            Ok(connection) => {
                let peer = connection.remote_address();
                let narrowed = narrowed_payload(&connection).await;
                probe.narrowed_mtu = narrowed.map(|payload| payload + header_bytes(peer));
                connection.close(0u32.into(), b"");
                Some(peer)
            }
            Err(error) => {
                probe.failure = error.to_string();
                node.address.parse().ok()
            }
        };
        let route_mtu = |peer| Some(tuning::route_payload(peer)? + header_bytes(peer));
        probe.route_mtu = peer.and_then(route_mtu).unwrap_or(0);
        probe
    }
}

/// The largest payload that arrives, if the search for it met a size that does not.
async fn narrowed_payload(connection: &Connection) -> Option<u32> {
    let (began, mut sent) = (Instant::now(), None);
    loop {
        let path = connection.stats().path;
        let is_over = sent.replace(path.sent_plpmtud_probes) == Some(path.sent_plpmtud_probes);
        if is_over || began.elapsed() > SEARCH_LIMIT {
            return (path.lost_plpmtud_probes >= TRIES_PER_SIZE).then_some(path.current_mtu.into());
        }
        tokio::time::sleep(SEARCH_SILENCE).await;
    }
}

/// Those of IP and UDP.
fn header_bytes(peer: SocketAddr) -> u32 {
    if peer.is_ipv4() { 28 } else { 48 }
}
