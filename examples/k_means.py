"""Lloyd's k-means, whose costly step is to find each sample's nearest centre."""

import numpy as np
from timing import compare, size_argument

import cachegemm

WIDTH, CLUSTERS, STEPS = 32, 128, 5


def assign(samples, centres):
    return cachegemm.nearest(samples, centres)[1][:, 0]


def assign_with_numpy(samples, centres):
    return np.argmin((centres**2).sum(axis=1) / 2 - samples @ centres.T, axis=1)


def k_means(samples, centres, assign):
    """Return each sample's cluster. A centre that has no samples stays where it is."""
    columns = np.ascontiguousarray(samples.T)
    for _ in range(STEPS):
        labels = assign(samples, centres)
        sizes = np.bincount(labels, minlength=CLUSTERS)[:, None]
        sums = np.transpose([np.bincount(labels, column, CLUSTERS) for column in columns])
        centres = np.where(sizes, sums / np.maximum(sizes, 1), centres).astype(np.float32)
    return labels


rng = np.random.default_rng(0)
true_centres = 4 * rng.standard_normal((CLUSTERS, WIDTH), np.float32)
truth = rng.integers(CLUSTERS, size=size_argument(__doc__, "samples", 200_000))
samples = true_centres[truth] + rng.standard_normal((len(truth), WIDTH), np.float32)
guess = true_centres + rng.standard_normal((CLUSTERS, WIDTH), np.float32)

ours, numpys = compare(
    f"{STEPS} steps of {CLUSTERS} means over {len(samples)} samples",
    lambda: k_means(samples, guess, assign),
    lambda: k_means(samples, guess, assign_with_numpy),
)
assert (ours == truth).all()
assert (numpys == truth).all()

# Far from the origin, numpy's shortcut subtracts large numbers, and loses the small differences.
far_samples, far_centres = samples + 30_000, true_centres + 30_000
right = [np.mean(f(far_samples, far_centres) == truth) for f in (assign, assign_with_numpy)]
print(f"Assigned rightly 30,000 from the origin: cachegemm {right[0]:.0%}, numpy {right[1]:.0%}")
assert right[0] == 1
