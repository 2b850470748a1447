//! Many small files, each written and read whole.

use dfs_client::{Client, Result};

use super::contents::{MIB, PERIOD, compared, expect};
use super::figures::size_name;
use super::rounds::{Bench, Callers, Load};

const LARGEST: u64 = 32 * MIB;

/// Write small files with three replicas, and read them
#[derive(clap::Args)]
#[command(after_help = "Example:\n  dfs bench small --size 0,64KiB --callers 8")]
pub struct SmallFiles {
    #[command(flatten)]
    callers: Callers,
    /// The lengths to try, up to 32 MiB
    #[arg(long, default_value = "4KiB", value_delimiter = ',', value_parser = small_size)]
    size: Vec<u64>,
}

fn small_size(text: &str) -> Result<u64, String> {
    let size = dfs_protocol::settings::parse::size(text)?;
    if size > LARGEST {
        Err("expected at most 32 MiB; `bench write` takes more".into())
    } else {
        Ok(size)
    }
}

/// Where in the contents a file starts, so that neighbours differ.
fn offset_of(file: u64) -> u64 {
    file * 64 % (PERIOD - LARGEST)
}

impl SmallFiles {
    pub async fn measure(&self, bench: &mut Bench) -> Result<()> {
        while bench.next_round() {
            for load in self.callers.loads(bench.figures.is_warm) {
                for &size in &self.size {
                    write_and_read(bench, load, size).await?;
                }
            }
        }
        Ok(())
    }
}

async fn write_and_read(bench: &mut Bench, load: Load, size: u64) -> Result<()> {
    let (dir, name, is_timed) = (bench.new_path(), size_name(size), bench.figures.is_warm);
    bench.client.mkdir(&dir).await?;
    let contents = bench.contents.clone();
    let write = move |dfs: Client, dir, i| {
        let bytes = contents.piece(offset_of(i), size);
        async move { dfs.create(format!("{dir}/f{i}")).parents().replication(3).write(bytes).await }
    };
    let files = bench.rate(&format!("write_{name}_r3"), load, &dir, write).await?;
    let contents = bench.contents.clone();
    let read = move |dfs: Client, dir, i| {
        let (contents, file) = (contents.clone(), i % files);
        async move {
            let path = format!("{dir}/f{file}");
            let bytes = dfs.read(&path).await?;
            expect(bytes.len() as u64, size, &path)?;
            contents.check(offset_of(file), compared(&bytes, is_timed), &path)
        }
    };
    bench.rate(&format!("read_{name}"), load, &dir, read).await.map(drop)
}
