"""Fixtures for programs that have `accelerate` in force."""

import os
import subprocess

import pytest
from support.children import TIME_LIMIT, environment

from cachegemm._integrations.accelerate import _in_force


@pytest.fixture(autouse=True)
def _nothing_stays_in_force():
    before = list(_in_force)
    yield
    left = [x for x in _in_force if x not in before]
    for acceleration in left:
        acceleration.undo()
    assert left == []


@pytest.fixture
def start(tmp_path):
    def start(*command, path="", stdin="", **variables):
        own = os.environ.get("PYTHONPATH", "")
        variables["PYTHONPATH"] = os.pathsep.join(filter(None, [str(path), own]))
        done = subprocess.run(
            command,
            cwd=tmp_path,
            env=environment(TMPDIR=str(tmp_path), **variables),
            input=stdin,
            capture_output=True,
            text=True,
            timeout=TIME_LIMIT,
        )
        return done.returncode, done.stdout, done.stderr

    return start
