"""Hadoop's shell and Spark, exactly as pyspark ships them."""

import json
import sys
from pathlib import Path

import pytest
from harness import MIB, noise, run

pytestmark = pytest.mark.jvm


def test_hadoops_shell_works_with_only_a_user_name(plain, folder, hadoop):
    def shell(*words, **options):
        return run(hadoop, "fs", *words, env={**plain.env, "HADOOP_USER_NAME": "ann"}, **options)

    data, file = noise(2 * MIB + 999), f"webhdfs://{plain.address}{folder}/a+b"
    shell(f"-Ddfs.blocksize={MIB}", "-put", "-", file, stdin=data)
    shell("-appendToFile", "-", file, stdin=b"tail")
    assert shell("-cat", file, f"{file}-missing", status=1) == data + b"tail"
    assert shell("-checksum", file).split()[1] == b"MD5-of-2048MD5-of-512CRC32C"
    assert plain.run("-stat", "%u %a", f"{folder}/a+b") == b"ann 644\n"


def test_spark_runs_beside_the_blocks_with_its_event_log_over_https(secure, tmp_path):
    top, tokens, trusted = "/user/ann/spark-job", tmp_path / "tokens", tmp_path / "trusted.p12"
    secure.run("-mkdir", "-p", f"{top}/events")
    secure.run("token", "print", "--hadoop-file", tokens)
    store = ["-keystore", trusted, "-storepass", "changeit"]
    run("keytool", "-importcert", "-noprompt", "-file", secure.env["WEBHDFS_CERTIFICATE"], *store)
    java = f"-Djavax.net.ssl.trustStore={trusted} -Djavax.net.ssl.trustStorePassword=changeit"
    env = {
        **secure.env,
        "HADOOP_TOKEN_FILE_LOCATION": str(tokens),
        "JAVA_TOOL_OPTIONS": f"{java} -XX:TieredStopAtLevel=1",
        "SPARK_WORKER_DIR": str(tmp_path),
    }
    job = [sys.executable, Path(__file__).with_name("spark_job.py")]
    printed = run(*job, f"swebhdfs://{secure.address}{top}", env=env, cwd=tmp_path)
    assert json.loads(printed.splitlines()[-1]) == {"plain": 10, "a b": 1000, "12:30": 1000}
    names = secure.run("-stat", "%n", f"{top}/table/slot=*").decode().splitlines()
    assert names == ["slot=12%3A30", "slot=a b", "slot=plain"]

    log = f"{top}/events/*/events_*"
    assert secure.run("-stat", "%a", log) == b"660\n"
    events = [json.loads(line) for line in secure.run("-cat", log).splitlines()]
    assert events[-1]["Event"] == "SparkListenerApplicationEnd"
    ends = [it for it in events if it["Event"] == "SparkListenerTaskEnd"]
    scans = [it for it in ends if it["Task Metrics"]["Input Metrics"]["Bytes Read"] > 0]
    assert {it["Task Info"]["Locality"] for it in scans} == {"NODE_LOCAL"}
