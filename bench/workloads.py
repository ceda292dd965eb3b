"""Ordinary numpy programs, which know nothing of cachegemm: `python bench/workloads.py NAME`.

Each prints a figure that depends on its products, so that two runs can be compared. Without
a name, this runs and times the programs that standard input names.
"""

import sys

import numpy as np
from on_request import serve


def float16_layers(rng):
    x = rng.standard_normal((64, 512), "float32").astype("float16")
    weights = (rng.standard_normal((512, 512), "float32") / 16).astype("float16")
    for _ in range(8):
        x = np.maximum(x @ weights, 0)
    return x.mean(dtype=float)


def integer_matrix_power(rng):
    adjacency = (rng.random((450, 450)) < 0.01).astype(np.int64)
    return np.linalg.matrix_power(adjacency, 15).trace()


def einsum_contractions(rng):
    amplitudes, integrals = rng.random((2, 28, 28, 28, 28))
    ladder = np.einsum("ijcd,abcd->ijab", amplitudes, integrals)
    ring = np.einsum("ikac,kbcj->ijab", amplitudes, integrals)
    return (ladder + ring).mean()


def stacks_of_3x3(rng):
    steps = np.linalg.qr(rng.standard_normal((20_000, 3, 3)))[0]
    frames = steps
    for _ in range(250):
        frames = frames @ steps
    return abs(frames).mean()


def nmf(rng):
    from sklearn.decomposition import NMF

    model = NMF(10, solver="mu", init="random", max_iter=40, tol=0, random_state=0)
    return model.fit(rng.random((4000, 1500))).reconstruction_err_


def randomized_svd(rng):
    from sklearn.utils import extmath

    data = rng.random((8000, 2000))
    return extmath.randomized_svd(data, 10, random_state=0)[1].sum()


def lobpcg(rng):
    import warnings

    from scipy.sparse import linalg

    noise = rng.random((3000, 3000))
    matrix, start = noise + noise.T, rng.random((3000, 8))
    warnings.simplefilter("ignore")  # it stops at maxiter, so that both sides do the same work
    return linalg.lobpcg(matrix, start, tol=1e-30, maxiter=50)[0].max()


def mlp_training(rng):
    x, y = rng.standard_normal((4096, 784), "float32"), rng.standard_normal((4096, 10), "float32")
    first = rng.standard_normal((784, 256), "float32") / 28
    second = rng.standard_normal((256, 10), "float32") / 16
    for step in range(300):
        batch = slice(step % 32 * 128, step % 32 * 128 + 128)
        hidden = np.maximum(x[batch] @ first, 0)
        error = (hidden @ second - y[batch]) / 20_000
        first -= x[batch].T @ (error @ second.T * (hidden > 0))
        second -= hidden.T @ error
    return np.square(np.maximum(x @ first, 0) @ second - y).mean()


def between_factorisations(rng):
    data, total = rng.standard_normal((1500, 200)), 0.0
    for step in range(60):
        gram = data.T @ data + (1 + step) * np.eye(200)
        whitened = data @ np.linalg.solve(np.linalg.cholesky(gram).T, np.eye(200)[:, :32])
        total += abs(data.T @ np.linalg.qr(whitened)[0]).sum()
    return total


def three_vectors(rng):
    rotation = np.linalg.qr(rng.standard_normal((3, 3)))[0]
    x, axis, total = np.ones(3), np.array([0.0, 0, 1]), 0.0
    for _ in range(200_000):
        x = rotation @ x
        total += np.dot(x, axis) + x.dot(x)
    return total


def _run(name):
    return globals()[name](np.random.default_rng(0))


if __name__ == "__main__":
    if sys.argv[1:]:
        print(float(_run(sys.argv[1])))
    else:
        serve(lambda name: lambda: _run(name))
