"""Signals and closed streams leave no draft behind, and cost no result."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support.children import TIME_LIMIT, environment
from support.system import WINDOWS

from cachegemm.cli import _npy

LINE = "multiply a.npy a.npy -o c.npy"
ENDING = ["SIGINT", "SIGTERM", *(["SIGBREAK"] if WINDOWS else ["SIGHUP", "SIGQUIT"])]


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("a.npy", np.full((2, 2), 2.0))
    Path("c.npy").write_text("old")


@pytest.mark.parametrize("name", ENDING)
@pytest.mark.parametrize("ignored", [False, True])
def test_a_request_to_end_leaves_no_draft(cli, monkeypatch, name, ignored):
    number, multiply = getattr(signal, name), _npy._multiply_piece
    monkeypatch.setattr(
        _npy, "_multiply_piece", lambda *x: (signal.raise_signal(number), multiply(*x))
    )
    usual = signal.default_int_handler if name == "SIGINT" else lambda *_: None
    handler = signal.SIG_IGN if ignored else usual
    before = signal.signal(number, handler)
    try:
        assert cli(LINE).status == (0 if ignored else 130)
    finally:
        assert signal.signal(number, before) is handler
    assert (Path("c.npy").read_bytes() != b"old") == ignored
    assert sorted(os.listdir()) == ["a.npy", "c.npy"]


@pytest.mark.posix("needs file modes")
def test_the_draft_of_a_private_file_is_private(cli, monkeypatch):
    def look(*_):
        modes.extend(draft.stat().st_mode & 0o777 for draft in Path().glob(".cachegemm-*"))

    modes = []
    Path("c.npy").chmod(0o640)
    monkeypatch.setattr(_npy, "_multiply_piece", look)
    assert cli(LINE).status == 0
    assert (modes, Path("c.npy").stat().st_mode & 0o777) == ([0o600], 0o640)


def in_shell(line, **streams):
    command = ["sh", "-c", f'exec "$0" -m cachegemm {line}', sys.executable]
    if WINDOWS:
        command = [sys.executable, "-m", "cachegemm", *line.split()]
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **streams}
    return subprocess.run(command, env=environment(), text=True, timeout=TIME_LIMIT, **streams)


@pytest.fixture
def broken_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    yield writer
    os.close(writer)


def test_the_work_outlasts_the_reader_of_its_progress(broken_pipe):
    assert in_shell(LINE, stderr=broken_pipe).returncode == 0
    assert (np.load("c.npy") == 8).all()


@pytest.mark.posix("needs sh")
@pytest.mark.parametrize(("closed", "start"), [(">&-", ""), ("2>&-", "{")])
def test_a_closed_stream_is_no_fault(closed, start):
    run = in_shell(f"{LINE} --json {closed}")
    assert (run.returncode, run.stdout[:1]) == (0, start), run.stderr
    assert (np.load("c.npy") == 8).all()


def test_a_report_without_a_reader_ends_quietly(broken_pipe):
    run = in_shell("plan 8 8 8 --help", stdout=broken_pipe), in_shell(LINE, stdout=broken_pipe)
    assert (run[0].stderr, run[1].returncode) == ("", 141)
    assert "Error" not in run[1].stderr
    assert (np.load("c.npy") == 8).all()
