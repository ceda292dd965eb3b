"""The package's imports point one way, those inside functions and for type checkers included."""

import ast
import graphlib
from importlib.util import resolve_name

from support.children import ROOT

SOURCE = ROOT / "src"

# From the bottom up. A part may import from earlier layers only, so not from its own neighbours.
LAYERS = [
    {"_base"},
    {"_machine"},
    {"_checks", "_backends"},
    {"_ops"},
    {"_integrations"},
    {"torch"},
    {"__init__"},
    {"lab"},
    {"cli"},
    {"__main__"},
]
HEIGHTS = {part: height for height, layer in enumerate(LAYERS) for part in layer}


def imports(text, package, modules):
    """Name the modules that this source imports, of those given."""
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names if alias.name in modules)
        elif isinstance(node, ast.ImportFrom):
            origin = resolve_name("." * node.level + (node.module or ""), package)
            for alias in node.names if origin in modules else ():
                yield f"{origin}.{alias.name}" if f"{origin}.{alias.name}" in modules else origin


def read_graph():
    files = {
        ".".join(file.relative_to(SOURCE).with_suffix("").parts).removesuffix(".__init__"): file
        for file in (SOURCE / "cachegemm").rglob("*.py")
    }
    return {
        name: set(imports(file.read_text(), ".".join(file.parent.relative_to(SOURCE).parts), files))
        for name, file in files.items()
    }


GRAPH = read_graph()


def part(module):
    return [*module.split("."), "__init__"][1]


def test_every_part_has_a_layer():
    assert set(map(part, GRAPH)) == set(HEIGHTS)


def test_a_part_imports_only_from_lower_layers():
    pairs = [(x, y) for x in GRAPH for y in GRAPH[x] if part(x) != part(y)]
    assert [(x, y) for x, y in pairs if HEIGHTS[part(x)] <= HEIGHTS[part(y)]] == []


def test_no_modules_import_each_other_in_a_circle():
    assert len(list(graphlib.TopologicalSorter(GRAPH).static_order())) == len(GRAPH)


def test_the_backends_do_not_import_each_other():
    for own, other in [("cpu", "gpu"), ("gpu", "cpu")]:
        used = {y for x in GRAPH if x.startswith(f"cachegemm._backends.{own}") for y in GRAPH[x]}
        assert used
        assert [y for y in used if y.startswith(f"cachegemm._backends.{other}")] == []


def test_every_form_of_import_is_seen():
    text = """import os, cachegemm.cli
from .. import gemm, _ops
def late():
    from ._call import Call
"""
    expected = {"cachegemm", "cachegemm.cli", "cachegemm._ops", "cachegemm._checks._call"}
    assert set(imports(text, "cachegemm._checks", GRAPH)) == expected
