//! QUIC's datagrams in a tunnel, and the gateway's end of one.
//!
//! A frame is a batch, as the kernel's segmentation offload takes and gives them: the size of each
//! datagram but the last, the size of all, both as big-endian 16-bit numbers, and then the bytes.

use std::io::{self, IoSliceMut};
use std::net::SocketAddr;
use std::time::Duration;

use futures_util::FutureExt;
use quinn::udp::{RecvMeta, Transmit, UdpSocketState};
use rustix::io::Errno;
use tokio::io::{
    AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, BufWriter, Interest,
};
use tokio::net::UdpSocket;

use super::Tunnel;

pub(crate) const BATCH_BYTES: usize = u16::MAX as usize;
/// For each direction of a tunnel.
pub(crate) const BUFFER_BYTES: usize = 64 << 10;
/// Holds what a datanode sends while the client is slow. Beyond it, QUIC sees loss and slows down.
const SOCKET_BUFFER_BYTES: usize = 4 << 20;

#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Batch {
    pub stride: usize,
    pub bytes: Vec<u8>,
}

impl Batch {
    /// Replaces this batch with the next.
    pub async fn read(&mut self, from: &mut (impl AsyncRead + Unpin)) -> io::Result<()> {
        self.stride = from.read_u16().await?.into();
        self.bytes.resize(from.read_u16().await?.into(), 0);
        if !(1..=self.bytes.len()).contains(&self.stride) {
            return Err(io::ErrorKind::InvalidData.into());
        }
        from.read_exact(&mut self.bytes).await.map(drop)
    }
}

/// `bytes` are at most [`BATCH_BYTES`].
pub(crate) async fn write_batch(
    to: &mut (impl AsyncWrite + Unpin),
    stride: usize,
    bytes: &[u8],
) -> io::Result<()> {
    if bytes.is_empty() {
        return Ok(());
    }
    to.write_u16(stride.min(bytes.len()) as u16).await?;
    to.write_u16(bytes.len() as u16).await?;
    to.write_all(bytes).await
}

/// Waits for `next`, and first flushes `buffered` if it has to wait.
pub(crate) async fn flushing_before<T>(
    buffered: &mut (impl AsyncWrite + Unpin),
    next: impl Future<Output = T>,
) -> io::Result<T> {
    let mut next = std::pin::pin!(next);
    if let Some(ready) = next.as_mut().now_or_never() {
        return Ok(ready);
    }
    buffered.flush().await?;
    Ok(next.await)
}

/// A gateway's UDP socket, which talks to one datanode only.
pub struct Forwarder {
    socket: UdpSocket,
    offload: UdpSocketState,
    datanode: SocketAddr,
}

impl Forwarder {
    pub async fn connect(address: &str) -> io::Result<Self> {
        let datanode = crate::quic::resolve(address).await?;
        let socket = UdpSocket::bind(crate::quic::any_address_for(datanode)).await?;
        socket.connect(datanode).await?;
        rustix::net::sockopt::set_socket_recv_buffer_size(&socket, SOCKET_BUFFER_BYTES)?;
        Ok(Self { offload: UdpSocketState::new((&socket).into())?, socket, datanode })
    }

    /// Runs until the tunnel closes, the client is silent for `idle_limit`, or nothing listens at
    /// the datanode's address any more. A client that still cares opens another.
    pub async fn run(self, tunnel: Tunnel, idle_limit: Duration) -> io::Result<()> {
        let (reader, writer) = tokio::io::split(tunnel);
        tokio::select! {
            ended = self.inwards(BufReader::with_capacity(BUFFER_BYTES, reader), idle_limit) => ended,
            ended = self.outwards(BufWriter::with_capacity(BUFFER_BYTES, writer)) => ended,
        }
    }

    async fn inwards(&self, mut from: impl AsyncRead + Unpin, limit: Duration) -> io::Result<()> {
        let mut batch = Batch::default();
        loop {
            tokio::time::timeout(limit, batch.read(&mut from)).await??;
            for contents in batch.bytes.chunks(batch.stride * self.offload.max_gso_segments()) {
                let transmit = Transmit {
                    destination: self.datanode,
                    ecn: None,
                    contents,
                    segment_size: Some(batch.stride).filter(|stride| *stride < contents.len()),
                    src_ip: None,
                };
                let send = || self.offload.send((&self.socket).into(), &transmit);
                self.socket.async_io(Interest::WRITABLE, send).await?;
            }
        }
    }

    async fn outwards(&self, mut to: impl AsyncWrite + Unpin) -> io::Result<()> {
        let (mut buffer, mut meta) = (vec![0; BATCH_BYTES], [RecvMeta::default()]);
        loop {
            let receiving = self.socket.async_io(Interest::READABLE | Interest::ERROR, || {
                let buffers = &mut [IoSliceMut::new(&mut buffer)];
                self.offload.recv((&self.socket).into(), buffers, &mut meta)
            });
            match flushing_before(&mut to, receiving).await? {
                // A router has turned back one of QUIC's probes, which QUIC finds out for itself.
                Err(error) if Errno::from_io_error(&error) == Some(Errno::MSGSIZE) => continue,
                received => received?,
            };
            write_batch(&mut to, meta[0].stride, &buffer[..meta[0].len]).await?;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_batch_comes_out_as_it_went_in_and_a_malformed_one_is_refused() {
        let (mut framed, mut batch) = (Vec::new(), Batch::default());
        write_batch(&mut framed, 2, b"abcde").await.unwrap();
        batch.read(&mut &framed[..]).await.unwrap();
        assert_eq!(batch, Batch { stride: 2, bytes: b"abcde".into() });
        for mut bad in [&b"\0\0\0\x01a"[..], b"\0\x02\0\x01a", b"\0\x01\0\0", b"\0\x01\0\x02a"] {
            assert!(batch.read(&mut bad).await.is_err());
        }
    }
}
