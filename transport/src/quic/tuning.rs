//! QUIC parameters for a data centre. quinn's defaults suit the open internet.

use std::net::{SocketAddr, UdpSocket};
use std::sync::Arc;
use std::time::Duration;

use quinn::congestion::CubicConfig;
use quinn::{AckFrequencyConfig, MtuDiscoveryConfig, TransportConfig, VarInt};
use rustix::net::sockopt;

use super::congestion::TolerantCubic;

/// How long a dead node holds up a writer. The namenode gives up on it as soon.
const IDLE_LIMIT_MS: u32 = 5_000;
const KEEP_ALIVE: Duration = Duration::from_secs(1);
const STREAMS: u32 = 1024;
const STREAM_WINDOW_BYTES: u32 = 2 << 20;
/// Bounds memory, yet is so far above a stream's window that stalled streams do not stall the rest.
const CONNECTION_WINDOW_BYTES: u32 = 512 << 20;
const SEND_WINDOW_BYTES: u64 = 4 << 20;
/// How many packets may wait for an acknowledgement, and how long. Those of a small exchange then
/// ride on its reply. More would stall a sender whose window has shrunk.
const UNACKNOWLEDGED_PACKETS: u32 = 4;
const ACK_DELAY: Duration = Duration::from_millis(2);
const STRANGER_STREAMS: u32 = 128;
const STRANGER_WINDOW_BYTES: u32 = 64 << 10;

/// As [`for_peer`], for a connection that was accepted, until it is [widened](widen).
pub(super) fn for_stranger(peer: SocketAddr, largest_packet: u16) -> TransportConfig {
    let mut config = for_peer(peer, largest_packet);
    config
        .max_concurrent_bidi_streams(STRANGER_STREAMS.into())
        .receive_window(STRANGER_WINDOW_BYTES.into());
    config
}

pub(super) fn widen(connection: &quinn::Connection) {
    connection.set_max_concurrent_bi_streams(STREAMS.into());
    connection.set_receive_window(CONNECTION_WINDOW_BYTES.into());
}

/// The parameters for a connection to `peer`, from a socket that takes `largest_packet` bytes.
pub(super) fn for_peer(peer: SocketAddr, largest_packet: u16) -> TransportConfig {
    let packet = route_payload(peer).unwrap_or(1200).clamp(1200, largest_packet.into()) as u16;
    let mut config = TransportConfig::default();
    let mut congestion = CubicConfig::default();
    congestion.initial_window(32 * u64::from(packet));
    let mut acks = AckFrequencyConfig::default();
    acks.ack_eliciting_threshold(UNACKNOWLEDGED_PACKETS.into()).max_ack_delay(Some(ACK_DELAY));
    config
        .ack_frequency_config(Some(acks))
        .max_concurrent_bidi_streams(STREAMS.into())
        .max_concurrent_uni_streams(0u32.into())
        .datagram_receive_buffer_size(None)
        .max_idle_timeout(Some(VarInt::from_u32(IDLE_LIMIT_MS).into()))
        .keep_alive_interval(Some(KEEP_ALIVE))
        .initial_rtt(Duration::from_millis(10))
        .stream_receive_window(STREAM_WINDOW_BYTES.into())
        .receive_window(CONNECTION_WINDOW_BYTES.into())
        .send_window(SEND_WINDOW_BYTES)
        .congestion_controller_factory(Arc::new(TolerantCubic(congestion.into())));
    // Cost is per packet. Loopback is known to carry its whole MTU; other paths are probed.
    // `min_mtu` is left alone: handshake packets are padded to it, and overflow at 16 KiB.
    if peer.ip().to_canonical().is_loopback() {
        config.initial_mtu(packet);
    }
    let mut discovery = MtuDiscoveryConfig::default();
    discovery.upper_bound(packet).black_hole_cooldown(Duration::from_secs(1));
    config.mtu_discovery_config(Some(discovery));
    config
}

/// An address to send to `peer` from.
pub(crate) fn any_address_for(peer: SocketAddr) -> SocketAddr {
    match peer {
        SocketAddr::V4(_) => ([0u8; 4], 0).into(),
        SocketAddr::V6(_) => ([0u8; 16], 0).into(),
    }
}

/// The largest UDP payload that the kernel's route to `peer` allows. Nothing is sent.
pub(super) fn route_payload(peer: SocketAddr) -> Option<u32> {
    let socket = UdpSocket::bind(any_address_for(peer)).ok()?;
    socket.connect(peer).ok()?;
    match peer {
        SocketAddr::V4(_) => sockopt::ip_mtu(&socket).ok()?.checked_sub(28),
        SocketAddr::V6(_) => sockopt::ipv6_mtu(&socket).ok()?.checked_sub(48),
    }
}
