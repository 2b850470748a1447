//! POSIX access control lists: editing them and inheriting them.
//!
//! An inode stores only what its mode does not say. With named entries, the mode's group bits are
//! the mask, and the owning group has an entry of its own.

use std::collections::BTreeMap;

use dfs_protocol::wire::{AclEdit, AclEntry, AclKind, NewMode};
use dfs_protocol::{Error, ErrorKind, Result, STICKY, limits};

use super::access::check_name;
use super::inode::Inode;

const BASE: [AclKind; 3] = [AclKind::User, AclKind::Group, AclKind::Others];

/// A whole access list or default list, in the order that `getfacl` shows.
#[derive(Clone, Default)]
struct List(BTreeMap<(AclKind, String), u32>);

fn unnamed(kind: AclKind) -> (AclKind, String) {
    (kind, String::new())
}

/// Whether the mask limits this entry.
fn is_masked(kind: AclKind, name: &str) -> bool {
    kind == AclKind::Group || !name.is_empty()
}

impl List {
    fn of<'a>(entries: impl Iterator<Item = &'a AclEntry>) -> Self {
        Self(entries.map(|it| ((it.kind(), it.name.clone()), it.permission)).collect())
    }

    fn access(inode: &Inode) -> Self {
        let mut list = Self::of(inode.acl.iter().filter(|entry| !entry.default));
        let middle = if list.0.is_empty() { AclKind::Group } else { AclKind::Mask };
        for (kind, shift) in [(AclKind::User, 6), (middle, 3), (AclKind::Others, 0)] {
            list.0.insert(unnamed(kind), (inode.status.mode >> shift) & 7);
        }
        list
    }

    fn defaults(inode: &Inode) -> Self {
        Self::of(inode.acl.iter().filter(|entry| entry.default))
    }

    fn get(&self, kind: AclKind) -> Option<u32> {
        self.0.get(&unnamed(kind)).copied()
    }

    fn has_names(&self) -> bool {
        self.0.keys().any(|(_, name)| !name.is_empty())
    }

    fn entries(&self) -> impl Iterator<Item = AclEntry> {
        self.0.iter().map(|((kind, name), permission)| AclEntry {
            default: false,
            kind: (*kind).into(),
            name: name.clone(),
            permission: *permission,
        })
    }

    fn default_entries(&self) -> impl Iterator<Item = AclEntry> {
        self.entries().map(|entry| AclEntry { default: true, ..entry })
    }

    /// Applies the entries that were given for this list. `base` fills in what a default list lacks.
    fn edit(&mut self, edit: AclEdit, given: &[&AclEntry], base: &Self) -> Result<()> {
        let spec = Self::of(given.iter().copied());
        if spec.0.len() < given.len() {
            return Err(invalid("an entry is given twice"));
        }
        match edit {
            _ if given.is_empty() => return Ok(()),
            AclEdit::Set => *self = spec.clone(),
            AclEdit::RemoveEntries if !spec.0.keys().any(|key| self.0.contains_key(key)) => {
                return Ok(());
            }
            AclEdit::RemoveEntries => self.0.retain(|key, _| !spec.0.contains_key(key)),
            _ => self.0.extend(spec.0.clone()),
        }
        if self.0.is_empty() && !base.0.is_empty() {
            return Ok(());
        }
        for kind in BASE {
            let lacking = || invalid("the user, group and other entries are required");
            self.0.insert(unnamed(kind), self.get(kind).or(base.get(kind)).ok_or_else(lacking)?);
        }
        match (spec.get(AclKind::Mask), self.get(AclKind::Mask)) {
            (Some(_), None) if self.has_names() => {
                return Err(invalid("the mask is required and cannot be removed"));
            }
            (None, mask) if mask.is_some() || self.has_names() => {
                let masked = self.0.iter().filter(|((kind, name), _)| is_masked(*kind, name));
                let union = masked.fold(0, |union, (_, permission)| union | permission);
                self.0.insert(unnamed(AclKind::Mask), union);
            }
            _ => {}
        }
        if self.0.len() > limits::ACL_ENTRIES {
            let cause = format!("an ACL has at most {} entries", limits::ACL_ENTRIES);
            return Err(Error::new(ErrorKind::LimitExceeded, "", cause));
        }
        Ok(())
    }
}

fn store(inode: &mut Inode, access: &List, defaults: &List) {
    let mask = access.get(AclKind::Mask);
    let [user, group, others] = BASE.map(|kind| access.get(kind).unwrap_or(0));
    inode.status.mode =
        (inode.status.mode & STICKY) | (user << 6) | (mask.unwrap_or(group) << 3) | others;
    let is_stored = |entry: &AclEntry| mask.is_some() && is_masked(entry.kind(), &entry.name);
    inode.acl = access.entries().filter(is_stored).chain(defaults.default_entries()).collect();
    inode.status.has_acl = !inode.acl.is_empty();
}

/// Every entry, with those that the mode implies.
pub fn whole(inode: &Inode) -> Vec<AclEntry> {
    List::access(inode).entries().chain(List::defaults(inode).default_entries()).collect()
}

pub fn edit(inode: &mut Inode, edit: AclEdit, entries: &[AclEntry]) -> Result<()> {
    entries.iter().try_for_each(check_entry)?;
    let (mut access, mut defaults) = (List::access(inode), List::defaults(inode));
    match edit {
        AclEdit::RemoveDefault => defaults.0.clear(),
        AclEdit::RemoveAll => {
            defaults.0.clear();
            access.0.retain(|(kind, name), _| BASE.contains(kind) && name.is_empty());
        }
        AclEdit::Modify | AclEdit::RemoveEntries | AclEdit::Set => {
            let (for_defaults, for_access): (Vec<_>, Vec<_>) =
                entries.iter().partition(|it| it.default);
            access.edit(edit, &for_access, &List::default())?;
            defaults.edit(edit, &for_defaults, &access)?;
        }
    }
    if !inode.is_directory() && !defaults.0.is_empty() {
        return Err(invalid("only a directory may have a default ACL"));
    }
    store(inode, &access, &defaults);
    Ok(())
}

/// Gives a new inode its mode, and the ACL that `parent` hands down.
pub fn inherit(inode: &mut Inode, parent: &Inode, mode: NewMode) {
    let defaults = List::defaults(parent);
    if defaults.0.is_empty() {
        inode.status.mode = mode.mode & !(mode.umask & 0o777);
        return;
    }
    let handed_down = if inode.is_directory() { &defaults } else { &List::default() };
    store(inode, &defaults, handed_down);
    inode.status.mode = (inode.status.mode | STICKY) & mode.mode;
}

fn check_entry(entry: &AclEntry) -> Result<()> {
    match AclKind::try_from(entry.kind) {
        _ if entry.permission > 7 => Err(invalid("an entry's permission is above 7")),
        Err(_) => Err(invalid("an entry is of no known kind")),
        Ok(_) if entry.name.is_empty() => Ok(()),
        Ok(AclKind::User | AclKind::Group) => check_name(&entry.name),
        Ok(_) => Err(invalid("the mask and other entries take no name")),
    }
}

fn invalid(reason: &str) -> Error {
    Error::new(ErrorKind::InvalidAcl, "", format!("Invalid ACL: {reason}"))
}
