//! The namenode's fuzz targets.

mod checkpoint;
mod requests;

use bytes::Bytes;
use dfs_disk::fuzzing::Target;
use sled::IVec;

use crate::raft::fuzzing as raft;
use crate::state::{Cluster, State};
use crate::storage::table::Table;

pub const TARGETS: [Target; 4] = [raft::LOG, raft::MESSAGES, checkpoint::TARGET, requests::TARGET];

fn genesis() -> Vec<(IVec, IVec)> {
    let seed = Bytes::from_static(&[7; 32]);
    State::genesis(&Cluster { superuser: "root".into(), seed, ..Cluster::default() }, b"", 0)
}

fn put(table: &mut Table, key: &[u8], value: &[u8]) -> dfs_protocol::Result<()> {
    table.put_with(key.into(), |out| {
        out.extend(value);
        Ok(())
    })?;
    table.keep();
    Ok(())
}
