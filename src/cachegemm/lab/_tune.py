"""The tuner: searches for each type's settings within a budget, and stores them in the profile."""

from __future__ import annotations

import time
from collections.abc import Iterable
from numbers import Real
from pathlib import Path
from typing import Any

from .._backends import cpu
from .._base import _dtypes, _files, _options
from .._machine import _profile
from .._machine._native import in_default_float_mode
from .._machine._profile import Profile, Tuning
from . import _load
from ._gpu import open_gpu
from ._report import Progress, Report, machine_name, silent
from ._search import Search, TuneRecord, describe
from ._spaces import CpuSpace, GpuSpace
from ._timing import TOO_NOISY

TYPES = ("float32", "float64", "complex64", "complex128")
LONGEST_BUDGET = 86_400


def _profile_file() -> Path:
    """Return where the profile goes, once it is known that it can be written there."""
    file = _profile.path()
    if file is None:
        raise ValueError(f"{_profile.VARIABLE} is none, so there is no profile; unset it")
    file.parent.mkdir(parents=True, exist_ok=True)
    _files.check_writable(file)
    if not file.exists():  # which is no fault here, even if the environment names it
        _profile.use_defaults()
    return file


def _needs_writing(profile: Profile, file: Path) -> bool:
    """Say whether the file holds anything else, or would cause a warning as it is."""
    try:
        return _profile.read(file) != profile
    except FileNotFoundError:
        return profile != _profile.EMPTY or bool(_options.environment(_profile.VARIABLE))
    except (OSError, ValueError, RecursionError):
        return True


def _outcome(dtype: str, old: Tuning, best: Tuning, records: list[TuneRecord]) -> str:
    name = describe(best) if best else "the defaults"
    if best != old:
        gains = [x.verdict for x in records if x.stored and x.stage in ("profile", "result")]
        return f"{dtype} now has {name}" + "".join(f" ({x})" for x in gains[-1:])
    if any(x.verdict == "out of time" for x in records):
        return f"{dtype} stays with {name}, since the budget was too short to confirm others"
    if any(x.verdict == TOO_NOISY for x in records):
        return f"{dtype} stays with {name}, since some comparisons were {TOO_NOISY}"
    if not any(x.speedup for x in records):
        return f"{dtype} stays with {name}, since there was nothing else to time"
    return f"{dtype} stays with {name}, since nothing proved faster than that"


def _reload() -> None:
    threads = cpu.get_num_threads()  # which the caller may have set
    cpu.reload()
    cpu.set_num_threads(threads)


@_load.watched
@in_default_float_mode
def tune(
    budget: float = 50,
    *,
    dtypes: Iterable[Any] = ("float32", "float64"),
    start: Tuning | None = None,
    backend: str | None = None,
    device: Any = None,
    progress: Progress = silent,
) -> Report[TuneRecord]:
    """Search for `budget` seconds at most, and store what beats the present settings.

    The search starts from the model's values, with those of `start` in their place. The profile
    is written at the end, if it changes, so an interrupt leaves the old one.
    """
    if not isinstance(budget, Real) or not 0 < float(budget) <= LONGEST_BUDGET:
        raise ValueError(
            f"budget must be above 0 and at most {LONGEST_BUDGET} seconds, not {budget!r}"
        )
    begun = time.monotonic()
    names = [_options.choice(_dtypes.named(x).name, TYPES, "dtype") for x in dtypes]
    file, records, outcomes = _profile_file(), [], []
    gpu, start = open_gpu(backend, device), dict(start or {})
    spaces = [GpuSpace(x, gpu) if gpu else CpuSpace(x) for x in dict.fromkeys(names)]
    for space in spaces:
        space.check(start)
    cpu.isa()  # loads the profile, and warns of one that cannot be used
    profile = _profile.current()

    def tick(stage: str) -> None:
        progress(stage, min((time.monotonic() - begun) / budget, 1))

    for done, space in enumerate(spaces):
        tick(str(space.dtype))
        now = time.monotonic()
        search = Search(space, now + (begun + budget - now) / (len(spaces) - done), tick)
        old = space.stored(profile)
        best = search.run(old, start)
        profile, records = space.store(profile, best), records + search.records
        outcomes.append(_outcome(space.dtype, old, best, search.records))
    written = _needs_writing(profile, file)
    if written:
        _profile.write(profile, file)
    _reload()
    if not written:
        ending = "Nothing was written"
    elif profile == _profile.EMPTY:
        ending = f"The profile {file} now holds no settings"
    else:
        ending = f"The profile was written to {file}"
    settings = {"budget": budget, "start": start, "profile": str(file), "written": written}
    finding = f"After {time.monotonic() - begun:.0f} s, {'; '.join(outcomes)}. {ending}."
    return Report("tune", machine_name(gpu), settings, records, finding)
