use dfs_protocol::wire::jobs::{Event, event::Change};
use prost::Message;

use super::*;

fn has_journalled_a_skew(stage: &Stage, id: JobId) -> bool {
    let journal = stage.dfs.read(format!("/.reserved/jobs/journals/{id}")).unwrap_or_default();
    let mut events = journal.splitn(2, |byte| *byte == b'\n').nth(1).unwrap_or_default();
    std::iter::from_fn(|| Event::decode_length_delimited(&mut events).ok())
        .any(|event| matches!(event.change, Some(Change::Skewed(_))))
}

#[test]
fn a_job_comes_through_a_bad_weekend_with_the_output_of_a_quiet_one() {
    let options = Options::default().datanodes(6).racks(3).set("dfs.namenode.session.term", "3s");
    let stage = Stage::new(options, 0);
    (0..8).for_each(|map| stage.put(map, &"hot\n".repeat(3000)));
    let options = "-numReduceTasks 4 -Dmapred.reduce.slowstart.completed.maps=1 -Dmapred.shuffle.read.timeout=1000 \
        -Ddfs.job.locality.wait=100ms";
    stage.job("/quiet", options).succeeds();
    let hot = stage.parts("/quiet").iter().position(|part| part.contains("hot")).unwrap();
    let crawl = format!("hold-r_{hot:06}");
    stage.close(&crawl);
    stage.close("hold-m_000007");
    let id = stage.start("/weekend", options);
    stage.until(id, "all maps but one are done", |report| report.maps_done == 7);
    let successes = |phase| stage.with_fate(id, phase, Fate::Succeeded);
    let winner =
        |task| successes(Phase::Map).into_iter().rfind(|map| task_of(map) == task).unwrap();

    // A rack drops out, and the maps whose output it had run again.
    let nodes = stage.dfs.run(|dfs| dfs.datanodes()).unwrap();
    let first = winner(0).node;
    let rack = &nodes.iter().find(|node| node.name == first).unwrap().rack;
    let gone: Vec<_> =
        nodes.iter().filter(|node| node.rack == *rack).map(|node| &node.name).collect();
    gone.iter().for_each(|node| stage.cluster.kill(node).unwrap());
    eventually("the lost maps have run again", || {
        let maps = successes(Phase::Map);
        (0..7).all(|task| maps.iter().any(|map| task_of(map) == task && !gone.contains(&&map.node)))
    });

    // A dying disk never answers for one map's output.
    let stalled = winner(1);
    let file = stage
        .compute_dir(&stalled.node)
        .join(format!("output/{id}/{}", stalled.attempt.unwrap().name(id)));
    fs::remove_file(&file).unwrap();
    Run::of("mkfifo", [&file]).succeeds();
    stage.open("hold-m_000007");

    // One reducer crawls, and is left to it.
    let report = stage.until(id, "the skew is reported", |report| {
        let mut keys = report
            .skews
            .iter()
            .flat_map(|skew| &skew.heaviest)
            .flat_map(|heaviest| heaviest.keys.first());
        report.reduces_done == 3 && keys.any(|heavy| heavy.key == "hot" && heavy.records == 24_000)
    });
    assert_ne!(winner(1).attempt, stalled.attempt);
    assert_eq!(report.skews.len(), 1);
    // Writing the journal may wait on the lost rack for longer than a stop waits for the journal.
    eventually("the journal has the skew", || has_journalled_a_skew(&stage, id));

    // Then comes maintenance. A writer frees whoever still waits for the pipe.
    drop(fs::File::options().read(true).write(true).open(&file).unwrap());
    fs::remove_file(&file).unwrap();
    stage.cluster.stop().unwrap();
    let restart_ms = dfs_protocol::now_ms();
    stage.open(&crawl);
    stage.cluster.start_again();
    let stage = Stage { dfs: stage.cluster.blocking_client(), ..stage };
    let report = stage.succeeds(id);

    assert_eq!(stage.parts("/weekend"), stage.parts("/quiet"));
    assert_eq!(report.counters.unwrap().get("Test.Tasks"), 12);
    let summary = stage.dfs(&format!("job status {id}")).succeeds();
    assert!(
        summary.contains("lost attempts") && summary.contains("24000 records of key hot"),
        "{summary}"
    );
    let (before, after): (Vec<_>, Vec<_>) = stage
        .with_fate(id, Phase::Map, Fate::Succeeded)
        .into_iter()
        .partition(|map| map.started_ms < restart_ms);
    let is_repeated = |map: &&AttemptRecord| {
        task_of(map) != 1 && before.iter().any(|old| task_of(old) == task_of(map))
    };
    assert!(before.len() >= 7);
    assert_eq!(after.iter().find(is_repeated), None);
}

/// A job of two maps and no reducers, as soon as the first has finished. The other is held.
fn half_done(stage: &Stage, output: &str) -> JobId {
    stage.close("hold-m_000001");
    let id = stage.start(output, &format!("-numReduceTasks 0 {NO_BACKUPS}"));
    stage.until(id, "one map is done", |report| report.maps_done == 1);
    id
}

#[test]
fn a_clean_stop_repeats_no_finished_task_and_a_lost_part_is_not_left_out() {
    let stage = Stage::new(Options::default().datanodes(4), 2);
    let robbed = half_done(&stage, "/robbed");
    stage.dfs(&format!("-rm -r -skipTrash /.staging-{robbed}")).succeeds();
    let kept = half_done(&stage, "/kept");
    stage.cluster.stop().unwrap();
    stage.open("hold-m_000001");
    stage.cluster.start_again();
    let stage = Stage { dfs: stage.cluster.blocking_client(), ..stage };

    stage.succeeds(kept);
    assert_eq!(stage.parts("/kept").len(), 2);
    assert_eq!(stage.attempts(kept, Phase::Map).iter().filter(|map| task_of(map) == 0).count(), 1);

    let report = stage.until(robbed, "the job fails", |report| report.state() == JobState::Failed);
    assert!(report.failure.unwrap().cause.contains("output was removed while the job ran"));
    assert!(stage.dfs.run(|dfs| dfs.try_stat("/robbed")).unwrap().is_none());
}
