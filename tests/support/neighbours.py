"""Nearest neighbours by scoring every pair directly, in float64."""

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


def _scores(query, points, metric):
    """Return the scores, lowest best, and what decides between equal ones before the index does."""
    if metric == "euclidean":
        differences, exponents = _scaled(query - points)
        squares = _sum((query - points) ** 2)
        in_range = (squares >= 2.0**-960) & (squares <= 2.0**1000)
        return np.ldexp(np.sqrt(_sum(differences**2)), exponents), np.where(in_range, squares, 0)
    if metric == "dot":
        return -_sum(query * points), np.zeros(len(points))
    query, points = _scaled(query)[0], _scaled(points)[0]
    products, left, right = _sum(query * points), _sum(query * query), _sum(points * points)
    zero = ((left == 0) | (right == 0)) & ~np.isnan(products)
    distances = np.clip(1 - products / np.sqrt(left * right), 0, 2)
    return np.where(zero, 1, distances), np.zeros(len(points))


def directly(queries, points, k, metric):
    with np.errstate(all="ignore"):
        points = points.astype(float)
        scored = [_scores(query, points, metric) for query in queries.astype(float)]
        scores, finer = np.array(scored).swapaxes(0, 1)
        indices = np.lexsort((finer, scores))[:, :k]
        best = np.take_along_axis(scores, indices, axis=1)
        return -best if metric == "dot" else best, indices


def assert_same(found, expected):
    np.testing.assert_array_equal(found[1], expected[1])
    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(found[0], expected[0].astype(found[0].dtype))


def in_little_memory(queries, points, k, metric, threads, memory):
    """Search with so few bytes for candidates that a small `k` takes several rounds."""
    return cpu.find_nearest(_checks.build_search(queries, points, k, metric), threads, memory)
