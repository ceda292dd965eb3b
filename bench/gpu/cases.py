"""The GPU scoreboard's rows: what is multiplied, and against whom."""

from __future__ import annotations

from typing import NamedTuple


class Case(NamedTuple):
    dtype: str
    shape: tuple[int, int, int]
    members: int = 1
    orders: str = "CC"  # of `a` and `b`
    mode: str = "standard"
    portable: bool = False  # whether to keep off the tensor cores
    on_host: bool = False  # numpy in and numpy out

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
    cases: list[Case]
    rivals: list[str]  # "torch", "CuPy", "CLBlast", or "standard" for our own mode


def _cubes(dtype: str, *sizes: int, **options: object) -> list[Case]:
    return [Case(dtype, (n, n, n), **options) for n in sizes]


def _ordinary(dtype: str) -> list[Case]:
    shapes = [(1, 4096, 4096), (16, 4096, 4096), (512, 3072, 768), (4096, 64, 4096)]
    return [
        *_cubes(dtype, 256, 512, 1024, 1536),
        *(Case(dtype, shape) for shape in [*shapes, (128, 128, 65536)]),
        Case(dtype, (128, 128, 64), members=64),
    ]


GROUPS = {
    "ordinary": Group(
        "ordinary sizes, `float32` and `float16`",
        [*_ordinary("float32"), *_ordinary("float16")],
        ["torch"],
    ),
    "integers": Group(
        "`int32`, `int64`", [*_cubes("int32", 2048), *_cubes("int64", 2048)], ["CuPy"]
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
            *_cubes("complex64", 4096, mode="fast"),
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
