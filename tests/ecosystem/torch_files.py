"""`save` and `load`. test_torch_models.py runs this."""

import copy
import json
import os
import resource
import signal

import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import nn
from torch.testing import assert_close
from transformers.pytorch_utils import Conv1D

import cachegemm
from cachegemm.torch import convert, load, save

from . import stored
from .models import inference, is_converted, perceptron, tied  # noqa: F401


def mixed():
    """Has packed and plain ties, views of one storage, and both kinds of buffer."""
    embedding, layer, head = tied()
    norms = nn.LayerNorm(64), nn.LayerNorm(64), nn.BatchNorm1d(64)
    model = nn.Sequential(embedding, layer, Conv1D(69, 64), nn.Linear(69, 64), *norms, head)
    norms[1].weight = norms[0].weight
    norms[0].bias.data, norms[1].bias.data = torch.randn(64, 2).T
    model.register_buffer("table", torch.randn(3) > 0, persistent=False)
    return model.eval()


def same(model, other):
    assert repr(model) == repr(other)
    assert_close(model.state_dict(), other.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(
    "form",
    [
        {},
        {"dtype": "float16"},
        {"bits": 8, "group": None, "skip": "1"},
        {"bits": 4, "mode": "fast"},
    ],
)
def test_a_model_comes_back_exactly(form, dtype, tmp_path):
    model, tokens = convert(mixed().to(dtype), **form), torch.arange(50)
    save(model, tmp_path / "file")
    with torch.device("meta"):
        empty = mixed()
    for target in empty, mixed(), convert(mixed(), bits=8):
        assert load(target, str(tmp_path / "file")) is target
        same(target, model)
        assert torch.equal(target(tokens), model(tokens))
        assert torch.equal(target.table, model.table)
        assert target[0].weight is target[7].weight
        assert target[4].weight is target[5].weight
        assert target[7].mode == form.get("mode")
    assert load(empty, tmp_path / "file", mode="reproducible")[7].mode == "reproducible"


@pytest.mark.parametrize("name", [x for x in stored.PACKED if x != "int8"])
def test_every_form_of_packed_is_saved(name, tmp_path):
    arguments, matrix = stored.PACKED[name]
    layer = convert(nn.Linear(stored.K, stored.N))
    layer.weight = cachegemm.pack(**arguments)
    save(layer, tmp_path / "file")
    loaded = load(nn.Linear(stored.K, stored.N), tmp_path / "file").packed
    np.testing.assert_array_equal(np.asarray(loaded), matrix, strict=True)
    assert loaded.nbytes == layer.packed.nbytes


def test_a_file_is_as_small_as_its_bits(tmp_path):
    model = nn.Sequential(nn.Embedding(500, 256), nn.Linear(256, 256), nn.Linear(256, 500, False))
    model[2].weight = model[0].weight
    save(convert(model, bits=4), tmp_path / "file")
    data = (tmp_path / "file").read_bytes()
    header = 8 + int.from_bytes(data[:8], "little")
    assert len(data) - header == (500 * 8.5 + 256 * 4.5 + 32) * 256 / 8


def test_a_loaded_model_does_not_depend_on_its_file(tmp_path):
    model, target = convert(perceptron()), perceptron()
    bias = target[0].bias
    save(model, tmp_path / "file")
    load(target, tmp_path / "file")
    (tmp_path / "file").write_bytes(b"")
    same(target, model)
    assert target[0].bias is bias


def test_the_callers_modes_do_not_reach_the_loaded_tensors(tmp_path):
    model, target = convert(perceptron(), bits=4), perceptron()
    save(model, tmp_path / "file")
    with torch.inference_mode(), torch.device("meta"):
        load(target, tmp_path / "file")
    same(target, model)
    assert not target[0].bias.is_inference()


@pytest.mark.parametrize("name", stored.MODELS)
def test_a_file_of_the_first_version_opens(name):
    loaded = load(stored.model().to("meta"), stored.SAVED / f"1-{name}.safetensors")
    expected = convert(stored.model(), **stored.MODELS[name])
    same(loaded, expected)
    assert loaded[0].mode == expected[0].mode


def test_a_dict_with_packed_weights_fills_a_model():
    plain, tokens = tied(), torch.arange(50)
    values = {"0.weight": cachegemm.pack(plain[0].weight.T), **plain[1].state_dict(prefix="1.")}
    with torch.device("meta"):
        model = tied()
    assert_close(load(model, values)(tokens), plain(tokens), rtol=0, atol=1e-4)
    assert list(map(is_converted, model)) == [True, False, True]
    with pytest.raises(ValueError, match=r"0.weight is a Packed of shape \(50, 64\)"):
        load(model, values | {"0.weight": cachegemm.pack(plain[0].weight)})


def test_a_dict_of_tensors_leaves_each_layers_form():
    plain, model = tied(), convert(tied(), bits=4)
    same(load(model, copy.deepcopy(plain.state_dict())), convert(plain, bits=4))
    assert model[0].weight is model[2].weight
    with pytest.raises(ValueError, match="mode is for packed weights"):
        load(tied(), tied().state_dict(), mode="fast")


def test_a_compiled_model_has_the_file_of_a_plain_one(tmp_path):
    model = convert(perceptron(), bits=4)
    save(torch.compile(model, backend="eager"), tmp_path / "file")
    same(load(perceptron(), tmp_path / "file"), model)


def edited(change):
    def damage(path):
        with safe_open(path, "pt") as file:
            contents = json.loads(file.metadata()["cachegemm"])
        tensors = copy.deepcopy(load_file(path))
        change(tensors, contents)
        save_file(tensors, path, {"cachegemm": json.dumps(contents)})

    return damage


def of(*layers):
    return lambda path: save(convert(nn.Sequential(*layers), bits=4), path)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: os.truncate(path, path.stat().st_size - 1), "truncated"),
        (lambda path: os.truncate(path, 0), "truncated"),
        (lambda path: torch.save({}, path), "no safetensors file"),
        (lambda path: save_file(perceptron().state_dict(), path), "not written by cachegemm"),
        (edited(lambda _, x: x.update(version=2)), "version 2 .*upgrade"),
        (edited(lambda _, x: x.clear()), "no version"),
        (edited(lambda x, _: x.pop("2.weight.scale")), "damaged: it lacks '2.weight.scale'"),
        (edited(lambda x, _: x.update({"2.weight.scale": x["2.weight.scale"][:1]})), "checksum"),
        (lambda path: path.write_bytes(path.read_bytes()[:-9] + bytes(9)), "damaged: .*checksum"),
        (edited(lambda _, x: x["packed"]["2.weight"].update(group=16)), "damaged: its scales"),
        (edited(lambda _, x: x["packed"]["2.weight"].update(bits=8)), "damaged: its shape"),
        (edited(lambda _, x: x["packed"]["2.weight"].update(mode="slow")), "damaged: mode"),
        (of(nn.Linear(70, 40)), "another architecture: it lacks '2.weight'"),
        (of(*perceptron(), nn.Linear(9, 9)), "the model lacks '3.weight', '3.bias'"),
        (of(*perceptron()[:2], nn.Linear(40, 8, False)), r"2.weight has shape \(8, 40\)"),
        (of(Conv1D(40, 70), *perceptron()[1:]), "0.weight is packed, which does not suit"),
    ],
)
def test_a_bad_file_is_named_and_changes_nothing(damage, message, tmp_path):
    save(convert(perceptron(), bits=4), tmp_path / "file")
    damage(tmp_path / "file")
    model = perceptron()
    before = copy.deepcopy(model)
    with pytest.raises(ValueError, match=message):
        load(model, tmp_path / "file")
    same(model, before)


def test_a_path_that_is_no_file_is_named(tmp_path):
    for use in save, load:
        for path in tmp_path, tmp_path / "absent" / "file":
            with pytest.raises(OSError, match=path.name):
                use(perceptron(), path)


def test_a_failed_save_leaves_the_old_file(tmp_path):
    path = tmp_path / "file"
    save(convert(perceptron(), bits=4), path)
    path.chmod(0o640)
    before, limits = path.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(ValueError, match=r"0.weight has no values"):
        save(perceptron().to("meta"), path)
    assert signal.getsignal(signal.SIGXFSZ) == signal.SIG_IGN
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(OSError, match="cannot be written"):
            save(perceptron(), path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], before)
    save(perceptron(), path)
    assert path.stat().st_mode & 0o777 == 0o640
