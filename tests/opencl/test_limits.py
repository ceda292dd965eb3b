"""Small devices, large operands, long products and failures."""

import dataclasses

import numpy as np
import pytest
from support import data
from support.layouts import laid_out, only_writes

import cachegemm
from cachegemm import BackendUnavailableError, gemm, to_device
from cachegemm._backends.gpu._tuning import overridden
from cachegemm._backends.gpu.plan import _choice, _routes, _tiles
from cachegemm._base import _dtypes

from .helpers import cut_unevenly

cl = pytest.importorskip("pyopencl")


@pytest.fixture
def launches(monkeypatch):
    """The name, work-group size and buffer sizes of every kernel that is enqueued."""
    from cachegemm._backends.gpu.runtime.opencl._streams import Stream

    seen, enqueue = [], Stream.enqueue

    def spy(stream, launch):
        sizes = [x.size for x in launch.buffers if x is not None]
        seen.append((launch.kernel.name, launch.group_items, sizes))
        enqueue(stream, launch)

    monkeypatch.setattr(Stream, "enqueue", spy)
    return seen


@pytest.fixture
def tiny_memory(engine, pretend, monkeypatch):
    monkeypatch.setattr(engine.staging, "_free", [])
    pretend(memory=2 << 20, largest_buffer=1 << 16)
    monkeypatch.setattr(engine.staging, "_piece_bytes", 1 << 11)


@pytest.mark.slow
@pytest.mark.parametrize("layout", ["C", "F range", "both steps"])
@pytest.mark.parametrize(
    ("a_shape", "b_shape"), [((300, 700), (700, 270)), ((9, 40, 600), (9, 600, 50))]
)
def test_operands_larger_than_the_device_stream_through(
    queue, tiny_memory, launches, layout, a_shape, b_shape
):
    a, b = data.small(a_shape, seed=1), data.small(b_shape, seed=2)
    product = data.exact(a, b)
    old, bias, alpha = (
        data.small(product.shape),
        data.small(b_shape[-1]),
        data.small((a_shape[-2], 1)),
    )
    out = laid_out(old, layout)
    with only_writes(out):
        gemm(
            laid_out(a, layout),
            laid_out(b, layout),
            out,
            alpha=alpha,
            beta=2,
            bias=bias,
            activation="relu",
            device=queue,
        )
    data.assert_equal(out, np.maximum(alpha * product + 2 * old + bias, 0))
    assert max(size for *_, sizes in launches for size in sizes) <= 1 << 16


def test_streaming_keeps_every_promise_about_bits(queue, pretend):
    a, b, old = (
        data.mixed((150, 1100), "f", 1),
        data.mixed((1100, 140), "f", 2),
        data.mixed((150, 140), "f", 3),
    )
    keywords = {"alpha": 0.3, "beta": 1.1, "mode": "reproducible", "device": queue}
    at_once = gemm(a, b, old.copy(), **keywords)
    pretend(memory=2 << 20, largest_buffer=1 << 16)
    assert cachegemm.plan(a, b, device=queue).mc < 150
    data.assert_same_bits(gemm(a, b, old.copy(), **keywords), at_once)
    gram = gemm(a, a.T, device=queue)
    data.assert_same_bits(gram, gram.T.copy())
    # A narrow result is rounded once, and an integer sum converted once, after the last block.
    ones = np.ones((1, 20_002), "f2")
    assert gemm(ones, np.r_[4, ones[0, 1:]].astype("f2"), device=queue) == np.float16(20_005)
    large = np.r_[2**60, np.ones(20_000, int), -(2**60)]
    assert gemm(large, np.ones(20_002, int), dtype="f", device=queue) == 20_000


def test_an_array_too_large_to_stay_is_refused(queue, tiny_memory):
    large = np.ones((200, 200), "f")
    for call in (to_device, lambda x, queue: cachegemm.pack(x, device=queue)):
        with pytest.raises(MemoryError, match="largest buffer has 65536; give gemm numpy arrays"):
            call(large, queue)


def test_a_long_product_takes_several_launches(queue, pretend, launches):
    pretend(units=1, unit_rate=2e7)
    a, b = data.operands(200, 200, 600)
    left, right = to_device(a, queue), to_device(b, queue)
    data.assert_equal(gemm(left, right).get(), data.exact(a, b))
    count = sum(name == "product" for name, *_ in launches)
    assert count >= 2 * 200 * 200 * 600 / 2e7 / _choice._LAUNCH_LIMIT_SECONDS
    assert cachegemm.plan(left, right).path == f"{count} launches"


@pytest.mark.slow
@pytest.mark.parametrize(("group_items", "local_bytes"), [(1, 0), (24, 1024), (64, 9 << 10)])
def test_small_work_groups_and_local_memory(queue, pretend, launches, group_items, local_bytes):
    pretend(group_items=group_items, local_bytes=local_bytes, capability=None)
    a, b = data.small((300, 90), "float16"), data.small((90, 290), "float32")
    data.assert_equal(gemm(to_device(a.T.copy(), queue).T, b).get(), data.exact(a, b))
    assert max(group for _, group, _ in launches) <= group_items


@pytest.mark.slow
def test_without_float64_float32_works_and_float64_is_refused(queue, engine, pretend):
    from cachegemm._backends.gpu.codegen import _programs
    from cachegemm._backends.gpu.plan import _routes

    pretend(float64=False)
    a, b = data.operands(5, 6, 7)
    data.assert_equal(gemm(a, b, bias=np.ones(6), device=queue), data.exact(a, b) + 1)
    tile = _tiles.candidates(engine.traits, _dtypes.resolve(a.dtype, a.dtype, None), "standard")[-1]
    readings = (_routes.Reading(a.dtype, True, True),) * 2
    source = _programs.product_source(engine.traits, tile, a.dtype, a.dtype, False, readings, None)
    poisoned = source._replace(text="#define double @\n#define double2 @\n" + source.text)
    assert engine.driver.build(engine.traits, poisoned)
    for operand, dtype in (("d", "f"), ("f", "d"), ("i", "d"), ("D", "D")):
        out = np.full((5, 6), 7, dtype)
        with pytest.raises(BackendUnavailableError, match="has no float64"):
            gemm(a.astype(operand), b.astype(operand), out, device=queue)
        assert (out == 7).all()


def test_a_device_that_flushes_denormals_is_refused_by_name(queue, pretend):
    pretend(exact_float32=False, name="Flusher 3000")
    a, b = data.operands(5, 6, 7)
    with pytest.raises(
        BackendUnavailableError, match=r'Flusher 3000 cannot keep .* "reproducible"'
    ):
        gemm(a, b, mode="reproducible", device=queue)
    whole = gemm(a.astype("i"), b.astype("i"), mode="reproducible", device=queue)
    data.assert_equal(whole, data.exact(a, b))


@pytest.mark.parametrize("failure", ["refused", "interrupted"])
def test_a_failed_launch_raises_and_nothing_is_written_later(
    queue, tiny_memory, monkeypatch, failure
):
    from cachegemm._backends.gpu.runtime.opencl._streams import Stream

    a, b = data.operands(300, 300, 100)
    enqueue, count = Stream.enqueue, iter(range(5, -99, -1))

    def failing(stream, launch):
        if not (left := next(count)) and failure == "interrupted":
            raise KeyboardInterrupt
        enqueue(stream, launch if left else launch._replace(group_items=1 << 20))

    out = np.zeros((300, 300), "f")
    with monkeypatch.context() as patch:
        patch.setattr(Stream, "enqueue", failing)
        with pytest.raises(BackendUnavailableError if failure == "refused" else KeyboardInterrupt):
            gemm(a, b, out, device=queue)
    out[...] = 7
    data.assert_equal(gemm(a, b, device=queue), data.exact(a, b))
    assert (out == 7).all()


def test_programs_are_built_once_and_buffers_are_pooled(queue, monkeypatch):
    a, b = data.operands(60, 50, 4000)
    expected = gemm(a, b, device=queue)
    for name in ("Program", "Buffer"):
        monkeypatch.setattr(cl, name, None)
    data.assert_equal(gemm(a, b, device=queue), expected)


def test_repeated_calls_keep_their_scratch_but_only_so_many(queue, engine, like_a_gpu, monkeypatch):
    monkeypatch.setattr("cachegemm._backends.gpu.runtime._pool._PARKED_SETS", 2)
    monkeypatch.setattr(pool := engine.driver.scratch, "parked", {})
    pairs = [data.operands(32, 32, k) for k in (64, 128, 192)]
    arrays = [[to_device(x, queue) for x in pair] for pair in pairs]
    with overridden(tile="tiled_32x32x16", pick=cut_unevenly):
        results = [(i, gemm(*arrays[i])) for i in (0, 1, 2) * 3 + (2, 2, 1, 1)]
        assert len(pool.parked) == 2
        monkeypatch.setattr(pool, "take", None)
        results.append((2, gemm(*arrays[2])))
    for i, result in results:
        data.assert_equal(result.get(), data.exact(*pairs[i]))


def test_without_float64_a_device_array_of_it_is_refused(queue, pretend):
    pretend(float64=False)
    for operand, wide in (("f", "d"), ("F", "D")):
        a, out = np.ones((3, 3), operand), np.full((3, 3), 7, operand)
        with pytest.raises(BackendUnavailableError, match=r"has no float64 .* to read bias"):
            gemm(a, a, out, bias=to_device(np.ones(3, wide), queue))
        assert (out == 7).all()
    narrowed = cachegemm.pack(to_device(np.full((2, 2), 0.5), queue), dtype="f")
    assert (np.asarray(narrowed) == 0.5).all()


def test_pinned_buffers_are_no_larger_than_the_device_allows(engine, monkeypatch):
    from cachegemm._backends.gpu.plan import _views
    from cachegemm._backends.gpu.runtime import _engine

    sizes, allocate = [], engine.driver.allocate_pinned
    small = dataclasses.replace(engine.traits, largest_buffer=1 << 16)
    monkeypatch.setattr(engine.driver, "read_traits", lambda: small)
    monkeypatch.setattr(engine.driver, "allocate_pinned", lambda x: sizes.append(x) or allocate(x))
    host = data.small((1, 300, 300))
    layout = _views.mirror(host, host.dtype)
    view = layout._replace(buffer=engine.driver.allocate(_views.nbytes(layout)))
    _engine.Engine(engine.driver).staging.upload(host, view)
    back = np.zeros_like(host)
    engine.staging.download(view, back, None, last=True)
    data.assert_equal(back, host)
    assert sizes[0] == 1 << 16


@pytest.mark.slow
def test_no_work_group_is_larger_than_its_built_kernel_allows(
    queue, engine, like_a_gpu, pretend, launches, monkeypatch
):
    build = engine.driver.build

    def hungry(*arguments):
        kernels = build(*arguments)
        for kernel in kernels.values():
            kernel.group_items = 32
        return kernels

    pretend()
    monkeypatch.setattr(_routes, "_PACK_REUSE", 0)
    monkeypatch.setattr(engine.driver, "build", hungry)
    monkeypatch.setattr(engine, "failed", frozenset({"mma", "wgmma"}))
    a, b = data.operands(33, 400, 901, "float64")
    with overridden(tile="tiled_32x32x8", pick=cut_unevenly):
        out = gemm(to_device(a, queue), b).get()
    data.assert_equal(out, data.exact(a, b))
    assert "tiled_32x32x8" in engine.failed
    assert {(name, group) for name, group, _ in launches} >= {("gather", 32), ("pack", 32)}
    assert max(group for _, group, _ in launches) == 32


def test_transfers_go_on_where_no_thread_can_start(queue, tiny_memory, monkeypatch):
    from cachegemm._backends.gpu.runtime import _transfer

    def refuse(thread):
        raise RuntimeError("can't start new thread")

    for name in ("_uploaders", "_downloaders"):
        monkeypatch.setattr(_transfer, name, _transfer._Movers(name))
    monkeypatch.setattr("threading.Thread.start", refuse)
    a, b = data.operands(100, 100, 100)
    data.assert_equal(gemm(a, b, device=queue), data.exact(a, b))
