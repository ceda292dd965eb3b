"""From an sdist, an audited wheel and a git URL, in clean environments outside the checkout."""

import ctypes
import re
import shutil
import sys
import tomllib
from pathlib import Path

import pytest
from cross import WARNINGS
from support.children import QUICK_BUILD, ROOT, run

from .environments import Environment, install_python, tool

# Most of the core compiles alike for every Python, so with ccache the builds share that work.
# .ci/run builds the checkout's own package with the same compiler and flags, which fills the cache.
GCC = {"CC": "ccache gcc" if shutil.which("ccache") else "gcc", "CFLAGS": WARNINGS}
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
TEST_TOOLS = ("--group", f"{ROOT}/pyproject.toml:test")
OLDEST_PYTHON = PROJECT["requires-python"].removeprefix(">=")

# From Python 3.12 on these objects are immortal, and macros such as Py_RETURN_NONE count no
# reference to them. Python 3.11 frees them when the count runs out.
SINGLETONS_KEEP_THEIR_REFERENCES = """
import gc, pickle, sys
import numpy as np
import cachegemm

a = np.ones((3, 3))
packed = cachegemm.pack(a)

def counts_after(rounds):
    for _ in range(rounds):
        cachegemm.gemm(a, a, trans_a=True), cachegemm.matmul(a, a), a @ packed
        cachegemm.gemm(a.tolist(), a), cachegemm.plan(a, a), cachegemm.pack(a)
        cachegemm.set_num_threads(2), pickle.dumps(cachegemm.gemm), repr(cachegemm.gemm)
    gc.collect()
    return np.array([sys.getrefcount(x) for x in (None, True, False, NotImplemented)])

before = counts_after(10)
lost = before - counts_after(500)
assert (lost < 250).all(), lost  # a call that loses one would have lost 500
"""


@pytest.fixture
def environment(tmp_path):
    yield Environment(tmp_path / "environment")
    shutil.rmtree(tmp_path / "environment")


@pytest.fixture(scope="module")
def oldest_python(tmp_path_factory):
    if sys.version.startswith(f"{OLDEST_PYTHON}."):
        return sys.executable
    return install_python(f"python {OLDEST_PYTHON}.*", tmp_path_factory.mktemp("python"))


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A new git repository with the files that the checkout tracks, as they are now."""
    folder = tmp_path_factory.mktemp("repository")
    for name in run(["git", "ls-files"], cwd=ROOT).splitlines():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / name)
    git = ["git", "-c", "user.name=test", "-c", "user.email=", "-c", "commit.gpgsign=false"]
    for command in (["init"], ["add", "."], ["commit", "-m", "Snapshot"]):
        run([*git, *command], cwd=folder)
    return folder


@pytest.fixture(scope="module")
def sdist(repository, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sdist")
    run([sys.executable, "-m", "build", "--sdist", "--outdir", folder], cwd=repository)
    (archive,) = folder.iterdir()
    return archive


def build_wheel(sdist, python, folder):
    options = ["--no-deps", "--wheel-dir", folder / "wheels"]
    Environment(folder / "builder", python).pip("wheel", *options, sdist, **GCC)
    (built,) = (folder / "wheels").iterdir()
    return built


@pytest.fixture(scope="module")
def wheel(sdist, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    built = build_wheel(sdist, sys.executable, folder)
    if sys.platform != "linux":
        return built
    tool("auditwheel", "repair", "--wheel-dir", folder / "repaired", built)
    (repaired,) = (folder / "repaired").iterdir()
    return repaired


def test_the_wheel_is_abi3_and_needs_no_other_library(wheel):
    assert re.search(r"-cp311-abi3-(manylinux|macosx)", wheel.name)
    tool("abi3audit", "--strict", wheel)
    assert ".libs/" not in tool("zipfile", "--list", wheel)


def test_from_the_wheel_without_and_with_opencl(environment, wheel):
    environment.install(wheel)
    assert "install" in environment.multiplies_on("cpu")
    library, include = (environment.command("info", x).strip() for x in ("--library", "--include"))
    assert Path(include, "cachegemm.h").is_file()
    assert ctypes.CDLL(library).cachegemm_get_mode() == 1
    code = "import sys, numpy; print('cachegemm._integrations.accelerate._hooks' in sys.modules)"
    assert environment.command("run", "-c", code) == "True\n"
    environment.install(f"{wheel}[opencl]")
    environment.multiplies_on("cpu", "opencl")


def test_the_wheel_conforms_with_the_oldest_of_every_dependency(wheel, oldest_python, tmp_path):
    extras = PROJECT["optional-dependencies"]
    declared = [*PROJECT["dependencies"], *extras["opencl"], *extras["dask"], *extras["plot"]]
    assert all(">=" in requirement for requirement in declared)
    environment = Environment(tmp_path, oldest_python)
    environment.install(wheel, *(x.replace(">=", "==") for x in declared), *TEST_TOOLS)
    environment.multiplies_on("cpu", "opencl")
    environment.passes("conformance", "cpu/test_padding.py", "ecosystem/test_dask.py")
    environment.passes(
        "conformance/test_errors.py", "opencl/test_device_arrays.py", backend="opencl"
    )
    environment.passes("acceleration")
    environment.run(ROOT / "tests" / "outside.py", "numpy-products", "numpy-einsum")
    environment.command("plan", "64", "64", "64", "--plot", "plan.png")
    assert (tmp_path / "plan.png").read_bytes().startswith(b"\x89PNG")


def test_a_wheel_built_on_a_newer_python_runs_on_the_oldest(sdist, oldest_python, tmp_path):
    newer = install_python("python 3.12.*", tmp_path / "python")
    environment = Environment(tmp_path / "environment", oldest_python)
    environment.install(build_wheel(sdist, newer, tmp_path), *TEST_TOOLS)
    environment.multiplies_on("cpu")
    environment.run("-c", SINGLETONS_KEEP_THEIR_REFERENCES)
    # Unlike the development environment, this one has the newest ml_dtypes.
    environment.passes(
        "cpu/test_shortcut.py", "conformance/test_errors.py", "conformance/test_types.py"
    )


def test_on_free_threaded_python(sdist, tmp_path):
    python = install_python("python-freethreading 3.14.*", tmp_path / "python")
    built = build_wheel(sdist, python, tmp_path)
    assert "-cp314-cp314t-" in built.name
    environment = Environment(tmp_path / "environment", python)
    environment.install(built, *TEST_TOOLS)
    environment.multiplies_on("cpu")
    show = "print(sys._is_gil_enabled())"
    code = f"import sys, numpy, _cffi_backend; {show}; import cachegemm; {show}"
    assert environment.run("-c", code).split() == ["False", "True"]
    environment.passes("cpu/test_shortcut.py", "conformance/test_errors.py")


def test_from_the_sdist_with_clang(environment, sdist, require):
    require(shutil.which("clang"), "clang")
    flags = f"{QUICK_BUILD} {WARNINGS}"
    environment.install("--no-cache-dir", f"{sdist}[opencl]", CC="clang", CFLAGS=flags)
    environment.multiplies_on("cpu", "opencl")
    (module,) = environment.folder.glob("lib/*/site-packages/cachegemm/*.so")
    assert sys.platform == "darwin" or b"clang version" in module.read_bytes()


def test_from_a_git_url(environment, repository):
    environment.install(f"cachegemm[opencl] @ git+{repository.as_uri()}", **GCC)
    environment.multiplies_on("cpu", "opencl")


@pytest.mark.parametrize(
    ("platform", "wheels"),
    [
        ("linux", ["cp311-manylinux_aarch64", "cp311-manylinux_x86_64"]),
        ("macos", ["cp311-macosx_arm64", "cp311-macosx_x86_64"]),
        ("windows", ["cp311-win_amd64"]),
    ],
)
def test_cibuildwheel_reads_its_configuration(platform, wheels):
    listed = tool("cibuildwheel", "--platform", platform, "--print-build-identifiers", cwd=ROOT)
    assert sorted(listed.split()) == wheels
