//! A UDP socket that lets quinn use packets of up to 64 KiB.

use std::io::{self, IoSliceMut};
use std::net::{SocketAddr, UdpSocket};
use std::os::fd::AsFd;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Instant;

use quinn::udp::{RecvMeta, Transmit};
use quinn::{
    AsyncTimer, AsyncUdpSocket, Endpoint, EndpointConfig, Runtime, TokioRuntime, UdpPoller,
};
use rustix::net::{AddressFamily, SocketFlags, SocketType, socket_with, sockopt};

use super::batch;
use crate::calm::calmly;

/// The most that the kernel hands over in one receive.
const RECEIVE_BYTES: usize = 65_527;
const BUFFER_BYTES: usize = 8 << 20;
/// A burst of this many packets must fit the receive buffer, or large packets are mostly lost.
const BUFFERED_PACKETS: usize = 32;

/// Binds an endpoint, and says the largest packet that it takes.
pub(super) fn endpoint(
    address: SocketAddr,
    mut config: EndpointConfig,
    server: Option<quinn::ServerConfig>,
) -> io::Result<(Endpoint, u16)> {
    let socket = UdpSocket::bind(address)?;
    enlarge_buffers(&socket)?;
    // The kernel clamps the size to `net.core.rmem_max`.
    let largest_packet =
        (sockopt::socket_recv_buffer_size(&socket)? / BUFFERED_PACKETS).clamp(1472, RECEIVE_BYTES);
    config.max_udp_payload_size(largest_packet as u16).map_err(io::Error::other)?;
    let socket =
        Arc::new(LargePackets { inner: TokioRuntime.wrap_udp_socket(socket)?, largest_packet });
    let endpoint =
        Endpoint::new_with_abstract_socket(config, server, socket, Arc::new(CalmRuntime))?;
    Ok((endpoint, largest_packet as u16))
}

fn enlarge_buffers(socket: impl AsFd) -> io::Result<()> {
    sockopt::set_socket_recv_buffer_size(&socket, BUFFER_BYTES)?;
    Ok(sockopt::set_socket_send_buffer_size(&socket, BUFFER_BYTES)?)
}

/// The bytes that the kernel grants a QUIC socket for receiving, and for sending.
pub fn buffer_limits() -> io::Result<(usize, usize)> {
    let socket = socket_with(AddressFamily::INET, SocketType::DGRAM, SocketFlags::CLOEXEC, None)?;
    enlarge_buffers(&socket)?;
    // It reports twice what it granted, to cover its own bookkeeping.
    let receive = sockopt::socket_recv_buffer_size(&socket)? / 2;
    Ok((receive, sockopt::socket_send_buffer_size(&socket)? / 2))
}

/// After large packets, quinn's drivers ask to yield at every packet, even if no other is waiting.
#[derive(Debug)]
struct CalmRuntime;

impl Runtime for CalmRuntime {
    fn spawn(&self, driver: Pin<Box<dyn Future<Output = ()> + Send>>) {
        tokio::spawn(batch::in_batches(calmly(driver, 2)));
    }

    fn new_timer(&self, deadline: Instant) -> Pin<Box<dyn AsyncTimer>> {
        TokioRuntime.new_timer(deadline)
    }

    fn wrap_udp_socket(&self, socket: UdpSocket) -> io::Result<Arc<dyn AsyncUdpSocket>> {
        TokioRuntime.wrap_udp_socket(socket)
    }
}

#[derive(Debug)]
struct LargePackets {
    inner: Arc<dyn AsyncUdpSocket>,
    largest_packet: usize,
}

impl AsyncUdpSocket for LargePackets {
    fn try_send(&self, transmit: &Transmit) -> io::Result<()> {
        batch::send(&self.inner, transmit)
    }

    /// quinn reserves this many packets for each receive, so its usual 64 would waste 130 MB.
    fn max_receive_segments(&self) -> usize {
        RECEIVE_BYTES.div_ceil(self.largest_packet)
    }

    fn create_io_poller(self: Arc<Self>) -> Pin<Box<dyn UdpPoller>> {
        self.inner.clone().create_io_poller()
    }

    fn poll_recv(
        &self,
        context: &mut Context,
        buffers: &mut [IoSliceMut<'_>],
        meta: &mut [RecvMeta],
    ) -> Poll<io::Result<usize>> {
        self.inner.poll_recv(context, buffers, meta)
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.inner.local_addr()
    }

    fn max_transmit_segments(&self) -> usize {
        self.inner.max_transmit_segments()
    }

    fn may_fragment(&self) -> bool {
        self.inner.may_fragment()
    }
}
