"""Reads subscripts and axes: which of the operands' axes meet, and which the result keeps."""

from __future__ import annotations

import operator
import re
from collections.abc import Iterable, Sequence, Sized
from functools import lru_cache
from itertools import chain
from typing import Any, NamedTuple, TypeAlias

from ..._base._problem import Shape
from ..._base._tracing import outside_compiler

# A letter's label is its ASCII code. The axes of an ellipsis have smaller numbers.
Labels: TypeAlias = tuple[int, ...]

LETTERS = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"  # numpy's order, for sublists
_TERM = r"([a-zA-Z ]*)(\.\.\.)?([a-zA-Z ]*)"


class Network(NamedTuple):
    inputs: tuple[Labels, ...]
    output: Labels
    summed: Labels  # in the order of mode "reproducible"
    broadcasts: bool  # an axis of one element stretches to meet a longer one


def spelled(form: Any, operands: int) -> str | None:
    """Return einsum's subscripts as text, given them or else the tuple of its sublists."""
    if isinstance(form, str | bytes):
        return form if isinstance(form, str) else form.decode("latin-1")

    def letter(item: Any) -> str:
        if item is Ellipsis:
            return "..."
        if isinstance(item, bool) or operator.index(item) < 0:
            raise IndexError(item)
        return LETTERS[operator.index(item)]

    if not all(isinstance(sublist, Sized) for sublist in form):  # which reading would use up
        return None
    try:
        terms = ["".join(map(letter, sublist)) for sublist in form]
    except (TypeError, IndexError):
        return None
    return f"{','.join(terms[:-1])}->{terms[-1]}" if len(form) > operands else ",".join(terms)


def _parts(term: str) -> tuple[Labels, bool, Labels] | None:
    found = re.fullmatch(_TERM, term)
    if not found:
        return None
    before, after = (tuple(found[part].replace(" ", "").encode()) for part in (1, 3))
    return before, bool(found[2]), after


@lru_cache(maxsize=1024)
def from_subscripts(subscripts: str, ranks: tuple[int, ...]) -> Network | None:
    """Read subscripts for operands with these numbers of axes."""
    left, arrow, right = subscripts.partition("->")
    terms = left.split(",")
    if len(terms) != len(ranks):
        return None
    letters: list[int] = []
    inputs, widest = [], 0
    for parts, rank in zip(map(_parts, terms), ranks, strict=True):
        unnamed = rank - len(parts[0] + parts[2]) if parts else -1
        if not parts or unnamed < 0 or (unnamed and not parts[1]):
            return None
        inputs.append((*parts[0], *range(unnamed)[::-1], *parts[2]))
        letters += parts[0] + parts[2]
        widest = max(widest, unnamed)
    single = tuple(sorted(x for x in letters if letters.count(x) == 1))
    parts = _parts(right) if arrow else ((), True, single)
    if not parts or (widest and not parts[1]):
        return None
    output = (*parts[0], *range(widest)[::-1], *parts[2])
    if len(set(output)) < len(output) or not {*parts[0], *parts[2]} <= set(letters):
        return None
    summed = tuple(x for x in dict.fromkeys(letters) if x not in output)
    return Network(tuple(inputs), output, summed, broadcasts=True)


def numbers(inputs: Iterable[Labels], output: Labels, summed: Sequence[int]) -> bytes:
    """Give the label of each operand's axes as a number, and then the count of the result's axes.

    The result's labels come first. numpy's iterator has the summed ones sorted.
    """
    return bytes([*map([*output, *summed].index, chain(*inputs)), len(output)])


@lru_cache(maxsize=1 << 14)  # a tensor network may take thousands of subscripts in turn
@outside_compiler
def numbered(form: Any, ranks: bytes) -> bytes | None:
    """Return the `numbers` of a call of einsum, or None if its subscripts are at fault."""
    subscripts = spelled(form, len(ranks))
    network = None if subscripts is None else from_subscripts(subscripts, tuple(ranks))
    return network and numbers(network.inputs, network.output, sorted(network.summed))


def _axis_list(axes: Any, rank: int) -> list[int]:
    given = [operator.index(x) for x in (axes if isinstance(axes, Iterable) else [axes])]
    return [range(rank)[x] for x in given]


def from_axes(axes: Any, ranks: tuple[int, int]) -> Network | None:
    """Read tensordot's `axes`."""
    try:
        if not isinstance(axes, Iterable):
            axes = range(-axes, 0), range(axes)
        left, right = (_axis_list(x, rank) for x, rank in zip(axes, ranks, strict=True))
    except (TypeError, ValueError, IndexError):
        return None
    if not len(left) == len(right) == len(set(left)) == len(set(right)):
        return None
    summed = tuple(range(-len(left), 0))
    a = tuple(summed[left.index(x)] if x in left else x for x in range(ranks[0]))
    b = tuple(summed[right.index(x)] if x in right else ranks[0] + x for x in range(ranks[1]))
    return Network((a, b), tuple(x for x in a + b if x >= 0), summed, broadcasts=False)


def sizes_of(network: Network, shapes: Iterable[Shape]) -> dict[int, int] | None:
    """Return each label's size, if the operands agree on them."""
    sizes: dict[int, int] = {}
    for labels, shape in zip(network.inputs, shapes, strict=True):
        own = dict(zip(labels, shape, strict=True))
        if shape != tuple(own[label] for label in labels):  # a diagonal does not broadcast
            return None
        for label, size in own.items():
            known = sizes.setdefault(label, size)
            if known != size and not (network.broadcasts and 1 in (known, size)):
                return None
            sizes[label] = size if known == 1 else known
    return sizes
