//! Settings of jobs, and of the workers that run them.

use std::time::Duration;

use super::parse;

fn record_size(text: &str) -> Result<u64, String> {
    Some(parse::size(text)?)
        .filter(|size| (1..=1 << 30).contains(size))
        .ok_or_else(|| "expected a size from 1 to 1g".into())
}

fn memory(text: &str) -> Result<Option<u64>, String> {
    if text == "-1" { Ok(None) } else { parse::number(text, 1..=1 << 30).map(Some) }
}

fn not_empty(text: &str) -> Result<String, String> {
    Some(text.to_owned()).filter(|text| !text.is_empty()).ok_or("it cannot be empty".into())
}

section! {
    JOB_NAME: String = "mapreduce.job.name", "", parse::text, ["mapred.job.name"],
        "What lists call the job; by default, its program.";
    JOB_REDUCES: u32 = "mapreduce.job.reduces", "1", |text| parse::number(text, 0..=100_000), ["mapred.reduce.tasks"],
        "How many reducers a job has; 0 makes it map-only.";
    JOB_MAPS: u64 = "mapreduce.job.maps", "0", |text| parse::number(text, 0..=1_000_000), ["mapred.map.tasks"],
        "Shrinks splits until there are about this many, or shares out generated input; 0 is no wish.";
    MAP_ATTEMPTS: u32 = "mapreduce.map.maxattempts", "4", |text| parse::number(text, 1..=100), ["mapred.map.max.attempts"],
        "How many times a map may fail before its job does.";
    REDUCE_ATTEMPTS: u32 = "mapreduce.reduce.maxattempts", "4", |text| parse::number(text, 1..=100), ["mapred.reduce.max.attempts"],
        "How many times a reducer may fail before its job does.";
    TASK_TIMEOUT: Duration = "mapreduce.task.timeout", "600000", parse::millis, ["mapred.task.timeout"],
        "How long a task may go without reading, writing or reporting anything; a bare number is milliseconds, and 0 is for ever.";
    MAP_MEMORY_MIB: Option<u64> = "mapreduce.map.memory.mb", "-1", memory, ["mapred.job.map.memory.mb"],
        "The mebibytes that a map's processes may use together, and that it sizes its buffers to fit; -1 means its `-Xmx` and a quarter, or else 1024.";
    REDUCE_MEMORY_MIB: Option<u64> = "mapreduce.reduce.memory.mb", "-1", memory, ["mapred.job.reduce.memory.mb"],
        "The same for a reducer.";
    MAP_JAVA_OPTIONS: String = "mapreduce.map.java.opts", "", parse::text, ["mapred.map.child.java.opts"],
        "Only its `-Xmx` is read, as a map's request for memory.";
    REDUCE_JAVA_OPTIONS: String = "mapreduce.reduce.java.opts", "", parse::text, ["mapred.reduce.child.java.opts"],
        "The same for a reducer.";
    JAVA_OPTIONS: String = "mapred.child.java.opts", "", parse::text, [],
        "Stands in for either of those two that is empty.";
    SORT_MIB: u64 = "mapreduce.task.io.sort.mb", "0", |text| parse::number(text, 0..=2047), ["io.sort.mb"],
        "The most mebibytes of output that a map holds before it spills them; 0, or more than half its memory, means half.";
    COUNTER_LIMIT: usize = "mapreduce.job.counters.max", "120", |text| parse::number(text, 0..=10_000), ["mapreduce.job.counters.limit"],
        "How many counters of its own a job may have.";
    INPUT_FORMAT: String = "mapreduce.job.inputformat.class", "", parse::text, ["mapred.input.format.class"],
        "How input is cut into records, as the name of a class; by default the program's way, or else lines.";
    SPLIT_FILES: bool = "dfs.job.input.split", "true", parse::flag, [],
        "Whether several maps may share one file.";
    COMBINE_FILES: bool = "dfs.job.input.combine", "true", parse::flag, [],
        "Whether one map may read several small files; Streaming makes it false.";
    SPLIT_MIN: u64 = "mapreduce.input.fileinputformat.split.minsize", "0", parse::size, ["mapred.min.split.size"],
        "Makes splits at least this large, even if blocks are smaller.";
    SPLIT_MAX: u64 = "mapreduce.input.fileinputformat.split.maxsize", "0", parse::size, ["mapred.max.split.size"],
        "Makes splits at most this large, even if blocks are larger; 0 is no bound.";
    INPUT_RECURSIVE: bool = "mapreduce.input.fileinputformat.input.dir.recursive", "false", parse::flag, ["mapred.input.dir.recursive"],
        "Whether directories inside an input directory are read too, instead of refused.";
    RECORD_DELIMITER: String = "textinputformat.record.delimiter", "", parse::text, [],
        "What ends a line of input, in place of LF, CR and CRLF.";
    KEY_VALUE_SEPARATOR: String = "mapreduce.input.keyvaluelinerecordreader.key.value.separator", "\t", not_empty, ["key.value.separator.in.input.line"],
        "What ends the key in a line of `KeyValueTextInputFormat`.";
    LINES_PER_MAP: u64 = "mapreduce.input.lineinputformat.linespermap", "1", |text| parse::number(text, 1..=u64::MAX), ["mapred.line.input.format.linespermap"],
        "How many lines each map of `NLineInputFormat` reads.";
    RECORD_LENGTH: u64 = "fixedlengthinputformat.record.length", "0", |text| parse::number(text, 0..=1 << 30), [],
        "The bytes in a record of `FixedLengthInputFormat`.";
    GENERATED_RECORDS: u64 = "dfs.job.input.generated.records", "0", |text| parse::number(text, 0..=u64::MAX), [],
        "How many records `GeneratedInputFormat` makes in all; unless it is set, one for each map.";
    PARTITIONER: String = "mapreduce.job.partitioner.class", "", parse::text, ["mapred.partitioner.class"],
        "Which reducer gets a key, as the name of a class; by default the program's way, or else `HashPartitioner`.";
    PARTITION_FIELDS: String = "mapreduce.partition.keypartitioner.options", "", parse::text, ["mapred.text.key.partitioner.options"],
        "The fields that `KeyFieldBasedPartitioner` hashes, such as `-k1,2`.";
    PARTITION_FIELD_COUNT: u32 = "num.key.fields.for.partition", "0", |text| parse::number(text, 0..=1 << 20), [],
        "Unless it is 0, `KeyFieldBasedPartitioner` hashes this many leading fields instead.";
    PARTITION_FILE: String = "mapreduce.totalorderpartitioner.path", "", parse::text, ["total.order.partitioner.path"],
        "A SequenceFile of the keys at which `TotalOrderPartitioner` cuts; by default the input is sampled.";
    COMPARATOR: String = "mapreduce.job.output.key.comparator.class", "", parse::text, ["mapred.output.key.comparator.class"],
        "How keys sort, as the name of a class; by default the program's way, or else as bytes.";
    ORDER_FIELDS: String = "mapreduce.partition.keycomparator.options", "", parse::text, ["mapred.text.key.comparator.options"],
        "The fields that `KeyFieldBasedComparator` sorts by, such as `-k2,2nr`.";
    KEY_FIELD_SEPARATOR: String = "mapreduce.map.output.key.field.separator", "\t", not_empty, ["map.output.key.field.separator"],
        "What divides a key into those fields.";
    SHUFFLE_COMPRESS: bool = "mapreduce.map.output.compress", "false", parse::flag, ["mapred.compress.map.output"],
        "Whether what maps send to reducers is compressed.";
    SHUFFLE_CODEC: String = "mapreduce.map.output.compress.codec", "DefaultCodec", parse::text, ["mapred.map.output.compression.codec"],
        "With which codec: the name of its class, or gzip, deflate, bzip2, zstd, lz4 or snappy.";
    OUTPUT_FORMAT: String = "mapreduce.job.outputformat.class", "", parse::text, ["mapred.output.format.class"],
        "How records are written, as the name of a class; by default the program's way, or else lines.";
    OUTPUT_SEPARATOR: String = "mapreduce.output.textoutputformat.separator", "\t", parse::text, ["mapred.textoutputformat.separator"],
        "What stands between a key and its value in a line of output.";
    OUTPUT_COMPRESS: bool = "mapreduce.output.fileoutputformat.compress", "false", parse::flag, ["mapred.output.compress"],
        "Whether a job's output is compressed.";
    OUTPUT_CODEC: String = "mapreduce.output.fileoutputformat.compress.codec", "DefaultCodec", parse::text, ["mapred.output.compression.codec"],
        "With which codec: the name of its class, or gzip, deflate, bzip2, zstd, lz4 or snappy.";
    OUTPUT_COMPRESSION_TYPE: String = "mapreduce.output.fileoutputformat.compress.type", "BLOCK", parse::text, ["mapred.output.compression.type"],
        "What a SequenceFile compresses at a time: NONE, RECORD or BLOCK.";
    OUTPUT_KEY_CLASS: String = "mapreduce.job.output.key.class", "Text", parse::text, ["mapred.output.key.class"],
        "The class of the keys in a SequenceFile that a job writes.";
    OUTPUT_VALUE_CLASS: String = "mapreduce.job.output.value.class", "Text", parse::text, ["mapred.output.value.class"],
        "The class of its values.";
    LAZY_OUTPUT: bool = "dfs.job.output.lazy", "false", parse::flag, [],
        "Whether a task that writes no record leaves no part file.";
    PHASE_IN_NAMES: bool = "dfs.job.output.name.phase", "true", parse::flag, [],
        "Whether parts are named like `part-r-00000` and not `part-00000`; Streaming makes it false.";
    MARK_SUCCESS: bool = "mapreduce.fileoutputcommitter.marksuccessfuljobs", "true", parse::flag, [],
        "Whether a job's output has an empty `_SUCCESS`.";
    RECORD_LIMIT: u64 = "dfs.job.record.limit", "256m", record_size, [],
        "The longest line that a job reads, and the largest key and value that it emits.";
    LOCALITY_WAIT: Duration = "dfs.job.locality.wait", "3s", parse::seconds, [],
        "How long a job waits for a slot beside its input before it takes one in the same rack, and then again before it takes any.";
    JOB_HISTORY: usize = "dfs.job.history.limit", "1000", |text| parse::number(text, 1..=5000), [],
        "How many finished jobs the coordinator remembers.";
    WORKER_SLOTS: u32 = "dfs.worker.slots", "0", |text| parse::number(text, 0..=512), ["yarn.nodemanager.resource.cpu-vcores"],
        "How many cores a datanode has for tasks, which take one unless they ask for more; 0 means the machine's.";
    TASK_UID: u32 = "dfs.worker.task.uid", "65534", |text| parse::number(text, 1..=u32::MAX - 1), [],
        "The OS user and group that tasks run as when the datanode runs as root.";
    TASK_READABLE: Vec<String> = "dfs.worker.task.readable", "", parse::list, [],
        "Local directories that tasks may read, besides the system's.";
    TRUSTED_USERS: Vec<String> = "dfs.worker.trusted.users", "", parse::list, [],
        "Who, besides the superuser, may run jobs on datanodes that cannot confine tasks; `*` is everyone.";
}
