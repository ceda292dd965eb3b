"""matmul, dot, tensordot and einsum on torch and CuPy arrays."""

import itertools

import numpy as np
import pytest
from contractions.drawing import draw
from support import data
from support.cuda_arrays import can_hold, fetched, on_device
from support.devices import on_host

import cachegemm
from cachegemm import einsum
from cachegemm._backends.gpu._tuning import overridden

CALLS = {
    "matmul": lambda a, b: cachegemm.matmul(a, b),
    "dot": lambda a, b: cachegemm.dot(a, b),
    "tensordot": lambda a, b: cachegemm.tensordot(a, b, 1),
    "einsum": lambda a, b: cachegemm.einsum("ik,kj->ij", a, b),
}


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("resident", ["a", "b", "ab"])
def test_they_give_the_promised_bits(library, call, resident):
    given = {"a": data.mixed((9, 700), "f", 1), "b": data.mixed((700, 11), "f", 2)}
    arrays = [on_device(library, x) if name in resident else x for name, x in given.items()]
    expected = cachegemm.gemm(*given.values(), mode="reproducible")
    with cachegemm.accelerate(mode="reproducible"):
        results = [CALLS[call](*arrays) for _ in range(3)]
    for result in results:
        data.assert_same_bits(on_host(result), expected)


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("types", ["bb", "??", "ef", "hB", "qQ"])
def test_they_have_numpys_types(library, call, types):
    a, b = data.small((5, 70), types[0], 1), data.small((70, 4), types[1], 2)
    data.assert_same_bits(fetched(CALLS[call](on_device(library, a), on_device(library, b))), a @ b)


@pytest.mark.parametrize("call", CALLS)
def test_they_take_bfloat16(torch, call):
    a, b = (on_device("torch", x) for x in data.operands(5, 4, 30, data.bfloat16))
    assert torch.equal(CALLS[call](a, b), a @ b)


@pytest.mark.parametrize("seed", range(4))
def test_random_contractions(library, seed):
    rng = np.random.default_rng(seed)
    for _ in range(40):
        subscripts, hosts = draw(rng, [np.dtype("f")], sides=(1, 2, 3, 4, 9, 20, 33))
        hosts = [x if can_hold(library, x) else x.astype("f") for x in hosts]
        hosts = [x if can_hold(library, x) else np.array(x, order="C") for x in hosts]
        try:
            expected = np.einsum(subscripts, *hosts)
        except ValueError:
            continue
        arrays = [on_device(library, x) for x in hosts]
        out = on_device(library, np.ones(expected.shape, "f", "F"))
        for keywords in {}, {}, {"order": "C"}, {"out": out}:
            data.assert_equal(
                fetched(einsum(subscripts, *arrays, **keywords)), expected, subscripts
            )


@pytest.mark.parametrize("subscripts", ["abcd,ce->abed", "abcd,cdef->feab", "abcd,ebcd->ae"])
def test_no_copy_is_made_where_the_axes_allow(torch, subscripts):
    sizes = dict(zip("abcdef", (24, 40, 48, 64, 32, 16), strict=True))
    terms = subscripts.split("->")[0].split(",")
    a, b = (torch.randint(-3, 4, [sizes[x] for x in term], device="cuda").float() for term in terms)
    torch.cuda.reset_peak_memory_stats()
    with overridden(split_k=False):  # which takes scratch memory too
        before, result = torch.cuda.memory_allocated(), einsum(subscripts, a, b)
    assert torch.cuda.max_memory_allocated() - before < result.nbytes + (1 << 21)
    assert torch.equal(result, torch.einsum(subscripts, a, b))
    assert einsum(subscripts, a, b, order="C").is_contiguous()


def test_torchs_conjugates_types_gradients_and_graphs(torch):
    x = torch.randint(-3, 4, (6, 20, 30, 2), device="cuda").float()
    z = torch.view_as_complex(x)
    for left in z, z, z.conj(), z.conj(), z:
        assert torch.equal(einsum("abc,dbc->da", left, z), torch.einsum("abc,dbc->da", left, z))
    assert einsum("abcd,ebcd", x, x, dtype=torch.float64).dtype == torch.float64
    for _ in range(3):
        einsum("abcd,cbe->eda", x, x[0].transpose(0, 1)), einsum("abcd->b", x)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        result = einsum("abcd,cbe->eda", x, x[0].transpose(0, 1)), einsum("abcd->b", x)
    x.add_(1)
    graph.replay()
    assert torch.equal(result[0], torch.einsum("abcd,bce->eda", x, x[0]))
    assert torch.equal(result[1], x.sum((0, 2, 3)))
    with pytest.raises(TypeError, match="requires a gradient"):
        einsum("abcd->b", x.requires_grad_())


def test_what_the_kernels_do_not_serve_goes_to_cupy_unless_bits_are_promised(cupy, torch):
    x, wide = cupy.ones((3, 4), "f"), cupy.zeros((3, 3), "d")
    assert (cachegemm.matmul(x, x.T, wide) == 4).all()
    with pytest.raises(TypeError, match="must agree"), cachegemm.accelerate(mode="reproducible"):
        cachegemm.matmul(x, x.T, wide)
    with pytest.raises(ValueError, match=r"differ in size.*\(3, 4\)"):
        einsum("ij,jk", *[torch.ones(3, 4, device="cuda")] * 2)


@pytest.mark.parametrize(
    "subscripts", ["ij,jk->ik", "ij,jk->ki", "ij,kl->lkji", "ij,ij->", "ij,jk,kl->li", "ij,kl,jk->"]
)
@pytest.mark.parametrize("size", [0, 6])
def test_a_result_is_of_the_first_device_arrays_library(torch, cupy, subscripts, size):
    hosts = [data.small((size, size), "f", i) for i in range(subscripts.count(",") + 1)]
    kinds = {"torch": torch.Tensor, "cupy": cupy.ndarray}
    for names in itertools.product([*kinds, None], repeat=len(hosts)):
        arrays = (on_device(name, x) if name else x for name, x in zip(names, hosts, strict=True))
        if any(names):
            result = einsum(subscripts, *arrays)
            assert type(result) is kinds[next(filter(None, names))], names
            data.assert_equal(fetched(result), np.einsum(subscripts, *hosts), names)
