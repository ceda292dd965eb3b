"""A converted layer under autograd, transforms and the compiler. test_torch_models.py runs this."""

import copy

import pytest
import torch
from torch import func, nn
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

from cachegemm.torch import _operators, convert

from .models import counted, perceptron, tied

pytestmark = pytest.mark.filterwarnings("ignore:The PyTorch API of nested", "ignore:.*torch.jit")


def pair(make=perceptron, **form):
    """Return a converted model, and a plain one with the same values."""
    torch.manual_seed(0)
    torch.compiler.reset()
    plain = make()
    model = convert(copy.deepcopy(plain), **form)
    plain.load_state_dict(model.state_dict())
    return model, plain


@pytest.mark.parametrize("form", [{}, {"dtype": "bfloat16"}, {"bits": 4, "group": 16}])
def test_gradients_reach_the_input_and_the_bias(form, monkeypatch):
    monkeypatch.setattr(_operators, "_EXPANDED_ELEMENTS", 1)  # several blocks, and a short one
    models, x, weights = pair(**form), torch.randn(2, 3, 70, requires_grad=True), torch.randn(9)
    for run in lambda m: m(x), lambda m: checkpoint(m, x, use_reentrant=False):
        assert_close(
            *(torch.autograd.grad(run(m).sum(1).mv(weights).sum(), [x, m[0].bias]) for m in models)
        )
    assert_close(*(torch.autograd.grad(m(x.detach()).sum(), m[0].bias) for m in models))


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])
def test_derivatives_match_differences(dtype):
    layer = convert(nn.Linear(4, 3, dtype=dtype))
    inputs = [torch.randn(shape, dtype=dtype, requires_grad=True) for shape in ((2, 4), 3)]

    def run(x, bias):
        return func.functional_call(layer, {"bias": bias}, x).sin()

    assert torch.autograd.gradcheck(run, inputs, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(run, inputs)


def test_a_backward_pass_uses_the_weights_of_its_forward_pass():
    with torch.inference_mode():
        layer = convert(nn.Linear(8, 4, bias=False))
    x, before = torch.ones(8, requires_grad=True), layer.weight.clone()
    y = layer(x)
    layer.weight.data.zero_()
    y.sum().backward()
    assert_close(x.grad, before.sum(0))


def with_tangent(model, x):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(model(forward_ad.make_dual(x, x.cos()))).tangent


def over_biases(model, x):
    biases = torch.arange(120.0).view(40, 3) / 100
    return func.vmap(lambda b: func.functional_call(model, {"0.bias": b}, x), 1)(biases)


TRANSFORMS = {
    "vmap": lambda m, x: func.vmap(m, 1)(x.T),
    "vmap of the bias": over_biases,
    "vmap of grad": lambda m, x: func.vmap(func.grad(lambda x: m(x).square().sum()))(x),
    "hessian": lambda m, x: func.hessian(lambda x: m(x).square().sum())(x[0]),
    "jvp": lambda m, x: func.jvp(m, (x,), (x.cos(),)),
    "forward_ad": with_tangent,
    "functionalize": lambda m, x: func.functionalize(m)(x),
    "make_fx": lambda m, x: make_fx(m)(x + 1)(x),
    "symbolic_trace": lambda m, x: torch.fx.symbolic_trace(m)(x),
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_a_transform_gives_what_it_does_for_plain_layers(name):
    models, x = pair(bits=8), torch.randn(5, 70)
    assert_close(*(TRANSFORMS[name](model, x) for model in models))


@pytest.mark.parametrize("layout", [torch.strided, torch.jagged])
def test_nested_tensors(layout):
    model, plain = pair(tied)
    parts = [torch.randint(50, (length,)) for length in (3, 1, 6)]
    result, products = counted(model, torch.nested.nested_tensor(parts, layout=layout))
    assert_close(result.unbind(), tuple(map(plain, parts)), rtol=0, atol=1e-4)
    assert products == 2
    x = torch.nested.nested_tensor(list(map(plain[0], parts)), layout=layout, requires_grad=True)
    sums = (sum(y.sum() for y in (x + m[1](x)).unbind()) for m in (model, plain))
    assert_close(*(torch.autograd.grad(total, x)[0].unbind() for total in sums))


def test_an_embedding_under_vmap():
    model, plain = pair(tied)
    tokens = torch.randint(50, (3, 4))
    assert torch.equal(func.vmap(model[0], 1)(tokens), plain[0](tokens.T))


def test_the_operators_pass_torchs_checks():
    layer = convert(nn.Linear(8, 4), bits=8)
    handle, x = layer._stored.handle, torch.randn(3, 8, requires_grad=True)
    assert_close(_operators.LINEAR(x, handle, layer.bias, None, False), layer(x))
    with torch._subclasses.FakeTensorMode() as mode:
        fake = _operators.LINEAR(mode.from_tensor(x), mode.from_tensor(handle), None, None, False)
    assert (fake.shape, fake.requires_grad) == ((3, 4), True)
    with pytest.raises(RuntimeError, match="has no values"):
        _operators.LINEAR(x, handle.clone(), None, None, False)


def test_the_profiler_sees_the_operator():
    model, _ = pair()
    with torch.no_grad(), torch.autograd.profiler.profile() as profile:
        model(torch.ones(70))
    assert "cachegemm::linear" in {event.name for event in profile.function_events}


@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_it_compiles_to_one_graph_with_its_backward_pass(backend):
    model, plain = pair(tied, bits=4)
    compiled = torch.compile(model, fullgraph=True, backend=backend, dynamic=True)
    for length in 3, 7:
        tokens = torch.randint(50, (2, length))
        result, products = counted(compiled, tokens)
        assert_close(result, plain(tokens), rtol=0, atol=1e-4)
        assert products == 2
        gradients = (
            torch.autograd.grad(y.sum(), m[1].bias)
            for y, m in ((result, model), (plain(tokens), plain))
        )
        assert_close(*gradients, rtol=0, atol=1e-3)


class Reading(nn.Module):
    """Uses its layer's weight in the ways that real models do."""

    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(8, 8)

    def forward(self, x):
        weight = self.layer.weight
        return self.layer(x.to(weight.dtype)) + x @ weight.T + x @ weight + weight[2]


@torch.no_grad()
def test_compiled_code_sees_a_new_weight_without_compiling_again():
    (model, plain), x = pair(Reading), torch.randn(3, 8)
    compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
    assert_close(compiled(x), plain(x))
    for each in model, plain:
        each.layer.weight.mul_(2)
    with torch.compiler.set_stance("fail_on_recompile"):
        result, products = counted(compiled, x)
    assert_close(result, plain(x))
    assert products == 3
    with pytest.raises(RuntimeError, match=r"cannot be written under torch.compile"):
        torch.compile(lambda: model.layer.weight[0].zero_(), fullgraph=True, backend="aot_eager")()


def test_tracing_and_export_are_refused():
    model, x = convert(perceptron()), torch.randn(3, 70)
    for record in torch.jit.trace, torch.export.export:
        with pytest.raises(RuntimeError, match="cannot be traced or exported"):
            record(model, (x,))
