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


def _scores(query, points, metric):
    if metric == "euclidean":
        return _sum((query - points) ** 2)
    products = _sum(query * points)
    if metric == "dot":
        return -products
    left, right = _sum(query * query), _sum(points * points)
    both = left * right
    normal = np.isfinite(both) & (both >= np.finfo(float).tiny)
    lengths = np.where(normal, np.sqrt(both), np.sqrt(left) * np.sqrt(right))
    zero = ((left == 0) | (right == 0)) & ~np.isnan(products)
    return np.where(zero, 1, np.clip(1 - products / lengths, 0, 2))


def directly(queries, points, k, metric):
    with np.errstate(all="ignore"):
        points = points.astype(float)
        scores = np.array([_scores(query, points, metric) for query in queries.astype(float)])
        indices = np.argsort(scores, axis=1, kind="stable")[:, :k]
        best = np.take_along_axis(scores, indices, axis=1)
        return {"euclidean": np.sqrt(best), "cosine": best, "dot": -best}[metric], indices


def assert_same(found, expected):
    np.testing.assert_array_equal(found[1], expected[1])
    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(found[0], expected[0].astype(found[0].dtype))


def in_little_memory(queries, points, k, metric, threads, memory):
    """Search with so few bytes for candidates that a small `k` takes several rounds."""
    return cpu.find_nearest(_checks.build_search(queries, points, k, metric), threads, memory)
