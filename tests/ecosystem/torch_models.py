"""Run by test_torch_models.py in a process of its own, since torch brings its own threads."""

import copy
import pickle

import numpy as np
import psutil
import pytest
import torch
from torch import nn

import cachegemm
from cachegemm._backends import cpu
from cachegemm.torch import convert

from . import stored


@pytest.fixture(autouse=True)
def _inference():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def perceptron():
    return nn.Sequential(nn.Linear(70, 40), nn.ReLU(), nn.Linear(40, 9, bias=False))


def counted(model, *arguments, **keywords):
    before = cpu.products()
    return model(*arguments, **keywords), cpu.products() - before


@pytest.mark.parametrize(
    "form", [{}, {"dtype": torch.bfloat16}, {"bits": 8}, {"bits": 4, "group": 64}]
)
def test_a_layer_multiplies_by_its_packed_weights(form):
    model = perceptron()
    expected = copy.deepcopy(model)
    for layer in expected[::2]:
        if "bits" in form:
            rounded = np.asarray(cachegemm.quantize(layer.weight.T, **form))
            layer.weight.copy_(torch.from_numpy(rounded).T)
        else:
            layer.weight.copy_(layer.weight.to(form.get("dtype")))
    assert convert(model, **form) is model
    assert [name for name, _ in model.named_parameters()] == ["0.bias"]
    for x in torch.randn(70), torch.randn(2, 3, 70), torch.randn(70, 5).T:
        result, products = counted(model, x)
        torch.testing.assert_close(result, expected(x))
        assert products == 2
    assert model(torch.empty(0, 70)).shape == (0, 9)
    torch.testing.assert_close(model.state_dict(), expected.state_dict(), rtol=0, atol=0)
    for twin in pickle.loads(pickle.dumps(model)), copy.deepcopy(model):
        assert torch.equal(twin(x), result)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float64])
def test_a_model_keeps_its_type(dtype):
    layer, x = nn.Linear(70, 9, dtype=dtype), torch.randn(4, 70, dtype=dtype)
    expected = nn.functional.linear(x.double(), layer.weight.double(), layer.bias.double())
    torch.testing.assert_close(convert(layer)(x), expected.to(dtype))
    assert convert(nn.Linear(70, 9, dtype=dtype), bits=8)(x).dtype == layer.weight.dtype == dtype


def test_the_mode_reaches_the_product():
    layer, x = nn.Linear(700, 9), torch.randn(1, 700)
    expected = cachegemm.gemm(x, layer.weight.T, bias=layer.bias, mode="reproducible")
    assert (convert(layer, mode="reproducible")(x).numpy() == expected).all()


def test_an_encoders_fast_path_does_not_bypass_them():
    layer = nn.TransformerEncoderLayer(32, 4, 64, batch_first=True)
    model = nn.TransformerEncoder(layer, 2).eval()
    x, padding = torch.randn(2, 5, 32), torch.arange(5) >= torch.tensor([[5], [3]])
    expected = model(x)
    convert(model)
    result, products = counted(model, x)
    torch.testing.assert_close(result, expected)
    assert products == 4
    result, products = counted(model, x, src_key_padding_mask=padding)
    torch.testing.assert_close(result[0], expected[0])
    assert products == 4
    assert isinstance(model.layers[0].self_attn.out_proj.weight, nn.Parameter)


def test_ties_and_hooks_last():
    model = nn.Sequential(nn.Embedding(32, 32), nn.Linear(32, 32), nn.Linear(32, 32))
    model[1].weight = model[2].weight = model[0].weight
    model[2].register_forward_hook(lambda _, __, y: -y)
    tokens = torch.arange(6)
    expected = model(tokens)
    torch.testing.assert_close(convert(model)(tokens), expected, rtol=0, atol=1e-3)
    assert model[1].packed is model[2].packed


def test_the_weight_can_be_read_and_loaded_but_not_changed():
    model, other, x = convert(perceptron()), perceptron(), torch.randn(3, 70)
    model.load_state_dict(other.state_dict())
    torch.testing.assert_close(model(x), other(x))
    assert torch.equal(model[0].weight + 0, other[0].weight)
    assert (model[0].weight.numpy() == other[0].weight.detach().numpy()).all()
    for change in (
        lambda w: w.mul_(2),
        lambda w: w.data.zero_(),
        lambda w: w.__setitem__(0, 1),
        lambda w: setattr(w, "data", x),
    ):
        with pytest.raises(RuntimeError, match="cannot be changed"):
            change(model[0].weight)
    model[2].weight = other[2].weight = nn.Parameter(torch.randn(9, 40))
    torch.testing.assert_close(model(x), other(x))
    with pytest.raises(RuntimeError, match=r"(?s)Missing.*2.weight.*0.weight has shape \(1, 1\)"):
        model.load_state_dict({"0.weight": torch.ones(1, 1), "0.bias": other[0].bias})


@pytest.mark.parametrize("bits", [4, 8])
def test_a_quantised_model_loads_its_own_state_unchanged(bits):
    model, x = convert(perceptron(), bits=bits), torch.randn(3, 70)
    before = model(x)
    model.load_state_dict(model.state_dict())
    assert torch.equal(model(x), before)


def test_a_second_conversion_takes_effect():
    once, x = perceptron(), torch.randn(3, 70)
    twice = convert(convert(copy.deepcopy(once)), bits=4, mode="fast")
    assert torch.equal(twice(x), convert(once, bits=4, mode="fast")(x))


@pytest.mark.filterwarnings("ignore")
def test_tracing_and_export_are_refused():
    model, x = convert(perceptron()), torch.randn(3, 70)
    for record in torch.jit.trace, torch.export.export:
        with pytest.raises(RuntimeError, match="cannot be traced or exported"):
            record(model, (x,))


def test_a_large_layer_runs_on_torchs_threads():
    layer, x = nn.Linear(900, 800), torch.randn(300, 900)
    expected = layer(x)
    torch.set_num_threads(3)
    expected @ expected.T  # which starts them
    before = psutil.Process().num_threads()
    torch.testing.assert_close(convert(layer)(x), expected)
    assert psutil.Process().num_threads() == before


def test_a_call_that_needs_gradients_says_so():
    model = convert(perceptron())
    with torch.enable_grad():
        assert not model(torch.ones(70)).requires_grad
        with pytest.raises(RuntimeError, match=r"no gradients.*torch.no_grad"):
            model(torch.ones(70, requires_grad=True))


@pytest.mark.parametrize(
    ("keywords", "error", "message"),
    [
        ({"bits": 4}, ValueError, "weight of layer '2' .*not finite"),
        ({"bits": 3}, ValueError, "^bits must be 4 or 8"),
        ({"bits": 4, "group": 7}, ValueError, "^group"),
        ({"bits": 4, "dtype": "float16"}, ValueError, "not both"),
        ({"dtype": torch.int8}, TypeError, "int8.*give bits"),
        ({"mode": "quick"}, ValueError, "^mode"),
    ],
)
def test_a_fault_leaves_the_model_unchanged(keywords, error, message):
    model = perceptron()
    model[2].weight[0, 0] = torch.nan
    with pytest.raises(error, match=message):
        convert(model, **keywords)
    assert type(model[0]) is nn.Linear


def test_a_model_that_is_not_on_the_cpu_is_refused():
    with pytest.raises(ValueError, match="layer '0' is on meta"):
        convert(perceptron().to("meta"))


@pytest.mark.parametrize("folder", stored.FOLDERS, ids=lambda folder: folder.name)
@pytest.mark.parametrize("name", stored.MODELS)
def test_a_stored_model_opens(folder, name):
    expected, fresh = stored.model(), convert(stored.model(), **stored.MODELS[name])
    x = torch.from_numpy(stored.integers((4, stored.K), -3, 4, "float32"))
    assert expected(x).any()
    for opened in (
        pickle.loads((folder / f"model-{name}.pickle").read_bytes()),
        torch.load(folder / f"model-{name}.pt", weights_only=False),
    ):
        result, products = counted(opened, x)
        assert (result.tolist(), products) == (expected(x).tolist(), 2)
        torch.testing.assert_close(opened.state_dict(), expected.state_dict(), rtol=0, atol=0)
        opened.load_state_dict(expected.state_dict())  # packs again, in the form that was stored
        assert (repr(opened), opened[0].mode) == (repr(fresh), fresh[0].mode)
        assert opened[0].packed.nbytes == fresh[0].packed.nbytes
