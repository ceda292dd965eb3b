"""The planner, the pipeline and the kernels know no runtime, and each runtime knows no other."""

import ast
from pathlib import Path

import pytest
from support import children

from cachegemm._backends import gpu

FOLDER = Path(gpu.__file__).parent
LIBRARIES = {"opencl": {"pyopencl"}, "cuda": {"cuda", "torch", "cupy"}}
NAMES = set(LIBRARIES).union(*LIBRARIES.values())
LAYERS = ["plan", "codegen", "runtime", "schemes", "run"]  # from the bottom up


def imported(path):
    """Every word of every name that a module imports."""
    names = []
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            names += [getattr(node, "module", None) or "", *(x.name for x in node.names)]
    return {word for name in names for word in name.split(".")}


@pytest.mark.parametrize(
    "path", sorted(FOLDER.rglob("*.py")), ids=lambda path: str(path.relative_to(FOLDER))
)
def test_only_a_runtime_imports_its_library(path):
    allowed = LIBRARIES.get(path.parent.name, set())
    if path.parent == FOLDER:  # these choose a runtime, but name none of their libraries
        allowed = set(LIBRARIES)
    assert imported(path) & NAMES <= allowed


@pytest.mark.parametrize("layer", LAYERS[:-1])
def test_a_folder_imports_only_from_those_below_it(layer):
    above = set(LAYERS[LAYERS.index(layer) + 1 :])
    assert [x.name for x in (FOLDER / layer).rglob("*.py") if imported(x) & above] == []


def test_a_product_is_planned_and_its_source_made_with_no_runtime_installed():
    printed = children.python("""
import sys
sys.modules["pyopencl"] = sys.modules["cuda"] = None
import numpy as np
from cachegemm._base import _dtypes
from cachegemm._backends.gpu import schemes
from cachegemm._backends.gpu.codegen import _programs
from cachegemm._backends.gpu.plan import _choice, _routes
from cachegemm._backends.gpu.run import _backend
from opencl.helpers import H100
types = _dtypes.resolve(np.dtype("e"), np.dtype("e"), None)
task = _choice.Task(_choice.Extent(1, 4096, 4096, 4096), types, "standard")
tile = schemes.choose(H100, task).tile
readings = (_routes.Reading(types.a, True, True),) * 2
print(_programs.product_source(H100, tile, types.sum, types.scale, False, readings, None).text)
""")
    assert "wgmma.mma_async" in printed
