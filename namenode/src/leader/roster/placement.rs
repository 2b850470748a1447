//! Which datanodes a block goes to, stays on, and is read from.

use std::net::IpAddr;
use std::time::Instant;

use dfs_protocol::NodeId;

use super::{Member, Roster};
use crate::state::Placement;

/// A node with less room than this, or than the block if that is smaller, is full.
const LEAST_ROOM: u64 = 1 << 20;
/// How far a node may fall behind the others in blocks placed, and so how many it gets in a row.
const LAG: u64 = 2;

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
    /// Chooses a chain, and counts the block against its nodes.
    pub fn place(&mut self, wish: &Wish, now: Instant) -> Placement {
        let floor = self.most_placed.saturating_sub(LAG);
        let sampled = self.sample(wish, now).map(|nodes| self.choose(nodes, wish, floor));
        let placement = match sampled.filter(|it| self.is_enough(&it.nodes, wish)) {
            Some(placement) => placement,
            None => self.choose(self.serving(now).collect(), wish, floor),
        };
        for id in &placement.nodes {
            if let Some(member) = self.members.get_mut(&NodeId(*id)) {
                member.placed = member.placed.max(floor) + 1;
                self.most_placed = self.most_placed.max(member.placed);
            }
        }
        placement
    }

    /// Of `nodes`: the preferred one or one on the writer's host, one in a second rack, and then the
    /// best of the rest.
    fn choose(&mut self, mut nodes: Vec<NodeId>, wish: &Wish, floor: u64) -> Placement {
        nodes.retain(|id| !wish.holders.contains(&id.0));
        let had_any = !nodes.is_empty();
        nodes.retain(|id| self.has_room(*id, wish.bytes));
        let all_full = had_any && nodes.is_empty();
        if !wish.holders.is_empty() || nodes.iter().any(|id| !wish.avoid.contains(&id.0)) {
            nodes.retain(|id| !wish.avoid.contains(&id.0));
        }
        self.rank(&mut nodes, wish.bytes, floor);
        let fits = |id: &NodeId| self.usage(*id).available >= wish.bytes;
        let is_local = |id: &NodeId| self.members[id].registered.map(|(_, host)| host) == wish.host;
        let preferred = nodes.iter().position(|id| *id == wish.preferred && fits(id));
        if let Some(first) =
            preferred.or_else(|| nodes.iter().position(|id| is_local(id) && fits(id)))
        {
            nodes[..=first].rotate_right(1);
        }
        nodes.splice(..0, wish.holders.iter().copied().map(NodeId));
        self.keep_best(&mut nodes, wish.holders.len(), wish.count);
        nodes.drain(..wish.holders.len());
        // A chain crosses between racks as seldom as it can.
        if let Some(home) = nodes.first().map(|id| self.rack(*id)) {
            nodes.sort_by_key(|id| (self.rack(*id) != home, self.rack(*id)));
        }
        Placement { nodes: nodes.iter().map(|id| id.0).collect(), all_full, silent: vec![] }
    }

    /// Puts first those that have room, are not crowded, and have been given the fewest blocks.
    fn rank(&mut self, nodes: &mut [NodeId], bytes: u64, placed_floor: u64) {
        let mean = |of: &dyn Fn(NodeId) -> f64| {
            nodes.iter().map(|id| of(*id)).sum::<f64>() / nodes.len() as f64
        };
        let mean_room = mean(&|id| self.usage(id).available as f64);
        let mean_streams = mean(&|id| self.usage(id).open_streams.into());
        let too_full = mean(&|id| self.fullness(id)) + self.balance_threshold / 2.0;
        self.random.shuffle(nodes);
        nodes.sort_by_cached_key(|id| {
            let Member { usage, placed, .. } = &self.members[id];
            (
                usage.available < bytes,
                (usage.available as f64) < mean_room / 4.0,
                f64::from(usage.open_streams) > 2.0 * mean_streams + 8.0,
                self.fullness(*id) > too_full,
                placed_floor.max(*placed),
            )
        });
    }

    /// Cuts a ranked list to `count`, or to the first `fixed` if that is more. If those would all be
    /// in one rack, the last place goes to the best node in another.
    pub fn keep_best(&self, nodes: &mut Vec<NodeId>, fixed: usize, count: usize) {
        if count > fixed.max(1)
            && let Some(other) = nodes.iter().position(|id| self.rack(*id) != self.rack(nodes[0]))
            && other >= count
        {
            nodes.swap(count - 1, other);
        }
        nodes.truncate(count.max(fixed));
    }

    pub fn spans_racks(&self, nodes: impl IntoIterator<Item = NodeId>) -> bool {
        let mut racks = nodes.into_iter().map(|id| self.rack(id));
        racks.next().is_some_and(|first| racks.any(|rack| rack != first))
    }

    /// Whether the nodes, in any state, are in more than one rack.
    pub fn has_racks(&self) -> bool {
        self.has_racks
    }

    pub fn has_room(&self, id: NodeId, bytes: u64) -> bool {
        self.usage(id).available >= bytes.clamp(1, LEAST_ROOM)
    }

    /// The share of a node's space that is not free for blocks.
    pub fn fullness(&self, id: NodeId) -> f64 {
        let usage = self.usage(id);
        1.0 - usage.available as f64 / usage.capacity.max(1) as f64
    }

    /// 0 on the same host, 1 in its rack, and 2 otherwise.
    pub fn distance(&self, host: IpAddr, id: NodeId) -> u8 {
        match self.members.get(&id) {
            Some(member) if member.registered.is_some_and(|(_, its)| its == host) => 0,
            Some(member) if self.racks.get(&host) == Some(&member.rack) => 1,
            _ => 2,
        }
    }
}
