"""Top-k cosine search over a memory-mapped float16 or int8 store, without a float32 copy of it."""

import tempfile
from pathlib import Path

import numpy as np
from timing import compare, size_argument

import cachegemm

WIDTH, QUERIES, TOP = 768, 16, 5


def best(scores):
    """Return each query's TOP rows, best first, and their scores."""
    rows = np.argpartition(-scores, TOP)[:, :TOP]
    rows = np.take_along_axis(rows, np.argsort(-np.take_along_axis(scores, rows, 1)), 1)
    return rows, np.take_along_axis(scores, rows, 1)


def search(store, rng):
    inverse_norms = 1 / np.sqrt(np.einsum("ij,ij->i", store, store, dtype=np.float32))
    wanted = rng.choice(len(store), QUERIES)
    queries = store[wanted] + 16 * rng.standard_normal((QUERIES, WIDTH), np.float32)
    queries /= np.linalg.norm(queries, axis=1, keepdims=True)

    (rows, scores), (_, numpy_scores) = compare(
        f"{QUERIES} queries over {len(store)} rows of {store.dtype}",
        lambda: best(cachegemm.gemm(queries, store, trans_b=True, alpha=inverse_norms)),
        lambda: best(queries @ store.T * inverse_norms),
    )
    assert (rows[:, 0] == wanted).all()
    assert np.abs(scores - numpy_scores).max() <= WIDTH * np.finfo(np.float32).eps


rng = np.random.default_rng(0)
vectors = rng.integers(-127, 128, (size_argument(__doc__, "rows", 200_000), WIDTH), np.int8)
with tempfile.TemporaryDirectory() as folder:
    for dtype in ("float16", "int8"):
        path = Path(folder, f"{dtype}.npy")
        np.save(path, vectors.astype(dtype))
        search(np.load(path, mmap_mode="r"), rng)
