"""Every kernel in the table, forced in turn, on ragged, ranged and stepped device arrays."""

import itertools
import math

import numpy as np
import pytest
from support import data, formula
from support.layouts import laid_out

import cachegemm
from cachegemm._backends.gpu._tuning import overridden, tile_names
from cachegemm._backends.gpu.plan import _routes, _tiles
from cachegemm._backends.gpu.schemes import _launch
from cachegemm._base import _dtypes

from .helpers import HOPPER, cut_unevenly, on_device, read_back, resident, uncut

ROW_MAJOR = ("C", "range", "row steps", "column steps", "both steps", "reversed")
COLUMN_MAJOR = ("F", "F range", "F steps")
ORDERS = list(itertools.product((ROW_MAJOR, COLUMN_MAJOR), repeat=2))


def table(dtypes, mode="standard", where=lambda tile: True):
    cases = [
        (dtype, tile)
        for dtype in map(np.dtype, dtypes)
        for tile in _tiles.candidates(HOPPER, _dtypes.resolve(dtype, dtype, None), mode)
        if where(tile)
    ]
    return [
        pytest.param(dtype, tile, mode, turn, id=f"{dtype}-{tile.name}")
        for turn, (dtype, tile) in enumerate(cases)
    ]


def on_tensor_cores(tile):
    return tile.on_tensor_cores


KERNELS = [
    *table(data.FLOATS + data.COMPLEXES),
    *table([*data.HALVES, "int8", "uint8"], where=on_tensor_cores),
    *table(["bool"], where=lambda tile: tile.on_tensor_cores and tile.rows in (16, 128)),
    *table(["float32"], "fast", on_tensor_cores),
    *table(["bool", "int32", "int64"], where=lambda tile: tile.name.startswith("tiled_16")),
    *table(
        [*data.HALVES, "int8", "uint8", "bool", "int64"],
        where=lambda tile: tile.name in ("thin_4x32x256", "thin_4x16x256"),
    ),
]


def always_pack(monkeypatch):
    """Pack all that is not aligned to 16 bytes, so that one build serves an order's layouts."""
    monkeypatch.setattr(_routes, "_PACK_REUSE", 0)
    monkeypatch.setattr(_launch, "_RAGGED_K", 0)
    for name in ("_NARROW_REUSE", "_WIDE_REUSE"):
        monkeypatch.setattr(_routes, name, {16: math.inf})


@pytest.fixture
def force(queue, like_a_gpu, monkeypatch):
    always_pack(monkeypatch)

    def context(tile, dtype, mode, pick=None):
        if tile.name not in tile_names(dtype, queue, mode):
            pytest.skip("this device has no such kernel")
        return overridden(tile=tile.name, pick=pick)

    return context


def orders_to_try(request, turn):
    """Each pair of orders costs a build, so kernels take turns unless the run is thorough."""
    return ORDERS if request.config.getoption("--thorough") else [ORDERS[turn % len(ORDERS)]]


def sizes_around(tile):
    rows, columns, depth = tile.rows, tile.columns, tile.depth
    yield from [(143, 284, 395), (128, 256, 384)]
    for extra in (-1, 0, 1):
        yield max(rows + extra, 1), 2 * columns - extra, depth + extra
        yield 3 * rows - extra, 3 * columns + extra, depth * (tile.stages + 3) + extra
    yield 2, 2, 2


def check(queue, a, b, layouts, **keywords):
    result_type = _dtypes.resolve(a.dtype, b.dtype, keywords.pop("dtype", None)).result
    expected = data.exact(a, b)
    host = laid_out(np.ones(expected.shape, result_type), layouts[2])
    out = on_device(queue, host)
    cachegemm.gemm(resident(queue, a, layouts[0]), resident(queue, b, layouts[1]), out, **keywords)
    data.assert_equal(read_back(out, host), expected, (a.shape, b.shape, layouts))


@pytest.mark.slow
@pytest.mark.parametrize(("dtype", "tile", "mode", "turn"), KERNELS)
def test_ragged_ranged_and_stepped(request, queue, force, dtype, tile, mode, turn):
    with force(tile, dtype, mode):
        for of_a, of_b in orders_to_try(request, turn):
            layouts = zip(*map(itertools.cycle, (of_a, of_b, ROW_MAJOR[:5])), strict=False)
            for (m, n, k), pick in itertools.product(sizes_around(tile), (uncut, cut_unevenly)):
                with force(tile, dtype, mode, pick):
                    check(queue, *data.operands(m, n, k, dtype), next(layouts), mode=mode)
            a, b = data.small((3, 37, 70), dtype), data.small((3, 70, 41), dtype)
            check(queue, a, b, next(layouts), mode=mode)
            check(queue, a[0], b, next(layouts), mode=mode)
        assert cachegemm.plan(a, b, mode=mode, device=queue).kernel == tile.name


@pytest.mark.slow
@pytest.mark.parametrize(
    ("dtype", "tile", "mode", "turn"),
    table(
        ["float16", "float32", "complex64"],
        where=lambda tile: tile.name in ("thin_4x32x256", "thin_4x16x128"),
    ),
)
def test_thin_loads_chunks_of_rows_and_drops_the_spare_ones(queue, force, dtype, tile, mode, turn):
    a, b = data.operands(16, 40, 2 * tile.depth + 8, dtype)
    right = resident(queue, b, "F")
    for m in (7, 5, 2):
        a[m:] = np.nan
        left = on_device(queue, np.asfortranarray(a)[:m])
        with force(tile, dtype, mode, cut_unevenly):
            assert cachegemm.plan(left, right).pack_a == "in place"
            data.assert_equal(cachegemm.gemm(left, right).get(), data.exact(a[:m], b), m)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("dtype", "tile", "mode", "turn"),
    table(
        data.FLOATS + data.COMPLEXES,
        "reproducible",
        lambda tile: tile.size in ((4, 2), (4, 4), (32, 32), (256, 128)) or tile.on_tensor_cores,
    ),
)
def test_reproducible_bits(queue, force, dtype, tile, mode, turn):
    a, b = data.mixed((5, 1100), dtype, 1), data.mixed((1100, 7), dtype, 2)
    a[0], b[:, 0] = (
        data.mixed((1100,), dtype, 3, tiny=True),
        data.mixed((1100,), dtype, 4, tiny=True),
    )
    old, bias = data.mixed((5, 7), dtype, 5), data.mixed((7,), dtype, 6)
    keywords = {"alpha": 0.3, "beta": -1.7, "bias": bias}
    for k, pick in itertools.product((3, 256, 257, 512, 1100), (uncut, cut_unevenly)):
        expected = formula.reproducible(a[:, :k], b[:k], old, dtype=dtype, **keywords)
        with force(tile, dtype, mode, pick):
            out = cachegemm.gemm(a[:, :k], b[:k], old.copy(), mode=mode, device=queue, **keywords)
        data.assert_same_bits(out, expected, (k, pick.__name__))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("dtype", "tile", "mode", "turn"),
    [
        *table(["float32"], where=lambda tile: tile.size in ((32, 32), (4, 128))),
        *table(["float16", "float64"], where=on_tensor_cores),
        *table(["float32"], "fast", on_tensor_cores),
    ],
)
def test_epilogue_and_non_finite_values(queue, force, dtype, tile, mode, turn):
    a, b = data.operands(150, 270, 333, dtype)
    old, bias = data.small((150, 270), dtype, 3), data.small(270, dtype, 4)
    alpha = data.small((150, 1), "float32", 5)
    for spoil, pick in itertools.product((False, True), (uncut, cut_unevenly)):
        if spoil:
            a[7, 332], a[149, 0], b[100, 269] = np.nan, np.inf, -np.inf
        with np.errstate(all="ignore"):
            product = (data.widened(a)[:, :, None] * data.widened(b)).sum(axis=1)
            expected = np.maximum(np.where(alpha, alpha * product, 0) + 2 * old + bias, 0)
        keywords = {"alpha": alpha, "beta": 2, "bias": bias, "activation": "relu", "mode": mode}
        with force(tile, dtype, mode, pick):
            out = cachegemm.gemm(a, b, old.copy(), device=queue, **keywords)
        data.assert_equal(out, expected, (spoil, pick.__name__))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("a_type", "b_type", "orders"),
    [("float32", "float32", 1), ("float16", data.bfloat16, 2), ("int8", "uint16", 0)],
)
def test_reading_by_elements(queue, like_a_gpu, a_type, b_type, orders):
    a, b = data.small((70, 45), a_type), data.small((45, 37), b_type)
    name = next(name for name in tile_names(b_type, queue) if name.startswith("tiled_16x"))
    with overridden(tile=name, pack=False):
        for layouts in itertools.product(*ORDERS[orders], ["range"]):
            check(queue, a, b, layouts)
        plan = cachegemm.plan(resident(queue, a, "both steps"), b)
    assert plan.pack_a == "read by elements"


@pytest.mark.parametrize(
    ("dtype", "tile", "mode", "turn"),
    table(data.HALVES, where=lambda tile: tile.on_tensor_cores and tile.size == (64, 64)),
)
def test_tensor_cores_round_their_float32_results_once(queue, force, dtype, tile, mode, turn):
    a, b = data.normal((70, 40), dtype, 1), data.normal((40, 90), dtype, 2)
    alpha = np.logspace(-44, 37, 70, dtype="f")[:, None]  # from denormals to overflow
    with force(tile, dtype, mode), np.errstate(all="ignore"):
        wide = cachegemm.gemm(a, b, alpha=alpha, dtype="f", device=queue)
        data.assert_same_bits(cachegemm.gemm(a, b, alpha=alpha, device=queue), wide.astype(dtype))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("dtype", "name", "spare"),
    [
        *(("float16", "wgmma_128x96x64", x) for x in (2, 4)),
        *(("float16", "mma_64x64x64", x) for x in (2, 4)),
        ("int8", "mma_16x64x128", 4),
        ("float64", "mma_32x64x16", 1),
    ],
)
def test_tensor_cores_read_rows_that_start_inside_a_chunk(queue, dtype, name, spare):
    if name not in tile_names(dtype, queue):
        pytest.skip("this device has no such kernel")
    a, b = data.operands(144 + spare, 208 + spare, 400 + spare, dtype)
    for orders in ["CF"] if dtype == "int8" else ["CC", "FF"]:
        left, right = (resident(queue, *x) for x in zip((a, b), orders, strict=True))
        with overridden(tile=name):
            plan, out = cachegemm.plan(left, right), cachegemm.gemm(left, right)
        assert (plan.pack_a, plan.pack_b) == ("in place", "in place")
        data.assert_equal(out.get(), data.exact(a, b), orders)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("dtype", "tile", "mode", "turn"),
    table(["float32", "complex128"], where=lambda x: x.family == "tiled" and x.rows in (32, 256))
    + table(["float64"], where=lambda tile: tile.size == (128, 128)),
)
def test_ragged_rows_of_a_result_are_stored_by_elements(queue, like_a_gpu, dtype, tile, mode, turn):
    a, b = data.operands(2 * tile.rows + 7, 7 * tile.columns - 3, 37, dtype)
    for layout, pick in (("C", uncut), ("column steps", cut_unevenly)):
        with overridden(tile=tile.name, pick=pick):
            check(queue, a, b, ("C", "C", layout))


@pytest.mark.parametrize(
    ("start", "pitch", "columns"),
    [(16, 80, 48), (8, 80, 48), (0, 76, 48), (0, 80, 44), (0, 80, 47)],
)
def test_a_copy_in_wide_words_moves_the_same_bytes(queue, start, pitch, columns):
    whole = np.random.default_rng(0).integers(-128, 128, (70, pitch), np.int8)
    b = whole[:, start : start + columns].T
    packed = cachegemm.pack(on_device(queue, b))
    data.assert_equal(cachegemm.gemm(np.eye(columns, dtype="b"), packed), b)


def test_every_tiled_kernel_has_room_to_store_by_elements():
    for case in table(data.FLOATS + data.COMPLEXES, where=lambda tile: tile.family == "tiled"):
        tile = case.values[1]
        assert tile.rows // tile.part[0] * tile.columns <= tile.depth * (tile.rows + tile.columns)


@data.each("dtype", ["float16", "int8", "bool"])
def test_the_direct_kernel_widens_a_stack_of_tiny_matrices_in_place(queue, dtype):
    a, b = data.small((50, 3, 5), dtype, 1), data.small((50, 5, 2), dtype, 2)
    with overridden(tile=tile_names(dtype, queue)[-1]):
        check(queue, a, b, "CCC")
        assert cachegemm.plan(resident(queue, a), resident(queue, b)).pack_a == "in place"


@pytest.mark.parametrize(
    ("dtype", "tile", "mode", "turn"),
    table(["complex64"], where=lambda tile: tile.size in ((32, 32), (4, 16)))
    + table(["complex128"], where=on_tensor_cores),
)
def test_conjugates(queue, force, dtype, tile, mode, turn):
    a, b = data.operands(70, 38, 46, dtype)
    for trans_a, trans_b in ("CC", "CT", "TC"):
        left, right = (
            x.T.conj().copy() if how == "C" else x.T.copy()
            for x, how in ((a, trans_a), (b, trans_b))
        )
        with force(tile, dtype, mode):
            out = cachegemm.gemm(left, right, trans_a=trans_a, trans_b=trans_b, device=queue)
        data.assert_equal(out, data.exact(a, b))


@pytest.mark.parametrize("dtype", ["complex64", pytest.param("complex128", marks=pytest.mark.slow)])
def test_complex_factors_give_the_cpus_reproducible_bits(queue, dtype):
    a, b, old = (data.mixed(x, dtype, i) for i, x in enumerate([(5, 700), (700, 7), (5, 7)]))
    each = np.array([0.3 - 1.1j, 0, 1j, -2, -1j, 0.7 + 0.1j, 1e-3j], dtype)
    for alpha, beta in [(0.3 - 1.1j, 0.2 + 0.9j), (1j, -1j), (each, 0.5j)]:
        keywords = {"alpha": alpha, "beta": beta, "mode": "reproducible"}
        expected = cachegemm.gemm(a, b, old.copy(), **keywords)
        data.assert_same_bits(cachegemm.gemm(a, b, old.copy(), device=queue, **keywords), expected)
