//! Settings of datanodes.

use std::time::Duration;

use super::parse;

section! {
    HEARTBEAT_INTERVAL: Duration = "dfs.heartbeat.interval", "1s", parse::period, [],
        "How often a datanode calls the namenode when it has nothing to report.";
    BLOCK_REPORT_INTERVAL: Duration = "dfs.blockreport.interval", "1h", parse::period, [],
        "How often a datanode lists its replicas for the namenode, besides at start.";
    RESERVED_SPACE: u64 = "dfs.datanode.du.reserved", "0", parse::size, [],
        "The space on a datanode's disk that blocks leave free.";
}
