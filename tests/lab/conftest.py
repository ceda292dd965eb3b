"""Keeps experiments short, and away from the user's own profile."""

import pytest

from cachegemm._backends import cpu
from cachegemm._machine import _profile
from cachegemm.lab import _ceilings, _ladder, _load, _memory, _pad, _probe, _sweep, _timing


@pytest.fixture(autouse=True)
def _hurry(monkeypatch):
    """No test depends on a measured time, so the shortest measurements will do."""
    monkeypatch.setattr(_timing, "BURST_SECONDS", 1e-5)
    monkeypatch.setattr(_timing, "BUDGET_SECONDS", 1e-9)
    monkeypatch.setattr(_timing, "settle", lambda: None)
    monkeypatch.setattr(_load, "_allowed_cpus", set)  # so other tests do not count as a load
    monkeypatch.setattr(_ceilings, "TRIES", 2)
    monkeypatch.setattr(_ceilings, "FMA_STEPS", 1000)
    monkeypatch.setattr(_ceilings, "READ_BYTES", 1 << 16)
    monkeypatch.setattr(_ceilings, "beyond_caches", lambda: 1 << 22)
    monkeypatch.setattr(_memory, "CHASE_LOADS", 1000)
    monkeypatch.setattr(_memory, "EVICTION_SECONDS", 0.01)
    monkeypatch.setattr(_probe, "ROUNDS", 2)
    monkeypatch.setattr(_sweep, "SLAB_TERMS", 10_000)
    for module in (_pad, _ladder):
        monkeypatch.setattr(module, "SLAB_SECONDS", 1e-3)


@pytest.fixture
def busy_machine(monkeypatch):
    monkeypatch.setattr(_load.Watch, "crowding", lambda _: 1.5)


@pytest.fixture
def profile_file(tmp_path, monkeypatch):
    """The file in which this process now looks for its profile."""
    with monkeypatch.context() as patch:
        patch.setenv("CACHEGEMM_PROFILE", str(tmp_path / "profile.json"))
        _profile.write(_profile.EMPTY, tmp_path / "profile.json")
        cpu.reload()
        yield tmp_path / "profile.json"
    cpu.reload()
