//! In a large cluster, a block is placed among a few nodes that are drawn at random, so that placing
//! costs the same however many there are. Taking the best of a few keeps them nearly as even.

use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;
use std::time::Instant;

use dfs_protocol::NodeId;

use super::{Roster, Wish};

/// A sample has this many nodes, and two more for each replica.
const SPARE_NODES: usize = 8;
const SURVEYS_PER_HEARTBEAT: u32 = 4;

/// The nodes that could take a block a moment ago.
pub struct Survey {
    expires: Instant,
    all: Vec<NodeId>,
    racks: Vec<Vec<NodeId>>,
    hosts: HashMap<IpAddr, Vec<NodeId>>,
}

impl Roster {
    /// Serving nodes, with the writer's own and two racks among them; `None` if there are few anyway.
    pub(super) fn sample(&mut self, wish: &Wish, now: Instant) -> Option<Vec<NodeId>> {
        let size = SPARE_NODES + 2 * wish.count;
        if self.members.len() <= 2 * size {
            return None;
        }
        if self.survey.as_ref().is_none_or(|survey| survey.expires <= now) {
            self.survey = Some(self.take_survey(now));
        }
        let survey = self.survey.as_ref().filter(|survey| survey.all.len() > size)?;
        let mut random = self.random.fork();
        let mut draw = |nodes: &[NodeId]| nodes[random.usize(..nodes.len())];
        let mut sample: Vec<_> = (0..size).map(|_| draw(&survey.all)).collect();
        if !self.spans_racks(sample.iter().copied()) {
            sample.extend(survey.racks.iter().map(|rack| draw(rack)));
        }
        sample.extend(wish.host.and_then(|host| survey.hosts.get(&host)).map(|own| draw(own)));
        sample.push(wish.preferred);
        sample.sort_unstable();
        sample.dedup();
        sample.retain(|id| self.members.get(id).is_some_and(|it| self.is_serving(it, now)));
        Some(sample)
    }

    /// Whether looking at every node could not have met the wish more fully than `chosen` does.
    pub(super) fn is_enough(&self, chosen: &[u64], wish: &Wish) -> bool {
        let suits =
            |id: &u64| self.usage(NodeId(*id)).available >= wish.bytes && !wish.avoid.contains(id);
        let has_one_rack = self.survey.as_ref().is_some_and(|survey| survey.racks.len() == 1);
        let all = wish.holders.iter().chain(chosen).copied().map(NodeId);
        wish.holders.len() + chosen.len() >= wish.count
            && chosen.iter().all(suits)
            && (wish.count == 1 || has_one_rack || self.spans_racks(all))
    }

    fn take_survey(&self, now: Instant) -> Survey {
        let all: Vec<_> = self.serving(now).filter(|id| self.has_room(*id, 1)).collect();
        let (mut racks, mut hosts) = (BTreeMap::<_, Vec<_>>::new(), HashMap::<_, Vec<_>>::new());
        for id in &all {
            let member = &self.members[id];
            racks.entry(&member.rack).or_default().push(*id);
            if let Some((_, host)) = member.registered {
                hosts.entry(host).or_default().push(*id);
            }
        }
        let expires = now + self.heartbeat / SURVEYS_PER_HEARTBEAT;
        Survey { expires, all, racks: racks.into_values().collect(), hosts }
    }
}

#[cfg(test)]
mod tests {
    use dfs_protocol::Settings;
    use dfs_protocol::wire::{Duty, Usage};

    use super::*;
    use crate::config::Config;
    use crate::state::Site;

    const NODES: u64 = 300;
    const BLOCK: u64 = 128 << 20;

    fn host(node: u64) -> IpAddr {
        std::net::Ipv4Addr::from(node as u32).into()
    }

    fn add(roster: &mut Roster, node: u64, rack: &str, available: u64) {
        let site = Site { node, rack: rack.into(), ..Site::default() };
        let usage = Usage { capacity: 1 << 40, available, ..Usage::default() };
        roster.register(&site, host(node), usage, roster.began);
    }

    fn roster(describe: impl Fn(u64) -> (String, u64)) -> Roster {
        let mut roster = Roster::new(&Config::new(&Settings::default()), &[], Instant::now());
        roster.random = fastrand::Rng::with_seed(1);
        for node in 1..=NODES {
            let (rack, available) = describe(node);
            add(&mut roster, node, &rack, available);
        }
        roster
    }

    fn place(roster: &mut Roster, wish: Wish) -> Vec<u64> {
        roster.place(&Wish { count: 3, bytes: BLOCK, ..wish }, roster.began).nodes
    }

    #[test]
    fn many_nodes_fill_evenly_and_a_chain_starts_at_its_writer() {
        let mut roster = roster(|node| (format!("/{}", node / 30), 1 << 40));
        let mut held = BTreeMap::<u64, u32>::new();
        for _ in 0..10 * NODES {
            let chain = place(&mut roster, Wish::default());
            assert!(chain.len() == 3 && roster.spans_racks(chain.iter().copied().map(NodeId)));
            chain.into_iter().for_each(|node| *held.entry(node).or_default() += 1);
        }
        assert!(
            held.len() as u64 == NODES && held.values().all(|it| (20..40).contains(it)),
            "{held:?}"
        );
        assert_eq!(place(&mut roster, Wish { host: Some(host(7)), ..Wish::default() })[0], 7);
        assert_eq!(place(&mut roster, Wish { preferred: NodeId(9), ..Wish::default() })[0], 9);
    }

    #[test]
    fn a_sample_never_hides_the_only_nodes_that_will_do() {
        let mut roster = roster(|node| ("/a".into(), if node <= 3 { 1 << 40 } else { BLOCK / 2 }));
        for _ in 0..20 {
            let mut chain = place(&mut roster, Wish::default());
            chain.sort_unstable();
            assert_eq!(chain, [1, 2, 3]);
        }
        let mut roster = self::roster(|_| ("/a".into(), 1 << 40));
        place(&mut roster, Wish::default());
        add(&mut roster, 999, "/b", 1 << 40);
        assert!((0..20).all(|_| place(&mut roster, Wish::default()).contains(&999)));
        roster.set_duty(NodeId(999), Duty::Maintenance);
        assert!(!place(&mut roster, Wish::default()).contains(&999));
    }
}
