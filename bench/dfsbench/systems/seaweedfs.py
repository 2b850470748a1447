"""SeaweedFS on loopback: a master, three volume servers and a filer."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .. import install
from ..processes import Command, Servers, http_get, servers_in
from .cluster import Cluster
from .hdfs import java

HOST = "127.0.0.1"
MASTER_PORT, FILER_PORT, VOLUME_PORTS = 9333, 8888, (8081, 8082, 8083)
MASTER, FILER = f"http://{HOST}:{MASTER_PORT}", f"http://{HOST}:{FILER_PORT}"


class Seaweed(Cluster):
    longest_warm_up = 3  # Only its client is in Java.

    def __init__(self, servers: Servers) -> None:
        self.directory = servers.directory
        self._servers = servers
        master = f"-master={HOST}:{MASTER_PORT}"
        self._start("master-1", MASTER_PORT, "-mdir=master-1", "-peers=none", "-telemetry=false")
        servers.wait_until("the master", _master_leads)
        for number, port in enumerate(VOLUME_PORTS, 1):
            self._start(f"volume-{number}", port, master, f"-dir=volume-{number}", "-max=100")
        store = ["-defaultStoreDir=filer-1", "-localSocket=filer.sock"]
        self._start("filer-1", FILER_PORT, master, *store)
        servers.wait_until("SeaweedFS", _is_ready)

    def library_bench(self, *arguments: str) -> Command:
        return [*java("StoreBench"), FILER, MASTER, *arguments]

    def pids(self) -> dict[str, int]:
        return self._servers.pids()

    def _start(self, name: str, port: int, *options: str) -> None:
        (self.directory / name).mkdir()
        weed, role = install.ensure("seaweedfs") / "env/bin/weed", name.partition("-")[0]
        address = [f"-ip={HOST}", f"-ip.bind={HOST}", f"-port={port}"]
        self._servers.spawn(name, [weed, "-logtostderr", role, *address, *options])


def _master_leads() -> bool:
    return bool(json.loads(http_get(f"{MASTER}/cluster/status"))["IsLeader"])


def _is_ready() -> bool:
    http_get(FILER)
    topology = json.loads(http_get(f"{MASTER}/dir/status"))["Topology"]
    racks = [rack for center in topology["DataCenters"] or [] for rack in center["Racks"] or []]
    return sum(len(rack["DataNodes"] or []) for rack in racks) == len(VOLUME_PORTS)


@contextmanager
def on_loopback(directory: Path) -> Iterator[Seaweed]:
    with servers_in(directory) as servers:
        yield Seaweed(servers)
