"""Hands the steps of a contraction of numpy arrays to the core, converted and sliced if need be."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from ..._base._dtypes import KINDS, Array, type_code
from ..._base._float_errors import quietly
from ..._base._options import MODES
from ..._machine import _native
from ._network import Labels, numbers
from ._originals import plain_einsum
from ._request import Compute, Request
from ._slices import in_slices, slice_lengths
from ._steps import Step


class _Steps:
    """Computes on arrays that lack the axes of one element, or on slices of them."""

    def __init__(
        self,
        request: Request,
        steps: Sequence[Step],
        terms: Sequence[Labels],
        operands: Sequence[Array],
        result: Array,
    ) -> None:
        dtype, self._between = request.dtype.newbyteorder("="), request.between
        self._dtype, self._codes = dtype, {x: type_code(x) for x in (result.dtype, self._between)}
        # These would lose something in the type of the products, and so are converted first.
        self.narrowed = [
            place
            for place, x in enumerate(operands)
            if x.dtype.name not in KINDS or not np.can_cast(x.dtype, dtype)
        ]
        summed = request.summed if request.is_promised else sorted(request.summed)
        self._network = (
            numbers(terms, request.output, summed),
            bytes(
                type_code(dtype if i in self.narrowed else x.dtype) for i, x in enumerate(operands)
            ),
            self._between.num,
            tuple(step.places for step in steps),
            MODES.index(request.mode),
            request.threads or 0,
        )
        self.gains, by_numpy = True, 0  # over numpy's one loop; a bit for each step left to it
        if not request.is_promised:
            arrays = tuple(x.squeeze() for x in operands), result.squeeze()
            self.gains, by_numpy = _native.weigh_steps(self._network, *arrays, type_code(dtype))
        loop = partial(plain_einsum, dtype=self._between, casting="unsafe")
        self._how = by_numpy, loop, request.as_one_loop and not request.is_promised
        self.ends_in_loop = len(steps[-1].places) > 2

    def run(self, arrays: tuple[Array, ...], target: Array, adds: bool = False) -> bool:
        """With `adds`, the result is added to what `target` holds."""
        if self.ends_in_loop and (adds or target.dtype != self._between):
            part = np.empty_like(target, self._between)  # numpy's buffers would round partial sums
            done = self.run(arrays, part)
            quietly(np.copyto, target, quietly(np.add, part, target) if adds else part, "unsafe")
            return done
        if self.narrowed:
            arrays = tuple(
                quietly(x.astype, self._dtype) if place in self.narrowed else x
                for place, x in enumerate(arrays)
            )
        code = self._codes[target.dtype]
        return _native.compute_steps(self._network, arrays, target, code, *self._how, adds)


def _zeros(_: tuple[Array, ...], result: Array) -> bool:
    result.fill(0)
    return True


def computation(
    request: Request, steps: Sequence[Step], operands: Sequence[Array], result: Array
) -> Compute | None:
    """Return what computes operands like these into such a result, or None for numpy's one loop."""
    if 0 in request.sizes.values():
        return _zeros
    # numpy's loop would round each partial sum of a half type, and misread a swapped one.
    suits_loop = request.dtype == request.between and not request.is_promised
    if suits_loop and len(steps) == 1 and len(operands) != 2:
        return None
    terms = [
        tuple(label for label, size in zip(labels, x.shape, strict=True) if size != 1)
        for labels, x in zip(request.network.inputs, operands, strict=True)
    ]
    core = _Steps(request, steps, terms, operands, result)
    if suits_loop and request.may_be_one_loop and not core.gains:
        return None
    lengths = slice_lengths(request, terms, steps, core.narrowed)
    compute: Compute = core.run
    if lengths != request.sizes:
        compute = in_slices(request, terms, lengths, core.run)
    if lengths != request.sizes or core.narrowed or core.ends_in_loop:
        compute = _native.in_default_float_mode(compute)
    if all(1 not in x.shape for x in (*operands, result)):
        return compute
    return lambda arrays, target: compute(tuple(x.squeeze() for x in arrays), target.squeeze())
