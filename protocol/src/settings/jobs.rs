//! Settings of jobs, and of the workers that run them.

use super::parse;

section! {
    JOB_REDUCES: u32 = "mapreduce.job.reduces", "1", |text| parse::number(text, 0..=100_000), ["mapred.reduce.tasks"],
        "How many reducers a job has; 0 makes it map-only.";
}
