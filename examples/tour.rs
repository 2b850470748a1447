//! Writes, lists, reads and removes a few files: `dfs cluster run -- cargo run --example tour`.

use dfs_client::{Client, Config, ErrorKind};
use futures_util::TryStreamExt;
use tokio::io::AsyncWriteExt;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let dfs = Client::connect(&Config::load()?).await?;

    // A file appears, whole, when it is closed.
    let mut file = dfs.create("/tour/draft").parents().await?;
    file.write_all(b"hello, blocks\n").await?;
    file.close().await?;
    dfs.rename("/tour/draft", "/tour/greeting").replace().await?;

    // A log has its name at once, and grows at each sync.
    let mut log = dfs.create_log("/tour/log").await?;
    log.write_all(b"started\n").await?;
    log.sync().await?;

    let mut entries = dfs.list("/tour");
    while let Some(entry) = entries.try_next().await? {
        println!("{} has {} bytes", entry.path, entry.length);
    }
    log.close().await?;

    // One reader serves many ranges at once.
    let reader = dfs.open("/tour/greeting").await?;
    let (first, second) = tokio::try_join!(reader.read_range(0..5), reader.read_range(7..13))?;
    println!("{first:?} {second:?}");

    dfs.remove_all("/tour").await?;
    match dfs.stat("/tour").await {
        Err(error) if error.kind() == ErrorKind::NotFound => println!("{error}"),
        other => println!("still there: {other:?}"),
    }
    dfs.close().await;
    Ok(())
}
