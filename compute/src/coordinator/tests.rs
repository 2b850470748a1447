//! A job's state and the scheduler, together on a virtual clock.

use dfs_protocol::NodeId;
use dfs_protocol::wire::jobs::attempt_end::Outcome;
use dfs_protocol::wire::jobs::event::Change;
use dfs_protocol::wire::jobs::{
    AttemptEnd, AttemptId, BadSource, Counters, Ended, Event, JobSpec, Phase, Split, Started,
    Submitted,
};
use dfs_protocol::wire::{NodeAddress, Nothing};

use super::job::{Job, Verdict};
use super::scheduler::{self, Node, Queue};

struct Sim {
    job: Job,
    journal: Vec<Event>,
    queue: Queue,
    nodes: Vec<Node>,
    now_ms: u64,
}

type Placed = (AttemptId, u64);

impl Sim {
    /// Nodes from 1 with two slots each, a map for each list of holders, and one reducer.
    fn new(nodes: u64, maps: impl IntoIterator<Item: Into<Vec<u64>>>) -> Self {
        let split = |nodes: Vec<u64>| Change::Split(Split { ranges: Vec::new(), nodes });
        let splits: Vec<_> = maps.into_iter().map(|nodes| split(nodes.into())).collect();
        let submitted = Submitted {
            spec: Some(JobSpec::default()),
            maps: splits.len() as u32,
            ..Default::default()
        };
        let changes = std::iter::once(Change::Submitted(submitted)).chain(splits);
        let journal: Vec<_> =
            changes.map(|change| Event { at_ms: 0, change: Some(change) }).collect();
        let nodes = (1..=nodes)
            .map(|id| Node { id: NodeId(id), slots: 2, busy: 0, confines: true })
            .collect();
        Self {
            job: Job::from_events(&journal).unwrap(),
            journal,
            queue: Queue::default(),
            nodes,
            now_ms: 0,
        }
    }

    fn record(&mut self, change: Change) {
        let event = Event { at_ms: self.now_ms, change: Some(change) };
        self.job.apply(&event);
        self.journal.push(event);
    }

    fn dispatch(&mut self) -> Vec<Placed> {
        let next = || {
            let jobs = std::iter::once((&self.job, &mut self.queue));
            let (_, attempt, NodeId(id)) = scheduler::next_attempt(jobs, &self.nodes, self.now_ms)?;
            self.nodes[id as usize - 1].busy += 1;
            let node = Some(NodeAddress { id, address: "host:1".into() });
            self.record(Change::Started(Started { attempt: Some(attempt), node }));
            Some((attempt, id))
        };
        std::iter::from_fn(next).collect()
    }

    fn end(&mut self, (attempt, node): Placed, end: impl Into<AttemptEnd>) {
        self.nodes[node as usize - 1].busy -= 1;
        self.record(Change::Ended(Ended { attempt: Some(attempt), end: Some(end.into()) }));
    }

    fn succeed(&mut self, placed: Placed) {
        self.end(placed, Outcome::Succeeded(Counters { values: [("TASKS".into(), 1)].into() }));
    }

    /// Lets whatever can start now succeed, and says where it ran.
    fn round(&mut self) -> Vec<Placed> {
        let placed = self.dispatch();
        placed.iter().for_each(|placed| self.succeed(*placed));
        placed
    }
}

#[test]
fn maps_stay_beside_their_blocks() {
    let mut random = fastrand::Rng::with_seed(1);
    let holders: Vec<_> = (0..500).map(|_| random.choose_multiple(1..=4, 2)).collect();
    let (mut sim, mut running) = (Sim::new(4, holders), Vec::new());
    while sim.job.verdict().is_none() {
        running.extend(sim.dispatch());
        sim.now_ms += random.u64(1..50);
        sim.succeed(running.swap_remove(random.usize(..running.len())));
    }
    assert_eq!(sim.job.report(std::iter::empty()).data_local_maps, 500);
}

#[test]
fn a_map_goes_elsewhere_after_the_wait_or_if_no_worker_holds_its_block() {
    let mut sim = Sim::new(2, [[1], [1], [1], [9]]);
    let first: Vec<_> =
        sim.dispatch().iter().map(|(attempt, node)| (attempt.task, *node)).collect();
    assert_eq!(first, [(0, 1), (3, 2), (1, 1)]);
    sim.now_ms = 2999;
    assert_eq!(sim.dispatch(), []);
    sim.now_ms = 3000;
    assert!(matches!(sim.dispatch()[..], [(AttemptId { task: 2, .. }, 2)]));
}

#[test]
fn four_failures_on_different_nodes_fail_the_job() {
    let (mut sim, mut nodes) = (Sim::new(3, [[2]]), Vec::new());
    while let [placed] = sim.dispatch()[..] {
        nodes.push(placed.1);
        sim.end(placed, AttemptEnd::failed("no luck"));
    }
    assert_eq!(nodes, [2, 1, 3, 1]);
    let Some(Verdict::Failed(failure)) = sim.job.verdict() else { panic!("it goes on") };
    assert_eq!(
        (&failure.cause[..], &failure.attempt[..]),
        ("no luck", "attempt_0_0000_m_000000_3")
    );
}

#[test]
fn a_lost_node_costs_its_output_but_no_attempts() {
    let mut sim = Sim::new(2, [[1], [2]]);
    sim.round();
    for _ in 0..10 {
        let reducer = sim.dispatch()[0];
        sim.end(reducer, AttemptEnd::interrupted());
    }
    sim.record(Change::NodeLost(2));
    assert!(matches!(sim.round()[..], [(AttemptId { task: 1, number: 1, .. }, _)]));
    assert_eq!(sim.round()[0].0.phase(), Phase::Reduce);
    assert_eq!(sim.job.verdict(), Some(Verdict::Complete));
    assert_eq!(sim.job.report(std::iter::empty()).counters.unwrap().get("TASKS"), 3);
}

#[test]
fn output_that_never_arrives_is_made_elsewhere_but_not_for_ever() {
    let (mut sim, mut nodes) = (Sim::new(2, [[1, 2]]), Vec::new());
    while let [(map, node)] = sim.round()[..] {
        nodes.push(node);
        let reducer = sim.dispatch()[0];
        sim.end(
            reducer,
            Outcome::BadSource(BadSource { attempt: Some(map), cause: "damaged".into() }),
        );
    }
    assert_eq!(nodes[..2], [1, 2]);
    assert!(
        matches!(sim.job.verdict(), Some(Verdict::Failed(failure)) if failure.cause.contains("damaged"))
    );
}

#[test]
fn a_replayed_journal_keeps_finished_tasks_and_reuses_no_attempt_number() {
    let mut sim = Sim::new(1, [[1], [1]]);
    let first = sim.dispatch()[0];
    sim.succeed(first);
    let repeated = sim.journal[3..].to_vec();
    sim.journal.extend(repeated);
    sim.record(Change::Resumed(Nothing {}));
    (sim.job, sim.queue, sim.nodes[0].busy) =
        (Job::from_events(&sim.journal).unwrap(), Queue::default(), 0);
    assert!(matches!(sim.round()[..], [(AttemptId { task: 1, number: 1000, .. }, _)]));
}

#[test]
fn an_untrusted_job_keeps_off_nodes_that_cannot_confine_it() {
    let mut sim = Sim::new(2, [[1]]);
    sim.nodes[0].confines = false;
    assert_eq!(sim.round()[0].1, 2);
}
