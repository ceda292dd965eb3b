"""Runs the command line in this process."""

import json
from typing import NamedTuple

import pytest
from lab.conftest import _hurry, busy_machine, profile_file  # noqa: F401 (fixtures)

from cachegemm.cli import main


class Run(NamedTuple):
    status: int
    out: str
    err: str

    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    def assert_refused(self, *words):
        """One line that names the cause: so no traceback, and no progress from any timing."""
        assert (bool(self.status), self.out) == (True, "")
        assert len(self.err.splitlines()) == 1, self.err
        assert [word for word in words if word not in self.err] == [], self.err


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(line, *more):
        try:
            status = main([*line.split(), *map(str, more)])
        except SystemExit as end:
            status = end.code
        return Run(status, *capsys.readouterr())

    return run
