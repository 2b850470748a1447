//! `cat`, `head` and `tail`.

use std::io;
use std::ops::Range;
use std::time::Duration;

use dfs_client::fs::{Chunks, WHOLE};
use dfs_protocol::pieces;
use futures_util::TryStreamExt;

use crate::console::Console;
use crate::files::paths::Item;
use crate::files::spec::{Effect, Flag, MANY, Spec, Syntax};
use crate::files::{Arguments, Outcome, Shell};

/// What `head` and `tail` show.
const END_BYTES: u64 = 1024;
const FOLLOW_PAUSE_MS: u64 = 1000;

pub const IGNORE_CRC: Flag = Flag("-ignoreCrc", "No effect: every byte is always verified.");

pub const CAT: Spec = Spec {
    name: "cat",
    summary: "Print files.",
    example: "'/counts/part-*'",
    flags: &[IGNORE_CRC],
    operands: ("<src> ...", 1..=MANY),
    syntax: Syntax::FlagsFirst,
    effect: Effect::Reads,
    run: |shell, args| {
        Box::pin(
            shell.each(&args.operands, async |item| print(shell, &item, WHOLE).await.map(drop)),
        )
    },
};

pub const HEAD: Spec = Spec {
    name: "head",
    summary: "Print the first 1024 bytes of a file.",
    example: "/data/a.csv",
    flags: &[],
    operands: ("<file>", 1..=1),
    run: |shell, args| Box::pin(head(shell, args)),
    ..CAT
};

pub const TAIL: Spec = Spec {
    name: "tail",
    summary: "Print the last 1024 bytes of a file.",
    example: "-f /logs/today.log",
    flags: &[
        Flag("-f", "Go on to print what is added; start again if the file is replaced or cut."),
        Flag("-s <milliseconds>", "How long -f pauses between looks; 1000 by default."),
    ],
    run: |shell, args| Box::pin(tail(shell, args)),
    ..HEAD
};

/// Says how many bytes that was.
async fn print(shell: &Shell, item: &Item, range: Range<u64>) -> Outcome<u64> {
    item.require_file()?;
    pour(&shell.console, item.fs.read(item.path(), range).await?).await
}

pub async fn pour(console: &Console, mut chunks: Chunks) -> Outcome<u64> {
    let (mut sink, mut count) = (console.sink()?, 0);
    let ending = loop {
        match chunks.try_next().await {
            Ok(Some(batch)) => {
                count += pieces::length(&batch) as u64;
                sink.write(batch).await.map_err(|error| console.lose_output(&error))?;
            }
            ending => break ending,
        }
    };
    sink.close().await.map_err(|error| console.lose_output(&error))?;
    Ok(ending.map(|_| count)?)
}

async fn head(shell: &Shell, args: &Arguments) -> Outcome {
    print(shell, &shell.expand_one(&args.operands[0]).await?, 0..END_BYTES).await.map(drop)
}

async fn tail(shell: &Shell, args: &Arguments) -> Outcome {
    let pause = Duration::from_millis(args.number("-s")?.unwrap_or(FOLLOW_PAUSE_MS));
    let mut item = shell.expand_one(&args.operands[0]).await?;
    let mut position = item.status.length.saturating_sub(END_BYTES);
    position += print(shell, &item, position..item.status.length).await?;
    while args.has("-f") && !is_output_gone() {
        tokio::time::sleep(pause).await;
        let now = item.fs.stat(item.path()).await?;
        if now.inode != item.status.inode || now.length < position {
            shell.console.warn(&format!("`{}' was replaced or cut; starting again", item.shown));
            position = 0;
        }
        item.status = now;
        if position < item.status.length {
            position += print(shell, &item, position..item.status.length).await?;
        }
    }
    Ok(())
}

/// Notices a closed pipe even while there is nothing to write to it.
fn is_output_gone() -> bool {
    use rustix::event::{PollFd, PollFlags, Timespec, poll};
    let output = io::stdout();
    let mut watched = [PollFd::new(&output, PollFlags::empty())];
    poll(&mut watched, Some(&Timespec::default())).is_ok_and(|ready| ready > 0)
}
