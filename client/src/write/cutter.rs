//! Cuts a block's bytes into hashed packets.

use bytes::Bytes;
use dfs_protocol::checksum::{self, CHUNK_BYTES, Sum};
use dfs_protocol::pieces;
use dfs_protocol::wire::{BlockContent, Packet};
use tokio::sync::OwnedSemaphorePermit;

/// The chain syncs this often without being waited for, which frees what the writer holds.
const SYNC_EVERY_BYTES: u64 = 16 << 20;

/// What is wanted of a block after a piece.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Then {
    Continue,
    /// Sync, and report what it holds.
    Sync,
    /// The same, and nothing follows.
    Finish,
}

pub(super) struct Piece {
    pub bytes: Bytes,
    pub then: Then,
    /// Asks for a sync just to have `budget` back.
    pub wants_ack: bool,
    pub budget: Option<OwnedSemaphorePermit>,
}

/// A packet that the chain has not yet synced.
pub(super) struct Unacked {
    pub header: Packet,
    pub data: Vec<Bytes>,
    /// The block up to the end of this packet, if the file wants a report.
    pub content: Option<BlockContent>,
    _budget: Option<OwnedSemaphorePermit>,
}

/// Turns pieces into packets that start on a chunk boundary, and hashes them.
pub(super) struct Cutter {
    hash_offset: u64,
    pub length: u64,
    /// Of the full chunks.
    sums: Vec<Sum>,
    /// The bytes after the full chunks.
    partial: Bytes,
    /// Kept because a block of one chunk needs it for its root hash.
    first_chunk: Bytes,
    asked_sync_at: u64,
}

impl Cutter {
    /// `sums` and `partial` describe what the block already holds.
    pub fn new(hash_offset: u64, sums: Vec<Sum>, partial: Bytes) -> Self {
        let length = (sums.len() * CHUNK_BYTES + partial.len()) as u64;
        Self {
            hash_offset,
            length,
            sums,
            partial,
            first_chunk: Bytes::new(),
            asked_sync_at: length,
        }
    }

    pub fn cut(&mut self, piece: Piece) -> Unacked {
        let offset = checksum::chunk_start(self.length);
        self.length += piece.bytes.len() as u64;
        let mut data: Vec<_> = [self.partial.clone(), piece.bytes]
            .into_iter()
            .filter(|part| !part.is_empty())
            .collect();
        let mut length = (self.length - offset) as usize;
        let full_length = length - length % CHUNK_BYTES;
        self.partial = pieces::join(pieces::slice(&data, full_length..length));
        // A partial chunk would be sent again anyway, and whole ones can go straight to a disk.
        if piece.then == Then::Continue && !piece.wants_ack && full_length > 0 {
            (data, length) = (pieces::slice(&data, 0..full_length), full_length);
        }
        let sums = checksum::hash_chunks(self.hash_offset + offset, &data);
        self.sums.extend(&sums);
        if offset == 0 && length <= CHUNK_BYTES {
            self.first_chunk = pieces::join(data.clone());
        }
        let describe =
            || BlockContent::new(self.hash_offset, self.length, &self.sums, &self.first_chunk);
        let content = (piece.then != Then::Continue).then(describe);
        self.sums.truncate(self.length as usize / CHUNK_BYTES);
        let sync = content.is_some()
            || piece.wants_ack
            || self.length - self.asked_sync_at >= SYNC_EVERY_BYTES;
        if sync {
            self.asked_sync_at = self.length;
        }
        let (sums, last) = (sums.into_flattened().into(), piece.then == Then::Finish);
        Unacked {
            header: Packet { offset, length: length as u32, sums, sync, last },
            data,
            content,
            _budget: piece.budget,
        }
    }
}
