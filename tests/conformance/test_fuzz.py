"""A brief run of the fuzzer; `make fuzz` runs it for as long as asked."""

import fuzz
import pytest

import cachegemm

CASES = {"cpu": 1000, "opencl": 5, "cuda": 5}


@pytest.mark.slow_on_opencl
@pytest.mark.parametrize("batch", range(4))
def test_random_calls(backend, batch):
    for seed in range(batch * CASES[backend], (batch + 1) * CASES[backend]):
        fuzz.check(seed, [backend])


def test_thread_counts_on_small_stacks():
    for seed in range(300):
        fuzz.check_threads(seed)


def test_products_on_several_queues(require):
    require(cachegemm.devices(), "an OpenCL platform")
    for seed in range(12):
        fuzz.check_queues(seed)
