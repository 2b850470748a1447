"""What the machine itself can do: the floor under every write and every call."""

import os
import socket
import statistics
import time
from pathlib import Path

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
        calls = trial.scaled(4000, 3)
        trial.record("call", "ops/s", calls_per_second(calls, None))
        trial.record("synced_call", "ops/s", calls_per_second(calls, path))
        path.unlink()


def calls_per_second(calls: int, log: Path | None) -> float:
    """To another process over plain TCP. With a log, that syncs each call into it first."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        near = socket.create_connection(listener.getsockname())
        far = listener.accept()[0]
    if not (server := os.fork()):
        near.close()
        descriptor = log and os.open(log, os.O_WRONLY)
        while call := far.recv(100):
            if descriptor:
                os.write(descriptor, call)
                os.fdatasync(descriptor)
            far.send(b".")
        os._exit(0)
    far.close()
    with near:
        start = time.perf_counter()
        for _ in range(calls):
            near.send(bytes(100))
            near.recv(1)
        took = time.perf_counter() - start
    os.waitpid(server, 0)
    return calls / took


MACHINE = Suite(
    "machine",
    "plain writes, syncs and round trips on this machine",
    disk_gib=2,
    measures={"bare": (disk, 5)},
    rows=[
        Row("Write 1 GiB and fsync", "write"),
        Row("fdatasync after appending 4 KiB", "sync"),
        Row("A round trip over plain TCP, 1 caller", "call"),
        Row("The same, with an overwrite synced at the far end", "synced_call"),
    ],
)
