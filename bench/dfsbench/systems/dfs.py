"""dfs, on loopback or on a network's hosts."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from ..network import Host
from ..processes import BenchError, Command, Servers, output, servers_in
from .cluster import HadoopCompatible

REPOSITORY = Path(__file__).resolve().parents[3]
OVER_QUIC = "-Ddfs.client.read.shortcircuit=false"
# One sample must not wait ten seconds for the space of the last.
SETTINGS = ["-Ddfs.namenode.delete.grace=100ms"]


def binary(given: Path | None) -> Path:
    """The one given, or else the release build."""
    path = given or Path(os.environ.get("CARGO_TARGET_DIR", REPOSITORY / "target")) / "release/dfs"
    if not path.is_file():
        raise BenchError(f"{path}: no such binary; run `cargo build --release`, or give --dfs")
    return path.resolve()


class Dfs(HadoopCompatible):
    """A running cluster. While it lives, `DFS_CONFIG` names it."""

    longest_warm_up = 0.5

    def __init__(self, program: Path, directory: Path, servers: Servers) -> None:
        self.program = program
        self.directory = directory
        self._servers = servers

    def shell(self, *arguments: str | Path) -> Command:
        return [self.program, *arguments]

    def run(self, *arguments: str | Path) -> str:
        return output(self.shell(*arguments))

    def ask(self, *arguments: str | Path) -> Any:
        return json.loads(self.run(*arguments, "--json"))

    def library_bench(self, *arguments: str) -> Command:
        settings = [word for word in arguments if word.startswith("-D")]
        return self.shell(*settings, "bench", *(word for word in arguments if word not in settings))

    def nodes(self) -> Any:
        return self.ask("cluster", "status")["nodes"]

    def pids(self) -> dict[str, int]:
        return self._servers.pids() or {node["name"]: node["pid"] for node in self.nodes()}

    def webhdfs(self, path: str, operation: str) -> list[str]:
        url, token = self._gateway
        return ["-H", f"Authorization: Bearer {token}", f"{url}/webhdfs/v1{path}?op={operation}"]

    @property
    def health_url(self) -> str:
        """What the gateway answers without asking any other node."""
        return f"{self._gateway[0]}/healthz"

    def under_replicated_blocks(self) -> int:
        return int(self.ask("admin", "report")["under_replicated_blocks"])

    @cached_property
    def _gateway(self) -> tuple[str, str]:
        return self.ask("cluster", "status")["webhdfs"], self.run("token", "print").strip()


@contextmanager
def on_loopback(program: Path, directory: Path, options: Sequence[str]) -> Iterator[Dfs]:
    """`options` are those of `dfs cluster start`."""
    with servers_in(directory) as servers:
        cluster = Dfs(program, directory / "cluster", servers)
        os.environ["DFS_CONFIG"] = str(cluster.directory / "client.toml")
        cluster.run("cluster", "start", "--dir", cluster.directory, *SETTINGS, *options)
        try:
            yield cluster
        finally:
            cluster.run("cluster", "stop")


@contextmanager
def on_hosts(
    program: Path, directory: Path, hosts: Sequence[Host], settings: Sequence[str]
) -> Iterator[Dfs]:
    """A namenode on the first host, and a datanode on each other. All reads go over QUIC."""
    dfs: Command = [program, *SETTINGS, OVER_QUIC, *settings]
    address, home = f"{hosts[0].address}:8020", directory / "namenode"
    with servers_in(directory) as servers:
        output([*dfs, "init", "--dir", home, "--advertise", address])
        os.environ["DFS_CONFIG"] = str(home / "client.toml")
        servers.spawn("namenode", [*hosts[0].enter, *dfs, "namenode", "--dir", home])
        joining: Command = ["--join", address, "--secret-file", home / "join-secret"]
        for number, host in enumerate(hosts[1:], 1):
            name = f"datanode-{number}"
            servers.spawn(name, [*host.enter, *dfs, "datanode", "--dir", name, *joining])
        servers.wait_until(
            "the nodes", lambda: all("ready" in servers.log(name) for name in servers.pids())
        )
        yield Dfs(program, directory, servers)
