//! What a flow runs, what it leaves alone, and what it refuses.

use super::{Bench, NOTHING};
use crate::harness::Run;

const COPY_AND_MERGE: &str = "\
[stage.copy]
input = '{{dir}}/in'
for_each = 'chunk'
job = 'streaming -files copy.sh -mapper copy.sh -reducer NONE -cmdenv CHUNK={{chunk}}'
[stage.merge]
from = 'copy'
job = 'streaming -mapper cat'
";

fn copy_and_merge(script: &str, files: &[&str]) -> Bench<'static> {
    let bench = Bench::new();
    bench.write_flow(COPY_AND_MERGE);
    bench.save("copy.sh", script);
    files.iter().for_each(|name| bench.put(&format!("in/{name}"), &format!("{name}\n")));
    bench
}

#[test]
fn only_what_has_changed_runs_again() {
    let bench = copy_and_merge("cat", &["a", "b"]);
    let dry_run = || bench.states(&["run", "--dry-run"]);
    assert_eq!(dry_run()[2], "merge/ would_run no earlier output");
    assert!(!bench.has("out") && bench.flow(&["status"]).succeeds().contains("not run"));
    assert_eq!(bench.run(), ["copy/a", "copy/b", "merge"]);

    bench.put("in/a", "a\n");
    bench.save("copy.sh", "cat");
    assert_eq!(bench.run(), NOTHING);

    bench.save("copy.sh", "cat # as before");
    let edited = "would_run file copy.sh changed";
    let merge = "merge/ may_run if the output of copy/a changes".to_owned();
    assert_eq!(dry_run(), [format!("copy/a {edited}"), format!("copy/b {edited}"), merge]);
    assert_eq!(bench.run(), ["copy/a", "copy/b"]);
    let with_setting = bench.states(&["run", "--dry-run", "-Dmy.key=1"]);
    assert_eq!(with_setting[2], "merge/ would_run setting my.key is new");

    bench.put("in/c", "c\n");
    bench.put("out/copy/notes/part-00000", "someone else's\n");
    bench.dfs.remove_file(bench.path("in/a")).unwrap();
    assert_eq!(bench.run(), ["copy/c", "merge"]);
    assert_eq!(bench.lines("out/merge/*"), ["b", "c"]);
    assert!(!bench.has("out/copy/a") && bench.has("out/copy/notes"));

    bench.put("out/copy/b/mine", "added by hand\n");
    assert_eq!(bench.run(), ["copy/b"]);
    assert_eq!(bench.lines("out/_flow/altered/*/mine"), ["added by hand"]);
    let states = ["copy/b succeeded", "copy/c up_to_date", "merge/ up_to_date"];
    assert_eq!(bench.states(&["status"]), states);

    bench.edit("flow.toml", "for_each = 'chunk'", "");
    bench.edit("flow.toml", "{{chunk}}", "all");
    bench.flow(&["run"]).fails_with("out/copy: the flow did not make this");
    bench.dfs.remove_all(bench.path("out/copy/notes")).unwrap();
    assert_eq!(bench.run(), ["copy", "merge"]);
    assert_eq!(bench.lines("out/merge/*"), ["b", "c"]);
}

#[test]
fn names_of_files_stay_text() {
    let mut names = ["-D a,b 'c\" $(d)", "{{output}}[*]\\ é%"];
    let bench = copy_and_merge("cat >/dev/null; printf '%s\\n' \"$CHUNK\"", &names);
    assert_eq!(bench.run().len(), 3);
    names.sort_unstable();
    assert_eq!(bench.lines("out/merge/*"), names);
}

#[test]
fn a_failed_or_partial_job_stops_what_needs_it() {
    let bench = copy_and_merge("read -r line; [ $line != bad ] && echo $line", &["a", "b/ok"]);
    bench.put("in/b/other", "bad\n");
    let stopped = ["copy/a succeeded", "copy/b failed", "merge/ blocked"];
    let outcome = bench.flow(&["run"]).run();
    assert!(outcome.status == 1 && outcome.stdout.contains("1 failed, 1 blocked"), "{outcome:?}");
    assert_eq!(bench.states(&["status"]), stopped);

    let tolerance = "settings.mapreduce.map.failures.maxpercent = 50\nfor_each";
    bench.edit("flow.toml", "for_each", tolerance);
    let outcome = bench.flow(&["run"]).run();
    assert!(outcome.status == 1 && outcome.stderr.contains("allow_partial"), "{outcome:?}");
    assert_eq!(bench.states(&["status"]), stopped);
    assert!(!bench.has("out/copy/b") && !bench.has("out/merge"));

    bench.new_jobs();
    bench.edit("flow.toml", "for_each", "allow_partial = true\nfor_each");
    assert_eq!(bench.run(), ["copy/b", "merge"]);
    assert_eq!(bench.lines("out/merge/*"), ["a", "b/ok"]);
    assert!(bench.flow(&["run"]).succeeds().contains("3 up to date, 1 partial"));
    bench.edit("flow.toml", "allow_partial = true", "");
    assert_eq!(bench.states(&["run", "--dry-run"])[1], "copy/b would_run its output is partial");
}

#[test]
fn each_job_of_a_stage_depends_on_all_of_a_stage_that_it_comes_after() {
    let bench = copy_and_merge("grep -v bad", &["a"]);
    let fanned = "after = 'copy'\ninput = '{{dir}}/in'\nfor_each = 'chunk'";
    bench.edit("flow.toml", "from = 'copy'", fanned);
    bench.put("in/b", "bad\n");
    assert_eq!(bench.flow(&["run"]).run().status, 1);
    let stopped = ["copy/a succeeded", "copy/b failed", "merge/a blocked", "merge/b blocked"];
    assert_eq!(bench.states(&["status"]), stopped);

    bench.new_jobs();
    for text in ["one\n", "two\n"] {
        bench.put("in/b", text);
        assert_eq!(bench.run(), ["copy/b", "merge/a", "merge/b"]);
    }
}

#[test]
fn stages_may_be_built_in_jobs_share_chunks_out_and_use_outputs_as_side_files() {
    let bench = Bench::new();
    (0..6).for_each(|file| bench.put(&format!("in/{file}"), "one two two\n"));
    bench.write_flow(
        "[stage.count]\ninput = '{{dir}}/in/*'\nfor_each = 'chunk'\njobs = 2\njob = 'example wordcount'\n\
         [stage.all]\nfrom = 'count'\njob = ['example', 'wordcount', '{{input}}', '{{output}}']\n\
         [stage.look]\ninput = '{{dir}}/in/0'\nfor_each = 'partition'\njobs = 1\n\
         job = '''streaming -files {{stage.all}}/part-r-00000#table -cmdenv N={{partition}}\n\
         -reducer NONE -mapper \"sh -c 'cat >/dev/null; echo $N; grep -e one -e two table'\"'''",
    );
    assert_eq!(bench.run(), ["all", "count/00000", "count/00001", "look/00000"]);
    assert_eq!(bench.lines("out/look/*/*"), ["0", "one\t2", "two\t2"]);
    bench.put("in/6", "three\n");
    assert_eq!(bench.run().len(), 3);
}

#[test]
fn a_binary_chooses_its_partitions_and_its_bytes_are_in_the_recipe() {
    let bench = Bench::new();
    // Not written by this process, whose other threads could leave it open in a child.
    Run::of("cp", [crate::harness::example("traffic"), bench.local.path().join("traffic")])
        .succeeds();
    bench.put("in", "/home 10 1\nbad\n/about 7 2\n/home 5 3\n");
    bench.write_flow(
        "[stage.sum]\ninput = '{{dir}}/in'\njob = 'run traffic {{output}}/rejects'\n\
         [stage.copy]\nfrom = 'sum'\nfor_each = 'partition'\njob = 'streaming -mapper cat'",
    );
    assert_eq!(bench.run(), ["copy/00000", "copy/00001", "sum"]);
    assert_eq!(bench.lines("out/copy/*/*"), ["/about\t1\t7\t2", "/home\t2\t15\t3"]);
    assert_eq!(bench.lines("out/sum/rejects/*"), ["bad"]);
    Run::of("sh", ["-c", "echo >>traffic"]).current_dir(&bench.local).succeeds();
    assert_eq!(bench.states(&["run", "--dry-run"])[0], "sum/ would_run file traffic changed");

    bench.edit("flow.toml", "{{output}}/rejects", "{{dir}}/rejects");
    bench.flow(&["run"]).fails_with("a job in a flow writes only to {{output}}");
}

#[test]
fn a_flow_that_cannot_work_is_refused_before_anything_runs() {
    let bench = copy_and_merge("cat", &["a"]);
    bench.put("partial/part-00000", "a\n");
    bench.put("partial/_SKIPPED", "");
    let cases = [
        ("/in'", "/nothing'", "line 5: /test-"),
        ("/in'", "/partial'", "_SKIPPED: a job left this input partial"),
        ("from = 'copy'", "input = '/no/such/input'", "line 9: /no/such/input: No such file"),
        ("from = 'copy'", "from = 'merge'", "line 9: a cycle"),
        ("from = 'copy'", "", "line 10: the job has no input"),
        ("from = 'copy'", "from = 'copy'\nfor_each = 'partition'", "line 10: copy has no reducers"),
        ("for_each", "partitions = 2\nfor_each", "line 8: the job: it has 0 reducers"),
        ("-files copy.sh", "-files lost.sh", "line 7: lost.sh: No such file"),
        ("-mapper copy.sh", "-mapper {{chunk}}", "line 7: {{chunk}} cannot be in a command"),
        ("-mapper cat", "-maper cat", "line 10: job: -maper: no such option"),
        ("-mapper cat", "-numReduceTasks many", "line 10: job: mapreduce.job.reduces=many"),
        ("-mapper cat", "-inputformat Guess", "line 10: "),
        ("-mapper cat", "-output /elsewhere", "line 10: job: /elsewhere: the flow chooses"),
        ("streaming -mapper cat", "example wordcount /a /b", "line 10: /b: a job in a flow writes"),
    ];
    for (right, wrong, complaint) in cases {
        bench.write_flow(&COPY_AND_MERGE.replace(right, wrong));
        bench.flow(&["run"]).fails_with(complaint);
    }
    assert!(!bench.has("out"));

    bench.write_flow(COPY_AND_MERGE);
    bench.put("out/merge/precious", "kept\n");
    bench.flow(&["run"]).fails_with("out/merge: the flow did not make this");
    assert_eq!(bench.lines("out/merge/*"), ["kept"]);
    assert_eq!(bench.new_jobs(), NOTHING);
}
