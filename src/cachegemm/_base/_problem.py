"""The records in which a checked product travels from the front to a backend."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from ._dtypes import Array, DType, Types

Mode: TypeAlias = Literal["standard", "reproducible", "fast", "batch_invariant"]
Activation: TypeAlias = Literal["relu", "gelu", "gelu_tanh", "silu", "sigmoid", "tanh"]
Shape: TypeAlias = tuple[int, ...]


class Quantised(NamedTuple):
    """The float32 matrix `fma(scale[p // group, j], q[p, j], offset[p // group, j])`, checked.

    `q` is of any integer type, and fits in `bits`. `scale` and `offset` are both float32, or both
    float16. A `group` of None is a whole column.
    """

    q: Array
    scale: Array
    offset: Array | None
    bits: int
    group: int | None


class LabelledAxis(NamedTuple):
    """What pandas or xarray knows of an axis. Either field may be None."""

    name: Any
    labels: Any  # a pandas Index, or what makes one


class PackedStorage:
    """A backend's private copy of a right-hand operand; `Packed` is its public face."""

    shape: tuple[int, int]
    dtype: DType
    nbytes: int
    backend = "cpu"  # where it lives
    bits: int | None = None  # if it is stored quantised
    group: int | None = None
    axes: tuple[LabelledAxis, ...] = ()  # if it was made from a labelled matrix
    for_shortcut: tuple[Array, int] | None = None  # on the CPU: its memory, its cg_packed

    def to_numpy(self) -> Array:
        """Return the plain matrix, as a new array."""
        raise NotImplementedError

    def rows(self, start: int, stop: int) -> Any:
        """Return these rows of the plain matrix, which has them all, as a new array."""
        return self.to_numpy()[start:stop]

    def columns(self, indices: Any) -> Any:
        """Return these columns of the plain matrix, which has them all, as a new array's rows."""
        return self.to_numpy().T[indices]

    def to_quantised(self) -> Quantised | None:
        """Return what it was made from, as new arrays, if it is stored so."""
        return None


class Operand(NamedTuple):
    """An array seen as a stack of matrices: transposed, given missing axes and broadcast.

    `source` is a numpy array, a device array or a `PackedStorage`. `shape` is the problem's stack
    followed by rows and columns. `strides` count bytes from the source's first element, and are 0
    along broadcast and added axes; all of a `PackedStorage`'s are 0.
    """

    source: Any
    shape: Shape
    strides: Shape
    conjugate: bool = False

    def view(self) -> Array:
        """Return a host operand as a numpy view of its source, not conjugated."""
        # Through raw bytes, since the array interface cannot describe bfloat16.
        raw = self.source.view(f"V{self.source.itemsize}")
        strided = np.lib.stride_tricks.as_strided(raw, self.shape, self.strides)
        view: Array = strided.view(self.source.dtype)
        return view


class Problem(NamedTuple):
    """`out = activation(alpha * a @ b + beta * out + bias)`, with every argument checked.

    `a`, `b` and `out` have shapes `stack + (m, k)`, `stack + (k, n)` and `stack + (m, n)`; `bias`
    has the shape of `out`, and any supported type. Where `out` is None the backend allocates a
    C-contiguous array of `shape`, which lacks the axes that 1-D operands do not have. `beta` has
    shape `()` and type `types.scale`. So has `alpha`, or else it is a host array of any supported
    type that broadcasts against `out`. It has several values, and no stride of 0 repeats them.
    For the CUDA backend alone, it may also be a `CudaArray` that broadcasts so, with any strides.
    """

    a: Operand
    b: Operand
    out: Operand | None
    bias: Operand | None
    shape: Shape
    types: Types
    alpha: Array
    beta: Array
    activation: Activation | None
    mode: Mode

    @property
    def stack(self) -> Shape:
        return self.a.shape[:-2]

    @property
    def m(self) -> int:
        return self.a.shape[-2]

    @property
    def n(self) -> int:
        return self.b.shape[-1]

    @property
    def k(self) -> int:
        return self.a.shape[-1]

    def alpha_operand(self) -> Operand:
        """See alpha in the shape of `out`."""
        shape, own = (
            (*self.stack, self.m, self.n),
            zip(self.alpha.shape, self.alpha.strides, strict=True),
        )
        strides = tuple(stride if size > 1 else 0 for size, stride in own)
        return Operand(self.alpha, shape, (0,) * (len(shape) - len(strides)) + strides)

    def alpha_part(self, index: tuple[slice, ...]) -> Array:
        """Return the alpha for a part of `out`, given a slice of each axis."""
        own = zip(index[len(index) - self.alpha.ndim :], self.alpha.shape, strict=True)
        parts: Any = (*(part if size > 1 else slice(None) for part, size in own), ...)
        alpha: Array = self.alpha[parts]
        return alpha

    def result_operand(self, result: Any) -> Operand:
        """Describe a C-contiguous array of `shape`, which the backend allocated, as `out`."""
        shape = (*self.stack, self.m, self.n)
        strides = [result.dtype.itemsize]
        for size in shape[:0:-1]:
            strides.append(strides[-1] * size)
        return Operand(result, shape, tuple(reversed(strides)))


BIT_METRICS = ("bit_hamming", "bit_jaccard")  # on rows of numpy.packbits
DISTANCES = (
    *("euclidean", "sqeuclidean", "cityblock", "chebyshev"),
    *("cosine", "correlation", "hamming", "jaccard"),
    *BIT_METRICS,
)
METRICS = (*DISTANCES, "dot")  # in the order of cg_metric


class Distances(NamedTuple):
    """The distances from each row of `x` to each of `y`, with every argument checked.

    Without `y` they are those between the rows of `x`, each pair once. `out` is contiguous,
    aligned and native.
    """

    x: Array
    y: Array | None
    metric: str
    out: Array


def rows_and_width(points: Any) -> tuple[int, int]:
    """Return how many points a matrix holds, and their width. A packed one has them in columns."""
    rows, columns = points.shape
    return (columns, rows) if isinstance(points, PackedStorage) else (rows, columns)


DEVICE_METRICS = ("euclidean", "cosine", "dot")  # those that a GPU searches by


class Search(NamedTuple):
    """Each query's `k` best points, with every argument checked.

    `queries` has shape `(d,)` or `(m, d)`. With None, each point is a query, and no answer to
    itself. The `n` points are numbered through the `parts`, each an array of shape `(rows, d)` or
    a `PackedStorage` of shape `(d, rows)`. All are real, and no part is empty.

    A point counts only if `where` is true for it, and its float64 distance is at most `radius`
    (for "dot", at least). With either, places may be left over, for the index -1 and `worst`.
    """

    queries: Any
    parts: tuple[Any, ...]
    n: int
    d: int
    k: int
    metric: str
    distance_type: DType
    where: Any = None
    radius: float | None = None

    @property
    def shape(self) -> Shape:
        """That of both results."""
        return (self.n, self.k) if self.queries is None else (*self.queries.shape[:-1], self.k)

    @property
    def worst(self) -> float:
        return -np.inf if self.metric == "dot" else np.inf
