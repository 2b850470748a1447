//! What a MapReduce job links: the [`Job`] trait, and the runtime that every task runs.
//!
//! A map reads its split, and what it emits is partitioned, combined, sorted, spilled and merged
//! into one file. A reducer merges its partition of every map's file. Both stay within
//! `mapreduce.task.io.sort.mb`, plus a few records, whatever the size of the input or of a group.
//! The runtime is generic over the job, so nothing is boxed or allocated for each record.

#![warn(missing_docs)]

mod context;
mod job;
pub mod local;
mod map;
mod output;
mod reduce;
mod sort;
pub mod task;
mod value;
mod words;

pub use context::Context;
pub use dfs_formats::lines::LongLines;
pub use dfs_protocol::wire::jobs::Counters;
pub use dfs_protocol::{Error, Result, Settings, settings};
pub use job::{Combiner, Job, NoCombiner, Sum, hash_partition};
pub use map::Emitter;
pub use output::Output;
pub use reduce::Values;
pub use task::Program;
pub use value::{Field, Value};
pub use words::words;
