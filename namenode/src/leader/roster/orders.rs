//! The orders that each datanode is yet to hear.

use std::time::Instant;

use dfs_protocol::wire::{LocatedBlock, Order, OrderKind};
use dfs_protocol::{BlockId, Generation, NodeId};

use super::{Health, Roster};

const DELETES_IN_FLIGHT: usize = 1024;
/// Beyond this many for one node, deletes are forgotten, and its next report finds them again.
const QUEUED_DELETES: usize = 1 << 18;
/// Heartbeats after which an order that takes no time is taken to be lost.
pub const ORDER_PATIENCE: u32 = 15;

impl Roster {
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

    /// A delete that failed is over too, or it would hold up the others. A report finds it again.
    pub fn end_delete(&mut self, id: NodeId, block: BlockId, generation: Generation) {
        if let Some(member) = self.members.get_mut(&id)
            && member.deletes.get(&block).is_some_and(|(ordered, _)| *ordered == generation)
        {
            member.deletes.remove(&block);
        }
    }

    /// Whether a live node has so many deletes to do that no more should be made for now.
    pub fn has_delete_backlog(&self, now: Instant) -> bool {
        let mut behind = self.members.values().filter(|it| it.deletes.len() > QUEUED_DELETES / 4);
        behind.any(|member| self.health_of(member, now) == Health::Live)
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
