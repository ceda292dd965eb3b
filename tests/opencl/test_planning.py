"""The choice of kernels and schedules for cards that need not be present, and its fallbacks."""

import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import data

import cachegemm
from cachegemm._backends.gpu import schemes
from cachegemm._backends.gpu._tuning import overridden, tile_names
from cachegemm._backends.gpu.plan import (
    _choice,
    _cost,
    _routes,
    _schedule,
    _tensor_maps,
    _tiles,
    _traits,
)
from cachegemm._backends.gpu.plan._schedule import Extent
from cachegemm._backends.gpu.plan._views import View
from cachegemm._backends.gpu.run import _work
from cachegemm._backends.gpu.runtime import opencl
from cachegemm._backends.gpu.schemes import _launch
from cachegemm._base import _dtypes
from cachegemm._machine import _profile

from .helpers import H100, HOPPER, card


def types_of(dtype):
    return _dtypes.resolve(np.dtype(dtype), np.dtype(dtype), None)


def choose(traits, dtype, mode="standard", extent=(1, 4096, 4096, 4096)):
    return schemes.choose(traits, _choice.Task(Extent(*extent), types_of(dtype), mode))


@pytest.mark.parametrize(
    ("capability", "families"),
    [  # for float16, int8, float64, and float32 in mode "fast"
        ((9, 0), ["wgmma", "wgmma", "mma", "wgmma"]),
        ((8, 0), ["mma", "mma", "mma", "mma"]),
        ((10, 0), ["mma", "mma", "mma", "mma"]),
        ((8, 6), ["mma", "mma", "tiled", "tiled"]),
        ((12, 0), ["mma", "mma", "tiled", "tiled"]),
        ((7, 5), ["tiled"] * 4),
        (None, ["tiled"] * 4),
    ],
)
def test_tensor_cores_are_chosen_by_what_the_device_reports(capability, families):
    traits = card(capability=capability)
    cases = [("float16",), ("int8",), ("float64",), ("float32", "fast")]
    assert [choose(traits, *case).tile.family for case in cases] == families
    for case in [("float32",), ("float16", "reproducible")]:
        assert choose(traits, *case).tile.family == "tiled"
    chained = choose(traits, "float64", "reproducible").tile.family
    assert chained == ("mma" if capability == (9, 0) else "tiled")


def test_the_shape_decides_among_the_portable_kernels():
    assert choose(H100, "f", extent=(1, 4, 8192, 8192)).tile.family == "thin"
    assert choose(H100, "f", "reproducible", (1, 4, 8192, 8192)).tile.rows == 16
    assert choose(H100, "f", extent=(1, 16, 8192, 8192)).tile.rows == 16
    assert choose(H100, "f", extent=(1, 8192, 16, 8192)).tile.columns == 16
    for size, family in ((3, "tiny"), (8, "tiny"), (16, "tiny"), (32, "tiled")):
        assert choose(H100, "f", extent=(1_000_000, size, size, size)).tile.family == family
    assert choose(card(local_bytes=0, capability=None), "f").tile.family == "direct"


def test_a_matrix_times_a_vector_is_turned_to_suit_the_thin_kernels(queue, like_a_gpu):
    a, b = data.operands(3000, 1, 2000)
    left, right = cachegemm.to_device(a, queue), cachegemm.to_device(b, queue)
    plan = cachegemm.plan(left, right)
    assert plan.kernel.startswith("thin_1x")
    assert (plan.pack_a, plan.leading_dimension_a) == ("in place", 2000)
    data.assert_equal(cachegemm.gemm(left, right).get(), data.exact(a, b))


@pytest.mark.parametrize(
    ("dtype", "n", "k", "is_turned"),
    [("f", 1, 8, True), ("f", 8, 8, False), ("f", 8, 64, True), ("e", 8, 64, False)],
)
def test_with_a_short_k_a_thin_result_is_stored_in_its_own_order(dtype, n, k, is_turned):
    assert _work._is_turned(types_of(dtype), 1000, n, k, is_column_major=False) == is_turned
    assert _work._is_turned(types_of(dtype), n, 1000, k, is_column_major=True) != is_turned


def test_a_stack_of_short_matrices_times_vectors_is_turned_too(queue, like_a_gpu):
    a, b = data.small((50, 8, 392)), data.small((50, 392, 1), seed=2)
    plan = cachegemm.plan(a, b, device=queue)
    assert (plan.mc, plan.nc) == (1, 8)
    data.assert_equal(cachegemm.gemm(a, b, device=queue), data.exact(a, b))


def test_a_narrow_outer_product_keeps_the_order_of_its_result(queue, like_a_gpu):
    a, b = data.small((3, 1376, 1)), data.small((3, 1, 8), seed=2)
    plan = cachegemm.plan(a, b, device=queue)
    assert (plan.mc, plan.nc) == (1376, 8)


def test_a_lone_work_group_does_not_wait_for_memory_at_every_step():
    task = _choice.Task(Extent(1, 1, 472, 65_648), types_of("e"), "standard")
    _, tile, block, cuts, _ = schemes.choose(HOPPER, task, "thin_1x4x1024")
    assert _cost.best(HOPPER, types_of("e"), tile, block, cuts, _routes.ALIGNED).schedule.split


def test_a_short_product_reads_in_place_what_a_long_one_packs():
    types, access = types_of("e"), _routes.Access(alignment=16)
    tile = next(x for x in _tiles.candidates(H100, types, "standard") if x.rows == 128)
    extents = Extent(1, 1032, 1032, 264), Extent(1, 4104, 4104, 4104)
    short, long = (_cost.best(H100, types, tile, x, "anywhere", (access,) * 2) for x in extents)
    assert (short.reuses, long.reuses) == (_routes.NO_REUSE, (4104, 4104))


def test_a_reported_bandwidth_replaces_the_guess():
    slow, fast = (card(known_bandwidth=x) for x in (1e12, 4e12))
    seconds = [choose(x, "f", extent=(1, 1, 16384, 16384)).block_seconds for x in (slow, fast)]
    assert 3 < seconds[0] / seconds[1] <= 4


@pytest.mark.parametrize(
    ("strides", "along_k", "sizes", "steps"),
    [
        ((0, 72, 1), True, (70, 5, 1), (144, 720)),
        ((800, 1, 8), False, (5, 70, 3), (16, 1600)),
        ((80, 1 << 50, 1), True, (70, 1, 3), (144, 160)),
    ],
)
def test_maps_have_only_strides_and_boxes_that_the_driver_takes(strides, along_k, sizes, steps):
    types = types_of("e")
    lines = View(None, types.a, (3, sizes[along_k], 70), strides, 24)
    readings = (_routes.Reading(types.a, along_k, True),) * 2
    tiles = _tiles.candidates(HOPPER, types, "standard")
    found = [x for tile in tiles for x in _tensor_maps.maps(tile, readings, lines, lines)]
    assert {(x.start, x.sizes, x.strides) for x in found} == {(48, sizes, steps)}
    assert all(x.box[1] % 8 == 0 and x.box[1] <= 256 for x in found)  # the swizzle takes 8 rows


def test_thin_gives_way_where_each_work_item_would_read_its_own_line_of_cache():
    def family(a_along_k):
        accesses = _routes.Access(a_along_k, 8), _routes.Access()
        task = _choice.Task(Extent(1, 7, 720, 20_000), types_of("F"), "standard", accesses=accesses)
        return schemes.choose(H100, task).tile.family

    assert [family(True), family(False)] == ["thin", "tiled"]


def test_a_ragged_outer_product_is_stored_by_the_tensor_cores_kernel():
    assert choose(H100, "d", extent=(1, 713, 23_485, 1)).tile.family == "mma"


def test_rows_that_start_inside_a_sector_go_to_clusters_where_there_are_any():
    def family(traits, size):
        lines = View(None, np.dtype("e"), (1, size, size), (0, size, 1))
        task = _choice.Task(Extent(1, size, size, size), types_of("e"), "standard")
        return schemes.choose(
            traits, task._replace(accesses=_routes.accesses(lines, lines))
        ).tile.family

    assert [family(HOPPER, 2048), family(HOPPER, 4104)] == ["wgmma", "bulk"]
    assert family(H100, 4104) == "wgmma"


def test_an_operands_address_has_no_say_in_the_choice():
    lines = View(None, np.dtype("f"), (1, 64, 64), (0, 64, 1))
    shifted = lines._replace(offset=1)
    assert _routes.accesses(shifted, shifted) == _routes.accesses(lines, lines)
    assert _routes.access_of(shifted).alignment == 4


def test_fast_is_standard_where_nothing_pays():
    other = card(capability=None)
    assert choose(other, "f", "fast", (1, 8192, 8192, 8192)).scheme.strassen_levels
    for traits, extent in ((other, (1, 512, 512, 512)), (H100, (1, 16, 4096, 4096))):
        assert choose(traits, "f", "fast", extent) == choose(traits, "f", extent=extent)


@pytest.mark.parametrize("units", [20, 108, 132])
def test_no_size_leaves_the_last_wave_nearly_empty(units):
    traits, types = card(units=units), types_of("f")
    for n in range(1024, 4200, 32):
        _, tile, block, cuts, _ = choose(traits, "f", extent=(1, n, n, n))
        schedule = _cost.best(traits, types, tile, block, cuts, _routes.ALIGNED)[1]
        assert _schedule.waves(traits, types, tile, schedule)[1] > 0.85, n


@given(
    st.builds(Extent, st.integers(1, 3), *[st.integers(1, 3000)] * 3),
    st.sampled_from(_tiles.candidates(H100, types_of("f"), "reproducible")[:3]),
    st.sampled_from(["anywhere", "alike", "runs"]),
)
def test_every_schedule_keeps_its_contract(extent, tile, cuts):
    steps = -(-extent.k // tile.depth)
    for x in _schedule.options(H100, types_of("f"), tile, extent, cuts):
        assert x.whole + x.split == extent.members * x.tiles_down * x.tiles_across
        assert (
            x.tile_steps - x.worker_steps < steps <= x.tile_steps
        )  # all of k, and no piece is empty
        if x.split and cuts == "alike":
            assert (x.whole, x.tile_steps % x.worker_steps) == (0, 0)
        if x.split and cuts == "runs":
            assert (x.worker_steps * tile.depth, x.tile_steps % x.worker_steps) == (256, 0)


@pytest.mark.slow
def test_two_runs_with_a_split_k_give_the_same_bits(queue, like_a_gpu):
    a, b = data.normal((30, 20_000), seed=1), data.normal((20_000, 30), seed=2)
    plan = cachegemm.plan(a, b, device=queue)
    assert plan.k_splits > 1
    assert 0 < plan.utilisation <= 1
    data.assert_same_bits(cachegemm.gemm(a, b, device=queue), cachegemm.gemm(a, b, device=queue))
    with overridden(split_k=False):
        assert cachegemm.plan(a, b, device=queue).k_splits == 1


def test_plan_shows_which_operands_are_packed(queue, like_a_gpu):
    even, odd = (cachegemm.to_device(np.ones((n, n), "f"), queue) for n in (2048, 2049))
    plan = cachegemm.plan(even, odd[:2048])
    assert (plan.pack_a, plan.leading_dimension_a) == ("in place", 2048)
    assert (plan.pack_b, plan.leading_dimension_b) == ("packed", 2080)
    assert cachegemm.plan(even[:4], odd[:2048]).pack_b == "read by elements"
    assert cachegemm.plan(even.get(), even).pack_a == "uploaded"


def test_the_profile_names_the_tile(queue, like_a_gpu, monkeypatch):
    a = np.broadcast_to(np.float32(1), (1024, 1024))
    name, rejections = tile_names("f", queue)[-2], []
    monkeypatch.setattr(_profile, "reject", rejections.append)
    default = cachegemm.plan(a, a, device=queue).kernel
    monkeypatch.setattr(_profile, "gpu_tiles", lambda device: {"float32": name})
    assert cachegemm.plan(a, a, device=queue).kernel == name != default
    monkeypatch.setattr(_profile, "gpu_tiles", lambda device: {"float32": "gone"})
    assert cachegemm.plan(a, a, device=queue).kernel == default
    assert rejections == ["names the unknown tile gone"]


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["does not build", "gives a wrong product"])
def test_a_tensor_kernel_that_fails_its_trial_gives_way_with_one_warning(
    queue, engine, pretend, monkeypatch, fault
):
    build, traits = engine.driver.build, engine.traits
    idle = "kernel void {}(JOB_ARGUMENTS) {{}}"

    def faulty(_, source):
        if "cp.async" in source.text:
            head = source.text[: source.text.index("// Takes every kernel's sums")]
            body = "@" if fault == "does not build" else idle.format("product")
            source = source._replace(text=head + body)
        return build(traits, source)

    monkeypatch.setattr(engine.driver, "build", faulty)
    monkeypatch.setattr(engine, "failed", frozenset())
    monkeypatch.setattr(engine, "proven", set())
    pretend(capability=(9, 0), local_bytes=48 << 10, units=2, unit_rate=1e10)
    a, b = data.operands(64, 64, 300, "float16")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(2):
            data.assert_equal(cachegemm.gemm(a, b, device=queue), data.exact(a, b))
        kernel = cachegemm.plan(a, b, device=queue).kernel
    assert kernel.startswith("tiled")
    (warning,) = caught
    assert f"failed its trial; the slower {kernel} runs instead" in str(warning.message)


def test_a_kernel_that_writes_nothing_cannot_pass_on_an_earlier_trials_result(
    queue, engine, monkeypatch
):
    from cachegemm._backends.gpu.run import _trials

    types = types_of("f")
    trial = (
        opencl.open_stream(queue, {}),
        _tiles.candidates(engine.traits, types, "standard")[-1],
        types,
        (True, True),
    )
    assert _trials._fault(*trial) is None
    monkeypatch.setattr(_launch.Launcher, "product", lambda *arguments: None)
    assert _trials._fault(*trial) == "it gave a wrong product"


def test_a_graphics_cards_float64_launch_stays_within_the_watchdogs_limit():
    traits = card(capability=(8, 9), units=24, memory=24 << 30)
    _, m, n, k = choose(traits, "d", extent=(1, 8192, 8192, 8192)).block
    peak = traits.units * traits.unit_rate / 64
    assert 2 * m * n * k / peak <= _choice._LAUNCH_LIMIT_SECONDS


@pytest.mark.parametrize("megahertz", [0, 1, 1_980_000, 2**32 - 1])
def test_an_absurd_clock_is_not_believed(megahertz):
    assert _traits.unit_rate(megahertz, 128) == _traits.unit_rate(1000, 128)
    assert _traits.unit_rate(1980, 128) == H100.unit_rate


def test_tensor_cores_get_packed_operands_where_the_manual_says():
    def is_packed(dtype, strides, reuse, traits=H100):
        types = types_of(dtype)
        tile = _tiles.candidates(traits, types, "standard")[0]
        lines = View(None, types.a, (1, 64, 64), (0, *strides))
        return _routes.route(tile, types, lines, reuse)[1] is not None

    assert [is_packed("int8", x, 64) for x in ((64, 1), (1, 64))] == [False, True]
    for dtype, pitch in (("float16", 72), ("float16", 66), ("float64", 65)):
        assert [is_packed(dtype, (pitch, 1), x) for x in (64, 4096)] == [False, True]
    assert is_packed("float16", (65, 1), 1)
    pitches = (72, 68, 0, -64, 32)  # TMA takes only the first
    found = [is_packed("float16", (x, 1), 4096, HOPPER) for x in pitches]
    assert found == [False, True, True, True, True]


@data.each("dtype", ["int8", "float16", "float32"])
def test_a_packed_operand_is_read_in_place(queue, like_a_gpu, dtype):
    a, packed = np.ones((513, 513), dtype), cachegemm.pack(np.ones((513, 513), dtype), device=queue)
    plan = cachegemm.plan(a, packed)
    widened = dtype != "float32" and "mma" not in plan.kernel
    assert plan.pack_b == ("packed" if widened else "in place")
