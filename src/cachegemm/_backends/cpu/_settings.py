"""Tells the C core of this machine: its instruction set, caches, tuning and thread count."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

from ..._base import _options
from ..._base._dtypes import DType
from ..._base._problem import Mode
from ..._machine import _cores, _profile
from ..._machine._caches import CacheLevel, cache_info
from ..._machine._native import TYPES, configure, ffi, lib, pointer, type_code

_machine: Any = None  # the cg_machine in force; made on first use
_threads_are_set = False
_changed_rows: list[Any] = []  # which have to live as long as the machines that point to them


class Kernel(NamedTuple):
    name: str
    isa: str
    type: str  # of its sums
    mr: int
    nr: int
    available: bool  # on this CPU


@cache
def kernels(*, special: bool = False) -> list[Kernel]:
    """List the kernels by their index. Those for one kind of operand come last, if asked for."""
    found: list[Kernel] = []
    info = ffi.new("cg_kernel_info *")
    while lib.cg_describe_kernel(len(found), info) and (special or info.general):
        name, family = ffi.string(info.name).decode(), ffi.string(info.isa).decode()
        found.append(Kernel(name, family, TYPES[info.sum], info.mr, info.nr, info.available))
    return found


def _choose_isa(name: str | None) -> str:
    usable = list(dict.fromkeys(kernel.isa for kernel in kernels() if kernel.available))
    asked = name or _options.environment("CACHEGEMM_ISA") or usable[0]
    if asked.lower() not in usable:
        raise ValueError(f"CACHEGEMM_ISA is {asked!r}, but this CPU has only {', '.join(usable)}")
    return asked.lower()


def _tuning_fields(settings: Mapping[str, Any]) -> tuple[tuple[str, int], ...]:
    """Translate to cg_tuning, in which 0 stands for the derived value."""
    fields = {key: value for key, value in settings.items() if value is not None}
    if "kernel" in fields:
        fields["kernel"] = 1 + [kernel.name for kernel in kernels()].index(fields["kernel"])
    if "padding" in fields:
        fields["padding"] += 1
    return tuple(sorted(fields.items()))


@cache
def _make_machine(
    isa: str,
    caches: tuple[CacheLevel | None, ...],
    tunings: tuple[tuple[tuple[str, int], ...], ...],
    winograd_side: int | None,
) -> Any:
    levels = [(x.size, x.line, x.ways, x.shared_by) if x else (0, 0, 0, 0) for x in caches]
    described = lib.cg_new_machine(isa.encode(), ffi.new("cg_caches *", levels)[0])
    if not described:
        raise MemoryError("no memory to describe the machine")
    described.tuning = [dict(fields) for fields in tunings]
    if winograd_side:
        row = ffi.new("cg_microarch *", described.arch[0])
        for kind in ("", "double_", "complex_"):
            setattr(row.paths, f"{kind}winograd_side", winograd_side)
        described.arch = row
        _changed_rows.append(row)
    return described


def _describe(
    isa: str, tunings: Mapping[str, Mapping[str, Any]], winograd_side: int | None = None
) -> Any:
    info = cache_info()
    fields = tuple(_tuning_fields(tunings.get(name, {})) for name in TYPES)
    return _make_machine(isa, (info.l1, info.l2, info.l3), fields, winograd_side)


def _profile_tunings(isa: str) -> Mapping[str, Mapping[str, Any]]:
    by_name = {kernel.name: kernel for kernel in kernels()}
    usable = {}
    for type_name, settings in _profile.cpu_tuning().items():
        kernel = by_name.get(str(settings.get("kernel")))
        if "kernel" in settings and (kernel is None or kernel.type != type_name):
            _profile.reject(f"there is no {type_name} kernel {settings['kernel']!r}")
            return {}
        if kernel is None or kernel.isa == isa:
            usable[type_name] = settings
    return usable


def _install(described: Any) -> None:
    global _machine
    get_num_threads()
    configure(pointer(described), _options.MODES.index(_options.default_mode()))
    _machine = described


def machine() -> Any:
    """Return the cg_machine in force. The first call reads the environment and the profile."""
    if _machine is None:
        chosen = _choose_isa(None)
        _install(_describe(chosen, _profile_tunings(chosen)))
    return _machine


def promise_mode(mode: Mode | None) -> None:
    """Make a mode the default in place of the environment's, or with None end that."""
    _options.promised_mode = mode
    _install(machine())


def _isa_of(described: Any) -> str:
    return str(ffi.string(lib.cg_isa_name(described)).decode())


def isa() -> str:
    return _isa_of(machine())


def reload() -> None:
    """Read the environment, the caches and the profile afresh when they are next needed."""
    global _machine, _threads_are_set
    configure(0, 0)
    _machine, _threads_are_set = None, False
    _options.mode_in_environment.cache_clear()
    cache_info.cache_clear()
    _profile.reload()


@contextmanager
def overridden(isa: str | None = None, **tuning: Any) -> Iterator[None]:
    """Put cg_tuning's fields, for every type and every thread, in place of the profile's.

    With `winograd_side`, mode "fast" takes Winograd's kernels from that size on, whatever the CPU.
    """
    before, winograd_side = machine(), tuning.pop("winograd_side", None)
    chosen = _choose_isa(isa) if isa else _isa_of(before)
    _install(_describe(chosen, dict.fromkeys(TYPES, tuning), winograd_side))
    try:
        yield
    finally:
        _install(before)


def default_tuning(dtype: DType) -> dict[str, Any]:
    """Return what the planner derives for large products that are summed in `dtype`."""
    derived = lib.cg_effective_tuning(_describe(isa(), {}), type_code(dtype))
    values = {name: getattr(derived, name) for name, _ in ffi.typeof(derived).fields}
    return {**values, "kernel": kernels()[derived.kernel - 1].name, "padding": None}


def padded_bytes(nbytes: int) -> int:
    return int(lib.cg_padded_bytes(machine(), nbytes))


def get_num_threads() -> int:
    """Return the most threads that a product on the CPU uses, unless it is given `threads`."""
    if not _threads_are_set:
        set_num_threads(_cores.default_threads())
    return int(lib.cachegemm_get_num_threads())


def set_num_threads(n: int) -> None:
    """Set the most threads that a product on the CPU uses, from 1 to 1024, process-wide."""
    global _threads_are_set
    lib.cachegemm_set_num_threads(_options.thread_count(n, "n"))
    _threads_are_set = True


def thread_count(threads: Any) -> int:
    return get_num_threads() if threads is None else _options.thread_limit(threads)
