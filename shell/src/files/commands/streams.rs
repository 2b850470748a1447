//! Many sources into one file, and sources that are streams: `appendToFile`, `getmerge`, `put -`.

use std::fs::File;
use std::os::fd::AsFd;

use bytes::Bytes;
use dfs_client::fs::{self, Chunks, NewFile, Sink, WHOLE};
use dfs_client::{Context, Error, ErrorKind, FileStatus, Result};
use futures_util::{StreamExt, TryStreamExt, stream};

use crate::files::paths::Item;
use crate::files::shell::distributed;
use crate::files::spec::{Effect, Flag, MANY, Spec, Syntax};
use crate::files::{Arguments, Outcome, Shell};

pub const APPEND_TO_FILE: Spec = Spec {
    name: "appendToFile",
    summary: "Add local files, or - for standard input, to a file, which is made if need be.\n\
              It grows by all of them or by none.",
    example: "today.log /logs/all.log",
    flags: &[Flag("-n", "No effect: how a file is cut into blocks never shows.")],
    operands: ("<localsrc> ... <dst>", 2..=MANY),
    syntax: Syntax::FlagsFirst,
    effect: Effect::Changes,
    run: |shell, args| Box::pin(append(shell, args)),
};

pub const GETMERGE: Spec = Spec {
    name: "getmerge",
    summary: "Join files, and the files in directories, into one local file.\n\
              It replaces the old one only once it is complete.",
    example: "/counts counts.tsv",
    flags: &[
        Flag("-nl", "Add a newline after each file."),
        Flag("-skip-empty-file", "Add none after an empty file."),
    ],
    operands: ("<src> ... <localdst>", 2..=MANY),
    run: |shell, args| Box::pin(getmerge(shell, args)),
    ..APPEND_TO_FILE
};

/// Whether a local source is `-`, a pipe or a device, which can only be read from start to end.
pub fn is_stream(source: &str) -> bool {
    source == "-" || std::fs::metadata(source).is_ok_and(|it| !it.is_file() && !it.is_dir())
}

pub fn open_stream(source: &str) -> Chunks {
    if source == "-" {
        let open = || Ok(std::io::stdin().as_fd().try_clone_to_owned()?.into());
        return fs::read_stream("standard input".into(), open);
    }
    let path = source.to_owned();
    fs::read_stream(source.into(), || File::open(path))
}

async fn append(shell: &Shell, args: &Arguments) -> Outcome {
    let (sources, last) = args.sources_and_destination();
    let mut files = Vec::new();
    for source in sources {
        let file = if is_stream(source) { None } else { Some(shell.local_item(source).await?) };
        file.iter().try_for_each(Item::require_file)?;
        files.push(file);
    }
    let place = shell.destination(last).await?;
    let fs = distributed(&*place.fs, &place.shown)?;
    let mut sink = match place.path.parent().filter(|_| place.status.is_none()) {
        None => fs.append(&place.path).await?,
        Some(parent) => {
            if fs.try_stat(&parent).await?.is_none() {
                fs.mkdir_all(&parent).await.about(&place.path)?;
            }
            fs.create(&place.path, NewFile::default()).await?
        }
    };
    for (source, file) in sources.iter().zip(files) {
        let chunks = match file {
            Some(file) => file.fs.read(file.path(), WHOLE).await?,
            None => open_stream(source),
        };
        sink.write_all(chunks).await?;
    }
    Ok(sink.close().await?)
}

async fn getmerge(shell: &Shell, args: &Arguments) -> Outcome {
    let (patterns, last) = args.sources_and_destination();
    let mut sources = Vec::new();
    for pattern in patterns {
        sources.extend(shell.expand(pattern).await?);
    }
    let place = shell.local_place(last).await?;
    if place.must_be_directory {
        return Err(Error::of(ErrorKind::IsADirectory, last).into());
    }
    if let Some(parent) = place.path.parent().filter(|_| place.status.is_none()) {
        place.fs.mkdir_all(&parent).await.about(last)?;
    }
    let mut sink =
        place.fs.create(&place.path, NewFile { overwrite: true, ..NewFile::default() }).await?;
    for source in sources {
        let mut files = if source.status.is_directory {
            source.fs.list(source.path())
        } else {
            stream::iter([Ok(source.status.clone())]).boxed()
        };
        while let Some(file) = files.try_next().await? {
            merge(args, &source, &file, &mut *sink).await?;
        }
    }
    Ok(sink.close().await?)
}

async fn merge(
    args: &Arguments,
    source: &Item,
    file: &FileStatus,
    sink: &mut (dyn Sink + 'static),
) -> Result<()> {
    if file.is_directory || file.length == 0 && args.has("-skip-empty-file") {
        return Ok(());
    }
    sink.write_all(source.fs.read_verified(&file.path).await?).await?;
    if args.has("-nl") {
        sink.write(vec![Bytes::from_static(b"\n")]).await?;
    }
    Ok(())
}
