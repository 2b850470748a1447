use super::*;

const GOOD: &str = r#"output = "{{base}}/out"
[parameters]
base = "/data"
shards = 4
[settings]
mapreduce.job.queuename = "night"
[stage.merge]
from = "split"
job = ["example", "grep", "{{base}}"]
[stage.split]
input = "/in"
for_each = "chunk"
partitions = "{{shards}}"
job = """streaming -mapper 'cut -f 1'
    -cmdenv NAME={{chunk}}"""
settings."my.own.key" = 0x10
"#;

fn parse(text: &str) -> Result<Flow> {
    Flow::parse("dir/daily.toml", text, &["base=/a b".into()])
}

#[test]
fn a_file_is_read_the_same_however_it_was_saved() {
    let flow = parse(GOOD).unwrap();
    assert_eq!((&*flow.name, &*flow.output.value), ("daily", "/a b/out"));
    let [split, merge] = &flow.stages[..] else { panic!("{flow:?}") };
    assert_eq!(split.job.value, ["streaming", "-mapper", "cut -f 1", "-cmdenv", "NAME={{chunk}}"]);
    assert_eq!(merge.job.value, ["example", "grep", "/a b"]);
    assert_eq!(split.partitions.as_ref().unwrap().value, 4);
    assert_eq!(split.settings.lookup("my.own.key").unwrap().0, "16");
    assert_eq!(merge.settings.get(&settings::JOB_QUEUE), "night");

    let from_windows = format!("\u{feff}{}", GOOD.trim_end().replace('\n', "\r\n"));
    assert_eq!(format!("{:?}", parse(&from_windows).unwrap()), format!("{flow:?}"));
}

#[test]
fn a_mistake_is_refused_with_its_line() {
    let cases = [
        ("output", "ouput", "line 1: ouput: no such key; did you mean output?"),
        ("for_each", "foreach", "line 12: foreach: no such key; did you mean for_each?"),
        ("\"chunk\"", "\"chunks\"", "line 12: for_each: no such way to fan out; did you mean"),
        ("from = \"split\"", "from = [\n\"spilt\"]", "line 9: spilt: no such stage; did you mean"),
        ("input = \"/in\"", "after = \"merge\"", "line 11: a cycle: merge needs split needs merge"),
        ("\"{{base}}\"]", "\"{{stage.merge}}\"]", "line 9: a cycle: merge needs merge"),
        ("input = \"/in\"", "input = 7", "line 11: input: expected text, but found a TOML integer"),
        ("shards = 4", "shards = 0", "line 13: partitions: expected a number from 1 to"),
        ("shards = 4", "shard = 4", "line 13: partitions: shards: no such parameter; did you"),
        ("shards = 4", "shards = ", "line 4: "),
        ("queuename = \"night\"", "reduces = -1", "line 6: mapreduce.job.reduces=-1: expected a"),
        ("queuename = \"night\"", "reduces = [1]", "line 6: reduces: expected text, a number"),
        ("queuename", "quename", "line 6: mapreduce.job.quename: no such setting; did you mean"),
        ("{{chunk}}", "{{partition}}", "line 14: job: {{partition}} has no value here"),
        ("-f 1'", "-f 1", "line 14: job: a quote is not closed"),
        ("from = \"split\"", "jobs = 2", "line 8: jobs: a stage without `for_each` is one job"),
        ("stage.merge", "stage._merge", "line 7: _merge: a name is"),
        ("[stage.merge]", "[[stage.merge]]", "line 7: merge: expected a table"),
    ];
    for (right, wrong, complaint) in cases {
        let error = parse(&GOOD.replacen(right, wrong, 1)).unwrap_err().to_string();
        assert!(error.starts_with(&format!("dir/daily.toml: {complaint}")), "{wrong}: {error}");
    }
}

#[test]
fn a_parameter_is_never_taken_for_a_placeholder() {
    let with = |value: &str| Flow::parse("daily.toml", GOOD, &[format!("base={value}")]);
    for value in ["{{output}}", "a{{stage.split}}"] {
        let error = with(value).unwrap_err().to_string();
        assert!(error.ends_with("line 9: job: the value of base may not hold a placeholder"));
    }
    assert_eq!(with("{{shards}}").unwrap().stages[1].job.value[2], "{{shards}}");
}

#[test]
fn no_damage_to_a_file_makes_a_panic() {
    let mut random = fastrand::Rng::with_seed(7);
    let mut refused = 0;
    for _ in 0..300 {
        let mut letters: Vec<_> = GOOD.chars().collect();
        let at = random.usize(..letters.len());
        letters[at] = random.choice("\"'[]{}.=\n\r\\#é0".chars().collect::<Vec<_>>()).unwrap();
        refused += usize::from(parse(&String::from_iter(letters)).is_err());
    }
    assert!(refused > 100, "{refused}");
}
