"""Products keep their place among a caller's work: streams, threads, DLPack and graphs."""

import gc
import threading
import time
import weakref

import numpy as np
import pytest
from support import data
from support.cuda_arrays import fetched, on_device

import cachegemm
from cachegemm import gemm

DELAY = 1 << 29  # cycles for which a stream is held up: about a quarter of a second
SHAPES = [(64, 64, 64), (30, 30, 20_000), (300, 301, 303)]  # plain, with shared tiles, packed

# As other libraries' kernels may, this one lets the next start long before it has written.
COPY_LATE = """
extern "C" __global__ void copy_late(const char *from, char *to, long long size, long long cycles) {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.launch_dependents;");
#endif
    for (long long start = clock64(); clock64() - start < cycles;) {}
    for (long long i = threadIdx.x; i < size; i += blockDim.x) to[i] = from[i];
}
"""


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_the_current_stream_orders_a_product_and_the_host_does_not_wait(torch, shape):
    a, b = data.operands(*shape)
    late, right = on_device("torch", a), on_device("torch", b)
    one = torch.ones(shape[1], device="cuda")
    gemm(late.clone().zero_(), right, alpha=one, bias=one).clone()  # loads the kernels
    torch.cuda.synchronize()
    for mode in ("standard", "STANDARD", None):  # planned anew, twice, and then replayed
        with torch.cuda.stream(stream := torch.cuda.Stream()):
            left = torch.zeros_like(late)
            torch.cuda._sleep(DELAY)
            left.copy_(late)
            result = gemm(left, right, alpha=one, bias=one, mode=mode)
            left.zero_()
            assert not stream.query()
            data.assert_equal(fetched(result), data.exact(a, b) + 1)


@data.each("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("shape", [*SHAPES, (1, 2048, 512), (1024, 2048, 512)], ids=str)
def test_a_product_that_starts_early_waits_for_the_kernel_before(cupy, dtype, shape):
    a, b = data.operands(*shape, dtype)
    late, right = on_device("cupy", a), on_device("cupy", b)
    left, copy_late = cupy.zeros_like(late), cupy.RawKernel(COPY_LATE, "copy_late")
    gemm(left, right)  # loads the kernels
    copy_late((1,), (256,), (late, left, np.int64(left.nbytes), np.int64(DELAY // 8)))
    data.assert_equal(fetched(gemm(left, right)), data.exact(a, b).astype(dtype))


@data.each("dtype", ["float16", "float32"])
@pytest.mark.parametrize("shape", [(8, 4096), (301, 303), (1000, 2056)], ids=str)
def test_a_chain_of_products_may_reuse_memory_at_once(torch, dtype, shape):
    start, turns = on_device("torch", data.small(shape, dtype)), 60
    shift = torch.eye(shape[1], dtype=start.dtype, device="cuda").roll(1, 1)

    def chain():
        x = start
        for _ in range(turns):  # each result takes the memory of one that was just read
            x = gemm(x, shift)
        return x

    chain()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        captured = chain()
    torch.cuda._sleep(DELAY // 8)  # so that all launches are waiting
    queued = chain()
    graph.replay()
    assert torch.equal(queued, start.roll(turns, 1))
    assert torch.equal(captured, queued)


def test_cupys_current_stream(cupy, torch):
    late = cupy.ones((64, 64), "f")
    gemm(late, late), cupy.zeros_like(late).fill(1), torch.cuda._sleep(1)
    for _ in range(2):
        with cupy.cuda.Stream(non_blocking=True) as stream:
            x = cupy.zeros_like(late)
            with torch.cuda.stream(torch.cuda.ExternalStream(stream.ptr)):
                torch.cuda._sleep(DELAY)
            x.fill(1)
            result = gemm(x, x)
            assert not stream.done
            assert (fetched(result) == 64).all()


@pytest.mark.parametrize("late", ["the writer", "the product"])
def test_the_other_librarys_stream_is_joined_before_and_after(torch, cupy, late):
    ones, x = torch.ones(64, 64, device="cuda"), cupy.zeros((64, 64), "f")
    gemm(ones, x), x.fill(2), torch.cuda._sleep(1), torch.cuda.synchronize()
    with (
        torch.cuda.stream(own := torch.cuda.Stream()),
        cupy.cuda.Stream(non_blocking=True) as other,
    ):
        with torch.cuda.stream(torch.cuda.ExternalStream(other.ptr) if "writer" in late else own):
            torch.cuda._sleep(DELAY)
        x.fill(1)
        result = gemm(ones, x)
        x.fill(5)
        assert (result == 64).all()
    torch.cuda.synchronize()


class Lent:
    """An array of a library that cachegemm does not know."""

    def __init__(self, array):
        self.__dlpack__, self._array = array.__dlpack__, array

    def __dlpack_device__(self):
        return self._array.__dlpack_device__()


def test_a_dlpack_array_is_an_input_and_lives_until_it_has_been_read(torch, cupy):
    a, b = data.operands(9, 13, 20)
    right, owned = on_device("torch", b), cupy.asarray(a)
    data.assert_equal(
        fetched(gemm(Lent(right.T), Lent(owned.T), cupy.empty((13, 9), "f"))).T, a @ b
    )
    gemm(Lent(owned), right), torch.cuda.synchronize()
    alive = weakref.ref(owned)
    torch.cuda._sleep(DELAY)
    result = gemm(Lent(owned), right)
    del owned
    gc.collect()
    assert alive() is not None
    data.assert_equal(result.cpu().numpy(), a @ b)
    gemm(right.T, right)
    assert alive() is None


def test_a_dlpack_array_may_have_negative_strides(library, cupy):
    a, b = data.operands(9, 13, 20)
    result = gemm(Lent(cupy.asarray(a)[::-1, ::-1]), on_device(library, b))
    data.assert_equal(fetched(result), data.exact(a[::-1, ::-1], b))


def test_calls_from_new_threads(library):
    outcomes = {}

    def work(seed, left, right, expected):
        results = [gemm(left, right) for _ in range(50)]
        outcomes[seed] = all(np.array_equal(fetched(x), expected) for x in results)

    threads = []
    for seed in range(8):
        a, b = data.small((30, 20_000), seed=seed), data.small((20_000, 20), seed=seed)
        arguments = (seed, on_device(library, a), on_device(library, b), data.exact(a, b))
        threads.append(threading.Thread(target=work, args=arguments))
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    assert outcomes == dict.fromkeys(range(8), True)


@data.each("dtype", ["float32", "float16"])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_a_torch_graph_captures_a_product(torch, dtype, shape):
    a, b = data.operands(*shape, dtype)
    left, right = on_device("torch", a), on_device("torch", b)
    packed = cachegemm.pack(right)
    gemm(left, right), gemm(left, packed)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        results = gemm(left, right), gemm(left, packed, mode="STANDARD")  # replayed, and planned
    for factor in (-1, 1):
        left.neg_()
        graph.replay()
        gemm(left, right)
        for result in results:
            data.assert_equal(fetched(result), factor * data.exact(a, b))


def test_a_cupy_graph_captures_a_product(cupy):
    a, b = data.operands(*SHAPES[1])
    left, right = on_device("cupy", a), on_device("cupy", b)
    out = gemm(left, right)
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        gemm(left, right, out, beta=1)
        graph = stream.end_capture()
        graph.launch(), graph.launch()
        data.assert_equal(fetched(out), 3 * data.exact(a, b))


@pytest.mark.parametrize("mode", [None, "STANDARD"], ids=["replayed", "planned"])
def test_a_graph_with_scratch_can_be_cloned_and_keeps_that_scratch(library, torch, cupy, mode):
    from cuda.bindings import driver as cu

    a, b = data.operands(*SHAPES[1])
    left, right = on_device(library, a), on_device(library, b)
    assert cachegemm.plan(left, right).k_splits > 1
    out = gemm(left, right, gemm(left, right))
    torch.cuda.synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        if library == "torch":
            with torch.cuda.graph(graph := torch.cuda.CUDAGraph(keep_graph=True)):
                gemm(left, right, out, mode=mode)
            status, clone = cu.cuGraphClone(graph.raw_cuda_graph())
        else:
            stream.begin_capture()
            gemm(left, right, out, mode=mode)
            _, graph = cu.cuStreamEndCapture(stream.ptr)
            status, clone = cu.cuGraphClone(graph)
            cu.cuGraphDestroy(graph)
        assert status == 0
        gemm(left, right)
        out[...] = 0
        bystanders = [cupy.zeros(1 << (8 + i % 16), "B") for i in range(64)]
        torch.cuda.synchronize()
        _, ready = cu.cuGraphInstantiate(clone, 0)
        cu.cuGraphLaunch(ready, stream.ptr)
        stream.synchronize()
        assert not any(x.any() for x in bystanders)
    data.assert_equal(fetched(out), data.exact(a, b))
    cu.cuGraphExecDestroy(ready), cu.cuGraphDestroy(clone)


def test_scratch_goes_back_to_cupy_with_the_graph(cupy):
    left, right = (on_device("cupy", x) for x in data.operands(*SHAPES[1]))
    out, pool = gemm(left, right), cupy.cuda.MemoryPool()
    with cupy.cuda.using_allocator(pool.malloc), cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        gemm(left, right, out)
        graph = stream.end_capture()
        assert pool.used_bytes()
        del graph
        deadline = time.monotonic() + 60
        while pool.used_bytes() and time.monotonic() < deadline:
            gemm(left, right, out)
        assert not pool.used_bytes()
        stream.synchronize()


def test_what_a_graph_cannot_capture_is_refused_and_the_capture_goes_on(torch):
    x = torch.ones(64, 64, device="cuda")
    host, doomed = np.ones((64, 64), "f"), cachegemm.pack(x)
    gemm(x, x)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        for call in (lambda: gemm(x, host), lambda: gemm(x, x, host), lambda: cachegemm.pack(x)):
            with pytest.raises(RuntimeError, match="a CUDA graph cannot capture"):
                call()
        with pytest.raises(RuntimeError, match="unless they are single numbers"):
            gemm(x, x, bias=host[0])
        with pytest.raises(RuntimeError, match=r"^beta cannot be fetched"):
            gemm(x, x, torch.empty_like(x), beta=x[0, 0])
        del doomed
        result = gemm(x, x, bias=1.5)
    graph.replay()
    assert (result == 65.5).all()
