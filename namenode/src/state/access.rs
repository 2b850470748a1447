//! Who may do what to an inode. The rules are those of HDFS.

use std::fmt::Display;

use dfs_protocol::wire::{AclKind, Caller};
use dfs_protocol::{EXECUTE, Error, ErrorKind, Result, STICKY, WRITE, limits, permission_text};

use super::inode::Inode;
use super::tree::{Entry, parent_in, path_of};

/// Its members are superusers.
pub const SUPERGROUP: &str = "supergroup";
/// Who a datanode is when it shows no token. No user can have this name.
pub const NODE_USER: &str = "dfs:node";

/// Refuses what cannot be the name of a user or a group.
pub fn check_name(name: &str) -> Result<()> {
    if name.len() > limits::USER_NAME_BYTES {
        let cause = format!("a user or group name has at most {} bytes", limits::USER_NAME_BYTES);
        return Err(Error::new(ErrorKind::LimitExceeded, "", cause));
    }
    if matches!(name, "" | "." | "..")
        || name.contains(|it: char| it.is_control() || "/:,".contains(it))
    {
        return Err(Error::invalid("", format!("{name:?} cannot be the name of a user or group")));
    }
    Ok(())
}

pub fn denied(subject: impl Display, reason: impl Display) -> Error {
    Error::new(ErrorKind::PermissionDenied, subject, format!("Permission denied: {reason}"))
}

pub fn owns(caller: &Caller, inode: &Inode) -> bool {
    caller.superuser || inode.status.owner == caller.user.as_bytes()
}

pub fn is_member(caller: &Caller, group: &[u8]) -> bool {
    caller.groups.iter().any(|own| own.as_bytes() == group)
}

pub fn permits(caller: &Caller, inode: &Inode, wanted: u32) -> bool {
    let (mode, grants) = (inode.status.mode, |bits: u32| bits & wanted == wanted);
    if owns(caller, inode) {
        return caller.superuser || grants(mode >> 6);
    }
    let mut entries = inode.acl.iter().filter(|entry| !entry.default).peekable();
    if entries.peek().is_none() {
        return grants(if is_member(caller, &inode.status.group) { mode >> 3 } else { mode });
    }
    // Users sort before groups, and the group bits of the mode are the mask.
    let mut is_in_a_group = false;
    for entry in entries {
        let granted = grants(entry.permission & (mode >> 3));
        let name = if entry.name.is_empty() { &inode.status.group } else { entry.name.as_bytes() };
        match entry.kind() {
            AclKind::User if entry.name == caller.user => return granted,
            AclKind::Group if is_member(caller, name) && granted => return true,
            AclKind::Group => is_in_a_group |= is_member(caller, name),
            _ => {}
        }
    }
    !is_in_a_group && grants(mode)
}

/// `subject` is the path that the caller asked about, and `inode_path` that of `inode`.
pub fn require(
    caller: &Caller,
    inode: &Inode,
    wanted: u32,
    subject: &str,
    inode_path: impl FnOnce() -> String,
) -> Result<()> {
    if permits(caller, inode, wanted) {
        return Ok(());
    }
    const NAMES: [&str; 8] =
        ["NONE", "EXECUTE", "WRITE", "WRITE_EXECUTE", "READ", "READ_EXECUTE", "READ_WRITE", "ALL"];
    let status = &inode.status;
    let reason = format!(
        "user={}, access={}, inode=\"{}\":{}:{}:{}{}",
        caller.user,
        NAMES[wanted as usize & 7],
        inode_path(),
        String::from_utf8_lossy(&status.owner),
        String::from_utf8_lossy(&status.group),
        if status.is_directory { 'd' } else { '-' },
        [6, 3, 0].map(|shift| permission_text(status.mode >> shift)).concat(),
    );
    Err(denied(subject, reason))
}

pub fn require_owner(caller: &Caller, inode: &Inode, subject: &str) -> Result<()> {
    if owns(caller, inode) {
        return Ok(());
    }
    Err(denied(subject, format!("user={} is not the owner", caller.user)))
}

pub fn require_superuser(caller: &Caller, subject: &str, deed: &str) -> Result<()> {
    if caller.superuser {
        Ok(())
    } else {
        Err(denied(subject, format!("only a superuser may {deed}")))
    }
}

/// Checks that the caller may pass every directory of a chain that was not reached by its path.
pub fn require_passage(caller: &Caller, chain: &[Entry], subject: &str) -> Result<()> {
    chain.iter().enumerate().try_for_each(|(depth, entry)| {
        require(caller, &entry.inode, EXECUTE, subject, || path_of(&chain[..=depth]))
    })
}

/// Checks that the caller may add a name to the last directory of `above`.
pub fn require_addition(caller: &Caller, above: &[Entry], subject: &str) -> Result<()> {
    require(caller, parent_in(above)?, WRITE, subject, || path_of(above))
}

/// Checks that the caller may take `inode` out of the last directory of `above`.
pub fn require_removal(
    caller: &Caller,
    above: &[Entry],
    inode: &Inode,
    subject: &str,
) -> Result<()> {
    if above.is_empty() {
        return Err(Error::invalid(subject, "the root cannot be moved or deleted"));
    }
    require_addition(caller, above, subject)?;
    require_unstuck(caller, parent_in(above)?, inode, subject)
}

/// Whether the sticky bit of `directory` keeps the caller from removing what others own.
pub fn is_sticky_for(caller: &Caller, directory: &Inode) -> bool {
    directory.status.mode & STICKY != 0 && !owns(caller, directory)
}

pub fn require_unstuck(
    caller: &Caller,
    parent: &Inode,
    inode: &Inode,
    subject: &str,
) -> Result<()> {
    if is_sticky_for(caller, parent) && !owns(caller, inode) {
        return Err(denied(
            subject,
            format!("the sticky bit protects this from user={}", caller.user),
        ));
    }
    Ok(())
}
