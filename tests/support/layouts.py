"""Copies of an array in every memory layout that gemm accepts."""

import contextlib

import numpy as np

_FILLER = 0x7B  # a large value in every type, so that a stray read spoils the result


def _filled(shape, dtype, order="C"):
    memory = np.full(int(np.prod(shape)) * dtype.itemsize, _FILLER, np.uint8)
    return memory.view(dtype).reshape(shape, order=order)


def _window(steps, order="C"):
    """Make views with these steps on the last axes, in the middle of a larger array."""

    def make(shape, dtype):
        per_axis = ((1,) * len(shape) + steps)[len(steps) :]
        pairs = list(zip(shape, per_axis, strict=True))
        whole = _filled([size * abs(step) + 3 for size, step in pairs], dtype, order)
        inside = whole[(*(slice(1, 1 + size * abs(step)) for size, step in pairs), ...)]
        return inside[(*(slice(None, None, step) for step in per_axis), ...)]

    return make


def _unaligned(shape, dtype):
    memory = _filled([int(np.prod(shape)) * dtype.itemsize + 1], np.dtype(np.uint8))
    return memory[1:].view(dtype).reshape(shape)


def _swapped(shape, dtype):
    return _filled(shape, dtype if dtype.name == "bfloat16" else dtype.newbyteorder())


LAYOUTS = {
    "C": _filled,
    "F": lambda shape, dtype: _filled(shape, dtype, "F"),
    "range": _window((1, 1)),
    "F range": _window((1, 1), "F"),
    "row steps": _window((2, 1)),
    "column steps": _window((1, 3)),
    "both steps": _window((3, 2)),
    "F steps": _window((2, 3), "F"),
    "reversed": _window((-1, -1, -1)),
    "reversed rows": _window((-2, 1)),
    "unaligned": _unaligned,
    "swapped": _swapped,
    "record field": lambda shape, dtype: _filled(shape, np.dtype([("tag", "u1"), ("x", dtype)]))[
        "x"
    ],
}


def laid_out(values, layout):
    view = LAYOUTS[layout](values.shape, values.dtype)
    view[...] = values
    return view


def allocation(view):
    while view.base is not None:
        view = view.base
    return view


@contextlib.contextmanager
def only_writes(view):
    """Assert that the block changes no byte of `view`'s allocation, save the view's own."""
    memory = allocation(view)
    before, own = memory.tobytes(), view.copy()
    yield
    written = view.copy()
    view[...] = own
    assert memory.tobytes() == before, "bytes between the view's elements changed"
    view[...] = written
