//! `put`, `get`, `cp`, `moveFromLocal`, `moveToLocal` and `sync`: the flags and paths for a [`Copier`].

use std::sync::Arc;

use dfs_client::fs::{Copier, CopyOptions, Event, Existing, FileSystem, NewFile, Preserve};
use dfs_client::settings::{self, Source};
use dfs_client::{Context, Error, ErrorKind};

use super::read::IGNORE_CRC;
use super::streams::{is_stream, open_stream};
use crate::files::paths::{Item, Place, spell_below};
use crate::files::progress::Progress;
use crate::files::spec::{Effect, Flag, MANY, Spec, Syntax};
use crate::files::{Arguments, Failure, Outcome, Shell, usage};

const FORCE: Flag = Flag("-f", "Replace a file that is there, in one step.");
const SKIP: Flag = Flag("-n", "Keep a file that is there, without failing.");
const KEEP: Flag =
    Flag("-p", "Keep times and mode, and the owner and group where that is allowed.");
const KEEP_SOME: Flag = Flag(
    "-p[topaxrb]",
    "Keep times, ownership, permissions, ACLs, extended attributes, replication, block size; -p alone is -ptop.",
);
const ONE_REPLICA: Flag = Flag("-l", "Store one replica. It is still synced to disk.");
const DIRECT: Flag = Flag("-d", "No effect: a file has no name until it is whole.");
const THREADS: Flag = Flag("-t <count>", "How many large files are copied at once; 4 by default.");
const QUEUE: Flag = Flag("-q <size>", "No effect: files are found as fast as they are copied.");

pub const PUT: Spec = Spec {
    name: "put",
    summary: "Copy local files and trees, or - for standard input, to the cluster.",
    example: "a.csv b.csv /data",
    flags: &[FORCE, SKIP, KEEP, ONE_REPLICA, DIRECT, THREADS, QUEUE],
    operands: ("<localsrc> ... [<dst>]", 1..=MANY),
    syntax: Syntax::FlagsFirst,
    effect: Effect::Changes,
    run: |shell, args| Box::pin(upload(shell, args, Sources::Stay)),
};

pub const MOVE_FROM_LOCAL: Spec = Spec {
    name: "moveFromLocal",
    summary: "As put, then delete each source once all of it is durable in the cluster.",
    example: "today.log /logs",
    flags: &[FORCE, KEEP, ONE_REPLICA, DIRECT, THREADS],
    run: |shell, args| Box::pin(upload(shell, args, Sources::Go)),
    ..PUT
};

pub const GET: Spec = Spec {
    name: "get",
    summary: "Copy files and trees to the local disk.",
    example: "/data/a.csv .",
    flags: &[
        FORCE,
        SKIP,
        KEEP,
        Flag("-crc", "Write Hadoop's .NAME.crc beside each file."),
        IGNORE_CRC,
        THREADS,
        QUEUE,
    ],
    operands: ("<src> ... [<localdst>]", 1..=MANY),
    run: |shell, args| Box::pin(download(shell, args, Sources::Stay)),
    ..PUT
};

pub const MOVE_TO_LOCAL: Spec = Spec {
    name: "moveToLocal",
    summary: "As get, then delete each source once all of it is durable on the local disk.",
    example: "/logs/today.log .",
    flags: &[FORCE, KEEP, THREADS],
    run: |shell, args| Box::pin(download(shell, args, Sources::Go)),
    ..GET
};

pub const CP: Spec = Spec {
    name: "cp",
    summary: "Copy files and trees. A file:// URI is on the local disk, and webhdfs:// on another cluster.",
    example: "-p /data /backup/data",
    flags: &[FORCE, SKIP, KEEP_SOME, DIRECT, THREADS, QUEUE],
    operands: ("<src> ... <dst>", 2..=MANY),
    run: |shell, args| Box::pin(cp(shell, args)),
    ..PUT
};

pub const SYNC: Spec = Spec {
    name: "sync",
    summary: "Make <dst> hold what <src> holds, copying only files whose hashes differ.\n\
              Either may be a file:// or webhdfs:// URI. Run it again to resume it.",
    example: "webhdfs://namenode:9870/data /data",
    flags: &[
        Flag("--dry-run", "Print what would be done, and change nothing."),
        Flag("--delete", "Remove from <dst> what <src> lacks."),
        KEEP_SOME,
        THREADS,
    ],
    operands: ("<src> <dst>", 2..=2),
    syntax: Syntax::FlagsAnywhere,
    run: |shell, args| Box::pin(sync(shell, args)),
    ..PUT
};

/// What becomes of the sources.
#[derive(Clone, Copy, PartialEq)]
enum Sources {
    Stay,
    Go,
}

async fn upload(shell: &Shell, args: &Arguments, fate: Sources) -> Outcome {
    let (options, (names, last)) = (options(args)?, args.sources_and_destination());
    let destination = shell.destination(last).await?;
    destination.accept(names.len())?;
    let (streams, files): (Vec<_>, Vec<_>) =
        names.iter().cloned().partition(|name| fate == Sources::Stay && is_stream(name));
    let sources =
        shell.gather(&files, async |name| Ok(vec![shell.local_item(name).await?])).await?;
    for name in streams {
        shell.survive(upload_stream(&name, &destination, &options).await)?;
    }
    transfer(shell, args, sources, &destination, fate).await
}

async fn upload_stream(name: &str, destination: &Place, options: &CopyOptions) -> Outcome {
    let target = destination.target_for(name.rsplit('/').next().unwrap_or(name))?;
    let overwrite = options.existing == Existing::Replace;
    let file = NewFile { overwrite, replication: options.replication, ..NewFile::default() };
    let mut sink = match destination.fs.create(&target, file).await {
        Err(error) if options.existing.skips(&error) => return Ok(()),
        sink => sink.about(&target)?,
    };
    sink.write_all(open_stream(name)).await?;
    Ok(sink.close().await?)
}

async fn download(shell: &Shell, args: &Arguments, fate: Sources) -> Outcome {
    options(args)?;
    let (patterns, last) = args.sources_and_destination();
    let destination = shell.local_place(last).await?;
    let sources = shell.expand_all(patterns).await?;
    destination.accept(sources.len().max(patterns.len()))?;
    transfer(shell, args, sources, &destination, fate).await
}

async fn cp(shell: &Shell, args: &Arguments) -> Outcome {
    options(args)?;
    let (patterns, last) = args.sources_and_destination();
    let destination = shell.destination(last).await?;
    let sources = shell.expand_all(patterns).await?;
    destination.accept(sources.len().max(patterns.len()))?;
    transfer(shell, args, sources, &destination, Sources::Stay).await
}

async fn transfer(
    shell: &Shell,
    args: &Arguments,
    sources: Vec<Item>,
    destination: &Place,
    fate: Sources,
) -> Outcome {
    let runs: Vec<_> = sources.chunk_by(|a, b| a.fs.identity() == b.fs.identity()).collect();
    if fate == Sources::Go && runs.len() > 1 {
        return usage("The sources of a move must be in one file system");
    }
    for run in runs {
        let mut pairs = Vec::new();
        for source in run {
            let target = shell.survive(destination.target_for(source.path().name()))?;
            pairs.extend(target.map(|target| (source.status.clone(), target)));
        }
        let (progress, wants_crc) = (Progress::new(&shell.console), args.has("-crc"));
        let (console, options) = (shell.console.clone(), options(args)?);
        let existing = options.existing;
        let copier = copier(&run[0].fs, destination, options).observed_by(move |event| {
            if let (Event::Copied(path), true) = (&event, wants_crc) {
                super::crc::write_beside(path, existing)
                    .unwrap_or_else(|error| console.fail(&error));
            }
            progress.note(&event);
        });
        // Every failure has been reported to the observer.
        match fate {
            Sources::Stay => copier.copy(pairs).await.ok(),
            Sources::Go => copier.transfer(pairs).await.ok(),
        };
    }
    Ok(())
}

async fn sync(shell: &Shell, args: &Arguments) -> Outcome {
    let given = shell.settings.lookup(settings::BLOCK_SIZE.key);
    let keeps_portable_block_size = given.is_none_or(|(_, source)| source < Source::Environment);
    let options = CopyOptions { keeps_portable_block_size, ..options(args)? };
    let from = &args.operands[0];
    let Place { fs, status, .. } = shell.exact_place(from).await?;
    let source = status.ok_or_else(|| missing_source(from))?;
    let destination = shell.exact_place(&args.operands[1]).await?;
    let target = if source.is_directory {
        destination.path.clone()
    } else {
        destination.accept(1)?;
        destination.target_for(source.path.name())?
    };
    let (progress, is_dry) = (Progress::new(&shell.console), options.dry_run);
    let (shown, top) = (destination.shown.clone(), destination.path.clone());
    let copier = copier(&fs, &destination, options).observed_by(move |event| {
        let (verb, path) = match event {
            Event::Copied(path) => (if is_dry { "Would copy" } else { "Copied" }, path),
            Event::Deleted(path) => (if is_dry { "Would delete" } else { "Deleted" }, path),
            other => return progress.note(&other),
        };
        progress.announce(&format!("{verb} {}\n", spell_below(&shown, &top, path)));
    });
    // Every failure has been reported to the observer.
    copier.sync(source, target).await.ok();
    Ok(())
}

/// Guessing the side from what exists could empty a backup, so a local path only gets a hint.
fn missing_source(text: &str) -> Failure {
    let Ok(local) = std::fs::canonicalize(text) else {
        return Error::of(ErrorKind::NotFound, text).into();
    };
    let cause = format!("Is not in the cluster; the local one is file://{}", local.display());
    Error::new(ErrorKind::NotFound, text, cause).into()
}

fn copier(from: &Arc<dyn FileSystem>, destination: &Place, options: CopyOptions) -> Copier {
    Copier::new(from.clone(), destination.fs.clone(), options)
}

fn options(args: &Arguments) -> Outcome<CopyOptions> {
    args.number::<i64>("-q")?;
    let defaults = CopyOptions::default();
    let threads = args.number::<i64>("-t")?.map(|count| count.max(1) as usize);
    Ok(CopyOptions {
        existing: match args.one_of(&["-f", "-n"])? {
            Some("-f") => Existing::Replace,
            Some(_) => Existing::Skip,
            None => Existing::Refuse,
        },
        preserve: args.value("-p").map_or(Ok(defaults.preserve), preserved)?,
        replication: args.has("-l").then_some(1),
        keeps_portable_block_size: false,
        large_files_at_once: threads.unwrap_or(defaults.large_files_at_once),
        delete_extra: args.has("--delete"),
        dry_run: args.has("--dry-run"),
    })
}

fn preserved(letters: &str) -> Outcome<Preserve> {
    let letters = letters.to_lowercase();
    if let Some(unknown) = letters.chars().find(|letter| !"topaxrb".contains(*letter)) {
        return usage(format!("No attribute for {unknown} in -p{letters}"));
    }
    let [times, ownership, mode, acl, xattrs, replication, block_size] =
        ['t', 'o', 'p', 'a', 'x', 'r', 'b'].map(|it| letters.contains(it));
    Ok(if letters.is_empty() {
        Preserve::usual()
    } else {
        Preserve { times, ownership, mode, acl, xattrs, replication, block_size }
    })
}
