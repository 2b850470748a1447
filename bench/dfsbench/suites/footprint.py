"""How long servers take to start, and the memory of single processes."""

import subprocess
import time
from contextlib import ExitStack

from ..meter import memory_mib
from ..network import LOOPBACK
from ..processes import BenchError, Command, curl, failure, output, servers_in
from ..suite import Row, Suite
from ..systems import hdfs
from ..systems.dfs import Dfs
from ..trial import SMOKE_BYTES, Trial

ROLES = {"namenode": "namenode", "filer": "namenode", "datanode": "datanode", "volume": "datanode"}
TRANSFERS = 200


def footprint(trial: Trial) -> None:
    for _ in trial.rounds(warm_ups=0, runs=1 if trial.system == "hdfs" else None):
        with ExitStack() as stack:
            with trial.timing("start"):
                cluster = stack.enter_context(trial.cluster())
            for name, pid in cluster.pids().items():
                if role := ROLES.get(name.partition("-")[0]):
                    trial.record(f"new_{role}", "MiB", memory_mib(pid))
    if trial.system == "dfs":
        with trial.dfs() as ours:
            under_load(trial, ours)


def peak_mib(command: Command) -> float:
    peak = 0.0
    with subprocess.Popen(command) as child:
        while child.poll() is None:
            peak = max(peak, memory_mib(child.pid, "VmHWM"))
            time.sleep(0.005)
    if child.returncode:
        raise failure(command, f"status {child.returncode}")
    return peak


def under_load(trial: Trial, cluster: Dfs) -> None:
    large = trial.inputs.random(trial.scaled(2**30, SMOKE_BYTES))
    trial.record("put", "MiB", peak_mib(cluster.shell("-put", large, "/large")))
    trial.record("get", "MiB", peak_mib(cluster.shell("-get", "/large", trial.scratch / "copy")))
    cluster.run("job", "example", "teragen", str(trial.scaled(10**6, 10**3)), "/records")
    source = trial.inputs.random(trial.scaled(4 * 2**20, 2**16))
    at_once = curl("--parallel", "--parallel-immediate", "--parallel-max", str(TRANSFERS))
    many = f"/many/[1-{TRANSFERS}]"
    output([*at_once, "--upload-file", source, *cluster.webhdfs(many, "CREATE")])
    output([*at_once, "--output", trial.scratch / "got-#1", *cluster.webhdfs(many, "OPEN")])
    for number in range(1, TRANSFERS + 1):
        if (trial.scratch / f"got-{number}").read_bytes() != source.read_bytes():
            raise BenchError(f"/many/{number} is not what was stored")
    pids = cluster.pids()
    trial.record("gateway", "MiB", memory_mib(pids["gateway-1"], "VmHWM"))
    time.sleep(trial.scaled(3, 0))
    for pid in (pid for name, pid in pids.items() if name.startswith("datanode")):
        trial.record("used_datanode", "MiB", memory_mib(pid))


FOOTPRINT = Suite(
    "footprint",
    "starting a cluster, and the memory of each process",
    disk_gib=10,
    measures={"dfs": (footprint, 15), "hdfs": (footprint, 10), "seaweedfs": (footprint, 5)},
    rows=[
        Row("Format and start a cluster", "start"),
        Row("A new namenode, or filer", "new_namenode"),
        Row("A new datanode, or volume server", "new_datanode"),
        Row("A datanode, 3 s after large writes and a job", "used_datanode"),
        Row(f"A gateway with {TRANSFERS} transfers at once, at its peak", "gateway"),
        Row("`-put` of 1 GiB, at its peak", "put"),
        Row("`-get` of 1 GiB, at its peak", "get"),
    ],
)


def image(trial: Trial) -> None:
    files = trial.options.image_files
    last = f"/d{(files - 1) // 1000:07}/file-{files - 1:09}"
    with servers_in(trial.scratch / "hdfs") as servers:
        cluster = hdfs.Hdfs(servers, [LOOPBACK], {})
        first_image = cluster.directory / f"namenode-1/current/fsimage_{0:019}"
        output([*hdfs.java("NameNodeImage"), first_image, str(files)])
        trial.record("files", "", files)
        for _ in trial.rounds(warm_ups=0, runs=trial.samples(is_slow=True)):
            with trial.timing("serve"):
                cluster.start()
            output(curl(*cluster.webhdfs(last, "GETFILESTATUS")))
            if (found := cluster.bean("FSNamesystem")["FilesTotal"]) <= files:
                raise BenchError(f"the NameNode has only {found} files and directories")
            trial.record("resident", "MiB", memory_mib(cluster.pids()["namenode-1"]))
            servers.kill()


IMAGE = Suite(
    "image",
    "the start of HDFS's NameNode from an image of ten million files",
    disk_gib=2,
    measures={"hdfs": (image, 70)},
    rows=[
        Row("Empty files in the image", "files"),
        Row("From start to serving", "serve"),
        Row("Resident then", "resident"),
    ],
)
