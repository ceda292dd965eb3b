"""Each example runs at a small size, checks its own answer, and prints its time beside numpy's."""

import re
import sys

import pytest
from support.children import ROOT, run

OTHERS = ("timing", "gguf_model")  # the second needs a model, and torch_real_models.py runs it
EXAMPLES = sorted(path for path in (ROOT / "examples").glob("*.py") if path.stem not in OTHERS)


@pytest.mark.slow
@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_an_example_runs(path):
    assert re.search(r"cachegemm [\d.]+ ms, numpy [\d.]+ ms", run([sys.executable, path, 150]))
