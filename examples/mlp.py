"""A two-layer perceptron with packed weights, in float32 and in int8 with per-channel scales."""

import numpy as np
from timing import compare, size_argument

import cachegemm

width, batch = size_argument(__doc__, "the model's width", 768), 8
rng = np.random.default_rng(0)
x = rng.standard_normal((batch, width), np.float32)
w1 = rng.standard_normal((width, 4 * width), np.float32) / width**0.5
w2 = rng.standard_normal((4 * width, width), np.float32) / (4 * width) ** 0.5
b1, b2 = (rng.standard_normal(w.shape[1], np.float32) for w in (w1, w2))


def with_numpy():
    return np.maximum(x @ w1 + b1, 0) @ w2 + b2


def relative_error(result, expected):
    return np.linalg.norm(result - expected) / np.linalg.norm(expected)


p1, p2 = cachegemm.pack(w1), cachegemm.pack(w2)


def in_float32():
    hidden = cachegemm.gemm(x, p1, bias=b1, activation="relu")
    return cachegemm.gemm(hidden, p2, bias=b2)


error = relative_error(*compare("float32", in_float32, with_numpy))
assert error < 5 * width * np.finfo(np.float32).eps


def quantise(values, axis=None):
    """Return int8 values, and the scales that give the floats back."""
    scales = np.abs(values).max(axis) / 127
    return np.rint(values / scales).astype(np.int8), scales


def quantised_layer(weights, bias, activation=None):
    whole, channel_scales = quantise(weights, axis=0)
    packed = cachegemm.pack(whole)

    def layer(inputs):
        inputs, scale = quantise(inputs)
        alpha = scale * channel_scales
        return cachegemm.gemm(
            inputs, packed, alpha=alpha, bias=bias, activation=activation, dtype=np.float32
        )

    return layer


first, second = quantised_layer(w1, b1, "relu"), quantised_layer(w2, b2)
error = relative_error(*compare("int8 (numpy in float32)", lambda: second(first(x)), with_numpy))
print(f"quantising changed the output by {error:.1%}")
assert error < 0.05  # four roundings to int8, each of about 1%
