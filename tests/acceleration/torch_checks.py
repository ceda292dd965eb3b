"""Apart from rounding, a torch program cannot tell `accelerate`. test_torch.py runs this file."""

import contextlib
import os
import signal
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch import nn
from torch.testing._internal.common_methods_invocations import op_db

import cachegemm
from cachegemm._backends import cpu

from .helpers import runs_on_our_kernels, taking_all, with_margins

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"  # for the mode that promises bits
MODES = ["standard", "reproducible"]
FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
INEXACT = [*FLOATS, torch.complex64, torch.complex128]
NAMES = "mm bmm addmm baddbmm addbmm mv addmv dot vdot matmul einsum nn.functional.linear"
OPERATORS = [x for x in op_db if x.name in NAMES.split() and not x.variant_test_name]


def whole(*shape, dtype=torch.float32):
    """Return small whole numbers, whose sums are exact in any order."""
    parts = torch.randint(0 if dtype == torch.uint8 else -2, 3, (2, *shape))
    return (parts[0] + 1j * parts[1] if dtype.is_complex else parts[0]).to(dtype)


def seen(call):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            x = call()
            outcome = x.dtype, x.shape, x.stride(), x.requires_grad, x.tolist()
        except Exception as error:
            outcome = type(error), str(error)
    return outcome, [str(x.message) for x in caught]


class _Layer(nn.Module):
    def forward(self, x):
        return nn.functional.linear(x[None], x, x[0])


def assert_unchanged(call, modes=MODES):
    expected, before = seen(call), cpu.products()
    for mode in modes:
        with taking_all(mode):
            assert seen(call) == expected, mode
    return cpu.products() > before


@pytest.mark.parametrize("dtype", [*INEXACT, torch.int32], ids=str)
@pytest.mark.parametrize("operator", OPERATORS, ids=lambda x: x.name)
def test_torchs_own_samples(operator, dtype):
    def rounded(x):  # to halves of small size, and in the same layout
        if torch.is_tensor(x) and x.numel() and 0 not in x.stride() and dtype != torch.int32:
            x.copy_(whole(*x.shape, dtype=dtype) / 2)
        return x

    served, tolerance = False, 8 * torch.finfo(dtype).eps if dtype != torch.int32 else 0
    for sample in operator.sample_inputs("cpu", dtype):
        sample = sample.transform(lambda x: rounded(x.clone()) if torch.is_tensor(x) else x)
        expected = operator(sample.input, *sample.args, **sample.kwargs)
        scale = float(expected.abs().max()) + 1 if expected.numel() else 0
        for mode in MODES:
            with taking_all(mode):
                before = cpu.products()
                result = operator(sample.input, *sample.args, **sample.kwargs)
                served |= cpu.products() > before
            # The sums are exact, so only alpha and beta round.
            torch.testing.assert_close(
                result, expected, rtol=0, atol=tolerance * scale, check_stride=True
            )
    assert served or dtype == torch.int32


@pytest.mark.parametrize("operator", OPERATORS, ids=lambda x: x.name)
def test_torchs_own_faults(operator):
    for fault in operator.error_inputs("cpu") if operator.error_inputs_func else ():
        x = fault.sample_input
        assert_unchanged(lambda x=x: operator(x.input, *x.args, **x.kwargs))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("operator", OPERATORS, ids=lambda x: x.name)
def test_gradients(operator, mode):
    for sample in list(operator.sample_inputs("cpu", torch.complex128, requires_grad=True))[:3]:
        many = isinstance(sample.input, list)
        inputs = [*sample.input] if many else [sample.input]

        def call(*x, sample=sample, many=many):
            return operator(list(x) if many else x[0], *sample.args, **sample.kwargs)

        with taking_all(mode):
            assert torch.autograd.gradcheck(call, inputs, fast_mode=True, check_forward_ad=True)


@pytest.mark.parametrize(
    "dtype", [*INEXACT, torch.uint8, torch.int8, torch.int16, torch.int32], ids=str
)
def test_every_layout_and_form(dtype):
    def layouts(*shape):
        x = whole(*shape, dtype=dtype)
        wide = torch.cat([x, x], -1)
        return x, x.mT.contiguous().mH, wide[..., : shape[-1]], wide[..., ::2], x[:1].expand(shape)

    m, n, k = 19, 23, 17
    for a in layouts(m, k):
        for b in layouts(k, n):
            c = whole(n, m, dtype=dtype).T
            assert assert_unchanged(lambda a=a, b=b: a @ b)
            assert_unchanged(lambda a=a, b=b: a @ b[:, 3])
            assert_unchanged(lambda a=a, b=b, c=c: c.clone().addmm_(a, b, alpha=2, beta=3))
            assert_unchanged(lambda a=a, b=b, c=c: torch.addmm(c[0], a, b, out=c.clone()))
    for a in layouts(3, m, k):
        for b in layouts(3, k, n):
            assert assert_unchanged(lambda a=a, b=b: torch.baddbmm(b[:, :1], a, b, beta=2))


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_factors_of_zero_and_values_that_are_not_finite(dtype):
    a, b = whole(30, 30, dtype=dtype), whole(30, 30, dtype=dtype)
    spoiled = torch.full_like(a, torch.nan)
    assert assert_unchanged(lambda: torch.addmm(spoiled, a, b, beta=0))
    a[3, 4] = torch.inf
    assert assert_unchanged(lambda: (a @ b).nan_to_num(0.5))


@pytest.mark.parametrize(
    "call",
    [
        lambda x: x @ x.double(),
        lambda x: x @ x[:5],
        lambda x: torch.mm(x, x[0]),
        lambda x: torch.bmm(x[None], x.expand(2, -1, -1)),
        lambda x: torch.addmm(x[:2], x, x),
        lambda x: torch.addmm(x, x, x, alpha=1j),
        lambda x: x[0].clone().addmm_(x, x),
        lambda x: x.bool() @ x.bool(),
        lambda x: torch.mm(x, x, out=x.double()),
        lambda x: torch.mm(x, x, out=torch.empty(0)),
        lambda x: torch.mm(x, x, out=torch.empty(7)),
        lambda x: torch.mm(x.clone().requires_grad_(), x, out=x.clone()),
        lambda x: x[:, :0] @ x[:0],
        lambda x: torch.vmap(torch.mm, (0, None))(torch.stack([x, x.T]), x),
        lambda x: torch.func.grad(lambda y: (y @ x).sum())(x),
        lambda x: torch.func.jvp(lambda y: y @ x, (x,), (x.T,))[1],
        lambda x: torch.jit.trace(lambda y: y @ y, x)(x.T),
        lambda x: torch.fx.experimental.proxy_tensor.make_fx(lambda y: y @ y)(x)(x.T),
        torch.autocast("cpu")(lambda x: x @ x),
        torch.inference_mode()(lambda x: x @ x),
        lambda x: (lambda y: (y @ y, y.resize_(2000)[:5])[1])(x.clone()),
        lambda x: x.to_sparse() @ x,
        lambda x: nn.functional.linear(x.to_sparse(), x),
        lambda x: nn.functional.linear(torch.stack([x, x])[:, 1:], x, x[0]),
        lambda x: nn.functional.linear(x[None], x[:, 1:], x[0]),
        lambda x: torch.export.export(_Layer(), (x,)).module()(x.T),
    ],
)
def test_faults_and_transforms_are_torchs(call):
    x = whole(24, 24)
    seen(lambda: call(x))  # some warnings come only once
    assert_unchanged(lambda: call(x))


@pytest.mark.parametrize("dtype", INEXACT, ids=str)
def test_the_promised_bits_by_every_route(dtype):
    a, b, bias = (torch.randn(x, dtype=dtype) for x in ((3, 700), (700, 4), (4,)))

    def bits(x):
        x = x.cpu().contiguous() if torch.is_tensor(x) else np.ascontiguousarray(x)
        return bytes(x.view(torch.uint8).numpy() if torch.is_tensor(x) else x.view("uint8"))

    plain, biased = (cachegemm.gemm(a, b, bias=x, mode="reproducible") for x in (None, bias))
    a, b, bias = (x.to(DEVICE) for x in (a, b, bias))
    with cachegemm.accelerate(mode="reproducible"):
        results = [a @ b, torch.einsum("ij,jk", a, b), torch.bmm(a[:, None], b.expand(3, -1, -1))]
        results += [torch.stack([row @ b for row in a]), torch.stack([a @ x for x in b.T], 1)]
        results += [torch.stack([row.dot(column) for row in a for column in b.T])]
        results += [torch.mm(a, b, out=a.new_empty(4, 3).T)]
        assert [bits(x) == bits(plain) for x in results] == [True] * len(results)
        assert bits(nn.functional.linear(a, b.T, bias)) == bits(biased)
        if not dtype.is_complex:
            fused = torch._addmm_activation(bias, a, b)
            assert bits(fused) == bits(torch.addmm(bias, a, b).relu())
        assert bits(a[:, :2] @ b[:2]) == bits(cachegemm.gemm(a[:, :2].cpu(), b[:2].cpu()))


@pytest.mark.parametrize("mode", ["reproducible", "batch_invariant"])
@pytest.mark.parametrize("context", [contextlib.nullcontext, torch.inference_mode])
def test_a_layer_on_a_slice_has_the_same_bits_in_any_batch(mode, context):
    layer = nn.Linear(600, 300, device=DEVICE, dtype=torch.float16)
    x = torch.randn(4, 5, 600, device=DEVICE, dtype=torch.float16)
    with cachegemm.accelerate(mode=mode), context():
        alone = layer(x[0, -1:])
        assert torch.equal(layer(x[:, -1:])[0], alone)
        assert torch.equal(layer(x[:, 1:])[0, -1:], alone)
        assert torch.equal(layer(x[0].T.contiguous()[:, -1]), alone[0])
        assert torch.equal(torch.compile(layer, backend="aot_eager")(x[:, -1:])[0], alone)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.bfloat16], ids=str)
def test_a_transformer_layer_and_its_gradients(dtype, mode):
    torch.manual_seed(0)
    layer = nn.TransformerEncoderLayer(64, 4, 128, 0.0, "gelu", batch_first=True, dtype=dtype)
    x, weights = torch.randn(2, 3, 70, 64, dtype=dtype)

    def outcomes():
        y = layer.train()(x)
        gradients = torch.autograd.grad((y * weights).sum(), [*layer.parameters()])
        with torch.no_grad():
            return y, layer.eval()(x), *gradients

    expected = outcomes()
    with taking_all(mode):
        assert runs_on_our_kernels(outcomes) or dtype == torch.bfloat16  # which oneDNN may have
        results = outcomes()
    for result, wanted in zip(results, expected, strict=True):
        assert (result - wanted).norm() <= 32 * torch.finfo(dtype).eps * wanted.norm()


def test_the_products_inside_attention_are_reached():
    q = torch.randn(2, 4, 200, 32)
    with taking_all():
        assert runs_on_our_kernels(lambda: nn.functional.scaled_dot_product_attention(q, q, q))


@pytest.mark.parametrize("mode", MODES)
def test_compiled_code(mode):
    x, compiled = whole(64, 64), torch.compile(torch.mm, fullgraph=True)
    expected = x @ x
    with taking_all(mode):
        assert torch.equal(compiled(x, x), expected)
        assert runs_on_our_kernels(lambda: compiled(x, x))


def thread_count():
    return len(os.listdir("/proc/self/task"))


@pytest.mark.parametrize("mode", MODES)
def test_products_run_on_torchs_threads_and_survive_a_fork(mode):
    x, usual = whole(400, 400, dtype=torch.float16), torch.get_num_threads()
    torch.set_num_threads(4)
    try:
        expected, before = (x.float() @ x.float()).half(), thread_count()
        with taking_all(mode):
            assert torch.equal(x @ x, expected)
            assert thread_count() == before
            if (child := os.fork()) == 0:
                signal.alarm(60)
                with contextlib.suppress(BaseException):
                    os._exit(not np.array_equal((x @ x).numpy(), expected.numpy()))
                os._exit(2)
        assert os.waitpid(child, 0)[1] == 0
    finally:
        torch.set_num_threads(usual)


def test_the_promise_may_end_while_other_threads_multiply():
    x, done = whole(100, 100), threading.Event()

    def multiply():
        while not done.is_set():
            assert torch.equal(x @ x, expected)

    expected = x @ x
    with ThreadPoolExecutor(4) as pool:
        running = [pool.submit(multiply) for _ in range(4)]
        for _ in range(150):
            with cachegemm.accelerate(mode="reproducible"):
                time.sleep(0.001)
        done.set()
    assert [thread.result() for thread in running] == [None] * 4
    assert not runs_on_our_kernels(lambda: x @ x)


def test_a_decoders_head_beyond_the_caches_is_taken_on_one_thread():
    rows = max(cpu.machine().l3.size // (4 * 768), 20_000)
    weights, threads = torch.zeros(rows, 768), torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with with_margins(1.07):
            assert runs_on_our_kernels(lambda: torch.ones(1, 768) @ weights.T)
    finally:
        torch.set_num_threads(threads)


def test_small_products_and_flushed_denormals_stay_with_torch():
    tiny, halves = torch.ones(4, 4), torch.ones(64, 64, dtype=torch.float16)
    with cachegemm.accelerate():
        assert not runs_on_our_kernels(lambda: tiny @ tiny)
        torch.set_flush_denormal(True)
        try:
            assert not runs_on_our_kernels(lambda: halves @ halves)
        finally:
            torch.set_flush_denormal(False)
