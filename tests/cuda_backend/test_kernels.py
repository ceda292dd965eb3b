"""Every kernel in the table as NVRTC compiles it, and the same bits as the CPU and OpenCL."""

import dataclasses
import itertools

import numpy as np
import pytest
from opencl.helpers import HOPPER, cut_unevenly, uncut
from opencl.test_kernels import KERNELS, ROW_MAJOR, always_pack, orders_to_try, sizes_around, table
from support import data
from support.cuda_arrays import fetched, on_device, read_back
from support.layouts import laid_out

import cachegemm
from cachegemm import gemm
from cachegemm._backends.gpu._tuning import overridden
from cachegemm._backends.gpu.plan import _tiles
from cachegemm._backends.gpu.runtime import cuda
from cachegemm._backends.gpu.schemes._tiny import Tiny
from cachegemm._base import _dtypes


@pytest.fixture
def need(cupy, monkeypatch):
    """Skip without a kernel. With few units, a cluster has to take several tiles."""

    def check(tile, types, mode):
        with cuda.open_stream(None, {}) as stream:
            engine = stream.engine
        if tile not in _tiles.candidates(engine.traits, types, mode):
            pytest.skip("this device has no such kernel")
        monkeypatch.setattr(engine, "traits", dataclasses.replace(engine.traits, units=8))

    always_pack(monkeypatch)
    return check


@pytest.mark.parametrize(("dtype", "tile", "mode", "turn"), KERNELS)
def test_ragged_ranged_and_stepped(request, need, dtype, tile, mode, turn):
    types = _dtypes.resolve(dtype, dtype, None)
    need(tile, types, mode)
    for of_a, of_b in orders_to_try(request, turn):
        layouts = zip(*map(itertools.cycle, (of_a, of_b, ROW_MAJOR[:5])), strict=False)
        for (m, n, k), pick in itertools.product(sizes_around(tile), (uncut, cut_unevenly)):
            a, b = data.operands(m, n, k, dtype)
            hosts = list(map(laid_out, (a, b, np.ones((m, n), types.result)), next(layouts)))
            arrays = [on_device("cupy", x) for x in hosts]
            with overridden(tile=tile.name, pick=pick):
                gemm(*arrays, mode=mode)
                assert cachegemm.plan(*arrays, mode=mode).kernel == tile.name
            data.assert_equal(read_back(arrays[2], hosts[2]), data.exact(a, b), (m, n, k))


@pytest.mark.parametrize(
    ("dtype", "tile", "mode", "turn"), table(data.HALVES, where=lambda tile: tile.uses_tma)
)
def test_clusters_on_stacks_with_an_epilogue(need, dtype, tile, mode, turn):
    need(tile, _dtypes.resolve(dtype, dtype, None), mode)
    sizes = itertools.product((8, 136, 904), ("C", "F", "column steps"), (uncut, cut_unevenly))
    for k, layout, pick in sizes:
        a, b = data.small((5, 424, k), dtype, 1), data.small((k, 536), dtype, 2)
        old, bias = data.small((5, 424, 536), dtype, 3), data.small(536, dtype, 4)
        a = a[::-1] if k == 136 else a
        expected = np.maximum(data.exact(a, b) + 2 * data.widened(old) + data.widened(bias), 0)
        host = laid_out(old, layout)
        arrays = [on_device("cupy", x) for x in (a, b, host)]
        with overridden(tile=tile.name, pick=pick):
            gemm(*arrays, beta=2, bias=bias, activation="relu")
        data.assert_equal(read_back(arrays[2], host), expected, (k, layout, pick.__name__))


@pytest.mark.parametrize("shape", [(1, 136, 72), (72, 8, 8), (200, 136, 1)], ids=str)
def test_tensor_maps_follow_a_repeated_call_to_other_arrays(need, shape):
    types = _dtypes.resolve(np.dtype("e"), np.dtype("e"), None)
    tile = next(x for x in _tiles.candidates(HOPPER, types, "standard") if x.uses_tma)
    need(tile, types, "standard")
    (m, n, k), kept = shape, []
    with overridden(tile=tile.name):
        for seed in range(3):
            a, b = data.small((3, m, k), "e", seed), data.small((k, n), "e", seed + 3)
            kept += on_device("cupy", a), on_device("cupy", b)
            data.assert_equal(fetched(gemm(*kept[-2:])), data.exact(a, b), seed)


@data.each("dtype", data.INEXACT)
@pytest.mark.parametrize("shape", [(2100, 2200, 777), (3, 1500, 2000), (40, 30, 30_000)], ids=str)
def test_the_same_bits_as_the_cpu(torch, dtype, shape):
    m, n, k = shape
    a, b, old = (data.mixed(x, dtype, seed) for seed, x in enumerate([(m, k), (k, n), (m, n)]))
    turn = 0.6 - 0.8j if a.dtype.kind == "c" else 1
    keywords = {"alpha": 0.3 * turn, "beta": -1.1 * turn, "bias": old[0], "mode": "reproducible"}
    expected = gemm(a, b, old.copy(), backend="cpu", **keywords)
    resident = gemm(*(on_device("torch", x) for x in (a, b, old)), **keywords)
    data.assert_same_bits(fetched(resident), expected)


@pytest.mark.parametrize(
    ("dtype", "tile", "mode", "turn"), table("dD", "reproducible", lambda x: x.on_tensor_cores)
)
@pytest.mark.parametrize("trans", ["NN", "NC", "CT", "CC"])
def test_tensor_cores_give_the_cpus_reproducible_bits(need, dtype, tile, mode, turn, trans):
    """The chains of the first 16 rows and columns underflow to zeros of either sign."""
    need(tile, _dtypes.resolve(dtype, dtype, None), mode)
    (m, n), alpha = (70, 37), data.mixed((70, 1), dtype, 5)
    for k, pick in itertools.product((1, 5, 16, 255, 256, 257, 1100), (uncut, cut_unevenly)):
        a, b, old = (data.mixed(x, dtype, k + i) for i, x in enumerate([(m, k), (k, n), (m, n)]))
        a[:16], b[:, :16] = data.mixed((16, k), dtype, tiny=True), b[:, :16] * 1e-300
        a[16], old[:17] = 0, -dtype.type(0)
        a, b = (x if how == "N" else x.T.copy() for x, how in zip((a, b), trans, strict=True))
        keywords = {"trans_a": trans[0], "trans_b": trans[1], "beta": 1.7, "mode": mode}
        keywords["alpha"] = alpha if turn % 2 else 0.3
        expected = gemm(a, b, old.copy(), backend="cpu", **keywords)
        with overridden(tile=tile.name, pick=pick):
            found = gemm(*(on_device("cupy", x) for x in (a, b, old)), **keywords)
        data.assert_same_bits(fetched(found), expected, (k, pick.__name__))


@data.each("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("mode", ["standard", "fast"])
def test_the_same_plan_and_bits_as_opencl_given_the_same_traits(torch, monkeypatch, dtype, mode):
    with cuda.open_stream(None, {}) as stream:
        engine = stream.engine
    lacking = {"clusters": False, "early_starts": False, "known_bandwidth": 0}
    monkeypatch.setattr(engine, "traits", dataclasses.replace(engine.traits, **lacking))
    a, b = data.normal((1100, 2000), dtype, 1), data.normal((2000, 1300), dtype, 2)
    tensors = on_device("torch", a), on_device("torch", b)
    plan = cachegemm.plan(*tensors, mode=mode)
    if plan.device not in [x.name for x in cachegemm.devices()]:
        pytest.skip("OpenCL does not reach this card")
    arrays = [cachegemm.to_device(x, plan.device) for x in (a, b)]
    assert vars(cachegemm.plan(*arrays, mode=mode)) == vars(plan) | {"backend": "opencl"}
    data.assert_same_bits(fetched(gemm(*tensors, mode=mode)), gemm(*arrays, mode=mode).get())


@data.each("dtype", [*data.HALVES, "float64", "complex128"])
@pytest.mark.parametrize("orders", ["CCC", "CFC", "FFF"])
def test_every_batch_invariant_tile_gives_the_same_bits(cupy, dtype, orders):
    """A result in Fortran order is computed as its transpose."""
    a, b = data.normal((296, 2000), dtype, 1), data.normal((2000, 520), dtype, 2)
    arrays = [on_device("cupy", x.copy(order)) for x, order in zip((a, b), orders, strict=False)]
    wide = np.dtype("f" if a.itemsize == 2 else dtype)
    expected = gemm(a, b, dtype=wide, mode="batch_invariant", backend="cuda")
    with cuda.open_stream(None, {}) as stream:
        types = _dtypes.resolve(a.dtype, b.dtype, wide)
        tiles = _tiles.candidates(stream.engine.traits, types, "batch_invariant")
    for tile in tiles[len(set(orders)) % 2 :: 2] if a.dtype == "e" else tiles[::5]:
        out = on_device("cupy", np.zeros(expected.shape, wide, orders[2]))
        with overridden(tile=tile.name):
            gemm(*arrays, out, mode="batch_invariant")
        data.assert_same_bits(fetched(out), expected, tile.name)


def test_bools_of_any_byte_do_not_wrap_to_false(cupy):
    """2**18 products of 128 and 128 add up to 2**32."""
    raw = cupy.full((64, 1 << 18), 128, "B")
    with overridden(split_k=False):
        assert cachegemm.plan(raw.view(bool), raw.view(bool).T).kernel[:4] != "tile"
        assert (gemm(raw.view(bool), raw.view(bool).T).view("B") == 1).all()


def _gathers(tile):
    return tile.family in ("mma", "wgmma") and tile.size in [
        (16, 64),
        (64, 128),
        (32, 32),
        (16, 16),
    ]


@pytest.mark.parametrize(
    ("dtype", "tile", "mode", "turn"), table(["e", "int8", "d", "D"], where=_gathers)
)
def test_a_cluster_adds_up_its_own_pieces_of_k(cupy, dtype, tile, mode, turn):
    result_type, sizes = _dtypes.resolve(dtype, dtype, None).result, set()

    def in_cluster(options):
        sizes.add((chosen := max(options, key=lambda x: x.cluster)).cluster)
        return chosen

    for members, m, n, steps in (1, 5, 72, 2), (3, 70, 67, 3), (1, 129, 136, 13), (2, 16, 8, 31):
        k = steps * tile.depth - 8
        a, b = data.small((members, m, k), dtype, 1), data.small((members, n, k), dtype, 2)
        old, bias = data.small((members, m, n), result_type, 3), data.small(n, result_type, 4)
        arrays = [on_device("cupy", x) for x in (a, b, old)]
        with overridden(tile=tile.name, pick=in_cluster):
            gemm(*arrays, trans_b=True, beta=2, bias=bias)
        expected = data.exact(a, b.swapaxes(1, 2)) + 2 * data.widened(old) + data.widened(bias)
        data.assert_equal(fetched(arrays[2]), expected, (members, m, n, k))
    if sizes == {1}:
        pytest.skip("this device has no clusters")
    assert {2, 3, 8} <= sizes


@data.each("other", ["bool", "int8", "uint8", "float16", data.bfloat16])
def test_tensor_cores_count_a_true_of_any_byte_as_one(cupy, other):
    raw, b = data.small((600, 700), "uint8") * 37, data.small((700, 520), other, 2)
    a, keywords = raw.view(bool), {"dtype": "int32" if b.itemsize == 1 else "float32"}
    left, right = on_device("cupy", a), on_device("cupy", b)
    expected = data.exact(raw != 0, b)
    with overridden(tile=f"mma_64x64x{128 // b.itemsize}"):
        data.assert_equal(fetched(gemm(left, right, **keywords)), expected)
        data.assert_equal(fetched(gemm(right.T, left.T, **keywords)), expected.T)


@data.each("dtype", ["float16", data.bfloat16, "float32", "int8"])
@pytest.mark.parametrize(
    ("members", "m", "n", "k"), [(1, 2_000_003, 3, 3), (1, 999_999, 8, 4), (2001, 968, 8, 8)]
)
@pytest.mark.parametrize("order", "CF")
def test_tall_matrices_times_tiny_ones_are_sliced(cupy, dtype, members, m, n, k, order):
    a, b = data.small((members, k, m), dtype, 1).swapaxes(1, 2), data.small((members, k, n), dtype)
    arrays = on_device("cupy", a.copy() if order == "C" else a), on_device("cupy", b)
    assert cachegemm.plan(*arrays).kernel.startswith("tiny")
    data.assert_equal(fetched(gemm(*arrays)), a.astype("f") @ b.astype("f"))


@pytest.mark.parametrize(
    ("members", "m", "n", "k"),
    [(1, 41_301, 8, 6), (3, 20_001, 2, 2), (999, 32, 32, 2), (9000, 64, 16, 1), (40_000, 3, 5, 3)],
)
def test_both_halves_of_a_tiny_results_pair_get_their_own_epilogue(
    cupy, monkeypatch, members, m, n, k
):
    monkeypatch.setattr(Tiny, "margin", 0)
    a, b = data.small((members, m, k), "e", 1), data.small((members, k, n), "e", 2)
    old, bias = data.small((members, m, n), "e", 3), data.small((m, 1), "e", 4)
    *arrays, shift = (on_device("cupy", x) for x in (a, b, old, bias))
    assert cachegemm.plan(*arrays).kernel.startswith("tiny")
    expected = a.astype("f") @ b.astype("f") - old + bias
    data.assert_equal(fetched(gemm(*arrays, beta=-1, bias=shift)), expected)
