//! `rm`, `rmdir`, `expunge` and `restore`.

use dfs_client::fs::Uri;
use dfs_client::{DeleteScope, Error, ErrorKind, settings};

use crate::console::to_stderr;
use crate::files::paths::Item;
use crate::files::shell::distributed;
use crate::files::spec::{Effect, Flag, MANY, Spec, Syntax};
use crate::files::{Arguments, Failure, Outcome, Shell, usage};

pub const RM: Spec = Spec {
    name: "rm",
    summary: "Delete files, or move them to the trash if fs.trash.interval is set.",
    example: "-r /data/old",
    flags: &[
        Flag("-f", "Pass over what does not exist."),
        Flag("-r", "Delete directories too, each in one step."),
        Flag("-R", "The same as -r."),
        Flag("-skipTrash", "Delete at once, even if the trash is on."),
        Flag("-safely", "Ask before deleting many files for good."),
    ],
    operands: ("<src> ...", 1..=MANY),
    syntax: Syntax::FlagsFirst,
    effect: Effect::Changes,
    run: |shell, args| Box::pin(rm(shell, args)),
};

pub const RMDIR: Spec = Spec {
    name: "rmdir",
    summary: "Delete empty directories.",
    example: "/data/empty",
    flags: &[Flag("--ignore-fail-on-non-empty", "Pass over a directory that has entries.")],
    operands: ("<dir> ...", 1..=MANY),
    run: |shell, args| Box::pin(rmdir(shell, args)),
    ..RM
};

pub const EXPUNGE: Spec = Spec {
    name: "expunge",
    summary: "Delete what has been in your trash for longer than fs.trash.interval.",
    example: "-immediate",
    flags: &[
        Flag("-immediate", "Delete everything in it."),
        Flag("-fs <uri>", "The file system whose trash is meant."),
    ],
    operands: ("", 0..=0),
    run: |shell, args| Box::pin(expunge(shell, args)),
    ..RM
};

pub const RESTORE: Spec = Spec {
    name: "restore",
    summary: "Bring things back from your trash.\n\
              Give the path that one had, for its latest version, or its path in the trash.",
    example: "/data/a.csv",
    flags: &[],
    operands: ("<path> ...", 1..=MANY),
    run: |shell, args| Box::pin(restore(shell, args)),
    ..RM
};

async fn rm(shell: &Shell, args: &Arguments) -> Outcome {
    let is_forgiven = |failure: &Failure| matches!(failure, Failure::Path(error) if args.has("-f") && error.kind() == ErrorKind::NotFound);
    let expand = async |pattern: &str| match shell.expand(pattern).await {
        Err(failure) if is_forgiven(&failure) => Ok(Vec::new()),
        items => items,
    };
    for item in shell.gather(&args.operands, expand).await? {
        let outcome = remove(shell, args, &item).await;
        if !outcome.as_ref().is_err_and(is_forgiven) {
            shell.survive(outcome)?;
        }
    }
    Ok(())
}

async fn remove(shell: &Shell, args: &Arguments, item: &Item) -> Outcome {
    let scope =
        if args.has("-r") || args.has("-R") { DeleteScope::Tree } else { DeleteScope::File };
    if scope == DeleteScope::File {
        item.require_file()?;
    }
    if args.has("-skipTrash") || shell.trash_interval(&*item.fs).await?.is_zero() {
        if args.has("-safely") {
            confirm(shell, item).await?;
        }
        item.fs.delete(item.path(), scope).await?;
    } else {
        let no_trash =
            |_| Error::invalid(&item.shown, "Only a cluster has a trash; add -skipTrash");
        if let Some(place) =
            item.distributed().map_err(no_trash)?.move_to_trash(item.path()).await?
        {
            to_stderr(&format!("Moved: '{}' to trash at: {place}\n", item.shown));
            return Ok(());
        }
    }
    shell.console.announce(format!("Deleted {}\n", item.shown));
    Ok(())
}

async fn confirm(shell: &Shell, item: &Item) -> Outcome {
    let limit = shell.settings.get(&settings::SAFE_DELETE_LIMIT);
    let files = item.fs.summary(item.path()).await?.files;
    if limit == 0 || files <= limit {
        return Ok(());
    }
    to_stderr(&format!("Proceed deleting {files} files? (Y or N) "));
    // On a thread of its own, so that Ctrl-C need not wait for the answer.
    let (sender, answer) = tokio::sync::oneshot::channel();
    std::thread::spawn(|| sender.send(std::io::stdin().lines().next()));
    match answer.await {
        Ok(Some(Ok(line))) if ["y", "yes"].contains(&line.trim().to_lowercase().as_str()) => Ok(()),
        _ => Err(Error::invalid(&item.shown, "Delete aborted at user request").into()),
    }
}

async fn rmdir(shell: &Shell, args: &Arguments) -> Outcome {
    let is_lenient = args.has("--ignore-fail-on-non-empty");
    let remove =
        async |item: Item| match item.fs.delete(item.path(), DeleteScope::EmptyDirectory).await {
            Err(error) if is_lenient && error.kind() == ErrorKind::DirectoryNotEmpty => Ok(()),
            outcome => Ok(outcome?),
        };
    shell.each(&args.operands, remove).await
}

async fn expunge(shell: &Shell, args: &Arguments) -> Outcome {
    let fs = match args.value("-fs").map(Uri::parse) {
        Some(Some(uri)) => shell.file_system(&uri)?,
        Some(None) => return usage("-fs needs a URI"),
        None => shell.default_file_system()?,
    };
    let fs = distributed(&*fs, "")?;
    let keep = if args.has("-immediate") { None } else { Some(fs.trash_interval().await?) };
    Ok(fs.expunge(keep).await?)
}

async fn restore(shell: &Shell, args: &Arguments) -> Outcome {
    let exactly = async |text: &str| Ok(vec![shell.exact_place(text).await?]);
    for place in shell.gather(&args.operands, exactly).await? {
        let restored = distributed(&*place.fs, &place.shown)?.restore(&place.path).await;
        if let Some((from, to)) = shell.survive(restored)? {
            shell.console.announce(format!("Restored {to} from {from}\n"));
        }
    }
    Ok(())
}
