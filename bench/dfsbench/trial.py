"""One system's turn in one suite: its cluster, its rounds and its samples."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path

from .inputs import Inputs
from .meter import MIB, Cost, Meter
from .network import LOOPBACK, Host
from .processes import BenchError, Command, output, streaming
from .results import Run
from .systems import dfs, hdfs, seaweedfs
from .systems.cluster import Cluster, HadoopCompatible

SMOKE_BYTES = 3 * MIB
LOOPBACK_HOSTS = [LOOPBACK] * 4


@dataclass(frozen=True)
class Options:
    dfs: Path
    dfs_settings: Sequence[str]
    runs: int
    warm_up_factor: float
    image_files: int
    is_smoke: bool


@dataclass
class Trial:
    system: str
    options: Options
    scratch: Path
    inputs: Inputs
    run: Run
    save: Callable[[], None]
    is_warm: bool = True

    def dfs(self, *options: str) -> AbstractContextManager[dfs.Dfs]:
        all_options = [*self.options.dfs_settings, *options]
        return dfs.on_loopback(self.options.dfs, self.scratch / "dfs", all_options)

    def hdfs(self, hosts: Sequence[Host] = LOOPBACK_HOSTS) -> AbstractContextManager[hdfs.Hdfs]:
        return hdfs.on_hosts(self.scratch / "hdfs", hosts, self.system == "hdfs-secure")

    def hadoop_compatible(self) -> AbstractContextManager[HadoopCompatible]:
        return self.dfs() if self.system == "dfs" else self.hdfs()

    def cluster(self) -> AbstractContextManager[Cluster]:
        if self.system == "seaweedfs":
            return seaweedfs.on_loopback(self.scratch / "seaweedfs")
        return self.hadoop_compatible()

    def scaled(self, full: int, smoke: int) -> int:
        return smoke if self.options.is_smoke else full

    def samples(self, is_slow: bool = False) -> int:
        """What takes ten seconds or more gets one sample fewer."""
        return max(1, self.options.runs - is_slow)

    def rounds(self, warm_ups: int = 1, runs: int | None = None) -> Iterator[int]:
        """Numbers the rounds. What is recorded in the first `warm_ups` is dropped."""
        warm_ups = self.scaled(round(warm_ups * self.options.warm_up_factor), 0)
        for number in range(warm_ups + (runs or self.samples())):
            self.is_warm = number >= warm_ups
            yield number

    def record(
        self, figure: str, unit: str, value: float, cost: Cost | None = None, system: str = ""
    ) -> None:
        if self.is_warm:
            self.run.add(system or self.system, figure, unit, value, cost)

    @contextmanager
    def timing(self, figure: str, size: int | None = None, system: str = "") -> Iterator[None]:
        """Records the block's time, or with `size` its rate."""
        os.sync()  # No sample pays for the writes of the last.
        meter = Meter()
        try:
            yield
        finally:
            cost = meter.stop()
        unit, value = ("MiB/s", size / MIB / cost.seconds) if size else ("s", cost.seconds)
        self.record(figure, unit, value, cost, system)
        self.save()

    def time(self, figure: str, command: Command, size: int | None = None) -> str:
        with self.timing(figure, size):
            return output(command)

    def follow(self, command: Command, rename: Callable[[str], str] = str) -> None:
        """Records the samples of a program that reports as `dfs bench --progress` does."""
        meter, remarks = None, ""
        try:
            with streaming(command, with_errors=True) as lines:
                for line in (line.decode(errors="replace") for line in lines):
                    match line.split():
                        case ["begin"]:
                            meter = meter or Meter()
                        case ["sample", figure, unit, value]:
                            cost, meter = meter.stop() if meter else None, None
                            self.record(rename(figure), unit, float(value), cost)
                        case _:
                            remarks = (remarks + line)[:3000]
        except BenchError as error:
            raise BenchError(f"{error}\n{remarks}") from error
        finally:
            if meter:
                meter.stop()
            self.save()

    def library(
        self,
        cluster: Cluster,
        workload: str,
        *options: str,
        prefix: str = "",
        size: tuple[str, int] | None = None,
        jvm_warm_up: float = 5,
        cache_warm_up: float = 0,
        seconds: float = 0.5,
        runs: int | None = None,
    ) -> None:
        """Runs a workload of `dfs bench`, or its twin in Java.

        `size` is the file's as figures name it, and in bytes. `seconds` is the length of a sample.
        Every system warms up for at least `cache_warm_up`.
        """
        warm_up = max(cache_warm_up, min(jvm_warm_up, cluster.longest_warm_up))
        warm_up_ms = self.scaled(round(1000 * warm_up * self.options.warm_up_factor), 20)
        arguments = [
            *(workload, *options, "--progress", f"--seed={self.run.seed}"),
            *(f"--runs={runs or self.samples()}", f"--warm-up={warm_up_ms}ms"),
        ]
        if workload != "write":
            arguments.append(f"--time={self.scaled(round(1000 * seconds), 20)}ms")
        if size:
            arguments.append(f"--size={self.scaled(size[1], SMOKE_BYTES)}")

        def rename(figure: str) -> str:
            return prefix + (
                figure.replace(f"{SMOKE_BYTES // MIB}MiB", size[0]) if size else figure
            )

        self.follow(cluster.library_bench(*arguments), rename)
