//! `dfs bench`: its figures' names follow its options, and it leaves nothing behind.

use serde_json::Value;

use crate::harness::TestCluster;

#[test]
fn each_workload_gives_its_figures_and_cleans_up() {
    let cluster = TestCluster::start();
    let bench = |arguments: &str| cluster.dfs(format!("bench {arguments}").split(' '));
    for (arguments, expected) in [
        ("write --size 1500k", "write_1500KiB_r3 write_1500KiB_r1"),
        (
            "read --size 2MiB --time 1ms",
            "read_2MiB pread_4KiB pread_4KiB_p50 pread_4KiB_p99 pread_1MiB pread_1MiB_p50 pread_1MiB_p99",
        ),
        (
            "metadata --callers 3 --depth 5 --width 7 --time 1ms",
            "mkdir_t3 create_t3 stat_t3 list7_t3 rename_t3 delete_t3",
        ),
        (
            "small --callers 2 --size 0,4k --time 1ms",
            "write_0B_r3_t2 read_0B_t2 write_4KiB_r3_t2 read_4KiB_t2",
        ),
    ] {
        let printed = bench(&format!("{arguments} --warm-up 1ms --runs 2 --json")).succeeds();
        let figures: Vec<Value> = printed.lines().map(|it| it.parse().unwrap()).collect();
        let names: Vec<_> = figures.iter().map(|it| it["figure"].as_str().unwrap()).collect();
        assert_eq!(names.join(" "), expected);
        assert!(figures.iter().all(|it| it["samples"].as_array().unwrap().len() == 2));
    }
    bench("write --size 1m --warm-up 0s --prepare false").fails_with("false: it ended with");
    assert!(!cluster.dfs(["-ls", "/"]).succeeds().contains(".bench-"));
}
