//! Making directories, and deleting.

use dfs_protocol::wire::{Caller, Delete, DeleteScope, Mkdir, NewMode, Status};
use dfs_protocol::{DfsPath, Error, ErrorKind, Result};

use super::Change;
use super::access::{require_addition, require_removal};
use super::attributes::check_mode;
use super::tree::{Entry, Found, Walk};

/// What the owner needs in order to go on below a directory that is made on the way.
const OWNER_PASSES: u32 = 0o300;
const HOME_MODE: NewMode = NewMode { mode: 0o777, umask: 0o022 };

impl Change<'_> {
    pub(super) fn mkdir(&mut self, request: &Mkdir) -> Result<()> {
        let path = &request.path;
        let mode = new_mode(request.mode, 0o777, path)?;
        let mut walk = self.walk_making_home(path)?;
        if walk.missing == 0 {
            let is_enough = request.parents && walk.found.inode().is_directory();
            return if is_enough { Ok(()) } else { Err(Error::of(ErrorKind::AlreadyExists, path)) };
        }
        if self.own_home(&walk).is_some_and(|home| home == walk.path) {
            return self.make_home(&self.caller.user, mode);
        }
        if request.parents {
            walk = self.make_parents(walk, mode)?;
        }
        let name = walk.path.name().to_owned();
        let (above, _) = walk.into_target()?;
        require_addition(self.caller, &above, path)?;
        self.make_directory(&above, &name, mode).map(drop)
    }

    /// Walks to a path that is to be made. If it lies in the caller's home, that is made first.
    pub(super) fn walk_making_home(&mut self, path: &str) -> Result<Walk> {
        let walk = self.state.walk(self.caller, path)?;
        if self.own_home(&walk).is_some_and(|home| home != walk.path) {
            self.make_usual_home(&self.caller.user)?;
            return self.state.walk(self.caller, path);
        }
        Ok(walk)
    }

    /// The caller's home, if it is absent and the walk was to it or into it.
    fn own_home(&self, walk: &Walk) -> Option<DfsPath> {
        let may_be = walk.missing > 0
            && walk.found.above.len() < 2
            && walk.path.as_str().starts_with("/user/");
        may_be
            .then(|| DfsPath::home(&self.caller.user).ok())?
            .filter(|home| walk.path.starts_with(home))
    }

    pub(super) fn make_usual_home(&mut self, user: &str) -> Result<()> {
        self.make_home(user, HOME_MODE)
    }

    /// Makes a user's home if it is absent, with the authority of the superuser.
    fn make_home(&mut self, user: &str, mode: NewMode) -> Result<()> {
        let superuser = self.state.cluster.superuser.clone();
        let authority = Caller { superuser: true, ..Caller::default() };
        let home = DfsPath::home(user)?;
        let walk = self.state.walk(&authority, home.as_str())?;
        walk.check_not_below_file()?;
        let mut found = walk.found;
        let levels = home.components().zip([(superuser.as_str(), HOME_MODE), (user, mode)]);
        for (name, (owner, mode)) in levels.skip(2 - walk.missing) {
            let above = found.into_chain();
            found = Found { entry: self.make_directory(&above, name, mode)?, above };
            self.update(&mut found, |inode| inode.status.owner = owner.to_owned().into())?;
        }
        Ok(())
    }

    /// Makes the directories that are missing above the end of a walk.
    pub(super) fn make_parents(&mut self, walk: Walk, mode: NewMode) -> Result<Walk> {
        walk.check_not_below_file()?;
        if walk.missing < 2 {
            return Ok(walk);
        }
        let Walk { path, mut found, missing } = walk;
        let mode =
            NewMode { mode: (mode.mode & 0o777) | OWNER_PASSES, umask: mode.umask & !OWNER_PASSES };
        for name in path.components().skip(path.components().count() - missing).take(missing - 1) {
            let above = found.into_chain();
            require_addition(self.caller, &above, path.as_str())?;
            found = Found { entry: self.make_directory(&above, name, mode)?, above };
        }
        Ok(Walk { path, found, missing: 1 })
    }

    fn make_directory(&mut self, above: &[Entry], name: &str, mode: NewMode) -> Result<Entry> {
        let inode =
            self.new_inode(above, Status { is_directory: true, ..Status::default() }, mode)?;
        self.attach(above, name, inode)
    }

    pub(super) fn delete(&mut self, request: &Delete) -> Result<()> {
        let path = &request.path;
        let found = self.state.find(self.caller, path, 0)?;
        let found = match known(DeleteScope::try_from(request.scope), path)? {
            DeleteScope::File => found.file(path)?,
            DeleteScope::EmptyDirectory => found.directory(path)?,
            DeleteScope::FileOrEmptyDirectory | DeleteScope::Tree => found,
        };
        require_removal(self.caller, &found.above, found.inode(), path)?;
        if found.inode().status.children > 0 && request.scope() != DeleteScope::Tree {
            return Err(Error::of(ErrorKind::DirectoryNotEmpty, path));
        }
        self.require_tree_removal(found.inode(), path)?;
        self.remove(&found.above, found.entry)
    }
}

/// The mode that was asked for, or else `full` under the usual umask.
pub fn new_mode(given: Option<NewMode>, full: u32, path: &str) -> Result<NewMode> {
    let mode = given.unwrap_or(NewMode { mode: full, umask: 0o022 });
    check_mode(mode.mode, path)?;
    Ok(mode)
}

/// Refuses an option of a newer client, which must not be taken for the default.
pub fn known<T>(option: Result<T, prost::UnknownEnumValue>, path: &str) -> Result<T> {
    option.map_err(|error| Error::new(ErrorKind::Unsupported, path, error))
}
