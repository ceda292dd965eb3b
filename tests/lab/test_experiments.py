"""The experiments' kernels and records. Nothing here depends on how long anything takes."""

import numpy as np
import pytest
from support.data import small

import cachegemm
from cachegemm import lab
from cachegemm._backends import cpu
from cachegemm.lab import _ladder, _pad, _probe, _steps, _sweep
from cachegemm.lab._gpu import open_gpu
from cachegemm.lab._steps import Matrix, Product
from cachegemm.lab._verify import WrongResultError


@pytest.mark.slow_on_opencl
@pytest.mark.parametrize(("m", "n", "k"), [(1, 1, 1), (67, 131, 70)])
def test_every_teaching_kernel_is_exact_on_padded_and_shifted_matrices(where, m, n, k):
    gpu = open_gpu(where["backend"], where.get("device"))
    shapes = [(m, k, k + 3, 1), (k, n, n + 16, 2), (m, n, n + 1, 3)]
    buffers = [small(rows * ld + offset, seed=offset) for rows, _, ld, offset in shapes]
    product = Product(*(Matrix(x, *shape) for x, shape in zip(buffers, shapes, strict=True)))
    expected = product.c._replace(buffer=buffers[2].copy())
    expected.view()[...] = product.a.view() @ product.b.view()
    for step in gpu.teaching_steps() if gpu else [*_ladder._cpu_steps()[:4], _steps.BLOCKED]:
        own = product.on(gpu.upload(buffers) if gpu else [x.copy() for x in buffers])
        step.bind(own)()
        result = own.c.buffer.get() if gpu else own.c.buffer
        np.testing.assert_array_equal(result, expected.buffer, err_msg=step.name)


def test_a_device_runs_every_call_that_waited_behind_the_gate(require):
    require(cachegemm.devices(), "an OpenCL platform")
    gpu = open_gpu("opencl", None)
    a, total = gpu.upload([np.ones((4, 4), np.float32), np.zeros((4, 4), np.float32)])
    call = gpu._timed(lambda: cachegemm.gemm(a, a, total, beta=1))
    call()
    assert call.device_seconds(5) > 0
    np.testing.assert_array_equal(total.get(), np.full((4, 4), 24))


def test_a_step_that_does_nothing_is_caught_after_one_that_was_right():
    product = _steps.dense(8, 8, 8, _steps.random_buffers(64, 64, 64))
    _steps.checked(_steps.GEMM, product)
    with pytest.raises(WrongResultError, match="idle"):
        _steps.checked(_steps.Step("idle", lambda _: lambda: None), product)


def test_pad_marks_the_recommended_layout_and_predicts_its_sets(where):
    report = lab.pad(128, pads=[0, 1], **where)
    best, l1 = cachegemm.leading_dimension(128, "float32"), cachegemm.cache_info().l1
    plain = [x for x in report if x.kernel == "plain loop"]
    assert [(x.leading_dimension, x.recommended) for x in plain] == [
        (128, False),
        (129, False),
        (best, True),
    ]
    assert plain[0].l1_sets == l1.sets // np.gcd(l1.sets, 512 // l1.line)
    assert plain[2].l1_sets == min(l1.sets, 128)
    assert len({x.kernel for x in report}) == (4 if where["backend"] == "cpu" else 8)
    assert f"{best}, against 128" in report.finding


@pytest.mark.parametrize(
    ("operand", "expected"), [("a", [80, 64, 64]), ("c", [64, 64, 80]), ("all", [80, 80, 80])]
)
def test_operand_pads_one_matrix_alone(operand, expected):
    assert [x.ld for x in _pad._product(64, _pad.Layout(80), operand, [None] * 3)] == expected


@pytest.mark.slow_on_opencl
def test_the_ladder_has_every_step(where):
    report = lab.ladder(131, **where)
    on_x86 = cpu.isa().startswith("avx")
    top = "tuned kernel" if where["backend"] != "cpu" else "Winograd" if on_x86 else "Strassen"
    assert (len(report), report[-1].step) == ({"Strassen": 7, "Winograd": 8}.get(top, 6), top)
    assert (report[0].verdict, report[0].speedup) == ("baseline", 1)


@pytest.mark.parametrize("size", [_ladder.LEAST_SIZE, 131, 1024])
def test_the_strassen_step_takes_two_levels(size):
    a, b = _steps.random_buffers(size * size, size * size)
    a, b = a.reshape(size, size), b.reshape(size, size)
    with cpu.overridden(strassen_min=_ladder.strassen_threshold(a, b)):
        assert cachegemm.plan(a, b, mode="fast").strassen_levels == 2


def test_sweep_varies_one_side(where):
    report = lab.sweep([40, 24], vary="K", size=32, **where)
    ours = [x for x in report if x.series == "gemm"]
    assert [(x.m, x.n, x.k) for x in ours] == [(32, 32, 24), (32, 32, 40)]
    predicted = [x for x in report if x.predicted_gflops]
    assert len(predicted) == (0 if where["backend"] == "cpu" else 2)
    assert all(0 < x.utilisation <= 1 and x.waves > 0 for x in predicted)


@pytest.mark.parametrize(
    ("rates", "verdict"),
    [
        ({992: 10, 1024: 4, 1056: 8}, "a dip of 50% at 1024"),
        ({992: 2, 1024: 4, 1056: 8}, "no difference"),
        ({992: 8, 1024: 4, 1056: 2}, "no difference"),
        ({512: 10, 1024: 4, 2048: 8}, None),
    ],
)
def test_a_dip_lies_below_both_neighbours(rates, verdict):
    assert _sweep._dip({size: [rate] * 9 for size, rate in rates.items()}) == verdict


@pytest.mark.slow_on_opencl
def test_plan_explains_what_gemm_does(where):
    report = lab.plan(1000, 999, 998, **where)
    values = {(x.section, x.name): x.value for x in report}
    a, b = np.empty((1000, 998), np.float32), np.empty((998, 999), np.float32)
    chosen = cachegemm.plan(a, b, **where)
    assert (values["choice", "kernel"], values["choice", "kc"]) == (chosen.kernel, chosen.kc)
    traffic = [x.value for x in report if x.section == "traffic"]
    assert traffic == sorted(traffic, reverse=True)
    assert traffic[-1] >= 4 * (a.size + b.size + 1000 * 999)
    m, n, k = map(int, values["sizes", "whole tiles"].split("x"))
    assert (m % chosen.mr, n % chosen.nr, k) == (0, 0, 998)
    assert (("sizes", "whole waves") in values) == (where["backend"] == "opencl")


@pytest.mark.parametrize("dtype", ["float16", "complex128", "int8", "int64", "bool"])
@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 4096, 4096), (4096, 1, 4096), (3000,) * 3])
@pytest.mark.parametrize("mode", ["standard", "fast"])
def test_plan_takes_any_type_and_shape(dtype, shape, mode):
    assert "x".join(map(str, shape)) in lab.plan(*shape, dtype=dtype, mode=mode).finding


@pytest.mark.parametrize(
    ("shape", "path", "sizes"),
    [
        ((8, 8, 8), "small", ["kc"]),
        ((3, 4096, 4096), "thin-stream", ["kc", "nc"]),
        ((4096, 1, 4096), "blocked-dot", ["kc"]),
        ((4, 8, 100_000), "blocked", ["kc"]),
        ((999, 999, 999), "blocked", ["kc", "nc", "mc"]),
    ],
)
def test_plan_explains_cache_blocks_only_where_there_are_any(shape, path, sizes):
    choices = {x.name: x for x in lab.plan(*shape, mode="standard") if x.section == "choice"}
    assert choices["path"].value == path
    assert [name for name in choices if name in ("kc", "nc", "mc")] == sizes
    assert any("% of L" in x.note for x in choices.values()) == ("mc" in sizes)


def test_plan_gives_no_block_or_advice_beyond_the_product():
    report = lab.plan(3, 3, 100_000, dtype="float64", mode="standard")
    assert not [x for x in report if x.section == "sizes"]
    narrow = {x.name: x for x in lab.plan(100_000, 3, 3) if x.section == "choice"}
    assert narrow["kc"].value == 3
    assert "lines apart" not in narrow["operand b"].note


def test_plan_streams_b_once_past_any_number_of_rows():
    report = lab.plan(13, 4096, 4096, mode="standard")
    assert all(", b 64 MiB," in x.note for x in report if x.section == "traffic")
    assert all(x.value.startswith("13x") for x in report if x.name == "whole tiles")


def test_probe_marks_the_table_that_disagrees(monkeypatch):
    monkeypatch.setattr(
        "cachegemm._machine._caches.system_report", lambda: {1: {"size": 48 << 10, "ways": 8}}
    )
    monkeypatch.setattr(
        "cachegemm._machine._caches.cpuinfo_report", lambda: {1: {"size": 64 << 10}}
    )
    assert _probe._beside_tables("size", 1, 32 << 10, "B").disagrees == "cpuinfo"
    assert _probe._beside_tables("ways", 1, 12, "").disagrees == "system"
    assert _probe._beside_tables("ways", 1, None, "").disagrees == ""


def test_the_fma_loop_counts_its_operations():
    isa = cpu.isa().encode()
    single, double = (cpu.lib.cg_lab_multiply_add(isa, size, 10) for size in (4, 8))
    assert single == 2 * double == 10 * cpu.lib.cg_lab_multiply_add(isa, 4, 1)
