//! Moving entries: one, two in exchange, or several at once.

use dfs_protocol::wire::{Commit, Rename, RenameMode};
use dfs_protocol::{DfsPath, Error, ErrorKind, Result};

use super::Change;
use super::access::{require_addition, require_removal};
use super::names::known;
use super::tree::{Entry, Found, Walk};

/// A move that the caller is allowed to make, whatever becomes of what is in its way.
struct Move {
    from: DfsPath,
    source: Found,
    to: DfsPath,
    /// The directories above `to`.
    above: Vec<Entry>,
}

impl Move {
    /// The directories above each end, from the last that they share: higher ones do not change.
    fn branches(&self) -> (&[Entry], &[Entry]) {
        let shared = self.source.above.iter().zip(&self.above).take_while(|(a, b)| a.key == b.key);
        let fork = shared.count().saturating_sub(1);
        (&self.source.above[fork..], &self.above[fork..])
    }

    fn check_not_from_inside_target(&self) -> Result<()> {
        if self.from.starts_with(&self.to) {
            return Err(Error::invalid(&self.from, format!("lies inside {}", self.to)));
        }
        Ok(())
    }
}

impl Change<'_> {
    pub(super) fn rename(&mut self, request: &Rename) -> Result<()> {
        let mode = known(RenameMode::try_from(request.mode), &request.from)?;
        let from = self.state.walk(self.caller, &request.from)?;
        let mut to = self.state.walk(self.caller, &request.to)?;
        let is_directory = to.missing == 0 && to.found.inode().is_directory();
        if request.into_directory && is_directory && !from.path.is_root() {
            to = self.state.walk(self.caller, to.path.join(from.path.name())?.as_str())?;
        }
        let (planned, target) = self.plan(from, to)?;
        let refuse = |kind| Err(Error::of(kind, &planned.to));
        match (mode, target) {
            (RenameMode::Exchange, None) => refuse(ErrorKind::NotFound),
            (RenameMode::Exchange, Some(target)) => self.exchange(&planned, target),
            (RenameMode::Keep, Some(_)) => refuse(ErrorKind::AlreadyExists),
            (RenameMode::Replace, Some(target)) => {
                match (planned.source.inode().is_directory(), target.inode.is_directory()) {
                    (false, true) => refuse(ErrorKind::IsADirectory),
                    (true, false) => refuse(ErrorKind::NotADirectory),
                    _ if target.inode.status.children > 0 => refuse(ErrorKind::DirectoryNotEmpty),
                    _ => self.carry_out(&planned, Some(target)),
                }
            }
            (_, None) => self.carry_out(&planned, None),
        }
    }

    pub(super) fn commit(&mut self, request: &Commit) -> Result<()> {
        for step in &request.moves {
            let from = self.state.walk(self.caller, &step.from)?;
            let (planned, target) = self.plan(from, self.state.walk(self.caller, &step.to)?)?;
            match &target {
                None if step.replaces != 0 => return Err(Error::of(ErrorKind::NotFound, &step.to)),
                Some(target) if target.inode.id().0 != step.replaces => {
                    return Err(Error::of(ErrorKind::AlreadyExists, &step.to));
                }
                Some(target) => {
                    planned.check_not_from_inside_target()?;
                    self.require_tree_removal(&target.inode, &step.to)?;
                }
                None => {}
            }
            self.carry_out(&planned, target)?;
        }
        Ok(())
    }

    /// Also returns what is at the target.
    fn plan(&self, from: Walk, to: Walk) -> Result<(Move, Option<Entry>)> {
        let (from, source) = (from.path.clone(), from.existing()?);
        require_removal(self.caller, &source.above, source.inode(), from.as_str())?;
        if to.path == from {
            return Err(Error::new(
                ErrorKind::AlreadyExists,
                from,
                "the source and the target are the same",
            ));
        }
        if to.path.starts_with(&from) && source.inode().is_directory() {
            return Err(Error::invalid(
                from,
                format!("cannot be moved inside itself, to {}", to.path),
            ));
        }
        let (to, (above, target)) = (to.path.clone(), to.into_target()?);
        require_addition(self.caller, &above, to.as_str())?;
        Ok((Move { from, source, to, above }, target))
    }

    fn carry_out(&mut self, planned: &Move, replaced: Option<Entry>) -> Result<()> {
        if let Some(target) = replaced {
            require_removal(self.caller, &planned.above, &target.inode, planned.to.as_str())?;
            self.remove(&planned.above, target)?;
        }
        let (old, new) = planned.branches();
        let inode = self.detach(old, planned.source.entry.clone())?;
        self.attach(new, planned.to.name(), inode).map(drop)
    }

    fn exchange(&mut self, planned: &Move, target: Entry) -> Result<()> {
        planned.check_not_from_inside_target()?;
        require_removal(self.caller, &planned.above, &target.inode, planned.to.as_str())?;
        let (old, new) = planned.branches();
        let other = self.detach(new, target)?;
        self.carry_out(planned, None)?;
        self.attach(old, planned.from.name(), other).map(drop)
    }
}
