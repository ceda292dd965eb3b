"""Reading, writing and loading a converted layer's weight. test_torch_models.py runs this."""

import copy
import gc
import weakref
from functools import reduce

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.utils import prune  # noqa: F401
from torch.testing import assert_close
from transformers.pytorch_utils import Conv1D

import cachegemm
from cachegemm.torch import convert

from .models import inference, perceptron, tied  # noqa: F401

contexts = pytest.mark.parametrize("context", [torch.no_grad, torch.inference_mode])
layers = pytest.mark.parametrize("make", [lambda: nn.Linear(6, 4), lambda: Conv1D(6, 4)])

WRITES = [
    "w.mul_(2)",
    "w.data += 1",
    "w.data = w * 3",
    "w.data.zero_()",
    "w.detach().zero_()",
    "w[1] = 5",
    "w[:, ::2][1:].neg_()",
    "w[w > 0] = 0",
    "w.T[2].fill_(1)",
    "w.view(-1)[3] = 7",
    "w.reshape(2, -1).flatten()[5:9].add_(1)",
    "w.contiguous().float().to('cpu').type_as(w).add_(1)",
    "w.diagonal().fill_(float('inf'))",
    "w.view(torch.int32).bitwise_and_(0x7fffffff)",
    "w.chunk(2)[1].copy_(w[:2])",
    "for row in w: row -= row.mean()",
    "torch.add(w, 1, out=w)",
    "torch._foreach_add_([w[0], w[1]], 1)",
    "torch.manual_seed(1); nn.init.orthogonal_(w)",
    "nn.Parameter(w, False).add_(1)",
    "old = w.data; w.data = w * 3; w.add_(1); w.data = old",
    "old = w[0]; w.data = w * 3; old.add_(1); w[1] = old",
    "row = w[0]; row + 0; w.add_(1); w[1] = row",
]


@contexts
@layers
@pytest.mark.parametrize("write", WRITES)
def test_a_write_takes_effect(write, make, context):
    plain = make()
    layer = convert(copy.deepcopy(plain))
    with context():
        for each in layer, plain:
            exec(write, {"w": each.weight, "torch": torch, "nn": nn})
    assert torch.equal(layer.weight, plain.weight)
    x = torch.rand(3, layer.packed.shape[0]) + 1
    assert_close(layer(x), plain(x), equal_nan=True)


VIEWS = [
    lambda x: x.transpose(0, -1),
    lambda x: x[1:],
    lambda x: x[..., ::2],
    lambda x: x[None],
    lambda x: x.flatten(),  # a view or a copy, by the strides
    lambda x: x.contiguous(),
    lambda x: x.tensor_split(2, -1)[0],
    lambda x: x.detach(),
]


@contexts
@layers
def test_random_views_write_where_those_of_a_plain_weight_do(make, context):
    plain = make()
    layer = convert(copy.deepcopy(plain))
    with context():
        for chain in torch.randint(len(VIEWS), (60, 4)).tolist():
            for each in layer, plain:
                reduce(lambda x, step: VIEWS[step](x), chain, each.weight).add_(1)
            assert torch.equal(layer.weight, plain.weight), chain


@pytest.mark.parametrize(
    ("write", "message"),
    [
        ("w.t_()", "would reshape"),
        ("w.resize_(2, 2)", "would reshape"),
        ("w.set_(torch.ones(4, 6))", "would reshape"),
        ("w[0].data = torch.ones(6)", "only a whole"),
        ("w.numpy()[0] = 1", "read-only"),
        ("np.asarray(w)[0] = 1", "read-only"),
        ("np.from_dlpack(w)", "no memory to share"),
        ("torch.empty(0).set_(w)", "no memory to share"),
        ("torch.utils.dlpack.to_dlpack(w)", "data pointer"),
        ("w.apply_(abs)", "no memory to share"),
        ("w.share_memory_()", "no memory to share"),
        ("torch.func.functional_call(layer, {'weight': (w + 0).requires_grad_()}, w)", "frozen"),
        ("w.requires_grad_()", "frozen"),
        ("w.requires_grad = True", "frozen"),
        ("cachegemm.gemm(np.ones((4, 1), 'f'), np.ones((1, 6), 'f'), w)", "no memory of its own"),
        ("prune.l1_unstructured(layer, 'weight', 0.5)", "cannot be a parameter"),
        ("layer.weight = None", "2-D tensor or a Packed, not NoneType"),
        ("layer.weight = cachegemm.pack(w)", r"shape \(4, 6\).*\(6, 4\)"),
    ],
)
def test_a_write_that_cannot_take_effect_raises(write, message):
    layer = convert(nn.Linear(6, 4))
    before = copy.deepcopy(layer.state_dict())
    with pytest.raises((RuntimeError, TypeError, ValueError, BufferError), match=message):
        exec(write, globals() | {"w": layer.weight, "layer": layer})
    assert_close(layer.state_dict(), before, rtol=0, atol=0)


@contexts
@layers
def test_a_read_gives_the_values(make, context):
    plain = make().requires_grad_(False)
    w, expected, x = convert(copy.deepcopy(plain)).weight, plain.weight, torch.randn(3, 2, 6)
    with context():
        for read in (
            lambda w: w + 0,
            lambda w: w.T[1:, ::2].clone(),
            lambda w: w.double().norm(),
            lambda w: w.tolist(),
            lambda w: float(f"{w[1, 2]:.3f}"),
            lambda w: nn.functional.embedding(torch.tensor([[3, 0]]), w),
            lambda w: w[1, 2].item(),
            lambda w: w.numpy().copy(),
            lambda w: copy.deepcopy(w[1]),
            lambda w: x.transpose(0, 1) @ w.T,
            lambda w: x[..., :4] @ w,
            lambda w: x[0, :, :3] @ w[1:],
            lambda w: w @ w.T,
            lambda w: cachegemm.gemm(x, w, trans_b=True),
        ):
            assert_close(read(w), read(expected))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(
    ("bits", "size", "stored"), [(4, 1, "bits=4"), (4, 0.05, "bits=8"), (8, 0.005, "dtype=")]
)
def test_a_small_change_is_not_rounded_away(bits, size, stored, dtype):
    layer = convert(nn.Linear(256, 64, dtype=dtype), bits=bits)
    before = layer.weight.clone()
    change = torch.randn_like(before) * before.std() * size
    layer.weight.data += change
    assert (layer.weight - (before + change)).norm() <= change.norm() / 4
    assert stored in repr(layer)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_write_to_one_row_leaves_the_others(dtype):
    layer = convert(nn.Linear(256, 64, dtype=dtype), bits=4)
    before = np.asarray(layer.packed)
    layer.weight[3] = 0
    before[:, 3] = 0
    assert (np.asarray(layer.packed) == before).all()
    assert "bits=4" in repr(layer)


def test_a_write_to_one_row_spares_another_tools_weights():
    layer = convert(nn.Linear(256, 64), bits=4)
    q, scale = torch.randint(3, 11, (256, 64), dtype=torch.uint8), torch.rand(8, 64) / 100
    layer.weight = cachegemm.pack(q, scale=scale, zero_point=5, bits=4, group=32)
    before = layer.weight[1:].clone()
    layer.weight[0] = 1
    assert (layer.weight[1:] - before).norm() <= before.norm() / 128


def test_data_that_is_put_back_is_exact():
    layer = convert(nn.Linear(64, 8, dtype=torch.bfloat16), bits=4)
    packed, old = layer.packed, layer.weight.data
    layer.weight.data = torch.ones_like(old)
    layer.weight.data = old
    assert layer.packed is packed


def test_swapped_tensors_reach_the_layer():
    layer, other = convert(nn.Linear(6, 4, bias=False)), nn.Parameter(torch.ones(4, 6))
    before = layer.weight.clone()
    torch.utils.swap_tensors(layer.weight, other)
    assert (layer(torch.ones(6)) == 6).all()
    assert torch.equal(other, before)


def test_a_write_reaches_tied_layers_and_no_copy():
    model = convert(tied())
    twin, tokens = copy.deepcopy(model), torch.arange(5)
    expected = twin(tokens)
    model[2].weight.zero_()
    assert not model[0](tokens).any()
    assert torch.equal(twin(tokens), expected)


def test_an_assignment_unties_and_ties_as_in_torch():
    model, new, tokens = convert(tied()), torch.randn(50, 64), torch.arange(50)
    before = model[0](tokens)
    model[2].weight = nn.Parameter(new)
    assert torch.equal(model[2].weight, new)
    assert torch.equal(model[0](tokens), before)
    model[0].weight = model[2].weight
    assert model[0].packed is model[2].packed


@layers
def test_a_packed_is_the_b_of_its_layer(make):
    layer = convert(make())
    packed = cachegemm.quantize(torch.randn(layer.packed.shape), 4)
    layer.weight, x = packed, torch.randn(3, packed.shape[0])
    assert layer.packed is packed
    assert_close(layer(x), torch.from_numpy(x.numpy() @ packed) + layer.bias)


def test_a_state_dict_loads():
    model, other, x = convert(perceptron()), perceptron(), torch.randn(3, 70)
    model.load_state_dict(other.state_dict())
    assert_close(model(x), other(x))
    assert list(model.state_dict()) == list(other.state_dict())
    with pytest.raises(RuntimeError, match=r"(?s)Missing.*2.weight.*0.weight .*has shape \(1, 1\)"):
        model.load_state_dict({"0.weight": torch.ones(1, 1), "0.bias": other[0].bias})
    model.to("meta")
    assert model(x.to("meta")).shape == (3, 9)
    with pytest.raises(RuntimeError, match="has no values"):
        model.to_empty(device="cpu")(x)
    model.load_state_dict(other.state_dict())
    assert_close(model(x), other(x))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("bits", [4, 8])
def test_a_quantised_model_loads_its_own_state_unchanged(bits, dtype):
    model, x = convert(perceptron().to(dtype), bits=bits), torch.randn(3, 70, dtype=dtype)
    before = model(x)
    model.load_state_dict(model.state_dict())
    assert torch.equal(model(x), before)


def test_checkpoints_of_tied_weights():
    model, other, tokens = convert(tied()), tied(), torch.arange(50)
    once = {name: x for name, x in other.state_dict().items() if name != "2.weight"}
    model.load_state_dict(once, strict=False)
    assert_close(model(tokens), other(tokens), rtol=0, atol=1e-4)
    other.load_state_dict(convert(model, bits=4).state_dict())
    assert_close(model(tokens), other(tokens), rtol=0, atol=1e-4)


def test_the_hooks_of_a_state_dict_see_the_weight_once():
    def double(_, state, prefix, *others):
        state[f"{prefix}weight"] = 2 * state[f"{prefix}weight"]

    layer, seen = nn.Linear(8, 4, bias=False), []
    layer.register_load_state_dict_pre_hook(double)
    layer.register_state_dict_post_hook(lambda _, state, *others: seen.extend(state))
    convert(layer).load_state_dict({"weight": torch.ones(4, 8)})
    assert (layer.state_dict()["weight"] == 2).all()
    assert seen == ["weight"]


def test_the_memory_goes_with_the_model():
    model = convert(tied())
    model(torch.arange(3)), model[2].weight.T.sum()
    packed = weakref.ref(model[2].packed)
    gc.disable()
    try:
        del model
        assert packed() is None
    finally:
        gc.enable()
