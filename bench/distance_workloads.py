"""Ordinary programs around scipy's cdist and pdist, which know nothing of cachegemm.

For each name on standard input this runs that program, and prints its seconds and a figure that
depends on its distances.
"""

import numpy as np
from on_request import serve
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist, pdist
from sklearn import metrics


def clusters(n, d, seed=0):
    """Return points around ten centres, and the centre of each."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(10, size=n)
    return np.random.default_rng(0).random((10, d))[labels] + rng.standard_normal((n, d)), labels


def neighbours():
    (train, labels), (test, truth) = clusters(4000, 256), clusters(1000, 256, 1)
    return lambda: (labels[cdist(test, train, "cosine").argmin(1)] == truth).mean()


def k_means():
    points = clusters(20_000, 64)[0]

    def run():
        centres = points[:64]
        for _ in range(10):
            nearest = cdist(points, centres, "sqeuclidean").argmin(1)
            centres = np.array([points[nearest == i].mean(0) for i in range(len(centres))])
        return abs(centres).mean()

    return run


def linkage():
    profiles = clusters(2000, 500)[0]
    return lambda: hierarchy.linkage(profiles, "average", "correlation")[:, 2].sum()


def silhouette():
    points, labels = clusters(3000, 128)
    return lambda: metrics.silhouette_score(points, labels, metric="cityblock")


def energy_distance():
    x, y = (clusters(1500, 256, seed)[0] for seed in range(2))
    return lambda: 2 * cdist(x, y).mean() - pdist(x).mean() - pdist(y).mean()


def fingerprints():
    bits = np.random.default_rng(0).random((1000, 1024)) < 0.1
    return lambda: (pdist(bits, "jaccard") < 0.92).sum()


def chamfer():
    x, y = (clusters(5000, 3, seed)[0] for seed in range(2))

    def run():
        table = cdist(x, y)
        return table.min(0).mean() + table.min(1).mean()

    return run


if __name__ == "__main__":
    serve(lambda name: globals()[name]())
