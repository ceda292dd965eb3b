"""Fixtures that give a test the device under test, as it is or with other limits."""

import dataclasses

import pytest

import cachegemm
from cachegemm._backends.gpu import _tuning
from cachegemm._backends.gpu.runtime import opencl


@pytest.fixture
def queue(request, require):
    require(cachegemm.devices(), "an OpenCL platform")
    device = request.config.getoption("--device")
    return _tuning.queue(int(device) if device and device.isdecimal() else device)


@pytest.fixture
def engine(queue):
    return opencl.open_stream(queue, {}).engine


@pytest.fixture
def pretend(engine, monkeypatch):
    """Return a function that makes the device report other traits, until the test ends."""

    def change(**traits):
        monkeypatch.setattr(engine, "traits", dataclasses.replace(engine.traits, **traits))

    return change


@pytest.fixture
def like_a_gpu(engine, pretend):
    """Let a CPU device run the kernels that want local memory."""
    if not engine.traits.local_bytes:
        pretend(local_bytes=48 << 10, units=6)
