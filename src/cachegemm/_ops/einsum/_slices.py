"""Bounds a contraction's intermediates, by computing it for a slice of some labels at a time.

Slices of a label that the result keeps fill separate parts of it. Those of a summed label add up.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ..._base._dtypes import RUN, Array
from ..._base._float_errors import quietly
from ..._machine._native import lib
from ._network import Labels
from ._request import Compute, Request
from ._steps import Step

_MOST_BYTES: int = lib.CG_INTERMEDIATE_BYTES
# A step that lacks a label is repeated for each of its slices. A caller who expects intermediates
# gets larger ones rather than this many times the work.
_MOST_WORK = 1.25

Lengths = Mapping[int, int]


class _Costs:
    """The memory and the work of some steps, for slices of any lengths."""

    def __init__(
        self,
        request: Request,
        terms: Sequence[Labels],
        steps: Sequence[Step],
        copied: Sequence[int],
    ) -> None:
        self.sizes, self.itemsize = request.sizes, request.between.itemsize
        self.copied = [terms[place] for place in copied]
        values = [*terms, *(step.output for step in steps)]
        self.loops = [{x for place in step.places for x in values[place]} for step in steps]
        # For each step, the intermediates that exist while it runs.
        self.alive: list[list[Labels]] = []
        held: dict[int, Labels] = {}
        for place, step in enumerate(steps, len(terms)):
            held |= {} if step is steps[-1] else {place: step.output}
            self.alive.append([*self.copied, *held.values()])
            held = {x: labels for x, labels in held.items() if x not in step.places}

    def nbytes(self, tensors: Sequence[Labels], lengths: Lengths) -> int:
        return self.itemsize * sum(math.prod(lengths[x] for x in labels) for labels in tensors)

    def work(self, lengths: Lengths) -> int:
        return sum(
            math.prod(
                size if x in loop else -(-size // lengths[x]) for x, size in self.sizes.items()
            )
            for loop in (*self.loops, *self.copied)
        )


def _units(request: Request, last_loop: set[int]) -> dict[int, int]:
    """Return the labels that may be cut, each with what its slices have to be a multiple of."""
    if not request.is_promised:
        return dict.fromkeys(request.sizes, 1)
    # The bits stay only if the last step's sum is cut along its slowest label, between two runs.
    slowest = [x for x in request.network.summed if x in last_loop][:1]
    return dict.fromkeys(request.output, 1) | dict.fromkeys(slowest, RUN)


def slice_lengths(
    request: Request, terms: Sequence[Labels], steps: Sequence[Step], copied: Sequence[int]
) -> Lengths:
    """Choose how much of each label to take at a time.

    `terms` has the labels of each operand's long axes. Those in `copied` are converted first.
    """
    if len(steps) == 1 and not copied:
        return request.sizes
    costs, lengths = _Costs(request, terms, steps, copied), request.sizes
    units = _units(request, costs.loops[-1])
    while True:
        alive = max(costs.alive, key=lambda tensors: costs.nbytes(tensors, lengths))
        if costs.nbytes(alive, lengths) <= _MOST_BYTES:
            return lengths
        largest = max(alive, key=lambda labels: costs.nbytes([labels], lengths))
        ways = [
            {**lengths, x: -(-lengths[x] // (2 * units[x])) * units[x]}
            for x in sorted(largest, key=lambda x: -lengths[x])
            if lengths[x] > units.get(x, math.inf)
        ]
        best = min(ways, key=costs.work, default=None)
        if best is None or (
            not request.as_one_loop and costs.work(best) > _MOST_WORK * costs.work(request.sizes)
        ):
            return lengths
        lengths = best


def _cuts(labels: Labels, sizes: Lengths, lengths: Lengths) -> Iterator[dict[int, slice]]:
    for starts in itertools.product(*(range(0, sizes[x], lengths[x]) for x in labels)):
        yield {
            x: slice(start, min(start + lengths[x], sizes[x]))
            for x, start in zip(labels, starts, strict=True)
        }


def _part(array: Array, labels: Labels, cuts: Mapping[int, slice]) -> Array:
    index: Any = (*(cuts.get(x, slice(None)) for x in labels), ...)
    part: Array = array[index]
    return part


def in_slices(
    request: Request,
    terms: Sequence[Labels],
    lengths: Lengths,
    run: Callable[[tuple[Array, ...], Array, bool], bool],
) -> Compute:
    """Return what computes the whole contraction, on arrays without axes of one element.

    `run` gets a slice's operands, its result, and whether to add to that.
    """
    sizes, output, between = request.sizes, request.output, request.between
    kept = tuple(x for x in output if lengths[x] < sizes[x])
    summed = tuple(x for x in request.summed if lengths[x] < sizes[x])

    def compute(operands: tuple[Array, ...], result: Array) -> bool:
        for outer in _cuts(kept, sizes, lengths):
            total = target = _part(result, output, outer)
            if summed and target.dtype != between:  # which would round each partial sum
                total = np.empty(target.shape, between)
            for index, inner in enumerate(_cuts(summed, sizes, lengths)):
                parts = tuple(map(_part, operands, terms, itertools.repeat(outer | inner)))
                if not run(parts, total, index > 0):
                    return False
            if total is not target:
                quietly(np.copyto, target, total, "unsafe")
        return True

    return compute
