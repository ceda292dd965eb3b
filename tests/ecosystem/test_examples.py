"""Each example runs at a small size, checks its own answer, and prints its time beside numpy's."""

import re
import sys
from importlib.util import find_spec

import pytest
from support.children import ROOT, run

# gguf_model needs a model, and torch_real_models.py runs it.
OTHERS = ("timing", "gguf_model", "llama_batches")
EXAMPLES = sorted(path for path in (ROOT / "examples").glob("*.py") if path.stem not in OTHERS)


@pytest.mark.slow
@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_an_example_runs(path):
    assert re.search(r"cachegemm [\d.]+ ms, numpy [\d.]+ ms", run([sys.executable, path, 150]))


@pytest.mark.slow
def test_a_llama_gives_a_sequence_the_same_logits_in_a_batch(require):
    require(find_spec("transformers"), "transformers")
    command = [sys.executable, "-m", "cachegemm", "run", "--mode", "batch_invariant"]
    sizes = ["--width", 512, "--layers", 1, "--tokens", 9, "--batch", 3]
    printed = run([*command, ROOT / "examples" / "llama_batches.py", *sizes])
    assert re.findall(r"(\d+) of \d+ logits differ", printed) == ["0", "0"]
