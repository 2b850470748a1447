"""What a suite is: how each system is measured, and the rows of its table."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from .results import Run, Series
from .trial import Trial

COLUMNS = {
    "dfs": "dfs",
    "dfs-shell": "Our shell, over QUIC",
    "hdfs-secure": "HDFS, same guarantees",
    "hdfs": "HDFS",
    "seaweedfs": "SeaweedFS",
    "mapreduce": "MapReduce",
    "spark": "Spark",
    "sort": "GNU sort",
    "bare": "Bare",
}


@dataclass(frozen=True)
class Rival:
    """dfs is compared with the best of these systems."""

    title: str
    systems: tuple[str, ...]


SAME = Rival("HDFS with the same guarantees", ("hdfs-secure",))
BEST = Rival("the best peer", ("hdfs", "seaweedfs", "mapreduce", "spark"))
SHELL = Rival("our shell", ("dfs-shell",))
SORT = Rival("GNU sort", ("sort",))
RIVALS = (SAME, BEST, SHELL, SORT)


@dataclass(frozen=True)
class Row:
    work: str
    figure: str
    targets: Mapping[Rival, float] = field(default_factory=dict)
    ours: str = ""  # The name of the figure of dfs, where it is not the peers'.

    def cells(self, run: Run) -> dict[str, Series]:
        names = {system: self.figure for system in COLUMNS} | {"dfs": self.ours or self.figure}
        found = {system: run.figures.get(system, {}).get(name) for system, name in names.items()}
        return {system: series for system, series in found.items() if series}


@dataclass(frozen=True)
class Suite:
    name: str
    summary: str
    disk_gib: int
    measures: Mapping[str, tuple[Callable[[Trial], None], int]]  # With its seconds on two cores.
    rows: Sequence[Row]
    programs: Sequence[str] = ()


@dataclass(frozen=True)
class Comparison:
    ratio: float
    peer: str
    target: float | None
    is_complete: bool  # Every system that could be the best has a figure.

    @property
    def verdict(self) -> str:
        if self.target is None:
            return ""
        if self.ratio < self.target:
            return "missed"
        return "met" if self.is_complete else "open"


def spaced(size: str) -> str:
    """A figure's `64KiB`, as a row says it."""
    return re.sub(r"\d+", r"\g<0> ", size)


def compare(suite: Suite, row: Row, run: Run, rival: Rival) -> Comparison | None:
    cells = row.cells(run)
    peers = [system for system in rival.systems if system in cells]
    if "dfs" not in cells or not peers:
        return None
    ratio, peer = min((cells["dfs"].lead_over(cells[peer]), peer) for peer in peers)
    is_complete = all(system in cells for system in rival.systems if system in suite.measures)
    return Comparison(ratio, peer, row.targets.get(rival), is_complete)
