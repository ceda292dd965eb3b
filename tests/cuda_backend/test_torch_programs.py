"""`accelerate` under torch programs on a card, where it stands in for cuBLAS."""

import contextlib
import time

import pytest

import cachegemm
from cachegemm._integrations.accelerate import _hooks, _torch_cuda

TYPES = ["float16", "bfloat16", "float32", "float64", "complex64", "complex128"]


@pytest.fixture(autouse=True)
def served(torch, monkeypatch):
    """Lists the products that the hooks give to gemm."""
    calls = []

    def gemm(*arguments, **options):
        cachegemm.gemm(*arguments, **options)
        calls.append(options)

    monkeypatch.setattr(_torch_cuda, "gemm", gemm)
    monkeypatch.setattr(_torch_cuda, "_served", {0: True})
    return calls


@contextlib.contextmanager
def taking_all():
    with cachegemm.accelerate(mode="standard"):
        _hooks.switch("standard", everything=True)
        yield


def whole(torch, dtype, *shape):
    """Return small whole numbers, whose sums are exact in any order."""
    dtype, parts = getattr(torch, dtype), torch.randint(-2, 3, (2, *shape), device="cuda")
    return (parts[0] + 1j * parts[1] if dtype.is_complex else parts[0]).to(dtype)


@pytest.mark.parametrize("dtype", TYPES)
def test_every_call_of_cublas(torch, served, dtype):
    a, b, bias = (whole(torch, dtype, *x) for x in ((3, 40, 24), (3, 24, 56), (56,)))
    wide = torch.cat([b, b], -1)[..., 1:57]
    calls = [
        lambda: a[0] @ b[0],
        lambda: a[1].mT.contiguous().mH @ wide[2],
        lambda: torch.mm(a[0], b[0].mT.contiguous().mH, out=a.new_empty(56, 40).T),
        lambda: a @ wide,
        lambda: torch.bmm(a.mT.contiguous().mH, b[:1].expand(3, -1, -1)),
        lambda: torch.baddbmm(bias, a, b, beta=0, alpha=2),
    ]
    if "complex" not in dtype:
        calls += [lambda: torch.nn.functional.linear(a[0], b[0].T.contiguous(), bias)]
        calls += [lambda: torch._addmm_activation(bias, a[0], b[0])]
    if "16" in dtype:
        calls += [lambda: torch.mm(a[0], b[0], out_dtype=torch.float32)]
    for index, call in enumerate(calls):
        expected = call()
        with taking_all():
            results = call(), call()
        assert len(served) == 2 * index + 2, index
        for result in results:
            torch.testing.assert_close(result, expected, rtol=0, atol=0, check_stride=True)


def test_the_fused_gelu_is_torchs(torch, served):
    a, b, bias = (torch.randn(x, device="cuda") / 2 for x in ((40, 24), (24, 56), (56,)))
    expected = torch._addmm_activation(bias, a, b, use_gelu=True)
    with taking_all():
        result = torch._addmm_activation(bias, a, b, use_gelu=True)
    assert served
    torch.testing.assert_close(result, expected, rtol=0, atol=3e-5)


def test_a_sum_into_the_result_stays_with_cublas(torch, served):
    x = whole(torch, "float32", 32, 32)
    expected = x @ x + 2 * x
    with taking_all():
        assert torch.equal(x.clone().addmm_(x, x, beta=2), expected)
    assert not served


def test_training_on_a_side_stream(torch, served):
    layer, x = torch.nn.Linear(64, 48, device="cuda"), torch.randn(32, 64, device="cuda")

    def gradients():
        return torch.autograd.grad(layer(x.requires_grad_()).square().sum(), [x, layer.weight])

    expected = gradients()
    torch.cuda.synchronize()
    with taking_all(), torch.cuda.stream(torch.cuda.Stream()):
        results = gradients()
    torch.cuda.synchronize()
    assert len(served) == 3
    torch.testing.assert_close(results, expected, rtol=1e-4, atol=1e-4)


def test_compiled_and_transformed_code(torch, served):
    def broken(x):
        y = x @ x
        torch._dynamo.graph_break()
        return torch.vmap(torch.mm, (0, None))(torch.stack([x, y]), x)

    x = whole(torch, "float32", 32, 32)
    expected = broken(x)
    with taking_all():
        assert torch.equal(broken(x), expected)
        assert torch.equal(torch.compile(broken, backend="eager")(x), expected)
    assert len(served) == 4


def test_a_graph_captures_only_kernels_that_are_loaded(torch, served):
    x, graph = whole(torch, "float32", 72, 72), torch.cuda.CUDAGraph()
    x @ x[:, :9]
    with taking_all():
        x @ x
        with torch.cuda.graph(graph):
            results = x @ x, x @ x[:, :9]
    x.fill_(1)
    graph.replay()
    assert len(served) == 2
    assert [bool((y == 72).all()) for y in results] == [True, True]


@pytest.mark.parametrize("error", [MemoryError, KeyboardInterrupt])
def test_cublas_takes_over_after_an_exception(torch, monkeypatch, error):
    def gemm(*arguments, **options):
        cachegemm.gemm(*arguments, **options | {"alpha": 3})
        raise error

    monkeypatch.setattr(_torch_cuda, "gemm", gemm)
    x = whole(torch, "float32", 32, 32)
    expected, out = x @ x, torch.empty_like(x)
    comes = contextlib.nullcontext() if error is MemoryError else pytest.raises(error)
    with taking_all(), comes:
        torch.mm(x, x, out=out)
        time.sleep(0.01)
    assert torch.equal(out, expected)


def test_what_is_taken_by_default(torch, served, monkeypatch):
    def is_taken(dtype, shape_a, shape_b, mode="standard"):
        a, b, before = whole(torch, dtype, *shape_a), whole(torch, dtype, *shape_b), len(served)
        with cachegemm.accelerate(mode=mode):
            a @ b
        return len(served) > before

    assert is_taken("float16", (2049, 2049), (2049, 2049))
    assert is_taken("float16", (8, 1024), (1024, 60_001))
    assert is_taken("float32", (8, 8192), (8192, 8192))
    assert is_taken("float32", (200_000, 4, 4), (200_000, 4, 4))
    assert is_taken("float32", (4096, 4096), (4096, 4096), "fast")
    assert not is_taken("float16", (2048, 2048), (2048, 2048))
    assert not is_taken("float16", (33, 33), (33, 33))
    assert not is_taken("float32", (4096, 4096), (4096, 4096))
    monkeypatch.setattr(torch.backends.cuda.matmul, "allow_tf32", True)
    assert not is_taken("float32", (4096, 4096), (4096, 4096), "fast")


def test_a_wider_result_has_the_promised_bits(torch):
    a, b = (torch.randn(x, device="cuda").half() for x in ((5, 700), (700, 6)))
    expected = cachegemm.gemm(a.cpu(), b.cpu(), dtype="float32", mode="reproducible")
    with cachegemm.accelerate(mode="reproducible"):
        result = torch.mm(a, b, out_dtype=torch.float32)
    assert (result.cpu().numpy() == expected).all()
