//! `stat`, `test` and `checksum`.

use dfs_client::fs::Pattern;
use dfs_client::{ErrorKind, FileStatus};
use dfs_protocol::{READ, WRITE};

use crate::files::paths::Item;
use crate::files::spec::{Effect, Flag, JSON, MANY, RECURSIVE, Spec, Syntax};
use crate::files::{Arguments, Failure, Outcome, Shell, usage};
use crate::format::{mode_text, status_json, utc_text};

pub const STAT: Spec = Spec {
    name: "stat",
    summary: "Print facts about each path, in a format that is %y by default.\n\
              %n name, %F type, %b size, %o block size, %r replicas, %u owner, %g group,\n\
              %a and %A mode in octal and in letters, %x and %y times of access and\n\
              modification in UTC, %X and %Y the same in milliseconds since 1970.",
    example: "'%b %n' /data/a.csv",
    flags: &[RECURSIVE, JSON],
    operands: ("[<format>] <path> ...", 1..=MANY),
    syntax: Syntax::FlagsFirst,
    effect: Effect::Reads,
    run: |shell, args| Box::pin(stat(shell, args)),
};

pub const TEST: Spec = Spec {
    name: "test",
    summary: "Answer one question about a path, with the exit status 0 for yes and 1 for no.",
    example: "-d /data",
    flags: &[
        Flag("-d", "Is it a directory?"),
        Flag("-e", "Does it exist?"),
        Flag("-f", "Is it a file?"),
        Flag("-s", "Is its size above 0?"),
        Flag("-w", "May it be written?"),
        Flag("-r", "May it be read?"),
        Flag("-z", "Is its size 0?"),
    ],
    operands: ("<path>", 1..=1),
    run: |shell, args| Box::pin(test(shell, args)),
    ..STAT
};

pub const CHECKSUM: Spec = Spec {
    name: "checksum",
    summary: "Print each file's BLAKE3 hash, the same that b3sum prints.",
    example: "/data/a.csv",
    flags: &[Flag("-v", "Add the block size.")],
    operands: ("<src> ...", 1..=MANY),
    run: |shell, args| Box::pin(checksum(shell, args)),
    ..STAT
};

async fn stat(shell: &Shell, args: &Arguments) -> Outcome {
    let (format, paths) = match &args.operands[..] {
        paths if args.has("--json") => ("", paths),
        [only] if only.contains('%') && !only.contains('/') => return usage("A path is needed"),
        [format, paths @ ..] if format.contains('%') && !paths.is_empty() => {
            (format.as_str(), paths)
        }
        paths => ("%y", paths),
    };
    let print = |Item { shown, status, .. }| {
        if args.has("--json") {
            Ok(shell.console.json_row(&status_json(&shown, &status))?)
        } else {
            Ok(shell.console.print(filled(format, &status))?)
        }
    };
    shell.each_reached(args, paths, async |item| Ok(item.clone()), print).await
}

fn filled(format: &str, status: &FileStatus) -> String {
    let (mut line, mut rest) = (String::new(), format.chars());
    while let Some(next) = rest.next() {
        if next != '%' {
            line.push(next);
            continue;
        }
        line += &match rest.next() {
            Some('a') => format!("{:o}", status.mode),
            Some('A') => mode_text(status.mode),
            Some('b') => status.length.to_string(),
            Some('F') => if status.is_directory { "directory" } else { "regular file" }.into(),
            Some('g') => status.group.to_string(),
            Some('n') => status.path.name().into(),
            Some('o') => status.block_size.to_string(),
            Some('r') => status.replication.to_string(),
            Some('u') => status.owner.to_string(),
            Some('x') => utc_text(status.accessed_ms),
            Some('X') => status.accessed_ms.to_string(),
            Some('y') => utc_text(status.modified_ms),
            Some('Y') => status.modified_ms.to_string(),
            other => other.into_iter().collect(),
        };
    }
    line + "\n"
}

async fn test(shell: &Shell, args: &Arguments) -> Outcome {
    let question = args.exactly_one_of(&["-d", "-e", "-f", "-s", "-w", "-r", "-z"])?;
    let path = &args.operands[0];
    // A missing path is a silent no, but as in Hadoop a pattern with no match is reported.
    let is_plain = Pattern::parse(path).is_ok_and(|pattern| pattern.literal().is_some());
    let items = match shell.expand(path).await {
        Err(Failure::Path(error)) if is_plain && error.kind() == ErrorKind::NotFound => Vec::new(),
        items => items?,
    };
    let mut is_true = !items.is_empty();
    for Item { fs, status, .. } in items {
        let may = async |permission| match fs.check_access(&status.path, permission).await {
            Err(error) if error.kind() == ErrorKind::PermissionDenied => Ok(false),
            outcome => outcome.map(|()| true),
        };
        is_true &= match question {
            "-d" => status.is_directory,
            "-f" => !status.is_directory,
            "-s" => status.length > 0,
            "-z" => status.length == 0,
            "-w" => may(WRITE).await?,
            "-r" => may(READ).await?,
            _ => true,
        };
    }
    shell.console.set_status(u8::from(!is_true));
    Ok(())
}

async fn checksum(shell: &Shell, args: &Arguments) -> Outcome {
    let print = async |item: Item| {
        item.require_file()?;
        let hash = item.fs.checksum(item.path()).await?;
        let detail = args.has("-v").then(|| format!("\tBlockSize={}", item.status.block_size));
        let line = format!("{}\tBLAKE3\t{hash}{}\n", item.shown, detail.unwrap_or_default());
        Ok(shell.console.print(line)?)
    };
    shell.each(&args.operands, print).await
}
