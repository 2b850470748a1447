"""The image, and the cluster of compose.yaml."""

import json
import random
import subprocess
from pathlib import Path

from project import DIRECTORY, IMAGE, Failed, Project, ProjectTest, docker, eventually, inspect

DATA = random.Random(1).randbytes(3 << 20)


def datanodes(project: Project) -> dict[str, int]:
    """The id of each that is live, by name."""
    return {it["name"]: it["id"] for it in project.report()["datanodes"] if it["live"]}


def remote_ports(pid: int, table: str) -> list[int]:
    """Of a process's sockets in one of the kernel's tables, such as `tcp`."""
    own = {it.resolve().name for it in Path(f"/proc/{pid}/fd").iterdir()}
    rows = [
        row.split()
        for file in Path("/proc/net").glob(f"{table}*")
        for row in file.read_text().splitlines()[1:]
    ]
    return [int(row[2].split(":")[1], 16) for row in rows if f"socket:[{row[9]}]" in own]


class Single(ProjectTest):
    def test_the_image_is_its_base_and_the_binary_with_no_secret_and_no_root(self) -> None:
        def inside(*words: str) -> str:
            return docker(
                "run", "--rm", "--network=none", "--entrypoint", words[0], IMAGE, *words[1:]
            )

        self.assertEqual(inside("id", "-u"), "10001")
        self.assertEqual(inside("find", "/data", "/cluster", "-mindepth", "1"), "")
        self.assertFalse([it for it in inspect(IMAGE)["Config"]["Env"] if it.startswith("DFS_")])
        layers = docker("history", "--human=false", "--format={{.Size}}", IMAGE).split()
        large = [size for size in map(int, layers) if size > 1 << 20]
        self.assertEqual(large[:-1], [(DIRECTORY / "dfs").stat().st_size])

    def test_one_port_serves_webhdfs_and_the_hosts_dfs(self) -> None:
        with self.project(DFS_AUTH="token:open-sesame") as project:
            project.up()
            project.token = "open-sesame"
            project.curl("PUT", "/d/file?op=CREATE", DATA)
            project.curl("POST", "/d/file?op=APPEND", b"more")
            located = json.loads(project.curl("GET", "/d/file?op=GETFILEBLOCKLOCATIONS"))
            self.assertEqual(len(located["BlockLocations"]["BlockLocation"][0]["hosts"]), 3)
            self.assertTrue(project.curl("GET", "/d/file?op=OPEN") == DATA + b"more")
            self.assertIn(b"FileChecksum", project.curl("GET", "/d/file?op=GETFILECHECKSUM"))
            for method, operation in [("PUT", "CREATE&overwrite=true"), ("GET", "OPEN")]:
                reply = json.loads(project.curl(method, f"/d/file?op={operation}&noredirect=true"))
                self.assertTrue(reply["Location"].startswith(f"{project.url}/"), reply)
            project.token = ""
            with self.assertRaisesRegex(Failed, "401"):
                project.curl("GET", "/?op=LISTSTATUS&user.name=dfs")

            project.log_in()
            self.assert_put_uses_only_the_port(project)
            project.dfs("-put", "-", "/text", stdin=b"b a b")
            project.dfs("job", "example", "wordcount", "/text", "/counts")
            self.assertEqual(project.dfs("-cat", "/counts/part-*"), b"a\t1\nb\t2\n")

            project.env["DFS_AUTH"] = "token:another"
            with self.assertRaises(Failed):
                project.up("namenode")
            self.assertIn("created with another token", project.compose("logs", "namenode"))

    def assert_put_uses_only_the_port(self, project: Project) -> None:
        """On Linux the host could reach the containers, as it cannot under Docker Desktop."""
        words = [str(DIRECTORY / "dfs"), "-put", "-", "/big"]
        with subprocess.Popen(words, env=project.env, stdin=subprocess.PIPE) as put:
            assert put.stdin is not None
            put.stdin.write(DATA)
            eventually("a datanode has a tunnel", lambda: len(remote_ports(put.pid, "tcp")) > 1)
            self.assertEqual(set(remote_ports(put.pid, "tcp")), {int(project.env["DFS_PORT"])})
            self.assertEqual(remote_ports(put.pid, "udp"), [])
        self.assertEqual(put.returncode, 0)
        self.assertTrue(project.dfs("-cat", "/big") == DATA)

    def test_scaled_datanodes_keep_their_data_and_ids_through_down_and_up(self) -> None:
        with self.project() as project:
            project.up("--scale", "datanode=1")
            project.log_in()
            project.dfs("-put", "-", "/early", stdin=b"early")
            project.up("--scale", "datanode=5")
            before = datanodes(project)
            self.assertEqual(sorted(before), [f"datanode-{number}" for number in range(1, 6)])
            # One replica each, so that it cannot be read without the very nodes that have them.
            project.dfs("-Ddfs.replication=1", "-Ddfs.blocksize=64k", "-put", "-", "/f", stdin=DATA)

            project.compose("stop")
            for container in project.containers():
                self.assertEqual(inspect(container)["State"]["ExitCode"], 0, container)
            project.compose("down")
            project.up("--scale", "datanode=5")
            self.assertEqual(datanodes(project), before)
            self.assertTrue(project.dfs("-cat", "/early", "/f") == b"early" + DATA)

    def test_with_trusted_names_anyone_runs_a_python_streaming_job(self) -> None:
        with self.project(DFS_AUTH="trust-user-name", DFS_PYTHON="3") as project:
            project.up()
            project.curl("PUT", "/user/ann/text?op=CREATE&user.name=ann", b"b a b\nc a b\n")
            project.dfs("login", project.url, "--user", "ann")
            mapper = project.home / "map.py"
            mapper.write_text(
                "import sys\nfor word in sys.stdin.read().split():\n"
                "    print(f'LongValueSum:{word}\\t1')\n"
            )
            job = ["-files", str(mapper), "-mapper", "python3 map.py", "-reducer", "aggregate"]
            project.dfs("job", "streaming", *job, "-input", "text", "-output", "counts")
            self.assertEqual(project.dfs("-cat", "counts/part-*"), b"a\t2\nb\t3\nc\t1\n")
