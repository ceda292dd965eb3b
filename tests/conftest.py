"""Command-line options, and the fixtures that choose a backend."""

import functools
import os
import sys

import pytest
from hypothesis import HealthCheck, settings

import cachegemm

pytest.register_assert_rewrite("support")

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")

BACKENDS = ("cpu", "opencl")


def pytest_addoption(parser):
    parser.addoption("--backend", choices=[*BACKENDS, "cuda"], help="test this backend alone")
    parser.addoption("--device", help="the OpenCL device to test: an index, or part of a name")
    parser.addoption(
        "--thorough",
        action="store_true",
        help="also run the OpenCL cases that cost a kernel build each, and more of LAPACK's tests",
    )
    parser.addoption("--install", action="store_true", help="also build and install the package")


def pytest_configure(config):
    config.addinivalue_line("markers", "posix(reason): is skipped on Windows")


def pytest_ignore_collect(collection_path, config):
    if collection_path.name == "install" and not config.getoption("--install"):
        return True
    if collection_path.name == "windows" and sys.platform != "win32":
        return True
    return None


def pytest_generate_tests(metafunc):
    if "backend" in metafunc.fixturenames and not _sets_backend_itself(metafunc.definition):
        chosen = metafunc.config.getoption("--backend")
        metafunc.parametrize("backend", [chosen] if chosen else BACKENDS, indirect=True)


def _sets_backend_itself(test):
    return any("backend" in mark.args[0] for mark in test.iter_markers("parametrize"))


def _backend_of(item):
    return item.callspec.params.get("backend") if hasattr(item, "callspec") else None


@pytest.hookimpl(tryfirst=True)  # before -m reads the markers
def pytest_collection_modifyitems(config, items):
    def too_costly(item):
        return _backend_of(item) == "opencl" and item.get_closest_marker("thorough")

    for item in items:
        if _backend_of(item) == "opencl" and item.get_closest_marker("slow_on_opencl"):
            item.add_marker("slow")
        if sys.platform == "win32" and (posix := item.get_closest_marker("posix")):
            item.add_marker(pytest.mark.skip(reason=f"POSIX only: {posix.args[0]}"))
    if not config.getoption("--thorough"):
        config.hook.pytest_deselected(items=[item for item in items if too_costly(item)])
        items[:] = [item for item in items if not too_costly(item)]


@pytest.fixture(scope="session")
def require():
    """Return a check that skips a test for lack of a tool, except in CI, where it fails."""

    def check(present, what):
        if not present:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")

    return check


@pytest.fixture
def backend(request, require):
    if request.param == "opencl":
        if request.config.getoption("--backend"):
            assert cachegemm.devices(), "--backend opencl was given, but there is no device"
        require(cachegemm.devices(), "an OpenCL platform")
    return request.param


@pytest.fixture
def where(request, backend):
    """The keywords that send a call to the backend under test."""
    device = request.config.getoption("--device")
    if backend != "opencl" or device is None:
        return {"backend": backend}
    return {"backend": backend, "device": int(device) if device.isdecimal() else device}


@pytest.fixture
def gemm(where):
    return functools.partial(cachegemm.gemm, **where)
