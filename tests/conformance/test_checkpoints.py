"""Weights that other tools have quantised: GGUF's tensors, and ONNX Runtime's."""

import numpy as np
import pytest
from support.data import assert_equal, normal

from cachegemm import pack, quantize


@pytest.fixture
def gguf(require):
    try:
        import gguf
    except ImportError:
        require(False, "gguf")
    return gguf


@pytest.mark.parametrize(("bits", "name"), [(4, "Q4_0"), (8, "Q8_0")])
def test_quantize_loses_no_more_than_gguf_in_any_group(gguf, bits, name):
    kind = gguf.GGMLQuantizationType[name]
    w = np.random.default_rng(0).standard_t(4, (48, 256)).astype("float32") / 50
    theirs = gguf.dequantize(gguf.quantize(w, kind), kind)
    ours = np.asarray(quantize(w, bits, trans_b=True)).T
    losses = [((x - w).astype("float64") ** 2).reshape(-1, 32).sum(1) for x in (ours, theirs)]
    assert (losses[0] <= losses[1] * (1 + 32 * 2**-23)).all()  # the choice sums in float32
    assert losses[0].sum() < losses[1].sum()
    assert quantize(w, bits, trans_b=True).nbytes <= 1.06 * gguf.quantize(w, kind).nbytes


def written(gguf, folder, data, name, **options):
    """Return the tensor that a reader finds in a file with this data."""
    file = folder / f"{len(list(folder.iterdir()))}.gguf"  # an earlier one may still be mapped
    writer = gguf.GGUFWriter(file, "llama", **options)
    writer.add_tensor("layer.weight", data, raw_dtype=gguf.GGMLQuantizationType[name])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return gguf.GGUFReader(file).tensors[0]


def random_rows(gguf, name, rows, columns):
    """Draw the bytes of a tensor, among the blocks that stand for finite values."""
    kind = gguf.GGMLQuantizationType[name]
    values, size = gguf.GGML_QUANT_SIZES[kind]
    count = rows * columns // values
    blocks = np.random.default_rng(0).integers(0, 256, (2 * count, size), np.uint8)
    with np.errstate(all="ignore"):
        finite = np.isfinite(gguf.dequantize(blocks, kind)).all(1)
    return blocks[finite][:count].reshape(rows, -1)


# The bits that each weight takes, with its share of the scales and offsets.
SIZES = {"Q4_0": 4.5, "Q4_1": 5, "Q5_0": 8.5, "Q5_1": 9, "Q8_0": 8.5}
SIZES |= {"Q2_K": 8, "Q3_K": 6, "Q4_K": 6, "Q5_K": 10, "Q6_K": 10}


@pytest.mark.parametrize("name", SIZES)
def test_a_quantised_gguf_tensor_is_held_exactly(gguf, tmp_path, name):
    tensor = written(gguf, tmp_path, random_rows(gguf, name, 320, 1024), name)
    packed, expected = pack(tensor), gguf.dequantize(tensor.data, tensor.tensor_type).T
    assert_equal(np.asarray(packed), expected)
    assert packed.nbytes <= 1.01 * expected.size * SIZES[name] / 8


@pytest.mark.parametrize(
    ("name", "dtype"), [("F32", "float32"), ("F16", "float16"), ("BF16", "bfloat16")]
)
def test_a_gguf_tensor_of_floats_keeps_its_type(gguf, tmp_path, name, dtype):
    kind = gguf.GGMLQuantizationType[name]
    tensor = written(gguf, tmp_path, gguf.quantize(normal((5, 7), "float32"), kind), name)
    assert pack(tensor).dtype.name == dtype
    assert_equal(np.asarray(pack(tensor, dtype="float32")), gguf.dequantize(tensor.data, kind).T)


def test_a_gguf_tensor_that_cannot_be_held_is_named(gguf, tmp_path):
    rows = random_rows(gguf, "Q4_0", 4, 64)
    tensor = written(gguf, tmp_path, rows, "Q4_0")
    for option in {"trans_b": True}, {"scale": 1}, {"bits": 4}, {"group": 32}, {"dtype": "float32"}:
        with pytest.raises(ValueError, match=next(iter(option))):
            pack(tensor, **option)
    with pytest.raises(ValueError, match=r"'layer.weight' must be 2-D.*3 axes"):
        pack(tensor._replace(data=rows[None]))
    with pytest.raises(ValueError, match="not whole blocks of Q4_0"):
        pack(tensor._replace(data=rows[:, 1:]))
    with pytest.raises(TypeError, match=r"'layer.weight' has the type IQ4_NL.*Q6_K"):
        pack(written(gguf, tmp_path, rows, "IQ4_NL"))
    with pytest.raises(ValueError, match="big-endian"):
        pack(written(gguf, tmp_path, rows, "Q4_0", endianess=gguf.GGUFEndian.BIG))


@pytest.mark.parametrize("group", [16, 32, 128])
@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("symmetric", [False, True])
def test_it_holds_what_onnx_runtimes_quantiser_makes(bits, group, symmetric):
    runtime, onnx = pytest.importorskip("onnxruntime"), pytest.importorskip("onnx")
    k, n, helper = 256, 24, onnx.helper
    w, groups = normal((k, n), "float32") + np.float32(0.3), k // group
    arrays = {
        "q": np.zeros((n, groups, group * bits // 8), "uint8"),
        "scale": np.zeros((n, groups), "float32"),
        "zero": np.zeros((n, groups * bits // 8), "uint8"),
    }
    quantiser = getattr(runtime.capi._pybind_state, f"quantize_matmul_{bits}bits")
    quantiser(arrays["q"], w, arrays["scale"], arrays["zero"], group, n, k, symmetric)
    if symmetric:
        del arrays["zero"]
    form = {"K": k, "N": n, "bits": bits, "block_size": group, "domain": "com.microsoft"}
    a, y = (helper.make_tensor_value_info(x, onnx.TensorProto.FLOAT, None) for x in "ay")
    constants = [onnx.numpy_helper.from_array(x, name) for name, x in arrays.items()]
    node = helper.make_node("MatMulNBits", ["a", *arrays], ["y"], **form)
    graph = helper.make_graph([node], "layer", [a], [y], constants)
    opsets = [helper.make_opsetid("", 13), helper.make_opsetid("com.microsoft", 1)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=8)
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1
    session = runtime.InferenceSession(model.SerializeToString(), options)
    (expected,) = session.run(None, {"a": np.eye(k, dtype="float32")})

    def integers(x):
        return (np.stack([x & 15, x >> 4], -1) if bits == 4 else x).reshape(n, -1)

    zero = 2 ** (bits - 1) if symmetric else integers(arrays["zero"])
    sides = {"scale": arrays["scale"], "zero_point": zero}
    packed = pack(integers(arrays["q"]), trans_b=True, bits=bits, group=group, **sides)
    assert np.abs(expected - w).max() < 0.5
    assert np.abs(np.asarray(packed) - expected).max() <= 2 * 2**-24 * np.ptp(w)
