"""Where the number of threads comes from."""

import sys

import numpy as np
import pytest

import cachegemm
from cachegemm._machine import _caches, _cores


@pytest.fixture
def container(tmp_path, monkeypatch):
    """Return a function that imitates a container on 16 cores, and gives its thread count."""

    def imitate(cgroups="", files=(), **variables):
        tree = {f"sys/fs/cgroup/{name}": text for name, text in dict(files).items()}
        for name, text in {"proc/self/cgroup": cgroups, **tree}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        monkeypatch.setattr(_caches, "ROOT", tmp_path)
        monkeypatch.setattr(_cores, "available_cores", lambda: _cores.within_quota(16))
        for name in ("CACHEGEMM_NUM_THREADS", "OMP_NUM_THREADS"):
            monkeypatch.setenv(name, variables.get(name, ""))
        return _cores.default_threads()

    return imitate


def version_1(folder, quota):
    return {f"{folder}/cpu.cfs_quota_us": f"{quota}\n", f"{folder}/cpu.cfs_period_us": "100000\n"}


@pytest.mark.skipif(sys.platform != "linux", reason="imitates cgroups")
@pytest.mark.parametrize(
    ("cgroups", "files", "expected"),
    [
        ("0::/\n", {}, 16),
        ("0::/\n", {"cpu.max": "max 100000\n"}, 16),
        ("0::/\n", {"cpu.max": "400000 100000\n"}, 4),
        ("0::/\n", {"cpu.max": "250000 100000\n"}, 3),
        ("0::/\n", {"cpu.max": "10000 100000\n"}, 1),
        ("0::/\n", {"cpu.max": "6400000 100000\n"}, 16),
        ("0::/pod/app\n", {"pod/cpu.max": "200000 100000", "pod/app/cpu.max": "max 100000"}, 2),
        ("0::/seen/from:the/host\n", {"cpu.max": "200000 100000\n"}, 2),
        ("5:memory:/x\n4:cpu,cpuacct:/x\n", version_1("cpu/x", 300000), 3),
        ("4:cpu,cpuacct:/docker/id\n", version_1("cpu", 200000), 2),
        ("4:cpu:/\n", version_1("cpu", -1), 16),
    ],
)
def test_a_containers_quota(container, cgroups, files, expected):
    assert container(cgroups, files) == expected


@pytest.mark.parametrize(
    ("value", "expected"), [("3", 3), (" 4, 2", 4), ("64", 64), ("0", 16), ("auto", 16), ("", 16)]
)
def test_omp_num_threads(container, value, expected):
    assert container(OMP_NUM_THREADS=value) == expected
    assert container(OMP_NUM_THREADS=value, CACHEGEMM_NUM_THREADS=" 5 ") == 5


def test_set_num_threads_is_the_default_and_threads_overrides_it():
    a, b = np.empty((2, 3000, 3000), "float32")
    before = cachegemm.get_num_threads()
    try:
        cachegemm.set_num_threads(np.int64(5))
        assert cachegemm.get_num_threads() == cachegemm.plan(a, b).threads == 5
        assert cachegemm.plan(a, b, threads=7).threads == 7
        assert cachegemm.plan(a[:8, :8], b[:8, :8]).threads == 1
    finally:
        cachegemm.set_num_threads(before)


@pytest.mark.parametrize(
    ("count", "error"), [(0, ValueError), (2**40, ValueError), (2.0, TypeError), (None, TypeError)]
)
def test_a_bad_count_changes_nothing(count, error):
    before = cachegemm.get_num_threads()
    with pytest.raises(error, match="must be"):
        cachegemm.set_num_threads(count)
    assert cachegemm.get_num_threads() == before
