"""Commands and background servers."""

import os
import shlex
import shutil
import signal
import subprocess
import threading
import time
import urllib.request
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from http.client import HTTPException
from pathlib import Path
from typing import IO

Command = Sequence[str | Path]
Environment = Mapping[str, str]

COMMAND_TIMEOUT = 600
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class BenchError(Exception):
    """A failure to report without a traceback."""


def require(*programs: str) -> None:
    if missing := [program for program in programs if not shutil.which(program)]:
        raise BenchError(f"not installed: {', '.join(missing)}; see bench/README.md")


def failure(command: Command, problem: str) -> BenchError:
    return BenchError(f"{shlex.join(map(str, command))[-300:]}: {problem.strip()[-3000:]}")


def output(command: Command, env: Environment | None = None, stdin: str = "") -> str:
    done = subprocess.run(
        command,
        env={**os.environ, **(env or {})},
        input=stdin,
        capture_output=True,
        text=True,
        timeout=COMMAND_TIMEOUT,
    )
    if done.returncode:
        raise failure(command, f"status {done.returncode}\n{done.stderr or done.stdout}")
    return done.stdout


@contextmanager
def streaming(command: Command, with_errors: bool = False) -> Iterator[IO[bytes]]:
    """Gives the command's output as it comes, and fails afterwards if the command did."""
    errors = subprocess.STDOUT if with_errors else None
    child = subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=errors
    )
    watchdog = threading.Timer(COMMAND_TIMEOUT, child.kill)
    watchdog.start()
    with child:
        try:
            assert child.stdout
            yield child.stdout
            if child.wait():
                raise failure(command, f"status {child.returncode}")
        finally:
            watchdog.cancel()
            child.kill()


@contextmanager
def repeating(action: Callable[[], object], pause: float = 0) -> Iterator[None]:
    """Does `action` over and over on another thread, at least once, until the block ends."""
    is_over = threading.Event()

    def repeat() -> None:
        action()
        while not is_over.wait(pause):
            action()

    with ThreadPoolExecutor(1) as thread:
        outcome = thread.submit(repeat)
        try:
            yield
        finally:
            is_over.set()
        outcome.result()


def http_get(url: str) -> bytes:
    with _DIRECT.open(url, timeout=30) as response:
        return bytes(response.read())


def curl(*arguments: str | Path) -> Command:
    return [
        "curl",
        "--noproxy",
        "*",
        "--silent",
        "--show-error",
        "--fail",
        "--location",
        *arguments,
    ]


def wait_until(what: str, holds: Callable[[], object], timeout: float = 300) -> None:
    """Polls. A server that is still starting may refuse the question, which counts as no."""
    start = time.monotonic()
    while (waited := time.monotonic() - start) < timeout:
        with suppress(OSError, HTTPException, LookupError):
            if holds():
                return
        time.sleep(0.02 + waited / 50)  # Within 2%, and without keeping a slow server busy.
    raise BenchError(f"waited {timeout:.0f} s for {what}")


class Servers:
    """Background processes, which log into one directory."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self._children: dict[str, subprocess.Popen[bytes]] = {}

    def spawn(self, name: str, command: Command, env: Environment | None = None) -> None:
        with open(self.directory / f"{name}.log", "ab") as log:
            self._children[name] = subprocess.Popen(
                command,
                cwd=self.directory,
                env={**os.environ, **(env or {})},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                process_group=0,
            )

    def pids(self) -> dict[str, int]:
        return {name: child.pid for name, child in self._children.items()}

    def log(self, name: str) -> str:
        return (self.directory / f"{name}.log").read_text(errors="replace")

    def check(self) -> None:
        for name, child in self._children.items():
            if child.poll() is not None:
                raise BenchError(f"{name} exited:\n{self.log(name)[-3000:]}")

    def wait_until(self, what: str, holds: Callable[[], object]) -> None:
        """Gives up as soon as a server exits."""

        def all_run_and_holds() -> object:
            self.check()
            return holds()

        wait_until(what, all_run_and_holds)

    def kill(self) -> None:
        while self._children:
            _, child = self._children.popitem()
            with suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
            child.wait()


@contextmanager
def servers_in(directory: Path) -> Iterator[Servers]:
    """Makes the directory. Afterwards it is gone, with the servers that were started in it."""
    directory.mkdir()
    servers = Servers(directory)
    try:
        yield servers
    finally:
        servers.kill()
        shutil.rmtree(directory, ignore_errors=True)
