//! What an operator may ask about the group.

use dfs_monitor::Scrape;
use dfs_monitor::checkup::TIME_LIMIT;
use dfs_protocol::Result;
use dfs_protocol::wire::{Checkup, CheckupOrder, NamenodeStatus};
use openraft::async_runtime::watch::WatchReceiver;

use super::Group;
use super::messages::Ask;

impl Group {
    /// Has a member, perhaps this one, do a checkup.
    pub async fn examine(&self, member: &NamenodeStatus, order: CheckupOrder) -> Result<Checkup> {
        if member.id == self.peers.own_id {
            return self.examiner.check(order).await;
        }
        let mut line = self.peers.line_to_member(member.id, &member.address);
        line.call_within(TIME_LIMIT, Ask::Examine(order)).await
    }

    /// Why this member is of no use now, if it is not.
    pub fn obstacle(&self) -> Option<&'static str> {
        let members = self.members();
        let voters = || members.iter().filter(|member| member.voter);
        let has_majority = 2 * voters().filter(|voter| voter.live).count() > voters().count();
        match voters().find(|voter| voter.id == self.peers.own_id) {
            None => Some("it is catching up with its group"),
            Some(own) if own.leader && !has_majority => Some("it hears no majority of its group"),
            _ if !members.iter().any(|it| it.leader && it.live) => Some("no namenode leads"),
            _ => None,
        }
    }

    pub fn measure(&self, scrape: &mut Scrape) {
        let raft = self.raft.metrics().borrow_watched().clone();
        let (term, last) = (raft.vote.leader_id.term, raft.last_log_index.unwrap_or(0));
        scrape.gauge("dfs_raft_term", "The term, which rises at each election.", term);
        scrape.gauge("dfs_raft_last_index", "The last entry in this namenode's log.", last);
        let applied = raft.last_applied.map_or(0, |id| id.index);
        scrape.gauge("dfs_raft_applied_index", "The last entry that it has applied.", applied);
        let voters = raft.membership_config.voter_ids().count() as u64;
        scrape.gauge("dfs_raft_voters", "Namenodes that have a vote.", voters);
    }
}
