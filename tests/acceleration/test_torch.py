"""Runs the checks of torch under `accelerate`, in other processes, since torch stays loaded."""

import importlib.util
import re
import sys
from pathlib import Path

import pytest
from support.children import TESTS, python, run

from cachegemm._backends import cpu

pytestmark = pytest.mark.slow

RUN = [sys.executable, "-m", "cachegemm", "run"]
IS_SERVED = """
from cachegemm._backends import cpu
x, before = torch.ones(60, 60, dtype=torch.int32), cpu.products()
print(int((x @ x)[0, 0]), cpu.products() > before)
"""
on_x86_linux = pytest.mark.skipif(
    "avx" not in cpu.isa() or sys.platform != "linux",
    reason="elsewhere torch keeps its products",
)


@pytest.fixture(autouse=True)
def _needs_torch(require):
    require(importlib.util.find_spec("torch"), "torch")


@on_x86_linux
@pytest.mark.parametrize("name", ["torch_checks.py", "pretrained_checks.py"])
def test_the_checks(name):
    file = Path(__file__).with_name(name)
    run([sys.executable, "-m", "pytest", "-q", "-x", file], cwd=TESTS.parent, time_limit=900)


@on_x86_linux
def test_torch_may_be_imported_afterwards():
    start = "import sys, cachegemm; on = cachegemm.accelerate(); assert 'torch' not in sys.modules"
    code = f"{start}\nimport torch{IS_SERVED}on.undo(){IS_SERVED}"
    assert python(code, PYTHONWARNINGS="error::RuntimeWarning") == "60 True\n60 False"


@on_x86_linux
def test_run_reaches_torch_and_reports_the_programs_line(tmp_path):
    program = f"import torch{IS_SERVED}torch.nn.Linear(3, 5)(torch.ones(2, 3)).sum().backward()\n"
    (tmp_path / "work.py").write_text(f"import sys, numpy; sys.stderr = sys.stdout; {program}")
    printed = run([*RUN, "--report", "work.py"], cwd=tmp_path)
    assert printed.startswith("60 True\n")
    assert printed.count("int32") == 1  # so not the trial of the hook
    assert re.search(r"1  cachegemm +work.py:4 +torch.mm +int32 +60x60, 60x60", printed)
    for shapes in "2x3, 3x5", "5x2, 2x3":
        assert re.search(rf"1  torch \(as fast\) +work.py:5 +torch.mm +float32 +{shapes}", printed)
    printed = run([*RUN, "--report", "--mode", "reproducible", "work.py"], cwd=tmp_path)
    assert re.search(r"1  cachegemm +work.py:5 +torch.addmm +float32 +2x3, 3x5", printed)


@on_x86_linux
def test_gemm_borrows_torchs_threads_only_while_they_wait_and_survives_a_fork():
    code = """import os, signal, time, numpy as np, torch, cachegemm
torch.set_num_threads(4)
a, large = np.ones((300, 300)), torch.from_numpy(np.ones(10**6))
def started_by(call):
    before = len(os.listdir("/proc/self/task"))
    call()
    return len(os.listdir("/proc/self/task")) - before
def product(threads):
    assert (cachegemm.gemm(a, a, threads=threads) == 300).all()
print(started_by(lambda: product(2)))  # our worker, and no team of torch's
large.add_(1)
start, count = time.monotonic(), started_by(lambda: (large.add_(1), product(4)))
print(count == 0 or time.monotonic() - start > 0.1)
large.add_(1)
if not os.fork():
    signal.alarm(60)
    product(4)
    os._exit(0)
print(os.wait()[1])
time.sleep(0.15)
print(started_by(lambda: product(4)))
"""
    assert python(code, PYTHONWARNINGS="ignore").split() == ["1", "True", "0", "3"]


def test_a_hook_that_does_not_hold_is_named_once_and_stops_a_promise():
    code = """import pytest, torch, cachegemm
from cachegemm._integrations.accelerate import _in_force, _torch
_torch._LOOP = "nothing"
del torch.library.get_kernel
with pytest.warns(RuntimeWarning, match="cannot reach .* half types and integers in torch") as said:
    for _ in range(2):
        with cachegemm.accelerate():
            print(int(torch.ones(99, 99, dtype=torch.int32).mm(torch.ones(99, 99).int())[0, 0]))
with pytest.raises(RuntimeError, match="cannot give the bits"):
    cachegemm.accelerate(mode="reproducible")
print(len(said), _in_force)
"""
    assert python(code) == "99\n99\n1 []"
