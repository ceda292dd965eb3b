"""The scoreboard's groups: which products are timed, and against whom."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from .contractions import CONTRACTIONS
from .distances import OF_BITS, OF_VALUES
from .products import MIXED, Product
from .search import MANY_QUERIES, MASKS_AND_BITS, ONE_QUERY, SEARCHES, SHORT_VECTORS

OURS = "cachegemm"
OTHER_BUILD = "other build"  # of cachegemm, as a rival
BLAS = ("numpy", "mkl", "blis")
NUMPY = ("numpy",)
NUMPY_AND_TORCH = ("numpy", "torch")
FLOATS = ("float32", "float64")


class Entrant(NamedTuple):
    """One library computing one product."""

    library: str
    product: Product
    mode: str | None = None


class Case(NamedTuple):
    """Our entrant, and the rivals among which the closest gives the ratio."""

    group: str
    ours: Entrant
    rivals: tuple[Entrant, ...]
    all_threads_only: bool = False

    def runs_on(self, threads: int, cores: int) -> bool:
        if self.rivals[0].library == "xsmm":  # which has no threads
            return threads == 1
        return threads >= cores or not self.all_threads_only


class Group(NamedTuple):
    against: str
    cases: list[Case]
    each: bool = False  # the figure is the worst case, not the geometric mean


GROUPS: dict[str, Group] = {}


def _shapes(shapes: Iterable[tuple[int, int, int]], types=FLOATS, **details) -> list[Product]:
    return [Product(*shape, dtype, **details) for shape in shapes for dtype in types]


def _cubes(*sides: int, types=FLOATS, **details) -> list[Product]:
    return _shapes([(side, side, side) for side in sides], types, **details)


def _against_peers(name, products, peers, *, mode=None, against=None) -> None:
    cases = [
        Case(name, Entrant(OURS, x, mode), tuple(Entrant(peer, x) for peer in peers), x.m == 8192)
        for x in products
    ]
    against = against or ("best peer" if peers == BLAS else ", ".join(peers))
    GROUPS[name] = Group(against, cases)


def _against_ourselves(name, products, rivals_of, against, *, mode=None) -> None:
    cases = [
        Case(name, Entrant(OURS, x, mode), tuple(Entrant(OURS, rival) for rival in rivals_of(x)))
        for x in products
    ]
    GROUPS[name] = Group(against, cases, each=True)


def _neighbours(cube: Product) -> list[Product]:
    sides = [cube.m - 8] if cube.m > 2048 else [cube.m - 8, cube.m + 8]  # the largest take seconds
    return [replace(cube, m=side, n=side, k=side) for side in sides]


_LARGE = _cubes(512, 1000, 1024, 2048, 4096)
_MEDIUM = _cubes(48, 64, 128, 256) + _shapes([(143, 284, 395)])
_FEW_ROWS = [(m, 4096, 4096) for m in (2, 4, 16)]
_THIN = [
    *_shapes(_FEW_ROWS),
    *_shapes(_FEW_ROWS, orders="CFC"),
    *_shapes([(4096, 8, 4096), (200_000, 16, 32), (32, 32, 200_000), (2000, 2000, 32)]),
    *_shapes([(1760, 16, 1760), (18, 128, 300), (2, 1, 8_000_000)]),
    *_shapes([(x, x, 1_000_000) for x in (2, 3, 5, 8)] + [(4, 4, 10_000)], trans="TN"),
]
_VECTOR = [
    *_shapes([(1, 4096, 4096), (4096, 1, 4096)]),
    *_shapes([(1, 4096, 4096)], orders="CFC"),
    *_shapes([(4096, 1, 4096)], orders="FCC"),
    *_shapes([(1, 3000, 3000)], ("float64",)),
]
_STACKS = [
    *_cubes(3, 4, stacks=(200_000, 200_000)),
    *_cubes(9, 16, stacks=(10_000, 10_000)),
    *_shapes([(128, 128, 64)], stacks=(96, 96)),
    *_shapes([(64, 1, 64)], stacks=(0, 4096)),
]
_INNERMOST = [
    *_cubes(3, stacks=(400_000, 400_000), orders="FFF"),
    *_cubes(3, stacks=(400_000, 400_000), orders="FFC"),
    *_cubes(2, 4, stacks=(4000, 4000), orders="FFF"),
    *_cubes(8, stacks=(50_000, 50_000), orders="FFF"),
    *_shapes([(6, 1, 6)], stacks=(100_000, 100_000), orders="FFF"),
]
_CACHED = [  # 0.4 MB in all
    replace(x, stacks=(400_000 // x.nbytes,) * 2) for x in _cubes(2, 3, 4, 5, 6, 8, 12, 16, 23, 32)
]
_MIXED = [
    product
    for form in MIXED
    for product in _shapes(
        [(128, 128, 128), (1024, 1024, 1024), (1, 2048, 2048), (2048, 1, 2048), (100_000, 16, 16)],
        ("complex64", "complex128"),
        form=form,
    )
]
_COMPLEXES = ("complex64", "complex128")
_COMPLEX = _cubes(256, 1024, types=_COMPLEXES)
_GRAM = _shapes([(100, 100, 1_000_000), (2000, 2000, 2000)], form="gram")
_VIEWS = _cubes(1024, form="stepped") + _shapes([(3000, 3000, 128)], form="update")
_PACKED = _shapes([(m, 3072, 768) for m in (1, 8, 32, 128)], form="packed")
_HALF = _cubes(1024, types=("float16", "bfloat16"), form="cast")
_SMALL_INTEGERS = [
    *_cubes(1024, types=("int8",), form="cast", result="int32"),
    *_cubes(1024, types=("int16",), form="cast", result="int64", limit=100),
    *_cubes(1024, types=("int32", "int64"), form="cast", limit=100),
]
_BOOLEAN = [Product(2048, 2048, 2048, "bool", "cast", density=share) for share in (0.02, 0.5)]
_STORE = _shapes(
    [(m, 200_000, 768) for m in (1, 16)], ("float16", "int8"), form="store", trans="NT"
)
_FAST = _cubes(4096) + _cubes(8192, types=("float32",))
_FAST_MEDIUM = _cubes(384, 640, 1024, 2048) + _shapes([(2048, 3072, 768)])
_FAST_COMPLEX = _cubes(512, 1024, types=_COMPLEXES) + _cubes(3072, types=("complex64",))
_LAYERS = [(m, n, k) for n, k in ((3072, 768), (4096, 4096)) for m in (1, 16, 128, 1024)]
_INT8 = [
    *_shapes(_LAYERS, ("int8",), form="packed", result="int32"),
    *_cubes(1024, types=("int8",), result="int32"),
]
_BFLOAT16 = _shapes(_LAYERS, ("bfloat16",), form="packed") + _cubes(1024, types=("bfloat16",))
_UNPACKED = [
    *_shapes([(m, 3072, 768) for m in (16, 128, 1024)], ("bfloat16",), orders="CFC"),
    *_shapes([(16, 3072, 768)], ("bfloat16",)),
    *_shapes([(128, 128, 64)], ("bfloat16",), stacks=(96, 96)),
]
_QUANTISED = [Product(*x, "float32", "quantised", bits=bits) for bits in (4, 8) for x in _LAYERS]
_FROM_C = [
    *_cubes(8, 16, 32, 64, 128, 256, 512, 2048, form="from C"),
    *_shapes([(4, 2048, 2048), (2048, 8, 2048), (20_000, 16, 32), (32, 32, 20_000)], form="from C"),
    *_shapes([x for n in (64, 512, 4096) for x in ((n, 1, n), (1, n, n))], form="from C"),
]
_CAST = "cast to float32, BLAS, cast back"

_against_peers("large", _LARGE, BLAS)
_against_peers("medium", _MEDIUM, BLAS)
_against_peers("tiny", _cubes(4, 8, 16, 32), NUMPY)
_against_peers("thin", _THIN, BLAS)
_against_peers("vector", _VECTOR, BLAS)
_against_peers("stacks", _STACKS, NUMPY_AND_TORCH)
_against_peers("innermost", _INNERMOST, NUMPY_AND_TORCH, against="numpy, einsum, torch")
_against_peers("cached-stacks", _CACHED, ("xsmm",), against="libxsmm, from C")
_against_peers("mixed", _MIXED, BLAS, against="two real products")
_against_peers("complex", _COMPLEX, NUMPY_AND_TORCH)
_against_peers("gram", _GRAM, NUMPY)
_against_peers("views", _VIEWS, NUMPY)
_against_peers("packed", _PACKED, BLAS, against="best peer, unpacked")
_against_peers("half", _HALF, BLAS, against=_CAST)
_against_peers("small-integers", _SMALL_INTEGERS, BLAS, against=_CAST)
_against_peers("full-integers", _cubes(1024, types=("int32", "int64")), NUMPY)
_against_peers("boolean", _BOOLEAN, BLAS, against=_CAST)
_against_peers("store", _STORE, NUMPY, against="numpy on a float32 copy")
_against_peers("fast-medium", _FAST_MEDIUM, BLAS, mode="fast")
_against_peers("fast", _FAST, BLAS, mode="fast")
_against_peers("fast-complex", _FAST_COMPLEX, NUMPY_AND_TORCH, mode="fast")
_against_peers("reproducible", _LARGE + _MEDIUM, NUMPY, mode="reproducible")
_against_ourselves("neighbours", _cubes(1024, 2048, 4096), _neighbours, "sizes 8 away")
_against_ourselves(
    "fast-standard", _cubes(256, 1024, 2048, 4096), lambda x: [x], '"standard"', mode="fast"
)
GROUPS["half-float32"] = Group(
    "our float32",
    [
        Case("half-float32", Entrant(OURS, x), (Entrant(OURS, Product(x.m, x.n, x.k, "float32")),))
        for x in _HALF
    ],
)
_against_peers("from-c", _FROM_C, BLAS)
_against_peers("int8", _INT8, ("torch", "onnxruntime"))
_against_peers("bfloat16", _BFLOAT16, ("torch",))
_against_peers("bfloat16-unpacked", _UNPACKED, ("torch",))
_against_peers("quantised", _QUANTISED, ("onnxruntime", "numpy"))
GROUPS["quantised-fast"] = Group(
    "onnxruntime",
    [
        Case("quantised-fast", Entrant(OURS, x, "fast"), (Entrant("onnxruntime", x, "fast"),))
        for x in _QUANTISED
    ],
)
_TENSOR_PEERS = ("numpy", "torch", "pytblis")
GROUPS["contractions"] = Group(
    ", ".join(_TENSOR_PEERS),
    [
        Case("contractions", Entrant(OURS, x), tuple(Entrant(peer, x) for peer in _TENSOR_PEERS))
        for x in CONTRACTIONS
    ],
)
_against_peers("search", SEARCHES, ("faiss",), against="faiss's flat index")
_against_peers("search-products", MANY_QUERIES, NUMPY, against="numpy's products alone")
_against_peers("search-packed", ONE_QUERY, ("faiss",), against="faiss's flat index")
_against_peers("search-short", SHORT_VECTORS, ("faiss",), against="faiss's flat index")
_against_peers("search-masks-bits", MASKS_AND_BITS, ("faiss",), against="faiss's flat indexes")
_against_peers("distances", OF_VALUES, ("scipy",))
_against_peers("bit-distances", OF_BITS, ("scipy",), against="scipy on bools")
