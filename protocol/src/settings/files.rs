//! Settings of the client library and the file commands.

use std::time::Duration;

use super::parse;
use crate::limits;

section! {
    BLOCK_SIZE: u64 = "dfs.blocksize", "128m", parse::block_size, ["dfs.block.size"],
        "The block size of new files, from 64k to 4g, rounded up to a power of two.";
    REPLICATION: u32 = "dfs.replication", "3", |text| parse::number(text, 1..=limits::REPLICATION), [],
        "How many replicas new files have.";
    UMASK: u32 = "fs.permissions.umask-mode", "022", parse::umask, ["dfs.umaskmode"],
        "The permissions that new files and directories go without.";
    TRASH_INTERVAL: Duration = "fs.trash.interval", "0", parse::minutes, [],
        "How long `rm` keeps things in the trash; a bare number is minutes, and 0 turns the trash off.";
    SHORT_CIRCUIT: bool = "dfs.client.read.shortcircuit", "true", parse::flag, [],
        "Whether a block on this host is read straight from its file, instead of over QUIC.";
    RETRY_WINDOW: Duration = "dfs.client.retry.window", "30s", parse::seconds, [],
        "How long a call waits for a namenode that it has lost.";
    PREFERRED_NODE: u64 = "dfs.client.preferred.node", "0", |text| parse::number(text, 0..=u64::MAX), [],
        "The id of the datanode to write to and read from first; 0 means any on this host.";
}
