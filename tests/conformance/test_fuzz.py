"""A brief run of the fuzzer; `make fuzz` runs it for as long as asked."""

import fuzz
import pytest

CASES = {"cpu": 1000, "opencl": 5}


@pytest.mark.slow_on_opencl
@pytest.mark.parametrize("batch", range(4))
def test_random_calls(backend, batch):
    for seed in range(batch * CASES[backend], (batch + 1) * CASES[backend]):
        fuzz.check(seed, [backend])
