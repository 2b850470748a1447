//! Passes descriptors from a datanode to readers on its host.
//!
//! The socket is in Linux's abstract namespace, so "on its host" means exactly "can connect", and
//! no file is left behind. Each packet is one message.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};

use dfs_protocol::{Fingerprint, NodeId};
use prost::Message;
use rustix::net::{self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags};
use rustix::net::{
    SendAncillaryBuffer, SendAncillaryMessage, SendFlags, SocketAddrUnix, SocketFlags, SocketType,
};
use tokio::io::Interest;
use tokio::net::{UnixListener, UnixStream};

const MESSAGE_BYTES: usize = 1024;

pub struct LocalListener(UnixListener);

impl LocalListener {
    pub fn bind(cluster: Fingerprint, node: NodeId) -> io::Result<Self> {
        let socket = new_socket()?;
        net::bind(&socket, &address(cluster, node)?)?;
        net::listen(&socket, 1024)?;
        UnixListener::from_std(socket.into()).map(Self)
    }

    /// A connection, and the OS user at its other end.
    pub async fn accept(&self) -> io::Result<(LocalSocket, u32)> {
        let (socket, _) = self.0.accept().await?;
        let uid = socket.peer_cred()?.uid();
        Ok((LocalSocket(socket), uid))
    }
}

/// Carries one request and its answer at a time, so sending never has to wait.
pub struct LocalSocket(UnixStream);

impl LocalSocket {
    /// Fails at once if the node is not on this host.
    pub fn connect(cluster: Fingerprint, node: NodeId) -> io::Result<Self> {
        let socket = new_socket()?;
        net::connect(&socket, &address(cluster, node)?)?;
        UnixStream::from_std(socket.into()).map(Self)
    }

    pub fn send(&self, message: &impl Message, descriptor: Option<impl AsFd>) -> io::Result<()> {
        // The peer speaks only when spoken to. Saying so saves `receive` a call that finds nothing.
        self.0.try_io(Interest::READABLE, || Err::<(), _>(io::ErrorKind::WouldBlock.into())).ok();
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        let descriptors = descriptor.as_ref().map(|descriptor| [descriptor.as_fd()]);
        if let Some(descriptors) = &descriptors {
            control.push(SendAncillaryMessage::ScmRights(descriptors));
        }
        // The prefix keeps an empty message from looking like the end of the connection.
        let packet = message.encode_length_delimited_to_vec();
        net::sendmsg(&self.0, &[IoSlice::new(&packet)], &mut control, SendFlags::NOSIGNAL)?;
        Ok(())
    }

    pub async fn receive<M: Message + Default>(&self) -> io::Result<(M, Option<OwnedFd>)> {
        let receive = || {
            let mut packet = [0; MESSAGE_BYTES];
            let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
            let mut control = RecvAncillaryBuffer::new(&mut space);
            let buffers = &mut [IoSliceMut::new(&mut packet)];
            let length =
                net::recvmsg(&self.0, buffers, &mut control, RecvFlags::CMSG_CLOEXEC)?.bytes;
            let descriptor = control.drain().find_map(|message| match message {
                RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
                _ => None,
            });
            Ok((M::decode_length_delimited(&packet[..length.min(MESSAGE_BYTES)])?, descriptor))
        };
        self.0.async_io(Interest::READABLE, receive).await
    }
}

fn new_socket() -> io::Result<OwnedFd> {
    let flags = SocketFlags::NONBLOCK | SocketFlags::CLOEXEC;
    Ok(net::socket_with(AddressFamily::UNIX, SocketType::SEQPACKET, flags, None)?)
}

fn address(cluster: Fingerprint, node: NodeId) -> io::Result<SocketAddrUnix> {
    Ok(SocketAddrUnix::new_abstract_name(format!("dfs/1/{cluster}/{node}").as_bytes())?)
}
