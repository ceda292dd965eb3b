"""`%load_ext cachegemm`, in a real IPython and a real Jupyter kernel."""

import sys

import pytest
from support.children import TIME_LIMIT, environment, run

from _cachegemm_run.spinning import BRIEF, VARIABLE

pytest.importorskip("IPython")

SHOW = f"""import os, numpy as np
from cachegemm._backends import cpu
from cachegemm._integrations.accelerate import _blas
a, before = np.ones((64, 64), "float16"), cpu.products()
assert (a @ a == 64).all()
print(cpu.products() > before, os.environ.get("{VARIABLE}"), _blas.holds_the_cores())
"""


@pytest.fixture(autouse=True)
def _a_new_user(monkeypatch, tmp_path):
    monkeypatch.delenv(VARIABLE, raising=False)
    for name in "IPYTHONDIR", "JUPYTER_RUNTIME_DIR":
        monkeypatch.setenv(name, str(tmp_path))


@pytest.fixture
def cell(tmp_path):
    """Return a function that runs a cell in a new kernel, and returns what that prints."""
    pytest.importorskip("ipykernel")
    from jupyter_client import KernelManager

    manager = KernelManager(kernel_name="python3")
    if sys.platform != "win32":
        manager.transport, manager.ip = "ipc", str(tmp_path / "k")
    manager.kernel_spec.argv[0] = sys.executable
    manager.start_kernel(env=environment(OMP_NUM_THREADS="2"))
    client = manager.client()

    def cell(code):
        messages = []
        reply = client.execute_interactive(code, output_hook=messages.append, timeout=TIME_LIMIT)
        assert reply["content"]["status"] == "ok", reply["content"]
        return "".join(x["content"]["text"] for x in messages if x["msg_type"] == "stream")

    try:
        client.start_channels()
        client.wait_for_ready(TIME_LIMIT)
        yield cell
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def test_the_first_cell_switches_it_on_and_lets_the_blas_rest(cell):
    assert cell("%load_ext cachegemm") == ""
    assert cell(SHOW) == f"True {BRIEF} False\n"
    assert cell("%reload_ext cachegemm") == ""
    assert cell(SHOW).startswith("True")
    assert cell("%unload_ext cachegemm") == ""
    assert cell(SHOW).startswith("False")
    assert cell("%load_ext cachegemm") == ""
    assert cell(SHOW).startswith("True")
    show_mode = "import cachegemm as cg\nwith cg.accelerate() as x: print(x.mode)"
    for given, mode in ("Reproducible", "reproducible"), ("fast", "fast"), ("", "standard"):
        cell(f"os.environ['CACHEGEMM_MODE'] = {given!r}\n%reload_ext cachegemm")
        assert cell(show_mode) == f"{mode}\n"
    with pytest.raises(AssertionError, match="CACHEGEMM_MODE must be"):
        cell("%env CACHEGEMM_MODE=exact\n%reload_ext cachegemm")


def test_after_numpy_it_says_what_is_lost(cell):
    cell("import numpy")
    said = cell("%load_ext cachegemm")
    served, setting, spins = cell(SHOW).split()
    assert (served, setting) == ("True", "None")
    assert ("before any import" in said) == bool(said) == (spins == "True")


def ipython(*lines, **variables):
    command = [sys.executable, "-m", "IPython", "--quick", "--colors=nocolor"]
    return run([*command, "-c", "\n".join(lines)], **variables)


def test_a_plain_import_changes_nothing_and_unloading_leaves_the_users_own_call():
    lines = "import cachegemm", SHOW, "cachegemm.accelerate()", "%load_ext cachegemm"
    printed = ipython(*lines, "%unload_ext cachegemm", SHOW, OMP_NUM_THREADS="1")
    assert printed.splitlines() == ["False None False", "True None False"]


def test_the_users_setting_and_mode_hold():
    show_mode = "import cachegemm; print(cachegemm.accelerate().mode)"
    variables = {VARIABLE: "12", "CACHEGEMM_MODE": "reproducible"}
    printed = ipython("%load_ext cachegemm", SHOW, show_mode, **variables)
    assert printed.splitlines() == ["True 12 False", "reproducible"]
