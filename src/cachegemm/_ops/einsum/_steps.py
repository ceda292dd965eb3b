"""Has the core plan a contraction's steps, in an order of its own or of numpy's path finder."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from ..._base._dtypes import Array
from ..._machine import _native
from ._network import LETTERS, Labels, numbers
from ._request import Request

_MOST_SEARCHED = 4  # operands for which numpy tries every order; five would take milliseconds
_MOST_ORDERED = 64  # operands that the core puts in order


class Step(NamedTuple):
    """Contracts some values into a new one. Values are the operands, then each step's result."""

    places: tuple[int, ...]
    output: Labels


class Plan(NamedTuple):
    steps: list[Step]
    strides: dict[int, int]  # in elements, of a new result on the host that has no order asked


@lru_cache(maxsize=256)
def _search(subscripts: str, shapes: tuple[tuple[int, ...], ...], optimize: Any) -> Any:
    models = (np.broadcast_to(0, x) for x in shapes)
    return np.einsum_path(subscripts, *models, optimize=optimize)[0]


def _path(request: Request, terms: Sequence[Labels]) -> Any:
    """Return the positions that each step takes from the list of remaining values."""
    optimize = request.optimize
    if optimize is False or (optimize is True and len(terms) < 3):
        return [range(len(terms))]
    if optimize is True:  # numpy's limit on intermediates would leave it the hardest steps
        optimize = ("optimal" if len(terms) <= _MOST_SEARCHED else "greedy", sys.maxsize)
    letters = dict(zip(sorted({*chain(*terms)}), LETTERS, strict=False))
    *inputs, result = ("".join(letters[x] for x in sorted(y)) for y in (*terms, request.output))
    shapes = tuple(request.shape(tuple(sorted(term))) for term in terms)
    search = _search if isinstance(optimize, str | tuple) else _search.__wrapped__
    return search(f"{','.join(inputs)}->{result}", shapes, optimize)[1:]


def _groups(path: Any, operands: int, pairs: bool) -> tuple[tuple[int, ...], ...]:
    """Turn a path's positions into places among the operands and the groups' results."""
    groups: list[tuple[int, ...]] = []
    waiting = list(range(operands))
    for positions in path:
        group = [waiting[position] for position in sorted(positions)]
        waiting = [place for place in waiting if place not in group]
        while len(group) > 1 or group[0] < operands:
            taken = 2 if pairs else len(group)
            groups.append(tuple(group[:taken]))
            group[:taken] = [operands + len(groups) - 1]
        waiting += group
    if len(waiting) > 1 or not groups:
        raise ValueError("the path leaves operands over")
    return tuple(groups)


def _model(strides: Mapping[int, int], sizes: Mapping[int, int]) -> Array:
    """Return an array that is never read. An empty axis counts as a short one."""
    shape = [sizes[label] or 2 for label in strides]
    return np.lib.stride_tricks.as_strided(np.empty(1, bool), shape, [*strides.values()])


def plan_of(request: Request, tensors: Sequence[Mapping[int, int]], pairs: bool) -> Plan | None:
    """Take each operand's `strides_by_label`. Return None if `optimize` is at fault.

    With `pairs`, the order is always numpy's, and no step takes more than two values.
    """
    terms, summed = [tuple(strides) for strides in tensors], sorted(request.summed)
    is_free = request.optimize is True and not pairs and 1 < len(terms) <= _MOST_ORDERED
    try:
        groups = () if is_free else _groups(_path(request, terms), len(terms), pairs)
    except (TypeError, ValueError, KeyError, IndexError, RuntimeError):
        return None
    models = tuple(_model(strides, request.sizes) for strides in tensors)
    labels = numbers(terms, request.output, summed)
    found = _native.plan_steps(models, labels, groups, request.order is None)
    if found is None:
        return None
    steps, bits = [], {label: 1 << i for i, label in enumerate((*request.output, *summed))}
    for places, kept in found[0]:
        met = [*chain(*(terms[place] for place in places))]
        stack_first = sorted(dict.fromkeys(met), key=met.count, reverse=True)
        terms.append(tuple(label for label in stack_first if kept & bits[label]))
        steps.append(Step(tuple(places), terms[-1]))
    steps[-1] = steps[-1]._replace(output=request.output)
    return Plan(steps, dict(zip(request.output, found[1], strict=True)))
