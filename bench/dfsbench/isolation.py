"""Runs the harness in process, mount and network namespaces of its own.

The kernel then ends every server when the harness ends, however it does. All ports are free, no
link or firewall rule touches the host, and /proc shows nothing but the system under test.
"""

import fcntl
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from .processes import BenchError, output, require, wait_until

SCRATCH_VARIABLE = "DFS_BENCH_SCRATCH"
PREFIX = "dfs-bench-"


def inner_scratch() -> Path | None:
    """The run's directory, if this process is the one inside the namespaces."""
    scratch = os.environ.get(SCRATCH_VARIABLE)
    return Path(scratch) if scratch else None


def run_again_inside(parent: Path) -> int:
    """Repeats this command line in the namespaces, then removes its directory under `parent`."""
    require("setpriv", "unshare", "ip")
    _remove_abandoned(parent)
    scratch = Path(tempfile.mkdtemp(prefix=PREFIX, dir=parent.resolve()))
    scratch.chmod(0o755)  # The tasks of a cluster that root starts run as another user.
    as_user = ["--map-current-user", "--keep-caps"] if os.geteuid() else []
    namespaces = ["--pid", "--fork", "--kill-child", "--mount-proc", "--net", *as_user]
    # The shell is process 1, and reaps the servers that lose their parents.
    init = ["bash", "-c", 'ip link set lo up && "$@"; exit $?', "init"]
    command = ["setpriv", "--pdeathsig=KILL", "unshare", *namespaces, *init]
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)
    try:
        with open(scratch / "lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            env = {**os.environ, SCRATCH_VARIABLE: str(scratch)}
            return subprocess.call([*command, sys.executable, *sys.orig_argv[1:]], env=env)
    finally:
        for ending in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
            signal.signal(ending, signal.SIG_IGN)
        wait_until(f"{scratch} to be removed", lambda: _remove(scratch), 60)


def exit_with(main: Callable[[], int]) -> NoReturn:
    try:
        sys.exit(main())
    except (BenchError, OSError, subprocess.SubprocessError) as error:
        sys.exit(f"bench: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


def hide(path: str, replacement: Path) -> None:
    """Puts `replacement` at `path`, for this run's processes only."""
    if not inner_scratch():
        raise BenchError(f"{path} is the host's; this must run inside the namespaces")
    output(["mount", "--bind", replacement, path])


def _remove(scratch: Path) -> bool:
    shutil.rmtree(scratch, ignore_errors=True)  # A dying server may still make a file.
    return not scratch.exists()


def _remove_abandoned(parent: Path) -> None:
    """A run that got SIGKILL has left its data, and no longer holds its lock."""
    for path in parent.glob(f"{PREFIX}*/lock"):
        with suppress(OSError), open(path) as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            _remove(path.parent)
