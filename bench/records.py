"""Keeps measured rows in `bench/results/`, in one file for each machine.

A file is TOML. Each of its tables is one group of cases from one run: a few facts, such as the
libraries' versions, and the rows as CSV. A run replaces a group whole, never single rows.
"""

from __future__ import annotations

import csv
import io
import json
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

FOLDER = Path(__file__).with_name("results")


class Record(NamedTuple):
    facts: dict[str, str]
    rows: list[dict[str, str]]  # all with the same keys, and figures as they are to be shown


def file_of(machine: str) -> Path:
    return FOLDER / f"{machine}.toml"


def load(file: Path) -> dict[str, Record]:
    records = {}
    for name, facts in tomllib.loads(file.read_text("utf-8")).items():
        rows = list(csv.DictReader(io.StringIO(facts.pop("rows"))))
        records[name] = Record(facts, rows)
    return records


def _text(name: str, record: Record) -> str:
    rows = io.StringIO()
    writer = csv.DictWriter(rows, record.rows[0], lineterminator="\n")
    writer.writeheader()
    writer.writerows(record.rows)
    facts = [f"{key} = {json.dumps(x, ensure_ascii=False)}\n" for key, x in record.facts.items()]
    return f"[{name}]\n{''.join(facts)}rows = '''\n{rows.getvalue()}'''\n"


def store(file: Path, new: Mapping[str, Record]) -> None:
    """Put these records in place of those of the same names, and keep the others."""
    records = (load(file) if file.exists() else {}) | dict(new)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text("\n".join(_text(*x) for x in records.items()), "utf-8")
