"""What `convert` takes. test_torch_models.py runs this."""

import copy
import pickle

import numpy as np
import psutil
import pytest
import torch
from torch import nn
from torch.nn.utils import parametrizations, prune
from transformers.pytorch_utils import Conv1D

import cachegemm
from cachegemm.torch import convert

from . import stored
from .models import counted, inference, is_converted, perceptron, tied  # noqa: F401

pytestmark = pytest.mark.filterwarnings("error:convert left", "error:skip has")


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


def test_any_layout_of_the_input_and_the_bias():
    layer, x = nn.Linear(8, 4), torch.randn(3, 4, 8)
    layer.bias = nn.Parameter(torch.randn(8)[::2])
    plain, wide = copy.deepcopy(layer), torch.randn(3, 4, 16)
    convert(layer)
    negated = torch.complex(x, x).conj().imag
    for view in (
        x.transpose(0, 1),
        x[:, :1],
        x[:, 1:3],
        wide[..., ::2],
        x[0, 0].expand(5, 8),
        negated,
    ):
        torch.testing.assert_close(layer(view), plain(view))
    for used in x, layer(x):
        used.resize_(100, 100)


@pytest.mark.parametrize(
    ("x", "error", "message"),
    [
        (torch.ones(3, 7), ValueError, r"shape \(3, 7\), but the layer takes 8"),
        (torch.ones(()), ValueError, r"shape \(\)"),
        (torch.ones(8, dtype=torch.int64), TypeError, "float input, not torch.int64"),
        (torch.ones(8, device="meta"), ValueError, "on meta"),
    ],
)
def test_a_bad_input_is_named(x, error, message):
    with pytest.raises(error, match=message):
        convert(nn.Linear(8, 4))(x)


@pytest.mark.filterwarnings("ignore:The PyTorch API of nested", "ignore:enable_nested_tensor")
@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("options", [{}, {"norm_first": True, "activation": "gelu"}])
def test_an_encoder_keeps_its_results_and_uses_them(options, first):
    layer = nn.TransformerEncoderLayer(32, 4, 64, batch_first=True, **options)
    model = nn.TransformerEncoder(layer, 2).eval()
    x, padding = torch.randn(2, 5, 32), torch.arange(5) >= torch.tensor([[5], [3]])
    calls = [{}, {"src_key_padding_mask": padding}, {"mask": torch.ones(5, 5).triu(1).bool()}]
    expected = [model(x, **masks) for masks in calls]
    with pytest.warns(UserWarning, match="left 50% .*MultiheadAttention.*in_proj_weight"):
        convert(model.layers[first:])
    for has_hook in False, True:  # which makes torch leave its fused path
        if has_hook:
            model.layers[1].linear1.register_forward_hook(lambda *_: None)
        for masks, right in zip(calls, expected, strict=True):
            result, products = counted(model, x, **masks)
            torch.testing.assert_close(result, right)
            assert products == 4 - 2 * first


def test_ties_and_hooks_last():
    model = nn.Sequential(nn.Embedding(32, 32), nn.Linear(32, 32), nn.Linear(32, 32))
    model[1].weight = model[2].weight = model[0].weight
    model[2].register_forward_hook(lambda _, __, y: -y)
    tokens = torch.arange(6)
    expected = model(tokens)
    torch.testing.assert_close(convert(model)(tokens), expected, rtol=0, atol=1e-3)
    for twin in model, copy.deepcopy(model), copy.deepcopy(model).double():
        assert twin[0].weight is twin[1].weight is twin[2].weight
        assert [name for name, _ in twin.named_parameters()] == ["1.bias", "2.bias"]
    assert twin(tokens).dtype == twin[0].weight.dtype == torch.float64


@pytest.mark.parametrize("form", [{}, {"dtype": "float16"}, {"bits": 4, "group": 16}])
def test_a_tied_embedding_reads_the_packed_rows(form):
    model = pickle.loads(pickle.dumps(convert(tied(), **form)))
    assert model[0].packed is model[2].packed
    table = torch.from_numpy(np.asarray(model[2].packed, "float32")).T
    for tokens in torch.tensor(49), torch.randint(50, (2, 9)).T.int(), torch.arange(0):
        assert torch.equal(model[0](tokens), table[tokens])
    for index in -1, 50:
        with pytest.raises(IndexError, match=f"index {index} is out of range for 50"):
            model[0](torch.tensor([3, index]))
    with pytest.raises(TypeError, match="indices of int32 or int64"):
        model[0](torch.ones(3))


def test_a_tie_to_a_layer_that_stays_is_not_cut():
    model = convert(tied(), skip="2")
    assert list(map(is_converted, model)) == [False, True, False]
    for skip, max_norm in ("0", None), ((), 1.0):
        model = tied()
        model[0].max_norm = max_norm
        with pytest.warns(UserWarning, match="tied to one that stays: '2.weight'"):
            convert(model, skip=skip)
        assert type(model[0].weight) is nn.Parameter
        assert model[0].weight is model[2].weight


def test_a_head_keeps_eight_bits():
    untied = tied()
    untied[2] = nn.Linear(64, 50)
    named = nn.ModuleDict({"lm_head": nn.Linear(32, 9), "other": nn.Linear(32, 9)})
    for model, bits in (tied(), "848"), (untied, "48"), (named, "84"), (perceptron(), "44"):
        assert "".join(x[0] for x in repr(convert(model, bits=4)).split("bits=")[1:]) == bits


def test_skip_leaves_modules_out_with_all_that_they_hold():
    def converted(skip):
        model = convert(nn.ModuleDict({"a": perceptron(), "ab": perceptron()}), skip=skip)
        return [name for name, x in model.named_modules() if is_converted(x)]

    assert converted("a") == ["ab.0", "ab.2"]
    assert converted(iter(["*.2", "a.0.weight"])) == ["ab.0"]
    assert converted(["*"]) == []
    with pytest.warns(UserWarning, match="skip has '2', which no module's whole name matches"):
        assert len(converted(["2"])) == 4


class Named(nn.Linear):
    def describe(self):
        return f"{self.in_features} to {self.out_features}"


class Spelled(nn.Linear):
    def forward(self, x):
        return x @ self.weight.T + self.bias


class Masked(nn.Linear):
    def forward(self, x):
        return nn.functional.linear(x, self.weight.tril(), self.bias)


@pytest.mark.parametrize("kind", [Named, Spelled, Conv1D])
def test_other_layers_that_only_multiply_are_taken(kind):
    plain = Conv1D(9, 40) if kind is Conv1D else kind(40, 9)
    plain.bias.normal_()
    layer, x = pickle.loads(pickle.dumps(convert(copy.deepcopy(plain)))), torch.randn(5, 3, 40)
    assert isinstance(layer, kind)
    assert type(type(layer)(9, 40)) is kind
    for context in torch.no_grad, torch.inference_mode:
        for view in x, x[0], x.transpose(0, 1).contiguous():
            with context():
                result, products = counted(layer, view)
            torch.testing.assert_close(result, plain(view))
            assert products == 1
    torch.testing.assert_close(layer.state_dict(), plain.state_dict(), rtol=0, atol=0)


def test_what_cannot_be_taken_is_named_once():
    others = Masked(8, 8), parametrizations.weight_norm(nn.Linear(8, 8)), nn.Conv1d(8, 8, 1)
    model = nn.Sequential(nn.Embedding(900, 8), *others, nn.LazyLinear(8), nn.Linear(8, 8))
    with pytest.warns(UserWarning, match="Masked.*'1.weight', '2.para.*'3.weight'") as caught:
        convert(model)
    assert len(caught) == 1
    assert list(map(is_converted, model)) == [False] * 5 + [True]
    convert(model, skip="[123]")
    convert(nn.Sequential(Masked(8, 8), nn.Linear(8, 80)))


def test_a_bias_need_not_be_a_parameter():
    layer, x = prune.l1_unstructured(nn.Linear(8, 4), "bias", 0.5), torch.randn(8)
    expected = layer(x)
    torch.testing.assert_close(convert(layer)(x), expected)


def test_a_second_conversion_takes_effect():
    once, x = perceptron(), torch.randn(3, 70)
    twice = convert(convert(copy.deepcopy(once)), bits=4, mode="fast")
    assert torch.equal(twice(x), convert(once, bits=4, mode="fast")(x))


def test_a_large_layer_runs_on_torchs_threads():
    layer, x = nn.Linear(900, 800), torch.randn(300, 900)
    expected = layer(x)
    torch.set_num_threads(3)
    expected @ expected.T  # which starts them
    before = psutil.Process().num_threads()
    torch.testing.assert_close(convert(layer)(x), expected)
    assert psutil.Process().num_threads() == before


@pytest.mark.parametrize(
    ("keywords", "error", "message"),
    [
        ({"bits": 4}, ValueError, "weight of layer '2' .*not finite"),
        ({"bits": 3}, ValueError, "^bits must be 4 or 8"),
        ({"bits": 4, "group": 7}, ValueError, "^group"),
        ({"bits": 4, "dtype": "float16"}, ValueError, "not both"),
        ({"dtype": torch.int8}, TypeError, "int8.*give bits"),
        ({"group": 64}, ValueError, "^group=64 needs bits"),
        ({"skip": [nn.Linear]}, TypeError, "^skip must hold patterns"),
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
