//! Each part of an input is the body of a frame. The input is also tried as it is.

use std::fs::{self, File};
use std::path::Path;

use dfs_disk::Format;
use dfs_disk::fuzzing::{Target, join, split};
use dfs_protocol::Result;

use super::genesis;
use crate::raft::Progress;
use crate::sealed_backup;
use crate::state::{FOUNDER, State};
use crate::storage::table::Table;
use crate::storage::{Checkpoint, Indexed, Stored};

pub const TARGET: Target = Target { name: "checkpoint", seeds, run };
const FORMAT: Format = Format { name: "checkpoint", version: 2 };

fn seeds(dir: &Path) -> Vec<Vec<u8>> {
    let rows = genesis()
        .into_iter()
        .filter(|(key, value)| split(key).chain(split(value)).count() == 2)
        .map(Ok);
    let file = fs::read(Checkpoint::write(dir, Progress::alone(FOUNDER, 7), rows).unwrap().path);
    let file = file.unwrap();
    let (mut rest, mut bodies) = (&file[..], Vec::new());
    while let Some((length, after)) = rest.split_first_chunk() {
        let frame;
        (frame, rest) = after.split_at(u32::from_le_bytes(*length) as usize);
        bodies.push(FORMAT.open(frame).unwrap().to_vec());
    }
    vec![join(bodies)]
}

fn run(dir: &Path, input: &[u8]) -> bool {
    let path = dir.join("checkpoint");
    fs::write(&path, input).unwrap();
    load(&path).ok();
    let mut opened = File::create(dir.join("opened")).unwrap();
    sealed_backup::open(&path, &format!("7-{:064}", 0), &mut opened).ok();

    let frame = |body| {
        let sealed = FORMAT.seal(body);
        [(sealed.len() as u32).to_le_bytes().into(), sealed].concat()
    };
    fs::write(&path, split(input).flat_map(frame).collect::<Vec<_>>()).unwrap();
    load(&path).is_ok()
}

fn load(path: &Path) -> Result<()> {
    let checkpoint = Checkpoint::open(path)?;
    checkpoint.progress.next_index();
    checkpoint.progress.clone().restore()?;
    let checkpoint = Some(Indexed::open(&checkpoint, Default::default())?);
    let state = State::open(Table::new(Stored { db: None, checkpoint }))?;
    let root = state.caller("root")?;
    state.position()?;
    state.datanodes()?;
    state.sessions()?;
    state.lapsed(0)?;
    state.list(&root, &dfs_protocol::wire::List { path: "/".into(), ..Default::default() })?;
    Ok(())
}

#[test]
fn the_fuzz_target_works() {
    TARGET.check();
}

#[test]
fn a_checkpoint_at_an_impossible_index_is_refused() {
    let dir = tempfile::tempdir().unwrap();
    // A first frame with only its progress.
    let mut frame = Vec::new();
    prost::encoding::message::encode(2, &Progress::alone(FOUNDER, u64::MAX), &mut frame);
    frame.insert(0, frame.len() as u8);
    assert!(!run(dir.path(), &frame));
}
