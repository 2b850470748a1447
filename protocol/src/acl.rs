//! The text form of ACL entries, as `setfacl` and WebHDFS write them.

use std::fmt;

use crate::mode::{parse_permission, permission_text};
use crate::wire::{AclEntry, AclKind};
use crate::{Error, Result};

const KINDS: [(AclKind, &str); 4] = [
    (AclKind::User, "user"),
    (AclKind::Group, "group"),
    (AclKind::Mask, "mask"),
    (AclKind::Others, "other"),
];

impl AclEntry {
    /// Reads a list such as `user:ann:rw-,default:group::r-x`.
    pub fn parse_list(spec: &str) -> Result<Vec<Self>> {
        parse_each(spec, "[default:]user|group|mask|other:[NAME]:rwx", parse_permission)
    }

    /// Reads a list of entries to remove, such as `user:ann,default:group:audit`.
    pub fn parse_removals(spec: &str) -> Result<Vec<Self>> {
        parse_each(spec, "[default:]user|group|mask|other[:NAME]", |rest| {
            rest.is_empty().then_some(0)
        })
    }
}

fn parse_each(
    spec: &str,
    form: &str,
    permission: fn(&str) -> Option<u32>,
) -> Result<Vec<AclEntry>> {
    let parse = |text: &str| {
        let (default, text) =
            text.strip_prefix("default:").map_or((false, text), |rest| (true, rest));
        let mut fields = text.splitn(3, ':');
        let kind = fields.next()?;
        let (kind, _) = KINDS.iter().find(|(_, name)| name.eq_ignore_ascii_case(kind))?;
        let name = fields.next().unwrap_or_default().into();
        let permission = permission(fields.next().unwrap_or_default())?;
        Some(AclEntry { default, kind: (*kind).into(), name, permission })
    };
    let refuse = |text| Error::invalid(text, format!("not an ACL entry; expected {form}"));
    spec.split(',').map(|text| parse(text.trim()).ok_or_else(|| refuse(text))).collect()
}

impl fmt::Display for AclEntry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scope = if self.default { "default:" } else { "" };
        let (_, kind) = KINDS[self.kind() as usize];
        write!(f, "{scope}{kind}:{}:{}", self.name, permission_text(self.permission))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_print_as_they_were_written() {
        let spec = ["user:ann:rw-", "default:group::r-x", "mask::---", "other::--x"];
        let entries = AclEntry::parse_list(&spec.join(",")).unwrap();
        assert_eq!(entries.iter().map(ToString::to_string).collect::<Vec<_>>(), spec);
    }

    #[test]
    fn only_removals_go_without_permissions() {
        assert!(AclEntry::parse_list("user:ann").is_err());
        assert!(AclEntry::parse_list("person:ann:rwx").is_err());
        assert!(AclEntry::parse_removals("user:ann:rwx").is_err());
        assert_eq!(AclEntry::parse_removals("user:ann").unwrap()[0].name, "ann");
    }
}
