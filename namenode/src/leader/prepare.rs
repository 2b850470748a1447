//! What the leader adds to a change before proposing it: where its block may go, and that the large
//! trees which it deletes have been checked.

use std::sync::Arc;
use std::time::Instant;

use dfs_protocol::checksum::block_capacity;
use dfs_protocol::wire::request::Operation;
use dfs_protocol::wire::{Caller, DeleteScope, Status};
use dfs_protocol::{Error, ErrorKind, InodeId, NodeId, Result, limits};

use super::Leader;
use super::roster::Wish;
use crate::namenode::blocking;
use crate::state::{Command, Placement, State, SubtreeCheck};

/// Each takes a thread, and holds up changes for a step at a time.
pub const WALKS_PER_USER: usize = 2;

/// Why a command cannot be proposed yet.
pub enum Obstacle {
    Trees(Vec<SubtreeCheck>),
    /// Datanodes that it could use are expected to register with this new leader.
    AwaitedNodes,
}

impl Leader {
    /// `host` is where the caller is, if a block should start there.
    pub fn prepare(
        &self,
        state: &State,
        command: &mut Command,
        caller: &Caller,
        host: Option<std::net::IpAddr>,
    ) -> Result<Option<Obstacle>> {
        use Operation as O;
        let Some(operation) = &command.request.operation else { return Ok(None) };
        if self.parts.reserve.is_reached() && grows(operation) {
            let cause = "the namenode's disk is nearly full, so it only accepts deletes; free some space on it";
            return Err(Error::new(ErrorKind::StorageFull, "", cause));
        }
        let wish_for = |status: Status, preferred| Wish {
            count: status.replication as usize,
            bytes: block_capacity(status.block_size),
            preferred: NodeId(preferred),
            host,
            ..Wish::default()
        };
        // A command whose file cannot be found here is refused when it is applied.
        let wish = match operation {
            O::Create(it) if it.with_block => {
                let replication = it.replication.min(limits::REPLICATION);
                Some(wish_for(
                    Status { replication, block_size: it.block_size, ..Status::default() },
                    it.preferred_node,
                ))
            }
            O::Truncate(it) => state.stat(caller, &it.path).ok().map(|status| wish_for(status, 0)),
            O::AddBlock(it) => {
                state.being_written(InodeId(it.inode))?.map(|(status, preferred)| Wish {
                    avoid: &it.avoid_nodes,
                    ..wish_for(status, preferred)
                })
            }
            O::ReopenBlock(it) if it.from_start => {
                state.being_written(InodeId(it.inode))?.map(|(status, preferred)| Wish {
                    avoid: &it.avoid_nodes,
                    holders: &it.survivors,
                    ..wish_for(status, preferred)
                })
            }
            O::Append(it) if state.is_braked()? => {
                let cause = format!("the namespace was restored; {}", super::backup::BRAKED);
                return Err(Error::new(ErrorKind::PermissionDenied, &it.path, cause));
            }
            O::Append(_) => {
                let silent = self.roster.lock().silent(Instant::now());
                command.placement = Some(Placement { silent, ..Placement::default() });
                None
            }
            O::Delete(it) if it.scope() == DeleteScope::Tree => {
                return large_trees(state, caller, [&it.path]);
            }
            O::Commit(it) => {
                return large_trees(
                    state,
                    caller,
                    it.moves.iter().filter(|it| it.replaces != 0).map(|it| &it.to),
                );
            }
            _ => None,
        };
        if let Some(wish) = wish {
            let (mut roster, now) = (self.roster.lock(), Instant::now());
            if roster.should_await(wish.count, now) {
                return Ok(Some(Obstacle::AwaitedNodes));
            }
            command.placement = Some(roster.place(&wish, now));
        }
        Ok(None)
    }

    /// Returns once the command can be proposed.
    pub async fn overcome(
        self: &Arc<Self>,
        obstacle: Obstacle,
        command: &mut Command,
        caller: &Caller,
        host: Option<std::net::IpAddr>,
    ) -> Result<()> {
        if let Obstacle::Trees(checks) = obstacle {
            for check in checks {
                command.cleared_trees.push(check.root().0);
                self.finish_check(check).await?;
            }
            return Ok(());
        }
        loop {
            let arrival = self.arrivals.notified();
            if self.prepare(&self.parts.storage.read(), command, caller, host)?.is_none() {
                return Ok(());
            }
            let deadline = self.roster.lock().awaited_until();
            tokio::time::timeout_at(deadline.into(), arrival).await.ok();
        }
    }

    pub async fn finish_check(&self, mut check: SubtreeCheck) -> Result<()> {
        let (storage, walks) = (self.parts.storage.clone(), self.walks.of(check.user()));
        while !check.is_done() {
            // A turn is one step, so that a small tree does not wait for the whole of a large one.
            let (_turn, storage) = (walks.acquire().await, storage.clone());
            let step = move || {
                let outcome = check.step(&storage.read());
                outcome.map(|()| check)
            };
            check = blocking(step).await?;
        }
        Ok(())
    }
}

fn large_trees<'a>(
    state: &State,
    caller: &Caller,
    paths: impl IntoIterator<Item = &'a String>,
) -> Result<Option<Obstacle>> {
    if caller.superuser {
        return Ok(None);
    }
    let checks = paths.into_iter().filter_map(|path| state.removal_check(caller, path).transpose());
    let checks: Vec<_> = checks.collect::<Result<_>>()?;
    Ok((!checks.is_empty()).then_some(Obstacle::Trees(checks)))
}

/// Whether it adds to the state. Files that are open may be closed, and rights may be taken away.
fn grows(operation: &Operation) -> bool {
    use Operation as O;
    matches!(
        operation,
        O::Mkdir(_)
            | O::Create(_)
            | O::Append(_)
            | O::AddBlock(_)
            | O::SetXattr(_)
            | O::CreateGrant(_)
    )
}
