"""threadpoolctl, joblib, help() and type checkers see what they expect."""

import inspect
import pydoc
import sys

import joblib
import numpy as np
import pytest
import threadpoolctl
from support.children import ROOT, python, run

import cachegemm

SIGNATURE = {
    **dict.fromkeys(["a", "b"], inspect.Parameter.empty),
    **{"out": None, "alpha": 1, "beta": 0, "trans_a": False, "trans_b": False},
    **dict.fromkeys(["dtype", "bias", "activation", "mode", "backend", "device", "threads"]),
}


@pytest.mark.parametrize("imports", ["cachegemm, threadpoolctl", "threadpoolctl, cachegemm"])
def test_threadpoolctl_lists_the_pool_in_either_import_order(imports):
    code = f"""import {imports}
pools = threadpoolctl.threadpool_info()
print([pool["num_threads"] for pool in pools if pool["internal_api"] == "cachegemm"])
"""
    assert python(code, CACHEGEMM_NUM_THREADS="5") == "[5]"


@pytest.mark.parametrize("user_api", [None, "blas"])
def test_threadpoolctl_limits_the_pool(user_api):
    a, b = np.empty((2, 2000, 2000))
    before = cachegemm.get_num_threads()
    for limit in (1, 3):
        with threadpoolctl.threadpool_limits(limit, user_api):
            assert cachegemm.get_num_threads() == cachegemm.plan(a, b).threads == limit
    assert cachegemm.get_num_threads() == before


def test_threadpoolctl_is_optional():
    without = "import sys; sys.modules['threadpoolctl'] = None\n"
    assert python(without + "import cachegemm; print(cachegemm.gemm([2], [3]))") == "6"


def test_the_environment_is_read_once_and_sets_the_mode_of_matmul_too():
    code = """import os, cachegemm, numpy as np
a, b = np.random.default_rng(0).random((2, 40, 3000), "float32")
first = cachegemm.matmul(a, b.T), cachegemm.get_num_threads()
os.environ.update(CACHEGEMM_MODE="standard", CACHEGEMM_NUM_THREADS="2")
for mode in ("reproducible", "standard", None):
    print((cachegemm.gemm(a, b.T, mode=mode) == first[0]).all())
print(first[1], cachegemm.get_num_threads())
"""
    printed = python(code, CACHEGEMM_MODE="reproducible", CACHEGEMM_NUM_THREADS="5")
    assert printed.split() == ["True", "False", "True", "5", "5"]


def test_joblibs_workers_share_the_cores():
    workers = max(joblib.cpu_count() // 2, 2)
    code = f"""import cachegemm, joblib
calls = [joblib.delayed(cachegemm.get_num_threads)()] * 4
print(set(joblib.Parallel({workers})(calls)))
"""
    assert python(code) == str({max(joblib.cpu_count() // workers, 1)})


@pytest.mark.parametrize("function", [cachegemm.gemm, cachegemm.plan])
def test_help_shows_the_full_signature(function):
    parameters = inspect.signature(function).parameters.values()
    assert [(p.name, p.default) for p in parameters] == list(SIGNATURE.items())
    assert [p.name for p in parameters if p.kind != p.KEYWORD_ONLY] == ["a", "b", "out"]
    assert all(f"{name}:" in pydoc.render_doc(function) for name in SIGNATURE)


def test_only_the_documented_names_are_public():
    modules = {"cli", "lab", "torch"}  # attributes once imported, but no part of the interface
    public = {name for name in dir(cachegemm) if not name.startswith("_")} - modules
    assert public == {*cachegemm.__all__, "load_ipython_extension", "unload_ipython_extension"}
    assert all(getattr(cachegemm, name).__name__ == name for name in public)


@pytest.mark.slow
def test_a_type_checker_sees_the_signature(tmp_path):
    # In strict mode an unused `type: ignore` is an error, so each marked line must be refused.
    (tmp_path / "user.py").write_text("""
import numpy as np
import cachegemm
a = np.ones((2, 2))
cachegemm.gemm(a, cachegemm.pack(a), a, alpha=[1, 2], beta=0.5, trans_a="T", dtype="f4", threads=2)
size: int = cachegemm.cache_info().l1.size
cachegemm.gemm(a, a, threads="2")  # type: ignore[arg-type]
cachegemm.gemm(a, a, transpose=True)  # type: ignore[call-arg]
cachegemm.plan(a, a, mode=1)  # type: ignore[arg-type]
""")
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", tmp_path / "user.py"]
    assert run(command, cwd=ROOT).startswith("Success")
