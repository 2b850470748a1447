//! Durable local files for the nodes of dfs. Functions block unless they say otherwise.

mod direct;
mod directory;
pub mod fuzzing;
mod log;
mod positional;
mod record;

pub use direct::{DirectReader, DirectWriter, is_cold};
pub use directory::{DataDir, create_dir_durably, sync_dir, write_durably};
pub use log::{LogPosition, RecordLog};
pub use positional::{evict, read_if_cached, read_range, write_pieces};
pub use record::Format;
