"""Throwaway clusters, and the programs that the tests run against them."""

import os
import random
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import pytest_dfs

BINARY = Path(os.environ["DFS_BINARY"])
MIB = 1 << 20
PATIENCE_SECONDS = 600


def noise(size: int) -> bytes:
    return random.Random(size).randbytes(size)


def run(
    *words: str | Path,
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    stdin: bytes = b"",
    status: int = 0,
) -> bytes:
    """Runs a program, checks its exit status and returns its standard output."""
    done = subprocess.run(
        words, env=env, cwd=cwd, input=stdin, capture_output=True, timeout=PATIENCE_SECONDS
    )
    assert done.returncode == status, done.stderr.decode(errors="replace")[-4000:]
    return done.stdout


class Cluster(pytest_dfs.Cluster):
    @property
    def address(self) -> str:
        return urlsplit(self.url).netloc

    def link(self, path: str, operation: str) -> str:
        return f"{self.url}/webhdfs/v1{path}?op={operation}&delegation={self.token}"


@contextmanager
def throwaway(*options: str) -> Iterator[Cluster]:
    with pytest_dfs.throwaway(*options) as cluster:
        yield Cluster({**cluster.env, "PATH": f"{BINARY.parent}:{cluster.env['PATH']}"})
