"""Operands that live on the device: where results go, queues, events, aliasing and refusals."""

import threading

import numpy as np
import pytest
from support import data
from support.layouts import laid_out

import cachegemm
from cachegemm import gemm, to_device
from cachegemm._base import _options

from .helpers import on_device, read_back, resident

cl = pytest.importorskip("pyopencl")
Array = pytest.importorskip("pyopencl.array").Array


@pytest.mark.parametrize("layout", ["C", "F", "both steps", "swapped", "unaligned"])
@data.each("dtype", ["float32", data.bfloat16, "bool"])
def test_to_device_takes_any_layout(queue, layout, dtype):
    values = data.small((3, 5, 7), dtype)
    array = to_device(laid_out(values, layout), queue)
    assert (array.dtype, array.queue) == (dtype, queue)
    data.assert_equal(array.get(), values)
    assert to_device(array) is array


@pytest.mark.parametrize("resident_names", ["a", "b", "o", "ab", "ao", "bo", "abo", "c"])
def test_the_result_lives_where_out_does_else_where_a_does(queue, resident_names):
    (a, b), bias = data.operands(9, 13, 20), data.small(13)
    expected = data.exact(a, b) + bias
    given = {"a": a, "b": b, "c": bias, "o": np.ones((9, 13), "f")}
    a, b, bias, out = (
        to_device(x, queue) if name in resident_names else x for name, x in given.items()
    )
    new, updated = gemm(a, b, bias=bias, device=queue), gemm(a, b, out, beta=1, bias=bias)
    assert updated is out
    for result, like, values in ((new, a, expected), (updated, out, expected + 1)):
        assert type(result) is type(like)
        data.assert_equal(result.get() if isinstance(result, Array) else result, values)


@pytest.mark.parametrize(
    ("a_shape", "b_shape"),
    [
        ((5,), (5,)),
        ((5,), (2, 5, 3)),
        ((4, 2, 3, 5), (5,)),
        ((3, 1, 2, 5), (1, 4, 5, 6)),
        ((2, 3, 4, 2, 5), (2, 1, 4, 5, 3)),
        ((70_000, 2, 2), (70_000, 2, 2)),
        ((2, 0), (0, 2)),
        ((0, 3), (3, 2)),
    ],
)
def test_vectors_stacks_and_empty_arrays(queue, a_shape, b_shape):
    a, b = data.small(a_shape, seed=1), data.small(b_shape, seed=2)
    data.assert_equal(gemm(to_device(a, queue), to_device(b, queue)).get(), data.exact(a, b))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("a_type", "b_type", "bias_type", "result"),
    [
        ("float16", data.bfloat16, "float64", "float16"),
        ("int8", "uint8", "float16", "float32"),
        ("uint64", "float32", "int8", "float64"),
        ("float32", "complex64", "complex128", "complex64"),
        ("bool", "int16", "int64", "int16"),
    ],
)
def test_types_are_converted_on_the_device(queue, a_type, b_type, bias_type, result):
    a, b, bias = (
        data.small((9, 70), a_type),
        data.small((70, 11), b_type),
        data.small(11, bias_type),
    )
    arrays = resident(queue, a, "F steps"), resident(queue, b, "reversed")
    out = gemm(*arrays, bias=to_device(bias, queue), dtype=result)
    data.assert_equal(out.get(), data.exact(a, b) + data.widened(bias))


ALIASES = {
    "out is a": lambda x: (x[:9, :9], x[9:18, 9:18], x[:9, :9], None),
    "out is both": lambda x: (x[:9, :9].T, x[:9, :9], x[:9, :9], None),
    "out is a, transposed": lambda x: (x[:9, :9], x[9:18, 9:18], x[:9, :9].T, None),
    "shifted": lambda x: (x[:-1, :9], x[:9, 10:19], x[1:, :9], None),
    "bias is a row": lambda x: (x[:9, 10:], x[10:, 10:19], x[:9, :9], x[0, :9]),
}


@pytest.mark.parametrize("case", ALIASES)
def test_overlap_is_as_if_the_inputs_were_copied(queue, case):
    x = data.small((20, 20))
    a, b, out, bias = views = ALIASES[case](x)
    expected = data.exact(a, b) + out + (0 if bias is None else bias)
    whole = on_device(queue, x)
    a, b, target, bias = ALIASES[case](whole)
    gemm(a, b, target, beta=1, bias=bias)
    data.assert_equal(read_back(target, views[2]), expected)


def test_disjoint_blocks_cost_no_copy_but_sub_buffers_are_seen_through(queue, monkeypatch):
    from cachegemm._backends.gpu.run import _resident

    x = data.small((64, 64))
    whole = to_device(x, queue)
    part = whole.base_data.get_sub_region(32 * 256, 32 * 256)
    bottom = Array(queue, (32, 64), "f", data=part)
    copies, snapshot = [], _resident.snapshot
    monkeypatch.setattr(_resident, "snapshot", lambda *a: copies.append(a) or snapshot(*a))
    gemm(whole[32:, :32], whole[:32, 32:], whole[32:, 32:], alpha=-1, beta=1)
    x[32:, 32:] -= x[32:, :32] @ x[:32, 32:]
    assert not copies
    gemm(bottom[:, :32], whole[:32], whole[32:])
    x[32:] = x[32:, :32] @ x[:32]
    assert len(copies) == 1
    data.assert_equal(whole.get(), x)


def test_repeated_calls_follow_their_own_arguments(queue):
    """Each call differs from an earlier one in a single thing that a replay could miss."""
    x, y = data.small((17, 16), seed=1), data.small((17, 16), seed=2)
    on_x, on_y = to_device(x, queue), to_device(y, queue)
    calls = [
        (lambda x, y: (x[:16], x[:16]), {}),
        (lambda x, y: (x[:16], y[:16]), {}),
        (lambda x, y: (y[:16], x[:16]), {}),
        (lambda x, y: (y[1:], x[:16]), {}),
        (lambda x, y: (y[1:].T, x[:16]), {}),
        (lambda x, y: (y[1:], x[:16]), {"alpha": 2}),
        (lambda x, y: (y[1:], x[:16]), {"activation": "relu"}),
        (lambda x, y: (y[1:], x[:16]), {"dtype": "float16"}),
    ]
    for operands, keywords in calls * 2:
        expected = keywords.get("alpha", 1) * data.exact(*operands(x, y))
        expected = np.maximum(expected, 0) if "activation" in keywords else expected
        data.assert_equal(gemm(*operands(on_x, on_y), **keywords).get(), expected, keywords)


@pytest.mark.parametrize("in_order", [True, False])
def test_the_callers_queue_and_events_are_honoured_without_waiting(queue, in_order):
    flags = 0 if in_order else cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
    context = cl.Context([queue.device])
    own, other = cl.CommandQueue(context, properties=flags), cl.CommandQueue(context)
    a, b = data.operands(20, 30, 3000)
    left, right, late = to_device(np.zeros_like(a), own), to_device(b, own), to_device(a, other)
    out = gemm(left, right)
    out.finish()
    gate = cl.UserEvent(context)
    left.add_event(cl.enqueue_copy(other, left.data, late.data, wait_for=[gate]))
    try:
        for _ in range(20):  # more than pyopencl lets pile up on an array without waiting
            gemm(left, right, out, beta=1)
        assert out.queue == own
        assert out.events[-1].command_execution_status > cl.command_execution_status.COMPLETE
    finally:
        gate.set_status(cl.command_execution_status.COMPLETE)
        other.flush()
    data.assert_equal(out.get(), 20 * data.exact(a, b))


def test_an_array_without_a_queue_and_a_callers_allocator(queue):
    a, b = data.operands(5, 6, 7)
    sizes = []

    def allocator(size):
        sizes.append(size)
        return cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, size)

    left = cl.array.to_device(queue, a, allocator).with_queue(None)
    data.assert_equal(gemm(left, b).get(), data.exact(a, b))
    assert sizes == [a.nbytes, 5 * 6 * 4]


def test_packing_a_device_array_takes_a_snapshot(queue):
    a, b = data.operands(5, 6, 7, "complex64")
    array = resident(queue, b.conj().T, "both steps")
    packed = cachegemm.pack(array, trans_b="C", dtype="complex128")
    cl.enqueue_fill_buffer(queue, array.base_data, bytes(1), 0, array.base_data.size)
    data.assert_equal(np.asarray(packed), b)
    data.assert_equal(gemm(to_device(a, queue), packed).get(), data.exact(a, b))


def test_faults_are_named_and_leave_out_alone(queue):
    a, out = to_device(np.ones((4, 4), "f"), queue), to_device(np.full((4, 4), 7, "f"), queue)
    foreign = cl.CommandQueue(cl.Context([queue.device]))
    overlapping = Array(queue, (4, 4), "f", data=out.base_data, strides=(4, 4))
    swapped = Array(queue, (4, 4), np.dtype("f").newbyteorder(), data=a.base_data)
    for message, call in {
        "b belongs to another OpenCL context": lambda: gemm(a, to_device(a.get(), foreign), out),
        "out belongs to another OpenCL context": lambda: gemm(a, a, out, device=foreign),
        'backend is "cpu"': lambda: gemm(a, a, out, backend="cpu"),
        "out overlaps itself": lambda: gemm(a, a, overlapping),
        "b is a device array with swapped bytes": lambda: gemm(a, swapped, out),
    }.items():
        with pytest.raises(ValueError, match=message):
            call()
    assert (out.get() == 7).all()


def test_calls_from_several_threads(queue):
    outcomes = {}

    def work(seed):
        a, b = data.small((30 + seed, 2000), seed=seed), data.small((2000, 20), seed=seed)
        left, right, expected = to_device(a, queue), to_device(b, queue), data.exact(a, b)
        results = [x for _ in range(20) for x in (gemm(left, right).get(), gemm(a, right))]
        outcomes[seed] = all(np.array_equal(x, expected) for x in results)

    threads = [threading.Thread(target=work, args=(seed,)) for seed in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert outcomes == dict.fromkeys(range(8), True)


@pytest.mark.parametrize("integer", [np.int64, np.int32, np.uint64])
def test_arrays_sliced_and_shaped_with_numpy_integers(queue, integer):
    x = data.small((2, 3, 6, 6))
    shape = tuple(map(integer, x.shape))
    whole = Array(queue, shape, "f", data=to_device(x, queue).data, strides=x.strides)
    one, four = np.int64(1), np.int64(4)
    a, b = whole[:, :, one:four], whole[one:, :, :, one:four]
    expected = data.exact(x[:, :, 1:4], x[1:, :, :, 1:4])
    out = Array(queue, tuple(map(integer, expected.shape)), "f")
    for _ in range(2):
        data.assert_equal(gemm(a, b).get(), expected)
        gemm(a, b, out, bias=whole[0, 0, one, one:four])
        seen = np.empty(expected.shape, "f")
        cl.enqueue_copy(queue, seen, out.data)
        data.assert_equal(seen, expected + x[0, 0, 1, 1:4])
    data.assert_equal(np.asarray(cachegemm.pack(whole[0, one, one:])), x[0, 1, 1:])
    assert cachegemm.plan(a, b).tiles


def test_a_repeated_call_is_neither_checked_nor_planned_again(queue, monkeypatch):
    (a, b), bias = data.operands(9, 13, 4000), data.small(13)
    left, right, shift = (to_device(x, queue) for x in (a, b, bias))
    packed, out = cachegemm.pack(right), to_device(np.zeros((9, 13), "f"), queue)
    calls = [
        lambda: gemm(left, right, alpha=np.float32(2), bias=shift),
        lambda: gemm(left, packed, out, alpha=2, bias=shift),
    ]
    for call in calls * 2:
        call()
    monkeypatch.setattr(cachegemm._checks, "build", None)
    left, shift = to_device(-a, queue), to_device(3 * bias, queue)
    for call in calls:
        data.assert_equal(call().get(), 3 * bias - 2 * data.exact(a, b))


def test_a_recording_excuses_no_fault(queue):
    a = to_device(np.ones((4, 4), "f"), queue)
    for name, good, bad in [("trans_a", 1, 1.0), ("threads", 1, True), ("dtype", "f", ["f"])]:
        for _ in range(2):
            gemm(a, a, **{name: good})
        with pytest.raises((TypeError, ValueError), match=name):
            gemm(a, a, **{name: bad})


# Each gives a, b and out. Only the last of a's rows to be read lie in out.
REPLAYED_ALIASES = {
    "reversed": lambda x: (x[32:96][::-1], x[128:], x[:64]),
    "shifted": lambda x: (x[:64], x[128:], x[32:96]),
}


@pytest.mark.parametrize("case", REPLAYED_ALIASES)
def test_a_replay_sees_overlap_through_sub_buffers(queue, case):
    x = data.small((192, 64))
    a, b, _ = REPLAYED_ALIASES[case](x)
    for is_apart in (True, True, True, False):
        whole, other = to_device(x, queue), to_device(x, queue)
        part = (other if is_apart else whole).base_data.get_sub_region(0, x.nbytes)
        out = REPLAYED_ALIASES[case](Array(queue, x.shape, "f", data=part))[2]
        gemm(*REPLAYED_ALIASES[case](whole)[:2], out)
        data.assert_equal(out.get(), data.exact(a, b), is_apart)


def test_disjoint_parts_of_one_buffer_are_replayed(queue, monkeypatch):
    x = data.small((48, 16))
    expected, right = data.exact(x[:16], x[:16]), to_device(x[:16], queue)
    for turn in range(3):
        if turn == 2:
            monkeypatch.setattr(cachegemm._checks, "build", None)
        whole, other = to_device(x, queue), to_device(0 * x, queue)
        data.assert_equal(gemm(whole[:16], right, whole[32:]).get(), expected)
        data.assert_equal(gemm(whole[:16], right, other[32:]).get(), expected)


def test_a_replay_tells_the_zeros_of_a_factor_apart(queue):
    zero = np.zeros((2, 2), "F")
    a = to_device(zero, queue)
    for real in (0.0, -0.0) * 3:
        out = gemm(a, a, to_device(-zero, queue), alpha=complex(real, 1), beta=1)
        assert (np.signbit(out.get().real) == np.signbit(real)).all()


def test_a_replay_follows_the_default_mode(queue, monkeypatch):
    a, b = data.normal((8, 2000), seed=1), data.normal((2000, 8), seed=2)
    arrays, expected = (
        [to_device(x, queue) for x in (a, b)],
        gemm(a, b, alpha=0.3, mode="reproducible"),
    )
    for _ in range(3):
        assert not np.array_equal(gemm(*arrays, alpha=0.3).get(), expected)
    monkeypatch.setattr(_options, "default_mode", lambda: "reproducible")
    data.assert_same_bits(gemm(*arrays, alpha=0.3).get(), expected)


def test_an_option_that_can_change_is_read_in_every_call(queue):
    class Count:
        value = 1

        def __index__(self):
            return self.value

    a, threads, alpha = to_device(np.ones((4, 4), "f"), queue), Count(), np.array(1.0)
    for value in (1, 1, 1, 2):
        alpha[...] = value
        assert gemm(a, a, alpha=alpha).get()[0, 0] == 4 * value
        gemm(a, a, threads=threads)
    threads.value = 0
    with pytest.raises(ValueError, match="threads"):
        gemm(a, a, threads=threads)


def test_recordings_are_bounded(queue, monkeypatch):
    from cachegemm._backends.gpu.runtime import _recordings

    monkeypatch.setattr(_recordings, "_MOST_RECORDINGS", 5)
    _recordings.forget()
    a = to_device(np.ones((4, 4), "i"), queue)  # whose factors are part of a key
    assert [gemm(a, a, alpha=x).get()[0, 0] for x in range(1, 9)] == list(range(4, 36, 4))
    assert len(_recordings._recordings) == 5


def test_the_queue_is_that_of_the_first_device_array(queue):
    queues = [cl.CommandQueue(queue.context) for _ in range(4)]
    ones = np.ones((4, 4), "f")
    for first in range(4):
        arrays = [ones.copy()] * first + [to_device(ones, x) for x in queues[first:]]
        out, a, b, bias = arrays
        gemm(a, b, out, bias=bias)
        assert bias.events[-1].command_queue == queues[first]


def test_shared_virtual_memory_and_unaligned_elements_are_refused(queue):
    a = to_device(np.ones((4, 4), "f"), queue)
    with pytest.raises(ValueError, match="unaligned elements"):
        gemm(a[0, :3], Array(queue, (3,), "f", data=a.base_data, offset=2))
    shared = cl.array.empty(
        queue, (4, 4), "f", allocator=cl.tools.SVMAllocator(queue.context, queue=queue)
    )
    with pytest.raises(TypeError, match="b is in shared virtual memory"):
        gemm(a, shared)


@pytest.mark.parametrize("mode", ["standard", "reproducible"])
@pytest.mark.parametrize("shape", [(3, 1), (3,)])
def test_a_zero_in_a_vector_alpha_acts_as_a_scalar_zero(queue, mode, shape):
    a, b, old = np.full((3, 600), np.inf, "f"), np.ones((600, 3), "f"), np.full((3, 3), -0.0, "f")
    old[:, 1] = 5
    alpha = np.array([0, 2, -0.0], "f").reshape(shape)
    keywords = {"beta": 2, "mode": mode, "device": queue}
    scalar = gemm(a, b, old.copy(), alpha=0, **keywords)
    expected = np.where(alpha == 0, scalar, np.float32(np.inf))
    data.assert_same_bits(gemm(a, b, old.copy(), alpha=alpha, **keywords), expected)


@data.each("dtype", ["float32", "float64"])
def test_gelu_of_the_infinities(queue, dtype):
    a = np.array([[-np.inf], [np.inf], [np.nan]], dtype)
    out = gemm(a, np.ones((1, 1), dtype), activation="gelu", device=queue)
    np.testing.assert_array_equal(out[:, 0], [0, np.inf, np.nan])
