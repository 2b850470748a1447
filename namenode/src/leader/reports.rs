//! Block reports: which replicas a datanode has.
//!
//! A report never changes which replicas count. It only leads to a verification, or to the deletion
//! of a replica whose block this history issued and has since dropped.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use dfs_protocol::wire::{BlockReport, ReportedReplica};
use dfs_protocol::{BlockId, Error, Generation, NodeId, Result};
use parking_lot::RwLockReadGuard;

use super::Leader;
use super::roster::Health;
use crate::namenode::blocking;
use crate::state::{BlockSweep, Chore, OpenSweep, State};

/// Replicas looked up in one hold of the state. A change waits for that, and reads wait for the change.
const STEP: usize = 16;
const REPLICAS_PER_NODE: usize = 1 << 25;

/// A report whose last page is yet to come.
pub struct Report {
    /// A block opened after this may rightly be absent.
    began: Generation,
    seen: Vec<BlockId>,
    /// Replicas of blocks that this history never issued.
    foreign: u64,
}

impl Leader {
    pub async fn take_report(self: Arc<Self>, node: NodeId, page: BlockReport) -> Result<()> {
        let began = self.parts.storage.read().order_generation();
        let earlier = self.reports.lock().remove(&node);
        let report =
            if page.first { Some(Report { began, seen: vec![], foreign: 0 }) } else { earlier };
        let mut report = report
            .filter(|report| {
                report.seen.len() < REPLICAS_PER_NODE
                    && self.roster.lock().health(node, Instant::now()) == Health::Live
            })
            .ok_or_else(|| Error::unavailable("", "the block report must start again"))?;
        let (leader, turn) = (self.clone(), self.reconciling.lock().await);
        let found = blocking(move || {
            let mut found = Vec::new();
            for replicas in page.replicas.chunks(STEP) {
                let state = leader.read_in_background();
                for replica in replicas {
                    found.extend(leader.reconcile(&state, node, replica, &mut report)?);
                }
            }
            if page.last {
                leader.finish_report(node, report)?;
            } else {
                leader.reports.lock().insert(node, report);
            }
            Ok(found)
        });
        let found = found.await?;
        drop(turn);
        self.do_chores(found).await
    }

    /// The kernel would otherwise let this thread finish its slice while those that serve callers wait.
    fn read_in_background(&self) -> RwLockReadGuard<'_, State> {
        std::thread::yield_now();
        self.parts.storage.read()
    }

    fn reconcile(
        &self,
        state: &State,
        node: NodeId,
        replica: &ReportedReplica,
        report: &mut Report,
    ) -> Result<Option<Chore>> {
        let id = replica.block.unwrap_or_default();
        report.seen.push(id);
        match state.block(id)? {
            None if state.has_issued(id)? => {
                self.roster.lock().order_delete(node, id, state.order_generation(), Instant::now())
            }
            None => report.foreign += 1,
            Some(block) if block.draft.is_some() || block.strays.contains(&node.0) => {}
            Some(block) if block.nodes.contains(&node.0) => {
                // Verifying one that is too long cuts off what a failed append left.
                if replica.length != block.length() {
                    self.inbox.lock().examine(id, Some(node));
                }
            }
            Some(_) if self.roster.lock().is_deleting(node, id) => {}
            Some(block) => return Ok(Some(block.found_on(id, node))),
        }
        Ok(None)
    }

    /// Doubts each recorded replica that the report lacks.
    fn finish_report(&self, node: NodeId, mut report: Report) -> Result<()> {
        if report.foreign > 0 {
            tracing::warn!(%node, replicas = report.foreign, "keeping replicas of blocks that this namenode never issued");
        }
        report.seen.sort_unstable();
        let is_absent = |id: &BlockId| report.seen.binary_search(id).is_err();
        self.note_unreported(node, is_absent)?;
        let mut sweep = BlockSweep::of_node(node);
        loop {
            let state = self.read_in_background();
            let page = sweep.next_page(&state)?;
            if page.is_empty() {
                return Ok(());
            }
            for id in page.into_iter().filter(is_absent) {
                if state.block(id)?.is_some_and(|block| block.generation < report.began.0) {
                    self.inbox.lock().examine(id, Some(node));
                }
            }
        }
    }

    /// Open blocks are doubted when they are closed. One that is closed before this reaches it is
    /// among the node's recorded replicas by then.
    fn note_unreported(&self, node: NodeId, is_absent: impl Fn(&BlockId) -> bool) -> Result<()> {
        let (mut sweep, mut absent) = (OpenSweep::default(), BTreeSet::new());
        loop {
            let state = self.read_in_background();
            let page = sweep.next_page(&state, node)?;
            let mut roster = self.roster.lock();
            let Some(unreported) = roster.unreported(node) else { return Ok(()) };
            let Some(page) = page else {
                *unreported = absent;
                return Ok(());
            };
            for id in page.into_iter().map(|(id, _)| id).filter(&is_absent) {
                unreported.insert(id);
                absent.insert(id);
            }
        }
    }
}
