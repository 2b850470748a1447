//! Adds one stream's packets to a replica. Bytes that are there already are never written again.

use std::fs::{File, OpenOptions};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use dfs_disk::DirectWriter;
use dfs_protocol::checksum::{self, CHUNK_BYTES, SUM_BYTES, Sum};
use dfs_protocol::wire::{Packet, WriteBlock, WriteGrant};
use dfs_protocol::{BlockId, Context, Error, Generation, Result, pieces};

use super::sidecar::{self, Sidecar};
use super::syncs::{DataFile, PendingSync};
use super::{Claim, Disk, Store, claims, hash_rest};

/// Up to this size, hashing a replica when asked is cheaper than keeping a sidecar.
const SIDECARLESS_BYTES: u64 = 64 << 10;
/// A short packet is likely to be followed by a sync or a pause, and is not worth a large buffer.
const LEAST_DIRECT_BYTES: u32 = 64 << 10;

pub struct ReplicaWriter {
    block: BlockId,
    generation: Generation,
    path: PathBuf,
    data: Arc<DataFile>,
    sidecar: Option<Arc<Sidecar>>,
    capacity: u64,
    length: u64,
    /// The hashes of the latest full chunks, which the sidecar lacks.
    unwritten_sums: Vec<Sum>,
    /// Whether a file was made since the last sync, whose name must be synced too.
    made_file: bool,
    /// Bytes before this go through the page cache.
    cached_length: u64,
    /// Holds the latest bytes. It lasts until the next sync.
    direct: Option<DirectWriter>,
}

impl ReplicaWriter {
    /// Opens a replica at `write.resume_at`, cutting off whatever an earlier stream left beyond it.
    /// A new one goes on `chosen`.
    pub fn open(
        store: &Store,
        chosen: Result<Arc<Disk>>,
        claim: Claim,
        grant: &WriteGrant,
        write: &WriteBlock,
    ) -> Result<Self> {
        let (block, generation, resume_at) = (claim.block, claim.generation, write.resume_at);
        let allowed = if grant.first { 0..=0 } else { grant.published_length..=grant.capacity };
        if !allowed.contains(&resume_at)
            || !checksum::is_hashable(grant.hash_offset, grant.capacity)
        {
            return Err(Error::invalid(
                block,
                format!("the ticket does not allow writing at {resume_at}"),
            ));
        }
        let existing = store.copies(block).into_iter().next();
        if let Some(existing) = &existing
            && (grant.first || existing.fence()? >= generation)
        {
            return Err(claims::superseded(block));
        }
        if let (Some(existing), Some(content)) = (&existing, &grant.must_hold) {
            existing.disk.heed(existing.check(content, &drop).about(block))?;
        }
        let disk = match existing {
            Some(existing) if resume_at > 0 || existing.disk.available() > 0 => existing.disk,
            None if resume_at > 0 => return Err(store.absent(block)),
            _ => chosen?,
        };
        let path = disk.heed(disk.prepared_path(block))?;
        let mut options = OpenOptions::new();
        options.read(true).write(true).mode(0o600).create(resume_at == 0).create_new(grant.first);
        let file = disk.heed(options.open(&path).about(block))?;
        let mut writer = Self {
            block,
            generation,
            path,
            data: Arc::new(DataFile::new(file, disk, claim, resume_at)),
            sidecar: None,
            capacity: grant.capacity,
            length: resume_at,
            unwritten_sums: Vec::new(),
            made_file: true,
            cached_length: write.cached_length,
            direct: None,
        };
        if !grant.first {
            let cut = writer.cut_back(grant.hash_offset).about(block);
            writer.disk().heed(cut)?;
        }
        Ok(writer)
    }

    pub fn disk(&self) -> &Disk {
        self.data.disk()
    }

    /// Keeps what was written though it is not synced, since the journal will make it durable.
    pub fn leave_to_journal(self) {
        self.data.keep_unsynced();
    }

    fn cut_back(&mut self, hash_offset: u64) -> Result<()> {
        if self.data.file().metadata()?.len() < self.length {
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
        sidecar.begin(self.generation, full_chunks)?;
        sidecar.sync()?;
        self.data.file().set_len(self.length)?;
        let stored = sidecar.sums(full_chunks)?;
        let stored_count = stored.len();
        self.unwritten_sums = hash_rest(
            self.data.file(),
            stored,
            hash_offset,
            checksum::chunk_start(self.length),
            &drop,
        )?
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
            return Err(Error::invalid(self.block, "the packet is malformed or out of place"));
        }
        let new =
            pieces::slice(data, (self.length - packet.offset) as usize..packet.length as usize);
        let wants_sync = packet.sync || packet.last;
        if self.length >= self.cached_length && packet.length >= LEAST_DIRECT_BYTES && !wants_sync {
            self.direct = self.direct.take().or_else(|| DirectWriter::at(self.length));
        }
        let write = |file: &File| {
            let Some(direct) = &mut self.direct else {
                return dfs_disk::write_pieces(file, self.length, &new);
            };
            new.iter().try_for_each(|piece| direct.write(file, piece))?;
            self.direct.take_if(|_| wants_sync).map_or(Ok(()), |direct| direct.finish(file))
        };
        self.data.extend(end, write).about(self.block)?;
        self.length = end;
        self.unwritten_sums
            .extend(&packet.sums.as_chunks().0[..packet.length as usize / CHUNK_BYTES]);
        let sync = wants_sync.then(|| self.prepare_sync()).transpose();
        self.disk().heed(sync.about(self.block))
    }

    fn prepare_sync(&mut self) -> io::Result<PendingSync> {
        if self.sidecar.is_none() && self.length > SIDECARLESS_BYTES {
            let sidecar = Sidecar::open_or_create(&self.path)?;
            sidecar.begin(self.generation, 0)?;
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
        PendingSync { length: self.length, data: self.data.clone(), sidecar: None, dir }
    }
}
