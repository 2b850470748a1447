//! `getfacl` and `setfacl`.

use dfs_client::fs::acl_of_mode;
use dfs_client::{AclEdit, AclEntry, AclKind, Result};
use dfs_protocol::{STICKY, permission_text};

use crate::files::paths::Item;
use crate::files::spec::{Effect, Flag, RECURSIVE, Spec, Syntax};
use crate::files::{Arguments, Outcome, Shell, usage};

pub const GETFACL: Spec = Spec {
    name: "getfacl",
    summary: "Show an access control list, and a directory's default one.",
    example: "/data",
    flags: &[RECURSIVE],
    operands: ("<path>", 1..=1),
    syntax: Syntax::FlagsFirst,
    effect: Effect::Reads,
    run: |shell, args| {
        let print = |text| Ok(shell.console.print(text)?);
        Box::pin(shell.each_reached(args, &args.operands, describe, print))
    },
};

pub const SETFACL: Spec = Spec {
    name: "setfacl",
    summary: "Change an access control list.\n\
              Entries stand between commas: [default:]user|group|mask|other:[NAME]:rwx.",
    example: "-m user:bob:r-x /data",
    flags: &[
        RECURSIVE,
        Flag("-b", "Remove all but the owner's, the group's and the others' entries."),
        Flag("-k", "Remove the default list."),
        Flag("-m", "Add or change the entries."),
        Flag("-x", "Remove the entries, which are given without permissions."),
        Flag("--set", "Replace the list, which must have user::, group:: and other::."),
    ],
    operands: ("[<entries>] <path>", 1..=2),
    effect: Effect::Changes,
    run: |shell, args| Box::pin(setfacl(shell, args)),
    ..GETFACL
};

async fn describe(item: &Item) -> Result<String> {
    let status = &item.status;
    let mut text =
        format!("# file: {}\n# owner: {}\n# group: {}\n", item.shown, status.owner, status.group);
    if status.mode & STICKY != 0 {
        text += if status.mode & 1 == 0 { "# flags: --T\n" } else { "# flags: --t\n" };
    }
    let entries = if status.has_acl {
        item.distributed()?.acl(item.path()).await?
    } else {
        acl_of_mode(status.mode)
    };
    for entry in &entries {
        text += &entry.to_string();
        let is_masked = entry.kind() == AclKind::Group || !entry.name.is_empty();
        let is_mask =
            |mask: &&AclEntry| mask.kind() == AclKind::Mask && mask.default == entry.default;
        let allowed = entries.iter().find(is_mask).map_or(7, |mask| mask.permission);
        if is_masked && entry.permission & !allowed != 0 {
            text += &format!("\t#effective:{}", permission_text(entry.permission & allowed));
        }
        text.push('\n');
    }
    Ok(text + "\n")
}

async fn setfacl(shell: &Shell, args: &Arguments) -> Outcome {
    let flag = args.exactly_one_of(&["-b", "-k", "-m", "-x", "--set"])?;
    let (edit, entries) = match (flag, &args.operands[..]) {
        ("-b", [_]) => (AclEdit::RemoveAll, Ok(Vec::new())),
        ("-k", [_]) => (AclEdit::RemoveDefault, Ok(Vec::new())),
        ("-m", [list, _]) => (AclEdit::Modify, AclEntry::parse_list(list)),
        ("-x", [list, _]) => (AclEdit::RemoveEntries, AclEntry::parse_removals(list)),
        ("--set", [list, _]) => (AclEdit::Set, AclEntry::parse_list(list)),
        ("-b" | "-k", _) => return usage("Too many arguments"),
        _ => return usage(format!("{flag} needs entries and a path")),
    };
    let entries = entries.or_else(usage)?;
    let change = async |item: &Item| {
        // The files of a tree have no default list, so they take only the other entries.
        let skips_defaults = args.has("-R") && !item.status.is_directory;
        let apt: Vec<_> =
            entries.iter().filter(|it| !(skips_defaults && it.default)).cloned().collect();
        if apt.is_empty() && !entries.is_empty() {
            return Ok(());
        }
        item.distributed()?.edit_acl(item.path(), edit, apt).await
    };
    shell.each_reached(args, &args.operands[args.operands.len() - 1..], change, Ok).await
}
