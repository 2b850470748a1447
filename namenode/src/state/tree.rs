//! Finding inodes, by path and by id.

use dfs_protocol::wire::{Caller, Status};
use dfs_protocol::{DfsPath, EXECUTE, Error, ErrorKind, InodeId, Result};
use sled::IVec;

use super::access::{NODE_USER, SUPERGROUP, denied, require};
use super::inode::{Inode, Totals};
use super::{State, keys, lost, row};
use crate::storage::table::Key;

const ABOVE_ROOTS: InodeId = InodeId(0);
const ROOT: InodeId = InodeId(1);
pub const RESERVED: InodeId = InodeId(2);

/// An inode as it was read, and its key.
#[derive(Clone)]
pub struct Entry {
    pub key: Key,
    pub inode: Inode,
}

/// An entry and the directories above it, from the root down.
pub struct Found {
    pub above: Vec<Entry>,
    pub entry: Entry,
}

impl Found {
    pub fn inode(&self) -> &Inode {
        &self.entry.inode
    }

    pub fn path(&self) -> String {
        path_of(self.above.iter().chain([&self.entry]))
    }

    /// The entry and all above it.
    pub fn into_chain(mut self) -> Vec<Entry> {
        self.above.push(self.entry);
        self.above
    }

    pub fn file(self, path: &str) -> Result<Self> {
        if self.inode().is_directory() {
            return Err(Error::of(ErrorKind::IsADirectory, path));
        }
        Ok(self)
    }

    pub fn directory(self, path: &str) -> Result<Self> {
        if !self.inode().is_directory() {
            return Err(Error::of(ErrorKind::NotADirectory, path));
        }
        Ok(self)
    }
}

pub fn path_of<'a>(chain: impl IntoIterator<Item = &'a Entry>) -> String {
    let names = chain.into_iter().map(|entry| String::from_utf8_lossy(keys::name(&entry.key)));
    format!("/{}", names.filter(|name| !name.is_empty()).collect::<Vec<_>>().join("/"))
}

/// The last of a chain of directories.
pub fn parent_in(above: &[Entry]) -> Result<&Inode> {
    Ok(&above.last().ok_or_else(|| lost("a parent"))?.inode)
}

/// As much of a path as exists.
pub struct Walk {
    pub path: DfsPath,
    /// The deepest entry on the path.
    pub found: Found,
    /// How many names lie below that.
    pub missing: usize,
}

impl Walk {
    pub fn existing(self) -> Result<Found> {
        if self.missing > 0 {
            return Err(Error::of(ErrorKind::NotFound, self.path));
        }
        Ok(self.found)
    }

    /// Refuses a path that leads through a file.
    pub fn check_not_below_file(&self) -> Result<()> {
        if self.missing > 0 && !self.found.inode().is_directory() {
            let cause = format!("{} is not a directory", self.found.path());
            return Err(Error::new(ErrorKind::NotADirectory, &self.path, cause));
        }
        Ok(())
    }

    /// The directories above the path, which must all exist, and what is at it.
    pub fn into_target(self) -> Result<(Vec<Entry>, Option<Entry>)> {
        self.check_not_below_file()?;
        match self.missing {
            0 if self.found.above.is_empty() => Err(Error::of(ErrorKind::AlreadyExists, self.path)),
            0 => Ok((self.found.above, Some(self.found.entry))),
            1 => Ok((self.found.into_chain(), None)),
            _ => Err(Error::of(ErrorKind::NotFound, self.path)),
        }
    }
}

impl State {
    /// What the users' tree holds, and how many blocks there are in all.
    pub fn census(&self) -> Result<(Totals, u64)> {
        let root = self.child(ABOVE_ROOTS, "")?.ok_or_else(|| lost("the root"))?;
        Ok((root.inode.totals(), self.counters()?.recorded_blocks))
    }

    /// Follows a path as far as it exists, checking that the caller may pass each directory.
    pub(super) fn walk(&self, caller: &Caller, text: &str) -> Result<Walk> {
        let path = DfsPath::parse(text)?;
        let mut names = path.components().peekable();
        let root_name = names.next_if_eq(&&DfsPath::RESERVED[1..]).unwrap_or_default();
        match (root_name.is_empty(), caller.user == NODE_USER) {
            (true, true) => return Err(denied(text, "a node has only its own tree")),
            (false, false) if !caller.superuser => {
                return Err(denied(text, "this tree belongs to the cluster's nodes"));
            }
            _ => {}
        }
        let entry = self.child(ABOVE_ROOTS, root_name)?.ok_or_else(|| lost("the root"))?;
        let mut found = Found { above: Vec::with_capacity(4), entry };
        while let Some(name) = names.peek().filter(|_| found.inode().is_directory()) {
            require(caller, found.inode(), EXECUTE, text, || found.path())?;
            let Some(child) = self.child(found.inode().id(), name)? else { break };
            found.above.push(std::mem::replace(&mut found.entry, child));
            names.next();
        }
        let missing = names.count();
        Ok(Walk { path, found, missing })
    }

    /// What is at `path`, on which the caller must have `permission`.
    pub(super) fn find(&self, caller: &Caller, path: &str, permission: u32) -> Result<Found> {
        let found = self.walk(caller, path)?.existing()?;
        require(caller, found.inode(), permission, path, || path.into())?;
        Ok(found)
    }

    pub(super) fn child(&self, parent: InodeId, name: &str) -> Result<Option<Entry>> {
        self.entry(keys::entry(parent, name.as_bytes()))
    }

    fn entry(&self, key: Key) -> Result<Option<Entry>> {
        Ok(self.table.get(&key)?.map(|inode| Entry { key, inode }))
    }

    /// The entry of a directory, or of a file that has a writer, even inside a deleted tree.
    pub(super) fn placed(&self, inode: InodeId) -> Result<Option<Entry>> {
        let key: Option<Vec<u8>> = self.table.get(&keys::place(inode))?;
        key.map_or(Ok(None), |key| self.entry(key.into()))
    }

    /// A directory, or a file that has a writer, if it can still be reached from a root.
    pub(super) fn find_by_id(&self, mut inode: InodeId) -> Result<Option<Found>> {
        let mut chain = Vec::new();
        while inode != ABOVE_ROOTS {
            let Some(entry) = self.placed(inode)? else { return Ok(None) };
            inode = InodeId(keys::number(&entry.key, 0));
            chain.push(entry);
        }
        chain.reverse();
        Ok(chain.pop().map(|entry| Found { above: chain, entry }))
    }
}

/// The rows of `/` and `/.reserved`.
pub fn roots(superuser: &str, now_ms: u64) -> impl Iterator<Item = (Key, IVec)> {
    let roots =
        [(ROOT, "", superuser, 0o755), (RESERVED, &DfsPath::RESERVED[1..], NODE_USER, 0o700)];
    roots.into_iter().flat_map(move |(id, name, owner, mode)| {
        let status = Status {
            inode: id.0,
            is_directory: true,
            owner: owner.to_owned().into(),
            group: SUPERGROUP.into(),
            mode,
            modified_ms: now_ms as i64,
            ..Status::default()
        };
        let key = keys::entry(ABOVE_ROOTS, name.as_bytes());
        [row(keys::place(id), &key.to_vec()), row(key, &Inode { status, ..Inode::default() })]
    })
}
