"""torch and CuPy arrays as operands: where results go, layouts, overlap, repeats and faults."""

import os
import pickle

import numpy as np
import pytest
from opencl.test_device_arrays import ALIASES
from support import children, data
from support.cuda_arrays import can_hold, fetched, on_device, read_back
from support.layouts import LAYOUTS, laid_out

import cachegemm
from cachegemm import gemm


@pytest.mark.parametrize("resident", ["a", "b", "o", "ab", "ao", "bo", "abo", "c"])
def test_the_result_lives_where_out_does_else_where_a_does(library, resident):
    (a, b), bias = data.operands(9, 13, 20), data.small(13)
    expected = data.exact(a, b) + bias
    given = {"a": a, "b": b, "c": bias, "o": np.ones((9, 13), "f")}
    a, b, bias, out = (on_device(library, x) if k in resident else x for k, x in given.items())
    new, updated = gemm(a, b, bias=bias), gemm(a, b, out, beta=1, bias=bias)
    assert updated is out
    for result, like, values in ((new, a, expected), (updated, out, expected + 1)):
        assert type(result) is type(like)
        data.assert_equal(result if isinstance(result, np.ndarray) else fetched(result), values)


@data.each("dtype", data.ALL_TYPES)
def test_every_type(library, dtype):
    a, b = data.operands(9, 13, 20, dtype)
    expected = gemm(a, b)
    for _ in range(2):
        result = fetched(gemm(on_device(library, a), on_device(library, b)))
        assert result.dtype == expected.dtype
        data.assert_equal(result, expected)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout(library, layout):
    a, b = data.operands(37, 21, 50)
    hosts = [laid_out(x, layout) for x in (a, b, np.ones((37, 21), "f"))]
    if not can_hold(library, hosts[0]):
        pytest.skip("not a layout of CUDA arrays")
    arrays = [on_device(library, x) for x in hosts]
    for _ in range(2):
        gemm(*arrays, beta=1)
    data.assert_equal(read_back(arrays[2], hosts[2]), 2 * data.exact(a, b) + 1)


@pytest.mark.parametrize(
    ("a_shape", "b_shape"),
    [
        ((5,), (5,)),
        ((5,), (2, 5, 3)),
        ((3, 1, 2, 5), (1, 4, 5, 6)),
        ((70_000, 2, 2), (70_000, 2, 2)),
        ((2, 0), (0, 2)),
        ((0, 3), (3, 2)),
    ],
)
def test_vectors_stacks_and_empty_arrays(library, a_shape, b_shape):
    a, b = data.small(a_shape, seed=1), data.small(b_shape, seed=2)
    for _ in range(2):
        result = gemm(on_device(library, a), on_device(library, b))
        data.assert_equal(fetched(result), data.exact(a, b))


@pytest.mark.parametrize("case", ALIASES)
def test_overlap_is_as_if_the_inputs_were_copied(library, case):
    x = data.small((20, 20))
    a, b, out, bias = ALIASES[case](x)
    expected = data.exact(a, b) + out + (0 if bias is None else bias)
    apart = [ALIASES[case](on_device(library, x))[i] for i in range(4)]
    gemm(*apart[:3], beta=1, bias=apart[3])  # a recording that the next call must not use
    a, b, target, bias = ALIASES[case](on_device(library, x))
    gemm(a, b, target, beta=1, bias=bias)
    data.assert_equal(read_back(target, out), expected)


@pytest.mark.parametrize("reversed_one", ["a", "b", "out"])
def test_a_replay_sees_that_a_reversed_view_overlaps_out(cupy, reversed_one):
    n = 2048
    x = cupy.asarray(data.small((3 * n, n)))

    def views(inputs, results):
        """The reversed one starts beyond the other's end, and reaches back into it."""
        back, front = slice(3 * n - 1, n - 1, -1), slice(2 * n)
        shared, out = (inputs[front], results[back])
        if reversed_one != "out":
            shared, out = inputs[back], results[front]
        return (shared, other, out) if reversed_one != "b" else (other, shared.T, out.T)

    other = cupy.asarray(data.small((n, n)))
    for _ in range(3):
        expected = gemm(*views(x.copy(), x.copy()))
    assert cupy.array_equal(gemm(*views(x, x)), expected)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::UserWarning")
def test_a_replay_does_not_slip_past_torchs_tracers(torch):
    from torch.autograd import forward_ad
    from torch.fx.experimental.proxy_tensor import make_fx

    x = torch.ones(8, 8, device="cuda")

    def product(t):
        return gemm(t, x)

    def with_tangent():
        with forward_ad.dual_level():
            product(forward_ad.make_dual(x, x))

    for _ in range(3):
        product(x)
    for traced in (
        lambda: torch.jit.trace(product, x),
        lambda: make_fx(product)(x),
        lambda: torch.vmap(product)(x[None]),
        with_tangent,
    ):
        with pytest.raises(TypeError, match=r"^a (is a tensor under|carries a forward tangent)"):
            traced()
    assert (torch.compile(product, backend="aot_eager")(x) == 8).all()


@pytest.mark.parametrize("shape", [(784, 784, 60_000), (200, 136, 3 << 15), (1, 520, 70_001)])
@pytest.mark.parametrize("orders", ["CF", "FC"])
def test_byte_sums_pass_int32(torch, shape, orders):
    m, n, k = shape
    a, b = (torch.randint(200, 256, (x, k), dtype=torch.uint8, device="cuda") for x in (m, n))
    a, b = (a, b.T) if orders == "CF" else (a.T.contiguous().T, b.T.contiguous())
    for _ in range(2):
        assert torch.equal(gemm(a, b, dtype="int64"), (a.double() @ b.double()).long())


@pytest.mark.parametrize("shape", [(), (13,), (9, 1)])
def test_alpha_in_cuda_memory(library, shape):
    a, b = data.operands(9, 13, 20, "int8")
    left, right = on_device(library, a), on_device(library, b)
    for seed in range(3):
        alpha = data.small(shape, "float16", seed)
        result = gemm(left, right, alpha=on_device(library, alpha), dtype="f")
        data.assert_equal(fetched(result), alpha * data.exact(a, b))


def test_alpha_may_be_a_part_of_out_and_beta_a_cuda_array(library):
    (a, b), old = data.operands(90, 130, 20), data.small((90, 130))
    out, two = on_device(library, old), on_device(library, np.array(2, "f"))
    gemm(on_device(library, a), on_device(library, b), out, alpha=out[0], beta=two)
    data.assert_equal(fetched(out), old[0] * data.exact(a, b) + 2 * old)


def test_repeated_calls_follow_their_own_arguments(library):
    """Each call differs from an earlier one in a single thing that a replay could miss."""
    x, y = data.small((17, 20), seed=1), data.small((17, 20), seed=2)
    on_x, on_y = on_device(library, x), on_device(library, y)
    calls = [
        (lambda x, y: (x[:16, :16], x[:16, :16].T), {}),
        (lambda x, y: (x[:16, :16], y[:16, :16].T), {}),
        (lambda x, y: (x[:16, :16], y[:16, :16]), {}),
        (lambda x, y: (x[1:, :16], y[:16, :16]), {}),
        (lambda x, y: (x[:16, 1:17], y[:16, :16]), {}),
        (lambda x, y: (x[:16, 1:17], y[:16, :16]), {"alpha": 2}),
    ]
    for operands, keywords in calls * 2:
        expected = keywords.get("alpha", 1) * data.exact(*operands(x, y))
        data.assert_equal(fetched(gemm(*operands(on_x, on_y), **keywords)), expected, keywords)


def test_a_repeated_call_is_neither_checked_nor_planned_again(library, monkeypatch):
    (a, b), row = data.operands(9, 13, 4000), data.small(13)
    left, right, shift = (on_device(library, x) for x in (a, b, row))
    packed, out = cachegemm.pack(right), on_device(library, np.zeros((9, 13), "f"))
    calls = [
        lambda: gemm(left, right, alpha=shift, bias=shift),
        lambda: gemm(left, packed, out, alpha=shift, bias=shift),
    ]
    for call in calls * 2:
        call()
    monkeypatch.setattr(cachegemm._checks, "build", None)
    left, shift = on_device(library, -a), on_device(library, 3 * row)
    for call in calls:
        data.assert_equal(fetched(call()), 3 * row * (1 - data.exact(a, b)))


@pytest.mark.parametrize("dtype", [None, "float16"])
def test_a_packed_cuda_array_is_a_snapshot_on_the_device(library, dtype):
    a, b = data.operands(5, 6, 7)
    left, right = on_device(library, a), on_device(library, b.T.copy())
    packed = cachegemm.pack(right, trans_b=True, dtype=dtype)
    right[...] = 0
    assert "backend='cuda'" in repr(packed)
    data.assert_equal(fetched(gemm(left, packed)), data.exact(a, b))
    data.assert_equal(a @ packed, data.exact(a, b))
    data.assert_equal(np.asarray(pickle.loads(pickle.dumps(packed))), b)
    data.assert_equal(fetched(gemm(left, cachegemm.pack(b))), data.exact(a, b))


def test_lazy_conjugates_and_negations(torch):
    a, b = data.operands(5, 6, 7, "complex64")
    left, right = on_device("torch", a), on_device("torch", b)
    for _ in range(2):
        data.assert_equal(fetched(gemm(left, right)), data.exact(a, b))
        data.assert_equal(fetched(gemm(left.conj(), right)), data.exact(a.conj(), b))
        data.assert_equal(fetched(gemm(left.imag, right)), data.exact(a.imag, b))
        data.assert_equal(fetched(gemm(left.conj().imag, right)), -data.exact(a.imag, b))


def test_no_gradient_is_lost_in_silence(torch):
    x, out = torch.ones(4, 4, device="cuda"), torch.zeros(4, 4, device="cuda")
    weight = torch.nn.Parameter(x.clone())
    with torch.no_grad():
        assert [gemm(x, weight)[0, 0].item() for _ in range(3)] == [4] * 3
    with pytest.raises(TypeError, match="b requires a gradient"):
        gemm(x, weight)
    for _ in range(3):
        loss = (weight * out).sum()
        gemm(x, x, out)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()


def test_faults_are_named_and_leave_out_alone(torch, cupy):
    a, out = torch.ones(4, 4, device="cuda"), torch.full((4, 4), 7.0, device="cuda")
    gemm(a, a, out.clone())
    crooked = cupy.ndarray((4, 4), "f", cupy.zeros(99, "B").data + 2)
    for message, call in {
        "b cannot be read .*sparse_coo; make it dense": lambda: gemm(a, a.to_sparse(), out),
        "b cannot be read .*no kernel for torch.float8": lambda: gemm(
            a, a.to(torch.float8_e4m3fn), out
        ),
        "b is a CUDA array with .* unaligned elements": lambda: gemm(a, crooked, out),
        "out overlaps itself": lambda: gemm(a, a, out[0].expand(4, 4)),
        'backend is "cpu"': lambda: gemm(a, a, out, backend="cpu"),
    }.items():
        with pytest.raises((TypeError, ValueError), match=message):
            call()
    assert (out == 7).all()


def test_no_memory(library):
    from cachegemm._backends.gpu.runtime import cuda

    column = on_device(library, np.ones((140_000, 1), "f"))
    with cuda.open_stream(None, {}) as stream:
        memory = stream.engine.traits.memory
        with pytest.raises(MemoryError, match="out of memory"):
            stream.borrow(2 * memory)
    for rows in (memory // 4 // len(column), memory // len(column)):
        with pytest.raises(MemoryError):
            gemm(on_device(library, np.ones((rows, 1), "f")), column.T)
    assert fetched(gemm(column.T, column)) == len(column)


@children.in_child
def _after_a_fork():
    a = np.ones((30, 30), "f")
    packed = cachegemm.pack(a, backend="cuda")
    if not (child := os.fork()):
        with pytest.raises(cachegemm.BackendUnavailableError, match="forked"):
            gemm(a, packed)
        del packed
        os._exit(42)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 42
    assert gemm(a, packed)[0, 0] == 30


def test_a_call_after_a_fork_is_an_error_and_not_a_hang(card):
    _after_a_fork()


def test_subclasses_conjugates_numbers_and_new_lengths_take_the_short_path(torch, monkeypatch):
    class Weight(torch.nn.Parameter):
        pass

    x = torch.randint(-3, 4, (256, 520), device="cuda").half()
    weight, z = (
        Weight(x[:200].clone(), requires_grad=False),
        torch.complex(*x[:80].float().chunk(2)),
    )
    calls = [
        (
            lambda m: gemm(x[:m], weight, trans_b=True, bias=m / 4),
            lambda m: x[:m].float() @ weight.T.float() + m / 4,
        ),
        (
            lambda m: gemm(weight, x[:9], trans_b=True, alpha=m / 256),
            lambda m: weight.float() @ x[:9].T.float() * (m / 256),
        ),
        (lambda m: gemm(z.conj(), z[:9].mH), lambda m: z.conj() @ z[:9].mH),
    ]
    for call, _ in calls * 2:
        call(200)
    monkeypatch.setattr(cachegemm._checks, "build", None)
    for m in (193, 256, 201):
        for call, expected in calls:
            result = call(m)
            assert torch.equal(result, expected(m).to(result.dtype))
