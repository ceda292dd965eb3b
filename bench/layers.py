"""The ways in which torch and ONNX Runtime can compute an `int8`, `bfloat16` or quantised layer.

Which way is fastest depends on the CPU and the shape, so each function yields them all. With
`constant`, the weights `b` may be prepared beforehand.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from .products import GROUP, quantised_parts

Call = Callable[[], object]

SHIFT = 128  # the zero point that stores an int8 in a uint8
ONNX_OPSET, ONNX_IR_VERSION = 13, 8  # old enough for any ONNX Runtime
CONTRIB = "com.microsoft"  # the domain of its own operators


def torch_calls(a: np.ndarray, b: np.ndarray, out: np.ndarray, constant: bool) -> Iterator[Call]:
    import torch

    def tensor(x: np.ndarray) -> torch.Tensor:
        if x.dtype.kind == "i":
            return torch.from_numpy(x)
        return torch.from_numpy(x.view(np.int16)).view(torch.bfloat16)

    left, right, result = map(tensor, (a, b, out))
    multiply = torch._int_mm if a.dtype.kind == "i" else torch.matmul
    yield partial(multiply, left, right, out=result)
    if not constant:
        return
    transposed = right.T.contiguous()
    yield partial(multiply, left, transposed.T, out=result)
    onednn = torch.ops.mkldnn
    if a.dtype.kind != "i" and onednn._is_mkldnn_bf16_supported():
        # The form in which torch.compile keeps frozen weights. It cannot write to a given tensor.
        packed = onednn._reorder_linear_weight(transposed, len(a))
        call = partial(onednn._linear_pointwise, left, packed, None, "none", [], "")
        call.copy_out = result.copy_
        yield call


def onnxruntime_calls(
    a: np.ndarray, b: np.ndarray, out: np.ndarray, constant: bool, threads: int
) -> Iterator[Call]:
    """Yield `MatMulInteger` on signed and unsigned operands, as a quantiser may choose."""
    for unsigned in ("a", "ab", ""):
        arrays = {}
        for name, x in ("a", a), ("b", b):
            arrays[name] = x.view(np.uint8) ^ np.uint8(SHIFT) if name in unsigned else x
            arrays[f"{name}_zero"] = np.array(SHIFT * (name in unsigned), arrays[name].dtype)
        inputs = {name: arrays.pop(name) for name in ("a" if constant else "ab")}
        model = _model("MatMulInteger", ["a", "b", "a_zero", "b_zero"], inputs, arrays, out)
        yield _bound_session(model, inputs, out, threads)


def n_bits_call(
    a: np.ndarray, b: np.ndarray, out: np.ndarray, bits: int, rounds: bool, threads: int
) -> Call:
    """Return `MatMulNBits` at accuracy level 1, or at level 4, which `rounds` a to bytes."""
    q, scale = quantised_parts(b, bits)
    k, n = q.shape
    stored = np.pad(q.T.view(np.uint8) + np.uint8(2 ** (bits - 1)), [(0, 0), (0, -k % GROUP)])
    if bits == 4:
        stored = stored[:, ::2] | stored[:, 1::2] << 4
    constants = {"b": stored.reshape(n, len(scale), -1), "scale": scale.T.copy()}
    form = {"K": k, "N": n, "bits": bits, "block_size": GROUP, "accuracy_level": 4 if rounds else 1}
    model = _model(
        "MatMulNBits", ["a", *constants], {"a": a}, constants, out, domain=CONTRIB, **form
    )
    return _bound_session(model, {"a": a}, out, threads)


def _model(
    operator: str,
    arguments: list[str],
    inputs: dict[str, np.ndarray],
    constants: dict[str, np.ndarray],
    out: np.ndarray,
    **attributes,
):
    from onnx import helper, numpy_helper

    def declare(name: str, x: np.ndarray):
        return helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape
        )

    graph = helper.make_graph(
        [helper.make_node(operator, arguments, ["out"], **attributes)],
        "layer",
        [declare(name, x) for name, x in inputs.items()],
        [declare("out", out)],
        [numpy_helper.from_array(x, name) for name, x in constants.items()],
    )
    opsets = [helper.make_opsetid("", ONNX_OPSET), helper.make_opsetid(CONTRIB, 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=ONNX_IR_VERSION)


def _bound_session(model, inputs: dict[str, np.ndarray], out: np.ndarray, threads: int) -> Call:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), options, ["CPUExecutionProvider"]
    )
    binding = session.io_binding()
    for name, x in inputs.items():
        binding.bind_cpu_input(name, x)
    binding.bind_output("out", "cpu", 0, out.dtype.type, out.shape, out.ctypes.data)
    call = partial(session.run_with_iobinding, binding)
    call.arrays = (inputs, out)  # the binding does not keep them alive
    return call
