"""WebHDFS through curl and wrk, beside the shell that it should keep up with."""

import os
import re
from pathlib import Path

from ..meter import Meter
from ..processes import BenchError, Command, curl, output
from ..suite import BEST, SHELL, Row, Suite, spaced
from ..systems.cluster import HadoopCompatible
from ..systems.dfs import OVER_QUIC, Dfs
from ..trial import SMOKE_BYTES, Trial

SIZES = {"1GB": 10**9, "100MB": 10**8, "10MB": 10**7}
TEN_GB = ("10GB", 10**10)


def discarding(command: Command) -> Command:
    return ["sh", "-c", f'exec "$@" >{os.devnull}', "sh", *command]


def transfer(trial: Trial, cluster: HadoopCompatible, name: str, source: Path, copies: int) -> None:
    """One round, through curl and for dfs through its shell too."""
    size, path = source.stat().st_size, f"/{name}"
    create = cluster.webhdfs(path, f"CREATE&overwrite=true&replication={copies}")
    trial.time(f"create_{name}", curl("--upload-file", source, *create), size)
    trial.time(f"open_{name}", discarding(curl(*cluster.webhdfs(path, "OPEN"))), size)
    if trial.system == "dfs":
        with trial.timing(f"create_{name}", size, system="dfs-shell"):
            output(cluster.shell(f"-Ddfs.replication={copies}", "-put", "-f", source, path))
        with trial.timing(f"open_{name}", size, system="dfs-shell"):
            output(discarding(cluster.shell(OVER_QUIC, "-cat", path)))


def check_stored(cluster: HadoopCompatible, name: str, source: Path) -> None:
    fetch = curl(*cluster.webhdfs(f"/{name}", "OPEN"))
    output(["sh", "-c", '"$@" | cmp - "$0"', source, *fetch])


def repeat(trial: Trial, figure: str, request: list[str], connections: int) -> None:
    meter = Meter()
    try:
        report = output(["wrk", "-t1", f"-c{connections}", "-d1s", *request])
    finally:
        cost = meter.stop()
    rate = re.search(r"Requests/sec:\s+(\S+)", report)
    if not rate or not float(rate[1]) or "Non-2xx" in report:
        raise BenchError(f"wrk saw failures:\n{report}")
    trial.record(f"{figure}_c{connections}", "ops/s", float(rate[1]), cost)


def http(trial: Trial) -> None:
    with trial.hadoop_compatible() as cluster:
        for name, size in SIZES.items():
            source = trial.inputs.random(trial.scaled(size, SMOKE_BYTES))
            is_short = size < 10**9
            for _ in trial.rounds(1 + is_short, trial.samples() + 2 * is_short):
                transfer(trial, cluster, name, source, copies=3)
            check_stored(cluster, name, source)
        status = cluster.webhdfs("/10MB", "GETFILESTATUS")
        for _ in trial.rounds(warm_ups=1 if trial.system == "dfs" else 8):
            repeat(trial, "status", status, 32)
            repeat(trial, "status", status, 1 if trial.is_warm else 32)
        if isinstance(cluster, Dfs):
            for _ in trial.rounds(warm_ups=0):
                repeat(trial, "health", [cluster.health_url], 32)
                repeat(trial, "health", [cluster.health_url], 1)
                trial.time("health_curl", curl(cluster.health_url))


HTTP = Suite(
    "http",
    "WebHDFS OPEN, CREATE and GETFILESTATUS",
    disk_gib=15,
    measures={"dfs": (http, 50), "hdfs": (http, 65)},
    rows=[
        *(
            Row(
                f"`{operation.upper()}`, {spaced(name)}",
                f"{operation}_{name}",
                {BEST: target} | ({SHELL: 1 / 1.1} if size >= 10**8 else {}),
            )
            for operation, target in (("open", 4.0), ("create", 2.0))
            for name, size in reversed(SIZES.items())
        ),
        Row("`GETFILESTATUS`, 32 connections", "status_c32", {BEST: 5}),
        Row("`GETFILESTATUS`, 1 connection", "status_c1", {BEST: 5}),
        Row("`/healthz`, which does no work, 32 connections", "health_c32"),
        Row("`/healthz`, 1 connection", "health_c1"),
        Row("`/healthz`, a whole `curl`", "health_curl"),
    ],
    programs=["wrk"],
)


def huge(trial: Trial) -> None:
    source = trial.inputs.random(trial.scaled(TEN_GB[1], SMOKE_BYTES))
    with trial.hadoop_compatible() as cluster:
        transfer(trial, cluster, "10GB", source, copies=1)
        check_stored(cluster, "10GB", source)
        output(cluster.shell("-rm", "/10GB"))
        trial.library(cluster, "write", "--replication=1", size=TEN_GB, jvm_warm_up=0, runs=1)
        trial.library(cluster, "read", size=TEN_GB, jvm_warm_up=0, runs=1)


HUGE = Suite(
    "huge",
    "a file of 10 GB with one replica, once",
    disk_gib=35,
    measures={"dfs": (huge, 140), "hdfs": (huge, 130)},
    rows=[
        Row("Write 10 GB, library", "write_10GB_r1"),
        Row("Stream 10 GB, library", "read_10GB"),
        Row("`CREATE`, 10 GB", "create_10GB", {SHELL: 1 / 1.1}),
        Row("`OPEN`, 10 GB", "open_10GB", {SHELL: 1 / 1.1}),
    ],
)
