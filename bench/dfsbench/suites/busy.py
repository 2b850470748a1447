"""A client's view of a cluster that is running jobs and copying blocks all the while."""

import shlex

from ..processes import BenchError, Command, curl, output, repeating, servers_in
from ..suite import Row, Suite
from ..systems.cluster import HadoopCompatible
from ..trial import SMOKE_BYTES, Trial
from .jobs import zipf_text
from .library import OPERATIONS

SIZE = ("256MiB", 2**28)


class Repair:
    """Keeps one file short of replicas, as a lost datanode does, but for as long as needed."""

    def __init__(self, cluster: HadoopCompatible) -> None:
        self._cluster = cluster
        self._copies = 1
        self.was_seen = False

    def renew(self) -> None:
        """Once the file has three replicas, it is cut to one and then given three again."""
        if self._cluster.under_replicated_blocks():
            self.was_seen = True
            return
        self._copies = 4 - self._copies
        request = self._cluster.webhdfs("/repaired", f"SETREPLICATION&replication={self._copies}")
        output(curl("--request", "PUT", *request))


def measure(trial: Trial, cluster: HadoopCompatible, endless_jobs: Command) -> None:
    job, repair = zipf_text(trial), Repair(cluster)
    job.load(cluster)
    cluster.load(trial.inputs.random(trial.scaled(2**31, SMOKE_BYTES)), "/repaired")
    with servers_in(trial.scratch / "jobs") as jobs:
        jobs.spawn("jobs", endless_jobs)
        jobs.wait_until("the first job to end", lambda: "begin" in jobs.log("jobs"))
        with repeating(repair.renew, pause=1.5):
            trial.library(cluster, "read", size=SIZE, jvm_warm_up=3)
            trial.library(cluster, "write", "--replication=3", size=SIZE, jvm_warm_up=1)
            trial.library(cluster, "metadata", "--callers=32", jvm_warm_up=15, seconds=0.4)
        jobs.check()
    if not repair.was_seen and not trial.options.is_smoke:
        raise BenchError("no block was waiting to be copied during the measurements")


def ours(trial: Trial) -> None:
    with trial.dfs() as cluster:
        job = shlex.join(map(str, zipf_text(trial).ours(cluster)))
        measure(trial, cluster, ["sh", "-c", f"while {job}; do echo begin; done"])


def hdfs(trial: Trial) -> None:
    with trial.hdfs() as cluster:
        measure(trial, cluster, [*cluster.mapreduce_jobs(), "1000000", "wordcount", "wordcount"])


BUSY = Suite(
    "busy",
    "reads, writes and metadata beside jobs and repair",
    disk_gib=15,
    measures={"dfs": (ours, 35), "hdfs": (hdfs, 90)},
    rows=[
        Row("Write 256 MiB, 3 replicas", "write_256MiB_r3"),
        Row("Stream 256 MiB", "read_256MiB"),
        Row("Random 4 KiB", "pread_4KiB"),
        Row("The 99th percentile of those", "pread_4KiB_p99"),
        *(Row(f"{work}, 32 callers", f"{name}_t32") for name, work in OPERATIONS.items()),
    ],
)
