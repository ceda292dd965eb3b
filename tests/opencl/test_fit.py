"""The cost model's numbers: which device gets which, and that they can be made again."""

import dataclasses
import json
from pathlib import Path

import pytest

from cachegemm._backends.gpu.plan import _fit, _tiles

pytest.importorskip("scipy")
fit = pytest.importorskip("bench.gpu.fit")

TIMINGS = Path(fit.__file__).with_name("timings") / "h100.toml"


def test_every_fit_has_a_speed_for_every_tile():
    tables = {name: {x.name for x in tiles} for name, tiles in _tiles._TABLES.items()}
    for file in Path(_fit.__file__).with_name("fits").iterdir():
        speeds = _fit.for_device(file.stem).speeds
        assert {name: set(own) for name, own in speeds.items()} == tables


def test_a_device_gets_the_fit_in_its_name(tmp_path, monkeypatch):
    stored = json.loads(fit.as_text(_fit.for_device("H100")))
    (tmp_path / "fits").mkdir()
    for number, stem in enumerate(["h100", "a10", "a100"]):
        (tmp_path / "fits" / f"{stem}.json").write_text(json.dumps(stored | {"run_bytes": number}))
    monkeypatch.setattr(_fit.resources, "files", lambda _: tmp_path)
    names = "gfx942", "NVIDIA A10G", "NVIDIA A100-SXM4-80GB"
    assert [_fit.for_device(x).run_bytes for x in names] == [0, 1, 2]


def test_the_shipped_numbers_reproduce_the_timings():
    error, loss = fit.judged(*fit.load(TIMINGS))
    assert error < 0.1
    assert loss < 0.04


def test_timings_are_stored_without_loss(tmp_path):
    fit.store(tmp_path / "copy.toml", *fit.load(TIMINGS))
    assert (tmp_path / "copy.toml").read_text() == TIMINGS.read_text()


def test_the_fit_recovers_known_numbers():
    traits, timings = fit.load(TIMINGS)
    timings = [x for x in timings if x.tile.table == "tensor float64"][::2]
    speeds = {name: dict(own) for name, own in traits.fit.speeds.items()}
    speeds["tensor float64"]["mma_64x64x16"] = 0.6
    known = dataclasses.replace(traits.fit, speeds=speeds, call_seconds=2.5e-5, slot_seconds=1e-7)
    times = fit.predicted(dataclasses.replace(traits, fit=known), timings)
    made = [x._replace(device=y, loop=z) for x, (y, z) in zip(timings, times, strict=True)]
    found = fit.fitted(traits, made)
    assert found.speeds["tensor float64"]["mma_64x64x16"] == pytest.approx(0.6, rel=0.03)
    assert (found.call_seconds, found.slot_seconds) == pytest.approx((2.5e-5, 1e-7), rel=0.05)
