"""Tensors under torch's tracers, transforms and compiler. Run by test_torch_models.py."""

import gc

import numpy as np
import pytest
import torch
from torch._subclasses import FakeTensorMode
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils.flop_counter import FlopCounterMode

import cachegemm
from cachegemm import gemm
from cachegemm.torch import convert

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::UserWarning")

X, Y, W = torch.randint(-4, 5, (3, 8, 8), generator=torch.Generator().manual_seed(0)).float()
PLAIN = np.array(W.tolist(), np.float32)

WAYS_IN = {
    "a": lambda t: gemm(t, PLAIN),
    "b": lambda t: gemm(PLAIN, t),
    "out": lambda t: gemm(PLAIN, PLAIN, t + 0, beta=1),
    "bias": lambda t: gemm(PLAIN, PLAIN, bias=t),
    "alpha": lambda t: gemm(PLAIN, PLAIN, alpha=t),
    "beta": lambda t: gemm(PLAIN, PLAIN, PLAIN.copy(), beta=t.sum()),
    "an item of a": lambda t: gemm([t[0], t[1]], PLAIN),
    "queries": lambda t: cachegemm.nearest(t, PLAIN)[0],
    "points": lambda t: cachegemm.nearest(PLAIN, t)[0],
    "x": lambda t: cachegemm.pdist(t),
    "y": lambda t: cachegemm.cdist(PLAIN, t),
    "b, packed": lambda t: np.asarray(cachegemm.pack(t)),
    "b, quantised": lambda t: np.asarray(cachegemm.quantize(t)),
    "scale": lambda t: np.asarray(cachegemm.pack(PLAIN.astype("int8"), scale=t[:1])),
    "a, padded": lambda t: cachegemm.pad(t),
}


class Module(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, t):
        return self.function(t)


def with_tangent(function):
    with forward_ad.dual_level():
        return function(forward_ad.make_dual(X, Y))


def faked(function):
    with FakeTensorMode() as mode:
        return function(mode.from_tensor(X))


# Each gives the function's value at Y, unless it has only a derivative or a shape to give.
REPLAYS = {
    "jit.trace": lambda f: torch.jit.trace(f, X)(Y),
    "make_fx": lambda f: make_fx(f)(X)(Y),
    "make_fx, before dispatch": lambda f: make_fx(f, pre_dispatch=True)(X)(Y),
    "make_fx, symbolic": lambda f: make_fx(f, tracing_mode="symbolic")(X)(Y),
    "export": lambda f: torch.export.export(Module(f), (X,)).module()(Y),
    "symbolic_trace": lambda f: torch.fx.symbolic_trace(Module(f))(Y),
    "functionalize": lambda f: torch.func.functionalize(f)(Y),
    "vmap": lambda f: torch.vmap(f)(torch.stack([X, Y]))[1],
}
TRACERS = REPLAYS | {
    "grad": lambda f: torch.func.grad(lambda t: f(t).sum())(X),
    "jvp": lambda f: torch.func.jvp(f, (X,), (Y,)),
    "tangent": with_tangent,
    "fake": faked,
}


@pytest.mark.parametrize("tracer", TRACERS)
@pytest.mark.parametrize("way", WAYS_IN)
def test_a_traced_tensor_is_refused_by_name(tracer, way):
    cause = "(is a tensor under|carries a forward tangent|requires a gradient)"
    message = f"^{way.partition(',')[0]} {cause}"
    if tracer == "symbolic_trace":  # whose stand-ins are no tensors
        message = {"out": "^out .*not Proxy", "an item of a": "^a cannot be read"}.get(way, message)
    with pytest.raises((TypeError, ValueError), match=message):
        TRACERS[tracer](lambda t: torch.as_tensor(WAYS_IN[way](t)))


@torch.library.custom_op("cachegemm_tests::product", mutates_args=())
def product(t: torch.Tensor) -> torch.Tensor:
    return torch.from_numpy(gemm(t, W))


product.register_fake(torch.empty_like)


def test_an_operator_of_ones_own_may_multiply_while_others_carry_tangents():
    with torch.autograd.forward_ad.dual_level():
        assert torch.equal(product(Y), Y @ W)


@pytest.mark.parametrize("tracer", REPLAYS)
def test_the_errors_advice_works(tracer):
    assert torch.equal(REPLAYS[tracer](lambda t: product(t)), Y @ W)


def test_what_records_nothing_is_no_hindrance():
    expected = (X @ W).tolist()
    for context in FlopCounterMode(display=False), torch.device("cpu"), forward_ad.dual_level():
        with context:
            assert gemm(X, W).tolist() == expected
    assert with_tangent(lambda t: gemm(t.detach(), W)).tolist() == expected
    shifted = torch.vmap(lambda row: row + torch.from_numpy(gemm(X, W))[0])(Y)
    assert torch.equal(shifted, Y + (X @ W)[0])


def test_a_tensor_without_memory_is_refused():
    freed = X.clone()
    freed.untyped_storage().resize_(0)
    for tensor in freed, torch._to_functional_tensor(X), FakeTensorMode().from_tensor(X):
        with pytest.raises(TypeError, match=r"^a cannot be read"):
            gemm(tensor, W)
    weight = convert(torch.nn.Linear(8, 8)).weight
    with pytest.raises(TypeError, match=r"^out .* no memory of its own"):
        gemm(X, W, weight)


def test_the_compiler_gives_what_eager_calls_do():
    torch.compiler.reset()
    for name, way in WAYS_IN.items():
        compiled = torch.compile(way, backend="aot_eager")
        for t in X, Y:
            assert np.array_equal(compiled(t), way(t)), name


def test_the_compiler_keeps_padding_and_numpys_out():
    out = np.ones((8, 8), np.float32)

    def function(t):
        stride = cachegemm.zeros((8, 128), np.float32).strides[0]
        return stride, torch.from_numpy(gemm(t * 2, W, out, beta=1)) + t

    torch.compiler.reset()
    stride, result = torch.compile(function, backend="aot_eager")(X)
    assert stride == 4 * cachegemm.leading_dimension(128, np.float32)
    assert torch.equal(result, 2 * X @ W + 1 + X)
    assert out.tolist() == (2 * X @ W + 1).tolist()


@pytest.mark.parametrize("way", [x for x in WAYS_IN if x not in ("an item of a", "out")])
def test_an_input_can_still_be_resized(way):
    tensor = X.clone()
    WAYS_IN[way](tensor)
    assert torch.equal(tensor.resize_(100, 8)[:8], X)


def test_out_can_still_be_resized():
    assert torch.equal(gemm(X, W, torch.empty(8, 8)).resize_(100, 8)[:8], X @ W)


def test_a_lazy_product_does_not_read_a_tensor_later():
    da = pytest.importorskip("dask.array")
    tensor = W.clone()
    lazy = gemm(da.from_array(np.array(X.tolist(), np.float32), 4), tensor, alpha=tensor)
    tensor.resize_(1 << 20).fill_(0)
    gc.collect()
    assert lazy.compute().tolist() == (W * (X @ W)).tolist()
