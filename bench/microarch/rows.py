"""Reads a row of tuned numbers from the core, puts a changed one in force, and writes it as C."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeAlias

from cachegemm._backends import cpu
from cachegemm._backends.cpu import _settings, ffi, lib
from cachegemm._machine._caches import cpu_name

Row: TypeAlias = Mapping[str, float]  # by names such as "paths.small_side"

VECTOR_BYTES = {"avx2": 32, "avx512": 64}  # a row for other kernels names no width
WIDTH = 100  # of a line of C

# Each number's group and name. The build has read them from microarch.h.
FIELDS = [
    f"{group}.{name}"
    for group, part in ffi.typeof("cg_microarch").fields
    if part.type.kind == "struct" and group != "cpu"
    for name, _ in part.type.fields
]


def _read(record: Any) -> Row:
    places = (field.split(".") for field in FIELDS)
    return {f"{x}.{y}": getattr(getattr(record, x), y) for x, y in places}


def present() -> tuple[str, Row]:
    """Return the name and the numbers of the row that is in force."""
    record = cpu.machine().arch
    return ffi.string(record.name).decode(), _read(record)


def usual() -> Row:
    """Return USUAL, which is the row for a CPU of which nothing is known."""
    return _read(lib.cg_find_microarch(ffi.new("cg_cpu_id *")[0], 0))


@cache  # which also keeps them alive: the core's own caches know a machine by its address
def _machine(isa: str, caches: tuple[tuple[int, ...], ...], values: tuple[float, ...]) -> Any:
    machine = lib.cg_new_machine(isa.encode(), ffi.new("cg_caches *", caches)[0])
    record = ffi.new("cg_microarch *", machine.arch[0])
    for field, value in zip(FIELDS, values, strict=True):
        group, name = field.split(".")
        setattr(getattr(record, group), name, value)
    machine.arch = record
    return machine, record


@contextmanager
def in_force(row: Row) -> Iterator[None]:
    """Plan every product by these numbers, and by no tuning profile."""
    before = cpu.machine()
    caches = tuple((x.size, x.line, x.ways, x.shared_by) for x in (before.l1, before.l2, before.l3))
    _settings._install(_machine(cpu.isa(), caches, tuple(row[x] for x in FIELDS))[0])
    try:
        yield
    finally:
        _settings._install(before)


def literal(value: float) -> str:
    if value in (math.inf, sys.maxsize):
        return "INFINITY" if isinstance(value, float) else "PTRDIFF_MAX"
    return str(value).removesuffix(".0")


def as_c(row: Row) -> str:
    """Write an entry of the table for this CPU, which names what differs from USUAL."""
    identity, base = lib.cg_identify_cpu(), usual()
    vendor = ffi.typeof("cg_vendor").elements[identity.vendor]
    words = [
        f"{{{vendor}, {identity.family:#x}, {identity.model:#x}}}",
        str(VECTOR_BYTES.get(cpu.isa(), 0)),
        "USUAL",
        *(f".{field} = {literal(row[field])}" for field in FIELDS if row[field] != base[field]),
    ]
    lines = [f'    {{"{cpu_name()}",']
    for word in words:
        if len(f"{lines[-1]} {word}}},") > WIDTH:
            lines.append("    ")
        lines[-1] += f" {word},"
    return "\n".join(lines).removesuffix(",") + "},"
