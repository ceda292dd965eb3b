"""The GPU scoreboard's rows: what is multiplied, and against whom."""

from __future__ import annotations

from typing import Any, NamedTuple

from .packed import Nearest, PackedLayer
from .workloads import Einsum, Layer, Lengths


class Case(NamedTuple):
    dtype: str
    shape: tuple[int, int, int]
    members: int = 1
    orders: str = "CC"  # of `a` and `b`
    mode: str = "standard"
    portable: bool = False  # whether to keep off the tensor cores
    on_host: bool = False  # numpy in and numpy out
    all_bits: bool = False  # whether integers fill their type, and not just a byte or so

    @property
    def operations(self) -> int:
        m, n, k = self.shape
        return self.members * m * n * k * (8 if self.dtype.startswith("complex") else 2)

    @property
    def name(self) -> str:
        size = str(self.shape[0]) if len(set(self.shape)) == 1 else "x".join(map(str, self.shape))
        stack = f"{self.members} of " if self.members > 1 else ""
        orders = [f"{x}:F" for x, order in zip("ab", self.orders, strict=True) if order == "F"]
        return " ".join([stack + size, *orders])


class Group(NamedTuple):
    title: str
    cases: list[Case] | list[Any]  # each a Case, or one of workloads.py or packed.py
    rivals: list[str]  # "torch", "CuPy", "CLBlast", "torch.add", or "standard" for our own mode


def _cubes(dtype: str, *sizes: int, **options: object) -> list[Case]:
    return [Case(dtype, (n, n, n), **options) for n in sizes]


def _packed(weights: str, *rows: int, mode: str = "standard") -> list[PackedLayer]:
    return [PackedLayer("bfloat16", (m, *x), weights, mode) for x in _WEIGHTS for m in rows]


def _ordinary(dtype: str) -> list[Case]:
    shapes = [(1, 4096, 4096), (16, 4096, 4096), (512, 3072, 768), (4096, 64, 4096)]
    return [
        *_cubes(dtype, 256, 512, 1024, 1536),
        *(Case(dtype, shape) for shape in [*shapes, (128, 128, 65536)]),
        Case(dtype, (128, 128, 64), members=64),
    ]


_WEIGHTS = [(4096, 4096), (14336, 4096), (4096, 14336)]
_STACK_BYTES = 1 << 26
_CONTRACTIONS = {
    "abcd,cdef->abef": (48,) * 6,
    "aebf,dfce->abcd": (48,) * 6,
    "abcd,dbea->ec": (64, 96, 128, 80, 112),
    "abcd,aecf->bdef": (24, 96, 24, 40, 96, 40),
    "abcd,ce->abed": (64, 96, 64, 128, 64),
    "abcd,aecd->acbe": (16, 512, 16, 64, 512),
    "abcd,adce->abec": (32, 256, 12, 256, 64),
    "abcd,becd->ae": (16,) * 5,
}

GROUPS = {
    "lengths": Group(
        "300 new sequence lengths",
        [
            Lengths("bfloat16", ((6144, 4096), *_WEIGHTS), 2048),
            Lengths("bfloat16", ((3072, 1024), (1024, 1024), (4096, 1024), (1024, 4096)), 2048),
        ],
        ["torch"],
    ),
    "4-bit": Group("4-bit layers of 1 to 16 rows, in a graph", _packed("4", 1, 4, 16), ["torch"]),
    "8-bit": Group("8-bit layers of 1 to 16 rows, in a graph", _packed("8", 1, 4, 16), ["torch"]),
    "rounded": Group(
        '4- and 8-bit layers of 256 to 4096 rows, `"fast"`',
        [x for bits in "48" for x in _packed(bits, 256, 1024, 4096, mode="fast")],
        ["torch"],
    ),
    "unrounded": Group(
        '4-bit layers of 64 to 4096 rows, `"standard"`', _packed("4", 64, 256, 4096), ["torch"]
    ),
    "bytes": Group("layers of plain `int8`, 1 to 16 rows", _packed("int8", 1, 16), ["torch"]),
    "many-bytes": Group(
        "layers of plain `int8`, 256 to 4096 rows",
        [
            x
            for mode in ("standard", "batch_invariant")
            for x in _packed("int8", 256, 1024, 4096, mode=mode)
        ],
        ["torch"],
    ),
    "nearest": Group(
        "`nearest` in a million points",
        [
            Nearest(dtype, (m, 1_000_000, d))
            for dtype, d in (("float32", 128), ("float16", 768))
            for m in (64, 10_000)
        ],
        ["torch"],
    ),
    "invariant": Group(
        '`"batch_invariant"` layers, in a graph',
        [
            Layer("bfloat16", (m, *weights), "batch_invariant")
            for weights in _WEIGHTS
            for m in (1, 16, 256, 4096)
        ],
        ["torch"],
    ),
    "reproducible-layers": Group(
        '`"reproducible"` layers, in a graph',
        [Layer("bfloat16", (m, 4096, 4096), "reproducible") for m in (1, 16, 256, 4096)],
        ["torch"],
    ),
    "narrow": Group(
        "narrow layers, in a graph",
        [Layer("bfloat16", (m, 1024, 4096)) for m in (8, 32, 64, 128, 256, 512)],
        ["torch"],
    ),
    "bool": Group(
        "`bool`", [*_cubes("bool", 4096, 8192), *_cubes("bool", 4096, 8192, orders="CF")], ["torch"]
    ),
    "complex64": Group(
        '`complex64`, `"fast"`', _cubes("complex64", 2048, 4096, mode="fast"), ["torch"]
    ),
    "tiny": Group(
        "stacks of 3x3 to 16x16",
        [
            Case(dtype, (n, n, n), members=_STACK_BYTES // (n * n * size))
            for dtype, size in (("float32", 4), ("float64", 8), ("float16", 2))
            for n in (3, 4, 6, 8, 12, 16)
        ],
        ["torch.add"],
    ),
    "einsum": Group(
        "`einsum` of 4-axis tensors",
        [Einsum(dtype, *x) for dtype in ("bfloat16", "float32") for x in _CONTRACTIONS.items()],
        ["torch"],
    ),
    "ordinary": Group(
        "ordinary sizes, `float32` and `float16`",
        [*_ordinary("float32"), *_ordinary("float16")],
        ["torch"],
    ),
    "integers": Group(
        "`int32`, `int64`, small values", [*_cubes("int32", 2048), *_cubes("int64", 2048)], ["CuPy"]
    ),
    "wide-integers": Group(
        "`int32`, `int64`, any values",
        [x for dtype in ("int32", "int64") for x in _cubes(dtype, 2048, all_bits=True)],
        ["CuPy"],
    ),
    "large": Group(
        "`float32`, large",
        _cubes("float32", 2048, 3000, 4096, 4097, 8192, 8320),
        ["torch", "CLBlast"],
    ),
    "waves": Group(
        "`float32`, 1024 to 2304",
        _cubes("float32", 1024, 1056, *sorted([1537, *range(1536, 2305, 32)])),
        ["torch"],
    ),
    "portable": Group(
        "`float64`, portable kernel",
        _cubes("float64", 2048, 4096, 8192, portable=True),
        ["torch", "CLBlast"],
    ),
    "host": Group(
        "`float32`, numpy in and out",
        _cubes("float32", 8192, on_host=True),
        ["torch"],
    ),
    "double": Group("`float64`, tensor cores", _cubes("float64", 4096, 8192), ["torch"]),
    "half": Group(
        "`float16`, `bfloat16`",
        [*_cubes("float16", 4096, 8192), *_cubes("bfloat16", 4096, 8192)],
        ["torch"],
    ),
    "int8": Group(
        "`int8`",
        [*_cubes("int8", 4096, 8192, orders="CF"), *_cubes("int8", 4096, 8192)],
        ["torch"],
    ),
    "odd": Group("`float16`, odd size", _cubes("float16", 4097), ["torch"]),
    "fast": Group(
        '`float32`, `"fast"`',
        _cubes("float32", 4096, 8192, mode="fast"),
        ["torch"],
    ),
    "reproducible": Group(
        '`float32`, `"reproducible"`',
        _cubes("float32", 2048, 4096, 8192, mode="reproducible"),
        ["standard"],
    ),
    "residues": Group(
        '`float64`, `"fast"`', _cubes("float64", 8192, 16384, mode="fast"), ["torch"]
    ),
    "complex": Group('`complex128`, `"fast"`', _cubes("complex128", 6144, mode="fast"), ["torch"]),
    "strassen": Group(
        '`"fast"` by Strassen',
        [
            *_cubes("float64", 8192, mode="fast", portable=True),
            *_cubes("float32", 8192, mode="fast", portable=True),
        ],
        ["standard"],
    ),
    "other": Group(
        "other shapes and types",
        [
            *(Case("float32", (4096,) * 3, orders=orders) for orders in ("CF", "FC", "FF")),
            Case("float32", (16, 8192, 8192)),
            Case("float32", (8192, 1, 8192)),
            Case("float32", (1, 8192, 8192)),
            Case("float16", (8192, 1, 8192)),
            Case("float32", (128, 128, 500_000)),
            Case("float32", (8192, 8192, 64)),
            Case("float32", (128, 128, 64), members=1024),
            Case("float32", (8, 8, 8), members=200_000),
            Case("float16", (16, 8192, 8192), orders="CF"),
            *_cubes("float16", 2048, 4104),
            *_cubes("float64", 2048, 4097),
            *_cubes("complex64", 4096),
            *_cubes("complex128", 4096),
        ],
        ["torch"],
    ),
}

# The types and sides of the cubes on which `backend="auto"` is judged.
AUTO = [
    (dtype, size)
    for dtype in ("float16", "bfloat16", "float32", "float64")
    for size in (256, 512, 768, 1024, 1536, 2000, 4096, 8192)
]
