"""Whole processes of each system's shell, against warm servers."""

import shutil
from pathlib import Path

from ..processes import BenchError, output
from ..suite import Row, Suite
from ..systems.cluster import HadoopCompatible
from ..trial import SMOKE_BYTES, Trial

CRATES = ("quinn-proto", "tokio", "rustls", "hyper")


def copy_tree(trial: Trial, cluster: HadoopCompatible, name: str, tree: Path) -> None:
    is_ours, copy = trial.system == "dfs", trial.scratch / "tree"
    # Hadoop's fastest: with threads, and without a temporary name for each file.
    put, get = (["-put"], ["-get"]) if is_ours else (["-put", "-d", "-t", "8"], ["-get", "-t", "8"])
    for number in trial.rounds() if is_ours else trial.rounds(warm_ups=0, runs=1):
        trial.time(f"put_{name}", cluster.shell(*put, tree, f"/{name}{number}"))
        trial.time(f"get_{name}", cluster.shell(*get, f"/{name}{number}", copy))
        output(["diff", "--recursive", "--brief", tree, copy])
        shutil.rmtree(copy)


def shell(trial: Trial) -> None:
    source, copy = trial.inputs.random(trial.scaled(2**30, SMOKE_BYTES)), trial.scratch / "copy"
    with trial.hadoop_compatible() as cluster:
        for _ in trial.rounds(runs=trial.samples(is_slow=trial.system != "dfs")):
            trial.time("put", cluster.shell("-put", "-f", source, "/large"))
            trial.time("get", cluster.shell("-get", "/large", copy))
            if not trial.is_warm or trial.options.is_smoke:
                output(["cmp", source, copy])
            copy.unlink()
        for _ in trial.rounds(0, trial.samples() * (10 if trial.system == "dfs" else 1)):
            if "/large" not in trial.time("ls", cluster.shell("-ls", "/")):
                raise BenchError("-ls / does not show /large")
        copy_tree(trial, cluster, "small", trial.inputs.tree(trial.scaled(2_000, 20)).path)
        crates = CRATES[: trial.scaled(len(CRATES), 1)]
        copy_tree(trial, cluster, "sources", trial.inputs.source_tree(*crates))


SHELL = Suite(
    "shell",
    "-ls, and -put and -get of 1 GiB, of small files and of a source tree",
    disk_gib=12,
    measures={"dfs": (shell, 30), "hdfs": (shell, 80)},
    rows=[
        Row("`-ls /`", "ls"),
        Row("`-put` 1 GiB, 3 replicas", "put"),
        Row("`-get` 1 GiB", "get"),
        Row("`-put` 2,000 files of 4 KiB", "put_small"),
        Row("`-get` those", "get_small"),
        Row("`-put` the sources of four crates", "put_sources"),
        Row("`-get` those", "get_sources"),
    ],
)
