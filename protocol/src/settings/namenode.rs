//! Settings of namenodes.

use std::time::Duration;

use super::parse;

section! {
    SESSION_TERM: Duration = "dfs.namenode.session.term", "10s", parse::period, [],
        "How long a silent client keeps its open files.";
    DELETE_GRACE: Duration = "dfs.namenode.delete.grace", "10s", parse::seconds, [],
        "How long a deleted or replaced file stays readable to those who have it open.";
    STALE_AFTER: Duration = "dfs.namenode.stale.datanode.interval", "5s", parse::millis, [],
        "How long a datanode is silent before it is no longer used; at least three heartbeats.";
    DEAD_AFTER: Duration = "dfs.namenode.dead.datanode.interval", "20s", parse::millis, [],
        "How long a datanode is silent before its blocks are copied elsewhere.";
    CHECKPOINT_BYTES: u64 = "dfs.namenode.checkpoint.size", "32m", parse::size, [],
        "How much log calls for a checkpoint, unless the last checkpoint was larger.";
    METADATA_CACHE: u64 = "dfs.namenode.cache.size", "128m", parse::size, [],
        "How many bytes of stored metadata are cached; they take two to three times that in memory.";
    NAMENODE_RESERVE: u64 = "dfs.namenode.resource.du.reserved", "32m", parse::size, [],
        "The free space, beyond room for a checkpoint, below which the namespace may only shrink.";
    AUDIT_LOG_BYTES: u64 = "dfs.namenode.audit.log.size", "64m", parse::size, [],
        "The size at which the audit log is rotated; four older files are kept.";
}
