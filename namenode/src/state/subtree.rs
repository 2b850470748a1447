//! Permission checks on whole trees, for a recursive delete and for a summary.
//!
//! They go in bounded steps, so that a large tree stalls nobody. The leader checks a large tree
//! before it proposes the delete; a small one is checked while the delete is applied.

use dfs_protocol::wire::Caller;
use dfs_protocol::{EXECUTE, Error, InodeId, READ, Result, WRITE};

use super::access::{is_sticky_for, require, require_unstuck};
use super::inode::Inode;
use super::{Change, State, keys};
use crate::storage::table::Key;

/// Entries looked at in one step.
const STEP: usize = 1024;
/// Renames can nest a tree without limit, so the middle of a longer path is left out.
const SHOWN_PATH_BYTES: usize = 512;

#[derive(Clone, Copy, PartialEq)]
pub enum SubtreeNeed {
    /// To list and pass every directory.
    Summary,
    /// To empty every directory that is not empty.
    Removal,
}

pub struct SubtreeCheck {
    caller: Caller,
    need: SubtreeNeed,
    subject: String,
    root: InodeId,
    /// The directories being read, outermost first.
    open: Vec<OpenDirectory>,
}

struct OpenDirectory {
    inode: Inode,
    path: String,
    after: Key,
}

impl SubtreeCheck {
    pub(super) fn begin(
        caller: &Caller,
        need: SubtreeNeed,
        root: &Inode,
        path: &str,
    ) -> Result<Self> {
        let (caller, subject) = (caller.clone(), path.to_owned());
        let mut check = Self { caller, need, subject, root: root.id(), open: Vec::new() };
        if !check.caller.superuser {
            check.enter(root.clone(), path.into())?;
        }
        Ok(check)
    }

    pub fn user(&self) -> &str {
        &self.caller.user
    }

    pub fn root(&self) -> InodeId {
        self.root
    }

    pub fn is_done(&self) -> bool {
        self.open.is_empty()
    }

    pub fn step(&mut self, state: &State) -> Result<()> {
        let mut budget = STEP;
        while budget > 0
            && let Some(mut directory) = self.open.pop()
        {
            let prefix = keys::entry(directory.inode.id(), b"");
            for row in state.table.scan_after(prefix, &directory.after)?.decoded::<Inode>() {
                let (key, inode) = row?;
                let name = String::from_utf8_lossy(keys::name(&key));
                let path = shown_path(&directory.path, &name);
                if self.need == SubtreeNeed::Removal {
                    require_unstuck(&self.caller, &directory.inode, &inode, &path)?;
                }
                directory.after = key;
                budget -= 1;
                if inode.is_directory() || budget == 0 {
                    self.open.push(directory);
                    self.enter(inode, path)?;
                    break;
                }
            }
        }
        Ok(())
    }

    /// Checks a directory, and opens it if anything in it needs checking too.
    fn enter(&mut self, inode: Inode, path: String) -> Result<()> {
        let (wanted, is_sticky) = match self.need {
            _ if !inode.is_directory() => return Ok(()),
            SubtreeNeed::Removal if inode.status.children == 0 => return Ok(()),
            SubtreeNeed::Removal => (READ | WRITE | EXECUTE, is_sticky_for(&self.caller, &inode)),
            SubtreeNeed::Summary => (READ | EXECUTE, false),
        };
        require(&self.caller, &inode, wanted, &self.subject, || path.clone())?;
        if is_sticky || inode.below.directories > 0 {
            self.open.push(OpenDirectory { after: keys::entry(inode.id(), b""), inode, path });
        }
        Ok(())
    }
}

/// Names an entry in a refusal.
fn shown_path(directory: &str, name: &str) -> String {
    match directory.len() > SHOWN_PATH_BYTES {
        true => {
            format!("{}/.../{name}", &directory[..directory.floor_char_boundary(SHOWN_PATH_BYTES)])
        }
        false => format!("{}/{name}", directory.trim_end_matches('/')),
    }
}

impl State {
    /// The check that must be done before the caller's delete of `path` is proposed, if any.
    pub fn removal_check(&self, caller: &Caller, path: &str) -> Result<Option<SubtreeCheck>> {
        // Applying the command gives the right refusal for a path that cannot be reached.
        let Ok(found) = self.find(caller, path, 0) else { return Ok(None) };
        // Well under a step, so that the tree may grow a little before the command is applied.
        let is_large = found.inode().below.names() > STEP as i64 / 8;
        is_large
            .then(|| SubtreeCheck::begin(caller, SubtreeNeed::Removal, found.inode(), path))
            .transpose()
    }
}

impl Change<'_> {
    pub(super) fn require_tree_removal(&self, root: &Inode, path: &str) -> Result<()> {
        if root.status.children == 0 || self.command.cleared_trees.contains(&root.id().0) {
            return Ok(());
        }
        let mut check = SubtreeCheck::begin(self.caller, SubtreeNeed::Removal, root, path)?;
        check.step(self.state)?;
        if !check.is_done() {
            return Err(Error::unavailable(
                path,
                "changed while its permissions were checked; try again",
            ));
        }
        Ok(())
    }
}
