//! Codecs and record formats that dfs jobs read and write.

pub mod codec;
pub mod lines;
