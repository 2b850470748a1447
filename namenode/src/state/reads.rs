//! Questions about the namespace. None changes anything, not even an access time.

use bytes::Bytes;
use dfs_protocol::wire::claims::Grant;
use dfs_protocol::wire::{
    Acl, Caller, CheckAccess, List, Listing, Locate, LocatedBlock, Open, OpenGrant, OpenedFile,
    Status, Summary, Xattr, Xattrs,
};
use dfs_protocol::{EXECUTE, Error, ErrorKind, InodeId, READ, Result};
use prost::Message;
use prost::encoding::{encode_varint, encoded_len_varint};

use super::access::{denied, require};
use super::attributes::TRUSTED;
use super::inode::Inode;
use super::subtree::SubtreeNeed;
use super::{State, SubtreeCheck, acl, keys};

const PAGE_ENTRIES: usize = 1000;
const PAGE_BLOCKS: usize = 256;
/// Addresses in a page of blocks, which bounds its size whatever the replication.
const PAGE_ADDRESSES: usize = 4096;
const HANDLE_MS: u64 = 7 * 24 * 60 * 60 * 1000;
/// The protobuf key of a length-delimited field 1: `Listing.entries`, and `Status.name`.
const FIRST_FIELD: u8 = (1 << 3) | 2;

impl State {
    pub fn stat(&self, caller: &Caller, path: &str) -> Result<Status> {
        Ok(self.find(caller, path, 0)?.entry.inode.status)
    }

    /// An encoded [`Listing`]. Each entry is copied from its row as it is, behind its name.
    pub fn list(&self, caller: &Caller, request: &List) -> Result<Bytes> {
        let path = &request.path;
        let inode = self.find(caller, path, 0)?.directory(path)?.entry.inode;
        require(caller, &inode, READ | EXECUTE, path, || path.clone())?;
        let after = keys::entry(inode.id(), request.start_after.as_bytes());
        let mut rows = self.table.scan_after(keys::entry(inode.id(), b""), &after)?;
        let mut page =
            Vec::with_capacity(16 + 96 * PAGE_ENTRIES.min(inode.status.children as usize));
        for row in rows.by_ref().take(PAGE_ENTRIES) {
            let (key, value) = row?;
            let (name, status) = (keys::name(&key), Inode::encoded_status(&value)?);
            let length = 1 + encoded_len_varint(name.len() as u64) + name.len() + status.len();
            page.push(FIRST_FIELD);
            encode_varint(length as u64, &mut page);
            page.push(FIRST_FIELD);
            encode_varint(name.len() as u64, &mut page);
            page.extend_from_slice(name);
            page.extend_from_slice(status);
        }
        let more = rows.next().transpose()?.is_some();
        Listing { entries: vec![], more, directory: inode.id().0 }.encode_raw(&mut page);
        Ok(page.into())
    }

    pub fn open_file(&self, caller: &Caller, request: &Open, now_ms: u64) -> Result<OpenedFile> {
        let path = &request.path;
        let inode = self.find(caller, path, READ)?.file(path)?.entry.inode;
        let blocks = match request.offset < inode.status.length {
            true => self.page_of_blocks(caller, inode.id(), request.offset, now_ms)?,
            false => vec![],
        };
        let grant = Grant::Open(OpenGrant {
            user: caller.user.clone(),
            inode: inode.id().0,
            length: inode.status.length,
            truncations: inode.truncations,
        });
        let handle = self.handle_key.seal(grant, now_ms + HANDLE_MS);
        Ok(OpenedFile { handle, blocks, status: Some(inode.status) })
    }

    pub fn locate(
        &self,
        caller: &Caller,
        request: &Locate,
        now_ms: u64,
    ) -> Result<Vec<LocatedBlock>> {
        let grant = match self.handle_key.open(&request.handle, now_ms)? {
            Grant::Open(grant) if grant.user == caller.user => grant,
            _ => return Err(denied("", "this user did not open the file")),
        };
        let file = InodeId(grant.inode);
        let mut blocks = self.page_of_blocks(caller, file, request.offset, now_ms)?;
        // The caller may have lost the right to read what was written since.
        blocks.retain(|block| block.offset < grant.length);
        let truncations = self.table.get(&keys::truncations(file))?.unwrap_or(0u64);
        if truncations != grant.truncations
            || blocks.first().is_none_or(|it| it.offset > request.offset)
        {
            let cause = "the file was deleted, replaced or truncated while it was being read";
            return Err(Error::new(ErrorKind::NotFound, "", cause));
        }
        Ok(blocks)
    }

    fn page_of_blocks(
        &self,
        caller: &Caller,
        file: InodeId,
        offset: u64,
        now_ms: u64,
    ) -> Result<Vec<LocatedBlock>> {
        let (mut blocks, mut addresses) = (Vec::new(), 0);
        for (end, id) in self.extents(file, offset, PAGE_BLOCKS)? {
            let block = self.located(&caller.user, id, &self.known_block(id)?, end, now_ms)?;
            addresses += block.nodes.len();
            blocks.push(block);
            if addresses >= PAGE_ADDRESSES {
                break;
            }
        }
        Ok(blocks)
    }

    pub fn acl(&self, caller: &Caller, path: &str) -> Result<Acl> {
        let inode = self.find(caller, path, 0)?.entry.inode;
        Ok(Acl { entries: acl::whole(&inode), status: Some(inode.status) })
    }

    pub fn xattrs(&self, caller: &Caller, path: &str) -> Result<Xattrs> {
        let id = self.find(caller, path, READ)?.inode().id();
        let rows = self.table.scan(keys::xattr(id, ""))?.decoded();
        let xattr = |(key, value): (sled::IVec, _)| Xattr {
            name: String::from_utf8_lossy(keys::name(&key)).into(),
            value,
        };
        let mut xattrs: Vec<_> = rows.map(|row| row.map(xattr)).collect::<Result<_>>()?;
        xattrs.retain(|xattr| caller.superuser || !xattr.name.starts_with(TRUSTED));
        Ok(Xattrs { xattrs })
    }

    /// The summary may be given out once the check is done.
    pub fn summarize(&self, caller: &Caller, path: &str) -> Result<(Summary, SubtreeCheck)> {
        let inode = self.find(caller, path, 0)?.entry.inode;
        let totals = inode.totals();
        let summary = Summary {
            directories: totals.directories as u64,
            files: totals.files as u64,
            length: totals.length as u64,
            space: totals.space as u64,
            name_quota: inode.name_quota,
            space_quota: inode.space_quota,
        };
        Ok((summary, SubtreeCheck::begin(caller, SubtreeNeed::Summary, &inode, path)?))
    }

    pub fn check_access(&self, caller: &Caller, request: &CheckAccess) -> Result<()> {
        if request.permission > 7 {
            return Err(Error::invalid(&request.path, "a permission is from 0 to 7"));
        }
        self.find(caller, &request.path, request.permission).map(drop)
    }
}
