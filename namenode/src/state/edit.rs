//! The steps that every change to the tree is made of. They keep totals, child counts, times and
//! places right, and note the quotas to check when the command ends.
//!
//! They read directories afresh, so a chain stays usable across steps that do not move it.

use dfs_protocol::wire::{NewMode, Status};
use dfs_protocol::{Error, ErrorKind, Result};

use super::inode::{Inode, Totals};
use super::tree::{Entry, Found, parent_in};
use super::{Change, acl, keys, lost};

/// A directory with a quota that the command has touched.
pub struct QuotaWatch {
    before: Totals,
    now: Inode,
}

impl Change<'_> {
    /// A new file or directory of the caller's, yet to be put in the last directory of `above`.
    pub(super) fn new_inode(
        &mut self,
        above: &[Entry],
        status: Status,
        mode: NewMode,
    ) -> Result<Inode> {
        let parent = parent_in(above)?;
        let status = Status {
            inode: self.new_inode_id()?.0,
            owner: self.caller.user.clone().into(),
            group: parent.status.group.clone(),
            modified_ms: self.now(),
            ..status
        };
        let mut inode = Inode { status, ..Inode::default() };
        acl::inherit(&mut inode, parent, mode);
        Ok(inode)
    }

    /// Puts `inode` in the last directory of `above`, where `name` must be free. The name of an
    /// unnamed inode is not used.
    pub(super) fn attach(&mut self, above: &[Entry], name: &str, inode: Inode) -> Result<Entry> {
        let parent = parent_in(above)?.id();
        let key = match inode.is_unnamed {
            true => keys::unnamed(parent, inode.id()),
            false => keys::entry(parent, name.as_bytes()),
        };
        self.state.table.insert(key.clone(), &inode);
        if inode.is_placed() {
            self.state.table.insert(keys::place(inode.id()), &key.to_vec());
        }
        self.charge(above, inode.totals(), i64::from(!inode.is_unnamed))?;
        Ok(Entry { key, inode })
    }

    /// Takes an entry out of the last directory of `above`.
    pub(super) fn detach(&mut self, above: &[Entry], entry: Entry) -> Result<Inode> {
        let Entry { key, inode } = entry;
        self.state.table.remove(key);
        if inode.is_placed() {
            self.state.table.remove(keys::place(inode.id()));
        }
        self.charge(above, -inode.totals(), -i64::from(!inode.is_unnamed))?;
        Ok(inode)
    }

    /// Deletes an entry and all below it.
    pub(super) fn remove(&mut self, above: &[Entry], entry: Entry) -> Result<()> {
        let inode = self.detach(above, entry)?;
        self.bury(inode, self.command.time_ms)
    }

    /// Stores `inode` in place of what was found.
    pub(super) fn replace(&mut self, found: &mut Found, inode: Inode) -> Result<()> {
        let Entry { key, inode: old } = &found.entry;
        self.state.table.put(key.clone(), &inode);
        match (old.is_placed(), inode.is_placed()) {
            (false, true) => self.state.table.insert(keys::place(inode.id()), &key.to_vec()),
            (true, false) => self.state.table.remove(keys::place(inode.id())),
            _ => {}
        }
        self.charge(&found.above, inode.totals() - old.totals(), 0)?;
        found.entry.inode = inode;
        Ok(())
    }

    pub(super) fn update(
        &mut self,
        found: &mut Found,
        change: impl FnOnce(&mut Inode),
    ) -> Result<()> {
        let mut inode = found.inode().clone();
        change(&mut inode);
        self.replace(found, inode)
    }

    /// Adds `totals` to every directory of `above`, and `children` to the last.
    fn charge(&mut self, above: &[Entry], totals: Totals, children: i64) -> Result<()> {
        if totals == Totals::default() && children == 0 {
            return Ok(());
        }
        for (height, entry) in above.iter().rev().enumerate() {
            // No command both changes a quota and charges below it, so `entry` knows.
            if !entry.inode.has_quota() && (height > 0 || children == 0) {
                let row =
                    self.state.table.get_raw(&entry.key)?.ok_or_else(|| lost("a directory"))?;
                let add = |out: &mut _| Inode::add_below(&row, totals, out);
                self.state.table.put_with(entry.key.clone(), add)?;
                continue;
            }
            let mut inode = self.reread(entry)?;
            let before = inode.totals();
            inode.below = inode.below + totals;
            if height == 0 && children != 0 {
                inode.status.children = inode.status.children.wrapping_add_signed(children);
                inode.status.modified_ms = self.now();
            }
            self.state.table.put(entry.key.clone(), &inode);
            if inode.has_quota() {
                match self.quotas.iter_mut().find(|watch| watch.now.id() == inode.id()) {
                    Some(watch) => watch.now = inode,
                    None => self.quotas.push(QuotaWatch { before, now: inode }),
                }
            }
        }
        Ok(())
    }

    pub(super) fn reread(&self, entry: &Entry) -> Result<Inode> {
        self.state.table.get(&entry.key)?.ok_or_else(|| lost("a directory"))
    }

    /// Leaves out of the quota checks of `above` what is going to be replaced.
    pub(super) fn discount(&mut self, above: &[Entry], replaced: Totals) {
        for watch in &mut self.quotas {
            if above.iter().any(|entry| entry.inode.id() == watch.now.id()) {
                watch.now.below = watch.now.below - replaced;
            }
        }
    }

    /// Refuses the command if it leaves a directory over a quota, and fuller than it was.
    pub(super) fn check_quotas(&self) -> Result<()> {
        for QuotaWatch { before, now } in &self.quotas {
            let (names, space) = (now.totals().names(), now.totals().charged_space());
            if let Some(quota) = exceeded(now.name_quota, names).filter(|_| names > before.names())
            {
                let cause = format!("the name quota of {quota} is exceeded: this needs {names}");
                return Err(Error::new(ErrorKind::NameQuotaExceeded, self.path_now(now)?, cause));
            }
            if space > before.charged_space() {
                self.check_space(now, space)?;
            }
        }
        Ok(())
    }

    pub(super) fn check_space(&self, directory: &Inode, space: i64) -> Result<()> {
        let Some(quota) = exceeded(directory.space_quota, space) else { return Ok(()) };
        let cause = format!(
            "the space quota of {quota} bytes is exceeded: with replicas, this needs {space}"
        );
        Err(Error::new(ErrorKind::SpaceQuotaExceeded, self.path_now(directory)?, cause))
    }

    fn path_now(&self, directory: &Inode) -> Result<String> {
        Ok(self.state.find_by_id(directory.id())?.map(|found| found.path()).unwrap_or_default())
    }
}

fn exceeded(quota: Option<u64>, used: i64) -> Option<u64> {
    quota.filter(|quota| used.max(0) as u64 > *quota)
}
