"""Times programs around scikit-learn, scipy and statsmodels under `cachegemm run`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

from .programs import QUICK_ROUNDS, ROUNDS, measure_without_imports
from .records import Row

WORKLOADS = Path(__file__).with_name("science_workloads.py")

# Each workload's title, and how far rounding may move its figure.
PROGRAMS = {
    "clustering": ("scikit-learn's `KMeans`, 100,000x50, 20 centres", 1e-9),
    "pca": ("`PCA`, 20,000x784, 50 components", 1e-9),
    "logistic_regression": ("`LogisticRegression`, 20,000x200, 10 classes", 1e-6),
    "ridge_cross_validation": ("`cross_val_score` of `Ridge`, 20,000x300", 1e-9),
    "nearest_neighbours": ("`KNeighborsClassifier`, 5,000 queries in 30,000x64", 0),
    "perceptron": ("`MLPClassifier` of 128 and 64 units, 10,000x100", 1e-6),
    "gaussian_mixture": ("`GaussianMixture`, 10,000x30, 8 components", 1e-9),
    "least_squares": ("scipy's `least_squares`, 8,000 points, 30 parameters", 1e-6),
    "truncated_svd": ("`svds` of a dense 5,000x1,000, 20 values", 1e-9),
    "robust_ols": ("statsmodels' `OLS` with robust errors, 100,000x50", 1e-9),
    "logit": ("`Logit`, 100,000x40", 1e-9),
    "seasonal_arima": ("`SARIMAX` of 300 months", 1e-5),
}


def measure(names: Sequence[str], thread_counts: Sequence[int], quick: bool) -> Iterator[Row]:
    tolerances = {name: PROGRAMS[name][1] for name in names}
    rounds = QUICK_ROUNDS if quick else ROUNDS
    return measure_without_imports(WORKLOADS, tolerances, thread_counts, rounds)
