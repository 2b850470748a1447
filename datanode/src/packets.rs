//! Reads a write's packets off its stream.

use bytes::Bytes;
use dfs_protocol::checksum::{self, CHUNK_BYTES};
use dfs_protocol::wire::{Packet, WriteGrant};
use dfs_protocol::{Error, Result, limits};
use dfs_transport::quic::Receiver;

use crate::Node;

const SMALL_BYTES: u32 = 64 << 10;

#[derive(Clone)]
pub struct Received {
    pub packet: Packet,
    pub data: Vec<Bytes>,
}

impl Received {
    pub fn is_small_block(&self) -> bool {
        self.packet.offset == 0 && self.packet.last && self.packet.length <= SMALL_BYTES
    }
}

pub struct Packets<'a> {
    pub node: &'a Node,
    pub upstream: &'a mut Receiver,
    pub grant: &'a WriteGrant,
    /// Set for the last node of a chain.
    pub checks_hashes: bool,
}

impl Packets<'_> {
    pub async fn next(&mut self) -> Result<Received> {
        let (grant, block) = (self.grant, self.grant.block.unwrap_or_default());
        let packet: Packet = self.upstream.message().await?;
        let length = packet.length as usize;
        if length > limits::PACKET_BYTES + CHUNK_BYTES {
            return Err(Error::invalid(block, format!("a packet of {length} bytes is too large")));
        }
        let is_within_block = checksum::is_hashable(grant.hash_offset, grant.capacity)
            && packet.offset == checksum::chunk_start(packet.offset)
            && packet.offset.saturating_add(length as u64) <= grant.capacity;
        if !is_within_block {
            return Err(Error::invalid(block, "the packet has no place in the block"));
        }
        self.node.throttle.note_user(length as u64);
        let data = self.upstream.pieces(length).await?;
        self.node.traffic.received.inc_by(length as u64);
        if packet.last {
            self.upstream.end().await?;
        }
        let hash = || checksum::hash_chunks(grant.hash_offset + packet.offset, &data);
        if self.checks_hashes && hash().as_flattened() != packet.sums {
            return Err(Error::corrupt(block, "a packet was damaged on its way"));
        }
        Ok(Received { packet, data })
    }
}
