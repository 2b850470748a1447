"""Samples, and the JSON file in which each suite keeps them."""

import json
import statistics
from dataclasses import asdict, dataclass, field
from pathlib import Path

from .meter import Cost
from .processes import BenchError

VERSION = 1
RATES = ("MiB/s", "ops/s")


@dataclass
class Series:
    """One figure of one system. `cpu` is in seconds a sample, or for `ops/s` in µs a call."""

    unit: str
    samples: list[float] = field(default_factory=list)
    cpu: list[float] = field(default_factory=list)
    peak_mib: list[float] = field(default_factory=list)

    def add(self, value: float, cost: Cost | None) -> None:
        self.samples.append(_rounded(value))
        if cost:
            scale = 1e6 / (value * cost.seconds) if self.unit == "ops/s" else 1
            self.cpu.append(_rounded(cost.cpu_seconds * scale))
            self.peak_mib.append(round(cost.peak_mib))

    @property
    def median(self) -> float:
        return statistics.median(self.samples)

    def lead_over(self, other: "Series") -> float:
        """How many times as good this is: a higher rate, or less time or memory."""
        return self.median / other.median if self.unit in RATES else other.median / self.median


@dataclass
class Run:
    """One suite, run once. Only the figures of one run are ever compared."""

    began: str
    machine: str
    binary: str
    seed: int
    finished: list[str] = field(default_factory=list)
    failed: list[str] = field(default_factory=list)
    figures: dict[str, dict[str, Series]] = field(default_factory=dict)  # By system, then name.

    def add(self, system: str, figure: str, unit: str, value: float, cost: Cost | None) -> None:
        self.figures.setdefault(system, {}).setdefault(figure, Series(unit)).add(value, cost)


def load(path: Path) -> list[Run]:
    """Oldest first."""
    if not path.exists():
        return []
    try:
        stored = json.loads(path.read_text())
        if stored["version"] != VERSION:
            raise ValueError(f"version {stored['version']}, not {VERSION}")
        runs = [Run(**run) for run in stored["runs"]]
        for run, plain in zip(runs, stored["runs"], strict=True):
            run.figures = {
                system: {name: Series(**series) for name, series in figures.items()}
                for system, figures in plain["figures"].items()
            }
    except (ValueError, LookupError, TypeError) as error:
        raise BenchError(f"{path}: not a file of results: {error}") from error
    return runs


def fullest(runs: list[Run]) -> Run | None:
    """The run to publish: the latest of those that the most systems finished."""
    return max(reversed(runs), key=lambda run: len(run.finished), default=None)


def save(path: Path, earlier: Run | None, current: Run) -> None:
    """Keeps the earlier run for as long as it is the fuller one."""
    is_fuller = earlier and fullest([earlier, current]) is earlier
    runs = [earlier, current] if earlier and is_fuller else [current]
    text = json.dumps({"version": VERSION, "runs": list(map(asdict, runs))})
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(".partial")
    partial.write_text(text.replace("]}, ", "]},\n") + "\n")  # A figure a line, for diffs.
    partial.replace(path)


def _rounded(value: float) -> float:
    return float(f"{value:.4g}")
