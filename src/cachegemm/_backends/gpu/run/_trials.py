"""Tries each tensor-core kernel on a small product before it is trusted with a real one.

Under OpenCL these kernels lean on behaviour that NVIDIA's driver has but does not document.
"""

from __future__ import annotations

import warnings

import numpy as np

from ...._base._dtypes import Array, Types
from ...._base._errors import BackendUnavailableError
from ...._base._problem import Quantised
from .. import schemes
from ..plan import _routes
from ..plan._choice import Task
from ..plan._coding import Coding
from ..plan._schedule import Extent
from ..plan._tiles import Tile, is_byte
from ..plan._views import View
from ..runtime._engine import Engine, Stream
from ..runtime._packed import DeviceQuantised
from ..schemes import _launch
from ..schemes._scheme import Choice, Guarded
from . import _pipeline


def _quantised(engine: Engine, integers: Array, coding: Coding) -> View:
    k, n = integers.shape
    packed = DeviceQuantised("", engine, (k, n), coding, coding.group or None)
    scale = np.ones((coding.groups(k), n), coding.sides)
    offset = 0 * scale if coding.has_offsets else None
    packed.allocate()
    packed.fill(Quantised(integers.astype(np.int8), scale, offset, coding.bits, packed.group))
    return packed.view


def _fault(
    stream: Stream,
    tile: Tile,
    types: Types,
    along_k: tuple[bool, bool],
    coding: Coding | None = None,
) -> str | None:
    """Run a ragged product that goes round the ring of stages, and say what went wrong."""
    m, n, k = tile.rows + 3, tile.columns + 5, tile.depth * (tile.stages + 1) + 7
    random = np.random.default_rng()  # or a recycled buffer could hold the answer already
    # Sparse signs keep the sums small enough for bfloat16. A split needs bits in its low part.
    a, b = (
        random.choice([0, 0, 1, 1 if dtype.kind in "ub" else -1], (lines, k)).astype(np.float32)
        for dtype, lines in ((types.a, m), (types.b, n))
    )
    if types.sum.kind == "c":
        a, b = a + 1j * np.roll(a, 1), b + 1j * np.roll(b, 2)
    if coding:
        b = np.abs(b.real)
    a = a * (1 + tile.tf32 * 2.0**-12)
    expected = np.array([(row * b).sum(axis=1) for row in a])
    as_it_is = coding or is_byte(types.b)  # so that the kernel's own widening is tried
    given = (
        tile.operand_type(types.a, types),
        types.b if as_it_is else tile.operand_type(types.b, types),
    )
    a, b = (
        x.astype(dtype, order="C" if fast else "F")
        for x, dtype, fast in zip((a, b), given, along_k, strict=True)
    )
    result = types.sum if tile.tf32 else types.result
    types = Types(*given, result, types.sum, types.scale)
    out = np.zeros((m, n), result)
    scheme = next(x for x in schemes.SCHEMES if x.takes_tf32 == tile.tf32)
    choice = Choice(scheme, tile, Extent(1, m, n, k), "none")
    try:
        with stream.engine.driver.guarded(), stream.private() as own:
            right = _quantised(stream.engine, b.T, coding) if coding else b.T[None]
            operands = _pipeline.Operands(a[None], right, out[None])
            _pipeline.run(own, _launch.bare(types), choice, [operands])
    except BackendUnavailableError as error:
        return str(error.__cause__ or error).splitlines()[0]
    return (
        None
        if np.array_equal(out, expected.astype(types.sum).astype(result))
        else "it gave a wrong product"
    )


def proven_choice(stream: Stream, task: Task, named: str | None) -> Choice:
    """Choose among the kernels that work here."""
    engine, faults = stream.engine, []
    while True:
        choice = schemes.choose(engine.traits, task, named, engine.failed)
        if not engine.traits.needs_trials:
            return choice
        tile, inner = choice.tile, choice.scheme.inner(task, choice.block)
        of_a, of_b = inner.accesses
        coding = _routes.reading_of(tile, inner.types, inner.types.b, of_b, 0)[0].coding
        variant = (tile, inner.types, (of_a.along_k, of_b.along_k), coding)
        if not tile.has_ptx or variant in engine.proven:
            break
        with engine.proving:
            if tile.family in engine.failed or variant in engine.proven:
                continue
            if fault := _fault(stream, *variant):
                engine.failed |= {tile.family}
                faults.append(f"{tile.name} ({fault})")
            else:
                engine.proven.add(variant)
    if faults:
        warnings.warn(
            f"on {engine.traits.name}, the tensor-core kernel {' and '.join(faults)} failed its "
            f"trial; the slower {tile.name} runs instead",
            RuntimeWarning,
            stacklevel=2,
        )
    if isinstance(choice.scheme, Guarded):  # its fallback
        proven_choice(stream, task._replace(mode="standard"), None)
    return choice
