"""Files and names through each system's own client library."""

import shlex
from functools import partial

from ..processes import BenchError
from ..suite import BEST, SAME, Row, Suite, spaced
from ..systems.dfs import OVER_QUIC
from ..trial import Trial

GIB = ("1GiB", 2**30)
WIDE = 50_000
OPERATIONS = {
    "mkdir": "mkdir",
    "create": "Create an empty file",
    "stat": "stat",
    "list1000": "List 1,000 entries",
    "rename": "Rename",
    "delete": "Delete",
}
SIZES_TRIED = {"0B": 0, "64KiB": 2**16, "1MiB": 2**20, "16MiB": 2**24}


def callers(count: int) -> str:
    return "1 caller" if count == 1 else f"{count} callers"


def large(trial: Trial) -> None:
    with trial.cluster() as cluster:
        # dfs caches a large file only on the second pass, so one round would not warm it.
        read = partial(trial.library, cluster, "read", size=GIB, jvm_warm_up=4, cache_warm_up=4)
        read()
        if trial.system == "dfs":
            read(OVER_QUIC, prefix="quic/")
        write = partial(trial.library, cluster, "write", "--prepare=sync", size=GIB, jvm_warm_up=1)
        try:
            write()
        except BenchError as error:
            if trial.system != "seaweedfs":
                raise
            print(f"Trying once more, as its filer can answer 500 under load: {error}")
            write()


LARGE = Suite(
    "large",
    "write, stream and read at random 1 GiB",
    disk_gib=10,
    measures={
        "dfs": (large, 45),
        "hdfs-secure": (large, 65),
        "hdfs": (large, 45),
        "seaweedfs": (large, 45),
    },
    rows=[
        Row("Write 1 GiB, 3 replicas", "write_1GiB_r3", {SAME: 2, BEST: 1}),
        Row("Write 1 GiB, 1 replica", "write_1GiB_r1", {SAME: 2, BEST: 1}),
        Row("Stream 1 GiB, short-circuit", "read_1GiB", {SAME: 4, BEST: 2}),
        Row("Random 1 MiB, short-circuit", "pread_1MiB", {SAME: 4, BEST: 2}),
        Row("Random 4 KiB, short-circuit", "pread_4KiB", {SAME: 4, BEST: 2}),
        Row("Stream 1 GiB, QUIC on loopback", "read_1GiB", {SAME: 2, BEST: 0.7}, "quic/read_1GiB"),
        Row(
            "Random 1 MiB, QUIC on loopback", "pread_1MiB", {SAME: 2, BEST: 0.7}, "quic/pread_1MiB"
        ),
        Row(
            "Random 4 KiB, QUIC on loopback",
            "pread_4KiB",
            {SAME: 1.25, BEST: 1.25},
            "quic/pread_4KiB",
        ),
        Row("The 99th percentile of those", "pread_4KiB_p99", ours="quic/pread_4KiB_p99"),
    ],
)


def metadata(trial: Trial) -> None:
    with trial.cluster() as cluster:
        trial.library(cluster, "metadata", jvm_warm_up=20, seconds=0.6)
        # Four JVMs need thousands of blocks before their write paths are compiled.
        trial.library(cluster, "small", jvm_warm_up=30, seconds=0.75)


METADATA = Suite(
    "metadata",
    "each metadata operation, and 4 KiB files",
    disk_gib=3,
    measures={
        "dfs": (metadata, 40),
        "hdfs-secure": (metadata, 100),
        "hdfs": (metadata, 100),
        "seaweedfs": (metadata, 50),
    },
    rows=[
        *(
            Row(f"{work}, {callers(count)}", f"{name}_t{count}", {SAME: target, BEST: target})
            for count, target in ((32, 3), (1, 1.25))
            for name, work in OPERATIONS.items()
        ),
        Row("Write 4 KiB files, 32 callers", "write_4KiB_r3_t32", {SAME: 10, BEST: 2}),
        Row("Read 4 KiB files, 32 callers", "read_4KiB_t32", {SAME: 10, BEST: 2}),
        Row("Write 4 KiB files, 1 caller", "write_4KiB_r3_t1", {SAME: 3, BEST: 1}),
        Row("Read 4 KiB files, 1 caller", "read_4KiB_t1", {SAME: 3, BEST: 1}),
    ],
)


def sizes(trial: Trial) -> None:
    with trial.cluster() as cluster:
        # Only this cluster's files leave the page cache, which needs no privilege.
        blocks = f"find {shlex.quote(str(cluster.directory))} -type f -size +1M"
        evict = f"sync && {blocks} -exec dd if={{}} iflag=nocache count=0 status=none ';'"
        trial.library(
            cluster, "read", f"--prepare={evict}", size=GIB, jvm_warm_up=3, prefix="cold/"
        )
        lengths = ",".join(map(str, SIZES_TRIED.values()))
        trial.library(
            cluster, "small", "--callers=8", f"--size={lengths}", jvm_warm_up=12, seconds=0.4
        )


SIZES = Suite(
    "sizes",
    "files of 0 B to 16 MiB, and a cold page cache",
    disk_gib=15,
    measures={"dfs": (sizes, 25), "hdfs": (sizes, 50), "seaweedfs": (sizes, 30)},
    rows=[
        *(
            Row(f"Write files of {spaced(it)}, 8 callers", f"write_{it}_r3_t8")
            for it in SIZES_TRIED
        ),
        *(Row(f"Read files of {spaced(it)}, 8 callers", f"read_{it}_t8") for it in SIZES_TRIED),
        Row("Stream 1 GiB, cold", "cold/read_1GiB"),
        Row("Random 1 MiB, cold", "cold/pread_1MiB"),
        Row("Random 4 KiB, cold", "cold/pread_4KiB"),
    ],
)


def shapes(trial: Trial) -> None:
    width = trial.scaled(WIDE, 1_500)
    with trial.cluster() as cluster:
        # Filling the wide directory is a long warm-up for the servers.
        shape = ["--callers=8", "--depth=64", f"--width={width}"]
        trial.library(cluster, "metadata", *shape, prefix="deep/", seconds=0.3)
        figures = trial.run.figures[trial.system]
        figures["wide"] = figures.pop(f"deep/list{width}_t8")
        trial.library(cluster, "metadata", "--callers=256", jvm_warm_up=8, seconds=0.4)
        trial.library(cluster, "small", "--callers=256", jvm_warm_up=12)


SHAPES = Suite(
    "shapes",
    "256 callers, a deep tree and a wide directory",
    disk_gib=2,
    measures={"dfs": (shapes, 30), "hdfs": (shapes, 85)},
    rows=[
        *(Row(f"{work}, 256 callers", f"{name}_t256") for name, work in OPERATIONS.items()),
        Row("Write 4 KiB files, 256 callers", "write_4KiB_r3_t256"),
        Row("Read 4 KiB files, 256 callers", "read_4KiB_t256"),
        *(
            Row(f"{work}, 64 directories down, 8 callers", f"deep/{name}_t8")
            for name, work in OPERATIONS.items()
            if name != "list1000"
        ),
        Row(f"List {WIDE:,} entries, 8 callers", "wide"),
    ],
)
