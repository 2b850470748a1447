//! What a copy keeps of its source, besides the bytes.

use super::FileSystem;
use crate::{AclEntry, AclKind, Attributes, FileStatus, Result};

/// Which attributes a copy keeps. By default, none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Preserve {
    /// The times of modification and access.
    pub times: bool,
    /// The owner and the group, each if the caller may give it, as with `cp -p`.
    pub ownership: bool,
    /// The permission bits.
    pub mode: bool,
    /// The access control list, and so the permission bits.
    pub acl: bool,
    /// The extended attributes.
    pub xattrs: bool,
}

impl Preserve {
    /// Times, ownership and mode: what `-p` keeps.
    pub const USUAL: Self =
        Self { times: true, ownership: true, mode: true, acl: false, xattrs: false };

    pub(super) fn keeps_mode(self) -> bool {
        self.mode || self.acl
    }

    /// `None` if nothing is kept.
    pub(super) async fn attributes(
        self,
        fs: &dyn FileSystem,
        source: &FileStatus,
    ) -> Result<Option<Attributes>> {
        if self == Self::default() {
            return Ok(None);
        }
        let mut kept = Attributes {
            owner: self.ownership.then(|| source.owner.to_string()),
            group: self.ownership.then(|| source.group.to_string()),
            mode: self.keeps_mode().then_some(source.mode),
            modified_ms: self.times.then_some(source.modified_ms),
            accessed_ms: self.times.then_some(source.accessed_ms),
            ..Attributes::default()
        };
        let Some(client) = fs.cluster() else { return Ok(Some(kept)) };
        if self.keeps_mode() && source.has_acl {
            let entries = client.acl(&source.path).await?.entries;
            if self.acl {
                kept.acl = entries;
            } else {
                kept.mode = Some(mode_without_acl(source.mode, &entries));
            }
        }
        if self.xattrs {
            kept.xattrs = client.xattrs(&source.path).await?;
        }
        Ok(Some(kept))
    }
}

/// With an ACL the group bits are its mask, which may allow more than the group itself has.
fn mode_without_acl(mode: u32, entries: &[AclEntry]) -> u32 {
    let is_owning_group = |entry: &&AclEntry| {
        !entry.default && entry.kind() == AclKind::Group && entry.name.is_empty()
    };
    let group = entries.iter().find(is_owning_group).map_or(0, |entry| entry.permission);
    mode & (!0o070 | group << 3)
}
