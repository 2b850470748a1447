"""Apache Hadoop: an HDFS cluster, and the command lines of its clients, MapReduce and Spark."""

import json
import math
import os
import pwd
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape

from .. import install
from ..network import Host
from ..processes import Command, Servers, http_get, output, servers_in
from .cluster import HadoopCompatible

RESOURCES = Path(__file__).resolve().parents[2] / "resources"
NAMENODE = "org.apache.hadoop.hdfs.server.namenode.NameNode"
DATANODE = "org.apache.hadoop.hdfs.server.datanode.DataNode"

SETTINGS = {
    # A tiny cluster: never skip a busy node, and do not idle for 30 s in safe mode.
    "dfs.namenode.redundancy.considerLoad": "false",
    "dfs.namenode.safemode.extension": "0",
    # As often as ours, which frees deleted blocks sooner between samples.
    "dfs.heartbeat.interval": "1",
    "dfs.namenode.redundancy.interval.seconds": "1",
    # By default a close that beats the block report sleeps for 400 ms.
    "dfs.client.block.write.locateFollowingBlock.initial.delay.ms": "2",
    "dfs.client.block.write.locateFollowingBlock.retries": "14",
}
SAME_GUARANTEES = {
    "dfs.block.access.token.enable": "true",
    "dfs.encrypt.data.transfer": "true",
    "dfs.encrypt.data.transfer.cipher.suites": "AES/CTR/NoPadding",
    "dfs.datanode.synconclose": "true",
}


def java(main_class: str, *class_path: Path) -> list[str]:
    """The command that runs a class of Hadoop's, or of ours, with Hadoop's jars."""
    home = install.ensure("hdfs")
    entries = [*class_path, install.hadoop_programs(), RESOURCES, home, home / "jars/*"]
    return [
        "java",
        "-Djava.net.preferIPv4Stack=true",
        "--add-opens=java.base/java.lang=ALL-UNNAMED",
        "--add-exports=java.security.jgss/sun.security.krb5=ALL-UNNAMED",
        *("-cp", os.pathsep.join(map(str, entries))),
        main_class,
    ]


class Hdfs(HadoopCompatible):
    """A NameNode on the first host, and a DataNode on each other."""

    longest_warm_up = math.inf

    def __init__(self, servers: Servers, hosts: Sequence[Host], settings: Mapping[str, str]):
        self.directory = servers.directory
        self.servers = servers
        self._hosts = hosts
        self._conf = self.directory / "conf"
        self._http = f"{hosts[0].address}:9870"
        self._shell = java("org.apache.hadoop.fs.FsShell", self._conf)
        self._configure(settings)
        output([*java(NAMENODE, self._conf), "-format", "-nonInteractive"])

    def start(self) -> None:
        """Returns once it takes writes."""
        self.servers.spawn("namenode-1", [*self._hosts[0].enter, *java(NAMENODE, self._conf)])
        for number, host in enumerate(self._hosts[1:], 1):
            name, port = f"datanode-{number}", 10_000 + 3 * number
            own = [
                f"-Ddfs.datanode.data.dir={self.directory / name}",
                f"-Ddfs.datanode.hostname={host.address}",
                f"-Ddfs.datanode.address={host.address}:{port}",
                f"-Ddfs.datanode.http.address={host.address}:{port + 1}",
                f"-Ddfs.datanode.ipc.address={host.address}:{port + 2}",
            ]
            self.servers.spawn(name, [*host.enter, *java(DATANODE, self._conf), *own])
        self.servers.wait_until("HDFS", self._is_ready)

    def library_bench(self, *arguments: str) -> Command:
        return [*java("StoreBench", self._conf), "hdfs", *arguments]

    def pids(self) -> dict[str, int]:
        return self.servers.pids()

    def shell(self, *arguments: str | Path) -> Command:
        return [*self._shell, *arguments]

    def webhdfs(self, path: str, operation: str) -> list[str]:
        user = pwd.getpwuid(os.getuid()).pw_name
        return [f"http://{self._http}/webhdfs/v1{path}?user.name={user}&op={operation}"]

    def under_replicated_blocks(self) -> int:
        state = self.bean("FSNamesystem")
        return int(state["LowRedundancyBlocks"] + state["PendingReconstructionBlocks"])

    def mapreduce_jobs(self) -> Command:
        """It takes the arguments of java/JobTimer.java, as does the next."""
        return java("MapReduceJobs", self._conf)

    def spark_jobs(self) -> Command:
        home = install.ensure("client") / "pyspark"
        variables = {
            "SPARK_HOME": home,
            "SPARK_CONF_DIR": RESOURCES / "spark",
            "SPARK_LOCAL_DIRS": self.directory,
            "SPARK_LOCAL_IP": "127.0.0.1",
            "HADOOP_CONF_DIR": self._conf,
        }
        env = ["env", f"--chdir={self.directory}", *(f"{k}={v}" for k, v in variables.items())]
        program = [f"--driver-class-path={install.spark_programs()}", "--class=SparkJobs"]
        return [*env, home / "bin/spark-submit", *program, "spark-internal"]

    def bean(self, name: str) -> Any:
        url = f"http://{self._http}/jmx?qry=Hadoop:service=NameNode,name={name}"
        return json.loads(http_get(url))["beans"][0]

    def _is_ready(self) -> bool:
        info = self.bean("NameNodeInfo")
        usable = [node for node in json.loads(info["LiveNodes"]).values() if node["capacity"]]
        is_active = self.bean("NameNodeStatus")["State"] == "active"
        return is_active and len(usable) == len(self._hosts) - 1 and not info["Safemode"]

    def _configure(self, overrides: Mapping[str, str]) -> None:
        settings = {
            "fs.defaultFS": f"hdfs://{self._hosts[0].address}:8020",
            "hadoop.tmp.dir": str(self.directory / "tmp"),
            "dfs.namenode.name.dir": (self.directory / "namenode-1").as_uri(),
            "dfs.namenode.http-address": self._http,
            **SETTINGS,
            **overrides,
        }
        body = "".join(
            f"  <property><name>{key}</name><value>{escape(value)}</value></property>\n"
            for key, value in settings.items()
        )
        self._conf.mkdir()
        # Both files, because hdfs-default.xml is loaded between them.
        for name in ("core-site.xml", "hdfs-site.xml"):
            (self._conf / name).write_text(f"<configuration>\n{body}</configuration>\n")


@contextmanager
def on_hosts(directory: Path, hosts: Sequence[Host], is_secure: bool) -> Iterator[Hdfs]:
    with servers_in(directory) as servers:
        cluster = Hdfs(servers, hosts, SAME_GUARANTEES if is_secure else {})
        cluster.start()
        yield cluster
