//! `text`: `cat` for compressed files and SequenceFiles.

use std::io::{self, BufRead, Read};

use bytes::Bytes;
use dfs_client::fs::WHOLE;
use dfs_client::{Context, Error, ErrorKind};
use dfs_formats::codec::Codec;
use dfs_formats::sequence;
use dfs_formats::writable::Writable;
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio_util::io::{StreamReader, SyncIoBridge};

use super::read::{CAT, pour};
use crate::console::Console;
use crate::files::paths::Item;
use crate::files::spec::Spec;
use crate::files::{Outcome, Shell};

const MAGIC_BYTES: usize = 4;
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
const AVRO_MAGIC: &[u8] = b"Obj\x01";
const BATCH_BYTES: usize = 128 << 10;
const RECORD_LIMIT: usize = 256 << 20;

pub const TEXT: Spec = Spec {
    name: "text",
    summary: "Print files, decoding SequenceFiles, gzip, .bz2, .deflate, .lz4, .snappy and .zst.",
    example: "/logs/monday.gz",
    run: |shell, args| Box::pin(shell.each(&args.operands, async |item| text(shell, item).await)),
    ..CAT
};

enum Format {
    Compressed(Codec),
    Sequence,
}

async fn text(shell: &Shell, item: Item) -> Outcome {
    item.require_file()?;
    let mut chunks = item.fs.read(item.path(), WHOLE).await?.fuse();
    let (mut batches, mut magic) = (Vec::new(), Vec::<u8>::new());
    while magic.len() < MAGIC_BYTES
        && let Some(batch) = chunks.try_next().await?
    {
        magic.extend(batch.iter().flatten().take(MAGIC_BYTES));
        batches.push(Ok(batch));
    }
    let chunks = stream::iter(batches).chain(chunks).boxed();
    // In Hadoop's order: two formats by their first bytes, then the suffix.
    let format = match Codec::for_name(item.path().name()) {
        _ if magic.starts_with(&GZIP_MAGIC) => Format::Compressed(Codec::Gzip),
        _ if sequence::has_magic(&magic) => Format::Sequence,
        Some(codec) => Format::Compressed(codec),
        // Hadoop decodes it, so printing its bytes would be a wrong answer.
        None if magic.starts_with(AVRO_MAGIC) => {
            return Err(
                Error::new(ErrorKind::Unsupported, &item.shown, "Cannot decode Avro").into()
            );
        }
        None => return pour(&shell.console, chunks).await.map(drop),
    };
    let flat = chunks.map_ok(|batch| stream::iter(batch).map(Ok::<Bytes, Error>)).try_flatten();
    let mut input = SyncIoBridge::new(StreamReader::new(flat));
    let console = shell.console.clone();
    let decoding = tokio::task::spawn_blocking(move || match format {
        Format::Compressed(codec) => print_stream(&mut codec.reader(input), &console, &item.shown),
        Format::Sequence => print_records(&mut input, &console, &item.shown),
    });
    decoding.await.map_err(|error| Error::from(io::Error::from(error)))?
}

fn print_stream(decoded: &mut dyn Read, console: &Console, shown: &str) -> Outcome {
    let mut buffer = vec![0; BATCH_BYTES];
    loop {
        match decoded.read(&mut buffer).about(shown)? {
            0 => return Ok(()),
            count => console.print(&buffer[..count])?,
        }
    }
}

/// Prints a line for each record, up to any damage.
fn print_records(input: &mut dyn BufRead, console: &Console, shown: &str) -> Outcome {
    let Some(reader) = sequence::Reader::open(input).about(shown)? else { return Ok(()) };
    let keys = Writable::for_class(&reader.header.key_class).about(shown)?;
    let values = Writable::for_class(&reader.header.value_class).about(shown)?;
    let (mut lines, mut complete, mut printing) = (Vec::new(), 0, Ok(()));
    let reading = reader.read(input, WHOLE, RECORD_LIMIT, |key, value| {
        keys.write_text(key, &mut lines)?;
        lines.push(b'\t');
        values.write_text(value, &mut lines)?;
        lines.push(b'\n');
        if lines.len() >= BATCH_BYTES {
            printing = console.print(&lines);
            lines.clear();
        }
        complete = lines.len();
        // This error only ends the reading: `printing` is the one that is reported.
        if printing.is_ok() { Ok(()) } else { Err(io::Error::from(io::ErrorKind::BrokenPipe)) }
    });
    printing?;
    console.print(&lines[..complete])?;
    Ok(reading.about(shown).map(drop)?)
}
