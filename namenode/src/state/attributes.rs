//! Changing owners, modes, times, ACLs, extended attributes, quotas and replication.

use dfs_protocol::wire::{
    AclEdit, Attributes, Caller, EditAcl, RemoveXattr, SetAttributes, SetQuota, SetReplication,
    SetXattr, Xattr,
};
use dfs_protocol::{Context, Error, ErrorKind, Result, WRITE, limits};

use super::access::{
    check_name, denied, is_member, is_sticky_for, owns, require, require_owner, require_superuser,
};
use super::inode::Inode;
use super::names::known;
use super::{Change, acl, keys};

/// The namespace of the attributes that only superusers see.
pub const TRUSTED: &str = "trusted.";

pub fn check_mode(mode: u32, path: &str) -> Result<()> {
    if mode > 0o1777 {
        return Err(Error::invalid(path, format!("{mode:o} is not a mode; the greatest is 1777")));
    }
    Ok(())
}

pub fn check_replication(replication: u32, path: &str) -> Result<()> {
    let kind = match replication {
        1..=limits::REPLICATION => return Ok(()),
        0 => ErrorKind::InvalidInput,
        _ => ErrorKind::LimitExceeded,
    };
    Err(Error::new(kind, path, format!("replication is from 1 to {}", limits::REPLICATION)))
}

impl Change<'_> {
    /// Lets `change` work on the inode at `path`, and stores the result.
    fn edit_inode(
        &mut self,
        path: &str,
        change: impl FnOnce(&mut Self, &mut Inode) -> Result<()>,
    ) -> Result<()> {
        let mut found = self.state.find(self.caller, path, 0)?;
        let mut inode = found.inode().clone();
        change(self, &mut inode)?;
        self.replace(&mut found, inode)
    }

    pub(super) fn set_attributes(&mut self, request: &SetAttributes) -> Result<()> {
        let SetAttributes { path, attributes } = request;
        self.edit_inode(path, |change, inode| {
            attributes.iter().try_for_each(|it| change.apply_attributes(inode, it, path))
        })
    }

    pub(super) fn apply_attributes(
        &mut self,
        inode: &mut Inode,
        given: &Attributes,
        path: &str,
    ) -> Result<()> {
        let caller = self.caller;
        for xattr in &given.xattrs {
            require_xattr_change(caller, inode, &xattr.name, path)?;
            self.store_xattr(inode, xattr, path)?;
        }
        if (given.modified_ms.is_some() || given.accessed_ms.is_some()) && !owns(caller, inode) {
            require(caller, inode, WRITE, path, || path.into())?;
        }
        inode.status.modified_ms = given.modified_ms.unwrap_or(inode.status.modified_ms);
        inode.status.accessed_ms = given.accessed_ms.unwrap_or(inode.status.accessed_ms);
        if given.owner.is_some()
            || given.group.is_some()
            || given.mode.is_some()
            || !given.acl.is_empty()
        {
            require_owner(caller, inode, path)?;
        }
        if let Some(mode) = given.mode {
            check_mode(mode, path)?;
            inode.status.mode = mode;
        }
        if !given.acl.is_empty() {
            acl::edit(inode, AclEdit::Set, &given.acl).about(path)?;
        }
        if let Some(group) = given.group.as_ref().filter(|it| inode.status.group != it.as_bytes()) {
            check_name(group).about(path)?;
            if !caller.superuser && !is_member(caller, group.as_bytes()) {
                return Err(denied(
                    path,
                    format!("user={} does not belong to {group}", caller.user),
                ));
            }
            inode.status.group = group.clone().into();
        }
        if let Some(owner) = given.owner.as_ref().filter(|it| inode.status.owner != it.as_bytes()) {
            check_name(owner).about(path)?;
            require_superuser(caller, path, "change an owner")?;
            inode.status.owner = owner.clone().into();
        }
        Ok(())
    }

    pub(super) fn edit_acl(&mut self, request: &EditAcl) -> Result<()> {
        let path = &request.path;
        let edit = known(AclEdit::try_from(request.edit), path)?;
        self.edit_inode(path, |change, inode| {
            require_owner(change.caller, inode, path)?;
            acl::edit(inode, edit, &request.entries).about(path)
        })
    }

    pub(super) fn set_xattr(&mut self, request: &SetXattr) -> Result<()> {
        let (path, xattr) = (&request.path, request.xattr.clone().unwrap_or_default());
        self.edit_inode(path, |change, inode| {
            require_xattr_change(change.caller, inode, &xattr.name, path)?;
            match change.state.table.get_raw(&keys::xattr(inode.id(), &xattr.name))? {
                Some(_) if !request.may_replace => {
                    let cause = format!("the attribute {} already exists", xattr.name);
                    Err(Error::new(ErrorKind::AlreadyExists, path, cause))
                }
                None if !request.may_create => Err(no_such_attribute(path, &xattr.name)),
                _ => change.store_xattr(inode, &xattr, path),
            }
        })
    }

    pub(super) fn remove_xattr(&mut self, request: &RemoveXattr) -> Result<()> {
        let RemoveXattr { path, name } = request;
        self.edit_inode(path, |change, inode| {
            require_xattr_change(change.caller, inode, name, path)?;
            let key = keys::xattr(inode.id(), name);
            change.state.table.get_raw(&key)?.ok_or_else(|| no_such_attribute(path, name))?;
            change.state.table.remove(key);
            inode.xattrs -= 1;
            Ok(())
        })
    }

    fn store_xattr(&mut self, inode: &mut Inode, xattr: &Xattr, path: &str) -> Result<()> {
        let too_much = |cause| Err(Error::new(ErrorKind::LimitExceeded, path, cause));
        if xattr.name.len() + xattr.value.len() > limits::XATTR_BYTES {
            return too_much(format!(
                "an attribute's name and value have at most {} bytes",
                limits::XATTR_BYTES
            ));
        }
        let key = keys::xattr(inode.id(), &xattr.name);
        inode.xattrs += u32::from(self.state.table.get_raw(&key)?.is_none());
        if inode.xattrs as usize > limits::XATTRS {
            return too_much(format!(
                "a file or directory has at most {} attributes",
                limits::XATTRS
            ));
        }
        self.state.table.put(key, &xattr.value);
        Ok(())
    }

    pub(super) fn set_quota(&mut self, request: &SetQuota) -> Result<()> {
        let path = &request.path;
        require_superuser(self.caller, path, "set a quota")?;
        if request.names.is_some_and(|limit| limit.value == Some(0)) {
            return Err(Error::invalid(
                path,
                "a name quota is at least 1, as the directory counts",
            ));
        }
        let mut found = self.state.find(self.caller, path, 0)?.directory(path)?;
        self.update(&mut found, |inode| {
            inode.name_quota = request.names.map_or(inode.name_quota, |limit| limit.value);
            inode.space_quota = request.space.map_or(inode.space_quota, |limit| limit.value);
        })
    }

    pub(super) fn set_replication(&mut self, request: &SetReplication) -> Result<()> {
        let &SetReplication { ref path, replication } = request;
        check_replication(replication, path)?;
        let mut found = self.state.find(self.caller, path, WRITE)?.file(path)?;
        if found.inode().status.replication != replication {
            self.update(&mut found, |inode| inode.status.replication = replication)?;
            for (_, id) in self.state.extents(found.inode().id(), 0, usize::MAX)? {
                self.edit_block(id, |block| block.replication = replication)?;
            }
        }
        Ok(())
    }
}

fn require_xattr_change(caller: &Caller, inode: &Inode, name: &str, path: &str) -> Result<()> {
    match name.split_once('.') {
        // A copy of a read-only file is read-only from the start, yet must get its attributes.
        Some(("user", rest)) if !rest.is_empty() && inode.is_unnamed => Ok(()),
        Some(("user", rest)) if !rest.is_empty() => {
            if inode.is_directory() && is_sticky_for(caller, inode) {
                require_owner(caller, inode, path)?;
            }
            require(caller, inode, WRITE, path, || path.into())
        }
        _ if name.starts_with(TRUSTED) && name != TRUSTED => {
            require_superuser(caller, path, "change a trusted attribute")
        }
        _ => Err(Error::invalid(path, "an attribute's name is user.NAME or trusted.NAME")),
    }
}

fn no_such_attribute(path: &str, name: &str) -> Error {
    Error::new(ErrorKind::NoSuchAttribute, path, format!("there is no attribute {name}"))
}
