"""A pytest plugin whose fixture `dfs` is a throwaway dfs cluster."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Self

import pytest

# Reports its environment, and keeps the cluster until its standard input closes.
_KEEPER = "import json, os, sys; print(json.dumps(dict(os.environ)), flush=True); sys.stdin.read()"


def _binary() -> str:
    return os.environ.get("DFS_BINARY", "dfs")


@dataclass(frozen=True, repr=False)  # pytest would print the token with each failure.
class Cluster:
    """One user's view of a cluster."""

    env: Mapping[str, str]

    @property
    def url(self) -> str:
        return self.env["WEBHDFS_URL"]

    @property
    def token(self) -> str:
        return self.env["DFS_TOKEN"]

    def run(self, *words: str | os.PathLike[str], stdin: bytes = b"") -> bytes:
        """Runs `dfs` with these arguments, and returns its standard output."""
        done = subprocess.run([_binary(), *words], env=self.env, input=stdin, capture_output=True)
        if done.returncode != 0:
            error = done.stderr.decode(errors="replace")
            raise RuntimeError(f"dfs exited with {done.returncode}: {error}")
        return done.stdout

    def as_user(self, user: str) -> Self:
        token = self.run("token", "create", user).decode().strip()
        return replace(self, env={**self.env, "DFS_TOKEN": token})


@contextmanager
def throwaway(*options: str) -> Iterator[Cluster]:
    """A cluster with these options of `dfs cluster start`. It cannot outlive this process."""
    words = [_binary(), "cluster", "run", *options, "--", sys.executable, "-c", _KEEPER]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as keeper:
        line = keeper.stdout.readline() if keeper.stdout else b""
        if not line:
            raise RuntimeError("the dfs cluster did not start; its standard error says why")
        yield Cluster(json.loads(line))


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini("dfs_options", "options of `dfs cluster start`, for the fixture dfs", "args")


@pytest.fixture(scope="session")
def dfs(pytestconfig: pytest.Config) -> Iterator[Cluster]:
    """The superuser of a cluster that the whole session shares."""
    with throwaway(*pytestconfig.getini("dfs_options")) as cluster:
        yield cluster
