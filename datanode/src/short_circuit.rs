//! Hands readers on this host a read-only descriptor, so that their reads skip the network.

use std::fs::File;
use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use dfs_protocol::wire::{Answer, LocalRead};
use dfs_protocol::{Result, now_ms};
use dfs_transport::local::{LocalListener, LocalSocket};
use rustix::fs::MemfdFlags;
use tokio::task::JoinSet;

use crate::{Node, serve};

/// Readers beyond these are turned away, and use QUIC.
const MOST_CONNECTIONS: usize = 4096;

pub async fn serve(node: Arc<Node>, listener: LocalListener) {
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            accepted = listener.accept() => match accepted {
                Ok((socket, uid)) if connections.len() < MOST_CONNECTIONS => {
                    connections.spawn(answer_requests(node.clone(), socket, uid));
                }
                Ok(_) => {}
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a local reader");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            },
            Some(_) = connections.join_next() => {}
        }
    }
}

async fn answer_requests(node: Arc<Node>, socket: LocalSocket, uid: u32) -> io::Result<()> {
    loop {
        let (request, _) = socket.receive().await?;
        match open(&node, &request, uid).await {
            Ok(file) => socket.send(&Answer::default(), Some(file))?,
            Err(error) => socket.send(&Answer::new(0, Err::<Bytes, _>(error)), None::<File>)?,
        }
    }
}

async fn open(node: &Node, request: &LocalRead, uid: u32) -> Result<File> {
    let block = serve::readable_block(node.ticket_key.open_local(request, uid, now_ms())?)?;
    let Some(read) = request.sums else { return serve::open(node, block).await };
    let sums = serve::sums(node, block, read).await?;
    let in_memory =
        rustix::fs::memfd_create("sums", MemfdFlags::CLOEXEC).map_err(io::Error::from)?;
    let mut in_memory = File::from(in_memory);
    in_memory.write_all(&sums)?;
    Ok(in_memory)
}
