"""Runs numpy's, scipy's or scikit-learn's own tests under `cachegemm run`.

    python tests/outside.py [--mode MODE] SUITE...

It counts the products that ran on our kernels, and runs each failure again under plain Python. The
exit status is 1 if a test fails only with us, and is not explained below. This file is also the
pytest plugin that does the counting.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

CORE = "numpy.core" if np.__version__.startswith("1.") else "numpy._core"
PRODUCTS = "matmul or dot or inner or matvec or vecmat"


def _modules(package, names):
    return [f"{package}.{name}" for name in names.split()]


SUITES = {
    "numpy-products": [
        *_modules(f"{CORE}.tests", "test_multiarray test_numeric test_ufunc"),
        f"-k=({PRODUCTS}) and not huge and not big",
    ],
    "numpy-einsum": [f"{CORE}.tests.test_einsum"],
    "numpy-linalg": ["numpy.linalg", "numpy.matrixlib", "numpy.polynomial"],
    "scipy": [
        *_modules("scipy.linalg.tests", "test_matfuncs test_solvers test_decomp_polar"),
        *_modules("scipy.linalg.tests", "test_decomp_update test_procrustes test_interpolative"),
        *_modules("scipy.sparse.linalg", "_eigen.lobpcg _isolve.tests.test_lsqr"),
        *_modules("scipy.optimize.tests", "test_least_squares test_nnls test_trustregion_exact"),
        *_modules("scipy.interpolate.tests", "test_rbfinterp"),
        *_modules("scipy.signal.tests", "test_ltisys test_cont2discrete"),
        *_modules("scipy.stats.tests", "test_kdeoth"),
    ],
    "scipy-distances": [
        *_modules("scipy.spatial.tests", "test_distance"),
        *_modules("scipy.cluster.tests", "test_hierarchy"),
    ],
    "sklearn-distances": [
        *_modules("sklearn", "metrics.tests.test_pairwise gaussian_process.tests.test_kernels"),
    ],
    "sklearn-decomposition": [
        *_modules("sklearn.decomposition.tests", "test_nmf test_pca test_truncated_svd"),
        *_modules("sklearn.decomposition.tests", "test_fastica test_factor_analysis"),
    ],
    "sklearn-models": [
        *_modules("sklearn", "cross_decomposition covariance neural_network"),
        *_modules("sklearn", "utils.tests.test_extmath tests.test_discriminant_analysis"),
        *_modules("sklearn", "mixture.tests.test_gaussian_mixture linear_model.tests.test_bayes"),
    ],
}

# Tests that rest on one BLAS's last bit, and why.
EXPLAINED = {}


class Outcome(NamedTuple):
    passed: int
    on_our_kernels: int  # of the tests that passed
    products: int
    failed: list[str]


_found = {"passed": 0, "on_our_kernels": 0, "products": 0, "failed": []}


def _products():
    cpu = sys.modules.get("cachegemm._backends.cpu")
    return cpu.products() if cpu else 0


def pytest_collection_modifyitems(items):
    if only := json.loads(os.environ["OUTSIDE_ONLY"]):
        items[:] = [item for item in items if item.nodeid in only]


def pytest_runtest_logreport(report):
    before, _found["products"] = _found["products"], _products()
    if report.failed:
        _found["failed"].append(report.nodeid)
    elif report.passed and report.when == "call":
        _found["passed"] += 1
        _found["on_our_kernels"] += _found["products"] > before


def pytest_sessionfinish():
    Path("outcome.json").write_text(json.dumps(_found))


def run(suite, mode, only=()):
    """With a mode of None, run under plain Python."""
    under = ["-m", "cachegemm", "run", "--mode", mode] if mode else []
    path = [str(Path(__file__).parent), *os.environ.get("PYTHONPATH", "").split(os.pathsep)]
    options = ["-q", "--tb=short", "-p", "outside", "-p", "no:cacheprovider", "-m", "not slow"]
    options += ["--assert=plain", "--disable-warnings", f"--rootdir={Path(np.__file__).parents[1]}"]
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run(
            [sys.executable, *under, "-m", "pytest", *options, "--pyargs", *SUITES[suite]],
            cwd=folder,
            env={
                **os.environ,
                "PYTHONPATH": os.pathsep.join(map(os.path.abspath, filter(None, path))),
                "OUTSIDE_ONLY": json.dumps(only),
            },
            check=False,
        )
        if done.returncode not in (0, 1):
            raise RuntimeError(f"pytest ended with status {done.returncode}")
        return Outcome(**json.loads(Path(folder, "outcome.json").read_text()))


def check(suite, mode):
    """Return the outcome, with only those failures that are ours and have no explanation."""
    outcome = run(suite, mode)
    failed = [x for x in outcome.failed if not any(name in x for name in EXPLAINED)]
    anyway = run(suite, None, failed).failed if failed else []
    return outcome._replace(failed=[name for name in failed if name not in anyway])


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("suites", nargs="+", choices=SUITES)
    parser.add_argument("--mode", default="reproducible", help="by default the one that takes all")
    options = parser.parse_args()
    outcomes = {suite: check(suite, options.mode) for suite in options.suites}
    for suite, outcome in outcomes.items():
        print(f"{suite}, {options.mode}: {outcome}")
    return any(outcome.failed for outcome in outcomes.values())


if __name__ == "__main__":
    sys.exit(main())
