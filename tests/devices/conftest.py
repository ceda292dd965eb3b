"""A fixture for what both GPU runtimes do alike, on arrays that live on the device."""

import dataclasses

import numpy as np
import pytest
from support import cuda_arrays

import cachegemm
from cachegemm._backends.gpu.runtime import cuda, opencl


class Device:
    def __init__(self, where, monkeypatch):
        self.where, self.is_cuda, self._monkeypatch = where, where["backend"] == "cuda", monkeypatch
        runtime = cuda if self.is_cuda else opencl
        with runtime.guarded(), runtime.open_stream(where.get("device"), {}) as stream:
            self.stream, self.engine, self._queue = stream, stream.engine, stream.queue

    def put(self, array):
        """Copy an array to the device, in its layout if the library there has that."""
        if self.is_cuda:
            own = array if cuda_arrays.can_hold("torch", array) else np.array(array, order="C")
            return cuda_arrays.on_device("torch", own)
        from opencl.helpers import on_device

        return (
            on_device(self._queue, array) if array.size else cachegemm.to_device(array, self._queue)
        )

    def get(self, array):
        return cuda_arrays.fetched(array) if self.is_cuda else array.get()

    def pretend(self, **traits):
        """Make the device report other traits, until the test ends."""
        changed = dataclasses.replace(self.engine.traits, **traits)
        self._monkeypatch.setattr(self.engine, "traits", changed)

    def be_like_a_gpu(self):
        """Let a CPU device run the kernels that want local memory."""
        if not self.engine.traits.local_bytes:
            self.pretend(local_bytes=48 << 10, units=6)

    def need_tensor_cores(self):
        if (self.engine.traits.capability or (0, 0)) < (8, 0):
            pytest.skip("this device has no tensor cores")


@pytest.fixture
def device(where, monkeypatch):
    return Device(where, monkeypatch)


def pytest_collection_modifyitems(config, items):
    def is_for_the_cpu(item):
        return "device" in item.fixturenames and item.callspec.params["backend"] == "cpu"

    own = [x for x in items if x.path.parent.name == "devices" and is_for_the_cpu(x)]
    config.hook.pytest_deselected(items=own)
    items[:] = [x for x in items if x not in own]
