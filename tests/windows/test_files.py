"""Files that are in use or private, and names that the output's encoding lacks."""

import ctypes
import json
import os
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from cli.conftest import cli  # noqa: F401 (a fixture)
from support.children import TIME_LIMIT, environment

from cachegemm._base import _files
from cachegemm.cli import _npy


@pytest.fixture(autouse=True)
def _files_at_hand(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("a.npy", np.full((2, 2), 2.0))
    Path("c.npy").write_text("old")


def test_an_output_that_is_in_use_is_refused_before_the_work(cli, monkeypatch):  # noqa: F811
    monkeypatch.setattr(_files, "PATIENCE", 0.05)
    monkeypatch.setattr(_npy, "_store", None)
    with open("c.npy"):
        cli("multiply a.npy a.npy -o c.npy").assert_refused("c.npy", "in use")
    assert (Path("c.npy").read_text(), sorted(os.listdir())) == ("old", ["a.npy", "c.npy"])


def test_a_name_that_windows_forbids_is_refused_before_the_work(cli):  # noqa: F811
    cli("multiply a.npy a.npy -o what?.npy").assert_refused("what?.npy")


def test_a_brief_reader_is_waited_for(monkeypatch):
    monkeypatch.setattr(_files, "PATIENCE", 20)
    with _files.replacing(Path("c.npy")) as draft:
        draft.write_text("new")
        threading.Timer(0.1, os.close, [os.open("c.npy", os.O_RDONLY)]).start()
    assert Path("c.npy").read_text() == "new"


def access_list(file):
    descriptor, length = ctypes.create_string_buffer(4096), ctypes.c_uint32()
    get = ctypes.windll.advapi32.GetFileSecurityW
    assert get(str(file), 4, descriptor, len(descriptor), ctypes.byref(length))
    return descriptor[20 : length.value]  # after the header


def test_a_private_file_and_its_draft_stay_private():
    security, descriptor = ctypes.windll.advapi32, ctypes.c_void_p()
    parse = security.ConvertStringSecurityDescriptorToSecurityDescriptorW
    assert parse("D:P(A;;FA;;;BA)", 1, ctypes.byref(descriptor), None)  # administrators alone
    assert security.SetFileSecurityW("c.npy", 4, descriptor)
    private = access_list("c.npy")
    assert private != access_list("a.npy")
    with _files.replacing(Path("c.npy")) as draft:
        assert access_list(draft) == private
    assert access_list("c.npy") == private


def command(*words, encoding):
    return subprocess.run(
        [sys.executable, "-m", "cachegemm", *words],
        env=environment(PYTHONIOENCODING=encoding),
        capture_output=True,
        timeout=TIME_LIMIT,
    )


def test_a_name_outside_the_code_page_is_no_fault():
    done = command("multiply", "a.npy", "a.npy", "-o", "é 积.npy", encoding="cp1252")
    assert done.returncode == 0, done.stderr
    assert b"\xe9 \\u79ef.npy" in done.stdout
    assert (np.load("é 积.npy") == 8).all()


def test_the_librarys_path_is_printed_whole_or_not_at_all():
    library = json.loads(command("info", "--library", "--json", encoding="ascii").stdout)["library"]
    assert ctypes.CDLL(library).cachegemm_get_num_threads() > 0
    assert command("info", "--library", encoding="utf-8").stdout.decode().strip() == library
    done = command("info", "--library", encoding="ascii")
    expected = (0, library) if library.isascii() else (1, "")
    assert (done.returncode, done.stdout.decode().strip()) == expected
