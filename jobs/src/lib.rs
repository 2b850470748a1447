//! The example jobs. They use nothing but the public API of `dfs_mapreduce`.

mod wordcount;

use dfs_mapreduce::Program;
pub use wordcount::WordCount;

/// What `dfs job example` can run.
pub const EXAMPLES: &[Program] = &[Program::new::<WordCount>("wordcount")];
