//! Applies committed entries to the state, and offers checkpoints as Raft's snapshots.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use dfs_protocol::Result;
use futures_util::{Stream, TryStreamExt};
use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::type_config::alias::{LogIdOf, SnapshotMetaOf, SnapshotOf, StoredMembershipOf};
use openraft::{EntryPayload, RaftSnapshotBuilder};

use super::{Applied, Batch, Log, Types, generation};
use crate::storage::{Checkpoint, Storage};

/// Readers get a turn after this many commands.
const COMMANDS_PER_LOCK: usize = 32;
/// What an entry is taken to cost besides its commands, in the log and in replaying it.
const ENTRY_BYTES: usize = 128;
/// Heartbeats share the thread, so a long run of entries makes way this often.
const LONGEST_RUN: Duration = Duration::from_millis(10);

#[derive(Clone)]
pub struct Machine(pub Arc<Storage>, pub Log);

impl Machine {
    fn apply_batch(&self, index: u64, batch: &Batch) -> Result<Applied> {
        let commands = &batch.commands.list;
        let mut applied = Applied { outcomes: Vec::with_capacity(commands.len()), effects: vec![] };
        for chunk in commands.chunks(COMMANDS_PER_LOCK) {
            let mut state = self.0.write();
            for command in chunk {
                let generation = generation(index, applied.outcomes.len());
                applied.outcomes.push(state.apply(command, generation, &mut applied.effects)?);
            }
        }
        Ok(applied)
    }

    fn newest_snapshot(&self) -> Result<SnapshotOf<Types, Checkpoint>> {
        let snapshot = self.0.newest_checkpoint().borrow().clone();
        Ok(openraft::Snapshot { meta: snapshot.progress.clone().restore()?, snapshot })
    }
}

impl RaftStateMachine<Types> for Machine {
    type SnapshotData = Checkpoint;
    type SnapshotBuilder = Self;

    async fn applied_state(
        &mut self,
    ) -> io::Result<(Option<LogIdOf<Types>>, StoredMembershipOf<Types>)> {
        let meta = self.0.progress().restore()?;
        Ok((meta.last_log_id, meta.last_membership))
    }

    async fn apply<S>(&mut self, mut entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        let mut run_began = Instant::now();
        while let Some((entry, responder)) = entries.try_next().await? {
            let (applied, bytes) = match &entry.payload {
                EntryPayload::Normal(batch) => {
                    (self.apply_batch(entry.log_id.index, batch)?, batch.bytes)
                }
                _ => (Applied::default(), 0),
            };
            if let Some(responder) = responder {
                responder.send(applied);
            }
            let noted = self.0.entry_applied((ENTRY_BYTES + bytes) as u64, |progress| {
                progress.applied = Some(entry.log_id.into());
                if let EntryPayload::Membership(members) = &entry.payload {
                    progress.members_since = progress.applied;
                    progress.members = Some(members.into());
                }
            });
            noted.await;
            if run_began.elapsed() > LONGEST_RUN {
                tokio::task::yield_now().await;
                run_began = Instant::now();
            }
        }
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> Self {
        self.clone()
    }

    async fn install_snapshot(
        &mut self,
        _: &SnapshotMetaOf<Types>,
        checkpoint: Checkpoint,
    ) -> io::Result<()> {
        tracing::info!("installing the leader's checkpoint");
        self.1.expect_checkpoint(checkpoint.progress.applied)?;
        Ok(self.0.install(checkpoint).await?)
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<SnapshotOf<Types, Checkpoint>>> {
        Ok(Some(self.newest_snapshot()?).filter(|it| it.meta.last_log_id.is_some()))
    }
}

/// Storage takes checkpoints by itself, because Raft would stop at one that failed. Raft is then
/// asked to "build" the one that is ready.
impl RaftSnapshotBuilder<Types> for Machine {
    type SnapshotData = Checkpoint;

    async fn build_snapshot(&mut self) -> io::Result<SnapshotOf<Types, Checkpoint>> {
        Ok(self.newest_snapshot()?)
    }
}
