"""Cache geometry from both sources, with missing and absurd figures, and the blocks it gives."""

import os
import sys

import numpy as np
import pytest
from support.children import python
from support.paths import check_every_path

import cachegemm
from cachegemm._backends import cpu
from cachegemm._machine import _caches, _profile
from cachegemm._machine._caches import CacheLevel

KIB, MIB = 1 << 10, 1 << 20
FIELDS = ("level", "type", "size", "coherency_line_size", "ways_of_associativity", "shared_cpu_map")
SERVER = [
    ("1", "Data", "48K", "64", "12", "00000000,00000003"),
    ("1", "Instruction", "32K", "64", "8", "3"),
    ("2", "Unified", "1280K", "64", "20", "3"),
    ("3", "Unified", "30M", "64", "12", "0000ffff,ffffffff"),
]
# What cpuinfo says of a Zen 3: sizes summed over cores, a 512-byte line, and a code for the ways.
MISREAD = {
    "l1_data_cache_size": 64 * KIB,
    "l2_cache_size": MIB,
    "l3_cache_size": 512 * KIB,
    "l2_cache_line_size": 512,
    "l2_cache_associativity": 6,
}

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="imitates sysfs")


@pytest.fixture
def machine(tmp_path_factory):
    """Return a function that imitates a machine's sysfs and cpuinfo, and gives its cache_info()."""
    patch = pytest.MonkeyPatch()

    def forget():
        _profile.machine.cache_clear()
        cpu.reload()

    def imitate(sysfs=(), cpuinfo=None, asked="", last_cpu=()):
        root = tmp_path_factory.mktemp("root")
        cpus = sorted(os.sched_getaffinity(0))
        for number, entries in {cpus[-1]: last_cpu, cpus[0]: sysfs}.items():
            for index, values in enumerate(entries):
                folder = root / f"sys/devices/system/cpu/cpu{number}/cache/index{index}"
                folder.mkdir(parents=True)
                for field, value in zip(FIELDS, values, strict=False):
                    (folder / field).write_text(f"{value}\n")
        patch.setattr(_caches, "ROOT", str(root))
        patch.setattr(_caches, "_cpuinfo", lambda: cpuinfo or {})
        patch.setenv("CACHEGEMM_CACHES", asked)
        patch.setenv("CACHEGEMM_PROFILE", "none")
        forget()
        return cachegemm.cache_info()

    yield imitate
    patch.undo()
    forget()


def assert_sane(info):
    for level in filter(None, (info.l1, info.l2, info.l3)):
        assert level.size == level.line * level.ways * level.sets
        assert level.line in (32, 64, 128, 256)
        assert level.shared_by >= 1


def test_the_systems_tables_come_first(machine):
    info = machine(SERVER, MISREAD)
    assert (info.source, info.notes) == ("system", ())
    assert info.l1 == CacheLevel(48 * KIB, 64, 12, 64, 2)
    assert info.l2 == CacheLevel(1280 * KIB, 64, 20, 1024, 2)
    assert info.l3 == CacheLevel(30 * MIB, 64, 12, 40960, 48)


@pytest.mark.skipif(os.cpu_count() < 2, reason="needs two CPUs")
def test_blocks_fit_the_little_cores_too(machine):
    little = [("1", "Data", "16K", "64", "8", "1"), ("2", "Unified", "2M", "64", "16", "f")]
    info = machine(SERVER, last_cpu=little)
    assert (info.l1.size, info.l2.size, info.l3.size) == (16 * KIB, 2 * MIB, 30 * MIB)
    assert _profile.machine()["caches"] == [48 * KIB, 1280 * KIB, 30 * MIB]


def test_a_profile_knows_its_machine_by_every_level_that_the_system_lists(machine):
    machine(
        [("1", "Data", "", "", "", "1"), *SERVER[2:], ("4", "Unified", "128M", "64", "16", "f")]
    )
    assert _profile.machine()["caches"] == [None, 1280 * KIB, 30 * MIB, 128 * MIB]


def test_a_machine_may_have_no_l3(machine):
    assert machine(SERVER[:3]).l3 is None
    check_every_path()


@pytest.mark.parametrize(("sysfs", "asked"), [((), ""), (SERVER, "CPUinfo")])
def test_cpuinfo_serves_where_needed_or_asked_and_is_checked_for_sense(machine, sysfs, asked):
    info = machine(sysfs, MISREAD, asked)
    assert (info.source, info.l2.size, info.l2.line, info.l2.ways) == ("cpuinfo", MIB, 64, 8)
    for figure in ("L2 line 512", "L2 ways 6", "L3 size 524288"):
        assert any(note.startswith(figure) for note in info.notes)
    check_every_path()


def test_with_no_data_the_defaults_serve_and_say_so(machine):
    info = machine()
    assert info.source == "default"
    assert "L1 size is missing; assuming 32768" in info.notes
    assert_sane(info)
    check_every_path()


@pytest.mark.parametrize("field", range(2, 6), ids=FIELDS[2:])
@pytest.mark.parametrize("value", ["0", "-1", "7", "", "junk", "99999999999999M"])
def test_an_absurd_figure_is_replaced(machine, field, value):
    info = machine([(*entry[:field], value, *entry[field + 1 :]) for entry in SERVER])
    assert_sane(info)
    assert info.notes or FIELDS[field] == "shared_cpu_map"
    a = np.ones((300, 300), "float32")
    assert (cachegemm.gemm(a, a.copy()) == 300).all()


@pytest.mark.parametrize("value", ["512 KB", 0.5, -1, None])
def test_cpuinfo_may_give_any_kind_of_value(machine, value):
    assert_sane(machine(cpuinfo={**MISREAD, "l2_cache_size": value, "l3_cache_size": value}))


def test_blocks_follow_the_caches(machine):
    def block_elements(l1, l2):
        machine([("1", "Data", l1, "64", "8", "1"), ("2", "Unified", l2, "64", "8", "1")])
        a = np.broadcast_to(np.float64(1), (8000, 8000))
        plan = cachegemm.plan(a, np.empty_like(a), threads=1)
        check_every_path(["float64"])
        return min(plan.mc, plan.nc) * plan.kc

    little, large = block_elements("16K", "128K"), block_elements("64K", "2M")
    assert little * 8 <= 128 * KIB
    assert 4 * little <= large <= 2 * MIB / 8


@pytest.mark.slow
@pytest.mark.parametrize("source", ["system", "cpuinfo"])
def test_this_machines_real_sources(source):
    code = """
import cachegemm
from cpu.test_caches import assert_sane, check_every_path
assert_sane(cachegemm.cache_info())
check_every_path()
print(cachegemm.cache_info().source)
"""
    has_data = _caches._has_sizes(getattr(_caches, f"{source}_report")())
    assert python(code, CACHEGEMM_CACHES=source) == (source if has_data else "default")
