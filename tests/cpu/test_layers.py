"""The shape of the C core: includes point one way, and the planner knows no instruction set."""

import graphlib
import re

from support.children import ROOT

CORE = ROOT / "csrc"
# A file may include from its own folder, and from those before it.
LAYERS = ["include", "core", "system", "machine", "runtime", "kernels", "plan", "pack", "output"]
LAYERS += ["drivers", "distances", "search"]
# The callers, and what else they may include from.
CALLERS = {"python": [], "lab": [], "library": [], "blas": ["library"]}
FILES = sorted(path.relative_to(CORE) for path in CORE.rglob("*") if path.is_file())


def code(path):
    return re.sub(r"/\*.*?\*/", "", (CORE / path).read_text(), flags=re.DOTALL)


def includes(path):
    """Return the files that a file includes, each by its path from csrc."""
    names = re.findall(r'#\s*include "(.+)"', code(path))
    return [
        name if (CORE / name).exists() else f"{path.parent.as_posix()}/{name}" for name in names
    ]


def test_includes_point_one_way():
    assert {path.parts[0] for path in FILES} == {*LAYERS, *CALLERS}
    for path in FILES:
        own = path.parts[0]
        allowed = (
            [*LAYERS, *CALLERS[own], own] if own in CALLERS else LAYERS[: LAYERS.index(own) + 1]
        )
        for name in includes(path):
            assert name.split("/")[0] in allowed, f"{path} includes {name}"


def test_no_includes_form_a_circle():
    graph = {path.as_posix(): includes(path) for path in FILES}
    assert set(graphlib.TopologicalSorter(graph).static_order()) >= set(graph)


def test_every_header_is_short():
    for path in FILES:
        if path.suffix == ".h" and path.parts[0] != "kernels":
            functions = re.findall(r"^\w[\w *]*\bcg_\w+\(", code(path), flags=re.MULTILINE)
            assert len(functions) <= 24, path


def test_only_the_system_layer_knows_of_a_system():
    standard = "ctype fenv float limits math stdatomic stdbool stddef stdint stdio stdlib string"
    allowed = f"{standard} arm_neon cpuid Python pyconfig structmember".split()
    systems = r"_WIN(?:32|64)|_MSC_VER|MS_WIN|__(?:MINGW|APPLE|MACH|ELF|GLIBC|linux|unix)"
    for path in FILES:
        if path.parts[0] != "system":
            assert not re.findall(rf"{systems}|\bpthread_|\bPTHREAD_", code(path)), path
            for name in re.findall(r"#\s*include <(.+)\.h>", code(path)):
                known = name in allowed or name.startswith("numpy/") or name.endswith("intrin")
                assert known, f"{path} includes {name}.h"


def test_nothing_depends_on_the_size_of_long():
    """It has 32 bits on Windows. Python's own interface gives small numbers that type."""
    uses = [
        r"(?<!long )\blong\b(?! long)",
        r"\b(0x[\da-f]+|\d+)U?L\b",
        r"\b(labs|lround|lrint|strtou?l)\(",
        r"__builtin_(clz|ctz|ffs|popcount|[su](add|sub|mul))l(\b|_)",
        r"%l[dux]",
    ]
    for path in FILES:
        for statement in re.sub(r'"[^"%\n]*"', "", code(path)).split(";"):
            assert "PyLong_AsLong" in statement or not re.search("|".join(uses), statement), path


def test_the_planner_and_the_drivers_name_no_instruction_set():
    for path in FILES:
        if path.parts[0] in ("plan", "pack", "output", "drivers"):
            named = re.findall("avx|neon|vnni|x86|aarch64|cg_has_[a-z]+[0-9]", code(path).lower())
            assert not named, path
