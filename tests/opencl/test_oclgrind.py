"""The portable kernels under Oclgrind, which reports data races and accesses outside a buffer."""

import dataclasses
import shutil

import numpy as np
import pytest
from support import children, data, neighbours, quantised

import cachegemm
from cachegemm._backends.gpu import schemes
from cachegemm._backends.gpu._tuning import overridden, queue, tile_names
from cachegemm._backends.gpu.plan import _routes
from cachegemm._backends.gpu.runtime import opencl

from .helpers import cut_unevenly, uncut


def _exercise():
    engine = opencl.open_stream(None, {}).engine
    assert "Oclgrind" in engine.traits.name
    engine.traits = dataclasses.replace(engine.traits, exact_float32=True)  # it reports no FMA

    def check(a, b, **keywords):
        left, right = cachegemm.to_device(a), cachegemm.to_device(b)  # buffers that end with them
        data.assert_equal(cachegemm.gemm(left, right, **keywords).get(), data.exact(a, b))

    names = tile_names("f", queue())
    for name in (x for x in names if x.startswith(("tiled_64x64", "tiled_16x", "direct"))):
        with overridden(tile=name, pick=uncut):
            check(*data.operands(20, 12, 36))
    with overridden(tile="thin_4x128x64", pick=cut_unevenly):
        a, b = data.operands(5, 36, 132)
        check(a, b)
        check(a[:, :131].copy(), np.asfortranarray(b[:131, :35]))
        check(np.asfortranarray(a[:4]), np.asfortranarray(b))
        check(a.astype("e")[:, :128].copy(), b.astype("e")[:128, :32].copy())
    with overridden(tile=names[-2], pick=cut_unevenly):
        a, b = data.operands(33, 35, 70)
        check(a, b)
        check(np.asfortranarray(a[:32]), np.asfortranarray(b[:, :34]))
        _routes._PACK_REUSE = 0
        check(np.asfortranarray(a[:3, :5]), data.small((5, 33)))
    with overridden(tile=tile_names("f", mode="reproducible")[-2], pick=uncut):
        check(*data.operands(4, 4, 260), mode="reproducible")
    schemes.Tiny.margin = 0
    check(data.small((401, 5, 3)), data.small((401, 3, 6)))
    check(data.small((402, 3, 3), "e"), data.small((402, 3, 3), "e"))
    assert (
        cachegemm.plan(*map(cachegemm.to_device, data.small((2, 401, 5, 5)))).kernel[:4] == "tiny"
    )
    x, y = data.small((20, 3, 18)), data.small((3, 2))
    result = cachegemm.einsum("abc,bd->cda", cachegemm.to_device(x), cachegemm.to_device(y))
    data.assert_equal(result.get(), np.einsum("abc,bd->cda", x, y))
    _exercise_weights_and_search()
    schemes.Strassen.margin = 0
    check(*data.operands(9, 7, 5), mode="fast")


def _exercise_weights_and_search():
    a = data.small((3, 70), "float32")
    for form, tile in (quantised.FORMS[0], "thin_4x128x64"), (quantised.FORMS[3], "direct_4x4x256"):
        q, keywords, w = quantised.parts(70, 18, form, whole=True)
        packed = cachegemm.pack(q, **keywords, backend="opencl")
        with overridden(tile=tile, pick=uncut):
            data.assert_equal(cachegemm.gemm(cachegemm.to_device(a), packed).get(), a @ w)
    rounded = cachegemm.quantize(cachegemm.to_device(w), 4)
    data.assert_equal(np.asarray(rounded), np.asarray(cachegemm.quantize(w, 4)))
    points = data.normal((90, 10), "float32")
    found = cachegemm.nearest(points[:2], cachegemm.to_device(points), 5)
    neighbours.assert_same(found, cachegemm.nearest(points[:2], points, 5))


@pytest.mark.slow
def test_no_race_and_no_access_outside_a_buffer(require, tmp_path):
    require(shutil.which("oclgrind"), "oclgrind")
    log = tmp_path / "log"
    under = ["oclgrind", "--data-races", "--uniform-writes", "--compute-units", "3", "--log", log]
    children.python(f"import {__name__} as test; test._exercise()", under=under)
    assert log.read_text() == ""
