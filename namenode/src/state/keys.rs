//! The keys of the table. Each starts with a letter; numbers are big-endian, so that they sort.

use std::cell::RefCell;

use dfs_protocol::{BlockId, InodeId, NodeId};

use crate::storage::table::Key;

pub const LOCK: u8 = b'L';
pub const TOKEN: u8 = b'T';

fn key(letter: u8, numbers: &[u64], rest: &[u8]) -> Key {
    // Keys are made by the dozen for each call, and most fit inside a `Key` with no allocation.
    thread_local!(static SCRATCH: RefCell<Vec<u8>> = RefCell::default());
    SCRATCH.with_borrow_mut(|key| {
        key.clear();
        key.push(letter);
        numbers.iter().for_each(|number| key.extend_from_slice(&number.to_be_bytes()));
        key.extend_from_slice(rest);
        key[..].into()
    })
}

/// The number at `place` among those that follow a key's letter.
pub fn number(key: &[u8], place: usize) -> u64 {
    let bytes = key.get(1 + 8 * place..).and_then(<[u8]>::first_chunk);
    bytes.copied().map_or(0, u64::from_be_bytes)
}

/// What follows a key's letter and first number.
pub fn name(key: &[u8]) -> &[u8] {
    key.get(9..).unwrap_or_default()
}

/// The block that a key ends with.
pub fn last_block(key: &[u8]) -> BlockId {
    let place = (key.len() / 8).saturating_sub(2);
    BlockId { epoch: number(key, place), counter: number(key, place + 1) }
}

/// The `Cluster`.
pub fn cluster() -> Key {
    key(b'C', &[], &[])
}

/// The `Counters`.
pub fn counters() -> Key {
    key(b'c', &[], &[])
}

/// How many blocks an epoch that has ended issued.
pub fn epoch(epoch: u64) -> Key {
    key(b'h', &[epoch], &[])
}

/// The generation at which an epoch ended.
pub fn epoch_end(epoch: u64) -> Key {
    key(b'H', &[epoch], &[])
}

/// Present while the brake is on.
pub fn brake() -> Key {
    key(b'K', &[], &[])
}

/// An `Inode`. The two roots have the parent 0. With an empty name, the prefix of a directory.
pub fn entry(parent: InodeId, name: &[u8]) -> Key {
    key(b'E', &[parent.0], name)
}

/// The `Inode` of a file that has no name yet.
pub fn unnamed(parent: InodeId, file: InodeId) -> Key {
    key(b'e', &[parent.0, file.0], &[])
}

/// The key of the `Inode` of a directory, or of a file that has a writer.
pub fn place(inode: InodeId) -> Key {
    key(b'I', &[inode.0], &[])
}

/// An attribute's value. With an empty name, the prefix of an inode's attributes.
pub fn xattr(inode: InodeId, name: &str) -> Key {
    key(b'X', &[inode.0], name.as_bytes())
}

/// How often a file has been truncated, if ever, for readers who know it only by its inode.
pub fn truncations(file: InodeId) -> Key {
    key(b'V', &[file.0], &[])
}

pub fn extents(file: InodeId) -> Key {
    key(b'F', &[file.0], &[])
}

/// The id of the published block that ends at `end` in its file.
pub fn extent(file: InodeId, end: u64) -> Key {
    key(b'F', &[file.0, end], &[])
}

/// A `Writer`.
pub fn writer(file: InodeId) -> Key {
    key(b'W', &[file.0], &[])
}

pub fn all_drafts() -> Key {
    key(b'w', &[], &[])
}

pub fn drafts(file: InodeId) -> Key {
    key(b'w', &[file.0], &[])
}

/// The id of a block that a writer has open.
pub fn draft(file: InodeId, hash_offset: u64) -> Key {
    key(b'w', &[file.0, hash_offset], &[])
}

pub fn blocks() -> Key {
    key(b'B', &[], &[])
}

/// A `Block`.
pub fn block(id: BlockId) -> Key {
    key(b'B', &[id.epoch, id.counter], &[])
}

pub fn unsettled_blocks() -> Key {
    key(b'b', &[], &[])
}

/// Marks a block that has too few or too many replicas.
pub fn unsettled(id: BlockId) -> Key {
    key(b'b', &[id.epoch, id.counter], &[])
}

pub fn replicas(node: NodeId) -> Key {
    key(b'N', &[node.0], &[])
}

/// Marks a recorded replica.
pub fn replica(node: NodeId, id: BlockId) -> Key {
    key(b'N', &[node.0, id.epoch, id.counter], &[])
}

pub fn datanodes() -> Key {
    key(b'D', &[], &[])
}

/// A `Datanode`.
pub fn datanode(node: NodeId) -> Key {
    key(b'D', &[node.0], &[])
}

pub fn joined_nodes() -> Key {
    key(b'J', &[], &[])
}

/// A `JoinedNode`.
pub fn joined_node(node: NodeId) -> Key {
    key(b'J', &[node.0], &[])
}

/// A `Scrub`.
pub fn scrub(node: NodeId) -> Key {
    key(b'v', &[node.0], &[])
}

pub fn graves() -> Key {
    key(b'G', &[], &[])
}

/// A key that no grave comes before. Scans start there, beyond the traces of those that were freed.
pub fn first_grave() -> Key {
    key(b'g', &[], &[])
}

/// A `Grave`. Newer inodes come first, so that children tend to go before their directory does.
pub fn grave(deleted_ms: u64, inode: InodeId) -> Key {
    key(b'G', &[deleted_ms, !inode.0], &[])
}

/// A `Session`. With an empty digest, the prefix of them all.
pub fn session(digest: &[u8]) -> Key {
    key(b'S', &[], digest)
}

/// The `Answer` that a session was given.
pub fn reply(session: &[u8], sequence: u64) -> Key {
    key(b'R', &[], &[session, &sequence.to_be_bytes()].concat())
}

/// Marks a writer, lock or token, by its key, as ending with a session.
pub fn owned(session: &[u8], thing: &[u8]) -> Key {
    key(b'O', &[], &[session, thing].concat())
}

/// A `Lock`.
pub fn lock(name: &str) -> Key {
    key(LOCK, &[], name.as_bytes())
}

/// A `User`. With an empty name, the prefix of them all.
pub fn user(name: &str) -> Key {
    key(b'U', &[], name.as_bytes())
}

/// A `Token`. With an empty id, the prefix of them all.
pub fn token(id: &str) -> Key {
    key(TOKEN, &[], id.as_bytes())
}

/// A `Grant`. With an empty hash, the prefix of them all.
pub fn grant(hash: &[u8]) -> Key {
    key(b'A', &[], hash)
}
