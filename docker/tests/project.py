"""One Compose project, and what a user on the host can do with it. `docker/test` sets it up."""

import json
import os
import socket
import subprocess
import tempfile
import time
import unittest
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

DIRECTORY = Path(os.environ["TEST_DIRECTORY"])
IMAGE = os.environ["DFS_IMAGE"]
PATIENCE_SECONDS = 180


class Failed(AssertionError):
    """A program ended with a status other than 0."""


def run(*words: str, env: dict[str, str] | None = None, stdin: bytes = b"") -> bytes:
    done = subprocess.run(
        words, env=env, cwd=DIRECTORY, input=stdin, capture_output=True, timeout=PATIENCE_SECONDS
    )
    if done.returncode != 0:
        raise Failed(f"{words}: {(done.stdout[-500:] + done.stderr).decode(errors='replace')}")
    return done.stdout


def docker(*words: str) -> str:
    return run("docker", *words).decode().strip()


def inspect(name: str) -> Any:
    return json.loads(docker("inspect", name))[0]


def eventually(what: str, condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.2)


def until_healthy(*containers: str) -> None:
    def is_healthy(container: str) -> bool:
        state = inspect(container)["State"]
        assert state["Running"], f"{container} has exited"
        return bool(state["Health"]["Status"] == "healthy")

    eventually(f"{containers} are healthy", lambda: all(map(is_healthy, containers)))


class Project:
    """Its containers and volumes are removed when `test` ends."""

    def __init__(self, test: unittest.TestCase, file: str, **variables: str) -> None:
        self.name, self.file = f"{IMAGE}-{uuid.uuid4().hex[:6]}", file
        self.network = f"{self.name}_default"
        self.home = Path(test.enterContext(tempfile.TemporaryDirectory()))
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("DFS_", "COMPOSE_")) and not name.lower().endswith("_proxy")
        }
        own = {"DFS_IMAGE": IMAGE, "DFS_CONFIG": str(self.home / "client.toml")}
        self.env = {**inherited, **own, "DFS_PORT": str(_free_port()), **variables}
        self.url = f"http://localhost:{self.env['DFS_PORT']}"
        self.token = ""
        test.addCleanup(self.compose, "down", "--volumes", "--timeout=0")

    def compose(self, *words: str) -> str:
        tool = os.environ["TEST_COMPOSE"].split()
        return run(*tool, "-p", self.name, "-f", self.file, *words, env=self.env).decode().strip()

    def up(self, *words: str) -> None:
        self.compose("up", "--wait", "--no-build", *words)

    def containers(self, *services: str) -> list[str]:
        return sorted(self.compose("ps", "--all", "--format={{.Name}}", *services).split())

    def addresses(self) -> dict[str, str]:
        networks = {it: inspect(it)["NetworkSettings"]["Networks"] for it in self.containers()}
        return {name: its[self.network]["IPAddress"] for name, its in networks.items()}

    def log_in(self) -> None:
        self.token = self.compose("exec", "-T", "gateway", "dfs", "token", "print")
        self.dfs("login", self.url, stdin=self.token.encode())

    def dfs(self, *words: str, stdin: bytes = b"") -> bytes:
        """The host's dfs."""
        return run(str(DIRECTORY / "dfs"), *words, env=self.env, stdin=stdin)

    def report(self) -> Any:
        return json.loads(self.dfs("admin", "report", "--json"))

    def curl(self, method: str, target: str, body: bytes | None = None) -> bytes:
        """A WebHDFS call. If it were sent to another host or port, curl would drop the token."""
        words = ["curl", "--silent", "--show-error", "--fail-with-body", "--location", "-X", method]
        words += ["--oauth2-bearer", self.token] if self.token else []
        words += ["--data-binary", "@-"] if body is not None else []
        return run(*words, f"{self.url}/webhdfs/v1{target}", env=self.env, stdin=body or b"")


def _free_port() -> int:
    """Docker would choose another at each restart, and a login names one."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


class ProjectTest(unittest.TestCase):
    @contextmanager
    def project(self, file: str = "compose.yaml", **variables: str) -> Iterator[Project]:
        """A failure shows what the nodes had to say."""
        project = Project(self, file, **variables)
        try:
            yield project
        except Exception:
            print(project.compose("logs", "--no-color", "--tail=30"))
            raise
