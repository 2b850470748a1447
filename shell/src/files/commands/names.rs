//! `mkdir` and `mv`.

use std::collections::HashSet;

use dfs_client::{Context, DfsPath, Error, ErrorKind, RenameMode, Result};

use crate::files::paths::{Item, Place};
use crate::files::spec::{Effect, Flag, MANY, Spec, Syntax};
use crate::files::{Arguments, Outcome, Shell, usage};

pub const MKDIR: Spec = Spec {
    name: "mkdir",
    summary: "Make directories.",
    example: "-p /data/2027/01",
    flags: &[Flag("-p", "Make missing ancestors too, and accept a directory that exists.")],
    operands: ("<path> ...", 1..=MANY),
    syntax: Syntax::FlagsFirst,
    effect: Effect::Changes,
    run: |shell, args| Box::pin(mkdir(shell, args)),
};

pub const MV: Spec = Spec {
    name: "mv",
    summary: "Rename, or move into a directory; each source in one step.",
    example: "-f /data/a.new /data/a.csv",
    flags: &[
        Flag("-f", "Replace a file or an empty directory. Its name never vanishes."),
        Flag("-n", "Leave a source where it is if its target exists, without failing."),
        Flag("-T", "Take the destination as the new name, even if it is a directory."),
        Flag("--exchange", "Swap the source and the destination."),
    ],
    operands: ("<src> ... <dst>", 2..=MANY),
    run: |shell, args| Box::pin(mv(shell, args)),
    ..MKDIR
};

async fn mkdir(shell: &Shell, args: &Arguments) -> Outcome {
    for Place { fs, path, .. } in shell.all_places(&args.operands).await? {
        let made = if args.has("-p") { fs.mkdir_all(&path) } else { fs.mkdir(&path, 0o777) };
        shell.survive(made.await.about(&path))?;
    }
    Ok(())
}

async fn mv(shell: &Shell, args: &Arguments) -> Outcome {
    let mode = match args.one_of(&["-f", "-n", "--exchange"])? {
        Some("-f") => RenameMode::Replace,
        Some("--exchange") => RenameMode::Exchange,
        _ => RenameMode::Keep,
    };
    let (patterns, last) = args.sources_and_destination();
    let destination = shell.destination(last).await?;
    let sources = shell.expand_all(patterns).await?;
    let count = sources.len().max(patterns.len());
    let is_exact = args.has("-T") || mode == RenameMode::Exchange;
    if is_exact && count > 1 {
        return usage("-T and --exchange take one source");
    } else if !is_exact || sources.iter().any(|source| !source.status.is_directory) {
        destination.accept(count)?;
    }
    let mut filled = HashSet::new();
    for source in sources {
        let name = source.path().name();
        let target =
            if is_exact { destination.path.clone() } else { destination.target_for(name)? };
        // Replacing what an earlier source has just become would lose that one.
        let mode = if filled.contains(&target) { RenameMode::Keep } else { mode };
        // A lone source leaves it to the namenode whether the destination is a directory, so that
        // deciding and renaming are one step.
        let exact_target =
            (is_exact || count > 1 || destination.must_be_directory).then_some(&target);
        match rename(&source, &destination, exact_target, mode).await {
            Ok(()) => drop(filled.insert(target)),
            Err(error) if args.has("-n") && error.kind() == ErrorKind::AlreadyExists => {}
            Err(error) => drop(shell.survive::<()>(Err(naming_both(&error, &source, &target)))?),
        }
    }
    Ok(())
}

async fn rename(
    source: &Item,
    destination: &Place,
    exact_target: Option<&DfsPath>,
    mode: RenameMode,
) -> Result<()> {
    if source.fs.identity() != destination.fs.identity() {
        let cause = "Is in another file system; use cp, moveFromLocal or moveToLocal";
        return Err(Error::new(ErrorKind::Unsupported, "", cause));
    }
    match exact_target {
        Some(target) => source.fs.rename(source.path(), target, mode).await,
        None => source.fs.rename_into(source.path(), &destination.path, mode).await,
    }
}

fn naming_both(error: &Error, source: &Item, target: &DfsPath) -> Error {
    let is_named = [source.path().as_str(), target.as_str()].contains(&error.subject());
    let cause = if is_named { error.cause().into() } else { error.to_string() };
    Error::new(error.kind(), "", format!("`{}' to `{target}': {cause}", source.shown))
}
