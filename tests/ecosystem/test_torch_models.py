"""Converted models, and torch's tracers. They share a child: torch takes seconds to import."""

import importlib.util
import sys

import pytest
from support.children import ROOT, python, run


@pytest.mark.slow
def test_converted_models_and_tracers(require):
    require(importlib.util.find_spec("torch"), "torch")
    files = sorted((ROOT / "tests/ecosystem").glob("torch_*.py"))
    run([sys.executable, "-m", "pytest", "-q", *files], time_limit=900)


def test_without_torch_the_error_names_the_extra():
    code = """import sys
sys.modules["torch"] = None
try:
    import cachegemm.torch
except ImportError as error:
    print(error)
"""
    assert "cachegemm[torch]" in python(code)
