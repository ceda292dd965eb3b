"""From an sdist, an audited wheel and a git URL, in clean environments outside the checkout."""

import re
import shutil
import sys
import tomllib
from pathlib import Path

import pytest
from support.children import ROOT, TESTS, run

BUILD_TIME_LIMIT = 1500
# The wheel is built as users get it. The other builds test the packaging, so they may be slow code.
QUICK_BUILD = "-Og -DCG_UNROLL= -Dalways_inline=unused -Wall -Wextra -Werror"
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]

SMOKE_TEST = """
import importlib.resources, sys
import numpy as np
import cachegemm

assert cachegemm.__file__.startswith(sys.prefix), cachegemm.__file__
assert (importlib.resources.files(cachegemm) / "py.typed").is_file()
a = np.arange(200 * 300).reshape(200, 300) % 7
for backend in sys.argv[1:]:
    for dtype in "float32", "int8":
        x = a.astype(dtype)
        assert (cachegemm.gemm(x, x.T.copy(), backend=backend) == a @ a.T).all()
if "opencl" not in sys.argv:
    try:
        cachegemm.gemm(a, a.T, backend="opencl")
    except cachegemm.BackendUnavailableError as error:
        print(error)
"""


def tool(*command, **options):
    path = f"{Path(sys.executable).parent}:/usr/bin:/bin"  # auditwheel looks there for patchelf
    # -P keeps the checkout's build.py from hiding the package of that name.
    return run(
        [sys.executable, "-P", "-m", *command], time_limit=BUILD_TIME_LIMIT, PATH=path, **options
    )


class Environment:
    def __init__(self, folder):
        self.folder, self.python = folder, folder / "bin" / "python"
        tool("venv", "--without-pip", folder)

    def install(self, *requirements, **variables):
        tool(
            "pip",
            "--python",
            self.python,
            "install",
            "-q",
            "--no-compile",
            *requirements,
            **variables,
        )

    def multiplies_on(self, *backends):
        info = run([self.folder / "bin" / "cachegemm", "info"], cwd=self.folder)
        assert "f32_" in info
        return run([self.python, "-I", "-c", SMOKE_TEST, *backends], cwd=self.folder)


@pytest.fixture
def environment(tmp_path):
    yield Environment(tmp_path / "environment")
    shutil.rmtree(tmp_path / "environment")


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


@pytest.fixture(scope="module")
def wheel(sdist, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    tool("pip", "wheel", "--no-deps", "--wheel-dir", folder, sdist, CC="gcc")
    (built,) = folder.iterdir()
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
    environment.install(f"{wheel}[opencl]")
    environment.multiplies_on("cpu", "opencl")


def test_the_wheel_conforms_with_the_oldest_numpy(environment, wheel):
    (numpy,) = (name for name in PROJECT["dependencies"] if name.startswith("numpy"))
    oldest = numpy.replace(">=", "==")
    environment.install(f"{wheel}[opencl]", oldest, "--group", f"{ROOT}/pyproject.toml:test")
    environment.multiplies_on("cpu", "opencl")
    tests = [TESTS / "conformance", TESTS / "cpu" / "test_padding.py"]
    pytest = [environment.python, "-m", "pytest", "-p", "no:cacheprovider", "-q", "--backend=cpu"]
    run([*pytest, *tests], cwd=environment.folder, time_limit=BUILD_TIME_LIMIT)


def test_from_the_sdist_with_clang(environment, sdist, require):
    require(shutil.which("clang"), "clang")
    environment.install("--no-cache-dir", f"{sdist}[opencl]", CC="clang", CFLAGS=QUICK_BUILD)
    environment.multiplies_on("cpu", "opencl")
    (module,) = environment.folder.glob("lib/*/site-packages/cachegemm/*.so")
    assert sys.platform == "darwin" or b"clang version" in module.read_bytes()


def test_from_a_git_url(environment, repository):
    environment.install(f"cachegemm[opencl] @ git+{repository.as_uri()}", CFLAGS=QUICK_BUILD)
    environment.multiplies_on("cpu", "opencl")


@pytest.mark.parametrize(
    ("platform", "wheels"),
    [
        ("linux", ["cp311-manylinux_aarch64", "cp311-manylinux_x86_64"]),
        ("macos", ["cp311-macosx_arm64", "cp311-macosx_x86_64"]),
    ],
)
def test_cibuildwheel_reads_its_configuration(platform, wheels):
    listed = tool("cibuildwheel", "--platform", platform, "--print-build-identifiers", cwd=ROOT)
    assert sorted(listed.split()) == wheels
