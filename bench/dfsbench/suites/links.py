"""The data path between hosts, over links such as real networks have."""

from ..meter import MIB
from ..network import PROGRAMS, Link, network_in
from ..suite import Row, Suite
from ..systems import dfs
from ..systems.cluster import Cluster
from ..trial import Trial

# With the mebibytes that one sample moves.
LINKS_TRIED = {
    Link(1500): 256,
    Link(9000): 256,
    Link(1500, offloads=False): 128,
    Link(1500, loss_percent=0.1, offloads=False): 128,
    Link(1500, delay_ms=1): 256,
    Link(1500, delay_ms=20): 128,
}


def across(trial: Trial, cluster: Cluster, link: Link, jvm_warm_up: float = 1) -> None:
    size, runs = (f"{LINKS_TRIED[link]}MiB", LINKS_TRIED[link] * MIB), trial.samples(is_slow=True)
    for workload in (["write", "--replication=3", "--prepare=sync"], ["read"]):
        trial.library(
            cluster,
            *workload,
            size=size,
            prefix=f"{link}/",
            jvm_warm_up=jvm_warm_up,
            seconds=0.3,
            runs=runs,
        )


def ours(trial: Trial) -> None:
    program, settings = trial.options.dfs, trial.options.dfs_settings
    with network_in(trial.scratch / "network") as network:
        for link in LINKS_TRIED:
            network.shape(link)
            # A new cluster, since connections between datanodes remember the last link's MTU.
            with dfs.on_hosts(program, trial.scratch / "dfs", network.hosts, settings) as cluster:
                across(trial, cluster, link)


def hdfs(trial: Trial) -> None:
    with network_in(trial.scratch / "network") as network, trial.hdfs(network.hosts) as cluster:
        for number, link in enumerate(LINKS_TRIED):
            network.shape(link)
            across(trial, cluster, link, jvm_warm_up=1 if number else 3)


def bare(trial: Trial) -> None:
    with network_in(trial.scratch / "network") as network:
        for link, size in LINKS_TRIED.items():
            network.shape(link)
            trial.record(f"{link}/read_{size}MiB", "MiB/s", network.ceiling_mib_per_second())
            trial.record(f"{link}/pread_4KiB_p50", "us", network.round_trip_ms() * 1000)


LINKS = Suite(
    "links",
    "QUIC between hosts: MTU 1,500 and 9,000, loss and delay",
    disk_gib=10,
    measures={
        "dfs": (ours, 60),
        "bare": (bare, 16),
        "hdfs-secure": (hdfs, 105),
        "hdfs": (hdfs, 90),
    },
    rows=[
        Row(f"{link}: {work}", f"{link}/{figure}")
        for link, size in LINKS_TRIED.items()
        for work, figure in (
            (f"write {size} MiB, 3 replicas", f"write_{size}MiB_r3"),
            (f"stream {size} MiB", f"read_{size}MiB"),
            ("random 1 MiB", "pread_1MiB"),
            ("random 4 KiB, median", "pread_4KiB_p50"),
        )
    ],
    programs=PROGRAMS,
)
