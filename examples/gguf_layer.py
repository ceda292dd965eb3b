"""Multiplies by a tensor of a GGUF file, llama.cpp's format, and keeps it quantised.

It writes a small file first, so that it needs no model. `pack_gguf` takes any file's tensors of the
types Q4_0, Q4_1, Q4_K and Q8_0. It needs the package gguf.
"""

import tempfile
from pathlib import Path

import gguf
import numpy as np
from timing import compare, size_argument

import cachegemm


def pack_gguf(rows, kind):
    """Return the `Packed` for `x @ tensor.T`, from the bytes of a tensor's rows."""
    n = len(rows)
    blocks = rows.reshape(n, -1, gguf.GGML_QUANT_SIZES[kind][1])

    def half(at):
        return blocks[..., at : at + 2].view("<f2").astype(np.float32)

    def nibbles(at, run):
        """Each `run` bytes hold so many values in their low halves, and the next in their high."""
        pairs = blocks[..., at:].reshape(n, -1, run)
        return np.concatenate([pairs & 15, pairs >> 4], -1)

    if kind.name == "Q8_0":
        q, scale, offset = blocks[..., 2:].view(np.int8), half(0), None
    elif kind.name == "Q4_0":
        q, scale, offset = nibbles(2, 16).view(np.int8) - 8, half(0), None
    elif kind.name == "Q4_1":
        q, scale, offset = nibbles(4, 16), half(0), half(2)
    elif kind.name == "Q4_K":  # eight groups, with scales and minima of six bits
        first, second, third = np.split(blocks[..., 4:16], 3, -1)
        scales = np.concatenate([first & 63, third & 15 | first >> 6 << 4], -1)
        minima = np.concatenate([second & 63, third >> 4 | second >> 6 << 4], -1)
        q, scale, offset = nibbles(16, 32), half(0) * scales, -half(2) * minima
    else:
        raise ValueError(f"{kind.name} is not one of the four types")
    return cachegemm.pack(
        q.reshape(n, -1),
        trans_b=True,
        scale=scale.reshape(n, -1),
        offset=None if offset is None else offset.reshape(n, -1),
        bits=8 if kind.name == "Q8_0" else 4,
        group=32,
    )


def write_file(path, weights):
    kind = gguf.GGMLQuantizationType.Q4_0
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tensor("blk.0.ffn_up.weight", gguf.quantize(weights, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def main(size):
    random = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "layer.gguf")
        write_file(path, random.standard_normal((size, size // 32 * 32), np.float32))
        (tensor,) = gguf.GGUFReader(path).tensors
        packed = pack_gguf(tensor.data, tensor.tensor_type)
        expanded = gguf.dequantize(tensor.data, tensor.tensor_type)
    x = random.standard_normal(expanded.shape[1], np.float32)
    print(f"{tensor.name} takes {packed.nbytes:,} bytes, and {expanded.nbytes:,} as float32")
    ours, theirs = compare("one row", lambda: x @ packed, lambda: expanded @ x)
    assert (abs(ours - theirs) <= 2 * len(x) * 2**-24 * (abs(expanded) @ abs(x))).all()


if __name__ == "__main__":
    main(size_argument(__doc__, "the side of the tensor", 4096))
