"""Finding and naming devices, what happens without any, and `backend="auto"`."""

import os
import pickle
from types import SimpleNamespace

import numpy as np
import pytest
from support import children, data

import cachegemm
from cachegemm import BackendUnavailableError, _checks, gemm
from cachegemm._backends import gpu
from cachegemm._backends.gpu.runtime.opencl import _devices
from cachegemm._base import _options
from cachegemm._machine import _profile

from .helpers import H100

WITHOUT = """
import numpy as np, cachegemm
a, out = np.ones((300, 300)), np.zeros((300, 300))
assert cachegemm.devices() == []
assert cachegemm.gemm(a, a, backend="auto")[0, 0] == 300
for call in (lambda: cachegemm.gemm(a, a, out, backend="opencl"), lambda: cachegemm.to_device(a),
             lambda: cachegemm.pack(a, device=0), lambda: cachegemm.plan(a, a, device="x")):
    try:
        call()
    except cachegemm.BackendUnavailableError as error:
        print(error)
assert not out.any()
"""


def test_without_pyopencl():
    printed = children.python("import sys; sys.modules['pyopencl'] = None" + WITHOUT)
    assert printed.count('pip install "cachegemm[opencl]"') == 4


def test_without_a_platform(queue, tmp_path):
    printed = children.python(WITHOUT, OCL_ICD_VENDORS=str(tmp_path), OCL_ICD_FILENAMES="")
    assert printed.count("install your GPU's OpenCL driver") == 4


def test_gpus_come_first_and_a_platform_listed_twice_counts_once(queue, monkeypatch):
    import pyopencl as cl

    def platform(name, *devices):
        own = SimpleNamespace(name=name, version="3.0")
        common = {"available": 1, "compiler_available": 1, "extensions": "", "platform": own}
        sizes = {"max_compute_units": 1, "global_mem_size": 1}
        handles = [
            SimpleNamespace(name=name, type=kind, host_unified_memory=shared, **common, **sizes)
            for name, kind, shared in devices
        ]
        own.get_devices = lambda: handles
        return own

    cpu, gpu = cl.device_type.CPU, cl.device_type.GPU
    platforms = [
        platform("PoCL", ("cpu", cpu, 1)),
        platform("Intel", ("integrated", gpu, 1)),
        platform("NVIDIA", ("card", gpu, 0), ("card", gpu, 0)),
        platform("PoCL", ("cpu", cpu, 1)),
    ]
    monkeypatch.setattr(cl, "get_platforms", lambda: platforms)
    found = [(x.index, x.name) for x in _devices._discover.__wrapped__()]
    assert found == list(enumerate(["card", "card", "integrated", "cpu"]))


def test_every_way_to_name_a_device(queue):
    a, b = data.operands(3, 4, 5)
    first = cachegemm.devices()[0]
    part = first.name[1:-1].swapcase()
    for device in (0, np.int64(0), part, first, pickle.loads(pickle.dumps(first))):
        assert cachegemm.plan(a, b, device=device).device == first.name
    data.assert_equal(gemm(a, b, device=part), data.exact(a, b))
    out = np.zeros((3, 4), "f")
    for device in (99, -1, "no such card"):
        with pytest.raises(BackendUnavailableError, match=f"device={device!r}; choose from 0: "):
            gemm(a, b, out, device=device)
    for device in (1.0, True, [0]):
        with pytest.raises(TypeError, match="device must be an index"):
            gemm(a, b, out, device=device)
    assert not out.any()


@children.in_child
def _after_a_fork():
    a = np.ones((300, 300), "f")
    packed = cachegemm.pack(a, backend="opencl")
    gemm(a, packed)
    if not (child := os.fork()):
        for call in (lambda: gemm(a, a, backend="opencl"), lambda: np.asarray(packed)):
            with pytest.raises(BackendUnavailableError, match="forked"):
                call()
        os._exit(42 if gemm(a, a, backend="auto")[0, 0] == 300 else 1)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 42
    assert gemm(a, packed)[0, 0] == 300


@pytest.mark.slow
def test_a_call_after_a_fork_is_an_error_and_not_a_hang(queue):
    _after_a_fork()


def test_auto_weighs_the_transfers(engine, pretend, monkeypatch):
    def beats_cpu(m, n, k, dtype="f"):
        a, b = (np.broadcast_to(np.ones((), dtype), shape) for shape in ((m, k), (k, n)))
        limit = 2 * m * n * k / 2e11
        return gpu.Gpu(None).seconds(_checks.build(_checks.Call(a, b)), limit) < limit

    monkeypatch.setattr(_devices, "find", lambda device: engine.driver.handle)
    monkeypatch.setattr(gpu, "devices", lambda: [SimpleNamespace(kind="cpu")])
    pretend(**vars(H100))
    assert not beats_cpu(4096, 4096, 4096)
    monkeypatch.setattr(gpu, "devices", lambda: [SimpleNamespace(kind="gpu")])
    assert beats_cpu(4096, 4096, 4096)
    assert not beats_cpu(100, 100, 100)
    assert not beats_cpu(4, 16384, 16384)
    pretend(float64=False)
    assert not beats_cpu(4096, 4096, 4096, "d")


@pytest.mark.slow
@pytest.mark.parametrize("parent", ["made a context", "only imported it"])
def test_a_fork_after_the_callers_own_use_of_pyopencl(queue, parent):
    printed = children.python(f"""
import os, numpy as np, pyopencl as cl
if {parent == "made a context"}:
    context = cl.Context(cl.get_platforms()[0].get_devices()[:1])
if not (child := os.fork()):
    import cachegemm
    for _ in range(2):
        try:
            print(cachegemm.gemm(np.ones(3, "f"), np.ones(3, "f"), backend="opencl"), flush=True)
        except cachegemm.BackendUnavailableError as error:
            print(error, flush=True)
    os._exit(0)
os.waitpid(child, 0)
""")
    assert printed.count("was forked" if parent == "made a context" else "3.0") == 2


@pytest.mark.parametrize("used_before", [True, False])
def test_a_thread_that_outlives_main_can_move_large_arrays(queue, used_before):
    printed = children.python(f"""
import threading, numpy as np, cachegemm
a = np.ones((1600, 1600), "f")
def work():
    threading.main_thread().join()
    print(np.array_equal(cachegemm.pack(a, backend="opencl"), a))
if {used_before}:
    np.asarray(cachegemm.pack(a, backend="opencl"))
threading.Thread(target=work).start()
""")
    assert printed == "True"


@pytest.mark.slow
def test_a_cache_folder_that_cannot_be_made_is_named(queue, tmp_path):
    (tmp_path / "file").touch()
    code = """
import numpy as np, cachegemm
try:
    cachegemm.gemm(np.ones(3, "f"), np.ones(3, "f"), backend="opencl")
except cachegemm.BackendUnavailableError as error:
    print(error)
"""
    unusable = {"XDG_CACHE_HOME": str(tmp_path / "file" / "cache")}
    assert "XDG_CACHE_HOME" in children.python(code, **unusable)
    assert "XDG_CACHE_HOME" in children.python(code, **unusable, POCL_CACHE_DIR=str(tmp_path))


def test_a_device_describes_itself(queue):
    handle = queue.device
    own = next(x for x in cachegemm.devices() if x.name == handle.name.strip())
    assert cachegemm.devices()[own.index] == own
    assert (own.platform, own.memory) == (handle.platform.name.strip(), handle.global_mem_size)
    assert (own.compute_units, own.float64) == (
        handle.max_compute_units,
        bool(handle.double_fp_config),
    )


def test_auto_weighs_a_kind_of_call_once_if_it_stays_on_the_cpu(monkeypatch):
    weighed = []
    monkeypatch.setattr(gpu.Gpu, "seconds", lambda *x: weighed.append(x) or np.inf)
    monkeypatch.setattr(cachegemm._backends, "_kept_on_cpu", {})
    (a, b), bias = data.operands(5, 6, 7), data.small(6)
    options = {"alpha": 2, "beta": 3, "trans_a": True, "bias": bias, "activation": "relu"}
    for sign in (1, -1, 1):
        out = gemm(sign * a.T.copy(), b, np.ones((5, 6), "f"), backend="auto", **options)
        data.assert_equal(out, np.maximum(2 * sign * data.exact(a, b) + 3 + bias, 0))
    assert len(weighed) == 1
    gemm(a.T.copy(), b[:, :5], trans_a=True, backend="auto")
    assert len(weighed) == 2


def test_auto_weighs_again_when_anything_that_it_goes_by_has_changed(monkeypatch):
    weighed = []
    monkeypatch.setattr(gpu.Gpu, "seconds", lambda *x: weighed.append(x) or np.inf)
    monkeypatch.setattr(cachegemm._backends, "_kept_on_cpu", {})
    a = data.small((64, 64))
    for b in [a.T, a.copy().T, cachegemm.pack(a)] * 2:
        gemm(a, b, backend="auto")
    assert len(weighed) == 3
    monkeypatch.setattr(_profile, "_loaded", _profile.Profile({}, {}))
    gemm(a, a.T, backend="auto")
    monkeypatch.setattr(_options, "default_mode", lambda: "reproducible")
    gemm(a, a.T, backend="auto")
    assert [problem.mode for _, problem, _ in weighed[3:]] == ["standard", "reproducible"]
