"""Other packages' arrays serve as inputs."""

import array
import ctypes
import importlib.util

import numpy as np
import pandas as pd
import pytest
from support.children import in_child
from support.data import assert_equal, exact, operands

from cachegemm import gemm, pack, plan, zeros


@pytest.mark.slow
def test_torch_tensors(require):
    require(importlib.util.find_spec("torch"), "torch")
    check_torch_tensors()


@in_child  # torch brings its own OpenMP runtime and threads, which other tests should not inherit
def check_torch_tensors():
    import torch

    for dtype in ("float32", "float16", "bfloat16", "int8", "bool", "complex64"):
        a, b = operands(20, 30, 40, dtype)
        x, y = (
            torch.tensor(v.astype("complex64" if dtype == "complex64" else "float32")).to(
                getattr(torch, dtype)
            )
            for v in (a, b)
        )
        assert gemm(x, y).dtype == gemm(a, b).dtype
        assert_equal(gemm(x, y), exact(a, b))
        assert_equal(gemm(y.T, x.T), exact(a, b).T)
        assert_equal(gemm(x, pack(y)), exact(a, b))
    assert_equal(gemm(x.conj(), y), exact(a.conj(), b))

    with pytest.raises(TypeError, match=r"^a .*meta"):
        gemm(torch.eye(4, device="meta"), torch.eye(4))
    check_parameters(torch)
    check_tensors_as_out(torch)
    check_torch_dtypes(torch)


def check_parameters(torch):
    for dtype in (torch.float32, torch.bfloat16):
        layer, inputs = torch.nn.Linear(4, 3, dtype=dtype), torch.eye(4)
        expected = (layer.weight.T.float() + layer.bias.float()).detach().numpy()
        options = {"trans_b": True, "bias": layer.bias}
        for context in (torch.no_grad, torch.inference_mode):
            with context():
                assert_equal(gemm(inputs, layer.weight, **options), expected)
        assert plan(inputs, layer.weight, **options).backend == "cpu"
        packed = pack(layer.weight, trans_b=True)
        assert_equal(gemm(inputs, packed, bias=layer.bias.detach()), expected)
    scalar, matrix = (torch.ones(shape, requires_grad=True) for shape in [(), (4, 4)])
    good = {"a": inputs, "b": inputs, "out": torch.ones(4, 4)}
    for name in ("a", "b", "out", "bias", "alpha", "beta"):
        with pytest.raises(TypeError, match=rf"^{name} .*gradient.*no_grad.*detach"):
            gemm(**{**good, name: scalar if name in ("alpha", "beta") else matrix})


def check_tensors_as_out(torch):
    a, b = operands(5, 6, 7)
    for dtype in (torch.float32, torch.bfloat16):
        whole = torch.ones(6, 10, dtype=dtype)
        out = whole[:, ::2].T
        assert gemm(a, b, out, beta=2) is out
        assert_equal(out.float(), exact(a, b) + 2)
        assert (whole[:, 1::2] == 1).all()
    with torch.inference_mode():
        assert_equal(gemm(a, b, torch.empty(5, 6)), exact(a, b))
    square = torch.tensor(a[:, :5])
    assert_equal(gemm(square, square, square), exact(a[:, :5], a[:, :5]))
    with pytest.raises(ValueError, match=r"^out overlaps itself"):
        gemm(a, b, torch.ones(6).expand(5, 6))
    with pytest.raises(ValueError, match=r"^out .*resolve_conj"):
        gemm(a, b, torch.ones(5, 6, dtype=torch.complex64).conj())
    saved = torch.ones(5, 6)
    loss = (torch.ones(5, 6, requires_grad=True) * saved).sum()
    gemm(a, b, saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def check_torch_dtypes(torch):
    a, b = operands(5, 6, 7, "int8")
    for name in ("bfloat16", "float16", "float64", "complex64", "int64"):
        dtype = getattr(torch, name)
        made = gemm(a, b, dtype=dtype), pack(b, dtype=dtype), zeros(3, dtype)
        assert [x.dtype.name for x in made] == [name] * 3
    with pytest.raises(TypeError, match=r"^dtype=torch.float8_e5m2"):
        gemm(a, b, dtype=torch.float8_e5m2)


def test_pandas_frames_and_series():
    frame = pd.DataFrame({"x": [1, 2], "y": [0.5, 1.5]})
    assert gemm(frame, frame, trans_a=True).tolist() == [[5, 3.5], [3.5, 2.5]]
    assert gemm(frame, pd.Series([2, 4]), bias=frame["x"]).tolist() == [5, 12]
    with pytest.raises(TypeError, match=r"^a has type object"):
        gemm(frame.assign(y=["p", "q"]), frame)


@pytest.mark.parametrize(
    ("first", "second", "result"),
    [
        ("Float64", "Float64", "float64"),
        ("Float32", "float32", "float32"),
        ("float32", "bool", "float32"),
        ("Int64", "boolean", "int64"),
        ("Int32", "Float32", "float64"),
        ("boolean", "boolean", "bool"),
    ],
)
def test_nullable_and_mixed_columns(first, second, result):
    frame = pd.DataFrame({"x": [1, 0, 1], "y": [1, 1, 0]}).astype({"x": first, "y": second})
    product = gemm(frame, np.eye(2, dtype=bool))
    np.testing.assert_array_equal(product, np.array([[1, 1], [0, 1], [1, 0]], result), strict=True)


@pytest.mark.parametrize("dtype", ["Float32", "Float64", "Int64", "boolean"])
def test_a_missing_value_is_nan(dtype):
    column = pd.Series([1, None, 0], dtype=dtype)
    frame = pd.DataFrame({"x": column, "y": [True, True, False]})
    assert_equal(gemm(frame, [2, 3]), [5, np.nan, 0])
    for bias in (column, column.array, pd.Index(column)):
        assert_equal(gemm(np.ones((3, 1)), [1], bias=bias), [2, np.nan, 1])


def test_a_list_that_holds_itself_is_refused():
    rows = [np.ma.ones(2).filled()]
    rows.append(rows)
    with pytest.raises(ValueError, match=r"^a cannot be read"):
        gemm(rows, [1, 2])


def test_buffers():
    a, b = operands(3, 4, 5, "float64")
    assert_equal(gemm(memoryview(a), memoryview(b.T), trans_b=True), exact(a, b))
    assert_equal(gemm(array.array("d", a[0]), b), exact(a[0], b))
    assert_equal(gemm((ctypes.c_double * 5 * 3).from_buffer(a), b), exact(a, b))
    assert gemm(bytearray([200, 100]), memoryview(bytes([2, 3]))) == 700


def test_numpy_matrices():
    a, b = operands(3, 4, 5)
    assert_equal(gemm(a.view(np.matrix), b.view(np.matrix)), exact(a, b))
