"""numpy's functions never hand CUDA arrays to another library in mode "reproducible"."""

import pytest
from support import data
from support.cuda_arrays import on_device

import cachegemm
from cachegemm._base import _options

CALLS = {
    "matmul": lambda a, b: cachegemm.matmul(a, b),
    "dot": lambda a, b: cachegemm.dot(a, b),
    "tensordot": lambda a, b: cachegemm.tensordot(a, b, 1),
    "einsum": lambda a, b: cachegemm.einsum("ik,kj->ij", a, b),
}


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("resident", ["a", "b", "ab"])
def test_they_refuse(library, monkeypatch, call, resident):
    monkeypatch.setattr(_options, "promised_mode", "reproducible")
    given = zip("ab", data.operands(9, 11, 700), strict=True)
    with pytest.raises(TypeError, match=r"reproducible|cuda"):
        CALLS[call](*(on_device(library, x) if name in resident else x for name, x in given))
