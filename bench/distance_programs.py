"""Times programs around scipy's distances under `cachegemm run` against plain `python`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

from .programs import QUICK_ROUNDS, ROUNDS, measure_without_imports
from .records import Row

WORKLOADS = Path(__file__).with_name("distance_workloads.py")

# Each workload's title, and how far rounding may move its figure.
PROGRAMS = {
    "neighbours": ("the nearest of 4,000 points by cosine, 1,000 times, 256 wide", 0),
    "k_means": ("k-means by `cdist`, 20,000x64, 64 centres", 1e-9),
    "linkage": ("scipy's `linkage` by correlation, 2,000x500", 1e-9),
    "silhouette": ("scikit-learn's `silhouette_score` by cityblock, 3,000x128", 1e-9),
    "energy_distance": ("the energy distance of two samples, 1,500x256", 1e-9),
    "fingerprints": ("similar pairs among 1,000 fingerprints of 1,024 bools", 0),
    "chamfer": ("the chamfer distance of two clouds, 5,000x3", 1e-9),
}


def measure(names: Sequence[str], thread_counts: Sequence[int], quick: bool) -> Iterator[Row]:
    tolerances = {name: PROGRAMS[name][1] for name in names}
    rounds = QUICK_ROUNDS if quick else ROUNDS
    return measure_without_imports(WORKLOADS, tolerances, thread_counts, rounds)
