"""`cachegemm.torch.convert`. The checks share one child, since torch takes seconds to import."""

import importlib.util
import sys

import pytest
from support.children import ROOT, python, run


@pytest.mark.slow
def test_converted_models(require):
    require(importlib.util.find_spec("torch"), "torch")
    run([sys.executable, "-m", "pytest", "-q", ROOT / "tests/ecosystem/torch_models.py"])


def test_without_torch_the_error_names_the_extra():
    code = """import sys
sys.modules["torch"] = None
try:
    import cachegemm.torch
except ImportError as error:
    print(error)
"""
    assert "cachegemm[torch]" in python(code)
