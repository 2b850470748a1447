use dfs_protocol::wire::jobs::attempt_end::Outcome;
use dfs_protocol::wire::jobs::attempt_update::News;
use dfs_protocol::wire::jobs::{BadSource, Counters};

use super::*;

fn failing(when: impl Fn(AttemptId, u64) -> bool) -> impl FnMut(AttemptId, NodeId) -> Work {
    move |attempt, node| match when(attempt, node.0) {
        true => Work { fails: true, ..Work::of(10) },
        false => Work::of(500),
    }
}

fn nodes_of(history: &[AttemptRecord]) -> Vec<u64> {
    history.iter().map(|record| record.node_id).collect()
}

#[test]
fn four_failures_on_different_nodes_fail_the_job() {
    let mut sim = cluster(3, 2);
    let id = sim.job("ada", &[], vec![vec![2]], failing(|_, _| true));
    sim.finish(id);
    assert_eq!(nodes_of(&sim.history(id, Phase::Map))[..3], [2, 1, 3]);
    let Some(Verdict::Failed(failure)) = sim.verdict(id) else { panic!("it succeeded") };
    assert_eq!(
        (&failure.cause[..], &failure.attempt[..]),
        ("no luck", "attempt_0_0000_m_000000_3")
    );
}

#[test]
fn a_long_counter_name_is_cut_before_it_is_journaled() {
    let mut sim = cluster(1, 1);
    let id = sim.job("ada", &[MAP_ONLY], anywhere(1), lasting(HOUR_MS));
    sim.until(|sim| sim.running(id, Phase::Map) == 1);
    let (attempt, name) = (sim.history(id, Phase::Map)[0].attempt.unwrap(), "n".repeat(60_000));
    let end = Outcome::Succeeded(Counters { values: [(name.clone(), 7)].into() });
    sim.scheduler.hear(id, attempt, News::End(end.into()), sim.now_ms);
    assert_eq!(sim.finish(id).counters.unwrap().get(Counters::cut(&name)), 7);
}

#[test]
fn a_job_avoids_a_node_that_keeps_failing() {
    let mut sim = cluster(3, 1);
    let id = sim.job("ada", &[], anywhere(50), failing(|_, node| node == 2));
    let report = sim.finish(id);
    assert_eq!((report.failed_attempts, report.avoided_nodes), (3, vec!["node-2".into()]));
}

#[test]
fn every_job_avoids_it_for_a_while() {
    let mut sim = cluster(3, 1);
    let failures = |sim: &mut Simulation| {
        let id = sim.job("ada", &[MAP_ONLY], vec![vec![2]], failing(|_, node| node == 2));
        sim.finish(id).failed_attempts
    };
    assert_eq!([(); 8].map(|()| failures(&mut sim)), [1, 1, 1, 1, 1, 1, 0, 0]);
    sim.pass(60_000);
    assert_eq!(failures(&mut sim), 1);
}

#[test]
fn tasks_are_skipped_up_to_the_percentage_and_no_node_is_blamed() {
    for (percent, verdict_is_complete) in [(10, true), (9, false)] {
        let mut sim = cluster(3, 1);
        let definitions = [
            &format!("mapred.max.map.failures.percent={percent}")[..],
            "mapreduce.reduce.failures.maxpercent=50",
            "mapreduce.job.reduces=2",
        ];
        let id = sim.job(
            "ada",
            &definitions,
            anywhere(100),
            failing(|attempt, _| attempt.task % 10 == 1),
        );
        let report = sim.finish(id);
        assert_eq!(sim.verdict(id) == Some(Verdict::Complete), verdict_is_complete);
        if verdict_is_complete {
            assert_eq!(
                (report.maps_done, report.maps_skipped, report.reduces_skipped),
                (90, 10, 1)
            );
            assert_eq!((report.skipped.len(), report.avoided_nodes.len()), (11, 0));
        }
    }
}

#[test]
fn a_lost_node_costs_its_output_but_no_attempts() {
    let mut sim = cluster(2, 1);
    let once = ["mapreduce.map.maxattempts=1", "mapreduce.reduce.maxattempts=1"];
    let id = sim.job("ada", &once, vec![vec![1], vec![2], vec![2]], lasting(1000));
    sim.pass(1200);
    sim.scheduler.lose_node(NodeId(2), sim.now_ms);
    let report = sim.finish(id);
    assert_eq!(nodes_of(&sim.history(id, Phase::Map)), [1, 2, 2, 1, 1]);
    assert_eq!(
        (report.finished_ms, report.lost_attempts, tasks_counted(&report)),
        (Some(4200), 1, 4)
    );
}

#[test]
fn a_reducer_that_lacks_input_gives_its_slot_to_the_map() {
    let mut sim = cluster(2, 1);
    let id = sim.job("ada", &["mapreduce.job.reduces=2"], vec![vec![1], vec![2]], lasting(1000));
    // The scheduler alone, so that the reducers get slots and never their input.
    let scheduler = &mut sim.scheduler;
    scheduler.dispatch(0);
    for task in 0..2 {
        let succeeded =
            dfs_protocol::wire::jobs::attempt_end::Outcome::Succeeded(Default::default());
        scheduler.hear(
            id,
            AttemptId { task, ..AttemptId::default() },
            News::End(succeeded.into()),
            0,
        );
    }
    scheduler.dispatch(0);
    assert!(!scheduler.nodes.has_room());
    let stalled = BadSource { attempt: Some(AttemptId::default()), cause: "too slow".into() };
    let reducer = AttemptId { phase: Phase::Reduce.into(), ..AttemptId::default() };
    scheduler.hear(id, reducer, News::Unreachable(stalled), 0);
    scheduler.dispatch(0);
    assert_eq!(nodes_of(&sim.history(id, Phase::Map)), [1, 2, 2]);
    assert_eq!(sim.running(id, Phase::Reduce), 2);
}

#[test]
fn a_reducer_does_not_start_over_in_a_slot_that_a_map_may_need() {
    let mut sim = cluster(1, 1);
    let at_once = ["mapreduce.job.reduce.slowstart.completedmaps=0"];
    let id = sim.job("ada", &at_once, anywhere(1), lasting(5000));
    sim.step();
    // As if it had fetched an earlier output of the map, which has since been lost.
    let reducer = AttemptId { phase: Phase::Reduce.into(), ..AttemptId::default() };
    sim.scheduler.hear(id, reducer, News::Shuffled(1), sim.now_ms);
    sim.add_node(2, 1, 1);
    sim.pass(2000);
    assert_eq!(nodes_of(&sim.history(id, Phase::Reduce)), [1]);
    sim.scheduler.lose_node(NodeId(1), sim.now_ms);
    sim.finish(id);
    assert_eq!(sim.verdict(id), Some(Verdict::Complete));
}

#[test]
fn a_node_that_serves_no_output_loses_all_of_it_but_not_for_ever() {
    let mut sim = cluster(2, 2);
    let id = sim.job("ada", &[], vec![vec![1]; 6], |attempt, _| {
        Work::of([10, HOUR_MS][attempt.phase as usize])
    });
    let complain = |sim: &mut Simulation, task| {
        sim.until(|sim| {
            sim.scheduler.jobs[&id].job.is_phase_done(Phase::Map)
                && sim.running(id, Phase::Reduce) == 1
        });
        let attempt = sim.scheduler.jobs[&id].job.winner(Phase::Map, task).unwrap().attempt;
        let reducer = sim.history(id, Phase::Reduce).pop().unwrap().attempt.unwrap();
        sim.scheduler.hear(
            id,
            reducer,
            News::Unreachable(BadSource { attempt, cause: "too slow".into() }),
            sim.now_ms,
        );
    };
    (0..3).for_each(|task| complain(&mut sim, task));
    sim.pass(1000);
    assert_eq!(nodes_of(&sim.history(id, Phase::Map)), [[1; 6], [2; 6]].concat());
    while !sim.finished(id) {
        complain(&mut sim, 0);
    }
    // Once the map has been everywhere, it is the reducer that moves.
    let reducers = nodes_of(&sim.history(id, Phase::Reduce));
    assert!(reducers.len() == 4 && reducers[0] != reducers[1], "{reducers:?}");
    assert!(
        matches!(sim.verdict(id), Some(Verdict::Failed(failure)) if failure.cause.contains("too slow"))
    );
}

#[test]
fn a_complaint_about_no_output_of_the_job_is_not_kept() {
    let mut sim = cluster(1, 1);
    let id = sim.job("ada", &[], anywhere(1), lasting(1000));
    sim.step();
    let attempt = Some(AttemptId { task: 7, ..AttemptId::default() });
    let news = News::Unreachable(BadSource { attempt, cause: String::new() });
    sim.scheduler.hear(id, AttemptId::default(), news, sim.now_ms);
    assert!(sim.scheduler.jobs[&id].running[&AttemptId::default()].complaints.is_empty());
}

#[test]
fn a_restart_repeats_no_finished_task_whose_node_comes_back() {
    for (back, repeated) in [(3, 0), (2, 2)] {
        let mut sim = cluster(3, 1);
        let id = sim.job("ada", &[], anywhere(12), lasting(1000));
        sim.pass(2400);
        // Nodes stop one by one, and the coordinator has time to note it.
        (1..=3).for_each(|node| _ = sim.scheduler.lose_node(NodeId(node), sim.now_ms));
        sim.step();
        sim.restart(&Settings::default()).unwrap();
        for node in 1..=back {
            sim.add_node(node, 1, 1);
            sim.pass(600);
        }
        assert_eq!(tasks_counted(&sim.finish(id)), 13);
        let history = sim.history(id, Phase::Map);
        assert_eq!(
            history.iter().filter(|map| map.fate() == Fate::Succeeded).count(),
            12 + repeated
        );
        assert!(history[9..].iter().all(|map| map.attempt.unwrap().number == 1000));
    }
}

#[test]
fn a_job_with_no_worker_for_a_minute_fails() {
    let mut sim = cluster(0, 0);
    let id = sim.job("ada", &[], anywhere(1), lasting(10));
    assert_eq!(sim.finish(id).finished_ms, Some(60_200));
}
