"""Reads and writes the tuning profile that `cachegemm tune` makes.

The file is JSON, and every later release must still open version 1:

    {"version": 1,
     "machine": {"architecture": "x86_64", "cpu": "...", "cpus": 2, "caches": [32768, ...]},
     "cpu": {"float32": {"kernel": "f32_avx2_6x16", "kc": 256}},
     "gpu": {"<device name>": {"float32": "<tile name>"}}}

Each machine has its own file in the configuration folder, named after a hash of "machine".
"""

from __future__ import annotations

import os
import sys
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from .._base import _dtypes, _options
from . import _caches
from ._native import lib

if TYPE_CHECKING:
    from pathlib import Path

VERSION = 1
VARIABLE = "CACHEGEMM_PROFILE"

# The least and the greatest value of each numeric setting.
LIMITS = {
    "mc": (1, 1 << 16),
    "kc": (1, 1 << 14),
    "nc": (1, 1 << 20),
    "padding": (0, 64),
    "thread_work": (1, 1 << 40),
    "pack_rows": (1, 1 << 20),
    "strassen_min": (16, 1 << 20),
}

# Kernels that a stored profile may name, but that are gone. The default one takes their place.
RETIRED_KERNELS = ("f32_avx2_4x24", "f64_avx2_4x12", "f32_neon_8x12", "f64_neon_8x6")

Tuning: TypeAlias = Mapping[str, int | str]


class Profile(NamedTuple):
    """What differs from the defaults. A setting that is absent is derived from the hardware."""

    cpu: Mapping[str, Tuning]  # type name -> settings
    gpu: Mapping[str, Mapping[str, str]]  # device name -> type name -> tile name


EMPTY = Profile({}, {})


def _cpu_model() -> str:
    """Identify the CPU in well under a millisecond, which `cpuinfo` cannot."""
    if sys.platform == "darwin":
        return f"family {lib.cg_cpu_family():#x}"
    if sys.platform == "win32":
        from .._base import _windows

        return _windows.cpu_model()
    keys = ("model name", "cpu family", "model", "CPU implementer", "CPU part")
    words = []
    with open("/proc/cpuinfo") as lines:
        for line in lines:
            key, _, value = line.partition(":")
            if not value:  # the end of the first CPU's entry
                break
            if key.strip() in keys:
                words.append(value.strip())
    return " ".join(words)


@cache
def machine() -> dict[str, Any]:
    """Describe the hardware for which a profile is valid."""
    missing = 0 if sys.platform == "darwin" else None  # as stored profiles have it
    return {
        "architecture": _caches.architecture(),
        "cpu": _cpu_model(),
        "cpus": os.cpu_count(),
        "caches": [figures["size"] or missing for figures in _caches.system_report().values()],
    }


def path() -> Path | None:
    """Return where this machine's profile is or would be, or None if profiles are turned off."""
    # Not at the top: these imports take about as long as the rest of the package.
    from pathlib import Path

    if given := _options.environment(VARIABLE):
        return None if given.lower() == "none" else Path(os.path.expanduser(given))
    import zlib

    import platformdirs

    digest = zlib.crc32(repr(sorted(machine().items())).encode())
    return (
        platformdirs.user_config_path("cachegemm", appauthor=False) / f"profile-{digest:08x}.json"
    )


def _number(text: str) -> float:
    """Read 256.0, as some tools write it, as 256."""
    return int(float(text)) if float(text).is_integer() else float(text)


def _table(value: Any, where: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise ValueError(f"{where} must be a JSON object")
    return value


def _by_type(value: Any, where: str) -> dict[str, Any]:
    for name in _table(value, where):
        if name not in _dtypes.KINDS:
            raise ValueError(f"{where} names the unknown type {name!r}")
    return dict(value)


def _check_name(value: Any, where: str) -> None:
    if not (isinstance(value, str) and value.isascii() and value.isprintable()):
        raise ValueError(f"{where} must be a name, not {value!r}")


def check_tuning(settings: Any, where: str) -> None:
    for key, value in _table(settings, where).items():
        if key == "kernel":
            _check_name(value, f"{where}.kernel")
        elif key not in LIMITS:
            known = ", ".join(["kernel", *LIMITS])
            raise ValueError(f"{where} has the unknown setting {key!r}, not one of {known}")
        elif type(value) is not int or not LIMITS[key][0] <= value <= LIMITS[key][1]:
            low, high = LIMITS[key]
            raise ValueError(
                f"{where}.{key} must be an integer from {low} to {high}, not {value!r}"
            )


def _member(stored: dict[str, Any], key: str, where: str) -> Any:
    if key not in stored:
        others = f", only {', '.join(map(repr, stored))}" if stored else ""
        raise ValueError(f"{where} has no key {key!r}{others}")
    return stored[key]


def _check_machine(stored: dict[str, Any]) -> None:
    """Compare what this release knows of a machine. Further keys are notes, and harmless."""
    for key, here in machine().items():
        if stored.get(key, here) != here:
            raise ValueError(
                f"it was made on other hardware (machine.{key} is {stored[key]!r}; here, {here!r})"
            )
    for key in machine():
        _member(stored, key, "machine")


def read(file: Path) -> Profile:
    """Return the profile in `file`. Raise ValueError or OSError if it cannot be used here."""
    import json

    stored = _table(json.loads(file.read_bytes(), parse_float=_number), "the file")
    if _member(stored, "version", "the file") != VERSION:
        raise ValueError(f"its version is {stored['version']!r}; this release reads {VERSION}")
    profile = Profile(_by_type(stored.get("cpu", {}), "cpu"), _table(stored.get("gpu", {}), "gpu"))
    for name, settings in profile.cpu.items():
        check_tuning(settings, f"cpu.{name}")
        if settings.get("kernel") in RETIRED_KERNELS:
            del stored["cpu"][name]["kernel"]
    for device, tiles in profile.gpu.items():
        for name, tile in _by_type(tiles, f"gpu.{device}").items():
            _check_name(tile, f"gpu.{device}.{name}")
    _check_machine(_table(_member(stored, "machine", "the file"), "machine"))
    return profile


def write(profile: Profile, file: Path) -> None:
    """Store the profile; a reader sees the old file or the new one, never a part."""
    import json

    from .._base._files import replacing

    stored = {"version": VERSION, "machine": machine(), **profile._asdict()}
    file.parent.mkdir(parents=True, exist_ok=True)
    with replacing(file) as draft:
        draft.write_text(json.dumps(stored, indent=2) + "\n")
    reload()


_reading = ContextVar("reading", default=False)
_loaded: Profile | None = None


def use_defaults() -> None:
    global _loaded
    _loaded = EMPTY


def reject(reason: object) -> None:
    """Warn that the profile cannot be used, and serve the defaults from now on."""
    use_defaults()
    warnings.warn(
        f"ignoring the tuning profile {path()}: {reason}. Run `cachegemm tune` to replace it",
        RuntimeWarning,
        stacklevel=2,
    )


def current() -> Profile:
    """Return the profile in force, which is read once."""
    global _loaded
    if _loaded is None:
        if _reading.get():  # a signal handler has cut in, perhaps in the middle of an import
            return EMPTY
        _reading.set(True)
        try:
            file = path()
            _loaded = EMPTY if file is None else read(file)
        except (OSError, ValueError, RecursionError) as error:
            _loaded = EMPTY
            if isinstance(error, ValueError | RecursionError) or _is_expected():
                reject(getattr(error, "strerror", error))
        finally:
            _reading.set(False)
    return _loaded


def _is_expected() -> bool:
    """Say whether a profile was named or is there. Most machines have none, which is no fault."""
    try:
        return bool(_options.environment(VARIABLE)) or os.path.exists(path() or "")
    except OSError:
        return False


def reload() -> None:
    """Read the profile afresh when it is next needed."""
    global _loaded
    _loaded = None


@contextmanager
def suspended() -> Iterator[None]:
    """Serve the defaults for a while, so that the tuner can time them."""
    global _loaded
    before, _loaded = _loaded, EMPTY
    try:
        yield
    finally:
        _loaded = before


def cpu_tuning() -> Mapping[str, Tuning]:
    """Return the CPU's settings by type name: "kernel" and the keys of `LIMITS`."""
    return current().cpu


def gpu_tiles(device_name: str) -> Mapping[str, str]:
    """Return the tile's name for each type that was tuned on this device."""
    return current().gpu.get(device_name, {})
