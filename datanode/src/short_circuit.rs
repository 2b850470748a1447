//! Hands readers on this host a read-only descriptor, so that their reads skip the network.

use std::fs::File;
use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use dfs_protocol::wire::{Answer, LocalRead};
use dfs_protocol::{Error, Result, limits, now_ms};
use dfs_transport::Spell;
use dfs_transport::gate::{Gate, Origin, Pass};
use dfs_transport::local::{LocalListener, LocalSocket};
use rustix::fs::MemfdFlags;
use tokio::task::JoinSet;

use crate::{Node, serve};

/// What a reader does with a descriptor cannot be seen, so each counts as a read of this much.
const ASSUMED_READ_BYTES: u64 = 1 << 20;

/// A reader that is turned away uses QUIC.
pub async fn serve(node: Arc<Node>, listener: LocalListener) {
    let (gate, mut connections) = (Gate::for_sockets(), JoinSet::new());
    let refusing = Spell::of_accepting();
    loop {
        tokio::select! {
            accepted = listener.accept() => match accepted {
                Ok((socket, uid)) => {
                    refusing.end();
                    let (node, pass) = (node.clone(), gate.admit(Origin::User(uid)));
                    connections.spawn(async move {
                        pass.unless_expelled(answer_requests(&node, socket, uid, &pass)).await
                    });
                }
                Err(error) => {
                    refusing.fail(error);
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            },
            Some(_) = connections.join_next() => {}
        }
    }
}

async fn answer_requests(
    node: &Node,
    socket: LocalSocket,
    uid: u32,
    pass: &Pass,
) -> io::Result<()> {
    loop {
        let (request, _) = socket.receive::<LocalRead>().await?;
        if pass.is_proven() {
            node.traffic.read_locally.inc_by(request.bytes_read.min(limits::MAX_BLOCK_BYTES));
        }
        if request.claims.is_empty() && request.bytes_read > 0 {
            continue;
        }
        match open(node, &request, uid, pass).await {
            Ok(file) => socket.send(&Answer::default(), Some(file))?,
            Err(error) => socket.send(&Answer::new(0, Err::<Bytes, _>(error)), None::<File>)?,
        }
    }
}

async fn open(node: &Node, request: &LocalRead, uid: u32, pass: &Pass) -> Result<File> {
    let block = serve::readable_block(node.ticket_key.open_local(request, uid, now_ms())?)?;
    pass.prove_client();
    node.throttle.note_user(ASSUMED_READ_BYTES);
    let Some(read) = request.sums else {
        let replica = serve::open(node, block).await?;
        if request.direct && !node.passes.is_first(block, &replica, 0..replica.metadata()?.len()) {
            return Err(Error::unavailable(block, "it is better read through the page cache"));
        }
        return Ok(replica);
    };
    let sums = serve::sums(node, block, read).await?;
    let in_memory =
        rustix::fs::memfd_create("sums", MemfdFlags::CLOEXEC).map_err(io::Error::from)?;
    let mut in_memory = File::from(in_memory);
    in_memory.write_all(&sums)?;
    Ok(in_memory)
}
