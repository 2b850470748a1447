"""Installs the pytest plugin as its users do, and runs the example of docs/running.md with it."""

import os
import re
import sys
from pathlib import Path

import pytest
import pytest_dfs
from harness import run

ROOT = Path(__file__).parents[2]
EXAMPLE = re.findall(r"```python\n(.*?)```", (ROOT / "docs/running.md").read_text(), re.DOTALL)[0]
MORE = """
import json, pathlib, pytest

def test_options_and_users(dfs):
    status = json.loads(dfs.run("cluster", "status", "--json"))
    assert sum(node["role"] == "datanode" for node in status["nodes"]) == 2
    pathlib.Path("directory").write_text(status["dir"])
    with pytest.raises(RuntimeError, match="Permission denied"):
        dfs.as_user("ann").run("-mkdir", "/hers")
"""


def test_the_installed_fixture_gives_a_cluster_and_removes_it(tmp_path):
    site = tmp_path / "site"
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--target", site, ROOT / "python")
    (tmp_path / "pytest.ini").write_text("[pytest]\ndfs_options = --datanodes 2\n")
    (tmp_path / "test_example.py").write_text(EXAMPLE + MORE)
    env = {**os.environ, "PYTHONPATH": str(site)}
    assert b"2 passed" in run(sys.executable, "-m", "pytest", env=env, cwd=tmp_path)
    assert not Path((tmp_path / "directory").read_text()).exists()


def test_a_cluster_that_cannot_start_says_why(capfd):
    with pytest.raises(RuntimeError, match="did not start"), pytest_dfs.throwaway("--namenodes=2"):
        pass
    assert "1, 3 or 5" in capfd.readouterr().err
