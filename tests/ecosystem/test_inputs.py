"""Other packages' arrays serve as inputs."""

import array
import ctypes
import importlib.util

import numpy as np
import pandas as pd
import pytest
from support.children import in_child
from support.data import assert_equal, exact, operands

from cachegemm import gemm, pack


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

    layer, inputs = torch.nn.Linear(4, 3), torch.eye(4)
    result = gemm(inputs, layer.weight.detach(), trans_b=True, bias=layer.bias.detach())
    assert_equal(result, layer(inputs).detach().numpy())
    with pytest.raises(TypeError, match=r"^b .*detach"):
        gemm(inputs, layer.weight, trans_b=True)
    with pytest.raises(TypeError, match=r"^a .*meta"):
        gemm(torch.eye(4, device="meta"), inputs)
    with pytest.raises(TypeError, match=r"^out .*Tensor"):
        gemm(inputs, inputs, torch.eye(4))


def test_pandas_frames_and_series():
    frame = pd.DataFrame({"x": [1, 2], "y": [0.5, 1.5]})
    assert gemm(frame, frame, trans_a=True).tolist() == [[5, 3.5], [3.5, 2.5]]
    assert gemm(frame, pd.Series([2, 4]), bias=frame["x"]).tolist() == [5, 12]
    with pytest.raises(TypeError, match=r"^a has type object"):
        gemm(frame.assign(y=["p", "q"]), frame)


def test_buffers():
    a, b = operands(3, 4, 5, "float64")
    assert_equal(gemm(memoryview(a), memoryview(b.T), trans_b=True), exact(a, b))
    assert_equal(gemm(array.array("d", a[0]), b), exact(a[0], b))
    assert_equal(gemm((ctypes.c_double * 5 * 3).from_buffer(a), b), exact(a, b))
    assert gemm(bytearray([200, 100]), memoryview(bytes([2, 3]))) == 700


def test_numpy_matrices():
    a, b = operands(3, 4, 5)
    assert_equal(gemm(a.view(np.matrix), b.view(np.matrix)), exact(a, b))
