//! Settings of datanodes.

use std::path::PathBuf;
use std::time::Duration;

use super::parse;

section! {
    HEARTBEAT_INTERVAL: Duration = "dfs.heartbeat.interval", "1s", parse::period, [],
        "How often a datanode calls the namenode when it has nothing to report.";
    BLOCK_REPORT_INTERVAL: Duration = "dfs.blockreport.interval", "1h", parse::period, [],
        "How often a datanode lists its replicas for the namenode, besides at start.";
    RESERVED_SPACE: u64 = "dfs.datanode.du.reserved", "0", parse::size, [],
        "The space on each of a datanode's disks that blocks leave free.";
    DATA_DIRECTORIES: Vec<PathBuf> = "dfs.datanode.data.dir", "blocks", data_directories, ["dfs.data.dir"],
        "Where a datanode keeps blocks, between commas; a relative path is below the node's directory.";
    DATANODE_STREAMS: usize = "dfs.datanode.max.transfer.threads", "8192", |text| parse::number(text, 16..=1 << 20), ["dfs.datanode.max.xcievers"],
        "How many reads and open blocks a datanode serves at once; one user may have three quarters of them.";
    REPAIR_RATE: u64 = "dfs.datanode.data.transfer.bandwidthPerSec", "0", parse::size, [],
        "The most bytes a second that a datanode ever copies and verifies; 0 is no limit.";
    BUSY_REPAIR_RATE: u64 = "dfs.datanode.balance.bandwidthPerSec", "32m", parse::size, ["dfs.balance.bandwidthPerSec"],
        "The most bytes a second that a datanode copies and verifies while users read or write there; 0 is no limit.";
}

fn data_directories(text: &str) -> Result<Vec<PathBuf>, String> {
    let paths: Vec<_> =
        parse::list(text)?.iter().map(|item| data_directory(item)).collect::<Result<_, _>>()?;
    if paths.is_empty() { Err("expected at least one directory".into()) } else { Ok(paths) }
}

/// A path or a `file:` URI, perhaps after one of Hadoop's storage types.
fn data_directory(item: &str) -> Result<PathBuf, String> {
    const DURABLE_TYPES: [&str; 4] = ["DISK", "SSD", "ARCHIVE", "NVDIMM"];
    let location = match item.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        None => item,
        Some((kind, rest)) if DURABLE_TYPES.contains(&&*kind.to_uppercase()) => rest.trim_start(),
        Some((kind, _)) => return Err(format!("blocks cannot be kept durably on [{kind}]")),
    };
    let path = match location.split_once(":/") {
        Some((scheme, _)) if scheme.eq_ignore_ascii_case("file") => {
            let rest = &location["file:".len()..];
            let local = rest.strip_prefix("//localhost").or(rest.strip_prefix("//"));
            Some(local.unwrap_or(rest)).filter(|path| path.starts_with('/'))
        }
        Some((scheme, _)) if !scheme.contains('/') => None,
        _ => Some(location),
    };
    let path = path.filter(|path| !path.is_empty() && !path.contains("${"));
    path.map(|path| PathBuf::from(path).components().collect())
        .ok_or_else(|| format!("expected a local directory such as /data/1, not {item}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn data_directories_take_hadoops_forms() {
        let text = "a/, /b,\n file:///c ,[DISK]file:/d,[ssd] /e,FILE://localhost/f,";
        let paths = ["a", "/b", "/c", "/d", "/e", "/f"].map(PathBuf::from);
        assert_eq!(data_directories(text).unwrap(), paths);
        for bad in [",", "[DISK]", "[RAM_DISK]/a", "hdfs://a/b", "file://a/b", "${tmp}/data"] {
            assert!(data_directories(bad).is_err(), "{bad}");
        }
    }
}
