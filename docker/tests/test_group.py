"""The cluster of compose.ha.yaml: three namenodes, and two racks."""

import itertools
import random
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from project import Failed, Project, ProjectTest, docker, eventually, inspect, run, until_healthy

FILE = "compose.ha.yaml"
DATA = random.Random(2).randbytes(1 << 20)
VOTING = ("leading", "following")
_numbers = itertools.count()


def identities(project: Project) -> set[tuple[object, ...]]:
    report = project.report()
    namenodes = {(it["id"], it["address"]) for it in report["namenodes"] if it["state"] in VOTING}
    datanodes = {(it["id"], it["name"], it["rack"]) for it in report["datanodes"] if it["live"]}
    return {*namenodes, *datanodes}


def leader(project: Project) -> str:
    """Its service."""
    addresses = [it["address"] for it in project.report()["namenodes"] if it["state"] == "leading"]
    return str(addresses[0].removesuffix(":8020"))


def use_webhdfs(project: Project) -> None:
    path = f"/load/{next(_numbers)}"
    project.curl("PUT", f"{path}?op=CREATE", DATA)
    assert project.curl("GET", f"{path}?op=OPEN") == DATA


def use_shell(project: Project) -> None:
    path = f"/load/{next(_numbers)}"
    project.dfs("-Ddfs.blocksize=256k", "-put", "-", path, stdin=DATA)
    assert project.dfs("-cat", path) == DATA


@contextmanager
def load(project: Project, use: Callable[[Project], None]) -> Iterator[None]:
    """Repeats `use` from before the block until after it, with no retry, and fails if it does."""
    is_over = threading.Event()

    def repeat() -> None:
        while not is_over.is_set():
            use(project)
        use(project)

    use(project)
    with ThreadPoolExecutor() as threads:
        repeating = threads.submit(repeat)
        try:
            yield
        finally:
            is_over.set()
        repeating.result()


def restart(container: str) -> None:
    docker("stop", container)
    assert inspect(container)["State"]["ExitCode"] == 0, container
    docker("start", container)
    until_healthy(container)


class Group(ProjectTest):
    def test_nodes_start_in_any_order_and_all_move_at_once(self) -> None:
        with self.project(FILE) as project:
            project.compose("create", "--no-build")
            (founder,) = project.containers("namenode")
            others = [it for it in project.containers() if it != founder]
            docker("start", *others)
            eventually("all wait", lambda: project.compose("logs").count("Waiting") == len(others))
            docker("stop", others[0])
            self.assertEqual(inspect(others[0])["State"]["ExitCode"], 0)
            docker("start", others[0], founder)
            until_healthy(founder, *others)
            project.log_in()
            before = identities(project)
            self.assertEqual(len(before), 3 + 4)
            project.dfs("-Ddfs.replication=2", "-put", "-", "/file", stdin=DATA)
            racks = project.dfs("admin", "fsck", "/file", "-files", "-blocks", "-racks").decode()
            self.assertTrue("/rack-1" in racks and "/rack-2" in racks, racks)

            # Addresses are given out in order, so each node gets one that another had.
            old = project.addresses()
            project.compose("kill")
            order = sorted(old, key=lambda name: [int(it) for it in old[name].split(".")])
            docker("start", *reversed(order))
            until_healthy(*order)
            self.assert_has_moved(project, old, before)

            old = project.addresses()
            project.compose("down")
            # It takes the subnet that has just been freed.
            self.addCleanup(docker, "network", "rm", docker("network", "create", project.name))
            project.up()
            self.assert_has_moved(project, old, before)

    def assert_has_moved(self, project: Project, old: dict[str, str], before: object) -> None:
        self.assertFalse(project.addresses().items() & old.items())
        self.assertEqual(identities(project), before)
        self.assertTrue(project.dfs("-cat", "/file") == DATA)
        use_webhdfs(project)

    def test_a_partitioned_leader_is_replaced_and_accepts_nothing(self) -> None:
        with self.project(FILE) as project:
            project.up()
            project.log_in()
            before, service = identities(project), leader(project)
            (container,) = project.containers(service)
            with load(project, use_webhdfs), load(project, use_shell):
                docker("network", "disconnect", project.network, container)
                self.assertNotEqual(leader(project), service)
            with self.assertRaisesRegex(Failed, "mkdir: "):
                alone = ["-Ddfs.client.retry.window=1s", "-mkdir", "dfs://127.0.0.1:8020/lost"]
                run("docker", "exec", container, "dfs", *alone)

            docker("network", "connect", "--alias", service, project.network, container)
            eventually("it is back", lambda: identities(project) == before)
            self.assertEqual(project.dfs("-ls", "-C", "/"), b"/load\n")

    def test_a_rolling_restart_fails_no_request(self) -> None:
        with self.project(FILE) as project:
            project.up()
            project.log_in()
            (gateway,) = project.containers("gateway")
            with load(project, use_webhdfs), load(project, use_shell):
                for container in project.containers():
                    if container != gateway:
                        restart(container)
            # While its port is closed nothing can answer HTTP, but dfs waits.
            with load(project, use_shell):
                restart(gateway)
            use_webhdfs(project)
            self.assertEqual(project.report()["missing_blocks"], 0)
