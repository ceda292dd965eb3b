"""Orders a network of tensors into steps, by numpy's path finder."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from ._network import LETTERS, Labels

_MOST_SEARCHED = 4  # operands for which every order is tried; five would take milliseconds


class Step(NamedTuple):
    """Contracts some values into a new one. Values are the operands, then each step's result."""

    places: tuple[int, ...]
    output: Labels


@lru_cache(maxsize=256)
def _search(subscripts: str, shapes: tuple[tuple[int, ...], ...], optimize: Any) -> Any:
    return np.einsum_path(subscripts, *(np.broadcast_to(0, x) for x in shapes), optimize=optimize)[
        0
    ]


def _path(terms: Sequence[Labels], output: Labels, sizes: Mapping[int, int], optimize: Any) -> Any:
    """Return the positions that each step takes from the list of remaining values."""
    if optimize is False or (optimize is True and len(terms) < 3):
        return [range(len(terms))]
    if optimize is True:  # numpy's limit on intermediates would leave it the hardest steps
        optimize = ("optimal" if len(terms) <= _MOST_SEARCHED else "greedy", sys.maxsize)
    letters = dict(zip(sorted({*chain(*terms)}), LETTERS, strict=False))
    *inputs, result = ("".join(letters[x] for x in sorted(term)) for term in (*terms, output))
    shapes = tuple(tuple(sizes[x] for x in sorted(term)) for term in terms)
    search = _search if isinstance(optimize, str | tuple) else _search.__wrapped__
    return search(f"{','.join(inputs)}->{result}", shapes, optimize)[1:]


def steps_of(
    terms: Sequence[Labels], output: Labels, sizes: Mapping[int, int], optimize: Any, pairs: bool
) -> list[Step] | None:
    """Order operands whose labels are all different and longer than 1.

    What one operand of a pair alone sums over is summed first. With `pairs`, no step takes more.
    """
    try:
        path = _path(terms, output, sizes, optimize)
    except (TypeError, ValueError, KeyError, IndexError, RuntimeError):
        return None
    terms, steps, waiting = list(terms), [], list(range(len(terms)))

    def add(places: Sequence[int], needed: set[int]) -> int:
        labels = list(chain(*(terms[place] for place in places)))
        stack_first = sorted(dict.fromkeys(labels), key=lambda x: -labels.count(x))
        terms.append(tuple(x for x in stack_first if x in needed))
        steps.append(Step(tuple(places), terms[-1]))
        return len(terms) - 1

    def trimmed(place: int, needed: set[int]) -> int:
        return place if needed.issuperset(terms[place]) else add([place], needed)

    for positions in path:
        group = [waiting[position] for position in sorted(positions)]
        waiting = [place for place in waiting if place not in group]
        while len(group) == 2 or (pairs and len(group) > 2):
            a, b, *group = group
            needed = {*output, *chain(*(terms[place] for place in group + waiting))}
            pair = trimmed(a, needed.union(terms[b])), trimmed(b, needed.union(terms[a]))
            group.insert(0, add(pair, needed))
        if len(group) > 1 or len(positions) == 1:
            group = [add(group, {*output, *chain(*(terms[place] for place in waiting))})]
        waiting += group
    return [*steps[:-1], steps[-1]._replace(output=output)] if len(waiting) == 1 else None
