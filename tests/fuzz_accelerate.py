"""The fuzzer's comparison of `accelerate` with plain numpy: results, layouts and peak memory."""

import tracemalloc
import warnings
from unittest import mock

import numpy as np
import threadpoolctl
from acceleration.helpers import taking_all
from contractions.drawing import draw, laid_out
from support import data

from cachegemm import accelerate
from cachegemm._checks import _pieces
from cachegemm._ops.einsum import _slices

CONTROLLER = threadpoolctl.ThreadpoolController()
TYPES = "fffddDFlqiBh?"
INTERMEDIATES = 1 << 16  # the limit while fuzzing, so that small cases need slices
ALLOWANCE = 1 << 20  # for those, for plans, and for the pieces in which operands are scanned


def _scaled(rng, x):
    """Sums of positive numbers times a power of two are exact, or overflow, in any order."""
    if x.dtype.kind != "f":
        return x
    top = np.finfo(x.dtype).maxexp
    large, tiny = rng.choice([top * 7 // 10, top - 4, 90]), rng.choice([-top * 7 // 10, -90])
    exponent = rng.choice([large, tiny, 0], p=[0.45, 0.45, 0.1])
    x[...] = np.ldexp(np.abs(x), exponent)
    return x


def _einsum(rng, dtypes):
    sides, keywords = (1, 2, 3, 8, 24, 60), {"order": str(rng.choice(list("KCFA")))}
    keywords = keywords if rng.random() < 0.4 else {}  # a call without any is planned in C
    subscripts, operands = draw(rng, dtypes, sides=sides, most_work=2_000_000)
    if rng.random() < 0.3:  # moments, whose pairs of factors are far larger than any operand
        count, width = rng.integers(500, 3000), rng.integers(8, 20)
        subscripts = str(rng.choice(["ni,nj,nk->ijk", "in,jn,nk->kij", "ni,nj,ij->n"]))
        sizes = dict.fromkeys("ijk", width) | {"n": count}
        terms = subscripts.split("->")[0].split(",")
        operands = [data.small(tuple(sizes[x] for x in term), dtypes[0]) for term in terms]
    if rng.random() < 0.6 and dtypes[0].kind == "f" and all(x.dtype == dtypes[0] for x in operands):
        operands = [_scaled(rng, x) for x in operands]
    elif rng.random() < 0.2 and operands[-1].ndim:  # numpy takes such a factor out of its sums
        operands[-1] = np.broadcast_to(operands[-1][..., :1], operands[-1].shape)
    if rng.random() < 0.25 and all(x.dtype.kind != "c" for x in operands):
        keywords |= {"dtype": "float32", "casting": "same_kind"}
    return np.einsum, (subscripts, *operands), keywords


def _product(rng, dtypes):
    function = [np.matmul, np.dot, np.inner, np.ndarray.dot][rng.integers(4)]
    m, n, k = rng.choice([1, 2, 7, 33, 70], 3)
    left = [(k,), (m, k), (3, m, k), (2, 3, m, k)][rng.integers(4)]
    matrix = (n, k) if function is np.inner else (k, n)
    right = [(k,), matrix, matrix, (2, 1, *matrix)][rng.integers(4)]
    a, b = (laid_out(rng, data.small(*x)) for x in zip((left, right), dtypes, strict=True))
    return function, (_scaled(rng, a), _scaled(rng, b)) if a.dtype == b.dtype else (a, b), {}


def _tensordot(rng, dtypes):
    summed, *kept = (list(rng.choice([1, 2, 5, 17], rng.integers(3))) for _ in range(3))
    orders = [list(rng.permutation(len(summed + x))) for x in kept]
    shapes = [tuple((summed + x)[i] for i in order) for x, order in zip(kept, orders, strict=True)]
    a, b = (laid_out(rng, np.asarray(data.small(*x))) for x in zip(shapes, dtypes, strict=True))
    axes = [
        [order.index(x) - len(order) * int(rng.integers(2)) for x in range(len(summed))]
        for order in orders
    ]
    return (
        np.tensordot,
        (*((_scaled(rng, a), _scaled(rng, b)) if a.dtype == b.dtype else (a, b)), axes),
        {},
    )


def _observed(function, arguments, keywords):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        tracemalloc.start()
        try:
            return function(*arguments, **keywords), tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()


def _layout(x):
    strides = [stride for stride, size in zip(x.strides, x.shape, strict=True) if size > 1]
    return type(x), x.dtype.char, x.shape, strides if x.size else None


def check(seed):
    rng = np.random.default_rng(seed)
    dtypes = [np.dtype(TYPES[i]) for i in rng.integers(len(TYPES), size=2)]
    dtypes[1] = dtypes[rng.random() < 0.4]
    drawer = rng.choice([_einsum, _product, _tensordot], p=[0.6, 0.25, 0.15])
    function, arguments, keywords = drawer(rng, dtypes)
    described = [(x.dtype, x.shape, x.strides) if hasattr(x, "shape") else x for x in arguments]
    note = f"seed {seed}: {function.__name__} of {described} with {keywords}"
    expected, numpys_peak = _observed(function, arguments, keywords)
    with (
        mock.patch.object(_slices, "_MOST_BYTES", INTERMEDIATES),
        mock.patch.object(_pieces, "PIECE_ELEMENTS", 1 << 12),
        CONTROLLER.limit(limits=int(rng.choice([1, 2, 4, 8]))),
        (taking_all if rng.random() < 0.6 else accelerate)(),
    ):
        result, peak = _observed(function, arguments, keywords)
    assert _layout(result) == _layout(expected), note
    if not np.array_equal(result, expected, equal_nan=True):
        # numpy's own products may leave the range on the way, where the steps do not.
        assert function is np.einsum, note
        wide = [x.astype(np.float64 if x.itemsize < 8 else np.longdouble) for x in arguments[1:]]
        with np.errstate(all="ignore"):
            exact = np.einsum(arguments[0], *wide).astype(expected.dtype)
        assert np.array_equal(result, exact), note
    unsliced = _slices._MOST_BYTES if function is np.einsum and not keywords else 0
    assert peak <= numpys_peak + expected.nbytes + ALLOWANCE + unsliced, f"{peak} bytes, {note}"
