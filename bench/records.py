"""Keeps measured rows in `bench/results/`, in one file for each machine.

A file is TOML. Each of its tables is one group of cases from one run: a few facts, such as the
libraries' versions, and the rows as CSV. A group is recorded whole, and once for each state of the
code, so that no figure can be replaced by a luckier one.
"""

from __future__ import annotations

import csv
import hashlib
import io
import json
import re
import tomllib
from functools import cache
from pathlib import Path
from typing import NamedTuple

import cachegemm
from cachegemm._machine import _caches, _profile

ROOT = Path(__file__).parents[1]
FOLDER = ROOT / "bench" / "results"
SOURCES = (".py", ".c", ".h", ".inc", ".cl", ".cuh", ".json")

Row = dict[str, str]  # with figures as they are to be shown


class Record(NamedTuple):
    facts: dict[str, str]
    rows: list[Row]


class Machine(NamedTuple):
    title: str  # as the docs name it
    hardware: str  # by which a run finds its file
    records: dict[str, Record]


def load(file: Path) -> Machine:
    tables = tomllib.loads(file.read_text("utf-8"))
    machine = Machine(tables.pop("title"), tables.pop("hardware"), {})
    for name, facts in tables.items():
        rows = list(csv.DictReader(io.StringIO(facts.pop("rows"))))
        machine.records[name] = Record(facts, rows)
    return machine


def machines() -> dict[str, Machine]:
    return {file.stem: load(file) for file in sorted(FOLDER.glob("*.toml"))}


def _facts(facts: dict[str, str]) -> str:
    return "".join(f"{key} = {json.dumps(x, ensure_ascii=False)}\n" for key, x in facts.items())


def save(file: Path, machine: Machine) -> None:
    parts = [_facts({"title": machine.title, "hardware": machine.hardware})]
    for name, (facts, rows) in machine.records.items():
        text = io.StringIO()
        writer = csv.DictWriter(text, rows[0] if rows else (), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
        parts.append(f"[{name}]\n{_facts(facts)}rows = '''\n{text.getvalue()}'''\n")
    file.write_text("\n".join(parts), "utf-8")


@cache
def code() -> str:
    """Return a digest of the sources of the library and of the benchmarks."""
    digest = hashlib.sha256()
    for folder in "src", "csrc", "bench":
        for file in sorted(x for x in (ROOT / folder).rglob("*") if x.suffix in SOURCES):
            digest.update(file.read_bytes())
    return digest.hexdigest()[:10]


def _find(device: str | None) -> tuple[Path, Machine]:
    """Return the file and the records of this GPU, or else of this CPU."""
    cores = f"{cachegemm.get_num_threads()} cores"
    hardware = device or f"{_profile.machine()['cpu']}, {cores}"
    for name, machine in machines().items():
        if machine.hardware == hardware:
            return FOLDER / f"{name}.toml", machine
    name = "-".join(re.findall("[a-z0-9]+", hardware.lower()))
    return FOLDER / f"{name}.toml", Machine(
        device or f"{_caches.cpu_name()}, {cores}", hardware, {}
    )


def is_current(name: str, device: str | None = None) -> bool:
    record = _find(device)[1].records.get(name)
    return bool(record) and record.facts.get("code") == code()


def add(name: str, record: Record, device: str | None = None) -> None:
    """Record a group on this machine, unless it is already recorded for this code."""
    if is_current(name, device):
        print(f"{name} is already recorded for this code, and keeps those figures.")
        return
    file, machine = _find(device)
    machine.records[name] = record._replace(facts=record.facts | {"code": code()})
    save(file, machine)
