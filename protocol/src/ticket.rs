//! Expiring claims, sealed by the namenode with a key that it shares with datanodes.
//!
//! A ticket is encoded [`Claims`] followed by their keyed BLAKE3 hash.

use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard};

use bytes::Bytes;
use prost::Message;

use crate::wire::{Claims, LocalRead, claims::Grant};
use crate::{Error, ErrorKind, Result};

#[derive(Clone)]
pub struct TicketKey {
    /// The first seals, and any opens. Never empty. Clones share them.
    keys: Arc<RwLock<Vec<[u8; 32]>>>,
    /// How far the namenode's clock is ahead of this node's. Clones share it.
    skew_ms: Arc<AtomicI64>,
}

impl TicketKey {
    pub fn new(key: [u8; 32]) -> Self {
        Self { keys: Arc::new(vec![key].into()), skew_ms: Arc::default() }
    }

    /// From now on seals with the first of `keys`, and opens with any.
    pub fn replace(&self, keys: &[Bytes]) -> Result<()> {
        let keys: Option<Vec<_>> = keys.iter().map(|key| key[..].try_into().ok()).collect();
        let keys = keys.filter(|keys| !keys.is_empty());
        *self.keys.write().unwrap_or_else(PoisonError::into_inner) =
            keys.ok_or_else(|| Error::corrupt("", "the ticket keys are malformed"))?;
        Ok(())
    }

    fn keys(&self) -> RwLockReadGuard<'_, Vec<[u8; 32]>> {
        self.keys.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// What the namenode's clock says when this node's says `own_ms`.
    pub fn namenode_ms(&self, own_ms: u64) -> u64 {
        own_ms.saturating_add_signed(self.skew_ms.load(Ordering::Relaxed))
    }

    /// Makes tickets expire by the namenode's clock, whatever this node's says.
    pub fn note_clocks(&self, namenode_ms: u64, own_ms: u64) {
        self.skew_ms.store(namenode_ms.wrapping_sub(own_ms) as i64, Ordering::Relaxed);
    }

    pub fn seal(&self, grant: Grant, expires_ms: u64) -> Bytes {
        self.seal_for("", grant, expires_ms)
    }

    /// A ticket whose streams count against the share of `user`.
    pub fn seal_for(&self, user: &str, grant: Grant, expires_ms: u64) -> Bytes {
        let claims = Claims { expires_ms, grant: Some(grant), user: user.into() };
        let mut ticket = Vec::with_capacity(claims.encoded_len() + blake3::OUT_LEN);
        claims.encode_raw(&mut ticket);
        let seal = blake3::keyed_hash(&self.keys()[0], &ticket);
        ticket.extend(seal.as_bytes());
        ticket.into()
    }

    /// What a genuine, unexpired ticket grants.
    pub fn open(&self, ticket: &[u8], now_ms: u64) -> Result<Grant> {
        self.open_with_user(ticket, now_ms).map(|(grant, _)| grant)
    }

    /// That, and whom it was sealed for.
    pub fn open_with_user(&self, ticket: &[u8], now_ms: u64) -> Result<(Grant, String)> {
        let (claims, seal) = ticket.split_last_chunk().ok_or_else(forged)?;
        // `Hash` compares in constant time.
        if self.keys().iter().all(|key| blake3::keyed_hash(key, claims) != *seal) {
            return Err(forged());
        }
        self.unexpired(claims, now_ms)
    }

    /// As [`open`](Self::open), for a request that OS user `uid` sent over a Unix socket.
    pub fn open_local(&self, request: &LocalRead, uid: u32, now_ms: u64) -> Result<Grant> {
        let proof = |key| local_proof(blake3::keyed_hash(&key, &request.claims).as_bytes(), uid);
        if self.keys().iter().all(|key| proof(*key) != request.proof[..]) {
            return Err(forged());
        }
        self.unexpired(&request.claims, now_ms).map(|(grant, _)| grant)
    }

    fn unexpired(&self, claims: &[u8], now_ms: u64) -> Result<(Grant, String)> {
        let claims = Claims::decode(claims)?;
        if claims.expires_ms < self.namenode_ms(now_ms) {
            return Err(Error::new(ErrorKind::Unauthenticated, "", "the ticket has expired"));
        }
        Ok((claims.grant.ok_or_else(forged)?, claims.user))
    }
}

impl LocalRead {
    /// Proves that OS user `uid` has `ticket`, without giving the ticket away.
    pub fn new(ticket: &Bytes, uid: u32) -> Result<Self> {
        let (claims, seal) = ticket.split_last_chunk().ok_or_else(forged)?;
        let proof = Bytes::copy_from_slice(local_proof(seal, uid).as_bytes());
        Ok(Self { claims: ticket.slice_ref(claims), proof, ..Self::default() })
    }
}

fn local_proof(seal: &[u8; 32], uid: u32) -> blake3::Hash {
    blake3::keyed_hash(seal, &uid.to_le_bytes())
}

fn forged() -> Error {
    Error::new(
        ErrorKind::Unauthenticated,
        "",
        "the ticket was not issued by this cluster, or its key has been replaced",
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::BlockId;

    static KEY: std::sync::LazyLock<TicketKey> =
        std::sync::LazyLock::new(|| TicketKey::new([7; 32]));
    const GRANT: Grant = Grant::Read(BlockId { epoch: 1, counter: 2 });

    #[test]
    fn only_a_whole_unexpired_ticket_of_this_key_opens() {
        let ticket = KEY.seal(GRANT, 100);
        assert_eq!(KEY.open(&ticket, 100).unwrap(), GRANT);
        assert!(KEY.open(&ticket, 101).is_err());
        assert!(TicketKey::new([8; 32]).open(&ticket, 0).is_err());
        for at in 0..ticket.len() {
            let mut changed = ticket.to_vec();
            changed[at] ^= 1;
            assert!(KEY.open(&changed, 0).is_err() && KEY.open(&ticket[..at], 0).is_err());
        }
    }

    #[test]
    fn a_local_proof_is_useless_to_another_os_user() {
        let request = LocalRead::new(&KEY.seal(GRANT, 100), 1000).unwrap();
        assert_eq!(KEY.open_local(&request, 1000, 0).unwrap(), GRANT);
        assert!(KEY.open_local(&request, 1001, 0).is_err());
    }
}
