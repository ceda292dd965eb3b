"""Experiments on this machine's caches. Each returns a `Report` of plain records.

Each takes `progress`, a function that is called with the stage's name and the share that is done.
"""

from ._explain import plan
from ._ladder import ladder
from ._pad import pad
from ._probe import probe
from ._report import Report
from ._sweep import sweep
from ._tune import tune

__all__ = ["Report", "ladder", "pad", "plan", "probe", "sweep", "tune"]
