"""Says how a product would run, for `plan`."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ...._base import _dtypes
from ...._base._plan import Plan
from ...._base._problem import Operand, Problem
from ..plan import _choice, _views
from ..plan._views import Matrices, View, transposed
from ..runtime._engine import Stream
from ..runtime._protocol import Resident
from ..schemes._scheme import Choice
from . import _merging, _pipeline
from ._work import Work, choose, work_of


def unallocated_out(problem: Problem) -> Operand:
    """Describe the result without room for it. Nothing may read or write that."""
    if problem.out is not None:
        return problem.out
    stand_in: Any = np.empty(1, problem.types.result)
    if isinstance(problem.a.source, Resident):
        stand_in = Resident(None, problem.types.result, (), (), None, 0, 0, None)
    return problem.result_operand(stand_in)


def _route(work: Work, choice: Choice, lines: Matrices, size: int, reuse: int) -> tuple[str, int]:
    """Say how an operand's first block reaches the kernel, and its leading dimension there."""
    types, steps = work.task.types, []
    lines = _views.cut(lines, (0, 0, 0), (choice.block.members, size, choice.block.k))
    if not isinstance(lines, View):
        own = _dtypes.supported(lines.dtype, "a")
        lines = _views.mirror(lines, _pipeline.upload_type(choice.tile, own, types))
        steps.append("uploaded")
    step, read = choice.scheme.describe(choice, work.task, lines, reuse)
    return ", ".join(filter(None, [*steps, step])) or "in place", max(map(abs, read.strides[1:]))


def plan_of(backend: str, stream: Stream, problem: Problem) -> Plan:
    traits = stream.engine.traits
    common: dict[str, Any] = {"backend": backend, "mode": problem.mode, "device": traits.name}
    if not math.prod(problem.shape):
        return Plan(**common, kernel="none", path="empty", mr=0, nr=0, kc=0)
    out = unallocated_out(problem)
    copies: Any = _merging.copies(traits, problem, out)
    work = work_of(traits, problem._replace(**copies), out)
    choice = choose(stream, work)
    tile, block = choice.tile, choice.block
    first = work.stacks[0]
    own = block._replace(m=min(block.m, first.out.shape[1]), n=min(block.n, first.out.shape[2]))
    schedule, reuses, waves, utilisation = choice.scheme.filling(traits, work.task, choice, own)
    # The task has the most rows of its range.
    extent = work.task.extent._replace(m=first.out.shape[1], n=first.out.shape[2])
    launches = len(work.stacks) * _choice.block_count(extent, block)
    routes = [
        _route(work, choice, first.a, own.m, reuses[0]),
        _route(work, choice, transposed(first.b), own.n, reuses[1]),
    ]
    (pack_a, pitch_a), (pack_b, pitch_b) = routes[::-1] if work.swapped else routes
    return Plan(
        **common,
        kernel=tile.name,
        path="one launch" if launches == 1 else f"{launches} launches",
        mr=tile.rows,
        nr=tile.columns,
        kc=tile.depth,
        mc=own.m,
        nc=own.n,
        pack_a="packed" if "a" in copies else pack_a,
        pack_b="packed" if "b" in copies else pack_b,
        leading_dimension_a=pitch_a,
        leading_dimension_b=pitch_b,
        k_splits=schedule.k_splits,
        strassen_levels=choice.scheme.strassen_levels,
        tiles=schedule.whole + schedule.split,
        waves=round(waves, 3),
        utilisation=round(utilisation, 3),
    )
