//! Removes nodes for good: locks them out, replaces the ticket key, and forgets their replicas.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use dfs_protocol::wire::{DatanodeKeys, Dependents, Duty, RemoveNode, SetDuty};
use dfs_protocol::{Error, ErrorKind, NodeId, Result, now_ms};

use super::Leader;
use super::roster::Health;
use crate::namenode::blocking;
use crate::state::{Amendment, BlockSweep, Chore, NodeIds, State, Tour};

impl Leader {
    /// Returns once every live datanode has locked the node out, with how many blocks that cost.
    pub async fn remove_node(self: Arc<Self>, request: RemoveNode) -> Result<Dependents> {
        let (node, mut blocks) = (NodeId(request.id), 0);
        if self.parts.group.members().iter().any(|member| member.id == node.0) {
            return self.remove_namenode(node).await.map(|()| Dependents { blocks });
        }
        // A namenode that has just left the group is known to be removed only after this.
        self.note_group().await?;
        // Two nodes that have each other's only copies must not both pass the check.
        let turn = self.removing.lock().await;
        if !self.parts.storage.read().cluster.is_removed(node) {
            let mut joined = self.parts.storage.read().joined_nodes()?;
            let record = self.parts.storage.read().datanode(node)?;
            if record.is_none() && joined.iter().all(|it| it.id != node.0) {
                return Err(Error::new(
                    ErrorKind::NotFound,
                    node,
                    "no such node; see `dfs admin nodes`",
                ));
            }
            if let Some(record) = record {
                blocks = self.clone().withdraw(record.tour, request).await?;
            }
            joined.retain(|it| it.within == node.0);
            let ids = joined.iter().map(|it| it.id).chain([node.0]).collect();
            self.do_chore(Chore::LockOut(NodeIds { ids })).await?;
            self.roster.lock().hear_goodbye(node);
            tracing::warn!(%node, lost_blocks = blocks, "a node has been removed");
        }
        drop(turn);
        while !self.are_keys_settled() {
            tokio::time::sleep(self.parts.config.heartbeat / 10).await;
            self.parts.group.confirm_leadership().await?;
        }
        Ok(Dependents { blocks })
    }

    pub async fn remove_namenode(&self, node: NodeId) -> Result<()> {
        self.note_group().await?;
        self.parts.group.remove(node.0).await?;
        // If this one has removed itself, its successor takes note.
        self.note_group().await.ok();
        Ok(())
    }

    /// Stops new blocks from going to a datanode, and then counts those that only it can serve.
    /// Unless that is none or their loss is accepted, it is refused, and goes back to its `tour`.
    async fn withdraw(self: Arc<Self>, tour: Tour, request: RemoveNode) -> Result<u64> {
        let node = request.id;
        let count = || {
            let leader = self.clone();
            blocking(move || leader.count_last_copies(NodeId(node)))
        };
        // Counting first too keeps a refusal from changing anything that a failover could leave.
        let mut blocks = count().await?;
        if blocks == 0 || request.accept_loss {
            self.set_duty(SetDuty { node, duty: Duty::Decommission.into(), lifetime_ms: 0 })
                .await?;
            blocks = count().await?;
            if blocks == 0 || request.accept_loss {
                return Ok(blocks);
            }
            let lifetime_ms = tour.until_ms.saturating_sub(now_ms());
            self.set_duty(SetDuty { node, duty: tour.duty, lifetime_ms }).await?;
        }
        let cause = format!(
            "{blocks} block(s) have no replica on another live datanode in service; start it and run `dfs admin decommission {node}` first, or give them up with --accept-loss"
        );
        Err(Error::invalid(format!("datanode {node}"), cause))
    }

    /// The last there is may also be damaged, unverified, or on a disk that is away. Blocks.
    fn count_last_copies(&self, node: NodeId) -> Result<u64> {
        let mut blocks = self.count_unserved(node)?;
        let serving: Vec<_> = self.roster.lock().serving(Instant::now()).collect();
        let lacks_a_disk = !self.roster.lock().usage(node).failed_directories.is_empty();
        self.visit_blocks(BlockSweep::unsettled(), |_, block| {
            let is_served = block.nodes.iter().any(|id| serving.contains(&NodeId(*id)));
            let may_be_here =
                block.strays.contains(&node.0) || lacks_a_disk && block.nodes.is_empty();
            blocks += u64::from(!is_served && may_be_here);
        })?;
        Ok(blocks)
    }

    /// The keys for a datanode that has those with `mark`, unless they are the same. A call that
    /// was under way at the node's removal must not get the new ones.
    pub(super) fn keys_for(
        &self,
        state: &State,
        node: NodeId,
        mark: Option<u64>,
    ) -> Result<Option<DatanodeKeys>> {
        if state.cluster.is_removed(node) {
            return Err(Error::new(
                ErrorKind::PermissionDenied,
                node,
                "this node has been removed",
            ));
        }
        self.key_marks.lock().insert(node, mark);
        Ok((mark != Some(state.datanode_keys.mark)).then(|| state.datanode_keys.clone()))
    }

    /// A datanode that is away gets them with its next heartbeat or registration.
    fn do_all_have_keys(&self, state: &State) -> bool {
        let (roster, now) = (self.roster.lock(), Instant::now());
        let mut nodes: Vec<_> =
            roster.having(Health::Live, now).chain(roster.having(Health::Awaited, now)).collect();
        drop(roster);
        nodes.retain(|node| !state.cluster.is_removed(*node));
        let marks = self.key_marks.lock();
        nodes.iter().all(|node| marks.get(node) == Some(&Some(state.datanode_keys.mark)))
    }

    fn are_keys_settled(&self) -> bool {
        let state = self.parts.storage.read();
        state.cluster.next_key_numbers().is_none() && self.do_all_have_keys(&state)
    }

    /// Each step waits for every datanode to have had the last, so a fresh ticket is never refused.
    pub(super) async fn keep_turning_keys(&self) -> Result<()> {
        loop {
            tokio::time::sleep(self.parts.config.heartbeat / 4).await;
            self.note_group().await?;
            let next = {
                let state = self.parts.storage.read();
                state.cluster.next_key_numbers().filter(|_| self.do_all_have_keys(&state))
            };
            self.do_chores(next.map(Chore::TurnKeys)).await?;
        }
    }

    async fn note_group(&self) -> Result<()> {
        // An older list, logged after a newer one, would lock a new member out.
        let _turn = self.noting_group.lock().await;
        let ids: Vec<_> = self.parts.group.members().iter().map(|member| member.id).collect();
        let is_news = self.parts.storage.read().cluster.namenodes != ids;
        self.do_chores(is_news.then_some(Chore::NoteGroup(NodeIds { ids }))).await
    }

    /// Takes removed datanodes out of the records of blocks, which has those repaired. A block that
    /// is open is left for a later round.
    pub(super) async fn keep_forgetting_removed(&self) -> Result<()> {
        let mut swept = BTreeSet::new();
        loop {
            tokio::time::sleep(self.parts.config.heartbeat).await;
            let (removed, mut any_is_new) =
                (self.parts.storage.read().cluster.removed.clone(), false);
            for node in removed.iter().copied().map(NodeId) {
                let Some(record) = self.parts.storage.read().datanode(node)? else { continue };
                if record.replicas > 0 {
                    self.forget_replicas(BlockSweep::of_node(node), &removed).await?;
                } else {
                    self.roster.lock().forget(node);
                    any_is_new |= swept.insert(node);
                }
            }
            if any_is_new {
                self.forget_replicas(BlockSweep::unsettled(), &removed).await?;
            }
        }
    }

    async fn forget_replicas(&self, mut sweep: BlockSweep, removed: &[u64]) -> Result<()> {
        loop {
            let mut chores = Vec::new();
            {
                let state = self.parts.storage.read();
                let page = sweep.next_page(&state)?;
                if page.is_empty() {
                    return Ok(());
                }
                for id in page {
                    let Some(block) = state.block(id)?.filter(|it| it.draft.is_none()) else {
                        continue;
                    };
                    let mut missing = [block.nodes, block.strays].concat();
                    missing.retain(|node| removed.contains(node));
                    if !missing.is_empty() {
                        let generation = block.generation;
                        chores.push(Chore::Amend(Amendment {
                            block: id,
                            generation,
                            missing,
                            ..Amendment::default()
                        }));
                    }
                }
            }
            self.do_chores(chores).await?;
            tokio::task::yield_now().await;
        }
    }
}
