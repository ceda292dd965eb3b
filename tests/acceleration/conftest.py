"""Fixtures that put `accelerate` in force."""

import pytest

from cachegemm._integrations.accelerate import _in_force


@pytest.fixture(autouse=True)
def _nothing_stays_in_force():
    before = list(_in_force)
    yield
    left = [x for x in _in_force if x not in before]
    for acceleration in left:
        acceleration.undo()
    assert left == []
