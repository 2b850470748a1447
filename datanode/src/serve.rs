//! Checks each QUIC stream's ticket, and answers reads. Readers verify what they are sent.

use std::fs::File;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use dfs_disk::DirectReader;
use dfs_protocol::checksum::CHUNK_BYTES;
use dfs_protocol::wire::block_request::Action;
use dfs_protocol::wire::claims::Grant;
use dfs_protocol::wire::{Answer, BlockRequest, Nothing, ReadBlock, ReadSums};
use dfs_protocol::{BlockId, Error, ErrorKind, Result, limits, now_ms};
use dfs_transport::quic::{Sender, Stream};

use crate::{Node, blocking, pipeline, shares};

/// How long a stream may be open with no request on it.
const REQUEST_LIMIT: Duration = Duration::from_secs(30);
/// Small enough to be encrypted while it is still in the core's cache.
const PIECE_BYTES: u64 = 256 << 10;
/// A stream holds a piece for as long as its reader stalls.
const CROWDED_PIECE_BYTES: u64 = 64 << 10;

#[derive(Clone, Copy)]
enum Reader {
    User,
    Repair,
}

pub async fn stream(node: Arc<Node>, mut stream: Stream) {
    let request = tokio::time::timeout(REQUEST_LIMIT, stream.receiver.message()).await;
    let Ok(Ok(BlockRequest { ticket, action })) = request else { return };
    let admitted = node.ticket_key.open_with_user(&ticket, now_ms());
    let admitted = admitted.and_then(|(grant, user)| Ok((grant, node.shares.admit(&user)?)));
    match admitted {
        Ok((grant, place)) => place.serve(serve(&node, Ok(grant), ticket, action, stream)).await,
        Err(error) => Box::pin(serve(&node, Err(error), ticket, action, stream)).await,
    }
}

async fn serve(
    node: &Node,
    grant: Result<Grant>,
    ticket: Bytes,
    action: Option<Action>,
    stream: Stream,
) {
    if let Some(Action::Write(write)) = action {
        // Boxed, so that a read does not carry the size of a write.
        return Box::pin(pipeline::receive(node, grant, ticket, write, stream)).await;
    }
    let Stream { mut sender, mut receiver } = stream;
    let outcome = match (grant.and_then(readable_block), action) {
        (Ok(block), Some(Action::Read(read))) => {
            send_range(node, block, read, Reader::User, &mut sender).await
        }
        (Ok(block), Some(Action::Copy(read))) => {
            send_range(node, block, read, Reader::Repair, &mut sender).await
        }
        (Ok(block), Some(Action::Sums(read))) => match sums(node, block, read).await {
            Ok(sums) => sender.message_and_bytes(&Answer::default(), &[sums]).await,
            Err(error) => refuse(&mut sender, error).await,
        },
        (Ok(_), _) => refuse(&mut sender, Error::of(ErrorKind::Unsupported, "the request")).await,
        (Err(error), _) => refuse(&mut sender, error).await,
    };
    if outcome.is_ok() {
        sender.finish();
        tokio::time::timeout(REQUEST_LIMIT, receiver.end()).await.ok();
    }
}

pub fn readable_block(grant: Grant) -> Result<BlockId> {
    match grant {
        Grant::Read(block) => Ok(block),
        _ => Err(Error::new(ErrorKind::Unauthenticated, "", "the ticket is not for reading")),
    }
}

pub async fn open(node: &Node, block: BlockId) -> Result<File> {
    if let Some(file) = node.store.open_if_cached(block) {
        return Ok(file);
    }
    let store = node.store.clone();
    blocking(move || store.open_replica(block)).await
}

pub async fn sums(node: &Node, block: BlockId, read: ReadSums) -> Result<Bytes> {
    let store = node.store.clone();
    blocking(move || Ok(store.sums(block, read.hash_offset, read.length)?.into_flattened().into()))
        .await
}

async fn refuse(sender: &mut Sender, error: Error) -> Result<()> {
    sender.answer(Err::<Nothing, _>(error)).await
}

/// A failure after the answer can only break the stream.
async fn send_range(
    node: &Node,
    block: BlockId,
    read: ReadBlock,
    reader: Reader,
    sender: &mut Sender,
) -> Result<()> {
    let mut range = read.offset..read.offset.saturating_add(read.length);
    let start = async {
        let mut file = open(node, block).await?;
        if is_worth_direct(&range) && node.passes.is_first(block, &file, range.clone()) {
            let whole = range.clone();
            let read = move || Ok(DirectReader::new(file).and_then(|it| it.read(&whole)));
            if let Some(bytes) = blocking(read).await? {
                return Ok((bytes, None));
            }
            file = open(node, block).await?;
        }
        if range.end - range.start > PIECE_BYTES && file.metadata()?.len() < range.end {
            return Err(Error::corrupt(block, "the replica is too short"));
        }
        let file = Arc::new(file);
        Ok((next_piece(&file, &mut range).await?, Some(file)))
    };
    let (first, file) = match start.await {
        Ok(started) => started,
        Err(error) => return refuse(sender, error).await,
    };
    let account = async |piece: Bytes| {
        let bytes = piece.len() as u64;
        match reader {
            Reader::User => {
                node.throttle.note_user(bytes);
                node.traffic.sent.inc_by(bytes);
            }
            Reader::Repair => {
                node.throttle.wait(bytes).await;
                node.traffic.sent_for_repair.inc_by(bytes);
            }
        }
        piece
    };
    sender.message_and_bytes(&Answer::default(), &[account(first).await]).await?;
    while let Some(file) = file.as_ref().filter(|_| !range.is_empty()) {
        sender.bytes(account(next_piece(file, &mut range).await?).await).await?;
    }
    Ok(())
}

/// A direct read is made, and held, all at once.
fn is_worth_direct(range: &Range<u64>) -> bool {
    let most = (limits::PACKET_BYTES + CHUNK_BYTES) as u64;
    (PIECE_BYTES + 1..=most).contains(&(range.end - range.start)) && !shares::is_crowded()
}

async fn next_piece(file: &Arc<File>, range: &mut Range<u64>) -> Result<Bytes> {
    let most = if shares::is_crowded() { CROWDED_PIECE_BYTES } else { PIECE_BYTES };
    let piece = range.start..range.end.min(range.start.saturating_add(most));
    range.start = piece.end;
    if let Some(bytes) = dfs_disk::read_if_cached(file, &piece) {
        return Ok(bytes);
    }
    let file = file.clone();
    blocking(move || dfs_disk::read_range(&file, piece)).await
}
