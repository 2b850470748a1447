//! Adds one stream's packets to a replica. Bytes that are there already are never written again.

use std::fs::{File, OpenOptions};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use dfs_protocol::checksum::{self, CHUNK_BYTES, SUM_BYTES, Sum};
use dfs_protocol::wire::{Packet, WriteBlock, WriteGrant};
use dfs_protocol::{Context, Error, Result, pieces};

use super::sidecar::{self, Sidecar};
use super::{Claim, Store, claims, hash_rest};

/// Up to this size, hashing a replica when asked is cheaper than keeping a sidecar.
const SIDECARLESS_BYTES: u64 = 64 << 10;
/// Beyond this, only a chain's first node keeps a replica in its page cache. Readers try that node
/// first, so the other copies would just push out data that is being used.
const CACHED_EVERYWHERE_BYTES: u64 = 8 << 20;

pub struct ReplicaWriter {
    claim: Claim,
    path: PathBuf,
    data: Arc<File>,
    sidecar: Option<Arc<Sidecar>>,
    capacity: u64,
    length: u64,
    /// The hashes of the latest full chunks, which the sidecar lacks.
    unwritten_sums: Vec<Sum>,
    /// Whether a file was made since the last sync, whose name must be synced too.
    made_file: bool,
    is_forwarded: bool,
}

impl ReplicaWriter {
    /// Opens a replica at `write.resume_at`, cutting off whatever an earlier stream left beyond it.
    pub fn open(
        store: &Store,
        claim: Claim,
        grant: &WriteGrant,
        write: &WriteBlock,
    ) -> Result<Self> {
        let (block, resume_at) = (claim.block, write.resume_at);
        let allowed = if grant.first { 0..=0 } else { grant.published_length..=grant.capacity };
        if !allowed.contains(&resume_at)
            || !checksum::is_hashable(grant.hash_offset, grant.capacity)
        {
            return Err(Error::invalid(
                block,
                format!("the ticket does not allow writing at {resume_at}"),
            ));
        }
        if !grant.first && store.generation(block)? >= claim.generation {
            return Err(claims::superseded(block));
        }
        let path = store.prepared_path(block)?;
        let mut options = OpenOptions::new();
        options.read(true).write(true).mode(0o600).create(resume_at == 0).create_new(grant.first);
        let data = Arc::new(options.open(&path).about(block)?);
        let mut writer = Self {
            claim,
            path,
            data,
            sidecar: None,
            capacity: grant.capacity,
            length: resume_at,
            unwritten_sums: Vec::new(),
            made_file: true,
            is_forwarded: write.forwarded,
        };
        if !grant.first {
            writer.cut_back(grant.hash_offset).about(block)?;
        }
        Ok(writer)
    }

    fn cut_back(&mut self, hash_offset: u64) -> Result<()> {
        if self.data.metadata()?.len() < self.length {
            return Err(Error::corrupt("", "the replica is too short"));
        }
        // A sidecar tells the journal that this replica no longer depends on it.
        if !sidecar::path_beside(&self.path).exists() {
            self.prepare_data_sync().run()?;
            self.made_file = true;
        }
        // The fence is durable before anything is cut.
        let (sidecar, full_chunks) =
            (Sidecar::open_or_create(&self.path)?, self.length as usize / CHUNK_BYTES);
        sidecar.begin(self.claim.generation, full_chunks)?;
        sidecar.sync()?;
        self.data.set_len(self.length)?;
        let stored = sidecar.sums(full_chunks)?;
        let stored_count = stored.len();
        self.unwritten_sums =
            hash_rest(&self.data, stored, hash_offset, checksum::chunk_start(self.length))?
                .split_off(stored_count);
        self.sidecar = Some(Arc::new(sidecar));
        Ok(())
    }

    /// Writes a packet. If it asks for a sync, that is returned to be run alongside later writes.
    pub fn write(&mut self, packet: &Packet, data: &[Bytes]) -> Result<Option<PendingSync>> {
        let end = packet.offset.saturating_add(packet.length.into());
        let is_next = packet.offset == checksum::chunk_start(self.length)
            && (self.length..=self.capacity).contains(&end);
        if !is_next || packet.sums.len() != checksum::chunk_count(packet.length.into()) * SUM_BYTES
        {
            return Err(Error::invalid(
                self.claim.block,
                "the packet is malformed or out of place",
            ));
        }
        let new =
            pieces::slice(data, (self.length - packet.offset) as usize..packet.length as usize);
        dfs_disk::write_pieces(&self.data, self.length, &new).about(self.claim.block)?;
        self.length = end;
        self.unwritten_sums
            .extend(&packet.sums.as_chunks().0[..packet.length as usize / CHUNK_BYTES]);
        (packet.sync || packet.last)
            .then(|| self.prepare_sync())
            .transpose()
            .about(self.claim.block)
    }

    fn prepare_sync(&mut self) -> io::Result<PendingSync> {
        if self.sidecar.is_none() && self.length > SIDECARLESS_BYTES {
            let sidecar = Sidecar::open_or_create(&self.path)?;
            sidecar.begin(self.claim.generation, 0)?;
            (self.sidecar, self.made_file) = (Some(Arc::new(sidecar)), true);
        }
        let changed_sidecar = self.sidecar.clone().filter(|_| !self.unwritten_sums.is_empty());
        if let Some(sidecar) = &changed_sidecar {
            let first_chunk = self.length as usize / CHUNK_BYTES - self.unwritten_sums.len();
            sidecar.write_sums(first_chunk, &self.unwritten_sums)?;
            self.unwritten_sums.clear();
        }
        Ok(PendingSync { sidecar: changed_sidecar, ..self.prepare_data_sync() })
    }

    fn prepare_data_sync(&mut self) -> PendingSync {
        let dir =
            self.path.parent().filter(|_| std::mem::take(&mut self.made_file)).map(Into::into);
        let evicts = self.is_forwarded && self.length > CACHED_EVERYWHERE_BYTES;
        PendingSync { length: self.length, data: self.data.clone(), sidecar: None, dir, evicts }
    }
}

/// What makes a replica's first `length` bytes durable, once the syncs before it have run.
pub struct PendingSync {
    length: u64,
    data: Arc<File>,
    sidecar: Option<Arc<Sidecar>>,
    dir: Option<PathBuf>,
    evicts: bool,
}

impl PendingSync {
    /// Returns the length that is now durable.
    pub fn run(self) -> Result<u64> {
        self.data.sync_data()?;
        self.sidecar.map_or(Ok(()), |sidecar| sidecar.sync())?;
        self.dir.map_or(Ok(()), |dir| dfs_disk::sync_dir(&dir))?;
        if self.evicts {
            dfs_disk::evict(&self.data, self.length);
        }
        Ok(self.length)
    }
}
