"""Converted models on a CUDA device."""

import copy
import gc
import pickle
import time
import weakref

import pytest

import cachegemm

SETTINGS = [{"bits": 4}, {"bits": 8, "group": 16, "mode": "fast"}, {}]
settings = pytest.mark.parametrize("options", SETTINGS, ids=str)


@pytest.fixture
def tools(torch):
    return pytest.importorskip("cachegemm.torch")


def build(torch, dtype="bfloat16"):
    nn = torch.nn
    torch.manual_seed(0)
    layers = nn.Linear(100, 200), nn.GELU(), nn.Linear(200, 100), nn.Linear(100, 50, bias=False)
    model = nn.Sequential(nn.Embedding(50, 100), *layers)
    model[-1].weight = model[0].weight
    return model.to(getattr(torch, dtype))


def pickles(model):
    return [pickle.dumps(x.packed) for x in model.modules() if hasattr(x, "packed")]


def assert_near(found, expected):
    """Each of the three layers rounds its result, and in "fast" its weights, to bfloat16."""
    found, expected = found.detach().float().cpu(), expected.detach().float().cpu()
    assert (found - expected).norm() <= 6 * 2.0**-8 * expected.norm()


@settings
def test_it_holds_and_computes_what_it_would_on_the_cpu(torch, tools, options):
    there = tools.convert(build(torch).cuda(), **options)
    here = tools.convert(build(torch), **options)
    assert pickles(there) == pickles(here)
    assert there[0].packed is there[-1].packed
    assert "cuda" in repr(there[1].packed)
    for name, value in there.state_dict().items():
        assert value.is_cuda
        assert torch.equal(value.cpu(), here.state_dict()[name])
    with torch.no_grad():
        for shape in (1,), (3, 5), (2, 300), (0,):
            tokens = torch.randint(50, shape)
            assert torch.equal(there[0](tokens.cuda()).cpu(), here[0](tokens))
            assert_near(there(tokens.cuda()), here(tokens))


@settings
def test_it_moves_and_is_stored_with_its_weights_packed(torch, tools, options, tmp_path):
    model = tools.convert(build(torch), **options)
    before, tokens = pickles(model), torch.arange(9, device="cuda")
    with torch.no_grad():
        expected = model.cuda()(tokens)
        tools.save(model, tmp_path / "model")
        with torch.device("meta"):
            blank = build(torch)
        copies = [
            tools.load(build(torch).cuda(), tmp_path / "model"),
            tools.load(blank, tmp_path / "model").to("cuda"),
            pickle.loads(pickle.dumps(model)),
            copy.deepcopy(model).cpu().cuda(),
        ]
        for other in copies:
            assert pickles(other) == before
            assert torch.equal(other(tokens), expected)
    assert "cpu" in repr(model.cpu()[1].packed)
    with pytest.raises(ValueError, match="input is on cuda:0, but the layer on cpu"):
        model[1](torch.ones(100, device="cuda"))


@settings
def test_a_graph_captures_it(torch, tools, options):
    model = tools.convert(build(torch).cuda(), **options)
    tokens, graph = torch.zeros(4, dtype=torch.int64, device="cuda"), torch.cuda.CUDAGraph()
    with torch.inference_mode():
        model(tokens)
        with torch.cuda.graph(graph):
            logits = model(tokens)
        tokens.copy_(torch.tensor([7, 1, 49, 3]))
        graph.replay()
        assert torch.equal(logits, model(tokens))


def captured(torch, call):
    graph = torch.cuda.CUDAGraph()
    call()
    with torch.cuda.graph(graph):
        return graph, call()


CHANGES = {
    "write": lambda tools, layer, new: layer.weight.copy_(new),
    "view": lambda tools, layer, new: layer.weight.T.copy_(new.T),
    "data": lambda tools, layer, new: setattr(layer.weight, "data", new),
    "assignment": lambda tools, layer, new: setattr(layer, "weight", new),
    "state": lambda tools, layer, new: layer.load_state_dict({"weight": new}),
    "load": lambda tools, layer, new: tools.load(layer, {"weight": new}),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_that_a_graph_would_miss_raises_until_the_graph_is_gone(torch, tools, change):
    layer = tools.convert(torch.nn.Linear(64, 32, bias=False).cuda(), bits=8)
    x, new = torch.ones(2, 64, device="cuda"), torch.ones(32, 64, device="cuda")
    expected, (graph, y) = layer(x), captured(torch, lambda: layer(x))
    with pytest.raises(RuntimeError, match="graph has captured"):
        CHANGES[change](tools, layer, new)
    twin = copy.deepcopy(layer)
    CHANGES[change](tools, twin, new)
    graph.replay()
    assert torch.equal(y, expected)
    assert torch.equal(layer(x), expected)
    del graph
    CHANGES[change](tools, layer, new)
    for changed in (layer, twin):
        torch.testing.assert_close(changed(x), x @ new.T, rtol=2**-10, atol=0)


def test_a_graph_lets_weights_be_tied_and_loaded_as_they_are_but_not_converted(torch, tools):
    model, tokens = tools.convert(build(torch).cuda(), bits=8), torch.arange(4, device="cuda")
    with torch.no_grad():
        graph, logits = captured(torch, lambda: model(tokens))
        model[-1].weight = model[0].weight
        model.load_state_dict(model.state_dict())
        with pytest.raises(RuntimeError, match="graph has captured"):
            tools.convert(model, bits=4)
        graph.replay()
        assert torch.equal(logits, model(tokens))


@pytest.mark.parametrize("use", ["layer", "embedding", "weight", "product"])
def test_a_graph_keeps_its_weights_for_as_long_as_it_lives(torch, tools, use):
    model, tokens = tools.convert(build(torch).cuda(), bits=8), torch.arange(4, device="cuda")
    x = model[0](tokens)
    call = {
        "layer": lambda: model[-1](x),
        "embedding": lambda: model[0](tokens),
        "weight": lambda: model[0].weight + 1,
        "product": lambda: x @ model[0].weight.T,
    }[use]
    expected, old, (graph, y) = call(), weakref.ref(model[0].packed._storage), captured(torch, call)
    model.cpu()
    gc.collect()
    assert old() is not None
    graph.replay()
    assert torch.equal(y, expected)
    del graph
    for _ in range(100):  # the driver reports a graph's end from a thread of its own
        if old() is not None:
            time.sleep(0.01)
            gc.collect()
    assert old() is None


@pytest.mark.filterwarnings("ignore")  # inductor's, about torch's own code
@pytest.mark.parametrize("mode", ["default", "reduce-overhead"])
def test_inductor_compiles_it(torch, tools, mode):
    model = tools.convert(build(torch).cuda(), bits=4)
    compiled = torch.compile(model, fullgraph=True, mode=mode)

    def check():
        for _ in range(4):  # to warm up, to record, and to replay
            tokens = torch.randint(50, (2, 3), device="cuda")
            assert_near(compiled(tokens), model(tokens))

    with torch.no_grad():
        check()
        if mode == "reduce-overhead":
            with pytest.raises(RuntimeError, match="graph has captured"):
                model[1].weight.neg_()
            torch.compiler.reset()
        model[1].weight.neg_()
        check()
        model.cpu()[1].weight.neg_()
        model.cuda()
        check()
    torch.compiler.reset()


@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
def test_gradients_and_the_compiler(torch, tools, dtype):
    model = tools.convert(build(torch, dtype).cuda(), bits=4)[1:]
    plain = build(torch, dtype).cuda()[1:]
    plain.load_state_dict(model.state_dict())
    x = torch.randn(6, 100, device="cuda", dtype=getattr(torch, dtype), requires_grad=True)
    expected = torch.autograd.grad(plain(x).square().sum(), (x, plain[0].bias))
    compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
    for run in [model, compiled][: 1 + (torch.__version__ >= "2.13")]:
        found = torch.autograd.grad(run(x).square().sum(), (x, model[0].bias))
        assert_near(found[0], expected[0])
        assert_near(found[1], expected[1])


def test_a_new_weight_takes_effect(torch, tools):
    layer = tools.convert(torch.nn.Linear(64, 32, bias=False).cuda(), bits=8)
    x = torch.eye(64, device="cuda")
    with torch.no_grad():
        layer.weight = torch.full((32, 64), 127.0, device="cuda")
        layer.weight.mul_(2)
        assert (layer(x) == 254).all()
        layer.weight = cachegemm.quantize(torch.full((64, 32), 8.0), 4)
        assert (layer(x) == 8).all()


def test_cupy_arrays_are_quantised_and_searched(cupy):
    points = cupy.arange(64 * 40, dtype="f").reshape(40, 64)
    distances, indices = cachegemm.nearest(points[[7, 3]], points, 2)
    assert (type(distances), indices.tolist()) == (cupy.ndarray, [[7, 6], [3, 2]])
    assert pickle.dumps(cachegemm.quantize(points)) == pickle.dumps(
        cachegemm.quantize(points.get())
    )


def test_a_graph_captures_a_search(torch):
    points, queries = torch.randn(50_000, 32, device="cuda"), torch.zeros(3, 32, device="cuda")
    cachegemm.nearest(queries, points)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        _, indices = cachegemm.nearest(queries, points)
    queries.copy_(points[[5, 40_000, 77]])
    graph.replay()
    assert indices.tolist() == [[5], [40_000], [77]]
