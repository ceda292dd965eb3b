"""Fixtures for the tests that need a CUDA device. They skip without one, in CI too."""

import pytest
from support import cuda_arrays


@pytest.fixture
def card():
    if not cuda_arrays.has_device():
        pytest.skip("needs a CUDA device")


@pytest.fixture
def torch(card):
    return pytest.importorskip("torch")


@pytest.fixture
def cupy(card):
    return pytest.importorskip("cupy")


@pytest.fixture(params=cuda_arrays.LIBRARIES)
def library(request):
    return request.getfixturevalue(request.param).__name__
