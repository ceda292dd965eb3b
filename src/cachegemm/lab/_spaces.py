"""What the tuner may change on each backend, and the products on which a change is judged."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from .. import get_num_threads, plan
from .._backends import cpu
from .._base import _options
from .._base._plan import Plan
from .._machine import _profile
from .._machine._profile import Profile, Tuning
from . import _steps
from ._gpu import Gpu
from ._steps import Product, Step

FACTORS = (0.5, 2, 0.75, 1.5, 0.25, 4)  # tried on a setting's present value, the likeliest first
PADDINGS = (0, 1, 3)


class Trial(NamedTuple):
    m: int
    n: int
    k: int
    mode: str = "standard"
    threads: int | None = None

    @property
    def work(self) -> int:
        return self.m * self.n * self.k


def _cubes(*sides: int, mode: str = "standard") -> list[Trial]:
    return [Trial(side, side, side, mode) for side in sides]


class Space:
    """The settings for one type. A setting that is absent has the model's value."""

    keys: Sequence[str]
    trials: list[Trial]
    gauge: Trial  # a short trial that shows whether settings are very bad

    def __init__(self, dtype: str) -> None:
        self.dtype = dtype
        self._buffers: list[Any] = []

    def values(self, key: str, settings: Tuning) -> list[int | str]:
        """List the values to try for `key`, beside the model's."""
        raise NotImplementedError

    def step(self, settings: Tuning, trial: Trial) -> Step:
        raise NotImplementedError

    def applied(self, settings: Tuning) -> contextlib.AbstractContextManager[Any]:
        """Put these settings in force, in place of the profile's."""
        raise NotImplementedError

    def stored(self, profile: Profile) -> Tuning:
        raise NotImplementedError

    def store(self, profile: Profile, settings: Tuning) -> Profile:
        raise NotImplementedError

    def check(self, start: Tuning) -> None:
        """Raise unless a search can start from these settings, on a device that has the type."""
        names = self.values(self.keys[0], {})  # the first setting is the one that names a kernel
        for key, value in start.items():
            _options.choice(key, self.keys, "a setting of start")
            if key != self.keys[0]:
                _profile.check_tuning({key: value}, "start")
            elif value not in names:
                raise ValueError(
                    f"start.{key} must be one of {names} for {self.dtype}, not {value!r}"
                )

    def buffers(self, counts: list[int]) -> list[Any]:
        return _steps.random_buffers(*counts, dtype=self.dtype)

    def product(self, trial: Trial) -> Product:
        if not self._buffers:
            sizes = [(x.m * x.k, x.k * x.n, x.m * x.n) for x in self.trials]
            self._buffers = self.buffers([max(column) for column in zip(*sizes, strict=True)])
        return _steps.dense(*trial[:3], self._buffers)

    def plans(self, settings: Tuning) -> list[Plan]:
        with self.applied(settings):
            return [
                plan(*self.product(x).views(), mode=x.mode, threads=x.threads) for x in self.trials
            ]


class CpuSpace(Space):
    keys = ("kernel", "kc", "nc", "mc", "padding", "thread_work", "pack_rows", "strassen_min")

    def __init__(self, dtype: str) -> None:
        super().__init__(dtype)
        self.gauge = Trial(160, 1024, 400)  # more than one block each way, if they are small
        # Many threads need larger products before the blocks, and not the threads, set the pace.
        side = 1000 if get_num_threads() <= 8 else 2000
        self.trials = [
            *_cubes(48, 72, 100, 144, 256, side),
            *(Trial(m, 1024, 1024) for m in (8, 24, 64, 160)),
            Trial(4 * side, side, 256),
            Trial(512, 4 * side, 512),
            Trial(640, 640, 640, threads=1),
            *_cubes(768, 1280, 2048, mode="fast"),
        ]

    def values(self, key: str, settings: Tuning) -> list[int | str]:
        if key == "kernel":
            return [x.name for x in cpu.kernels() if (x.isa, x.type) == (cpu.isa(), self.dtype)]
        if key == "padding":
            return list(PADDINGS)
        present = int(settings.get(key) or cpu.default_tuning(np.dtype(self.dtype))[key])
        low, high = _profile.LIMITS[key]
        return [min(max(round(present * factor), low), high) for factor in FACTORS]

    def step(self, settings: Tuning, trial: Trial) -> Step:
        return _steps.gemm_step("gemm", mode=trial.mode, threads=trial.threads)

    def applied(self, settings: Tuning) -> contextlib.AbstractContextManager[Any]:
        return cpu.overridden(None, **settings)

    def stored(self, profile: Profile) -> Tuning:
        return profile.cpu.get(self.dtype, {})

    def store(self, profile: Profile, settings: Tuning) -> Profile:
        return profile._replace(cpu=_without_empty({**profile.cpu, self.dtype: settings}))


class GpuSpace(Space):
    keys = ("tile",)

    def __init__(self, dtype: str, gpu: Gpu) -> None:
        super().__init__(dtype)
        self.gpu = gpu
        self.trials = _cubes(*((256, 300, 512) if gpu.is_cpu else (512, 1024, 1537, 2048, 4096)))
        side = self.trials[-1].m  # one tile would serve every shape, so these must not suffer
        self.trials += [Trial(256, 256, 4 * side), Trial(2 * side, 256, 256), Trial(side, side, 64)]
        self.gauge = self.trials[0]

    def values(self, key: str, settings: Tuning) -> list[int | str]:
        names = self.gpu.tile_names(np.dtype(self.dtype))
        return [name for name in names if not name.startswith("thin")]  # those suit no cube

    def step(self, settings: Tuning, trial: Trial) -> Step:
        return self.gpu.gemm_step("gemm", tile=settings.get("tile"))

    @contextlib.contextmanager
    def applied(self, settings: Tuning) -> Iterator[None]:
        with _profile.suspended(), self.gpu.overridden(**settings):
            yield

    def stored(self, profile: Profile) -> Tuning:
        tile = profile.gpu.get(self.gpu.name, {}).get(self.dtype)
        return {"tile": tile} if tile in self.values("tile", {}) and tile else {}

    def store(self, profile: Profile, settings: Tuning) -> Profile:
        tiles = {**profile.gpu.get(self.gpu.name, {}), self.dtype: settings.get("tile")}
        return profile._replace(
            gpu=_without_empty({**profile.gpu, self.gpu.name: _without_empty(tiles)})
        )

    def buffers(self, counts: list[int]) -> list[Any]:
        return self.gpu.upload(super().buffers(counts))


def _without_empty(table: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in table.items() if value}
