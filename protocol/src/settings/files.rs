//! Settings of the client library and the file commands.

use std::time::Duration;

use super::parse;
use crate::limits;

section! {
    BLOCK_SIZE: u64 = "dfs.blocksize", "128m", parse::block_size, ["dfs.block.size"],
        "The block size of new files, from 64k to 4g. Their blocks hold the next power of two.";
    REPLICATION: u32 = "dfs.replication", "3", |text| parse::number(text, 1..=limits::REPLICATION), [],
        "How many replicas new files have.";
    UMASK: u32 = "fs.permissions.umask-mode", "022", parse::umask, ["dfs.umaskmode"],
        "The permissions that new files and directories go without.";
    TRASH_INTERVAL: Duration = "fs.trash.interval", "0", parse::minutes, [],
        "How long `rm` keeps things in the trash; a bare number is minutes, and 0 turns the trash off.";
    SAFE_DELETE_LIMIT: u64 = "hadoop.shell.safely.delete.limit.num.files", "100", |text| parse::number(text, 0..=u64::MAX), ["hadoop.shell.delete.limit.num.files"],
        "How many files `rm -safely` deletes without asking; 0 means any number.";
    DEFAULT_FS: String = "fs.defaultFS", "dfs:///", parse::text, ["fs.default.name"],
        "Where the shell's plain paths lead: the cluster, `file:///` for the local disk, or a `webhdfs://` or `swebhdfs://` server.";
    NAME_SERVICES: Vec<String> = "dfs.nameservices", "", parse::list, [],
        "The names, between commas, for which `hdfs://NAME/` means this cluster.";
    SHORT_CIRCUIT: bool = "dfs.client.read.shortcircuit", "true", parse::flag, [],
        "Whether a block on this host is read straight from its file, instead of over QUIC.";
    CACHED_WRITE_BYTES: u64 = "dfs.client.write.cached.size", "64m", parse::size, [],
        "How much of the start of a file its first replica keeps in the page cache as it is written. The rest goes straight to disk.";
    RETRY_WINDOW: Duration = "dfs.client.retry.window", "30s", parse::seconds, [],
        "How long a call waits for a namenode that it has lost.";
    PREFERRED_NODE: u64 = "dfs.client.preferred.node", "0", |text| parse::number(text, 0..=u64::MAX), [],
        "The id of the datanode to write to and read from first; 0 means any on this host.";
    OWN_GATEWAYS: Vec<String> = "dfs.webhdfs.client.own.gateways", "", parse::list, [],
        "This cluster's gateways, as `HOST:PORT` between commas. The shell shows its token to no other WebHDFS server.";
    WEBHDFS_CA_FILE: String = "dfs.webhdfs.client.ca.file", "", parse::text, [],
        "A PEM file of the certificates to trust for `swebhdfs://` and `dfs login https://`, in place of the system's.";
    WEBHDFS_CONNECT_TIMEOUT: Duration = "dfs.webhdfs.socket.connect-timeout", "10s", parse::period, [],
        "How long the shell waits for a connection to a WebHDFS server.";
    WEBHDFS_READ_TIMEOUT: Duration = "dfs.webhdfs.socket.read-timeout", "60s", parse::period, [],
        "How long the shell waits for a WebHDFS server that neither sends nor takes anything.";
}
