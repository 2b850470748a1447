import os
import uuid
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

import pytest
from browser import chromium, watched
from harness import Cluster, throwaway
from playwright.sync_api import Browser, Page


def pytest_configure() -> None:
    """Every client must reach the test's cluster directly, and trust only what it is told to."""
    for name in list(os.environ):
        if name.lower().endswith(("_proxy", "_ca_bundle")) or name.startswith("HADOOP_"):
            del os.environ[name]
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"


@pytest.fixture(scope="session")
def plain() -> Iterator[Cluster]:
    """The superuser of a cluster that serves HTTP and believes `user.name=`."""
    with throwaway("--trust-user-name", "-Ddfs.blocksize=1m") as cluster:
        yield cluster


@pytest.fixture(scope="session")
def secure() -> Iterator[Cluster]:
    """The user ann, where only HTTPS and a token will do. Reads go to a datanode's gateway."""
    with throwaway("--https", "-Ddfs.datanode.http.address=127.0.0.1:0") as cluster:
        # The gateway that starts last has met all the others.
        cluster.run("cluster", "restart", "gateway")
        yield cluster.as_user("ann")


@pytest.fixture
def folder(plain: Cluster) -> str:
    """A new directory of ann's in the plain cluster."""
    path = f"/{uuid.uuid4().hex}"
    plain.run("-mkdir", path)
    plain.run("-chown", "ann", path)
    return path


@pytest.fixture(scope="session")
def hadoop(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """A `hadoop` command that has only `fs`, made of the jars that come with pyspark."""
    spark, home = find_spec("pyspark"), tmp_path_factory.mktemp("hadoop")
    jars = Path(spark.origin or "").parent / "jars" if spark else home
    (home / "core-site.xml").write_text("<configuration/>")
    (home / "hadoop").write_text(
        "#!/bin/sh\nshift\n"
        f"exec java -XX:TieredStopAtLevel=1 -cp '{home}:{jars}/*' "
        'org.apache.hadoop.fs.FsShell "$@"\n'
    )
    (home / "hadoop").chmod(0o755)
    return home / "hadoop"


@pytest.fixture(scope="session")
def browser() -> Iterator[Browser]:
    with chromium() as running:
        yield running


@pytest.fixture
def page(browser: Browser, request: pytest.FixtureRequest) -> Iterator[Page]:
    """A tab with no cookies."""
    with watched(browser, request.node.name) as tab:
        yield tab
