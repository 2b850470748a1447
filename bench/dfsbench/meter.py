"""What a sample costs: CPU time and memory, of servers and clients together."""

import os
import re
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from .processes import repeating

MIB = 2**20


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    peak_mib: float


class Meter:
    """Runs from when it is made until `stop`.

    CPU time is that of the whole machine less the harness's, so it has the kernel's write-back and
    packet handling in it, and means nothing unless the machine is otherwise idle.
    """

    def __init__(self) -> None:
        self._peak_mib = 0.0
        self._watching = ExitStack()
        self._watching.enter_context(repeating(self._look, pause=0.1))
        self._unused, self._start = _unused_cpu_seconds(), time.perf_counter()

    def stop(self) -> Cost:
        seconds, unused = time.perf_counter() - self._start, _unused_cpu_seconds() - self._unused
        self._watching.close()
        self._look()
        return Cost(seconds, max(0, seconds * (os.cpu_count() or 1) - unused), self._peak_mib)

    def _look(self) -> None:
        """In our process namespace, all but its first process and the harness is under test."""
        pids = {int(name) for name in os.listdir("/proc") if name.isdigit()} - {1, os.getpid()}
        self._peak_mib = max(self._peak_mib, sum(map(memory_mib, pids)))


def memory_mib(pid: int, field: str = "VmRSS") -> float:
    """Resident now, or at its peak with `VmHWM`. A process that has ended has none."""
    with suppress(OSError):
        if found := re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text()):
            return int(found[1]) / 1024
    return 0


def _unused_cpu_seconds() -> float:
    # The kernel measures idle time exactly, and busy time only at each tick.
    with open("/proc/stat") as stat:
        idle, waiting, _, _, stolen = map(int, stat.readline().split()[4:9])
    return (idle + waiting + stolen) / os.sysconf("SC_CLK_TCK") + time.process_time()
