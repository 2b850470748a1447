//! Settings of jobs, and of the workers that run them.

use std::time::Duration;

use super::parse;

fn record_size(text: &str) -> Result<u64, String> {
    Some(parse::size(text)?)
        .filter(|size| (1..=1 << 30).contains(size))
        .ok_or_else(|| "expected a size from 1 to 1g".into())
}

section! {
    JOB_NAME: String = "mapreduce.job.name", "", parse::text, ["mapred.job.name"],
        "What lists call the job; by default, its program.";
    JOB_REDUCES: u32 = "mapreduce.job.reduces", "1", |text| parse::number(text, 0..=100_000), ["mapred.reduce.tasks"],
        "How many reducers a job has; 0 makes it map-only.";
    MAP_ATTEMPTS: u32 = "mapreduce.map.maxattempts", "4", |text| parse::number(text, 1..=100), ["mapred.map.max.attempts"],
        "How many times a map may fail before its job does.";
    REDUCE_ATTEMPTS: u32 = "mapreduce.reduce.maxattempts", "4", |text| parse::number(text, 1..=100), ["mapred.reduce.max.attempts"],
        "How many times a reducer may fail before its job does.";
    TASK_TIMEOUT: Duration = "mapreduce.task.timeout", "600000", parse::millis, ["mapred.task.timeout"],
        "How long a task may go without reading or writing a record; a bare number is milliseconds, and 0 is for ever.";
    SORT_MIB: u64 = "mapreduce.task.io.sort.mb", "100", |text| parse::number(text, 1..=2047), ["io.sort.mb"],
        "The mebibytes of output that a map holds before it spills them to disk.";
    SPLIT_MIN: u64 = "mapreduce.input.fileinputformat.split.minsize", "0", parse::size, ["mapred.min.split.size"],
        "Makes splits at least this large, even if blocks are smaller.";
    SPLIT_MAX: u64 = "mapreduce.input.fileinputformat.split.maxsize", "0", parse::size, ["mapred.max.split.size"],
        "Makes splits at most this large, even if blocks are larger; 0 is no bound.";
    INPUT_RECURSIVE: bool = "mapreduce.input.fileinputformat.input.dir.recursive", "false", parse::flag, ["mapred.input.dir.recursive"],
        "Whether directories inside an input directory are read too, instead of refused.";
    RECORD_LIMIT: u64 = "dfs.job.record.limit", "256m", record_size, [],
        "The longest line that a job reads, and the largest key and value that it emits.";
    LOCALITY_WAIT: Duration = "dfs.job.locality.wait", "3s", parse::seconds, [],
        "How long a job waits for a slot beside its input before it reads across the network.";
    JOB_HISTORY: usize = "dfs.job.history.limit", "1000", |text| parse::number(text, 1..=5000), [],
        "How many finished jobs the coordinator remembers.";
    WORKER_SLOTS: u32 = "dfs.worker.slots", "0", |text| parse::number(text, 0..=512), [],
        "How many tasks a datanode runs at once; 0 means one for each core.";
    TASK_UID: u32 = "dfs.worker.task.uid", "65534", |text| parse::number(text, 1..=u32::MAX - 1), [],
        "The OS user and group that tasks run as when the datanode runs as root.";
    TASK_READABLE: Vec<String> = "dfs.worker.task.readable", "", parse::list, [],
        "Local directories that tasks may read, besides the system's.";
    TRUSTED_USERS: Vec<String> = "dfs.worker.trusted.users", "", parse::list, [],
        "Who, besides the superuser, may run jobs on datanodes that cannot confine tasks.";
}
