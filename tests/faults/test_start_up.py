"""What importing costs, and which machines and environments it works in."""

import platform
import shutil
import sys

import pytest
from support.children import python
from support.system import IS_X86

HEAVY = [
    "cpuinfo",
    "dask",
    "matplotlib",
    "ml_dtypes",
    "pathlib",
    "platformdirs",
    "pycparser",
    "pyopencl",
    "rich",
]


def test_import_starts_no_thread_or_process_and_loads_no_heavy_module():
    code = f"""
import sys, numpy, psutil
started = []
spawning = ("os.fork", "os.posix_spawn", "os.system", "subprocess.Popen")
sys.addaudithook(lambda event, _: event in spawning and started.append(event))
threads, before = psutil.Process().num_threads(), set(sys.modules)
import cachegemm
loaded = sys.modules.keys() - before
print(started, psutil.Process().num_threads() - threads, loaded & {set(HEAVY)})
cachegemm.gemm(numpy.ones((8, 8)), numpy.ones((8, 8)))
print(psutil.Process().num_threads() - threads)
"""
    assert python(code).splitlines() == ["[] 0 set()", "0"]


def test_a_signal_handler_can_multiply_while_the_first_product_looks_for_the_profile():
    code = """
import signal, sys, cachegemm
signal.signal(signal.SIGTERM, lambda *_: print(cachegemm.gemm([2], [3])))
pending = [signal.SIGTERM]
def cut_in(event, arguments):
    if event == "import" and arguments[0].startswith("platformdirs.") and pending:
        signal.raise_signal(pending.pop())
sys.addaudithook(cut_in)
print(cachegemm.gemm([4], [5]))
"""
    assert python(code, CACHEGEMM_PROFILE="").split() == ["6", "20"]


@pytest.mark.slow
@pytest.mark.skipif(
    (sys.platform, platform.machine()) != ("linux", "x86_64"), reason="emulates x86-64 Linux"
)
@pytest.mark.parametrize("cpu", ["Nehalem", "SandyBridge"], ids=["no AVX", "AVX without FMA"])
def test_an_old_cpu_imports_and_multiplies(require, cpu):
    require(shutil.which("qemu-x86_64"), "qemu-user")
    code = """
import os, numpy as np, cachegemm
from cachegemm._backends import cpu
a = np.arange(70 * 40).reshape(70, 40) % 3
for dtype in "f4", "f8", "c8", "f2", "i1", "i8":
    x = a.astype(dtype)
    for rows in 1, 4, 70:
        assert (cachegemm.gemm(x[:rows], x.T.copy()) == a[:rows] @ a.T).all()
x = np.array([1, 1 + 2**-12], "f4"), np.array([-1, 1 + 2**-12], "f4")
assert cachegemm.gemm(*x, mode="reproducible") == 2**-11 + 2**-24, "a multiply-add was not fused"
print(cpu.isa())
os.environ["CACHEGEMM_ISA"] = "avx2"
try:
    cpu.reload()
    cachegemm.gemm(a, a.T)
except ValueError as error:
    print(error)
"""
    emulator = ["qemu-x86_64", "-cpu", cpu]
    isa, refusal = python(code, under=emulator, OPENBLAS_CORETYPE=cpu).splitlines()
    assert isa == "portable"
    assert "CACHEGEMM_ISA" in refusal


POOL_SIZE = """
import psutil, numpy as np, cachegemm
before, a = psutil.Process().num_threads(), np.ones((1200, 1200), "float32")
cachegemm.gemm(a, a.copy())
print(cachegemm.get_num_threads(), psutil.Process().num_threads() - before + 1)
"""


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"OMP_NUM_THREADS": "1"}, 1),
        ({"OMP_NUM_THREADS": "4,2"}, 4),
        ({"OMP_NUM_THREADS": "1", "CACHEGEMM_NUM_THREADS": "3"}, 3),
    ],
    ids=str,
)
def test_the_pool_is_sized_by_the_environment(variables, expected):
    assert python(POOL_SIZE, **variables) == f"{expected} {expected}"


@pytest.mark.skipif(sys.platform == "darwin", reason="needs affinity masks")
def test_the_pool_is_sized_by_the_affinity_mask():
    pin = "import psutil; own = psutil.Process(); own.cpu_affinity([max(own.cpu_affinity())])"
    assert python(pin + POOL_SIZE) == "1 1"


@pytest.mark.skipif(sys.platform != "linux", reason="imitates cgroups")
def test_the_pool_is_sized_by_a_containers_quota(tmp_path):
    files = {"sys/fs/cgroup/cpu.max": "100000 100000\n", "proc/self/cgroup": "0::/\n"}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(text)
    contain = f"""
from cachegemm._machine import _caches
_caches.ROOT = "{tmp_path}"
"""
    assert python(contain + POOL_SIZE) == "1 1"


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("CACHEGEMM_NUM_THREADS", "0"),
        ("CACHEGEMM_NUM_THREADS", "many"),
        ("CACHEGEMM_MODE", "exact"),
        ("CACHEGEMM_ISA", "mmx"),
        ("CACHEGEMM_ISA", "neon" if IS_X86 else "avx2"),
        ("CACHEGEMM_CACHES", "guess"),
    ],
)
def test_a_bad_variable_is_named_by_every_call(variable, value):
    code = """
import numpy as np, cachegemm
a, out = np.ones((4, 4)), np.zeros((4, 4))
for multiply in cachegemm.gemm, cachegemm.matmul, cachegemm.gemm:
    try:
        multiply(a, a, out)
    except ValueError as error:
        print(error)
assert not out.any()
"""
    messages = python(code, **{variable: value}).splitlines()
    assert len(messages) == 3
    assert all(variable in message and value in message for message in messages)


def test_a_missing_profile_gets_one_warning_and_the_defaults():
    code = """
import warnings, cachegemm
with warnings.catch_warnings(record=True, action="always") as caught:
    assert cachegemm.gemm([2], [3]) == cachegemm.gemm([3], [2]) == 6
print(*(warning.message for warning in caught), sep="\\n")
"""
    (warning,) = python(code, CACHEGEMM_PROFILE="no-such-profile").splitlines()
    assert "no-such-profile" in warning


@pytest.mark.slow
def test_the_environment_chooses_mode_and_instruction_set_in_either_letter_case():
    code = """
import numpy as np, cachegemm
from support.data import assert_same_bits, mixed
from support.formula import reproducible
a, b = mixed((1, 600), "float32", 1), mixed((5, 600), "float32", 2).T
for multiply in cachegemm.matmul, cachegemm.gemm, cachegemm.matmul:
    assert_same_bits(multiply(a, b), reproducible(a, b, dtype="float32"))
print(cachegemm.plan(a, b).mode, cachegemm.plan(a, b, mode="standard").mode)
print(cachegemm.plan(a, b).kernel)
"""
    assert python(code, CACHEGEMM_MODE="Reproducible").startswith("reproducible standard")
    assert "portable" in python(code, CACHEGEMM_MODE="reproducible", CACHEGEMM_ISA="PORTABLE")


def test_bfloat16_can_be_named_before_ml_dtypes_is_imported():
    code = "import cachegemm; print(cachegemm.pack([[1.0]], dtype='bfloat16').dtype)"
    assert python(code) == "bfloat16"


@pytest.mark.posix("under Wine, numpy itself hangs in a subinterpreter")
def test_it_works_in_a_subinterpreter_that_shares_the_gil():
    """mod_wsgi runs each application in such a one."""
    pytest.importorskip("_xxsubinterpreters")
    inside = """
import warnings; warnings.simplefilter("ignore")
import numpy as np, cachegemm
a = np.ones((500, 500))
for b in a, cachegemm.pack(a), a.tolist():
    assert (cachegemm.gemm(a, b, threads=4) == 500).all()
assert cachegemm.einsum("ij,jk", a, a)[0, 0] == cachegemm.nearest(a, a, metric="dot")[0][0, 0]
print("right", flush=True)
"""
    code = f"""
import _xxsubinterpreters as interpreters
interpreters.run_string(interpreters.create(isolated=False), {inside!r})
"""
    assert python(code) == "right"
