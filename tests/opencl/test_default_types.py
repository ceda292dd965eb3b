"""The default type of a product of bytes on a device, where a repeated call skips the checks."""

import numpy as np

import cachegemm


def test_it_follows_k_alpha_and_the_type_of_a_bias(queue):
    def on_device(shape, value, dtype):
        return cachegemm.to_device(np.full(shape, value, dtype), queue)

    short, long = on_device((2, 4), 250, "uint8"), on_device((2, 60_000), 250, "uint8")
    for a, alpha, bias, dtype in 3 * [
        (short, 2, None, "int32"),
        (short, 100_000, None, "int64"),
        (long, 2, None, "int64"),
        (short, 2, on_device(2, 7, "int32"), "int32"),
        (short, 2, on_device(2, 2**40, "int64"), "int64"),
    ]:
        result = cachegemm.gemm(a, a, trans_b=True, alpha=alpha, bias=bias).get()
        assert result.dtype == dtype
        added = 0 if bias is None else bias.get()
        assert (result == alpha * 250 * 250 * a.shape[1] + added).all()
