"""Distances by their definitions, with the error that rounding may add."""

import numpy as np

from . import data

SCIPYS = ["euclidean", "sqeuclidean", "cityblock", "chebyshev", "cosine", "correlation"]
SCIPYS += ["hamming", "jaccard"]
BITS = ["bit_hamming", "bit_jaccard"]
METRICS = SCIPYS + BITS
REALS = [data.BOOL, *data.INTEGERS, *data.HALVES, *data.FLOATS]


def points(metric, shape, dtype="float64", seed=0):
    """Return values that exercise the metric: any bytes for bits, and few values for a count."""
    dtype = np.dtype(dtype)
    if metric in BITS:
        return data.full_range(shape, "uint8", seed)
    if metric in ("hamming", "jaccard") or dtype.kind == "b":
        return data.small(shape, dtype, seed)
    return (data.full_range if dtype.kind in "iu" else data.normal)(shape, dtype, seed)


def _from_one(point, y, metric):
    if metric in ("cosine", "correlation"):
        lengths = np.sqrt((point * point).sum()) * np.sqrt((y * y).sum(1))
        return np.clip(1 - (y * point).sum(1) / lengths, 0, 2)
    if metric.endswith("jaccard"):
        return ((y != 0) ^ (point != 0)).sum(1) / np.maximum(((y != 0) | (point != 0)).sum(1), 1)
    if metric.endswith("hamming"):
        return (y != point).sum(1) / np.float64(1 if metric in BITS else len(point))
    apart = abs(y - point)
    if metric == "chebyshev":
        return np.fmax.reduce(apart, 1, initial=0)
    if metric == "cityblock":
        return apart.sum(1)
    return (apart * apart).sum(1) ** (0.5 if metric == "euclidean" else 1)


def directly(x, y, metric):
    """Return cdist's result in float64, or with None for `y` that of pdist."""
    sets = [x, x if y is None else y]
    if metric in BITS:
        sets = [np.unpackbits(np.asarray(z).view("uint8"), axis=1) for z in sets]
    left, right = (np.asarray(z).astype("float64") for z in sets)
    with np.errstate(all="ignore"):
        if metric == "correlation":
            left, right = (z - z.sum(1, keepdims=True) / z.shape[1] for z in (left, right))
        table = np.array([_from_one(point, right, metric) for point in left], "float64")
    table = table.reshape(len(left), len(right))
    return table[np.triu_indices(len(left), 1)] if y is None else table


def assert_close(result, expected, metric, width, note=""):
    """Each side rounds a sum of `width` terms. A cosine has three, and its error is absolute."""
    assert result.shape == expected.shape, note
    step = np.finfo(result.dtype).eps
    with np.errstate(over="ignore"):
        expected = expected.astype(result.dtype)
    if metric in ("cosine", "correlation"):
        relative, absolute = 0, (2 * width + 8) * step
    elif metric in ("euclidean", "sqeuclidean", "cityblock"):
        relative, absolute = (width + 3) * step, 0
    else:  # one rounding, which float32 may make twice
        relative, absolute = step * (result.dtype == "float32"), 0
    np.testing.assert_allclose(result, expected, relative, absolute, err_msg=f"{metric} {note}")


def check(module, x, y, metric, note="", **keywords):
    """Call cdist, or with None for `y` pdist, of a module or package, and check the result."""
    sets = (x,) if y is None else (x, y)
    result = getattr(module, "pdist" if y is None else "cdist")(*sets, metric, **keywords)
    assert_close(result, directly(x, y, metric), metric, np.shape(x)[1], note)
    return result
