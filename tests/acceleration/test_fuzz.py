"""A brief run of the fuzzer's comparisons with numpy; `make fuzz` runs them for longer."""

import fuzz_accelerate
import fuzz_sequences
import pytest


@pytest.mark.parametrize("batch", range(2))
def test_random_calls_differ_from_numpys_neither_in_result_nor_much_in_memory(batch):
    for seed in range(100 * batch, 100 * (batch + 1)):
        fuzz_accelerate.check(seed)


def test_contractions_that_differ_only_in_their_axes():
    for seed in range(40):
        fuzz_sequences.check_contractions(seed)
