"""The tuning profile: its stored format, and that no file can harm a product."""

import itertools
import json
import os
from pathlib import Path

import numpy as np
import pytest
from support.data import small

import cachegemm
from cachegemm._backends import cpu
from cachegemm._backends.gpu.plan import _tiles
from cachegemm._machine import _profile
from cachegemm._machine._profile import Profile
from cachegemm.lab._steps import stand_ins

VERSION_1 = Path(__file__).with_name("profile-v1.json")


def blocks():
    chosen = cachegemm.plan(*stand_ins(2000, 2000, 2000, "float32"), mode="standard")
    return chosen.mc, chosen.kc, chosen.nc


def test_version_1_still_opens_and_sets_the_blocks(profile_file, monkeypatch):
    monkeypatch.setattr(_profile, "machine", lambda: json.loads(VERSION_1.read_text())["machine"])
    profile_file.write_bytes(VERSION_1.read_bytes())
    cpu.reload()
    assert blocks()[1] == 96
    assert _profile.gpu_tiles("NVIDIA H200") == {"float32": "tiled_128x128x8"}
    assert _profile.gpu_tiles("another card") == {}


def test_a_profile_that_an_editor_saved_again_is_the_same(profile_file):
    stored = json.loads(profile_file.read_text()) | {"cpu": {"float32": {"kc": 96.0}}, "note": "x"}
    stored["machine"]["owner"] = "x"
    profile_file.write_text(json.dumps(stored, indent=4), "utf-8-sig", newline="\r\n")
    cpu.reload()
    assert blocks()[1] == 96


@pytest.mark.parametrize("kernel", ["f32_avx2_4x24", "f32_neon_8x12"])
def test_a_profile_that_names_a_retired_kernel_keeps_its_other_settings(profile_file, kernel):
    settings = {"float32": {"kernel": kernel, "kc": 96}, "float64": {"kernel": "f64_avx2_4x12"}}
    profile_file.write_text(json.dumps(json.loads(profile_file.read_text()) | {"cpu": settings}))
    cpu.reload()
    assert blocks()[1] == 96
    assert _profile.cpu_tuning() == {"float32": {"kc": 96}, "float64": {}}


def test_a_profile_is_sought_under_the_name_that_earlier_releases_gave_it(monkeypatch):
    monkeypatch.delenv("CACHEGEMM_PROFILE", raising=False)
    monkeypatch.setattr(_profile, "machine", lambda: json.loads(VERSION_1.read_text())["machine"])
    assert _profile.path().name == "profile-884cffa7.json"


# What `tune` could store for a GPU. A profile that names an unknown tile is dropped whole.
STORED_TILES = {
    "float32": "direct_4x4x256 tiled_128x128x8 tiled_128x64x8 tiled_16x128x16 tiled_256x128x8 "
    "tiled_32x128x16 tiled_32x32x16 tiled_64x128x8 tiled_64x16x32 tiled_64x64x16",
    "float64": "direct_4x4x256 tiled_128x128x8 tiled_16x64x16 tiled_32x32x8 tiled_64x16x16 "
    "tiled_64x64x8",
    "complex64": "direct_4x4x256 tiled_128x64x8 tiled_32x32x8 tiled_64x64x8",
    "complex128": "direct_4x2x256 tiled_32x32x8 tiled_64x64x8",
    "tensor float64": "mma_16x64x16 mma_32x32x16 mma_32x64x16 mma_64x64x16",
    "tensor complex128": "mma_16x16x16 mma_32x32x16",
}


@pytest.mark.parametrize("table", STORED_TILES)
def test_the_tiles_that_a_stored_profile_may_name_are_still_there(table):
    assert set(STORED_TILES[table].split()) <= {tile.name for tile in _tiles._TABLES[table]}


def test_machines_that_share_a_home_keep_apart(tmp_path, monkeypatch):
    monkeypatch.delenv("CACHEGEMM_PROFILE", raising=False)
    monkeypatch.setattr("platformdirs.user_config_path", lambda name, **_: tmp_path / name)
    monkeypatch.setattr(_profile, "_loaded", None)
    assert _profile.current() == _profile.EMPTY
    profile, other = Profile({"float64": {"kc": 64}}, {}), _profile.machine() | {"cpu": "another"}
    _profile.write(profile, _profile.path())
    assert (tmp_path in _profile.path().parents, _profile.current()) == (True, profile)
    monkeypatch.setattr(_profile, "machine", lambda: other)
    _profile.reload()
    assert _profile.current() == _profile.EMPTY


@pytest.mark.parametrize("word", ["none", "NONE"])
def test_none_turns_profiles_off(word, monkeypatch):
    monkeypatch.setenv("CACHEGEMM_PROFILE", word)
    assert _profile.path() is None


def with_float32(**settings):
    return {"cpu": {"float32": {"kc": 96} | settings}}


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (None, "No such file"),
        (b"", "Expecting value"),
        (b'{"version": 1, "mach', "Unterminated"),
        (b"\xff\xfe\xfd", "decode"),
        (b"[]", "JSON object"),
        (b"[" * 100_000, "recursion"),
        ({"version": 2}, "version is 2"),
        ({"machine": {"cpu": "another"}}, "other hardware .machine.cpu is 'another'"),
        (b'{"version": 1, "machien": {}}', "no key 'machine', only 'version', 'machien'"),
        (b'{"colour": 1}', "no key 'version', only 'colour'"),
        (b'{"version": 1, "cpu": {"float32": {"colour": 1}}}', "unknown setting 'colour'"),
        ({"machine": {"colour": 1}}, "machine has no key 'architecture'"),
        ({"machine": 3}, "machine must be"),
        ({"cpu": []}, "cpu must be"),
        ({"cpu": {"wood": {}}}, "wood"),
        ({"gpu": {"card": {"float32": 3}}}, "must be a name"),
        (with_float32(kc=0), "kc must be"),
        (with_float32(mc=-6), "mc must be"),
        (with_float32(nc=2**70), "nc must be"),
        (with_float32(kc="256"), "kc must be"),
        (with_float32(kc=float("nan")), "kc must be"),
        (with_float32(padding=True), "padding must be"),
        (with_float32(colour=1), "colour"),
        (with_float32(kernel="f32_abacus_1x1"), "f32_abacus_1x1"),
    ],
    ids=lambda x: x if isinstance(x, str) else "",
)
def test_a_bad_profile_gets_one_warning_and_the_defaults(profile_file, damage, words):
    defaults, a = blocks(), small((70, 70))
    if isinstance(damage, dict):
        profile_file.write_text(json.dumps(json.loads(profile_file.read_text()) | damage))
    elif damage is None:
        profile_file.unlink()
    else:
        profile_file.write_bytes(damage)

    def work():
        cpu.reload()
        return cachegemm.gemm(a, a), cachegemm.gemm(a, a), blocks()

    with pytest.warns(RuntimeWarning, match=f"profile.json.*{words}") as warned:
        _, product, used = work()
    assert (len(warned), used) == (1, defaults)
    np.testing.assert_array_equal(product, a @ a)


@pytest.mark.parametrize("mode", ["standard", "reproducible", "fast"])
def test_every_corner_of_the_allowed_ranges_gives_the_right_product(profile_file, mode):
    a, b = small((67, 53)), small((53, 71), seed=1)
    for corner in itertools.product(*_profile.LIMITS.values()):
        with cpu.overridden(**dict(zip(_profile.LIMITS, corner, strict=True))):
            np.testing.assert_array_equal(cachegemm.gemm(a, b, mode=mode), a @ b, str(corner))


def test_a_failed_write_leaves_the_old_profile(profile_file, monkeypatch):
    def fail(_):
        raise OSError("the disk is full")

    before = profile_file.read_bytes()
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match="full"):
        _profile.write(Profile({"float32": {"kc": 96}}, {}), profile_file)
    assert (profile_file.read_bytes(), os.listdir(profile_file.parent)) == (
        before,
        ["profile.json"],
    )
