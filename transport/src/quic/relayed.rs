//! A QUIC connection whose datagrams go through a gateway's tunnel, with no UDP socket.
//!
//! A tunnel that breaks is opened again beneath the connection, which sees some loss and a new
//! path. So a gateway's restart, if it is quick, disturbs no stream.

use std::io::{self, IoSliceMut};
use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use dfs_protocol::{NodeId, Result};
use parking_lot::Mutex;
use quinn::udp::{RecvMeta, Transmit};
use quinn::{AsyncUdpSocket, Endpoint, EndpointConfig, TokioRuntime, TransportConfig, UdpPoller};
use tokio::io::{BufReader, BufWriter};
use tokio::sync::mpsc;

use super::tuning;
use crate::relay::datagrams::{BATCH_BYTES, BUFFER_BYTES, Batch, flushing_before, write_batch};
use crate::relay::{RETRY_PAUSE, Relay, Target, Tunnel};

/// quinn wants an address for each end. Nothing is sent to it.
pub(super) const NOWHERE: SocketAddr = SocketAddr::V4(SocketAddrV4::new(Ipv4Addr::LOCALHOST, 9));
/// What Ethernet carries over IPv6. The client cannot see the route from the gateway onwards.
const LARGEST_PACKET: u16 = 1452;
const SMALLEST_PACKET: u16 = 1200;
const PACKETS_PER_BATCH: usize = 10;
/// More than a send window of full batches. Beyond it they are dropped, as a router would.
const OUTGOING_BATCHES: usize = 1024;
const INCOMING_BATCHES: usize = 16;

/// An endpoint that reaches `node` at [`NOWHERE`]. The tunnel closes with its last connection.
pub(super) async fn endpoint(relay: &Arc<Relay>, node: NodeId) -> Result<Endpoint> {
    let target = Target::Datanode(node);
    let tunnel = relay.open_patiently(target).await?;
    let (outgoing, to_send) = mpsc::channel(OUTGOING_BATCHES);
    let (received, incoming) = mpsc::channel(INCOMING_BATCHES);
    let relay = relay.clone();
    tokio::spawn(async move {
        tokio::select! {
            () = received.closed() => {}
            () = keep_carrying(&relay, target, tunnel, to_send, &received) => {}
        }
    });
    let socket = Arc::new(Socket { outgoing, incoming: incoming.into() });
    let config = EndpointConfig::default();
    Ok(Endpoint::new_with_abstract_socket(config, None, socket, Arc::new(TokioRuntime))?)
}

pub(super) fn tuning() -> TransportConfig {
    let mut config = tuning::for_peer(NOWHERE, LARGEST_PACKET);
    config.initial_mtu(SMALLEST_PACKET);
    config
}

async fn keep_carrying(
    relay: &Relay,
    target: Target,
    mut tunnel: Tunnel,
    mut to_send: mpsc::Receiver<Batch>,
    received: &mpsc::Sender<Batch>,
) {
    while carry(tunnel, &mut to_send, received).await.is_err() {
        // The connection's idle limit ends this, if no tunnel comes.
        tunnel = loop {
            tokio::time::sleep(RETRY_PAUSE).await;
            if let Ok(tunnel) = relay.open(target).await {
                break tunnel;
            }
        };
    }
}

/// Fails if the tunnel breaks before the socket is dropped.
async fn carry(
    tunnel: Tunnel,
    to_send: &mut mpsc::Receiver<Batch>,
    received: &mpsc::Sender<Batch>,
) -> io::Result<()> {
    let (reader, writer) = tokio::io::split(tunnel);
    let sending = async {
        let mut writer = BufWriter::with_capacity(BUFFER_BYTES, writer);
        while let Some(batch) = flushing_before(&mut writer, to_send.recv()).await? {
            write_batch(&mut writer, batch.stride, &batch.bytes).await?;
        }
        io::Result::Ok(())
    };
    let receiving = async {
        let mut reader = BufReader::with_capacity(BUFFER_BYTES, reader);
        while let Ok(place) = received.reserve().await {
            let mut batch = Batch::default();
            batch.read(&mut reader).await?;
            place.send(batch);
        }
        io::Result::Ok(())
    };
    tokio::select! {
        ended = sending => ended,
        ended = receiving => ended,
    }
}

#[derive(Debug)]
struct Socket {
    outgoing: mpsc::Sender<Batch>,
    incoming: Mutex<mpsc::Receiver<Batch>>,
}

impl AsyncUdpSocket for Socket {
    fn try_send(&self, transmit: &Transmit) -> io::Result<()> {
        let stride = transmit.segment_size.unwrap_or(transmit.contents.len());
        self.outgoing.try_send(Batch { stride, bytes: transmit.contents.into() }).ok();
        Ok(())
    }

    fn poll_recv(
        &self,
        context: &mut Context,
        buffers: &mut [IoSliceMut<'_>],
        meta: &mut [RecvMeta],
    ) -> Poll<io::Result<usize>> {
        self.incoming.lock().poll_recv(context).map(|batch| {
            let Batch { stride, bytes } = batch.ok_or(io::ErrorKind::BrokenPipe)?;
            let len = bytes.len().min(buffers[0].len());
            buffers[0][..len].copy_from_slice(&bytes[..len]);
            meta[0] = RecvMeta { addr: NOWHERE, len, stride, ..RecvMeta::default() };
            Ok(1)
        })
    }

    fn create_io_poller(self: Arc<Self>) -> Pin<Box<dyn UdpPoller>> {
        Box::pin(AlwaysWritable)
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        Ok(NOWHERE)
    }

    fn max_transmit_segments(&self) -> usize {
        PACKETS_PER_BATCH
    }

    fn max_receive_segments(&self) -> usize {
        BATCH_BYTES.div_ceil(LARGEST_PACKET.into())
    }

    /// The gateway's socket forbids it, so probes find what the route carries.
    fn may_fragment(&self) -> bool {
        false
    }
}

#[derive(Debug)]
struct AlwaysWritable;

impl UdpPoller for AlwaysWritable {
    fn poll_writable(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
