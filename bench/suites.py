"""The groups of whole programs that the scoreboard times under `cachegemm run`."""

from __future__ import annotations

from typing import NamedTuple


class Suite(NamedTuple):
    workloads: str  # the file in this folder that has the programs
    programs: dict[str, tuple[str, float]]  # each one's title, and how far rounding may move it
    needs: str  # the module without which it is skipped
    packages: tuple[str, ...]  # whose versions the record names
    rounds: int = 5
    shows_variable: bool = False  # it also times what OPENBLAS_THREAD_TIMEOUT gains by itself


NUMPY = {
    "float16_layers": ("`float16` layers, 512 wide", 1e-3),
    "integer_matrix_power": ("`matrix_power` of a 450x450 `int64` matrix", 0),
    "einsum_contractions": ("plain `einsum` of 4-axis tensors, 28 a side", 1e-9),
    "stacks_of_3x3": ("stacks of 20,000 3x3 matrices", 1e-9),
    "nmf": ("scikit-learn's NMF (`mu`), 4000x1500, 10 components", 1e-9),
    "randomized_svd": ("scikit-learn's randomized SVD, 8000x2000, 10 components", 1e-9),
    "lobpcg": ("scipy's `lobpcg`, dense 3000x3000, 8 vectors", 1e-9),
    "mlp_training": ("training a 784-256-10 perceptron, `float32`", 1e-3),
    "between_factorisations": ("products between `solve`, `cholesky` and `qr`", 1e-9),
    "three_vectors": ("a loop of 3-vector `dot` and `@`", 1e-9),
}
SCIENCE = {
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
TORCH = {
    "encoder": ("MiniLM, 8 texts of 128 tokens", 1e-4),
    "encoder_training": ("a training step of MiniLM", 1e-3),
    "perceptron_training": ("training a 784-1024-1024-10 perceptron", 1e-4),
    "vit": ("ViT-Base, one image", 1e-4),
    "whisper": ("Whisper tiny, 30 s of sound", 1e-4),
    "decoder": ("GPT-2, token by token", 1e-4),
    "encoder_float16": ("MiniLM in `float16`", 2e-3),
    "encoder_bfloat16": ("MiniLM in `bfloat16`", 2e-2),
    "resnet": ("ResNet-50, one image", 1e-4),
    "lstm": ("an LSTM of two layers", 1e-4),
    "tiny_matrices": ("a loop over 4x4 matrices", 0),
}
DISTANCES = {
    "neighbours": ("the nearest of 4,000 points by cosine, 1,000 times, 256 wide", 0),
    "k_means": ("k-means by `cdist`, 20,000x64, 64 centres", 1e-9),
    "linkage": ("scipy's `linkage` by correlation, 2,000x500", 1e-9),
    "silhouette": ("scikit-learn's `silhouette_score` by cityblock, 3,000x128", 1e-9),
    "energy_distance": ("the energy distance of two samples, 1,500x256", 1e-9),
    "fingerprints": ("similar pairs among 1,000 fingerprints of 1,024 bools", 0),
    "chamfer": ("the chamfer distance of two clouds, 5,000x3", 1e-9),
}

SUITES = {
    "programs": Suite(
        "workloads.py", NUMPY, "sklearn", ("numpy", "scipy", "scikit-learn"), 5, True
    ),
    "science-programs": Suite(
        "science_workloads.py",
        SCIENCE,
        "statsmodels",
        ("numpy", "scipy", "scikit-learn", "statsmodels"),
        7,
        True,
    ),
    "torch-programs": Suite(
        "torch_workloads.py", TORCH, "transformers", ("torch", "transformers"), 9
    ),
    "distance-programs": Suite(
        "distance_workloads.py", DISTANCES, "sklearn", ("scipy", "scikit-learn")
    ),
}
