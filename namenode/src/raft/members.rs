//! Who is in the group: joining it, moving to a new address, and being removed.
//!
//! A namenode greets every other that it knows of until the leader has it as a voter at its present
//! address, and again whenever it hears no leader. The leader takes one step for each greeting.
//! Voters are added and removed one at a time, and a new member votes only once it has caught up.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::atomic::Ordering;
use std::time::Duration;

use bytes::Bytes;
use dfs_protocol::wire::{NamenodeStatus, Namenodes, Role};
use dfs_protocol::{Error, ErrorKind, NodeId, Result};
use dfs_transport::NodeIdentity;
use futures_util::future::join_all;
use openraft::async_runtime::watch::WatchReceiver;
use openraft::{BasicNode, ChangeMembers};
use tokio::sync::{MutexGuard, watch};

use super::messages::{Ask, Greeting, Welcome};
use super::peers::{port_without_host, with_host};
use super::{Group, fatal};
use crate::state::encoded;

const MOST_MEMBERS: usize = 7;
/// A new member that is at most this many entries behind has caught up.
const CAUGHT_UP_ENTRIES: u64 = 16;
const GREETING_LIMIT: Duration = Duration::from_secs(1);
const HAND_OVER_LIMIT: Duration = Duration::from_millis(500);
const JOINING_PAUSE: Duration = Duration::from_millis(25);
const MEMBER_PAUSE: Duration = Duration::from_millis(500);

type Changing<'a> = MutexGuard<'a, ()>;

impl Group {
    /// The members as this namenode's log has them. Only the leader knows which are live.
    pub fn members(&self) -> Vec<NamenodeStatus> {
        let metrics = self.raft.server_metrics().borrow_watched().clone();
        let status = |(&id, node): (&u64, &BasicNode)| NamenodeStatus {
            id,
            address: node.addr.clone(),
            voter: metrics.membership_config.voter_ids().any(|voter| voter == id),
            leader: metrics.current_leader == Some(id),
            live: self.peers.is_live(id),
            version: self.peers.version(id).map(|it| it.to_string()).unwrap_or_default(),
        };
        metrics.membership_config.nodes().map(status).collect()
    }

    fn member(&self, id: u64) -> Option<NamenodeStatus> {
        self.members().into_iter().find(|member| member.id == id)
    }

    /// Returns once this namenode has a vote.
    pub async fn until_voter(&self) {
        while !self.member(self.peers.own_id).is_some_and(|own| own.voter) {
            tokio::time::sleep(JOINING_PAUSE / 5).await;
        }
    }

    /// Keeps `notice` at the members' addresses, for clients. One that is alone has nothing to say.
    pub async fn publish_addresses(&self, notice: &watch::Sender<Bytes>) -> Result<()> {
        let mut metrics = self.raft.server_metrics();
        loop {
            let known = self.members().into_iter().filter(|member| !member.address.is_empty());
            let members = known.map(|it| NamenodeStatus { address: it.address, ..<_>::default() });
            let now = encoded(Namenodes { members: members.collect() });
            notice.send_if_modified(|told| std::mem::replace(told, now.clone()) != now);
            // A failure of Raft itself is reported by `next_term`.
            if metrics.changed().await.is_err() {
                return Ok(());
            }
        }
    }

    /// Greets for as long as the namenode runs. Fails if it learns that it has been removed.
    pub async fn keep_in_touch(&self, seeds: &[String]) -> Result<()> {
        let (mut is_recorded, mut named_leader, mut silent) = (false, String::new(), Vec::new());
        let mut refusals = BTreeSet::new();
        loop {
            let members = self.members();
            let own = members.iter().find(|member| member.id == self.peers.own_id);
            let is_voter = own.is_some_and(|own| own.voter);
            if own.is_some_and(|own| own.leader) {
                let missed = members.iter().filter(|it| !it.live).map(|it| it.id).collect();
                let earlier: Vec<_> = std::mem::replace(&mut silent, missed);
                for id in silent.iter().filter(|id| !earlier.contains(id)) {
                    tracing::warn!(id, "a namenode is silent; see `dfs admin namenodes`");
                }
                for member in members.iter().filter(|it| it.live && earlier.contains(&it.id)) {
                    tracing::warn!(id = member.id, "a namenode answers again");
                }
                if !is_recorded && members.len() > 1 {
                    let changing = self.turns.changing.lock().await;
                    is_recorded = self.record_own_address(&changing).await.is_ok();
                }
            } else if !(is_recorded && is_voter && members.iter().any(|it| it.leader && it.live)) {
                let others = members.iter().filter(|member| member.id != self.peers.own_id);
                let mut addresses: BTreeSet<_> = seeds.iter().cloned().collect();
                addresses.extend(others.map(|member| member.address.clone()));
                addresses.insert(named_leader.clone());
                addresses.remove("");
                for outcome in join_all(addresses.iter().map(|it| self.greet(it))).await {
                    match outcome {
                        Ok(welcome) => {
                            is_recorded |= welcome.is_recorded;
                            if !welcome.leader.is_empty() {
                                named_leader = welcome.leader;
                            }
                        }
                        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                            return Err(error);
                        }
                        // It stays up, since the others may be upgraded next.
                        Err(error)
                            if matches!(
                                error.kind(),
                                ErrorKind::Unsupported | ErrorKind::Unauthenticated
                            ) && refusals.insert(error.to_string()) =>
                        {
                            tracing::warn!(%error, "a greeting was refused");
                        }
                        Err(error) => tracing::debug!(%error, "a greeting failed"),
                    }
                }
            }
            tokio::time::sleep(if is_voter { MEMBER_PAUSE } else { JOINING_PAUSE }).await;
        }
    }

    async fn greet(&self, address: &str) -> Result<Welcome> {
        let term = self.raft.server_metrics().borrow_watched().vote.leader_id.term;
        let greeting = Greeting {
            address: self.peers.own_address.clone(),
            dialled: address.into(),
            // A restored namenode is in term 0 too, and has a history of its own.
            is_new: term == 0 && self.member(self.peers.own_id).is_none(),
        };
        let mut line = self.peers.line_to(address);
        let welcome: Welcome = line.call_within(GREETING_LIMIT, Ask::Greet(greeting)).await?;
        if let Some(id) = line.id().filter(|id| *id != self.peers.own_id) {
            self.peers.note_address(id, address);
            self.peers.note_address(self.peers.own_id, &welcome.address);
        }
        Ok(welcome)
    }

    pub(super) async fn welcome(
        &self,
        from: u64,
        host: IpAddr,
        greeting: Greeting,
    ) -> Result<Welcome> {
        let address = with_host(&greeting.address, host);
        let mut is_recorded = false;
        if from != self.peers.own_id {
            self.peers.note_address(from, &address);
            if self.raft.is_leader()
                && let Ok(changing) = self.turns.changing.try_lock()
            {
                is_recorded = self.admit(&changing, from, &address, &greeting).await?;
            }
        }
        let leader = self.members().into_iter().find(|member| member.leader);
        Ok(Welcome { address, leader: leader.unwrap_or_default().address, is_recorded })
    }

    /// Takes the next step towards having `id` as a voter at `address`. Returns whether it is one.
    async fn admit(
        &self,
        changing: &Changing<'_>,
        id: u64,
        address: &str,
        greeting: &Greeting,
    ) -> Result<bool> {
        match self.member(id) {
            Some(member) if member.address != address => {
                self.change(changing, ChangeMembers::SetNodes(node(id, address))).await?
            }
            Some(member) if member.voter => return Ok(true),
            Some(_) if self.has_caught_up(id) => {
                self.change(changing, ChangeMembers::AddVoterIds([id].into())).await?;
                tracing::info!(id, address, "a namenode has joined the group");
            }
            Some(_) => {}
            None => {
                // A deposed leader may not have heard of it.
                self.confirm_leadership().await?;
                self.add(changing, id, address, greeting).await?
            }
        }
        Ok(false)
    }

    async fn add(
        &self,
        changing: &Changing<'_>,
        id: u64,
        address: &str,
        greeting: &Greeting,
    ) -> Result<()> {
        let refuse = |cause: &str| {
            Err(Error::new(ErrorKind::PermissionDenied, format!("namenode {id}"), cause))
        };
        if !greeting.is_new {
            return Err(NodeIdentity { role: Role::Namenode, id: NodeId(id) }.removed());
        }
        if self.members().len() == 1 {
            self.peers.note_address(self.peers.own_id, &greeting.dialled);
            self.record_own_address(changing).await?;
        }
        match self.members().into_iter().find(|member| member.address == address) {
            Some(other) if other.leader => {
                return refuse("its address is the leader's; give it its own with --advertise");
            }
            // If the other has just been wiped, it will soon count as silent.
            Some(other) if other.live => return Ok(()),
            Some(former) => self.remove_member(changing, former.id).await?,
            None if self.members().len() >= MOST_MEMBERS => {
                return refuse(&format!("a group has at most {MOST_MEMBERS} namenodes"));
            }
            None => {}
        }
        self.change(changing, ChangeMembers::AddNodes(node(id, address))).await
    }

    fn has_caught_up(&self, id: u64) -> bool {
        let metrics = self.raft.metrics().borrow_watched().clone();
        let matched = metrics.replication.and_then(|mut all| all.remove(&id)?);
        self.peers.is_live(id)
            && matched
                .is_some_and(|it| Some(it.index + CAUGHT_UP_ENTRIES) >= metrics.last_log_index)
    }

    async fn record_own_address(&self, changing: &Changing<'_>) -> Result<()> {
        let (id, given) = (self.peers.own_id, &self.peers.own_address);
        let address = match port_without_host(given) {
            Some(_) => self.peers.noted_address(id),
            None => Some(given.clone()),
        };
        match address.filter(|it| self.member(id).is_some_and(|own| own.address != *it)) {
            Some(address) => {
                self.change(changing, ChangeMembers::SetNodes(node(id, &address))).await
            }
            None => Ok(()),
        }
    }

    /// If this namenode leads, lets the member that is least behind take over, so that callers need
    /// not wait for an election.
    pub async fn hand_over(&self) {
        let own = self.peers.own_id;
        let matched = self.raft.metrics().borrow_watched().replication.clone().unwrap_or_default();
        let others = self.members().into_iter().filter(|it| it.voter && it.live && it.id != own);
        let successor = others.max_by_key(|it| matched.get(&it.id).copied().flatten());
        if let Some(successor) = successor.filter(|_| self.raft.is_leader()) {
            self.raft.trigger().transfer_leader(successor.id).await.ok();
            let waiting = self.raft.wait(Some(HAND_OVER_LIMIT));
            waiting.metrics(|it| it.current_leader.is_some_and(|id| id != own), "").await.ok();
        }
    }

    /// Takes a member out of the group, unless that would leave no majority running.
    pub async fn remove(&self, id: u64) -> Result<()> {
        self.remove_member(&self.turns.changing.lock().await, id).await
    }

    async fn remove_member(&self, changing: &Changing<'_>, id: u64) -> Result<()> {
        let Some(member) = self.member(id) else { return Ok(()) };
        let rest: Vec<_> =
            self.members().into_iter().filter(|it| it.voter && it.id != id).collect();
        if 2 * rest.iter().filter(|voter| voter.live).count() <= rest.len() {
            let cause = "without it, no majority of the namenodes would be running";
            return Err(Error::invalid(format!("namenode {id}"), cause));
        }
        let change = match member.voter {
            true => ChangeMembers::RemoveVoters([id].into()),
            false => ChangeMembers::RemoveNodes([id].into()),
        };
        self.change(changing, change).await?;
        tracing::warn!(id, address = member.address, "a namenode has been removed from the group");
        Ok(())
    }

    async fn change(
        &self,
        changing: &Changing<'_>,
        change: ChangeMembers<u64, BasicNode>,
    ) -> Result<()> {
        self.turns.is_unopposed.store(false, Ordering::SeqCst);
        let changed = self.raft.change_membership(change, false).await;
        self.count_voters(changing).await?;
        changed.map(drop).map_err(|_| self.not_leader())
    }

    /// Finds out whether this namenode is the only voter. No change may be under way meanwhile.
    pub(super) async fn count_voters(&self, _: &Changing<'_>) -> Result<()> {
        let members = self.raft.with_raft_state(|state| state.membership_state.effective().clone());
        let is_alone = members.await.map_err(fatal)?.voter_ids().eq([self.peers.own_id]);
        self.turns.is_unopposed.store(is_alone, Ordering::SeqCst);
        Ok(())
    }
}

fn node(id: u64, address: &str) -> BTreeMap<u64, BasicNode> {
    [(id, BasicNode { addr: address.into() })].into()
}
