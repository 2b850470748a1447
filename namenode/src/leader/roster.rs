//! The datanodes as the leader sees them: who is alive, where a block should go, and the orders that
//! each is yet to hear. Time comes in as an argument.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use dfs_protocol::wire::{LocatedBlock, Order, OrderKind, Usage};
use dfs_protocol::{BlockId, Generation, NodeId};

use crate::config::Config;
use crate::state::Placement;

/// A node with less room than this, or than the block if that is smaller, is full.
const LEAST_ROOM: u64 = 1 << 20;
/// How far a node may fall behind the others in blocks placed, and so how many it gets in a row.
const LAG: u64 = 2;
const DELETES_IN_FLIGHT: usize = 1024;
/// Beyond this many for one node, deletes are forgotten, and its next report finds them again.
const QUEUED_DELETES: usize = 1 << 18;
/// Heartbeats after which an order that takes no time is taken to be lost.
pub const ORDER_PATIENCE: u32 = 15;

pub struct Roster {
    members: BTreeMap<NodeId, Member>,
    began: Instant,
    heartbeat: Duration,
    stale_after: Duration,
    dead_after: Duration,
    random: fastrand::Rng,
}

struct Member {
    /// Absent until it registers with this leader.
    registered: Option<(Instant, IpAddr)>,
    heard: Instant,
    usage: Usage,
    /// Counts the blocks placed on it, to even them out.
    placed: u64,
    /// Bounded by the repair jobs.
    orders: Vec<Order>,
    /// Each with the time when it was last sent. They stay until they are confirmed.
    deletes: BTreeMap<BlockId, (Generation, Option<Instant>)>,
    has_forgotten_deletes: bool,
}

impl Member {
    fn new(heard: Instant) -> Self {
        let (usage, orders, deletes) = Default::default();
        Self {
            registered: None,
            heard,
            usage,
            placed: 0,
            orders,
            deletes,
            has_forgotten_deletes: false,
        }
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

/// What is wanted of a placement.
#[derive(Default)]
pub struct Wish<'a> {
    /// How many nodes, with `holders`.
    pub count: usize,
    pub bytes: u64,
    pub preferred: NodeId,
    pub host: Option<IpAddr>,
    /// Those that have the block already.
    pub holders: &'a [u64],
    /// Used only if the block would otherwise have no node at all.
    pub avoid: &'a [u64],
}

impl Roster {
    pub fn new(config: &Config, recorded: impl Iterator<Item = NodeId>, now: Instant) -> Self {
        let &Config { heartbeat, stale_after, dead_after, .. } = config;
        let members = recorded.map(|id| (id, Member::new(now))).collect();
        Self {
            members,
            began: now,
            heartbeat,
            stale_after,
            dead_after,
            random: fastrand::Rng::new(),
        }
    }

    pub fn register(&mut self, id: NodeId, host: IpAddr, usage: Usage, now: Instant) {
        let member = self.members.entry(id).or_insert_with(|| Member::new(now));
        (member.registered, member.heard, member.usage) = (Some((now, host)), now, usage);
        member.orders.clear();
        member.deletes.values_mut().for_each(|(_, sent)| *sent = None);
    }

    /// Notes a heartbeat, and returns the node's health before it. `None` means that it must
    /// register, and so report its replicas.
    pub fn hear(&mut self, id: NodeId, usage: Usage, now: Instant) -> Option<Health> {
        let health = self.health(id, now);
        let member = self
            .members
            .get_mut(&id)
            .filter(|it| it.registered.is_some() && health != Health::Dead)?;
        (member.heard, member.usage) = (now, usage);
        let must_report =
            member.deletes.is_empty() && std::mem::take(&mut member.has_forgotten_deletes);
        (!must_report).then_some(health)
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
            silence if silence >= self.stale_after => Health::Stale,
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

    pub fn silent(&self, now: Instant) -> Vec<u64> {
        self.having(Health::Stale, now)
            .chain(self.having(Health::Dead, now))
            .map(|id| id.0)
            .collect()
    }

    pub fn usage(&self, id: NodeId) -> Usage {
        self.members.get(&id).map(|member| member.usage).unwrap_or_default()
    }

    /// Whether the node may still be working on an order that it was given at `given`.
    pub fn remembers(&self, id: NodeId, given: Instant, now: Instant) -> bool {
        let registered = self.members.get(&id).and_then(|member| member.registered);
        self.health(id, now) == Health::Live && registered.is_some_and(|(since, _)| since <= given)
    }

    pub fn awaited_until(&self) -> Instant {
        self.began + 3 * self.heartbeat
    }

    /// Whether a block would get fewer than `count` nodes only because some are yet to register.
    pub fn should_await(&self, count: usize, now: Instant) -> bool {
        now < self.awaited_until()
            && self.having(Health::Awaited, now).next().is_some()
            && self.having(Health::Live, now).count() < count
    }

    /// Chooses a chain: the preferred node or one on the writer's host, then those that have room,
    /// are not crowded, and have been given the fewest blocks.
    pub fn place(&mut self, wish: &Wish, now: Instant) -> Placement {
        let mut nodes: Vec<_> =
            self.having(Health::Live, now).filter(|id| !wish.holders.contains(&id.0)).collect();
        let had_any = !nodes.is_empty();
        nodes.retain(|id| self.usage(*id).available >= wish.bytes.clamp(1, LEAST_ROOM));
        let all_full = had_any && nodes.is_empty();
        if !wish.holders.is_empty() || nodes.iter().any(|id| !wish.avoid.contains(&id.0)) {
            nodes.retain(|id| !wish.avoid.contains(&id.0));
        }
        let mean = |of: fn(Usage) -> u64| {
            nodes.iter().map(|id| of(self.usage(*id)) / nodes.len() as u64).sum::<u64>()
        };
        let (mean_room, mean_streams) =
            (mean(|it| it.available), mean(|it| it.open_streams.into()));
        let floor =
            self.members.values().map(|it| it.placed).max().unwrap_or(0).saturating_sub(LAG);
        self.random.shuffle(&mut nodes);
        nodes.sort_by_cached_key(|id| {
            let Member { usage, placed, .. } = self.members[id];
            let is_crowded = u64::from(usage.open_streams) > 2 * mean_streams + 8;
            (
                usage.available < wish.bytes,
                usage.available < mean_room / 4,
                is_crowded,
                placed.max(floor),
            )
        });
        let has_room = |id: &NodeId| self.usage(*id).available >= wish.bytes;
        let is_local = |id: &NodeId| self.members[id].registered.map(|(_, host)| host) == wish.host;
        let preferred = nodes.iter().position(|id| *id == wish.preferred && has_room(id));
        if let Some(first) =
            preferred.or_else(|| nodes.iter().position(|id| is_local(id) && has_room(id)))
        {
            nodes[..=first].rotate_right(1);
        }
        nodes.truncate(wish.count.saturating_sub(wish.holders.len()));
        for id in &nodes {
            self.members
                .entry(*id)
                .and_modify(|member| member.placed = member.placed.max(floor) + 1);
        }
        Placement { nodes: nodes.iter().map(|id| id.0).collect(), all_full, silent: vec![] }
    }

    /// Queues a VERIFY or a COPY.
    pub fn order(&mut self, id: NodeId, block: BlockId, order: Order) {
        if let Some(member) = self.members.get_mut(&id) {
            if order.kind() == OrderKind::Copy {
                member.deletes.remove(&block);
            }
            member.orders.push(order);
        }
    }

    pub fn order_delete(
        &mut self,
        id: NodeId,
        block: BlockId,
        generation: Generation,
        now: Instant,
    ) {
        // A dead node reports its replicas when it comes back.
        let is_dead = self.health(id, now) == Health::Dead;
        let Some(member) = self.members.get_mut(&id).filter(|_| !is_dead) else { return };
        if member.deletes.len() < QUEUED_DELETES {
            member.deletes.insert(block, (generation, None));
        } else {
            member.has_forgotten_deletes = true;
        }
    }

    pub fn is_deleting(&self, id: NodeId, block: BlockId) -> bool {
        self.members.get(&id).is_some_and(|member| member.deletes.contains_key(&block))
    }

    pub fn confirm_delete(&mut self, id: NodeId, block: BlockId, generation: Generation) {
        if let Some(member) = self.members.get_mut(&id)
            && member.deletes.get(&block).is_some_and(|(ordered, _)| *ordered == generation)
        {
            member.deletes.remove(&block);
        }
    }

    /// Whether a live node has so many deletes to do that no more should be made for now.
    pub fn has_delete_backlog(&self, now: Instant) -> bool {
        self.having(Health::Live, now)
            .any(|id| self.members[&id].deletes.len() > QUEUED_DELETES / 4)
    }

    /// The answer to a heartbeat.
    pub fn take_orders(&mut self, id: NodeId, now: Instant) -> Vec<Order> {
        let patience = ORDER_PATIENCE * self.heartbeat;
        let Some(member) = self.members.get_mut(&id) else { return vec![] };
        let mut orders: Vec<_> = member.orders.drain(..member.orders.len().min(256)).collect();
        for (block, (generation, sent)) in member.deletes.iter_mut().take(DELETES_IN_FLIGHT) {
            if sent.is_none_or(|sent| now.duration_since(sent) >= patience) {
                *sent = Some(now);
                let block = Some(LocatedBlock { id: Some(*block), ..LocatedBlock::default() });
                orders.push(Order {
                    kind: OrderKind::Delete.into(),
                    block,
                    generation: generation.0,
                });
            }
        }
        orders
    }
}
