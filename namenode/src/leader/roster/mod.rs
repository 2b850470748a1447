//! The datanodes as the leader sees them: who is alive, where each is, and what it is good for.
//! Time comes in as an argument.

mod orders;
mod placement;
mod sample;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::net::IpAddr;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use dfs_protocol::wire::{Duty, Order, Usage};
use dfs_protocol::{BlockId, Generation, NodeId};

pub use self::orders::ORDER_PATIENCE;
pub use self::placement::Wish;
use crate::config::Config;
use crate::state::{Datanode, Site};

/// Heartbeats of silence after which a node that turns up elsewhere is taken to have moved.
const MOVING_SILENCE: u32 = 3;
/// How long a new leader waits for its first datanode. Finding a leader takes a node a time of its
/// own, however short the heartbeats are.
const FIRST_ARRIVAL: Duration = Duration::from_secs(5);

pub struct Roster {
    members: BTreeMap<NodeId, Member>,
    /// The rack of each host that runs a datanode.
    racks: HashMap<IpAddr, Arc<str>>,
    has_racks: bool,
    /// Dropped whenever a node may have begun to serve.
    survey: Option<sample::Survey>,
    /// The highest of the members' `placed`.
    most_placed: u64,
    began: Instant,
    /// Until then, the recorded nodes that have not registered are expected to.
    awaited_until: Instant,
    heartbeat: Duration,
    stale_after: Duration,
    dead_after: Duration,
    balance_threshold: f64,
    random: fastrand::Rng,
}

struct Member {
    /// Absent until it registers with this leader, and after it has said goodbye.
    registered: Option<(Instant, IpAddr)>,
    heard: Instant,
    has_stopped: bool,
    address: String,
    rack: Arc<str>,
    duty: Duty,
    /// The other address from which it has asked to register, and since when.
    rival: Option<(String, Instant)>,
    usage: Usage,
    backup_ms: u64,
    /// Counts the blocks placed on it, to even them out.
    placed: u64,
    /// Bounded by the repair jobs.
    orders: Vec<Order>,
    /// Each with the time when it was last sent. They stay until they are confirmed.
    deletes: BTreeMap<BlockId, (Generation, Option<Instant>)>,
    has_forgotten_deletes: bool,
    /// The blocks that writers had open on it, and that its last report lacked.
    unreported: BTreeSet<BlockId>,
}

impl Member {
    fn new(site: &Site, duty: Duty, heard: Instant) -> Self {
        Self {
            registered: None,
            heard,
            has_stopped: false,
            address: site.address.clone(),
            rack: site.rack.as_str().into(),
            duty,
            rival: None,
            usage: Usage::default(),
            backup_ms: 0,
            placed: 0,
            orders: Vec::new(),
            deletes: BTreeMap::new(),
            has_forgotten_deletes: false,
            unreported: BTreeSet::new(),
        }
    }

    /// Whether a caller is the process that was last heard, or one in its very place.
    fn is_at(&self, host: IpAddr, address: &str) -> bool {
        self.address == address && self.registered.is_none_or(|(_, known)| known == host)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Health {
    Live,
    /// Recorded, and expected to register with this new leader.
    Awaited,
    /// Not used, though its replicas still count.
    Stale,
    Dead,
}

/// Why a node may not register: it is, or may be, running at this other address.
#[derive(Debug, PartialEq)]
pub enum Clash {
    Possible(String),
    Certain(String),
}

impl Roster {
    pub fn new(config: &Config, recorded: &[(NodeId, Datanode)], now: Instant) -> Self {
        let &Config { heartbeat, stale_after, dead_after, balance_threshold, .. } = config;
        let member = |record: &Datanode| Member::new(&record.site, record.tour.duty(), now);
        Self {
            members: recorded.iter().map(|(id, record)| (*id, member(record))).collect(),
            racks: HashMap::new(),
            has_racks: false,
            survey: None,
            most_placed: 0,
            began: now,
            awaited_until: now + FIRST_ARRIVAL.min(stale_after).max(3 * heartbeat),
            heartbeat,
            stale_after,
            dead_after,
            balance_threshold,
            random: fastrand::Rng::new(),
        }
    }

    /// Tells a node that has moved from a copy of its directory: only the first falls silent.
    pub fn clash(&mut self, site: &Site, host: IpAddr, now: Instant) -> Option<Clash> {
        let member = self.members.get_mut(&NodeId(site.node))?;
        let is_silent = now.duration_since(member.heard) >= MOVING_SILENCE * self.heartbeat;
        if member.is_at(host, &site.address) || member.has_stopped || is_silent {
            return None;
        }
        let patience = 2 * MOVING_SILENCE * self.heartbeat;
        member
            .rival
            .take_if(|(address, since)| *address != site.address || now > *since + patience);
        let (_, since) = member.rival.get_or_insert((site.address.clone(), now));
        // A heartbeat may have been on its way when the old process died.
        let clash =
            if member.heard > *since + self.heartbeat { Clash::Certain } else { Clash::Possible };
        Some(clash(member.address.clone()))
    }

    pub fn register(&mut self, site: &Site, host: IpAddr, usage: Usage, now: Instant) {
        // Once one node has found this leader, the others are not far behind.
        let rest_due = (self.began + 3 * self.heartbeat).max(now + 2 * self.heartbeat);
        self.awaited_until = self.awaited_until.min(rest_due);
        let new = || Member::new(site, Duty::InService, now);
        let member = self.members.entry(NodeId(site.node)).or_insert_with(new);
        (member.registered, member.heard, member.usage) = (Some((now, host)), now, usage);
        (member.address, member.rack) = (site.address.clone(), site.rack.as_str().into());
        member.has_stopped = false;
        member.orders.clear();
        member.deletes.values_mut().for_each(|(_, sent)| *sent = None);
        let located = |it: &Member| Some((it.registered?.1, it.rack.clone()));
        self.racks = self.members.values().filter_map(located).collect();
        (self.has_racks, self.survey) = (self.spans_racks(self.members.keys().copied()), None);
    }

    /// Whether a heartbeat comes from the process that has registered, and not too late.
    pub fn knows(&self, id: NodeId, host: IpAddr, address: &str, now: Instant) -> bool {
        self.health(id, now) != Health::Dead
            && self
                .members
                .get(&id)
                .is_some_and(|it| it.registered.is_some() && it.is_at(host, address))
    }

    /// Notes a heartbeat, and returns the node's health before it. `None` means that it must
    /// register again, and so report its replicas.
    pub fn hear(
        &mut self,
        id: NodeId,
        usage: Usage,
        backup_ms: u64,
        now: Instant,
    ) -> Option<Health> {
        let health = self.health(id, now);
        self.survey.take_if(|_| health != Health::Live);
        let member = self.members.get_mut(&id)?;
        (member.heard, member.usage, member.backup_ms) = (now, usage, backup_ms);
        let must_report =
            member.deletes.is_empty() && std::mem::take(&mut member.has_forgotten_deletes);
        (!must_report).then_some(health)
    }

    /// Makes a node stale at once. It is dead only after the usual silence.
    pub fn hear_goodbye(&mut self, id: NodeId) {
        self.members.entry(id).and_modify(|it| (it.registered, it.has_stopped) = (None, true));
    }

    pub fn forget(&mut self, id: NodeId) {
        self.members.remove(&id);
    }

    /// Takes a pause of the namenode itself off every node's silence.
    pub fn excuse(&mut self, pause: Duration, now: Instant) {
        self.members.values_mut().for_each(|member| member.heard = now.min(member.heard + pause));
    }

    pub fn health(&self, id: NodeId, now: Instant) -> Health {
        self.members.get(&id).map_or(Health::Dead, |member| self.health_of(member, now))
    }

    fn health_of(&self, member: &Member, now: Instant) -> Health {
        match now.duration_since(member.heard) {
            silence if silence >= self.dead_after => Health::Dead,
            silence if silence >= self.stale_after || member.has_stopped => Health::Stale,
            _ if member.registered.is_some() => Health::Live,
            _ if now < self.awaited_until() => Health::Awaited,
            _ => Health::Stale,
        }
    }

    pub fn having(&self, wanted: Health, now: Instant) -> impl Iterator<Item = NodeId> {
        self.members
            .iter()
            .filter(move |(_, it)| self.health_of(it, now) == wanted)
            .map(|(id, _)| *id)
    }

    /// The nodes that are live and in service.
    pub fn serving(&self, now: Instant) -> impl Iterator<Item = NodeId> {
        self.members.iter().filter(move |(_, it)| self.is_serving(it, now)).map(|(id, _)| *id)
    }

    fn is_serving(&self, member: &Member, now: Instant) -> bool {
        member.duty == Duty::InService && self.health_of(member, now) == Health::Live
    }

    pub fn silent(&self, now: Instant) -> Vec<u64> {
        self.having(Health::Stale, now)
            .chain(self.having(Health::Dead, now))
            .map(|id| id.0)
            .collect()
    }

    pub fn usage(&self, id: NodeId) -> &Usage {
        static UNKNOWN: LazyLock<Usage> = LazyLock::new(Usage::default);
        self.members.get(&id).map_or(&UNKNOWN, |member| &member.usage)
    }

    pub fn backup_ms(&self, id: NodeId) -> u64 {
        self.members.get(&id).map_or(0, |member| member.backup_ms)
    }

    pub fn rack(&self, id: NodeId) -> &str {
        self.members.get(&id).map_or("", |member| &member.rack)
    }

    pub fn duty(&self, id: NodeId) -> Duty {
        self.members.get(&id).map_or(Duty::InService, |member| member.duty)
    }

    pub fn set_duty(&mut self, id: NodeId, duty: Duty) {
        self.members.entry(id).and_modify(|member| member.duty = duty);
        self.survey = None;
    }

    /// Whether the node may still be working on an order that it was given at `given`.
    pub fn remembers(&self, id: NodeId, given: Instant, now: Instant) -> bool {
        let registered = self.members.get(&id).and_then(|member| member.registered);
        self.health(id, now) == Health::Live && registered.is_some_and(|(since, _)| since <= given)
    }

    pub fn unreported(&mut self, id: NodeId) -> Option<&mut BTreeSet<BlockId>> {
        self.members.get_mut(&id).map(|member| &mut member.unreported)
    }

    /// Whether a replica may have gone while its block was open.
    pub fn may_have_lost(&self, id: NodeId, block: BlockId, now: Instant) -> bool {
        self.health(id, now) == Health::Dead
            || self.members.get(&id).is_some_and(|it| it.unreported.contains(&block))
    }

    pub fn awaited_until(&self) -> Instant {
        self.awaited_until
    }

    /// Whether a block would get fewer than `count` nodes, or only one rack, just because some nodes
    /// are yet to register.
    pub fn should_await(&self, count: usize, now: Instant) -> bool {
        if now >= self.awaited_until() {
            return false;
        }
        let awaited = || self.having(Health::Awaited, now);
        let lacks_a_rack = || {
            !self.spans_racks(self.serving(now))
                && self.spans_racks(self.serving(now).chain(awaited()))
        };
        awaited().next().is_some()
            && (self.serving(now).take(count).count() < count || count > 1 && lacks_a_rack())
    }
}

#[cfg(test)]
mod tests {
    use dfs_protocol::Settings;

    use super::*;

    #[test]
    fn a_new_leader_waits_long_for_its_first_datanode_and_briefly_for_the_rest() {
        let (heartbeat, began) = (Duration::from_millis(10), Instant::now());
        let config = Config { heartbeat, ..Config::new(&Settings::default()) };
        let recorded = [1, 2].map(|id| (NodeId(id), Datanode::default()));
        let mut roster = Roster::new(&config, &recorded, began);
        let late = began + 100 * heartbeat;
        assert!(roster.should_await(1, late) && roster.silent(late).is_empty());
        assert!(!roster.should_await(1, began + FIRST_ARRIVAL));

        let site = Site { node: 1, ..Site::default() };
        roster.register(&site, IpAddr::from([127, 0, 0, 1]), Usage::default(), late);
        assert!(!roster.should_await(1, late) && roster.should_await(2, late + heartbeat));
        assert!(!roster.should_await(2, late + 2 * heartbeat));
    }
}
