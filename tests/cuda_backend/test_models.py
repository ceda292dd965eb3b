"""Converted models on a CUDA device."""

import copy
import pickle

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
