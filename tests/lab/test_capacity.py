"""The lab refuses an experiment that its container has no memory for."""

import os

import pytest

from cachegemm import lab
from cachegemm.lab import _capacity

pytestmark = pytest.mark.posix("imitates cgroups")

MIB = 1 << 20
V1 = "memory.limit_in_bytes"


@pytest.fixture
def container(tmp_path, monkeypatch):
    def imitate(cgroups, files):
        for name, text in {"own": cgroups, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")
        monkeypatch.setattr(_capacity, "CGROUP_ROOT", tmp_path)
        monkeypatch.setattr(_capacity, "OWN_CGROUPS", tmp_path / "own")

    return imitate


@pytest.mark.parametrize(
    ("cgroups", "files", "limit"),
    [
        ("", {}, None),
        ("0::/", {"memory.max": "max"}, None),
        ("0::/", {"memory.max": MIB}, MIB),
        ("0::/pod/app", {"pod/memory.max": MIB, "pod/app/memory.max": "max"}, MIB),
        ("0::/pod/app", {"pod/memory.max": 2 * MIB, "pod/app/memory.max": MIB}, MIB),
        ("0::/pod/app", {"pod/other/memory.max": MIB}, None),
        ("0::/seen/from:the/host", {"memory.max": MIB}, MIB),
        ("5:memory:/x/y\n4:cpu:/z", {f"memory/x/{V1}": MIB, f"memory/z/{V1}": 1}, MIB),
        ("5:memory:/docker/id\n0::/", {f"memory/{V1}": MIB}, MIB),
        ("5:memory:/", {f"memory/{V1}": 9223372036854771712}, None),
    ],
)
def test_the_tightest_limit_counts(container, cgroups, files, limit):
    container(cgroups, files)
    assert _capacity.memory() == (limit or os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))


def test_an_experiment_above_the_limit_is_refused(container):
    container("0::/pod/app", {"pod/memory.max": MIB})
    with pytest.raises(ValueError, match=r"needs .* of memory"):
        lab.ladder(size=512)
