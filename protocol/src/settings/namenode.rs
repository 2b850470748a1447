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
    SCRUB_PERIOD: Duration = "dfs.datanode.scan.period.hours", "168h", parse::period_in_hours, [],
        "How often the namenode has each datanode verify all of its replicas; a bare number is hours.";
    SCRUB_RATE: u64 = "dfs.block.scanner.volume.bytes.per.second", "16m", parse::size, [],
        "How many bytes a second each datanode is asked to verify then; 0 turns scheduled scrubs off.";
    NODE_NAME: String = "dfs.datanode.name", "", parse::text, [],
        "What reports call a datanode; by default, its host's name.";
    RACK: String = "dfs.datanode.rack", "/default-rack", parse::text, [],
        "The rack or zone of a datanode. A block with two or more replicas is kept in two.";
    BALANCE_THRESHOLD: u32 = "dfs.namenode.balance.threshold", "10", |text| parse::number(text, 1..=100), [],
        "By how many percent of its space a datanode may be fuller than another before blocks move.";
    BALANCE_RATE: u64 = "dfs.namenode.balance.bytes.per.second", "32m", parse::size, [],
        "How many bytes a second are moved off each such node; 0 turns rebalancing off.";
    BACKUP_PERIOD: Duration = "dfs.namenode.backup.period", "1h", parse::period, [],
        "How often a backup of the namespace is taken and given to three datanodes.";
    BACKUPS_KEPT: u32 = "dfs.datanode.backups.kept", "4", |text| parse::number(text, 1..=10_000), [],
        "How many of those a datanode keeps.";
    CHECKPOINT_BYTES: u64 = "dfs.namenode.checkpoint.size", "32m", parse::size, [],
        "How much log calls for a checkpoint, unless an eighth of the last checkpoint is more.";
    METADATA_CACHE: u64 = "dfs.namenode.cache.size", "128m", parse::size, [],
        "How many bytes of recently written metadata sled caches; they take two to three times that in memory.";
    NAMENODE_RESERVE: u64 = "dfs.namenode.resource.du.reserved", "32m", parse::size, [],
        "The free space, beyond room for a checkpoint, below which the namespace may only shrink.";
    AUDIT_LOG_BYTES: u64 = "dfs.namenode.audit.log.size", "64m", parse::size, [],
        "The size at which the audit log is rotated; four older files are kept.";
}
