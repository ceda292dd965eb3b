"""The tuner's decisions, on a made-up machine whose times are known; and its use of the profile."""

import math
import random
from types import SimpleNamespace

import pytest

import cachegemm
from cachegemm import lab
from cachegemm._machine import _profile
from cachegemm._machine._profile import Profile
from cachegemm.lab import _search, _spaces, _steps
from cachegemm.lab._gpu import open_gpu
from cachegemm.lab._spaces import Trial
from cachegemm.lab._verify import WrongResultError

MODEL = {"kc": 256, "nc": 256}
CLOCK = SimpleNamespace(now=0, monotonic=lambda: CLOCK.now)


class MadeUpSpace(_spaces.Space):
    keys = tuple(MODEL)
    trials = (Trial(1, 1, 1), Trial(2, 2, 2))
    gauge = trials[0]

    def values(self, key, settings):
        return [round((MODEL | settings)[key] * factor) for factor in _spaces.FACTORS]

    def plans(self, settings):
        return [MODEL | settings] * len(self.trials)


@pytest.fixture
def search(monkeypatch):
    """Runs the tuner by a simulated clock, and returns what it would store, and its records."""

    def run(cost, *, old=None, start=None, noise=0.01, seed=0, budget=100):
        draw, CLOCK.now = random.Random(seed), 0

        class MadeUpSearch(_search.Search):
            def time(self, settings, trial):
                if CLOCK.now > self.deadline:
                    raise _search.OutOfTimeError
                CLOCK.now += 0.02
                return cost(trial, **MODEL | settings) * draw.lognormvariate(0, noise)

        own = MadeUpSearch(MadeUpSpace("float32"), budget, print)
        return own.run(old or {}, start or {}), own.records

    monkeypatch.setattr(_search, "time", CLOCK)
    return run


def bowl(best_kc=256):
    return lambda _, kc, nc: 1 + 0.2 * abs(math.log2(kc / best_kc)) + 0.2 * abs(math.log2(nc / 256))


def test_it_finds_a_value_that_the_model_missed(search):
    assert search(bowl(1024))[0] == {"kc": 1024}


def test_it_climbs_back_from_bad_blocks(search):
    best, records = search(bowl(), start={"kc": 4, "nc": 16})
    assert best == {}
    assert records[-1].candidate in ("defaults", "kc=256", "nc=256")


def test_it_replaces_a_bad_profile_and_keeps_a_good_one(search):
    assert search(bowl(), old={"kc": 4})[0] == {}
    assert search(bowl(1000), old={"kc": 1000})[0] == {"kc": 1000}


def test_noise_alone_changes_nothing(search):
    stored = [search(lambda *_, **__: 1, noise=0.1, seed=seed)[0] for seed in range(50)]
    assert stored == [{}] * 50


@pytest.mark.usefixtures("busy_machine")
def test_a_busy_machine_changes_nothing(search):
    best, records = search(bowl(1024), old={"kc": 4})
    assert (best, records[0].verdict) == ({"kc": 4}, "too noisy to tell")


def test_only_what_reaches_the_profile_is_called_stored(search):
    best, records = search(bowl(1024), start={"kc": 16})
    assert {x.candidate for x in records if x.stored} == {"kc=1024"} == {_search.describe(best)}
    records = search(bowl(), start={"kc": 4, "nc": 16})[1]
    assert (any(x.kept for x in records), any(x.stored for x in records)) == (True, False)
    assert not records[-1].kept


def test_a_gain_that_costs_one_shape_is_refused(search):
    def cost(trial, kc, nc):
        return 1 if kc == 256 else 0.3 if trial.m == 1 else 1.1

    best, records = search(cost)
    assert best == {}
    assert any("slower on a shape" in x.verdict and not x.kept for x in records)


def test_a_fast_but_wrong_candidate_is_refused(search):
    def cost(trial, kc, nc):
        if kc == 1024 and trial.m == 2:
            raise WrongResultError
        return bowl(1024)(trial, kc, 256)

    best, records = search(cost)
    assert best["kc"] != 1024
    assert ("kc=1024", "wrong result") in [(x.candidate, x.verdict) for x in records]


@pytest.mark.parametrize("budget", [0, 0.6, 2, 6, 12])
def test_running_out_of_time_never_stores_something_slower(search, budget):
    assert search(bowl(), start={"kc": 4, "nc": 16}, budget=budget)[0] == {}
    assert CLOCK.now < budget + 0.1


def passing_gain(seconds, lasting=lambda nc: 1):
    """kc=512 is 1.27 times as fast as the default for so long, then 1.25 times slower, by turns."""

    def cost(trial, kc, nc):
        fickle = 1.25 if CLOCK.now // seconds % 2 else 1 / 1.27
        return {256: 1, 512: fickle}.get(kc, 2) * lasting(nc)

    return cost


def claims(records, *candidates):
    own = [x.verdict for x in records if x.candidate in candidates]
    return {x for x in own if x != "screened out"}


@pytest.mark.parametrize("seconds", [1.5, 2, 3, 5, 8])
def test_it_cannot_tell_of_a_gain_that_comes_and_goes(search, seconds):
    best, records = search(passing_gain(seconds), budget=25)
    assert best == {}
    assert claims(records, "kc=512", "kc=default") == {"too noisy to tell"}
    assert not any(x.kept for x in records)


@pytest.mark.parametrize("seconds", [2, 3, 5, 8])
def test_a_loss_that_comes_and_goes_does_not_drop_a_profile(search, seconds):
    def cost(trial, kc, nc):
        return 1 / passing_gain(seconds)(trial, kc, nc) if kc == 512 else 1

    best, records = search(cost, old={"kc": 512}, budget=25)
    assert (best, records[0].verdict) == ({"kc": 512}, "too noisy to tell")


def test_a_passing_gain_is_not_stored_along_with_a_lasting_one(search):
    best, records = search(passing_gain(8, lambda nc: 0.5 if nc == 128 else 1))
    assert best == {"nc": 128}
    assert claims(records, "kc=512") == {"too noisy to tell"}
    assert [x.speedup for x in records if x.stored] == pytest.approx([2, 2], rel=0.05)
    assert not any(x.verdict.startswith("seems") for x in records if x.stored)


def test_a_gain_from_going_second_is_not_taken_for_a_settings(search):
    last = None

    def cost(trial, **_):
        nonlocal last
        warm, last = trial == last, trial
        return 0.79 if warm else 1

    best, records = search(cost)
    assert best == {}
    assert not any("faster" in x.verdict for x in records)


def test_a_gain_only_seems_one_while_there_is_no_time_to_confirm_it(search):
    best, records = search(bowl(1024), budget=8)
    assert (best, records[-1].verdict) == ({}, "out of time")
    assert {x.verdict.split()[0] for x in records if x.kept} == {"seems"}


def test_a_far_slower_profile_is_dropped_at_once(search):
    assert search(lambda _, kc, nc: 9 if kc == 4 else 1, old={"kc": 4}, budget=2)[0] == {}


def test_each_candidate_is_checked_on_the_real_kernels(monkeypatch):
    space = _spaces.CpuSpace("float32")
    space.trials = [Trial(8, 8, 8)]
    monkeypatch.setattr(_steps, "gemm", lambda *x, **_: cachegemm.gemm(*x, alpha=2))
    with pytest.raises(WrongResultError):
        _search.Search(space, math.inf, print).time({"kc": 8}, space.trials[0])


@pytest.mark.parametrize("key", _profile.LIMITS)
def test_each_setting_changes_some_trial(key):
    space = _spaces.CpuSpace("float32")
    space.trials = [x._replace(threads=x.threads or 2) for x in space.trials]
    assert any(space.plans({key: x}) != space.plans({}) for x in space.values(key, {}))


def test_the_result_is_stored_beside_what_was_there_and_takes_effect(profile_file, monkeypatch):
    others = Profile({"float64": {"kc": 64}}, {"card": {"float32": "tile"}})
    _profile.write(others, profile_file)
    monkeypatch.setattr(_search.Search, "run", lambda *_: {"kc": 96})
    assert "float32 now has kc=96" in lab.tune(1, dtypes=["float32"]).finding
    assert _profile.read(profile_file) == others._replace(cpu=others.cpu | {"float32": {"kc": 96}})
    assert cachegemm.plan(*_steps.stand_ins(999, 999, 999, "float32"), mode="standard").kc == 96


def test_a_devices_tile_is_timed_and_stored(profile_file, require, monkeypatch):
    require(cachegemm.devices(), "an OpenCL platform")
    gpu = open_gpu("opencl", None)
    space = _spaces.GpuSpace("float32", gpu)
    space.trials, tile = [Trial(40, 40, 40)], space.values("tile", {})[-1]
    assert _search.Search(space, math.inf, print).time({"tile": tile}, space.trials[0]) > 0
    monkeypatch.setattr(_search.Search, "run", lambda *_: {"tile": tile})
    lab.tune(1, dtypes=["float32"], backend="opencl")
    assert _profile.gpu_tiles(gpu.name) == {"float32": tile}


@pytest.mark.filterwarnings("error")
def test_a_named_profile_that_is_yet_to_be_made_is_no_fault(profile_file):
    profile_file.unlink()
    lab.tune(0.01)
    assert _profile.read(profile_file) == _profile.EMPTY


def test_a_run_that_changes_nothing_writes_nothing(profile_file, monkeypatch):
    monkeypatch.setattr(_search.Search, "run", lambda _, old, start: old)
    _profile.write(Profile({"float32": {"kc": 96}}, {}), profile_file)
    before = profile_file.stat().st_ino
    finding = lab.tune(1).finding
    assert "float32 stays with kc=96" in finding
    assert finding.endswith("Nothing was written.")
    assert profile_file.stat().st_ino == before

    profile_file.unlink()
    with monkeypatch.context() as patch:
        patch.delenv("CACHEGEMM_PROFILE")
        patch.setattr(_profile, "path", lambda: profile_file)
        assert not lab.tune(1).settings["written"]
    assert not profile_file.exists()


def test_an_unusable_profile_is_replaced_even_by_the_defaults(profile_file):
    profile_file.write_text("{")
    cachegemm._backends.cpu.reload()
    with pytest.warns(RuntimeWarning, match="profile.json"):
        assert "now holds no settings" in lab.tune(0.01).finding
    assert _profile.read(profile_file) == _profile.EMPTY


def test_an_interrupt_keeps_the_old_profile_and_settings(profile_file):
    def interrupt(stage, share):
        raise KeyboardInterrupt

    _profile.write(Profile({"float32": {"kc": 96}}, {}), profile_file)
    cachegemm._backends.cpu.reload()
    before = profile_file.read_bytes()
    with pytest.raises(KeyboardInterrupt):
        lab.tune(600, progress=interrupt)
    assert profile_file.read_bytes() == before
    assert cachegemm.plan(*_steps.stand_ins(999, 999, 999, "float32"), mode="standard").kc == 96


def test_a_profile_that_cannot_be_written_is_refused_first(profile_file, monkeypatch):
    monkeypatch.setattr(_search.Search, "run", None)
    cachegemm._backends.cpu.isa()  # reads the profile while there still is one
    with monkeypatch.context() as patch:
        patch.setenv("CACHEGEMM_PROFILE", str(profile_file / "below-a-file.json"))
        with pytest.raises(OSError, match=r"profile\.json"):
            lab.tune(1)
        patch.setenv("CACHEGEMM_PROFILE", "none")
        with pytest.raises(ValueError, match="CACHEGEMM_PROFILE"):
            lab.tune(1)
