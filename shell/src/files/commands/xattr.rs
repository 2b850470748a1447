//! `getfattr` and `setfattr`.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use dfs_client::{Error, ErrorKind, Xattr};

use crate::files::paths::Item;
use crate::files::spec::{Effect, Flag, RECURSIVE, Spec, Syntax};
use crate::files::{Arguments, Outcome, Shell, usage};

/// Hadoop's. The namenode decides which of them a caller may use.
const NAMESPACES: [&str; 5] = ["user", "trusted", "security", "system", "raw"];

pub const GETFATTR: Spec = Spec {
    name: "getfattr",
    summary: "Show extended attributes.",
    example: "-d /data/a.csv",
    flags: &[
        RECURSIVE,
        Flag("-n <name>", "Show this one."),
        Flag("-d", "Show them all."),
        Flag("-e <encoding>", "Show values as text (the default), hex or base64."),
    ],
    operands: ("<path>", 1..=1),
    syntax: Syntax::FlagsAnywhere,
    effect: Effect::Reads,
    run: |shell, args| Box::pin(getfattr(shell, args)),
};

pub const SETFATTR: Spec = Spec {
    name: "setfattr",
    summary: "Set or remove an extended attribute.",
    example: "-n user.source -v survey /data/a.csv",
    flags: &[
        Flag("-n <name>", "Set this one, such as user.colour."),
        Flag("-v <value>", "Its value: text, \"text\", 0x and hex, or 0s and base64."),
        Flag("-x <name>", "Remove this one."),
    ],
    effect: Effect::Changes,
    run: |shell, args| Box::pin(setfattr(shell, args)),
    ..GETFATTR
};

async fn getfattr(shell: &Shell, args: &Arguments) -> Outcome {
    let wanted = match args.value("-n") {
        _ if args.has("-d") => None,
        Some(name) => Some(checked_name(name)?),
        None => return usage("One of -n, -d is needed"),
    };
    let encode: fn(&[u8]) -> String = match args.value("-e").map(str::to_lowercase).as_deref() {
        None | Some("text") => |value| format!("\"{}\"", String::from_utf8_lossy(value)),
        Some("hex") => |value| format!("0x{}", hex::encode(value)),
        Some("base64") => |value| format!("0s{}", STANDARD.encode(value)),
        Some(other) => return usage(format!("No such encoding: {other}")),
    };
    let fetch =
        async |item: &Item| Ok((item.shown.clone(), item.distributed()?.xattrs(item.path()).await));
    let print = |(shown, xattrs): (String, dfs_client::Result<Vec<Xattr>>)| {
        shell.console.print(format!("# file: {shown}\n"))?;
        let Some(mut xattrs) = shell.survive(xattrs)? else { return Ok(()) };
        xattrs.retain(|xattr| wanted.as_ref().is_none_or(|name| *name == xattr.name));
        if let Some(name) = wanted.as_ref().filter(|_| xattrs.is_empty()) {
            let cause = format!("Has no attribute {name}");
            shell.console.fail(&Error::new(ErrorKind::NoSuchAttribute, shown, cause));
        }
        for Xattr { name, value } in xattrs {
            let value =
                if value.is_empty() { String::new() } else { format!("={}", encode(&value)) };
            shell.console.print(format!("{name}{value}\n"))?;
        }
        Ok(())
    };
    shell.each_reached(args, &args.operands, fetch, print).await
}

async fn setfattr(shell: &Shell, args: &Arguments) -> Outcome {
    let flag = args.exactly_one_of(&["-n", "-x"])?;
    args.one_of(&["-v", "-x"])?;
    let name = checked_name(args.value(flag).unwrap_or_default())?;
    let value = decode(args.value("-v").unwrap_or_default())?;
    let xattr = Xattr { name: name.clone(), value: value.into() };
    let change = async |item: Item| match flag {
        "-x" => Ok(item.distributed()?.remove_xattr(item.path(), &name).await?),
        _ => Ok(item.distributed()?.set_xattr(item.path(), xattr.clone()).await?),
    };
    shell.each(&args.operands, change).await
}

/// The namespace may be in either case; the rest is kept.
fn checked_name(name: &str) -> Outcome<String> {
    match name.split_once('.').map(|(space, rest)| (space.to_lowercase(), rest)) {
        Some((space, rest)) if NAMESPACES.contains(&space.as_str()) && !rest.is_empty() => {
            Ok(format!("{space}.{rest}"))
        }
        _ => usage(format!("'{name}': An attribute's name starts with user. or trusted.")),
    }
}

fn decode(text: &str) -> dfs_client::Result<Vec<u8>> {
    let malformed = |cause: &dyn std::fmt::Display| Error::invalid(text, cause);
    match text.split_at_checked(2) {
        Some(("0x" | "0X", digits)) => hex::decode(digits).map_err(|error| malformed(&error)),
        Some(("0s" | "0S", letters)) => {
            STANDARD_NO_PAD.decode(letters.trim_end_matches('=')).map_err(|error| malformed(&error))
        }
        _ => Ok(text.strip_prefix('"').and_then(|it| it.strip_suffix('"')).unwrap_or(text).into()),
    }
}
