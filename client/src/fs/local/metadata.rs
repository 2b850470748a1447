//! Local owners, modes and times, in a cluster's terms.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use rustix::fs::{AtFlags, CWD, Timespec, Timestamps, UTIME_OMIT};

use super::os;
use crate::fs::OwnerFilter;
use crate::{Attributes, Context, DfsPath, Error, ErrorKind, FileStatus, InodeId, Result};

/// The names of ids, kept because each look-up may read a file or ask a server.
struct Names(Mutex<BTreeMap<u32, Arc<str>>>);

static USERS: Names = Names(Mutex::new(BTreeMap::new()));
static GROUPS: Names = Names(Mutex::new(BTreeMap::new()));

impl Names {
    fn of(&self, id: u32, look_up: fn(u32) -> Option<String>) -> Arc<str> {
        let name = || look_up(id).unwrap_or_else(|| id.to_string()).into();
        self.0.lock().entry(id).or_insert_with(name).clone()
    }
}

pub fn describe(path: DfsPath) -> Result<FileStatus> {
    let metadata = fs::metadata(path.as_str()).about(&path).map_err(|error| {
        if error.kind() == ErrorKind::NotFound && Path::new(path.as_str()).is_symlink() {
            return Error::new(ErrorKind::NotFound, &path, "Is a link to nothing");
        }
        error
    })?;
    let of_file = |value| if metadata.is_dir() { 0 } else { value };
    let millis =
        |seconds: i64, nanos: i64| seconds.saturating_mul(1000).saturating_add(nanos / 1_000_000);
    Ok(FileStatus {
        path,
        inode: InodeId(metadata.ino() ^ metadata.dev().rotate_left(40)),
        is_directory: metadata.is_dir(),
        length: of_file(metadata.len()),
        owner: USERS
            .of(metadata.uid(), |id| Some(uzers::get_user_by_uid(id)?.name().to_str()?.into())),
        group: GROUPS
            .of(metadata.gid(), |id| Some(uzers::get_group_by_gid(id)?.name().to_str()?.into())),
        mode: metadata.mode() & 0o1777,
        modified_ms: millis(metadata.mtime(), metadata.mtime_nsec()),
        accessed_ms: millis(metadata.atime(), metadata.atime_nsec()),
        replication: of_file(1) as u32,
        block_size: of_file(metadata.blksize()),
        children: 0,
        has_acl: false,
        has_writer: false,
    })
}

pub fn apply(path: &Path, attributes: &Attributes) -> Result<()> {
    if !(attributes.acl.is_empty() && attributes.xattrs.is_empty()) {
        let cause = "ACLs and extended attributes are kept only in a cluster";
        return Err(Error::new(ErrorKind::Unsupported, "", cause));
    }
    let id = |name: &Option<String>, look_up: fn(&str) -> Option<u32>| {
        let unknown = |name| Error::invalid(name, "No such user or group on this host");
        name.as_ref().map(|name| look_up(name).ok_or_else(|| unknown(name))).transpose()
    };
    let (user, group) = (id(&attributes.owner, user_id)?, id(&attributes.group, group_id)?);
    if user.or(group).is_some() {
        std::os::unix::fs::chown(path, user, group)?;
    }
    if let Some(mode) = attributes.mode {
        fs::set_permissions(path, Permissions::from_mode(mode))?;
    }
    if attributes.modified_ms.or(attributes.accessed_ms).is_some() {
        let times = Timestamps {
            last_access: timespec(attributes.accessed_ms),
            last_modification: timespec(attributes.modified_ms),
        };
        os(rustix::fs::utimensat(CWD, path, &times, AtFlags::empty()))?;
    }
    Ok(())
}

pub fn owner_filter() -> Result<OwnerFilter> {
    let is_root = rustix::process::geteuid().is_root();
    let mut groups = os(rustix::process::getgroups())?;
    groups.push(rustix::process::getegid());
    Ok(Box::new(move |attributes| {
        let is_mine = |id| is_root || groups.iter().any(|mine| mine.as_raw() == id);
        attributes.owner.take_if(|name| !is_root || user_id(name).is_none());
        attributes.group.take_if(|name| !group_id(name).is_some_and(is_mine));
    }))
}

fn user_id(name: &str) -> Option<u32> {
    uzers::get_user_by_name(name).map(|user| user.uid()).or_else(|| name.parse().ok())
}

fn group_id(name: &str) -> Option<u32> {
    uzers::get_group_by_name(name).map(|group| group.gid()).or_else(|| name.parse().ok())
}

fn timespec(millis: Option<i64>) -> Timespec {
    millis.map_or(Timespec { tv_sec: 0, tv_nsec: UTIME_OMIT }, |millis| Timespec {
        tv_sec: millis.div_euclid(1000),
        tv_nsec: millis.rem_euclid(1000) * 1_000_000,
    })
}
