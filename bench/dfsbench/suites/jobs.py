"""MapReduce jobs, from command to exit, with one replica in and out."""

import json
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from ..inputs import JobInput
from ..meter import MIB
from ..processes import BenchError, Command, output, streaming, wait_until
from ..suite import BEST, Row, Suite
from ..systems.cluster import HadoopCompatible
from ..systems.dfs import Dfs
from ..trial import Trial

CORES = os.cpu_count() or 1
ONE_REPLICA = "-Ddfs.replication=1"


@dataclass(frozen=True)
class Job:
    """It reads /input/FIGURE and writes /output/FIGURE."""

    figure: str
    kind: str  # `wordcount` or `sort`
    input: JobInput

    def load(self, cluster: HadoopCompatible) -> None:
        cluster.load(self.input.path, f"/input/{self.figure}")

    def check(self, cluster: HadoopCompatible) -> None:
        with streaming(cluster.shell("-cat", f"/output/{self.figure}/part-*")) as parts:
            self.input.check(parts)

    def ours(self, cluster: Dfs) -> Command:
        example = {"wordcount": "wordcount", "sort": "terasort"}[self.kind]
        paths = [f"/input/{self.figure}", f"/output/{self.figure}", "--overwrite"]
        settings = [ONE_REPLICA, f"-Dmapreduce.job.reduces={CORES}"]
        return cluster.shell(*settings, "job", "example", example, *paths)


Jobs = Callable[[Trial], Sequence[Job]]


def zipf_text(trial: Trial) -> Job:
    return Job("wordcount", "wordcount", trial.inputs.text(trial.scaled(512 * MIB, MIB)))


def generated(trial: Trial) -> Sequence[Job]:
    records = trial.inputs.records(trial.scaled(10**9, 10**6))
    return [zipf_text(trial), Job("sort", "sort", records)]


def real_and_skewed(trial: Trial) -> Sequence[Job]:
    text = trial.inputs.real_text(trial.scaled(128 * MIB, MIB))
    records = trial.inputs.records(trial.scaled(3 * 10**8, 10**6), is_skewed=True)
    return [Job("real", "wordcount", text), Job("skewed", "sort", records)]


def time_ours(trial: Trial, cluster: Dfs, job: Job, figure: str, command: Command) -> None:
    for _ in trial.rounds():
        cluster.run("-rm", "-r", "-f", f"/output/{job.figure}")
        trial.time(figure, command)
    job.check(cluster)


def ours(jobs: Jobs, trial: Trial) -> None:
    with trial.dfs() as cluster:
        for job in jobs(trial):
            job.load(cluster)
            time_ours(trial, cluster, job, job.figure, job.ours(cluster))
            if job.figure == "sort":
                time_ours(trial, cluster, job, "streaming", streaming_sort(cluster))


def streaming_sort(cluster: Dfs) -> Command:
    return cluster.shell(
        *(ONE_REPLICA, "job", "streaming", "-input", "/input/sort", "-output", "/output/sort"),
        *("-mapper", "cat", "-reducer", "cat", "-numReduceTasks", str(CORES)),
        *("-partitioner", "org.apache.hadoop.mapred.lib.TotalOrderPartitioner"),
    )


def peer(jobs: Jobs, trial: Trial) -> None:
    with trial.hdfs() as cluster:
        for job in jobs(trial):
            job.load(cluster)
        engine = cluster.spark_jobs() if trial.system == "spark" else cluster.mapreduce_jobs()
        names = [word for job in jobs(trial) for word in (job.kind, job.figure)]
        trial.follow([*engine, str(trial.samples(is_slow=True)), *names])
        for job in jobs(trial):
            job.check(cluster)


def gnu_sort(trial: Trial) -> None:
    records, target = generated(trial)[1].input, trial.scratch / "sorted"
    sort: Command = ["env", "LC_ALL=C", "sort", "-T", trial.scratch, "-o", target, records.path]
    for _ in trial.rounds(warm_ups=0, runs=trial.samples(is_slow=True)):
        target.unlink(missing_ok=True)
        trial.time("streaming", sort)
    with open(target, "rb") as file:
        records.check(file)


JOBS = Suite(
    "jobs",
    "word count and sort, in Rust and with Streaming",
    disk_gib=10,
    measures={
        "dfs": (partial(ours, generated), 60),
        "mapreduce": (partial(peer, generated), 95),
        "spark": (partial(peer, generated), 95),
        "sort": (gnu_sort, 12),
    },
    rows=[
        Row("Word count of 512 MiB", "wordcount", {BEST: 6}),
        Row("Sort of 1 GB", "sort", {BEST: 5}),
        Row("Streaming sort of 1 GB, with `cat` and `cat`", "streaming"),
    ],
)

KEYS = Suite(
    "keys",
    "word count of real text, and a sort of skewed keys",
    disk_gib=4,
    measures={
        "dfs": (partial(ours, real_and_skewed), 22),
        "mapreduce": (partial(peer, real_and_skewed), 45),
        "spark": (partial(peer, real_and_skewed), 55),
    },
    rows=[
        Row("Word count of 128 MiB of source code", "real"),
        Row("Sort of 300 MB with Zipf keys", "skewed"),
    ],
)


def tasks(trial: Trial) -> None:
    with trial.dfs() as cluster:
        one_task = cluster.shell("job", "example", "sleep", "-m", "1", "-r", "0", "-mt", "0")
        for _ in trial.rounds(runs=3 * trial.samples()):
            trial.time("one_task", one_task)
        job = Job("files", "wordcount", trial.inputs.tree(trial.scaled(10_000, 200)))
        job.load(cluster)
        recursive = "-Dmapreduce.input.fileinputformat.input.dir.recursive=true"
        time_ours(trial, cluster, job, "files", [*job.ours(cluster), recursive])
        on_a_full_cluster(trial, cluster, one_task)
        terasort(trial, cluster, "1GB", trial.scaled(10**7, 10**4))
        terasort(trial, cluster, "10GB", trial.scaled(10**8, 10**5))


def on_a_full_cluster(trial: Trial, cluster: Dfs, command: Command) -> None:
    cluster.run("-mkdir", "-p", "/user/second")
    cluster.run("-chown", "second", "/user/second")
    second = {"DFS_TOKEN": cluster.run("token", "create", "second").strip()}
    sleep = ["job", "example", "sleep", "-m", "1000", "-r", "0", "-mt", "600000", "--detach"]
    first = cluster.run(*sleep).strip()
    wait_until("the first job", lambda: cluster.ask("job", "status", first)["state"] == "running")
    with trial.timing("second_user"):
        output(command, second)
    cluster.run("job", "kill", first)


def terasort(trial: Trial, cluster: Dfs, name: str, rows: int) -> None:
    """The input is made and the output checked by jobs too, with the same checksum."""

    def example(*arguments: str) -> Command:
        settings = [ONE_REPLICA, f"-Dmapreduce.job.reduces={max(2, rows // 2_500_000)}"]
        return cluster.shell(*settings, "job", "example", *arguments, "--json")

    made = json.loads(output(example("teragen", str(rows), "/tera/in")))["counters"]
    report = trial.time(f"terasort_{name}", example("terasort", "/tera/in", "/tera/out"))
    counters = json.loads(report)["counters"]
    largest = max(counters[f"{it}_PHYSICAL_MEMORY_BYTES_MAX"] for it in ("MAP", "REDUCE"))
    trial.record(f"task_{name}", "MiB", largest / MIB)
    found = json.loads(output(example("teravalidate", "/tera/out", "/tera/check")))["counters"]
    if found["CHECKSUM"] != made["CHECKSUM"]:
        raise BenchError(f"terasort of {name} lost or changed records")
    cluster.run("-rm", "-r", "/tera")


TASKS = Suite(
    "tasks",
    "the smallest job, many files, a full cluster, and terasort of 1 and 10 GB",
    disk_gib=40,
    measures={"dfs": (tasks, 100)},
    rows=[
        Row("A job of one task", "one_task"),
        Row("The same, from a second user on a full cluster", "second_user"),
        Row("Word count of 10,000 files of 4 KiB", "files"),
        Row("Terasort of 1 GB, in reducers of 250 MB", "terasort_1GB"),
        Row("Terasort of 10 GB", "terasort_10GB"),
        Row("The memory of its largest task", "task_10GB"),
    ],
)
