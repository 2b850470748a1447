//! What every part of dfs agrees on: ids, paths, errors, checksums, settings and wire messages.
//!
//! This crate does no I/O.

mod acl;
pub mod checksum;
mod error;
mod health;
mod ids;
mod jobs;
pub mod limits;
mod mode;
mod operation;
mod path;
pub mod pieces;
pub mod settings;
mod side_data;
pub mod ticket;
mod version;

/// The messages of `proto/`, which documents them.
#[allow(clippy::large_enum_variant, clippy::doc_lazy_continuation)]
pub mod wire {
    tonic::include_proto!("dfs");

    pub mod jobs {
        tonic::include_proto!("dfs.jobs");
    }

    pub mod side {
        tonic::include_proto!("dfs.side");
    }
}

pub use error::{Context, Error, Result};
pub use ids::{Fingerprint, Generation, InodeId, NodeId, random_bytes};
pub use mode::{EXECUTE, READ, STICKY, WRITE, permission_text};
pub use operation::Operation;
pub use path::DfsPath;
pub use settings::Settings;
pub use version::Version;
pub use wire::{BlockId, ErrorKind};

/// The time of day, in milliseconds since 1970.
pub fn now_ms() -> u64 {
    std::time::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_millis() as u64)
}
