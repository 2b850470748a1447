"""How long faults are felt, with three namenodes and four datanodes."""

import time

from ..processes import repeating, wait_until
from ..suite import Row, Suite
from ..systems.dfs import Dfs
from ..trial import SMOKE_BYTES, Trial


def longest_put(trial: Trial, cluster: Dfs, fault: str) -> float:
    """Of those made one after another while `dfs cluster FAULT` befalls the leader."""
    source, times = trial.inputs.random(4096), []

    def put() -> None:
        start = time.perf_counter()
        cluster.run("-put", "-f", source, "/probe")
        times.append(time.perf_counter() - start)

    def leaders() -> list[str]:
        return [node["name"] for node in cluster.nodes() if node.get("leader")]

    def all_follow() -> bool:
        members = cluster.ask("admin", "report")["namenodes"]
        return all(member["state"] in ("leading", "following") for member in members)

    wait_until("a whole group", lambda: leaders() and all_follow())
    leader = leaders()[0]
    with repeating(put):
        cluster.run("cluster", fault, leader)
        before = len(times)
        wait_until("two more puts", lambda: len(times) >= before + 2, timeout=60)
    if fault == "kill":
        cluster.run("cluster", "restart", leader)
    return max(times)


def lose_a_datanode(trial: Trial, cluster: Dfs) -> None:
    def replicas(only_live: bool) -> int:
        nodes = cluster.ask("admin", "report")["datanodes"]
        return sum(node["replicas"] for node in nodes if node["live"] or not only_live)

    def files_are_whole() -> bool:
        return cluster.under_replicated_blocks() == 0

    size = trial.scaled(2**28, SMOKE_BYTES)
    cluster.run("-rm", "/probe")
    cluster.run(f"-Ddfs.blocksize={size // 16}", "-put", trial.inputs.random(size), "/blocks")
    wanted = 3 * cluster.ask("admin", "fsck")["blocks"]
    wait_until("only these blocks", lambda: replicas(only_live=True) == wanted)
    with trial.timing("repaired"):
        cluster.run("cluster", "kill", "datanode-1")
        wait_until("the loss to be seen", lambda: not files_are_whole())
        wait_until("repair", files_are_whole)
    with trial.timing("trimmed"):
        cluster.run("cluster", "restart", "datanode-1")
        wait_until("the surplus to go", lambda: replicas(only_live=False) == wanted)


def recovery(trial: Trial) -> None:
    sooner = ["-Ddfs.namenode.dead.datanode.interval=7s"] if trial.options.is_smoke else []
    with trial.dfs("--namenodes=3", "--datanodes=4", *sooner) as cluster:
        for fault in ("kill", "restart"):
            for _ in trial.rounds(warm_ups=0):
                trial.record(fault, "s", longest_put(trial, cluster, fault))
        lose_a_datanode(trial, cluster)


RECOVERY = Suite(
    "recovery",
    "a lost leader, and a lost datanode",
    disk_gib=2,
    measures={"dfs": (recovery, 40)},
    rows=[
        Row("The longest `-put` when the leader is killed", "kill"),
        Row("The longest `-put` when it is restarted with SIGTERM", "restart"),
        Row("From killing a datanode until 256 MiB have three replicas again", "repaired"),
        Row("From starting it again until the surplus replicas are dropped", "trimmed"),
    ],
)
