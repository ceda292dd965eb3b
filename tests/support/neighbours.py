"""Nearest neighbours by scoring every pair directly, in float64."""

from contextlib import contextmanager

import numpy as np

from cachegemm import _checks
from cachegemm._backends import cpu


def _sum(terms):
    """Add up the last axis as `nearest` does, so that even the closest calls can be compared."""
    sums = np.zeros((*terms.shape[:-1], 16))
    for start in range(0, terms.shape[-1], 16):
        part = terms[..., start : start + 16]
        sums[..., : part.shape[-1]] += part
    for half in (8, 4, 2, 1):
        sums = sums[..., :half] + sums[..., half:]
    return sums[..., 0]


def _scaled(vectors):
    """Split each vector into a power of two and one whose largest value is near 1."""
    _, exponents = np.frexp(np.abs(vectors).max(axis=-1, initial=0))
    return np.ldexp(vectors, -exponents[..., None]), exponents


def _centred(vectors):
    """Take each vector's mean from it. A constant one becomes zero, and a huge one is shrunk."""
    is_constant = (vectors == vectors[..., :1]).all(axis=-1, keepdims=True)
    means = _sum(vectors)[..., None] / vectors.shape[-1]
    vectors = np.where(abs(means) < 2.0**900, vectors, vectors * 2.0**-200)
    means = _sum(vectors)[..., None] / vectors.shape[-1]
    return vectors - np.where(is_constant, vectors[..., :1], means)


def _cosine(query, points):
    query, points = _scaled(query)[0], _scaled(points)[0]
    products, left, right = _sum(query * points), _sum(query * query), _sum(points * points)
    zero = ((left == 0) | (right == 0)) & ~np.isnan(products)
    return np.where(zero, 1, np.clip(1 - products / np.sqrt(left * right), 0, 2))


def _jaccard(query, points):
    query, points = query != 0, points != 0
    return (query ^ points).sum(axis=-1) / np.maximum((query | points).sum(axis=-1), 1)


_SCORES = {
    "dot": lambda query, points: -_sum(query * points),
    "cosine": _cosine,
    "correlation": lambda query, points: _cosine(_centred(query), _centred(points)),
    "cityblock": lambda query, points: _sum(abs(query - points)),
    "chebyshev": lambda query, points: np.fmax.reduce(abs(query - points), axis=-1, initial=0),
    "hamming": lambda query, points: (query != points).mean(axis=-1),
    "jaccard": _jaccard,
    "bit_hamming": lambda query, points: (query != points).sum(axis=-1),
    "bit_jaccard": _jaccard,
}
METRICS = ("euclidean", "sqeuclidean", *_SCORES)


def _scores(query, points, metric):
    """Return the scores, lowest best, and what decides between equal ones before the index does."""
    if metric in _SCORES:
        return _SCORES[metric](query, points).astype(float), np.zeros(len(points))
    squares = _sum((query - points) ** 2)
    in_range = (squares >= 2.0**-960) & (squares <= 2.0**1000)
    distances = np.sqrt(squares)
    differences, exponents = _scaled(query - points[~in_range])
    distances[~in_range] = np.ldexp(np.sqrt(_sum(differences**2)), exponents)
    return distances, np.where(in_range, squares, 0)


def directly(queries, points, k, metric, where=None, radius=None):
    """`radius` is compared with the float64 distances. `queries` may be None."""
    is_own = np.eye(len(points), dtype=bool) if queries is None else False
    queries = points if queries is None else queries
    if metric.startswith("bit_"):
        queries, points = (np.unpackbits(x.view(np.uint8), axis=-1) for x in (queries, points))
    with np.errstate(all="ignore"):
        points = points.astype(float)
        scored = [_scores(query, points, metric) for query in queries.astype(float)]
        scores, finer = np.array(scored).swapaxes(0, 1)
        values = np.where(finer, finer, scores**2) if metric == "sqeuclidean" else scores
    is_out = np.broadcast_to(is_own if where is None else is_own | ~where, scores.shape)
    sign = -1 if metric == "dot" else 1
    if radius is not None:
        is_out = is_out | ~(values <= sign * radius)
    order = np.lexsort((finer, scores, is_out))[:, :k]
    is_out, values = (np.take_along_axis(x, order, axis=1) for x in (is_out, values))
    left_over = ((0, 0), (0, k - order.shape[1]))
    return (
        sign * np.pad(np.where(is_out, np.inf, values), left_over, constant_values=np.inf),
        np.pad(np.where(is_out, -1, order), left_over, constant_values=-1),
    )


def assert_same(found, expected):
    np.testing.assert_array_equal(found[1], expected[1])
    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(found[0], expected[0].astype(found[0].dtype))


def in_little_memory(queries, points, k, metric, threads, memory, **options):
    """Search with so few bytes for candidates that a small `k` takes several rounds."""
    search = _checks.build_search(queries, points, k, metric, **options)
    return cpu.find_nearest(search, threads, memory)


@contextmanager
def bytes_at_any_size(isa=None, **tuning):
    """Like `cpu.overridden`, and small searches take the filter that is meant for large ones."""
    with cpu.overridden(isa, **tuning):
        machine = cpu.machine()
        usual, row = machine.arch, cpu.ffi.new("cg_microarch *", machine.arch[0])
        row.search.byte_width = row.search.byte_points = 1
        machine.arch = row
        try:
            yield
        finally:
            machine.arch = usual
