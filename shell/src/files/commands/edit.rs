//! `touch`, `touchz`, `truncate` and `concat`.

use dfs_client::fs::NewFile;
use dfs_client::{Attributes, Context, Error, ErrorKind, Result};
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

use crate::files::arguments::number;
use crate::files::paths::{Item, Place};
use crate::files::shell::distributed;
use crate::files::spec::{Effect, Flag, MANY, Spec, Syntax};
use crate::files::{Arguments, Outcome, Shell, usage};

pub const TOUCHZ: Spec = Spec {
    name: "touchz",
    summary: "Make empty files. One that has data is refused.",
    example: "/data/_SUCCESS",
    flags: &[],
    operands: ("<path> ...", 1..=MANY),
    syntax: Syntax::FlagsFirst,
    effect: Effect::Changes,
    run: |shell, args| Box::pin(touchz(shell, args)),
};

pub const TOUCH: Spec = Spec {
    name: "touch",
    summary: "Set the times of access and modification to now, making files that are missing.",
    example: "/data/ready",
    flags: &[
        Flag("-a", "Set only the time of access."),
        Flag("-m", "Set only the time of modification."),
        Flag("-t <yyyyMMdd:HHmmss>", "Use this local time."),
        Flag("-c", "Make no file."),
    ],
    syntax: Syntax::FlagsAnywhere,
    run: |shell, args| Box::pin(touch(shell, args)),
    ..TOUCHZ
};

pub const TRUNCATE: Spec = Spec {
    name: "truncate",
    summary: "Cut files to a length, each in one step.",
    example: "1024 /logs/today.log",
    flags: &[Flag("-w", "No effect: the cut is always complete when the command ends.")],
    operands: ("<length> <path> ...", 2..=MANY),
    run: |shell, args| Box::pin(truncate(shell, args)),
    ..TOUCHZ
};

pub const CONCAT: Spec = Spec {
    name: "concat",
    summary: "Move the contents of the sources to the end of the target, in one step.",
    example: "/logs/week /logs/monday /logs/tuesday",
    operands: ("<target> <src> ...", 2..=MANY),
    run: |shell, args| Box::pin(concat(shell, args)),
    ..TOUCHZ
};

async fn touchz(shell: &Shell, args: &Arguments) -> Outcome {
    for place in shell.all_places(&args.operands).await? {
        shell.survive(match &place.status {
            Some(old) if old.is_directory => Err(Error::of(ErrorKind::IsADirectory, &place.shown)),
            Some(old) if old.length > 0 => {
                Err(Error::invalid(&place.shown, "Not a zero-length file"))
            }
            Some(_) => make_empty(&place, NewFile { overwrite: true, ..NewFile::default() }).await,
            None => make_empty(&place, NewFile::default()).await,
        })?;
    }
    Ok(())
}

/// A file that someone else makes meanwhile will do as well.
async fn make_empty(place: &Place, file: NewFile) -> Result<()> {
    let made = async { place.fs.create(&place.path, file).await?.close().await };
    match made.await {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
        outcome => outcome.about(&place.path),
    }
}

async fn touch(shell: &Shell, args: &Arguments) -> Outcome {
    let time = args.value("-t").map_or(Ok(dfs_protocol::now_ms() as i64), parse_time)?;
    let times = Attributes {
        accessed_ms: (args.has("-a") || !args.has("-m")).then_some(time),
        modified_ms: (args.has("-m") || !args.has("-a")).then_some(time),
        ..Attributes::default()
    };
    for place in shell.all_places(&args.operands).await? {
        if place.status.is_some() {
            shell.survive(place.fs.set_attributes(&place.path, times.clone()).await)?;
        } else if !args.has("-c") {
            let file = NewFile { attributes: Some(times.clone()), ..NewFile::default() };
            shell.survive(make_empty(&place, file).await)?;
        }
    }
    Ok(())
}

fn parse_time(text: &str) -> Outcome<i64> {
    let time = DateTime::strptime("%Y%m%d:%H%M%S", text);
    match time.and_then(|time| TimeZone::system().to_timestamp(time)) {
        Ok(time) => Ok(time.as_millisecond()),
        Err(_) => usage(format!("Unable to parse the time '{text}'; expected yyyyMMdd:HHmmss")),
    }
}

async fn truncate(shell: &Shell, args: &Arguments) -> Outcome {
    let length: u64 = number(&args.operands[0], "the length")?;
    let cut = async |item: Item| {
        item.require_file()?;
        let (shown, current) = (&item.shown, item.status.length);
        if length > current {
            return usage(format!("`{shown}': Cannot truncate {current} bytes to a larger size"));
        }
        item.distributed()?.truncate(item.path(), length).await?;
        shell.console.announce(format!("Truncated {shown} to length: {length}\n"));
        Ok(())
    };
    shell.each(&args.operands[1..], cut).await
}

async fn concat(shell: &Shell, args: &Arguments) -> Outcome {
    let Place { fs, path, shown, .. } = shell.destination(&args.operands[0]).await?;
    let mut sources = Vec::new();
    for pattern in &args.operands[1..] {
        for source in shell.expand(pattern).await? {
            if source.fs.identity() != fs.identity() {
                let cause = "Is in another file system than the target";
                return Err(Error::new(ErrorKind::Unsupported, source.shown, cause).into());
            }
            sources.push(source.status.path);
        }
    }
    Ok(distributed(&*fs, &shown)?.concat(&path, &sources).await?)
}
