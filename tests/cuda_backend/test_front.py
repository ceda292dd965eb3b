"""How CUDA arrays are read and refused before a device is needed, with a stand-in for CuPy."""

import contextlib
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from support import children, cuda_arrays

import cachegemm
from cachegemm import _checks, gemm

ONES = np.ones((3, 3), "f")


class Array:
    def __init__(self, shape, dtype="f", device=0):
        like = np.empty(shape, dtype)
        self.shape, self.strides, self.dtype = like.shape, like.strides, like.dtype
        self.data, self.device = SimpleNamespace(ptr=1 << 40), SimpleNamespace(id=device)


class Foreign:
    """A third library's array. Its capsules are numpy's, since nothing here reads the memory."""

    def __init__(self, view=ONES):
        self.view = view

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, stream, **version):
        assert stream == 1
        return self.view.__dlpack__(**version)

    def __array__(self, dtype=None, copy=None):
        return self.view


class Unversioned(Foreign):
    def __dlpack__(self, stream):
        return super().__dlpack__(stream)


@pytest.fixture(autouse=True)
def _stand_in(monkeypatch):
    streams = SimpleNamespace(get_current_stream=lambda device: SimpleNamespace(ptr=0))
    module = SimpleNamespace(ndarray=Array, cuda=streams)
    monkeypatch.setitem(sys.modules, "cupy", module)


@pytest.mark.parametrize("role", ["a", "b", "out", "bias", "alpha"])
@pytest.mark.parametrize(
    ("option", "message"),
    [
        ({"backend": "cpu"}, 'in CUDA memory, but backend is "cpu"'),
        ({"backend": "opencl"}, 'in CUDA memory, but backend is "opencl"'),
        ({"device": 0}, "device=0 names an OpenCL device"),
    ],
)
def test_a_cuda_array_goes_with_no_other_backend(role, option, message):
    arguments = {name: np.ones((3, 3), "f") for name in ("a", "b", "out")}
    arguments[role] = Array((3,) if role == "alpha" else (3, 3))
    with pytest.raises(ValueError, match=message):
        gemm(**arguments, **option)


def test_cuda_and_opencl_do_not_mix(require):
    require(cachegemm.devices(), "an OpenCL platform")
    host = np.ones((3, 3), "f")
    for other in (cachegemm.to_device(host), cachegemm.pack(host, backend="opencl")):
        with pytest.raises(ValueError, match="in CUDA memory and another on an OpenCL device"):
            gemm(Array((3, 3)), other)
        with pytest.raises(ValueError, match='on an OpenCL device, but backend is "cuda"'):
            gemm(host, other, backend="cuda")
    with pytest.raises(ValueError, match='names an OpenCL device, but backend is "cuda"'):
        gemm(host, host, backend="cuda", device=0)
    with pytest.raises(ValueError, match="needs no to_device"):
        cachegemm.to_device(Array((3, 3)))


def test_operands_on_two_devices_are_named(monkeypatch):
    calls = pytest.importorskip("cachegemm._backends.gpu.runtime.cuda._calls")
    monkeypatch.setattr(calls, "starting_process", calls.os.getpid)
    with pytest.raises(ValueError, match=r"different CUDA devices \(a on 0, b on 1\)"):
        gemm(Array((3, 3)), Array((3, 3), device=1))


def test_a_third_librarys_array_is_borrowed_only_beside_a_cuda_array():
    problem = _checks.build(_checks.Call(Foreign(), Array((3, 3)), bias=Foreign()))
    assert [x.source.is_borrowed for x in (problem.a, problem.b, problem.bias)] == [1, 0, 1]
    assert (gemm(Foreign(), Foreign()) == 3).all()


@pytest.mark.parametrize("kind", [Foreign, Unversioned])
@pytest.mark.parametrize("dtype", "?bHqefdFD")
def test_a_borrowed_array_is_read_where_it_lies(kind, dtype):
    whole = np.ones((3, 6), dtype)
    for view in (whole[:, :3], whole[::-1, ::-2], whole.T, whole[1, ::-2]):
        source = _checks.build(_checks.Call(kind(view), Array((3, 3), dtype))).a.source
        assert source[3:7] == (view.ctypes.data, view.dtype, view.shape, view.strides)


@pytest.mark.parametrize(
    ("given", "strides"),
    [((), (0, 0)), ((1, 5), (0, 4)), ((5,), (0, 4)), ((3, 1), (4, 0)), ((3, 5), (20, 4))],
)
def test_alpha_stays_in_cuda_memory(given, strides):
    problem = _checks.build(_checks.Call(Array((3, 4)), Array((4, 5)), alpha=Array(given)))
    alpha = problem.alpha_operand()
    assert (alpha.source.address, alpha.shape, alpha.strides) == (1 << 40, (3, 5), strides)


def test_an_alpha_whose_values_would_need_a_look_is_refused():
    whole = Array((3, 3), "i")
    with pytest.raises(TypeError, match="alpha is a CUDA array of float32"):
        gemm(whole, whole, alpha=Array(3))


WITHOUT = """
import numpy as np, cachegemm
a, out = np.ones((3, 3)), np.zeros((3, 3))
for call in (lambda: cachegemm.gemm(a, a, out, backend="cuda"),
             lambda: cachegemm.pack(a, backend="cuda")):
    try:
        call()
    except cachegemm.BackendUnavailableError as error:
        print(error)
assert not out.any() and cachegemm.gemm(a, a)[0, 0] == 3
"""


def test_without_the_extra():
    printed = children.python("import sys; sys.modules['cuda'] = None" + WITHOUT)
    assert printed.count('pip install "cachegemm[cuda]"') == 2


def test_without_a_driver_or_a_device():
    pytest.importorskip("cuda.bindings")
    printed = children.python(WITHOUT, CUDA_VISIBLE_DEVICES="")
    expected = "no CUDA-capable device" if cuda_arrays.has_device() else "no CUDA driver was found"
    assert printed.count(expected) == 2


@pytest.mark.parametrize(
    ("capability", "driver", "compiler", "message"),
    [
        ((7, 0), 13000, 13, "Old card has compute capability 7.0, .* needs 7.5"),
        ((9, 0), 12080, 13, "is for CUDA 12.8, and cannot run what NVRTC 13.0 .*pip install"),
        ((9, 0), 12020, 12, "is for CUDA 12.2, .* needs 12.4"),
        ((7, 5), 12040, 12, None),
        ((9, 0), 13000, 12, None),
    ],
)
def test_an_old_card_or_driver_is_named(monkeypatch, capability, driver, compiler, message):
    own = pytest.importorskip("cachegemm._backends.gpu.runtime.cuda._driver")
    answers = {"cuDeviceGetName": b"Old card\0", "cuDriverGetVersion": driver}

    class Calls:
        """A driver that has no memory pools either."""

        CUdevice_attribute, CUstream_flags = own.cu.CUdevice_attribute, own.cu.CUstream_flags
        CUstreamCaptureMode = own.cu.CUstreamCaptureMode

        def cuDeviceGetAttribute(self, attribute, device):
            return 0, capability[attribute.name.endswith("MINOR")]

        def __getattr__(self, name):
            assert "Pool" not in name
            return lambda *arguments: (0, answers.get(name))

    monkeypatch.setattr(own, "cu", Calls())
    monkeypatch.setattr(own._compiler, "version", lambda: (compiler, 0))
    refusal = pytest.raises(cachegemm.BackendUnavailableError, match=message)
    with refusal if message else contextlib.nullcontext():
        assert own.Driver(0).index == 0
