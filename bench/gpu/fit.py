"""Fits the cost model to a card's timings: `python -m bench.gpu.fit TIMINGS FIT`.

`python -m bench.gpu.time_plans` takes the timings. The fit starts from the numbers that the card
gets today. Every fourth product is left out of it, to judge it by.
"""

from __future__ import annotations

import argparse
import dataclasses
import itertools
import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

from cachegemm._backends.gpu.plan import _cost, _fit, _routes, _tiles
from cachegemm._backends.gpu.plan._choice import Task
from cachegemm._backends.gpu.plan._fit import Fit
from cachegemm._backends.gpu.plan._schedule import Extent, Schedule, divide_up
from cachegemm._backends.gpu.plan._tiles import Tile
from cachegemm._backends.gpu.plan._traits import Traits
from cachegemm._backends.gpu.schemes._tf32 import guard_seconds
from cachegemm._base import _dtypes

from .. import records, report

CONSTANTS = [x.name for x in dataclasses.fields(Fit) if x.name != "speeds"]
HELD_OUT = 4
OUTLIER = 0.1  # errors beyond this, as logarithms, count by their size and not by its square
PULL = 0.1  # towards the start, which keeps a number that the timings cannot tell where it is


class Timing(NamedTuple):
    task: Task
    tile: Tile
    schedule: Schedule
    packs: bool  # whether ill-aligned operands were packed where that is optional
    device: float  # seconds a call
    loop: float  # the same by the wall clock, where the host may set the pace; else NaN


def store(file: Path, traits: Traits, timings: list[Timing]) -> None:
    products, rows = [], []
    for number, (task, own) in enumerate(itertools.groupby(timings, lambda x: x.task)):
        product = {"type": task.types.a.name, "mode": task.mode, **task.extent._asdict()}
        for side, (along_k, alignment, *_) in zip("ab", task.accesses, strict=True):
            product |= {f"{side}_along_k": int(along_k), f"{side}_alignment": alignment}
        products.append(product)
        for _, tile, schedule, packs, device, loop in own:
            row = {"product": number, "tile": tile.name, "packs": int(packs)}
            row |= {name: getattr(schedule, name) for name in Schedule._fields[3:]}
            times = {"device_us": device, "loop_us": loop}
            rows.append(
                row | {x: "" if np.isnan(y) else f"{1e6 * y:.4g}" for x, y in times.items()}
            )
    facts = {x: json.dumps(y) for x, y in vars(traits).items() if x != "fit"}
    groups = {"products": records.Record(facts, products), "timings": records.Record({}, rows)}
    records.save(file, records.Machine(traits.name, traits.name, groups))


def _task(row: dict[str, str]) -> Task:
    dtype, extent = _dtypes.named(row["type"]), Extent(*(int(row[x]) for x in Extent._fields))
    a, b = (_routes.Access(row[f"{x}_along_k"] == "1", int(row[f"{x}_alignment"])) for x in "ab")
    return Task(extent, _dtypes.resolve(dtype, dtype, None), row["mode"], accesses=(a, b))


def load(file: Path) -> tuple[Traits, list[Timing]]:
    stored, timings = records.load(file).records, []
    facts = {name: json.loads(text) for name, text in stored["products"].facts.items()}
    facts |= {"capability": tuple(facts["capability"]), "fit": _fit.for_device(facts["name"])}
    traits, tasks = Traits(**facts), list(map(_task, stored["products"].rows))
    tiles = [{x.name: x for x in _tiles.candidates(traits, y.types, y.mode)} for y in tasks]
    for row in stored["timings"].rows:
        task, tile = tasks[int(row["product"])], tiles[int(row["product"])][row["tile"]]
        members, m, n, _ = task.extent
        down, across = divide_up(m, tile.rows), divide_up(n, tile.columns)
        split, *steps = (int(row[name]) for name in Schedule._fields[3:])
        schedule = Schedule(down, across, members * down * across - split, split, *steps)
        seconds = (float(row[name] or "nan") / 1e6 for name in ("device_us", "loop_us"))
        timings.append(Timing(task, tile, schedule, row["packs"] == "1", *seconds))
    return traits, timings


def predicted(traits: Traits, timings: list[Timing]) -> np.ndarray:
    """Return the model's two times for each timing."""
    found = []
    for (extent, types, *_, accesses), tile, schedule, packs, _, _ in timings:
        reuses = _routes.reuses(extent) if packs else _routes.NO_REUSE
        model = _cost.Model(traits, types, tile, extent, accesses, reuses)
        guard = guard_seconds(traits) if tile.tf32 else 0
        found.append([x + guard for x in model.seconds(schedule)])
    return np.array(found)


def _errors(traits: Traits, timings: list[Timing]) -> np.ndarray:
    measured = np.array([(x.device, x.loop) for x in timings])
    return np.nan_to_num(np.log(predicted(traits, timings) / measured))


def fitted(traits: Traits, timings: list[Timing], steps: int = 12) -> Fit:
    """Return the numbers that suit the timings best, starting from those of `traits`."""
    start = traits.fit
    tiles = list(dict.fromkeys((x.tile.table, x.tile.name) for x in timings))

    def scaled(logarithms: np.ndarray) -> Fit:
        factors = iter(np.exp(logarithms).tolist())
        constants = {name: getattr(start, name) * next(factors) for name in CONSTANTS}
        speeds = {table: dict(own) for table, own in start.speeds.items()}
        for table, name in tiles:
            speeds[table][name] *= next(factors)
        return Fit(speeds, **constants)

    def residuals(logarithms: np.ndarray) -> np.ndarray:
        errors = _errors(dataclasses.replace(traits, fit=scaled(logarithms)), timings)
        return np.r_[errors.ravel(), PULL * logarithms]

    # A timing depends on one speed only, so the solver can vary all speeds at once.
    own = np.eye(len(tiles))[[tiles.index((x.tile.table, x.tile.name)) for x in timings]]
    depends = np.c_[np.ones((len(own), len(CONSTANTS))), own].repeat(2, axis=0)
    count = depends.shape[1]
    options = {"loss": "soft_l1", "f_scale": OUTLIER, "max_nfev": steps, "ftol": 1e-3}
    sparsity = np.r_[depends, np.eye(count)]
    return scaled(least_squares(residuals, np.zeros(count), jac_sparsity=sparsity, **options).x)


def judged(traits: Traits, timings: list[Timing]) -> tuple[float, float]:
    """Return the median error of the device's time, and what the model's picks lose on average.

    A pick is the best, by the model, of the ways in which a product was timed.
    """
    losses, modelled = [], predicted(traits, timings)
    measured = np.array([np.fmax(x.device, x.loop) for x in timings])
    for _, group in itertools.groupby(range(len(timings)), lambda i: timings[i].task):
        own = list(group)
        losses.append(measured[own][modelled[own, 1].argmin()] / measured[own].min())
    error = np.median(abs(_errors(traits, timings)[:, 0]))
    return float(np.expm1(error)), float(np.expm1(np.log(losses).mean()))


def as_text(fit: Fit) -> str:
    text = json.dumps({x: getattr(fit, x) for x in [*CONSTANTS, "speeds"]})
    return json.dumps(json.loads(text, parse_float=lambda x: float(f"{float(x):.3g}")), indent=1)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.gpu.fit", description=__doc__)
    parser.add_argument("timings", type=Path)
    parser.add_argument("fit", type=Path, help="where to write the new numbers")
    options = parser.parse_args()
    traits, timings = load(options.timings)
    held = set(list(dict.fromkeys(x.task for x in timings))[::HELD_OUT])
    fit = fitted(traits, [x for x in timings if x.task not in held])
    options.fit.write_text(as_text(fit) + "\n")
    unseen = [x for x in timings if x.task in held]
    rows = (
        [name, *(f"{x:.1%}" for x in judged(own, unseen))]
        for name, own in (("present", traits), ("new", dataclasses.replace(traits, fit=fit)))
    )
    print(report.table([f"On {len(held)} other products", "Median error", "Picks lose"], rows))


if __name__ == "__main__":
    main()
