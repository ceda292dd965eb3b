"""A replay with other rows or factors launches just what planning would. This needs no GPU."""

import random

import pytest
from support import children

import cachegemm
from cachegemm import gemm
from cachegemm._backends.gpu.runtime import _recordings

pytest.importorskip("cuda.bindings")


def _mock():
    from cuda_backend import mock_driver

    mock_driver.install()
    return mock_driver


def _counting_plans():
    planned, build = [], cachegemm._checks.build
    cachegemm._checks.build = lambda *x: planned.append(x) or build(*x)
    return planned


@children.in_child
def _replays_match_plans():
    mock, rng, planned = _mock(), random.Random(0), _counting_plans()
    calls = []
    for dtype, n, k, mode in [
        *(("e", 4096, 4096, "standard"), ("e", 14336, 4096, "batch_invariant")),
        *(("e", 8, 4096, "standard"), ("e", 1000, 1001, "standard")),
        *(("f", 3072, 768, "standard"), ("f", 4096, 4096, "fast")),
        ("f", 512, 2048, "batch_invariant"),
    ]:
        weights, bias = mock.Array((n, k), dtype), mock.Array((n,), dtype)
        for _ in range(150):
            lead = rng.choice([1, 1, 2]), int(2 ** rng.uniform(0, 11))
            keywords = {"alpha": rng.random(), "bias": bias if n % 3 else rng.random()}
            if n == 4096:
                keywords |= {"out": mock.Array((*lead, n), dtype), "beta": -rng.random()}
            calls.append((mock.Array((*lead, k), dtype), weights, keywords | {"mode": mode}))

    def launches(a, b, keywords):
        mock.launched.clear()
        return gemm(a, b, trans_b=True, **keywords).shape, mock.launched.copy()

    replayed = [launches(*call) for call in calls]
    assert len(planned) < len(calls) / 4
    for call, expected in zip(calls, replayed, strict=True):
        _recordings.forget()
        assert launches(*call) == expected, (call[0].shape, call[1].shape)


def test_replays_match_plans():
    _replays_match_plans()


@children.in_child
def _faults_in_a_range():
    mock = _mock()
    weights, rows = mock.Array((64, 32)), {"a": 100, "out": 100, "bias": 100}

    def call(**changed):
        sizes = rows | changed
        out, bias = mock.Array((sizes["out"], 32)), mock.Array((sizes["bias"], 32))
        return gemm(mock.Array((sizes["a"], 64)), weights, out, bias=bias)

    for _ in range(3):
        call()
    for name in rows:
        with pytest.raises(ValueError, match="shape"):
            call(**{name: 101})
    for alpha in 2.0, 3.0:
        gemm(mock.Array((100, 64)), weights, alpha=alpha)
    with pytest.raises((TypeError, ValueError), match="alpha"):
        gemm(mock.Array((100, 64)), weights, alpha=1e39)


def test_a_range_excuses_no_fault():
    _faults_in_a_range()


@children.in_child
def _few_kernels():
    mock = _mock()
    for n, k in (4096, 4096), (1024, 4096), (14336, 4096), (4096, 14336):
        weights = mock.Array((n, k), "e")
        for rows in range(1, 4096, 7):
            gemm(mock.Array((rows, k), "e"), weights, trans_b=True)
    assert len(mock.programs) <= 9


def test_a_few_kernels_serve_all_lengths():
    _few_kernels()
