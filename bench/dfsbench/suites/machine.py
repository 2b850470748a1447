"""What the disk itself can do: the floor under every write."""

import os
import statistics
import time

from ..meter import MIB
from ..suite import Row, Suite
from ..trial import Trial


def disk(trial: Trial) -> None:
    piece, count, path = os.urandom(MIB), trial.scaled(1024, 3), trial.scratch / "file"
    for _ in trial.rounds():
        with open(path, "wb", buffering=0) as file:
            with trial.timing("write", count * MIB):
                file.writelines([piece] * count)
                os.fsync(file)
            times = []
            for _ in range(trial.scaled(200, 3)):
                file.write(piece[:4096])
                start = time.perf_counter()
                os.fdatasync(file)
                times.append(time.perf_counter() - start)
            trial.record("sync", "us", statistics.median(times) * 1e6)
        path.unlink()


MACHINE = Suite(
    "machine",
    "plain writes and syncs on this disk",
    disk_gib=2,
    measures={"bare": (disk, 5)},
    rows=[
        Row("Write 1 GiB and fsync", "write"),
        Row("fdatasync after appending 4 KiB", "sync"),
    ],
)
