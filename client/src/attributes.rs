//! Owners, modes, times, replication, ACLs, extended attributes and quotas.

use bytes::Bytes;
use dfs_protocol::wire::{self, AclEdit, AclEntry, Attributes, Limit, Xattr};
use dfs_protocol::{DfsPath, Result};

use crate::namespace::normal;
use crate::{Client, FileStatus};

/// An access control list, and what it belongs to.
#[derive(Clone, Debug)]
pub struct Acl {
    /// The file or directory.
    pub status: FileStatus,
    /// The whole list as `getfacl` orders it, with the entries that the mode implies.
    pub entries: Vec<AclEntry>,
}

/// Whether an extended attribute must, or must not, exist before it is set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum XattrMode {
    /// It must not.
    Create,
    /// It must.
    Replace,
    /// Either will do.
    Any,
}

impl Client {
    /// Changes any of the owner, group, mode, times, ACL and extended attributes in one step.
    pub async fn set_attributes(
        &self,
        path: impl AsRef<str>,
        attributes: Attributes,
    ) -> Result<()> {
        self.call(wire::SetAttributes { path: normal(path)?, attributes: Some(attributes) })
            .await
            .map(drop)
    }

    /// Sets the nine permission bits and the sticky bit.
    pub async fn set_mode(&self, path: impl AsRef<str>, mode: u32) -> Result<()> {
        self.set_attributes(path, Attributes { mode: Some(mode), ..Attributes::default() }).await
    }

    /// Sets the owner, the group or both.
    pub async fn set_owner(
        &self,
        path: impl AsRef<str>,
        owner: Option<&str>,
        group: Option<&str>,
    ) -> Result<()> {
        let (owner, group) = (owner.map(Into::into), group.map(Into::into));
        self.set_attributes(path, Attributes { owner, group, ..Attributes::default() }).await
    }

    /// Sets either time or both, in milliseconds since 1970.
    pub async fn set_times(
        &self,
        path: impl AsRef<str>,
        modified_ms: Option<i64>,
        accessed_ms: Option<i64>,
    ) -> Result<()> {
        self.set_attributes(path, Attributes { modified_ms, accessed_ms, ..Attributes::default() })
            .await
    }

    /// Sets how many replicas a file should have. They are added or removed in the background.
    pub async fn set_replication(&self, path: impl AsRef<str>, replication: u32) -> Result<()> {
        self.call(wire::SetReplication { path: normal(path)?, replication }).await.map(drop)
    }

    /// Fails with `PermissionDenied` unless the caller has `permission`: read 4, write 2, execute 1.
    pub async fn check_access(&self, path: impl AsRef<str>, permission: u32) -> Result<()> {
        self.call(wire::CheckAccess { path: normal(path)?, permission }).await.map(drop)
    }

    /// Reads the access control list.
    pub async fn acl(&self, path: impl AsRef<str>) -> Result<Acl> {
        let path = DfsPath::parse(path.as_ref())?;
        let acl = self.call(wire::GetAcl { path: path.as_str().into() }).await?;
        Ok(Acl {
            status: FileStatus::from_wire(path, &acl.status.unwrap_or_default(), None),
            entries: acl.entries,
        })
    }

    /// Changes the access control list. [`AclEntry::parse_list`] reads entries from text.
    pub async fn edit_acl(
        &self,
        path: impl AsRef<str>,
        edit: AclEdit,
        entries: Vec<AclEntry>,
    ) -> Result<()> {
        self.call(wire::EditAcl { path: normal(path)?, edit: edit.into(), entries }).await.map(drop)
    }

    /// The extended attributes that the caller may see.
    pub async fn xattrs(&self, path: impl AsRef<str>) -> Result<Vec<Xattr>> {
        Ok(self.call(wire::GetXattrs { path: normal(path)? }).await?.xattrs)
    }

    /// Sets an extended attribute. Its name starts with `user.`, or for the superuser `trusted.`.
    pub async fn set_xattr(
        &self,
        path: impl AsRef<str>,
        name: &str,
        value: impl Into<Bytes>,
        mode: XattrMode,
    ) -> Result<()> {
        let request = wire::SetXattr {
            path: normal(path)?,
            xattr: Some(Xattr { name: name.into(), value: value.into() }),
            may_create: mode != XattrMode::Replace,
            may_replace: mode != XattrMode::Create,
        };
        self.call(request).await.map(drop)
    }

    /// Removes an extended attribute, which must exist.
    pub async fn remove_xattr(&self, path: impl AsRef<str>, name: &str) -> Result<()> {
        self.call(wire::RemoveXattr { path: normal(path)?, name: name.into() }).await.map(drop)
    }

    /// Limits the files and directories in a tree, its top included. `None` lifts the limit.
    pub async fn set_name_quota(&self, path: impl AsRef<str>, value: Option<u64>) -> Result<()> {
        self.call(wire::SetQuota { path: normal(path)?, names: Some(Limit { value }), space: None })
            .await
            .map(drop)
    }

    /// Limits the bytes in a tree, counting every replica. `None` lifts the limit.
    pub async fn set_space_quota(&self, path: impl AsRef<str>, value: Option<u64>) -> Result<()> {
        self.call(wire::SetQuota { path: normal(path)?, names: None, space: Some(Limit { value }) })
            .await
            .map(drop)
    }
}
