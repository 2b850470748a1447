//! Datanodes that come, stay and go, and what callers are told of them.

use std::net::IpAddr;
use std::time::Instant;

use dfs_protocol::wire::{
    Duty, Heartbeat, LocatedBlock, NodeAddress, NodeStatus, Nodes, Order, OrderKind, Orders,
    Register, Registered,
};
use dfs_protocol::{Error, ErrorKind, Generation, NodeId, Result, Version, now_ms};

use super::Leader;
use super::roster::{Clash, Health};
use crate::raft::with_host;
use crate::state::{BlockSweep, Chore, Datanode, Site, State};

const LABEL_BYTES: usize = 300;

fn site_of(node: NodeId, host: IpAddr, version: Version, request: &Register) -> Result<Site> {
    let address = with_host(&request.address, host);
    if address.rsplit_once(':').is_none_or(|(_, port)| port.parse::<u16>().is_err()) {
        return Err(Error::invalid("", "a datanode's address is HOST:PORT"));
    }
    let rack = format!("/{}", request.rack.trim_matches('/'));
    let site = Site {
        node: node.0,
        address,
        name: request.name.clone(),
        rack,
        version: version.to_string(),
    };
    let is_plain = |text: &String| text.len() <= LABEL_BYTES && !text.contains(char::is_control);
    if ![&site.address, &site.name, &site.rack].into_iter().all(is_plain) {
        let cause = format!(
            "a datanode's address, name and rack are each one line of at most {LABEL_BYTES} bytes"
        );
        return Err(Error::invalid("", cause));
    }
    Ok(site)
}

fn refusal(site: &Site, clash: Clash) -> Error {
    let subject = format!("datanode {}", site.node);
    match clash {
        Clash::Possible(other) => {
            Error::unavailable(subject, format!("it may still be running at {other}"))
        }
        Clash::Certain(other) => {
            tracing::warn!(
                node = site.node,
                running = other,
                refused = site.address,
                "a copy of a datanode was refused"
            );
            let cause = format!(
                "it is running at {other}, so one of the two directories is a copy. Empty the copy to have it join as a new node; if that is the other one, stop it first"
            );
            Error::new(ErrorKind::AlreadyExists, subject, cause)
        }
    }
}

impl Leader {
    pub async fn register(
        &self,
        node: NodeId,
        host: IpAddr,
        version: Version,
        request: Register,
    ) -> Result<Registered> {
        let site = site_of(node, host, version, &request)?;
        // Otherwise a node and its copy could both pass the check.
        let _turn = self.registering.lock().await;
        if let Some(clash) = self.roster.lock().clash(&site, host, Instant::now()) {
            return Err(refusal(&site, clash));
        }
        self.check_history(node, request.seen).await?;
        let recorded = self.parts.storage.read().datanode(node)?.map(|record| record.site);
        if recorded.as_ref() != Some(&site) {
            self.do_chore(Chore::SetSite(site.clone())).await?;
        }
        tracing::info!(%node, site.address, "a datanode has registered");
        self.roster.lock().register(&site, host, request.usage.unwrap_or_default(), Instant::now());
        if recorded.is_some_and(|recorded| recorded.rack != site.rack) {
            self.inbox.lock().sweep(&BlockSweep::of_node(node));
        }
        self.inbox.lock().sweep_by(Instant::now());
        self.arrivals.notify_waiters();
        let keys = self.keys_for(&self.parts.storage.read(), node, None)?;
        Ok(Registered { keys, address: site.address, time_ms: now_ms() })
    }

    pub async fn heartbeat(
        &self,
        node: NodeId,
        host: IpAddr,
        request: Heartbeat,
    ) -> Result<Orders> {
        let unknown = || Error::new(ErrorKind::NotFound, "", "this datanode must register");
        let before = {
            let (mut roster, now) = (self.roster.lock(), Instant::now());
            if !roster.knows(node, host, &with_host(&request.address, host), now) {
                return Err(unknown());
            }
            if request.is_stopping {
                roster.hear_goodbye(node);
                return Ok(Orders::default());
            }
            roster.hear(node, request.usage.unwrap_or_default(), request.backup_ms, now)
        };
        if before.ok_or_else(unknown)? != Health::Live {
            self.inbox.lock().sweep_by(Instant::now());
        }
        self.take_results(node, request.results).await?;
        let (mut orders, reprieves) = self.take_orders(node)?;
        self.do_chores(reprieves).await?;
        let state = self.parts.storage.read();
        let may_discard = !state.is_braked()?;
        if !may_discard {
            // They count as lost, and so are given again.
            orders.retain(|order| order.kind() != OrderKind::Delete);
        }
        let keys = self.keys_for(&state, node, Some(request.keys_mark))?;
        let (position, backup_ms) = (Some(state.position()?), self.backup_for(node));
        let checkup = self.checkups.take_order(node);
        Ok(Orders { orders, position, time_ms: now_ms(), backup_ms, keys, may_discard, checkup })
    }

    /// A delete may have waited long, for its node or for the brake. If the replicas that made this
    /// one surplus are no longer live, it is withdrawn, and a chore puts the replica back on record.
    fn take_orders(&self, node: NodeId) -> Result<(Vec<Order>, Vec<Chore>)> {
        let (state, now) = (self.parts.storage.read(), Instant::now());
        let queued = self.roster.lock().take_orders(node, now);
        let (mut orders, mut reprieves) = (Vec::new(), Vec::new());
        for order in queued {
            let id = order.block.as_ref().and_then(|it| it.id).unwrap_or_default();
            let block = if order.kind() == OrderKind::Delete { state.block(id)? } else { None };
            let mut roster = self.roster.lock();
            let is_live = |it: &&u64| roster.health(NodeId(**it), now) == Health::Live;
            match block {
                Some(block)
                    if block.nodes.iter().filter(is_live).count()
                        < block.enough_to_decommission() =>
                {
                    roster.end_delete(node, id, Generation(order.generation));
                    reprieves.push(block.found_on(id, node));
                }
                _ => orders.push(order),
            }
        }
        Ok((orders, reprieves))
    }

    pub fn list_nodes(&self, state: &State) -> Result<Nodes> {
        let nodes = state.datanodes()?.into_iter().filter(|(id, _)| !state.cluster.is_removed(*id));
        let nodes = nodes.map(|(_, record)| self.status_of(state, record));
        Ok(Nodes { nodes: nodes.collect::<Result<_>>()? })
    }

    pub(super) fn status_of(&self, state: &State, record: Datanode) -> Result<NodeStatus> {
        let Datanode {
            site: Site { node, address, name, rack, version },
            mut replicas,
            used,
            tour,
        } = record;
        let id = NodeId(node);
        // Finding these reads every open block, so it is done only when nothing else keeps the node.
        if tour.duty() == Duty::Decommission && replicas == 0 {
            replicas = state.unpublished_chains(id)?.len() as u64;
        }
        let roster = self.roster.lock();
        Ok(NodeStatus {
            node: Some(NodeAddress { id: node, address }),
            live: roster.health(id, Instant::now()) == Health::Live,
            usage: Some(roster.usage(id).clone()),
            used,
            replicas,
            name,
            rack,
            duty: tour.duty,
            until_ms: tour.until_ms,
            backup_ms: roster.backup_ms(id),
            version,
        })
    }

    /// Puts live nodes first, and among those the nearest to a reader at `host`.
    pub fn sort_for_reader(&self, blocks: &mut [LocatedBlock], host: IpAddr) {
        let (roster, now) = (self.roster.lock(), Instant::now());
        let rank = |id| (roster.health(id, now), roster.distance(host, id));
        blocks.iter_mut().for_each(|it| it.nodes.sort_by_key(|node| rank(NodeId(node.id))));
    }
}
