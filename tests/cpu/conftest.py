"""Leaves the instruction sets that this CPU would not choose to the slow tests."""

from pathlib import Path

import pytest
from support.paths import instruction_sets

from cachegemm._backends import cpu


@pytest.hookimpl(tryfirst=True)  # before -m reads the markers
def pytest_collection_modifyitems(items):
    others = set(instruction_sets()) - {cpu.isa()}
    for item in items:
        if item.path.parent == Path(__file__).parent and hasattr(item, "callspec"):
            names = (getattr(x, "isa", x) for x in item.callspec.params.values())
            if any(isinstance(x, str) and x in others for x in names):
                item.add_marker("slow")
