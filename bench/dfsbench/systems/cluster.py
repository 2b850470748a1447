"""What the workloads need from any system."""

import posixpath
from abc import ABC, abstractmethod
from pathlib import Path

from ..processes import Command, curl, output


class Cluster(ABC):
    directory: Path  # Holds all of its data.
    longest_warm_up: float  # The seconds beyond which it gets no faster.

    @abstractmethod
    def library_bench(self, *arguments: str) -> Command:
        """`dfs bench`, or the Java program that takes the same arguments."""

    @abstractmethod
    def pids(self) -> dict[str, int]:
        """The servers, by names such as `datanode-1`."""


class HadoopCompatible(Cluster):
    """A system with Hadoop's shell and WebHDFS."""

    @abstractmethod
    def shell(self, *arguments: str | Path) -> Command:
        """What `hadoop fs ARGUMENTS` is here."""

    @abstractmethod
    def webhdfs(self, path: str, operation: str) -> list[str]:
        """The arguments with which curl or wrk makes this request as the superuser."""

    @abstractmethod
    def under_replicated_blocks(self) -> int: ...

    def load(self, source: Path, path: str) -> None:
        """Stores a job's input, with one replica."""
        output(curl("--request", "PUT", *self.webhdfs(posixpath.dirname(path), "MKDIRS")))
        output(self.shell("-Ddfs.replication=1", "-put", source, path))
