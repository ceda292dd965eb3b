"""Top-k cosine search over a memory-mapped float16 or int8 store, without a float32 copy of it."""

import tempfile
from pathlib import Path

import numpy as np
from timing import compare, size_argument

import cachegemm

WIDTH, QUERIES, TOP = 768, 16, 5


def with_numpy(queries, store, lengths):
    """Return each query's TOP cosine distances, best first, and their rows."""
    distances = 1 - queries @ store.T / lengths / np.linalg.norm(queries, axis=1, keepdims=True)
    rows = np.argpartition(distances, TOP)[:, :TOP]
    rows = np.take_along_axis(rows, np.argsort(np.take_along_axis(distances, rows, 1)), 1)
    return np.take_along_axis(distances, rows, 1), rows


def search(store, rng):
    wanted = rng.choice(len(store), QUERIES)
    queries = store[wanted] + 16 * rng.standard_normal((QUERIES, WIDTH), np.float32)
    lengths = np.sqrt(np.einsum("ij,ij->i", store, store, dtype=np.float32))  # for numpy alone

    (distances, rows), (numpy_distances, _) = compare(
        f"{QUERIES} queries over {len(store)} rows of {store.dtype}",
        lambda: cachegemm.nearest(queries, store, TOP, metric="cosine"),
        lambda: with_numpy(queries, store, lengths),
    )
    assert (rows[:, 0] == wanted).all()
    assert np.abs(distances - numpy_distances).max() <= WIDTH * np.finfo(np.float32).eps


rng = np.random.default_rng(0)
vectors = rng.integers(-127, 128, (size_argument(__doc__, "rows", 200_000), WIDTH), np.int8)
with tempfile.TemporaryDirectory() as folder:
    for dtype in ("float16", "int8"):
        path = Path(folder, f"{dtype}.npy")
        np.save(path, vectors.astype(dtype))
        search(np.load(path, mmap_mode="r"), rng)
