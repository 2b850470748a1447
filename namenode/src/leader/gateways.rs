//! The gateways that have announced themselves lately.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use dfs_protocol::NodeId;
use dfs_protocol::wire::{AnnounceGateway, GatewayStatus, Neighbours, NodeAddress};

/// A gateway announces itself every two seconds.
const MEMORY: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Gateways(BTreeMap<NodeId, (Instant, GatewayStatus)>);

impl Gateways {
    pub fn hear(
        &mut self,
        node: NodeId,
        host: IpAddr,
        request: AnnounceGateway,
        now: Instant,
    ) -> Neighbours {
        let own_host = host.to_canonical().to_string();
        let redirects = request.gateway.as_ref().is_some_and(|gateway| gateway.datanode == 0);
        match request.gateway {
            Some(it) => self.0.insert(node, (now, GatewayStatus { host: own_host.clone(), ..it })),
            None => self.0.remove(&node),
        };
        let mut gateways = if redirects { self.list(now) } else { Vec::new() };
        gateways.retain(|gateway| gateway.datanode != 0);
        gateways.iter_mut().for_each(|it| (it.names, it.authority) = Default::default());
        Neighbours { own_host, gateways, checkup: None }
    }

    pub fn list(&mut self, now: Instant) -> Vec<GatewayStatus> {
        self.recent(now).map(|(_, gateway)| gateway.clone()).collect()
    }

    /// Each one's id and URL.
    pub fn addresses(&mut self, now: Instant) -> Vec<NodeAddress> {
        self.recent(now).map(|(id, it)| NodeAddress { id: id.0, address: it.url.clone() }).collect()
    }

    fn recent(&mut self, now: Instant) -> impl Iterator<Item = (NodeId, &GatewayStatus)> {
        self.0.retain(|_, (heard, _)| now.duration_since(*heard) < MEMORY);
        self.0.iter().map(|(id, (_, gateway))| (*id, gateway))
    }
}
